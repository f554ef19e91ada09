#include "text/tokenizer.h"

#include "checkpoint/folder.h"
#include "runtime/error.h"
#include "runtime/headroom.h"
#include "text/tokenizer_added.h"
#include "text/tokenizer_json.h"
#include "text/tokenizer_normalize.h"
#include "text/tokenizer_split.h"
#include "text/tokenizer_vocab.h"

/* Far beyond any model's context. It bounds what encoding allocates, and keeps runs within PCRE2's match limit. */
enum { MAX_TEXT_BYTES = 4 << 20 };

/* In the order that text passes through them. */
struct Tokenizer {
    AddedTokens added;
    TokenMatcher *raw_tokens;
    Normalizer normalizer;
    TokenMatcher *normalized_tokens;
    Splitter *splitter;
    Bpe *bpe;
};

/* What a "tokenizer_class" implies where the files are silent. */
typedef struct {
    const char *name;
    Normalizer normalizer;
    Splitter *(*new_splitter)(gboolean add_prefix_space, const char *path, GError **error);
    const char *end_of_text_roles[3]; /* the names that default to <|endoftext|> */
} TokenizerClass;

static const TokenizerClass classes[] = {
    {"Qwen2Tokenizer",
     {.enabled = TRUE, .composed = TRUE},
     splitter_new_qwen2,
     {"eos_token", "unk_token", "pad_token"}},
    {"GPT2Tokenizer", {.enabled = FALSE}, splitter_new_gpt2, {"bos_token", "eos_token", "unk_token"}},
};

typedef struct {
    const char *path;
    JsonObject *root;
    const char *class_name;      /* or NULL */
    const TokenizerClass *class; /* or NULL */
} Config;

typedef struct {
    const Tokenizer *tokenizer;
    GArray *ids;
} Encoding;

typedef gboolean (*EncodeFunc)(Encoding *encoding, const char *text, gsize length, GError **error);

static JsonObject *read_optional_object(const char *folder, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return folder_holds(folder, name) ? read_json_object(path, error) : json_object_new();
}

static gboolean read_class(Config *config, GError **error)
{
    JsonNode *node = member_or_null(config->root, "tokenizer_class");
    if (!node)
        return TRUE;
    if (!(config->class_name = expect_string(node, "tokenizer_class", config->path, error)))
        return FALSE;
    for (gsize i = 0; i < G_N_ELEMENTS(classes); i++) {
        g_autofree char *fast = g_strconcat(classes[i].name, "Fast", NULL);
        if (g_str_equal(config->class_name, classes[i].name) || g_str_equal(config->class_name, fast))
            config->class = &classes[i];
    }
    for (gsize i = 0; config->class && i < G_N_ELEMENTS(config->class->end_of_text_roles); i++)
        if (!json_object_has_member(config->root, config->class->end_of_text_roles[i]))
            json_object_set_string_member(config->root, config->class->end_of_text_roles[i], "<|endoftext|>");
    return TRUE;
}

static gboolean load_single_file(Tokenizer *tokenizer, const char *path, GCancellable *cancellable, GError **error)
{
    g_autoptr(JsonObject) root = NULL;
    if (!(tokenizer->bpe = vocab_from_single_file(path, &root, error)) ||
        g_cancellable_set_error_if_cancelled(cancellable, error) ||
        !normalizer_read(&tokenizer->normalizer, member_or_null(root, "normalizer"), path, error) ||
        !(tokenizer->splitter = splitter_read(member_or_null(root, "pre_tokenizer"), path, error)))
        return FALSE;
    added_tokens_init(&tokenizer->added, tokenizer->bpe);
    return added_tokens_read_list(&tokenizer->added, root, path, error);
}

static gboolean load_file_pair(Tokenizer *tokenizer, const char *folder, const Config *config, GError **error)
{
    g_autofree char *vocab_path = g_build_filename(folder, "vocab.json", NULL);
    g_autofree char *merges_path = g_build_filename(folder, "merges.txt", NULL);
    g_autofree char *old_list_path = g_build_filename(folder, "added_tokens.json", NULL);
    if (!folder_holds(folder, "vocab.json"))
        return fail(error, NVFP4_ERROR_NOT_FOUND,
                    "There is no tokenizer.json or vocab.json in %s. Check the path, and that they were downloaded.",
                    folder);
    if (!config->class)
        return fail(error, NVFP4_ERROR_BAD_MODEL,
                    "Without tokenizer.json, the \"tokenizer_class\" in %s must be Qwen2Tokenizer or GPT2Tokenizer, "
                    "and it is %.100s. Download tokenizer.json.",
                    config->path, config->class_name ? config->class_name : "missing");
    if (!member_or_null(config->root, "added_tokens_decoder") && folder_holds(folder, "added_tokens.json"))
        return fail(error, NVFP4_ERROR_BAD_MODEL,
                    "Added tokens are listed only in %s, which is not supported. Download tokenizer.json.",
                    old_list_path);

    gboolean add_prefix_space = FALSE;
    if (!read_optional_flag(config->root, "add_prefix_space", &add_prefix_space, config->path, error) ||
        !(tokenizer->splitter = config->class->new_splitter(add_prefix_space, config->path, error)) ||
        !(tokenizer->bpe = vocab_from_files(vocab_path, merges_path, error)))
        return FALSE;
    tokenizer->normalizer = config->class->normalizer;
    added_tokens_init(&tokenizer->added, tokenizer->bpe);
    return TRUE;
}

static gboolean load_special_tokens(AddedTokens *added, const char *folder, const Config *config, GError **error)
{
    if (!added_tokens_read_decoder(added, config->root, config->path, error) ||
        !added_tokens_read_names(added, config->root, config->path, error))
        return FALSE;
    if (member_or_null(config->root, "added_tokens_decoder"))
        return TRUE;

    /* Folders from before that member name their special tokens here. */
    g_autofree char *path = g_build_filename(folder, "special_tokens_map.json", NULL);
    g_autoptr(JsonObject) names = read_optional_object(folder, "special_tokens_map.json", error);
    return names && added_tokens_read_names(added, names, path, error);
}

/* Checks for the memory to encode that much text, which is more than it takes to hold it in a matcher. */
static gboolean check_headroom(const Tokenizer *tokenizer, guint64 length, const char *subject, GError **error)
{
    return headroom_check(length * normalizer_growth(&tokenizer->normalizer) * BPE_BYTES_A_BYTE, subject, error);
}

static guint64 count_added_bytes(const AddedTokens *added)
{
    GHashTableIter tokens;
    gpointer content;
    guint64 bytes = 0;
    for (g_hash_table_iter_init(&tokens, added->by_content); g_hash_table_iter_next(&tokens, &content, NULL);)
        bytes += strlen(content);
    return bytes;
}

static gboolean build_matchers(Tokenizer *tokenizer, const char *folder, GError **error)
{
    if (!check_headroom(tokenizer, count_added_bytes(&tokenizer->added), folder, error))
        return FALSE;
    tokenizer->raw_tokens = token_matcher_new();
    tokenizer->normalized_tokens = token_matcher_new();

    GHashTableIter tokens;
    gpointer content, value;
    g_hash_table_iter_init(&tokens, tokenizer->added.by_content);
    while (g_hash_table_iter_next(&tokens, &content, &value)) {
        const AddedToken *token = value;
        if (!token->normalized) {
            token_matcher_add(tokenizer->raw_tokens, content, token);
            continue;
        }
        g_autofree char *normal = normalizer_apply(&tokenizer->normalizer, content, strlen(content), NULL);
        if (!normal)
            return fail_damaged(error, folder, "the added token %d has too many combining marks", token->id);
        token_matcher_add(tokenizer->normalized_tokens, normal, token);
    }
    return TRUE;
}

Tokenizer *tokenizer_load(const char *folder, GCancellable *cancellable, GError **error)
{
    g_autofree char *config_path = g_build_filename(folder, "tokenizer_config.json", NULL);
    g_autoptr(JsonObject) config_root = read_optional_object(folder, "tokenizer_config.json", error);
    Config config = {.path = config_path, .root = config_root};
    if (!config_root || !read_class(&config, error) ||
        !refuse_setting(config_root, "split_special_tokens", config_path, error) ||
        !refuse_setting(config_root, "fix_mistral_regex", config_path, error) ||
        g_cancellable_set_error_if_cancelled(cancellable, error))
        return NULL;

    g_autoptr(Tokenizer) tokenizer = g_new0(Tokenizer, 1);
    g_autofree char *path = g_build_filename(folder, "tokenizer.json", NULL);
    gboolean loaded = folder_holds(folder, "tokenizer.json") ? load_single_file(tokenizer, path, cancellable, error)
                                                             : load_file_pair(tokenizer, folder, &config, error);
    if (!loaded || !load_special_tokens(&tokenizer->added, folder, &config, error) ||
        !build_matchers(tokenizer, folder, error))
        return NULL;
    return g_steal_pointer(&tokenizer);
}

void tokenizer_free(Tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    g_clear_pointer(&tokenizer->raw_tokens, token_matcher_free);
    g_clear_pointer(&tokenizer->normalized_tokens, token_matcher_free);
    added_tokens_clear(&tokenizer->added);
    g_clear_pointer(&tokenizer->splitter, splitter_free);
    g_clear_pointer(&tokenizer->bpe, bpe_free);
    g_free(tokenizer);
}

/* Appends the ids of the added tokens in `text`, and leaves what lies around them to `encode_plain`. */
static gboolean encode_around_tokens(Encoding *encoding, const TokenMatcher *matcher, const char *text,
                                     EncodeFunc encode_plain, GError **error)
{
    TokenSearch search = {.text = text};
    gsize done = 0;
    for (; token_matcher_next(matcher, &search); done = search.end) {
        if (!encode_plain(encoding, text + done, search.start - done, error))
            return FALSE;
        g_array_append_val(encoding->ids, search.id);
    }
    return encode_plain(encoding, text + done, search.start - done, error);
}

static void encode_word(const char *word, gsize length, gpointer user_data)
{
    Encoding *encoding = user_data;
    bpe_encode(encoding->tokenizer->bpe, word, length, encoding->ids);
}

static gboolean encode_normalized(Encoding *encoding, const char *text, gsize length, GError **error)
{
    return splitter_run(encoding->tokenizer->splitter, text, length, encode_word, encoding, error);
}

static gboolean encode_raw(Encoding *encoding, const char *text, gsize length, GError **error)
{
    const Tokenizer *tokenizer = encoding->tokenizer;
    g_autofree char *normal = normalizer_apply(&tokenizer->normalizer, text, length, error);
    return normal && encode_around_tokens(encoding, tokenizer->normalized_tokens, normal, encode_normalized, error);
}

static gboolean encode_with_tokens(Encoding *encoding, const char *text, gsize length, GError **error)
{
    (void)length;
    return encode_around_tokens(encoding, encoding->tokenizer->raw_tokens, text, encode_raw, error);
}

static gboolean encode_without_tokens(Encoding *encoding, const char *text, gsize length, GError **error)
{
    g_autofree char *normal = normalizer_apply(&encoding->tokenizer->normalizer, text, length, error);
    return normal && encode_normalized(encoding, normal, strlen(normal), error);
}

static GArray *encode_text(const Tokenizer *tokenizer, const char *text, EncodeFunc encode, GError **error)
{
    const char *end;
    if (!g_utf8_validate(text, -1, &end)) {
        fail(error, NVFP4_ERROR_BAD_SETTING, "The text is not UTF-8 (see byte %td). Convert it to UTF-8.", end - text);
        return NULL;
    }
    if (end - text > MAX_TEXT_BYTES) {
        fail(error, NVFP4_ERROR_BAD_SETTING, "The text has %td bytes, and the tokenizer's limit is %d. Shorten it.",
             end - text, MAX_TEXT_BYTES);
        return NULL;
    }
    if (!check_headroom(tokenizer, end - text, "the prompt", error))
        return NULL;
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(gint32));
    return encode(&(Encoding){tokenizer, ids}, text, end - text, error) ? g_steal_pointer(&ids) : NULL;
}

GArray *tokenizer_encode(const Tokenizer *tokenizer, const char *text, GError **error)
{
    return encode_text(tokenizer, text, encode_with_tokens, error);
}

GArray *tokenizer_encode_plain(const Tokenizer *tokenizer, const char *text, GError **error)
{
    return encode_text(tokenizer, text, encode_without_tokens, error);
}

static gboolean append_added(const AddedTokens *added, gint32 id, GString *text)
{
    GHashTableIter tokens;
    gpointer content, token;
    for (g_hash_table_iter_init(&tokens, added->by_content); g_hash_table_iter_next(&tokens, &content, &token);)
        if (((const AddedToken *)token)->id == id) {
            g_string_append(text, content);
            return TRUE;
        }
    return FALSE;
}

void tokenizer_decode(const Tokenizer *tokenizer, gint32 id, GString *text)
{
    if (!append_added(&tokenizer->added, id, text))
        bpe_decode(tokenizer->bpe, id, text);
}

gint32 tokenizer_find(const Tokenizer *tokenizer, const char *token)
{
    const AddedToken *added = g_hash_table_lookup(tokenizer->added.by_content, token);
    return added ? added->id : bpe_find(tokenizer->bpe, token);
}

gint32 tokenizer_eos(const Tokenizer *tokenizer)
{
    return tokenizer->added.eos;
}

gint32 tokenizer_pad(const Tokenizer *tokenizer)
{
    return tokenizer->added.pad;
}
