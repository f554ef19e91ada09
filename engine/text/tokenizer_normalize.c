#include "text/tokenizer_normalize.h"

#include "runtime/error.h"
#include "text/tokenizer_json.h"

/* g_utf8_normalize() is quadratic in the characters that it composes, so it is given the text in short pieces. */
enum { PIECE_BYTES = 64, MAX_COMBINING_BYTES = 4096 };

gboolean normalizer_read(Normalizer *normalizer, JsonNode *node, const char *path, GError **error)
{
    static const char *const forms[] = {"NFC", "NFD", "NFKC", "NFKD", NULL};
    g_autoptr(GPtrArray) steps = g_ptr_array_new();
    if (node && !flatten_steps(node, "normalizer", "normalizers", steps, path, error))
        return FALSE;

    /* Any sequence of normal forms equals a single one. */
    *normalizer = (Normalizer){.enabled = steps->len > 0};
    for (guint i = 0; i < steps->len; i++) {
        const char *type = json_object_get_string_member(steps->pdata[i], "type");
        if (!g_strv_contains(forms, type))
            return fail_unsupported(error, path, "the normalizer \"%s\"", type);
        normalizer->composed = g_str_has_suffix(type, "C");
        normalizer->compatibility |= g_str_has_prefix(type, "NFK");
    }
    return TRUE;
}

int normalizer_growth(const Normalizer *normalizer)
{
    return normalizer->compatibility ? 11 : normalizer->enabled ? 3 : 1;
}

/* Whether normalizing could join the character to what precedes it, or move it there. */
static gboolean combines_backward(gunichar character)
{
    gunichar parts[G_UNICHAR_MAX_DECOMPOSITION_LENGTH];
    g_unichar_fully_decompose(character, TRUE, parts, G_N_ELEMENTS(parts));
    GUnicodeBreakType type = g_unichar_break_type(parts[0]);
    return g_unichar_ismark(parts[0]) || type == G_UNICODE_BREAK_HANGUL_V_JAMO || type == G_UNICODE_BREAK_HANGUL_T_JAMO;
}

static const char *find_piece_end(const char *piece, const char *end)
{
    const char *c = piece;
    while (c < end && (c - piece < PIECE_BYTES || combines_backward(g_utf8_get_char(c))))
        c = g_utf8_next_char(c);
    return c;
}

char *normalizer_apply(const Normalizer *normalizer, const char *text, gsize length, GError **error)
{
    static const GNormalizeMode modes[2][2] = {{G_NORMALIZE_NFD, G_NORMALIZE_NFC},
                                               {G_NORMALIZE_NFKD, G_NORMALIZE_NFKC}};
    if (!normalizer->enabled)
        return g_strndup(text, length);

    GNormalizeMode mode = modes[normalizer->compatibility][normalizer->composed];
    g_autoptr(GString) result = g_string_sized_new(length);
    for (const char *piece = text, *next; piece < text + length; piece = next) {
        next = find_piece_end(piece, text + length);
        if (next - piece > PIECE_BYTES + MAX_COMBINING_BYTES) {
            fail(error, NVFP4_ERROR_BAD_SETTING,
                 "The text has more than %d bytes of combining marks on one character. Remove them.",
                 MAX_COMBINING_BYTES);
            return NULL;
        }
        g_autofree char *normal = g_utf8_normalize(piece, next - piece, mode);
        g_string_append(result, normal);
    }
    return g_string_free(g_steal_pointer(&result), FALSE);
}
