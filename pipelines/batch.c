/* Makes a file for each job in a JSONL list. It may be killed at any moment and started again: see README.md. */

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <json-glib/json-glib.h>
#include <locale.h>
#include <sys/file.h>

#include "batch.h"

enum { EXIT_SOME_FAILED = 1, EXIT_NOT_STARTED = 2 };

typedef struct {
    GPtrArray *jobs;
    const char *failures_path;

    GMutex lock; /* over the rest */
    guint next, made, skipped, failed;
} Batch;

typedef struct {
    Batch *batch;
    Runner runner;
    GThread *thread;
} Worker;

static void record_failure(const Batch *batch, const Job *job, const char *reason)
{
    g_autoptr(JsonObject) record = json_object_new();
    g_autoptr(JsonNode) node = json_node_alloc();

    json_object_set_int_member(record, "line", job->line);
    json_object_set_string_member(record, "output", job->output);
    json_object_set_string_member(record, "error", reason);
    g_autofree char *text = json_to_string(json_node_init_object(node, record), FALSE);

    FILE *file = fopen(batch->failures_path, "ae");
    if (file)
        fprintf(file, "%s\n", text);
    if (!file || fclose(file) != 0)
        g_printerr("Cannot write %s: %s.\n", batch->failures_path, g_strerror(errno));
}

static const Job *take_job(Batch *batch)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&batch->lock);

    while (batch->next < batch->jobs->len) {
        const Job *job = batch->jobs->pdata[batch->next++];
        if (!g_file_test(job->output, G_FILE_TEST_IS_REGULAR))
            return job;
        batch->skipped++;
    }
    return NULL;
}

static void report(Batch *batch, const Job *job, const GError *error)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&batch->lock);

    ++*(error ? &batch->failed : &batch->made);
    g_print("[%u/%u] %s%s%s\n", batch->made + batch->skipped + batch->failed, batch->jobs->len, job->output,
            error ? " failed: " : "", error ? error->message : "");
    if (error)
        record_failure(batch, job, error->message);
}

static gpointer work(gpointer data)
{
    Worker *worker = data;

    for (const Job *job; (job = take_job(worker->batch));) {
        g_autoptr(GError) error = NULL;
        run_job(&worker->runner, job, &error);
        report(worker->batch, job, error);
    }
    runner_unload(&worker->runner);
    return NULL;
}

/* With one context, the devices' jobs share threads, weight files and the count of the host's memory. */
static GstContext *make_context(void)
{
    g_autoptr(Nvfp4Context) shared = nvfp4_context_new();
    GstContext *context = gst_context_new("gst.nvfp4.context", TRUE);

    gst_structure_set(gst_context_writable_structure(context), "context", NVFP4_TYPE_CONTEXT, shared, NULL);
    return context;
}

static void run_on_devices(Batch *batch, char **devices)
{
    guint count = devices ? g_strv_length(devices) : 1;
    g_autofree Worker *workers = g_new(Worker, count);
    g_autoptr(GstContext) context = make_context();

    for (guint i = 0; i < count; i++) {
        workers[i] = (Worker){.batch = batch, .runner = {.device = devices ? devices[i] : NULL, .context = context}};
        workers[i].thread = g_thread_new("batch", work, &workers[i]);
    }
    for (guint i = 0; i < count; i++)
        g_thread_join(workers[i].thread);
}

static gboolean check_devices(const GPtrArray *jobs, char **devices, GError **error)
{
    for (guint i = 0; devices && i < jobs->len; i++) {
        const Job *job = jobs->pdata[i];
        if (gst_structure_has_field(job->properties, "device")) {
            g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE,
                        "The job on line %u names a device, and so does --device. Use only one of them.", job->line);
            return FALSE;
        }
    }
    return TRUE;
}

/* Two runs would write the same files. The lock lasts as long as the process, however that ends. */
static gboolean lock_list(const char *path, GError **error)
{
    if (flock(g_open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK, 0), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return TRUE;
    g_set_error(error, G_IO_ERROR, G_IO_ERROR_BUSY, "Another batch is running %s. Wait for it, or stop it.", path);
    return FALSE;
}

int main(int argc, char **argv)
{
    g_auto(GStrv) devices = NULL;
    const GOptionEntry entries[] = {
        {"device", 'd', 0, G_OPTION_ARG_STRING_ARRAY, &devices, "Run jobs here; give it once for each device", "NAME"},
        {0},
    };
    g_autoptr(GOptionContext) options = g_option_context_new("JOBS.jsonl [KEY=DEFAULT...]");
    g_autoptr(GPtrArray) jobs = NULL;
    g_autoptr(GError) error = NULL;

    setlocale(LC_ALL, "");
    gst_init(NULL, NULL);
    g_option_context_add_main_entries(options, entries, NULL);
    if (!g_option_context_parse(options, &argc, &argv, &error) || argc < 2 ||
        !(jobs = read_jobs(argv[1], argv + 2, &error)) || !check_devices(jobs, devices, &error) ||
        !lock_list(argv[1], &error)) {
        g_autofree char *help = g_option_context_get_help(options, TRUE, NULL);
        g_printerr("%s\n", error ? error->message : g_strchomp(help));
        return EXIT_NOT_STARTED;
    }

    /* Failed jobs are tried again, so the record is of this run alone. */
    g_autofree char *failures_path = g_strconcat(argv[1], ".failed", NULL);
    Batch batch = {.jobs = jobs, .failures_path = failures_path};
    g_unlink(failures_path);
    run_on_devices(&batch, devices);

    g_print("%u made, %u already there, %u failed%s%s\n", batch.made, batch.skipped, batch.failed,
            batch.failed ? ": see " : "", batch.failed ? failures_path : "");
    return batch.failed ? EXIT_SOME_FAILED : 0;
}
