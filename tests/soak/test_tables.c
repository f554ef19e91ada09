/* The largest tables, under caps on address space that rise until they fit. Each try gives an error or succeeds. */

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "checkpoint/header.h"
#include "runtime/request.h"
#include "text/tokenizer.h"
#include "writer.h"

enum { LOADED = 0, NO_MEMORY = 10, OTHER_ERROR, MOST_BYTES = 1 << 30 };

typedef gboolean (*Load)(const char *path, GError **error);

typedef struct {
    Load load;
    const char *path;
    gsize room;
} Try;

static gpointer load_and_exit(gpointer data)
{
    const Try *try = data;
    g_autofree char *pages = NULL;
    GError *error = NULL;

    g_assert_true(g_file_get_contents("/proc/self/statm", &pages, NULL, NULL));
    rlim_t cap = g_ascii_strtoull(pages, NULL, 10) * getpagesize() + try->room;
    g_assert_no_errno(setrlimit(RLIMIT_AS, &(struct rlimit){cap, cap}));
    if (try->load(try->path, &error))
        _exit(LOADED);
    _exit(g_error_matches(error, NVFP4_ERROR, NVFP4_ERROR_OUT_OF_MEMORY) ? NO_MEMORY : OTHER_ERROR);
}

static int try_in_child(Try try, gboolean on_a_thread)
{
    int status;
    pid_t child = fork();

    g_assert_cmpint(child, >=, 0);
    if (child == 0 && on_a_thread)
        g_thread_join(g_thread_new("load", load_and_exit, &try));
    if (child == 0)
        load_and_exit(&try);
    g_assert_cmpint(waitpid(child, &status, 0), ==, child);
    if (!WIFEXITED(status) || WEXITSTATUS(status) == OTHER_ERROR)
        g_error("With %zu bytes to spare, reading %s ended with status %#x", try.room, try.path, status);
    return WEXITSTATUS(status);
}

/* A thread has a heap of its own, which grows in other steps than the first. */
static void sweep(Load load, const char *path)
{
#ifdef __SANITIZE_ADDRESS__
    g_assert_true(load(path, NULL)); /* it cannot work under a cap */
    return;
#endif
    for (gboolean on_a_thread = FALSE; on_a_thread <= TRUE; on_a_thread++) {
        Try try = {load, path, 1 << 20};
        guint refusals = 0;

        for (; try_in_child(try, on_a_thread) != LOADED; refusals++) {
            try.room += try.room / 2;
            g_assert_cmpuint(try.room, <, MOST_BYTES);
        }
        g_test_message("%u refusals, and then it fits in %zu MiB", refusals, try.room >> 20);
        g_assert_true(refusals > 0 || on_a_thread);
    }
}

/* Its tokens are numbers, each a merge of its last digit and the others. */
static const char *write_tokenizer(void)
{
    enum { TOKENS = 150000 };
    const char *folder = scratch_folder();
    g_autoptr(GString) text = g_string_new("{\"normalizer\": {\"type\": \"NFC\"}, \"pre_tokenizer\": {\"type\": "
                                           "\"ByteLevel\"}, \"model\": {\"vocab\": {\"0\": 0");

    for (int i = 1; i < TOKENS; i++)
        g_string_append_printf(text, ",\n      \"%d\": %d", i, i);
    g_string_append(text, "}, \"merges\": [\"1 0\"");
    for (int i = 11; i < TOKENS; i++)
        g_string_append_printf(text, ",\n      [\n        \"%d\",\n        \"%d\"\n      ]", i / 10, i % 10);
    write_in(folder, "tokenizer.json", g_string_append(text, "]}}")->str, -1);
    return folder;
}

static gboolean load_tokenizer(const char *folder, GError **error)
{
    g_autoptr(Tokenizer) tokenizer = tokenizer_load(folder, NULL, error);
    g_autoptr(GArray) ids = tokenizer ? tokenizer_encode(tokenizer, "100000", error) : NULL;

    if (ids)
        g_assert_cmpmem(ids->data, ids->len * sizeof(gint32), &(gint32){100000}, sizeof(gint32));
    return ids != NULL;
}

static void test_tokenizer(void)
{
    sweep(load_tokenizer, write_tokenizer());
}

static gboolean encode_long_word(const char *folder, GError **error)
{
    static char word[MAX_PROMPT_BYTES + 1];
    g_autoptr(Tokenizer) tokenizer = tokenizer_load(folder, NULL, error);
    g_autoptr(GArray) ids = tokenizer ? tokenizer_encode(tokenizer, memset(word, 'e', MAX_PROMPT_BYTES), error) : NULL;

    return ids != NULL;
}

static void test_prompt(void)
{
    sweep(encode_long_word, FIXTURES "/tokenizer/qwen2");
}

static gboolean open_weights(const char *folder, GError **error)
{
    FileCache cache;

    file_cache_init(&cache);
    Checkpoint *checkpoint = checkpoint_open(&cache, folder, error);
    gboolean opened = checkpoint != NULL;
    g_clear_pointer(&checkpoint, checkpoint_free);
    file_cache_clear(&cache);
    return opened;
}

static void test_safetensors(void)
{
    const char *folder = scratch_folder();
    g_autoptr(GString) header = g_string_new("{\"__metadata__\":{}");

    for (int i = 0; i < HEADER_MAX_TENSORS; i++)
        g_string_append_printf(header, ",\"blocks.%d\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[0,1]}", i);
    write_safetensors(folder, "a.safetensors", g_string_append_c(header, '}')->str, "x", 1);
    sweep(open_weights, folder);
}

static void test_pickle(void)
{
    const char *folder = scratch_folder();
    g_autoptr(GPtrArray) storages = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    g_autoptr(GString) pickle = g_string_new(PICKLE_DICT_START);

    g_ptr_array_add(storages, g_bytes_new_static("x", 1));
    for (int i = 0; i < HEADER_MAX_TENSORS / 2; i++) {
        g_autofree char *name = g_strdup_printf("blocks.%d", i);
        pickle_tensor(pickle, name, &(View){.dtype = "U8"});
    }
    write_torch(folder, "a.pt", g_string_append(pickle, PICKLE_DICT_END), storages);
    sweep(open_weights, folder);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/tables/tokenizer", test_tokenizer);
    g_test_add_func("/tables/prompt", test_prompt);
    g_test_add_func("/tables/safetensors", test_safetensors);
    g_test_add_func("/tables/pickle", test_pickle);
    return g_test_run();
}
