/* Our ids against those that tests/oracle/tokenizer_fixtures.py recorded from `transformers`. */
#include <nvfp4/nvfp4.h>

#include "checkpoint/json.h"
#include "text/tokenizer.h"

static Tokenizer *load(const char *name)
{
    g_autofree char *folder = g_build_filename(FIXTURES, "tokenizer", name, NULL);
    g_autoptr(GError) error = NULL;
    Tokenizer *tokenizer = tokenizer_load(folder, NULL, &error);
    g_assert_no_error(error);
    return tokenizer;
}

static JsonObject *read_fixture(const char *folder, const char *file)
{
    g_autofree char *path = g_build_filename(FIXTURES, "tokenizer", folder, file, NULL);
    g_autoptr(GError) error = NULL;
    JsonObject *object = read_json_object(path, &error);
    g_assert_no_error(error);
    return object;
}

static GArray *encode(const Tokenizer *tokenizer, const char *text)
{
    g_autoptr(GError) error = NULL;
    GArray *ids = tokenizer_encode(tokenizer, text, &error);
    g_assert_no_error(error);
    return ids;
}

static void check_texts(const Tokenizer *tokenizer, const char *name)
{
    g_autoptr(JsonObject) inputs = read_fixture(".", "texts.json");
    g_autoptr(JsonObject) outputs = read_fixture(name, "expected.json");
    JsonArray *texts = json_object_get_array_member(inputs, "texts");
    g_assert_cmpuint(json_array_get_length(texts), >, 0);
    for (guint i = 0; i < json_array_get_length(texts); i++) {
        JsonArray *expected = json_array_get_array_element(json_object_get_array_member(outputs, "ids"), i);
        g_autoptr(GArray) ids = encode(tokenizer, json_array_get_string_element(texts, i));
        guint same = 0, count = json_array_get_length(expected);
        while (same < MIN(ids->len, count) &&
               g_array_index(ids, gint32, same) == json_array_get_int_element(expected, same))
            same++;
        if (same != MAX(ids->len, count))
            g_error("%s: text %u differs from id %u on", name, i, same);
    }
}

static void test_parity(gconstpointer name)
{
    g_autoptr(Tokenizer) tokenizer = load(name);
    check_texts(tokenizer, name);

    g_autoptr(JsonObject) expected = read_fixture(name, "expected.json");
    g_assert_cmpint(tokenizer_eos(tokenizer), ==, json_object_get_int_member(expected, "eos"));
    JsonObjectIter tokens;
    const char *token;
    JsonNode *id;
    json_object_iter_init(&tokens, json_object_get_object_member(expected, "tokens"));
    while (json_object_iter_next(&tokens, &token, &id))
        g_assert_cmpint(tokenizer_find(tokenizer, token), ==, json_node_get_int(id));
}

static gpointer check_in_thread(gpointer tokenizer)
{
    check_texts(tokenizer, "qwen2");
    return NULL;
}

static void test_threads(void)
{
    g_autoptr(Tokenizer) tokenizer = load("qwen2");
    GThread *threads[4];
    for (gsize i = 0; i < G_N_ELEMENTS(threads); i++)
        threads[i] = g_thread_new("encode", check_in_thread, tokenizer);
    for (gsize i = 0; i < G_N_ELEMENTS(threads); i++)
        g_thread_join(threads[i]);
}

static char *repeat(const char *unit, gsize bytes)
{
    GString *text = g_string_new(NULL);
    while (text->len < bytes)
        g_string_append(text, unit);
    return g_string_free(text, FALSE);
}

/* A run of 1 MiB stays within PCRE2's limits, and has about 256 times the ids of one of 4 KiB. */
static void test_long_runs(gconstpointer name)
{
    static const char *const units[] = {"a", "A", " ", " \n", "7", "e\xcc\x81", "<SPECIAL_"};
    g_autoptr(Tokenizer) tokenizer = load(name);
    for (gsize i = 0; i < G_N_ELEMENTS(units); i++) {
        g_autofree char *sample = repeat(units[i], 4 << 10), *run = repeat(units[i], 1 << 20);
        g_autoptr(GArray) sample_ids = encode(tokenizer, sample);
        g_autoptr(GArray) run_ids = encode(tokenizer, run);
        g_assert_cmpfloat_with_epsilon((double)run_ids->len / sample_ids->len, 256, 3);
    }
}

static void check_refused(const Tokenizer *tokenizer, const char *text, const char *cause)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(tokenizer_encode(tokenizer, text, &error));
    g_assert_error(error, NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING);
    g_assert_nonnull(strstr(error->message, cause));
}

static void test_refused_texts(void)
{
    g_autoptr(Tokenizer) tokenizer = load("qwen2");
    g_autofree char *marks = repeat("\xcc\x81\xcc\xa3", 8 << 10), *huge = g_strnfill((4 << 20) + 1, 'a');
    check_refused(tokenizer, "caf\xe9", "byte 3");
    check_refused(tokenizer, marks, "combining marks");
    check_refused(tokenizer, huge, "4194305 bytes");
}

int main(int argc, char **argv)
{
    static const char *const names[] = {"qwen2", "qwen2-pair", "tekken", "gpt2", "gpt2-pair", "options", "digits"};
    g_test_init(&argc, &argv, NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_strconcat("/tokenizer/parity/", names[i], NULL);
        g_test_add_data_func(path, names[i], test_parity);
    }
    g_test_add_func("/tokenizer/threads", test_threads);
    g_test_add_data_func("/tokenizer/long-runs/qwen2", "qwen2", test_long_runs);
    g_test_add_data_func("/tokenizer/long-runs/tekken", "tekken", test_long_runs);
    g_test_add_func("/tokenizer/refused-texts", test_refused_texts);
    return g_test_run();
}
