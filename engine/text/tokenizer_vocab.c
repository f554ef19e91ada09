#include "text/tokenizer_vocab.h"

#include "checkpoint/file.h"
#include "checkpoint/json_cursor.h"
#include "runtime/error.h"
#include "runtime/headroom.h"
#include "text/tokenizer_json.h"

enum { VOCAB, MERGES, LISTS };

/* A file whose lists are read straight from its text. */
typedef struct {
    const char *path;
    char *text;
    JsonSpan lists[LISTS]; /* all 0 for one that has not been found */
} Source;

static gboolean check_syntax(const JsonCursor *cursor, const Source *source, GError **error)
{
    if (!cursor->broken)
        return TRUE;
    g_autofree char *problem = g_strdup_printf("its syntax is wrong near byte %td", cursor->at - source->text);
    return fail_not_json(source->path, problem, error);
}

static Bpe *bpe_for(const Source *source, guint merges, gboolean ignore_merges, GError **error)
{
    const JsonSpan *vocab = &source->lists[VOCAB];
    Bpe *bpe = bpe_new((BpeCapacity){vocab->items, merges, vocab->end - vocab->start}, ignore_merges);
    if (!bpe)
        fail_without_memory(source->path, error);
    return bpe;
}

static gboolean add_tokens(Bpe *bpe, const Source *source, GError **error)
{
    JsonCursor cursor = {.at = source->lists[VOCAB].start};
    if (!cursor.at || !cursor_enter(&cursor, '{'))
        return fail_damaged(error, source->path, "\"vocab\" should be an object");
    for (const char *token; cursor_next(&cursor, '}') && (token = cursor_key(&cursor));) {
        gint32 id = check_token_id(cursor_natural(&cursor), token, source->path, error);
        if (id < 0)
            return FALSE;
        bpe_add_token(bpe, token, id);
    }
    return check_syntax(&cursor, source, error) &&
           (bpe_size(bpe) || fail_damaged(error, source->path, "its vocabulary is empty"));
}

static gboolean add_merge(Bpe *bpe, const char *left, const char *right, const char *path, GError **error)
{
    if (bpe_add_merge(bpe, left, right))
        return TRUE;
    gboolean has_left = bpe_find(bpe, left) >= 0, has_right = bpe_find(bpe, right) >= 0;
    return fail_damaged(error, path,
                        "the merge \"%.300s %.300s\" needs \"%.300s%.300s\", which is not in the vocabulary", left,
                        right, !has_left || has_right ? left : "", has_left ? right : "");
}

static gboolean add_merge_line(Bpe *bpe, char *line, const char *path, GError **error)
{
    char *space = strchr(line, ' ');
    if (!space || strchr(space + 1, ' '))
        return fail_damaged(error, path, "the merge \"%.300s\" should be two tokens with a space between them", line);
    *space = '\0';
    return add_merge(bpe, line, space + 1, path, error);
}

static gboolean add_merge_item(Bpe *bpe, JsonCursor *cursor, const Source *source, GError **error)
{
    char *left = cursor_string(cursor), *right;
    if (left)
        return add_merge_line(bpe, left, source->path, error);
    if (cursor_enter(cursor, '[') && cursor_next(cursor, ']') && (left = cursor_string(cursor)) &&
        cursor_next(cursor, ']') && (right = cursor_string(cursor)) && !cursor_next(cursor, ']') && !cursor->broken)
        return add_merge(bpe, left, right, source->path, error);
    return check_syntax(cursor, source, error) &&
           fail_damaged(error, source->path, "each of \"merges\" should be a string or a pair of strings");
}

static gboolean add_merges(Bpe *bpe, const Source *source, GError **error)
{
    JsonCursor cursor = {.at = source->lists[MERGES].start};
    if (!cursor.at || !cursor_enter(&cursor, '['))
        return fail_damaged(error, source->path, "\"merges\" should be a list");
    while (cursor_next(&cursor, ']'))
        if (!add_merge_item(bpe, &cursor, source, error))
            return FALSE;
    return check_syntax(&cursor, source, error);
}

/* Of two members with one name, the last counts, as in json-glib. */
static JsonCursor find_lists(Source *source)
{
    static const char *const outer[] = {"model", NULL}, *const inner[] = {[VOCAB] = "vocab", [MERGES] = "merges", NULL};
    JsonCursor cursor = {.at = source->text};
    for (cursor_enter(&cursor, '{'); cursor_next(&cursor, '}');) {
        if (cursor_match_key(&cursor, outer) < 0 || !cursor_enter(&cursor, '{')) {
            cursor_skip(&cursor);
            continue;
        }
        memset(source->lists, 0, sizeof source->lists);
        while (cursor_next(&cursor, '}')) {
            int list = cursor_match_key(&cursor, inner);
            JsonSpan span = cursor_skip(&cursor);
            if (list >= 0)
                source->lists[list] = span;
        }
    }
    return cursor;
}

/* The text with a 0 in place of each list, or NULL if there is no memory. */
static char *without_lists(const Source *source)
{
    const JsonSpan *lists = source->lists;
    char *outline = g_try_malloc(strlen(source->text) + 1 + LISTS), *out = outline;
    const char *in = source->text;
    int first = lists[VOCAB].start && lists[MERGES].start && lists[MERGES].start < lists[VOCAB].start;
    for (int i = 0; outline && i < LISTS; i++) {
        const JsonSpan *list = &lists[(first + i) % LISTS];
        if (list->start) {
            out = g_stpcpy(mempcpy(out, in, list->start - in), "0");
            in = list->end;
        }
    }
    if (outline)
        g_stpcpy(out, in);
    return outline;
}

static JsonObject *parse_outline(Source *source, GError **error)
{
    JsonCursor cursor = find_lists(source);
    g_autofree char *outline = without_lists(source);
    if (!outline) {
        fail_without_memory(source->path, error);
        return NULL;
    }
    g_autoptr(GError) problem = NULL;
    JsonObject *root = cursor.broken ? NULL : parse_json_object(outline, source->path, &problem);
    if (root)
        return root;
    /* Only the whole text gives a fault its right line and column. */
    if (!problem || problem->code != NVFP4_ERROR_OUT_OF_MEMORY) {
        g_autoptr(JsonObject) whole = parse_json_object(source->text, source->path, error);
        if (!whole || !check_syntax(&cursor, source, error))
            return NULL;
    }
    g_propagate_error(error, g_steal_pointer(&problem));
    return NULL;
}

static gboolean check_model(JsonObject *model, const char *path, GError **error)
{
    JsonNode *node = member_or_null(model, "type"); /* the oldest files, GPT-2's among them, have none */
    const char *type = node ? expect_string(node, "type", path, error) : "BPE";
    if (!type)
        return FALSE;
    if (!g_str_equal(type, "BPE"))
        return fail_unsupported(error, path, "the model \"%s\"", type);
    return refuse_setting(model, "dropout", path, error) &&
           refuse_setting(model, "continuing_subword_prefix", path, error) &&
           refuse_setting(model, "end_of_word_suffix", path, error);
}

static Bpe *read_model(JsonNode *node, const Source *source, GError **error)
{
    const char *path = source->path;
    JsonObject *model = expect_object(node, "model", path, error);
    gboolean ignore_merges = FALSE;
    if (!model || !check_model(model, path, error) ||
        !read_optional_flag(model, "ignore_merges", &ignore_merges, path, error))
        return NULL;

    g_autoptr(Bpe) bpe = bpe_for(source, source->lists[MERGES].items, ignore_merges, error);
    if (!bpe || !add_tokens(bpe, source, error))
        return NULL;
    /* These two only ever apply to a byte that has no token. */
    if (!bpe_has_every_byte(bpe) &&
        !(refuse_setting(model, "unk_token", path, error) && refuse_setting(model, "byte_fallback", path, error)))
        return NULL;
    return add_merges(bpe, source, error) ? g_steal_pointer(&bpe) : NULL;
}

Bpe *vocab_from_single_file(const char *path, JsonObject **rest, GError **error)
{
    g_autofree char *text = read_json_text(path, error);
    Source source = {.path = path, .text = text};
    *rest = text ? parse_outline(&source, error) : NULL;
    return *rest ? read_model(member_or_null(*rest, "model"), &source, error) : NULL;
}

/* A line with a space in it may be a merge. */
static guint count_merge_lines(const char *text)
{
    guint count = 0;
    for (const char *c = text; (c = strchr(c, ' ')); c = strchrnul(c, '\n'))
        count++;
    return count;
}

Bpe *vocab_from_files(const char *vocab_path, const char *merges_path, GError **error)
{
    g_autofree char *text = read_json_text(vocab_path, error);
    g_autofree char *merges = text ? file_read_text(merges_path, JSON_MAX_BYTES, NVFP4_ERROR_BAD_MODEL, error) : NULL;
    if (!merges)
        return NULL;
    Source source = {vocab_path, text, {[VOCAB] = cursor_skip(&(JsonCursor){.at = text})}};
    g_autoptr(Bpe) bpe = bpe_for(&source, count_merge_lines(merges), FALSE, error);
    if (!bpe || !add_tokens(bpe, &source, error))
        return NULL;
    if (!*merges) {
        fail_damaged(error, merges_path, "it is empty");
        return NULL;
    }
    char *rest;
    for (char *line = strtok_r(merges, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        gboolean skipped = !*g_strstrip(line) || g_str_has_prefix(line, "#version");
        if (!skipped && !add_merge_line(bpe, line, merges_path, error))
            return NULL;
    }
    return g_steal_pointer(&bpe);
}
