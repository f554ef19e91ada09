/* Untidy files load as clean ones do; damaged and unsupported ones give an error that names the file and the cause. */
#include <glib/gstdio.h>
#include <nvfp4/nvfp4.h>
#include <unistd.h>

#include "text/tokenizer.h"

#define SINGLE "tokenizer.json"
#define CONFIG "tokenizer_config.json"
#define VOCAB "vocab.json"
#define MERGES "merges.txt"

typedef struct {
    const char *name, *text;
} File;

/* In this file's JSON, ' stands for ". */
static const File clean_files[] = {
    {SINGLE, "{'added_tokens': [{'id': 4, 'content': '<s>', 'lstrip': false}],\n"
             " 'normalizer': {'type': 'NFC'},\n"
             " 'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': [\n"
             "   {'type': 'Split', 'pattern': {'Regex': '[a-c]+'}, 'behavior': 'Isolated'},\n"
             "   {'type': 'ByteLevel', 'add_prefix_space': false, 'use_regex': false}]},\n"
             " 'model': {'type': 'BPE', 'dropout': null, 'ignore_merges': false,\n"
             "   'vocab': {'a': 0, 'b': 1, 'c': 2, 'ab': 3}, 'merges': [['a', 'b']]}}\n"},
    {CONFIG, "{'tokenizer_class': 'Qwen2Tokenizer', 'add_prefix_space': false, 'eos_token': '<s>',\n"
             " 'added_tokens_decoder': {'4': {'content': '<s>'}}, 'additional_special_tokens': ['<t>']}\n"},
    {VOCAB, "{'a': 0, 'b': 1, 'c': 2, 'ab': 3}\n"},
    {MERGES, "#version: 0.2\na b\n"},
};

/* Replacing `from` with `to` in a clean file gives an error that contains `cause`. */
typedef struct {
    const char *file, *from, *to, *cause;
} Fault;

static const Fault faults[] = {
    {SINGLE, "]]}}", "]", "JSON"},
    {SINGLE, "'model'", "'other'", "'model' should be an object"},
    {SINGLE, "'BPE'", "'Unigram'", "the model 'Unigram'"},
    {SINGLE, "'BPE'", "7", "'type' should be"},
    {SINGLE, "'dropout': null", "'dropout': 0.1", "'dropout'"},
    {SINGLE, "'dropout': null", "'end_of_word_suffix': '</w>'", "'end_of_word_suffix'"},
    {SINGLE, "'dropout': null", "'continuing_subword_prefix': '##'", "'continuing_subword_prefix'"},
    {SINGLE, "'dropout': null", "'byte_fallback': true", "'byte_fallback'"},
    {SINGLE, "'dropout': null", "'unk_token': 'c'", "'unk_token'"},
    {SINGLE, "'ignore_merges': false", "'ignore_merges': 1", "'ignore_merges' should be"},
    {SINGLE, "'vocab': {", "'vocab': [], 'other': {", "'vocab' should be"},
    {SINGLE, "'vocab': {", "'vocab': {}, 'other': {", "vocabulary is empty"},
    {SINGLE, "'c': 2", "'c': -2", "the id of 'c'"},
    {SINGLE, "'c': 2", "'c': 4294967298", "the id of 'c'"},
    {SINGLE, "'c': 2", "'c': 2.5", "the id of 'c'"},
    {SINGLE, "'c': 2", "'c': 2e0", "the id of 'c'"},
    {SINGLE, "'c': 2", "'c': 18446744073709551618", "the id of 'c'"},
    {SINGLE, "'c': 2", "'c' 2", "JSON"},
    {SINGLE, "'c': 2,", "'c': 2", "JSON"},
    {SINGLE, "'ab': 3}", "'ab': 3,}", "JSON"},
    {SINGLE, "'ab': 3}", "'ab': 3]", "JSON"},
    {SINGLE, "'c'", "'\\ud83d'", "surrogate"},
    {SINGLE, "]]}}", "]], 'other': [1 2}}}", ":7:"},
    {SINGLE, "['a', 'b']", "['a' 'b']", "JSON"},
    {SINGLE, "['a', 'b']", "['a', 'b'],", "JSON"},
    {SINGLE, "['a', 'b']", "['a', 'b', 'c']", "a pair of strings"},
    {SINGLE, "['a', 'b']", "['a', 'x']", "needs 'x'"},
    {SINGLE, "[['a', 'b']]", "null", "'merges' should be a list"},
    {SINGLE, "['a', 'b']", "['a']", "a pair of strings"},
    {SINGLE, "['a', 'b']", "['a', null]", "a pair of strings"},
    {SINGLE, "['a', 'b']", "'ab'", "two tokens"},
    {SINGLE, "['a', 'b']", "['x', 'b']", "needs 'x'"},
    {SINGLE, "['a', 'b']", "['a', 'c']", "needs 'ac'"},
    {SINGLE, "'NFC'", "'Lowercase'", "the normalizer 'Lowercase'"},
    {SINGLE, "'NFC'", "'Sequence'", "'normalizers' should be a list"},
    {SINGLE, "{'type': 'NFC'}", "'NFC'", "'normalizer' should be an object"},
    {SINGLE, "'pre_tokenizer'", "'other'", "'pre_tokenizer' of 0 steps"},
    {SINGLE, "'Split'", "'Metaspace'", "the pre-tokenizer 'Metaspace'"},
    {SINGLE, "'Split'", "'ByteLevel'", "after ByteLevel"},
    {SINGLE, "'ByteLevel'", "'Digits'", "without ByteLevel"},
    {SINGLE, "'Isolated'", "'Removed'", "behavior 'Removed'"},
    {SINGLE, "'Regex'", "'Glob'", "'Regex' should be"},
    {SINGLE, "[a-c]+", "(a", "does not compile"},
    {SINGLE, "[a-c]+", "a\\\\", "does not compile"},
    {SINGLE, "[a-c]+", "\\\\h+", "'\\h' in a Split pattern"},
    {SINGLE, "[a-c]+", "[a-c&&b]", "'&&' in a Split pattern"},
    {SINGLE, "[a-c]+", "[a[b]]", "'[' in a Split pattern"},
    {SINGLE, "[a-c]+", "a{1,3}+", "'{1,3}+' in a Split pattern"},
    {SINGLE, "[a-c]+", "a{,3}", "'{,' in a Split pattern"},
    {SINGLE, "[a-c]+", "(?m:.)", "'(?m' in a Split pattern"},
    {SINGLE, "'added_tokens': [", "'added_tokens': [3, ", "'added_tokens[0]' should be an object"},
    {SINGLE, "'id': 4", "'id': '4'", "the id of 'added_tokens[0]'"},
    {SINGLE, "'id': 4", "'id': 9", "has the id 9"},
    {SINGLE, "'<s>'", "''", "is empty"},
    {SINGLE, "'<s>'", "'\\ud83dx'", "Unicode string"},
    {SINGLE, "'lstrip': false", "'lstrip': 'no'", "'lstrip' should be"},
    {CONFIG, "['<t>']}", "[", "JSON"},
    {CONFIG, "'Qwen2Tokenizer'", "'LlamaTokenizer'", "LlamaTokenizer"},
    {CONFIG, "'Qwen2Tokenizer'", "null", "missing"},
    {CONFIG, "'Qwen2Tokenizer'", "[]", "'tokenizer_class' should be"},
    {CONFIG, "'add_prefix_space': false", "'split_special_tokens': true", "'split_special_tokens'"},
    {CONFIG, "'add_prefix_space': false", "'fix_mistral_regex': true", "'fix_mistral_regex'"},
    {CONFIG, "'eos_token': '<s>'", "'eos_token': 4", "'eos_token' should be"},
    {CONFIG, "'4'", "'four'", "the key 'four'"},
    {CONFIG, "'4'", "'2'", "has the id 2"},
    {CONFIG, "'content'", "'other'", "'content' should be"},
    {CONFIG, "['<t>']", "'<t>'", "'additional_special_tokens' should be a list"},
    {VOCAB, "'c': 2", "'c': null", "the id of 'c'"},
    {VOCAB, "'c'", "'\xe9'", "UTF-8"},
    {VOCAB, "3}", "3", "JSON"},
    {MERGES, "a b", "a b c", "two tokens"},
    {MERGES, "a b", "a x", "needs 'x'"},
    {MERGES, "#version: 0.2\na b\n", "", "is empty"},
};

/* Each test has a new one. */
static char *folder;

static char *path_of(const char *name)
{
    return g_build_filename(folder, name, NULL);
}

static char *with_quotes(const char *text)
{
    return g_strdelimit(g_strdup(text), "'", '"');
}

static void write_file(const char *name, const char *text)
{
    g_autofree char *path = path_of(name), *contents = with_quotes(text);
    g_assert_true(g_file_set_contents_full(path, contents, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL));
}

static void remove_file(const char *name)
{
    g_autofree char *path = path_of(name);
    g_assert_no_errno(g_remove(path));
}

static void write_clean_files(void)
{
    for (gsize i = 0; i < G_N_ELEMENTS(clean_files); i++)
        write_file(clean_files[i].name, clean_files[i].text);
}

static void edit_file(const char *name, const char *from, const char *to)
{
    for (gsize i = 0; i < G_N_ELEMENTS(clean_files); i++) {
        if (g_str_equal(clean_files[i].name, name)) {
            g_autoptr(GString) text = g_string_new(clean_files[i].text);
            g_assert_cmpuint(g_string_replace(text, from, to, 0), >, 0);
            write_file(name, text->str);
        }
    }
}

static void check_loads(void)
{
    static const gint32 expected[] = {2, 3, 4, 0};
    g_autoptr(GError) error = NULL;
    g_autoptr(Tokenizer) tokenizer = tokenizer_load(folder, NULL, &error);
    g_assert_no_error(error);
    g_autoptr(GArray) ids = tokenizer_encode(tokenizer, "cab<s>a", &error);
    g_assert_no_error(error);
    g_assert_cmpmem(ids->data, ids->len * sizeof(gint32), expected, sizeof expected);
}

static void check_fails(Nvfp4Error code, const char *file, const char *cause)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *path = path_of(file), *quoted = with_quotes(cause);
    if (tokenizer_load(folder, NULL, &error))
        g_error("%s loaded, despite %s", file, quoted);
    g_assert_error(error, NVFP4_ERROR, (int)code);
    if (!strstr(error->message, path) || !strstr(error->message, quoted))
        g_error("Expected %s and %s in: %s", path, quoted, error->message);
}

static void test_faults(void)
{
    for (const Fault *fault = faults; fault < faults + G_N_ELEMENTS(faults); fault++) {
        write_clean_files();
        edit_file(fault->file, fault->from, fault->to);
        if (!g_str_equal(fault->file, SINGLE))
            remove_file(SINGLE);
        check_fails(NVFP4_ERROR_BAD_MODEL, fault->file, fault->cause);
    }
}

/* As a Windows editor saves them, behind links as in a hub cache. */
static void test_untidy_files(void)
{
    for (gsize i = 0; i < G_N_ELEMENTS(clean_files); i++) {
        g_autoptr(GString) text = g_string_new(clean_files[i].text);
        g_string_replace(text, "\n", " \r\n\r\n", 0);
        g_string_prepend(text, "\xef\xbb\xbf");
        g_autofree char *blob = g_strdup_printf("blob %zu", i), *link = path_of(clean_files[i].name);
        write_file(blob, text->str);
        g_assert_no_errno(symlink(blob, link));
    }
    check_loads();
    remove_file(SINGLE);
    check_loads();
}

/* The lists are read apart from the rest of the file, whatever their order, their escapes and what is around them. */
static void test_spellings(void)
{
    static const char *const tokens[] = {"\"]", "\\", "\b\f\n\r\t/", "é€🦊"};
    write_clean_files();
    edit_file(SINGLE, "'vocab': {'a': 0, 'b': 1, 'c': 2, 'ab': 3}, 'merges': [['a', 'b']]}",
              "'vocab': {'z': 0}, 'merges': ['\\u0061 b'], 'other': {'vocab': ['}', Infinity]},\n"
              "'vocab': {'a': 9, 'b': 1, 'c': 2, 'a\\u0062': 3, 'a': 0, '<s>': 4,\n"
              "  '\\']': 5, '\\\\': 6, '\\b\\f\\n\\r\\t\\/': 7, '\\u00e9\\u20AC\\ud83e\\udd8a': 8}}, 'merges': 1");
    check_loads();
    g_autoptr(Tokenizer) tokenizer = tokenizer_load(folder, NULL, NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(tokens); i++)
        g_assert_cmpint(tokenizer_find(tokenizer, tokens[i]), ==, 5 + i);
    g_assert_cmpint(tokenizer_find(tokenizer, "z"), ==, -1);
}

static void test_missing_files(void)
{
    check_fails(NVFP4_ERROR_NOT_FOUND, "", "no tokenizer.json or vocab.json");
    write_clean_files();
    remove_file(CONFIG);
    check_loads();

    write_clean_files();
    remove_file(SINGLE);
    remove_file(MERGES);
    check_fails(NVFP4_ERROR_NOT_FOUND, MERGES, "Cannot open");

    g_autofree char *link = path_of(SINGLE);
    g_assert_no_errno(symlink("absent blob", link));
    check_fails(NVFP4_ERROR_NOT_FOUND, SINGLE, "Cannot open");
}

static void test_old_token_list(void)
{
    write_clean_files();
    remove_file(SINGLE);
    write_file("added_tokens.json", "{'<s>': 4}");
    check_loads();
    edit_file(CONFIG, "added_tokens_decoder", "other");
    check_fails(NVFP4_ERROR_BAD_MODEL, "added_tokens.json", "not supported");
}

static void test_runaway_pattern(void)
{
    write_clean_files();
    edit_file(SINGLE, "[a-c]+", "(a+)+[bc]");
    g_autoptr(GError) error = NULL;
    g_autoptr(Tokenizer) tokenizer = tokenizer_load(folder, NULL, &error);
    g_assert_no_error(error);
    g_autofree char *text = g_strnfill(100, 'a');
    g_assert_null(tokenizer_encode(tokenizer, text, &error));
    g_assert_error(error, NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING);
}

static void test_cancel(void)
{
    write_clean_files();
    g_autoptr(GCancellable) cancellable = g_cancellable_new();
    g_autoptr(GError) error = NULL;
    g_cancellable_cancel(cancellable);
    g_assert_null(tokenizer_load(folder, cancellable, &error));
    g_assert_error(error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
}

static void run_in_folder(gconstpointer test)
{
    folder = g_dir_make_tmp("mon modèle XXXXXX", NULL);
    g_assert_nonnull(folder);
    (*(const GTestFunc *)test)();

    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    for (const char *name; (name = g_dir_read_name(entries));)
        remove_file(name);
    g_assert_no_errno(g_rmdir(folder));
    g_clear_pointer(&folder, g_free);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *path;
        GTestFunc run;
    } tests[] = {
        {"/tokenizer/files/faults", test_faults},
        {"/tokenizer/files/untidy", test_untidy_files},
        {"/tokenizer/files/spellings", test_spellings},
        {"/tokenizer/files/missing", test_missing_files},
        {"/tokenizer/files/old-token-list", test_old_token_list},
        {"/tokenizer/files/runaway-pattern", test_runaway_pattern},
        {"/tokenizer/files/cancel", test_cancel},
    };
    g_test_init(&argc, &argv, NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(tests); i++)
        g_test_add_data_func(tests[i].path, &tests[i].run, run_in_folder);
    return g_test_run();
}
