#include "text/tokenizer_split.h"

#include "runtime/error.h"
#include "text/tokenizer_json.h"

enum { MAX_STEPS = 64 }; /* splitting recurses once for each */

static const char gpt2_pattern[] = "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";
static const char qwen2_pattern[] = "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}"
                                    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+";

struct Splitter {
    GPtrArray *patterns; /* of GRegex. Each cuts the pieces of the one before, at both ends of its matches. */
    int prefix_step;     /* pieces that reach this step are made to start with a space; -1 for none */
};

typedef struct {
    const Splitter *splitter;
    WordFunc emit;
    gpointer user_data;
} SplitJob;

/* Files hold patterns for Oniguruma. Returns the length of the syntax at `c` if PCRE2 reads it otherwise, or 0. */
static int foreign_syntax_length(const char *c, gboolean in_class)
{
    if (c[0] == '\\')
        return g_ascii_isalnum(c[1]) && !strchr("sSdDpPfnrt", c[1]) ? 2 : 0;
    if (in_class)
        return c[0] == '[' ? 1 : c[0] == '&' && c[1] == '&' ? 2 : 0; /* nested classes and their intersection */
    if (c[0] == '(' && c[1] == '?')
        return c[2] && !strchr(":=!<>", c[2]) && strncmp(c, "(?i:", 4) != 0 ? 3 : 0; /* option switches */
    if (c[0] != '{')
        return 0;
    int bounds = (int)strspn(c + 1, "0123456789,");
    if (c[1] == ',')
        return 2;
    return bounds && c[bounds + 1] == '}' && c[bounds + 2] == '+' ? bounds + 3 : 0; /* possessive only in PCRE2 */
}

static char *translate_pattern(const char *pattern, const char *path, GError **error)
{
    g_autoptr(GString) result = g_string_new(NULL);
    gboolean in_class = FALSE;
    for (const char *c = pattern; *c; c++) {
        int foreign = foreign_syntax_length(c, in_class);
        if (foreign) {
            fail_unsupported(error, path, "\"%.*s\" in a Split pattern", foreign, c);
            return NULL;
        }
        if (c[0] == '\\' && g_ascii_tolower(c[1]) == 's') {
            /* PCRE2's own \s also takes U+180E. */
            g_string_append(result, *++c == 's' ? "\\p{White_Space}" : "\\P{White_Space}");
        } else if (c[0] == '\\' && c[1]) {
            g_string_append_len(result, c++, 2);
        } else {
            in_class = *c == '[' || (in_class && *c != ']');
            g_string_append_c(result, *c);
        }
    }
    return g_string_free(g_steal_pointer(&result), FALSE);
}

static gboolean add_pattern(Splitter *splitter, const char *pattern, const char *path, GError **error)
{
    g_autofree char *translated = translate_pattern(pattern, path, error);
    if (!translated)
        return FALSE;
    /* Without the JIT, each match would validate the rest of the text as UTF-8 again. */
    g_autoptr(GError) problem = NULL;
    GRegex *regex = g_regex_new(translated, G_REGEX_OPTIMIZE | G_REGEX_MULTILINE | G_REGEX_NEWLINE_LF, 0, &problem);
    if (!regex)
        return fail_damaged(error, path, "a Split pattern does not compile (%s)", problem->message);
    g_regex_match(regex, "", 0, NULL); /* GLib may leave the JIT to the first match, which threads must not race to */
    g_ptr_array_add(splitter->patterns, regex);
    return TRUE;
}

static gboolean add_byte_level(Splitter *splitter, gboolean add_prefix_space, gboolean use_regex, const char *path,
                               GError **error)
{
    splitter->prefix_step = add_prefix_space ? (int)splitter->patterns->len : -1;
    return !use_regex || add_pattern(splitter, gpt2_pattern, path, error);
}

static gboolean read_byte_level(Splitter *splitter, JsonObject *step, const char *path, GError **error)
{
    gboolean add_prefix_space = TRUE, use_regex = TRUE;
    return read_optional_flag(step, "add_prefix_space", &add_prefix_space, path, error) &&
           read_optional_flag(step, "use_regex", &use_regex, path, error) &&
           add_byte_level(splitter, add_prefix_space, use_regex, path, error);
}

static gboolean read_digits(Splitter *splitter, JsonObject *step, const char *path, GError **error)
{
    gboolean individual = FALSE;
    return read_optional_flag(step, "individual_digits", &individual, path, error) &&
           add_pattern(splitter, individual ? "\\p{N}" : "\\p{N}+", path, error);
}

/* "invert" swaps the matches with what lies between them, and Isolated treats the two alike. */
static gboolean read_split(Splitter *splitter, JsonObject *step, const char *path, GError **error)
{
    const char *behavior = expect_string(member_or_null(step, "behavior"), "behavior", path, error);
    if (!behavior)
        return FALSE;
    if (!g_str_equal(behavior, "Isolated"))
        return fail_unsupported(error, path, "the Split behavior \"%s\"", behavior);

    JsonObject *pattern = expect_object(member_or_null(step, "pattern"), "pattern", path, error);
    if (!pattern)
        return FALSE;
    gboolean literal = json_object_has_member(pattern, "String");
    const char *kind = literal ? "String" : "Regex";
    const char *source = expect_string(member_or_null(pattern, kind), kind, path, error);
    if (!source)
        return FALSE;
    g_autofree char *escaped = literal ? g_regex_escape_string(source, -1) : NULL;
    return add_pattern(splitter, literal ? escaped : source, path, error);
}

static gboolean read_step(Splitter *splitter, JsonObject *step, gboolean last, const char *path, GError **error)
{
    const char *type = json_object_get_string_member(step, "type");
    if (g_str_equal(type, "ByteLevel"))
        return last ? read_byte_level(splitter, step, path, error)
                    : fail_unsupported(error, path, "a pre-tokenizer step after ByteLevel");
    if (!g_str_equal(type, "Split") && !g_str_equal(type, "Digits"))
        return fail_unsupported(error, path, "the pre-tokenizer \"%s\"", type);
    if (last)
        return fail_unsupported(error, path, "a pre-tokenizer without ByteLevel");
    return g_str_equal(type, "Split") ? read_split(splitter, step, path, error)
                                      : read_digits(splitter, step, path, error);
}

static Splitter *splitter_new(void)
{
    Splitter *splitter = g_new0(Splitter, 1);
    splitter->patterns = g_ptr_array_new_with_free_func((GDestroyNotify)g_regex_unref);
    return splitter;
}

Splitter *splitter_read(JsonNode *node, const char *path, GError **error)
{
    g_autoptr(GPtrArray) steps = g_ptr_array_new();
    if (node && !flatten_steps(node, "pre_tokenizer", "pretokenizers", steps, path, error))
        return NULL;
    if (steps->len == 0 || steps->len > MAX_STEPS) {
        fail_unsupported(error, path, "a \"pre_tokenizer\" of %u steps", steps->len);
        return NULL;
    }
    g_autoptr(Splitter) splitter = splitter_new();
    for (guint i = 0; i < steps->len; i++)
        if (!read_step(splitter, steps->pdata[i], i + 1 == steps->len, path, error))
            return NULL;
    return g_steal_pointer(&splitter);
}

Splitter *splitter_new_qwen2(gboolean add_prefix_space, const char *path, GError **error)
{
    g_autoptr(Splitter) splitter = splitter_new();
    if (!add_pattern(splitter, qwen2_pattern, path, error) ||
        !add_byte_level(splitter, add_prefix_space, FALSE, path, error))
        return NULL;
    return g_steal_pointer(&splitter);
}

Splitter *splitter_new_gpt2(gboolean add_prefix_space, const char *path, GError **error)
{
    g_autoptr(Splitter) splitter = splitter_new();
    return add_byte_level(splitter, add_prefix_space, TRUE, path, error) ? g_steal_pointer(&splitter) : NULL;
}

void splitter_free(Splitter *splitter)
{
    g_ptr_array_unref(splitter->patterns);
    g_free(splitter);
}

static gboolean split(const SplitJob *job, int step, const char *text, int length, GError **error)
{
    if (!length)
        return TRUE;
    g_autoptr(GString) prefixed = NULL;
    if (step == job->splitter->prefix_step && *text != ' ') {
        prefixed = g_string_append_len(g_string_new(" "), text, length++);
        text = prefixed->str;
    }
    if (step == (int)job->splitter->patterns->len) {
        job->emit(text, length, job->user_data);
        return TRUE;
    }

    g_autoptr(GMatchInfo) match = NULL;
    g_autoptr(GError) problem = NULL;
    int done = 0;
    gboolean found = g_regex_match_full(job->splitter->patterns->pdata[step], text, length, 0, 0, &match, &problem);
    for (; found; found = g_match_info_next(match, &problem)) {
        int start, end;
        g_match_info_fetch_pos(match, 0, &start, &end);
        if (!split(job, step + 1, text + done, start - done, error) ||
            !split(job, step + 1, text + start, end - start, error))
            return FALSE;
        done = end;
    }
    if (problem)
        return fail(error, NVFP4_ERROR_BAD_SETTING,
                    "The tokenizer cannot split the text into words (%s). Shorten its runs of similar characters.",
                    problem->message);
    return split(job, step + 1, text + done, length - done, error);
}

gboolean splitter_run(const Splitter *splitter, const char *text, gsize length, WordFunc emit, gpointer user_data,
                      GError **error)
{
    return split(&(SplitJob){splitter, emit, user_data}, 0, text, (int)length, error);
}
