#include "client.h"

#include <netdb.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hub/locate.h"

enum { POLL_MICROSECONDS = 2000, HANG_POLLS = 60000 };

static char *home;
static int slow_queries, tests_ended;

static void wait_until_reaches(const int *counter, int value)
{
    for (int polls = 0; g_atomic_int_get(counter) < value; polls++) {
        g_assert_cmpint(polls, <, HANG_POLLS);
        g_usleep(POLL_MICROSECONDS);
    }
}

/* This takes the C library's place. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int getaddrinfo(const char *host, G_GNUC_UNUSED const char *service, G_GNUC_UNUSED const struct addrinfo *hints,
                G_GNUC_UNUSED struct addrinfo **result)
{
    if (g_str_equal(host, SLOW_HOST)) {
        int this_test = g_atomic_int_get(&tests_ended) + 1;
        g_atomic_int_inc(&slow_queries);
        wait_until_reaches(&tests_ended, this_test);
    }
    return EAI_NONAME;
}

void wait_for_slow_query(void)
{
    wait_until_reaches(&slow_queries, 1);
}

static const char *keep(char *text)
{
    g_test_queue_free(text);
    return text;
}

const char *output_of(const char *const *argv)
{
    char *output;
    int status;
    g_assert_true(
        g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, &output, NULL, &status, NULL));
    g_assert_cmpint(status, ==, 0);
    return keep(g_strchomp(output));
}

GBytes *weights(void)
{
    static GBytes *bytes;
    if (!bytes) {
        g_autoptr(GRand) random = g_rand_new_with_seed(1);
        guint32 *words = g_malloc(WEIGHTS_SIZE);
        for (gsize i = 0; i < WEIGHTS_SIZE / sizeof *words; i++)
            words[i] = g_rand_int(random);
        bytes = g_bytes_new_take(words, WEIGHTS_SIZE);
    }
    return bytes;
}

static void run_test(gconstpointer test)
{
    home = g_dir_make_tmp("nvfp4 modèles XXXXXX", NULL);
    g_assert_no_errno(chmod(home, 0755));
    g_assert_no_errno(chdir(home));
    server_reset();
    server_add("model.safetensors", weights());
    server_add_text("config.json", "{}\n");
    g_setenv("HF_HOME", home, TRUE);
    g_setenv("HF_TOKEN", TOKEN, TRUE);
    ((void (*)(void))test)();

    g_assert_cmpuint(server_count("storage * token=?*"), ==, 0);
    g_atomic_int_inc(&tests_ended);
    g_assert_no_errno(chdir("/"));
    output_of((const char *[]){"rm", "-rf", home, NULL});
    g_free(home);
}

void add_test(const char *path, void (*test)(void))
{
    g_test_add_data_func(path, (gconstpointer)test, run_test);
}

const char *in_home(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *path = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return keep(g_build_filename(home, path, NULL));
}

const char *weights_hash(void)
{
    return keep(g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, weights()));
}

const char *partial_path(void)
{
    return in_home(REPO_FOLDER "/blobs/%s.nvfp4.incomplete", weights_hash());
}

void put_file(const char *path, const void *bytes, gssize size)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_assert_no_errno(g_mkdir_with_parents(folder, 0777));
    g_assert_true(g_file_set_contents_full(path, bytes, size, G_FILE_SET_CONTENTS_NONE, 0666, NULL));
}

const char *text_of(const char *path)
{
    char *text;
    g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
    return keep(text);
}

const char *files_in(const char *folder)
{
    const char *script = "cd \"$0\" && find . ! -type d | cut -c3- | LC_ALL=C sort | tr '\\n' ' '";
    return output_of((const char *[]){"sh", "-c", script, folder, NULL});
}

void assert_is_weights(const char *path)
{
    g_autofree char *bytes = NULL;
    gsize size;
    g_assert_true(g_file_get_contents(path, &bytes, &size, NULL));
    g_assert_cmpmem(bytes, size, g_bytes_get_data(weights(), NULL), WEIGHTS_SIZE);
}

void assert_matches(const char *text, const char *pattern)
{
    if (!g_pattern_match_simple(pattern, text))
        g_error("\"%s\" does not match \"%s\"", text, pattern);
}

typedef struct {
    gint64 done, total;
} Count;

static void check_progress(Nvfp4Phase phase, gint64 done, gint64 total, G_GNUC_UNUSED double eta, gpointer data)
{
    Count *last = data;
    g_assert_cmpint(phase, ==, NVFP4_PHASE_DOWNLOAD);
    g_assert_true(last->total ? total == last->total && done >= last->done && done <= total : done == 0 && total > 0);
    *last = (Count){done, total};
}

static const char *fetch(const char *name, GError **error)
{
    g_auto(HubEnvironment) environment = hub_environment_read();
    environment.retry_pause = 0;
    Location location = {name, USE_ANY, .parts = PART_ALL};
    Count count = {0};
    if (locate(&location, 1, &environment, check_progress, &count, NULL, error))
        g_assert_cmpint(count.done, ==, count.total);
    g_free(location.pinned);
    return keep(location.path);
}

const char *fetch_ok(const char *name)
{
    g_autoptr(GError) error = NULL;
    const char *path = fetch(name, &error);
    g_assert_no_error(error);
    return path;
}

const char *fetch_fails(const char *name, Nvfp4Error code, const char *pattern)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(fetch(name, &error));
    g_assert_error(error, NVFP4_ERROR, (int)code);
    assert_matches(error->message, pattern);
    g_assert_true(g_utf8_validate(error->message, -1, NULL));
    g_assert_null(strstr(error->message, "s3cr3t"));
    return keep(g_strdup(error->message));
}

static void note_progress(G_GNUC_UNUSED Nvfp4Phase phase, gint64 done, G_GNUC_UNUSED gint64 total,
                          G_GNUC_UNUSED double eta, gpointer data)
{
    Fetcher *fetcher = data;
    g_atomic_int_set(&fetcher->reached, (int)done + 1);
}

static gpointer run_fetcher(gpointer data)
{
    Fetcher *fetcher = data;
    if (fetcher->model)
        nvfp4_model_fetch(fetcher->model, note_progress, fetcher, fetcher->cancellable, &fetcher->error);
    else
        g_free(nvfp4_fetch(fetcher->name, 0, note_progress, fetcher, fetcher->cancellable, &fetcher->error));
    return NULL;
}

void fetcher_start(Fetcher *fetcher)
{
    fetcher->cancellable = g_cancellable_new();
    fetcher->thread = g_thread_new("fetch", run_fetcher, fetcher);
}

void fetcher_wait_for_bytes(Fetcher *fetcher, int bytes)
{
    wait_until_reaches(&fetcher->reached, bytes + 1);
}

void fetcher_finish(Fetcher *fetcher)
{
    g_thread_join(fetcher->thread);
    g_object_unref(fetcher->cancellable);
    g_assert_no_error(fetcher->error);
}

void fetcher_cancel(Fetcher *fetcher)
{
    g_cancellable_cancel(fetcher->cancellable);
    g_thread_join(fetcher->thread);
    g_object_unref(fetcher->cancellable);
    g_assert_error(fetcher->error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
    g_error_free(fetcher->error);
}

void wait_for_partial(gsize length)
{
    struct stat status;
    const char *path = partial_path();
    for (int polls = 0; stat(path, &status) != 0 || (gsize)status.st_size != length; polls++) {
        g_assert_cmpint(polls, <, HANG_POLLS);
        g_usleep(POLL_MICROSECONDS);
    }
}
