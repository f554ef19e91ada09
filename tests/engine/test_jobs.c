/* Running jobs: their memory, their determinism, their progress and their cancelling. */
#include <stdio.h>
#include <unistd.h>

#include "support.h"

#define NANO COSMOS3 "/nano"

typedef struct {
    Nvfp4Context *context;
    Nvfp4Model *model;
    Nvfp4Request *request;
    GByteArray *frames;
    GCancellable *cancellable;
    GString *log;
    const char *cancel_at; /* an entry of the log */
} Fixture;

static void log_progress(Nvfp4Phase phase, gint64 done, gint64 total, double eta, gpointer data)
{
    Fixture *f = data;
    g_assert_true(done ? eta >= 0 : eta < 0);
    g_string_append_printf(f->log, " %c%d/%d", "-lesd"[phase], (int)done, (int)total);
    if (f->cancel_at && g_str_has_suffix(f->log->str, f->cancel_at))
        g_cancellable_cancel(f->cancellable);
}

static void set_up(Fixture *f, gconstpointer model)
{
    f->context = nvfp4_context_new();
    f->model = nvfp4_model_new(f->context, model);
    f->request = small_request();
    f->frames = g_byte_array_new();
    f->cancellable = g_cancellable_new();
    f->log = g_string_new(NULL);
    collect_frames(f->request, f->frames);
    nvfp4_request_set_progress_func(f->request, log_progress, f);
}

static void tear_down(Fixture *f, G_GNUC_UNUSED gconstpointer model)
{
    g_string_free(f->log, TRUE);
    g_object_unref(f->cancellable);
    g_byte_array_unref(f->frames);
    nvfp4_request_free(f->request);
    nvfp4_context_unref(f->context); /* the model holds its own reference */
    nvfp4_model_unref(f->model);
}

static Nvfp4Job *new_job(Fixture *f)
{
    g_autoptr(GError) error = NULL;
    Nvfp4Job *job = nvfp4_job_new(f->model, f->request, NULL, &error);
    g_assert_no_error(error);
    return job;
}

/* Also holds the job to its plan. */
static GBytes *run_job(Fixture *f, Nvfp4Job *job)
{
    g_autoptr(GError) error = NULL;
    g_byte_array_set_size(f->frames, 0);
    nvfp4_job_generate(job, f->cancellable, &error);
    g_assert_no_error(error);
    for (Nvfp4Phase phase = NVFP4_PHASE_ENCODE; phase <= NVFP4_PHASE_DECODE; phase++) {
        g_assert_cmpuint(nvfp4_job_get_planned_memory(job, phase), >, 0);
        g_assert_cmpuint(nvfp4_job_get_planned_memory(job, phase), ==, nvfp4_job_get_measured_memory(job, phase));
    }
    return g_bytes_new(f->frames->data, f->frames->len);
}

static GBytes *run(Fixture *f)
{
    g_autoptr(Nvfp4Job) job = new_job(f);
    return run_job(f, job);
}

/* Lowers the limit to just under each plan's peak, until nothing fits. */
static void test_memory_limits(Fixture *f, gconstpointer model)
{
    nvfp4_request_set_size(f->request, 96, 64); /* so that the peak is not the text tower's, which keeps nothing */
    nvfp4_request_set_steps(f->request, 3);
    nvfp4_request_set_threads(f->request, 1);
    g_autoptr(GBytes) unlimited = run(f);
    int plans = 0;
    guint64 room = 1 << 30;
    for (;; plans++) {
        leave_room(f->request, room);
        g_autoptr(Nvfp4Job) job = nvfp4_job_new(f->model, f->request, NULL, NULL);
        if (!job || largest_planned(job) > room)
            break;
        g_autoptr(GBytes) frames = run_job(f, job);
        g_assert_true(g_bytes_equal(frames, unlimited));
        room = largest_planned(job) - 1;
    }
    g_assert_cmpint(plans, >, 1);

    /* A job that fits only without the CPU's headroom still runs. */
    g_autofree char *enough = g_strdup_printf("%" G_GUINT64_FORMAT, room + 1);
    g_autofree char *too_little = g_strdup_printf("%" G_GUINT64_FORMAT, room);
    nvfp4_request_set_memory_limit(f->request, enough);
    nvfp4_job_free(new_job(f));
    nvfp4_request_set_memory_limit(f->request, too_little);
    assert_refused(model, f->request, NVFP4_ERROR_OUT_OF_MEMORY, "*96x64*needs*memory-limit is*");
}

static guint64 status_bytes(const char *label)
{
    g_autofree char *status = NULL;
    g_assert_true(g_file_get_contents("/proc/self/status", &status, NULL, NULL));
    return 1024 * g_ascii_strtoull(strstr(status, label) + strlen(label), NULL, 10);
}

static gboolean reset_resident_peak(void)
{
    FILE *file = fopen("/proc/self/clear_refs", "w");
    return file && (fputs("5", file) != EOF) + (fclose(file) == 0) == 2;
}

/* The engine's own count cannot see memory that escapes it, and the system's can. */
static void test_resident_memory(Fixture *f, G_GNUC_UNUSED gconstpointer model)
{
    if (test_sanitized() || !on_cpu() || !reset_resident_peak()) {
        g_test_skip("resident memory cannot be measured here");
        return;
    }
    nvfp4_request_set_size(f->request, 1024, 768);
    nvfp4_request_set_frames(f->request, 1);
    nvfp4_request_set_steps(f->request, 1);
    nvfp4_request_set_threads(f->request, 2);
    g_autoptr(Nvfp4Job) job = new_job(f);
    g_bytes_unref(run_job(f, job)); /* so that the test's own buffers exist */
    reset_resident_peak();
    guint64 before = status_bytes("VmRSS:");
    g_byte_array_set_size(f->frames, 0);
    g_assert_true(nvfp4_job_generate(job, NULL, NULL));
    double growth = (double)status_bytes("VmHWM:") - (double)before;
    g_test_message("planned %" G_GUINT64_FORMAT " bytes, and resident memory grew by %.0f", largest_planned(job),
                   growth);
    g_assert_cmpfloat_with_epsilon(growth / (double)largest_planned(job), 1, 0.1);
}

static void test_limit_units(Fixture *f, G_GNUC_UNUSED gconstpointer model)
{
    static const char *const forms[] = {"1536", "1.5K", "1.5 kb", " 1.5KiB"};
    for (gsize i = 0; i < G_N_ELEMENTS(forms); i++) {
        nvfp4_request_set_memory_limit(f->request, forms[i]);
        assert_refused(NANO, f->request, NVFP4_ERROR_OUT_OF_MEMORY, "*memory-limit is 1.5 KiB*");
    }
}

/* Jobs that are only planned take no memory, so nothing but the ledger can refuse one more. */
static void test_ledger(Fixture *f, G_GNUC_UNUSED gconstpointer model)
{
    g_autoptr(GPtrArray) jobs = g_ptr_array_new_with_free_func((GDestroyNotify)nvfp4_job_free);
    g_autoptr(GError) error = NULL;
    guint64 reserved = 0, machine = (guint64)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    nvfp4_request_set_device(f->request, "cpu");
    nvfp4_request_set_size(f->request, 2048, 2048);
    for (Nvfp4Job *job; (job = nvfp4_job_new(f->model, f->request, NULL, &error));) {
        g_ptr_array_add(jobs, job);
        reserved += largest_planned(job);
        g_assert_cmpuint(reserved, <=, machine);
    }
    g_assert_error(error, NVFP4_ERROR, NVFP4_ERROR_OUT_OF_MEMORY);
    g_assert_nonnull(strstr(error->message, "the free memory is"));
    g_ptr_array_set_size(jobs, 0);
    nvfp4_job_free(new_job(f));
}

static void test_thread_counts(Fixture *f, G_GNUC_UNUSED gconstpointer model)
{
    nvfp4_request_set_size(f->request, 320, 256); /* enough rows that their blocks depend on the threads */
    nvfp4_request_set_frames(f->request, 9);
    nvfp4_request_set_steps(f->request, 1);
    nvfp4_request_set_threads(f->request, 1);
    g_autoptr(GBytes) alone = run(f);
    nvfp4_request_set_threads(f->request, 5);
    g_autoptr(GBytes) together = run(f);
    g_assert_true(g_bytes_equal(alone, together));
}

static void test_trimming(Fixture *f, G_GNUC_UNUSED gconstpointer model)
{
    nvfp4_request_set_frames(f->request, 9);
    g_autoptr(GBytes) whole = run(f);
    for (guint frames = 6; frames < 9; frames++) {
        nvfp4_request_set_frames(f->request, frames);
        g_bytes_unref(run(f));
        g_assert_cmpmem(f->frames->data, f->frames->len, g_bytes_get_data(whole, NULL), (gsize)frames * 48 * 32 * 3);
    }
}

static void test_progress(Fixture *f, G_GNUC_UNUSED gconstpointer model)
{
    g_bytes_unref(run(f));
    g_assert_cmpstr(f->log->str, ==, " l0/1 l1/1 e0/2 e1/2 e2/2 s0/2 s1/2 s2/2 d0/5 d1/5 d2/5 d3/5 d4/5 d5/5");
}

static void test_cancel(Fixture *f, G_GNUC_UNUSED gconstpointer model)
{
    static const char *const moments[] = {"e0/2", "e1/2", "s0/2", "s1/2", "d0/5", "d2/5"};
    g_autoptr(Nvfp4Job) job = new_job(f);
    g_autoptr(GBytes) before = run_job(f, job);
    for (gsize i = 0; i < G_N_ELEMENTS(moments); i++) {
        g_autoptr(GError) error = NULL;
        f->cancel_at = moments[i];
        g_byte_array_set_size(f->frames, 0);
        g_assert_false(nvfp4_job_generate(job, f->cancellable, &error));
        g_assert_error(error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
        g_assert_true(g_str_has_suffix(f->log->str, moments[i]));
        g_cancellable_reset(f->cancellable);
    }
    f->cancel_at = NULL;
    g_autoptr(GBytes) after = run_job(f, job);
    g_assert_true(g_bytes_equal(before, after));
}

static gboolean lend_nothing(G_GNUC_UNUSED Nvfp4Frame *frame, gpointer go_on)
{
    return GPOINTER_TO_INT(go_on);
}

static void test_bad_output(Fixture *f, G_GNUC_UNUSED gconstpointer model)
{
    for (int go_on = 0; go_on < 2; go_on++) {
        g_autoptr(GError) error = NULL;
        nvfp4_request_set_output(f->request, NVFP4_FORMAT_I420, lend_nothing, lend_nothing, GINT_TO_POINTER(go_on));
        g_autoptr(Nvfp4Job) job = new_job(f);
        g_assert_false(nvfp4_job_generate(job, NULL, &error));
        g_assert_error(error, (go_on ? NVFP4_ERROR : G_IO_ERROR),
                       (go_on ? NVFP4_ERROR_BAD_SETTING : G_IO_ERROR_CANCELLED));
    }
}

static gpointer generate_on_thread(gpointer model)
{
    g_autoptr(Nvfp4Request) request = small_request();
    GByteArray *frames = g_byte_array_new();
    collect_frames(request, frames);
    nvfp4_request_set_threads(request, 3);
    g_autoptr(Nvfp4Job) job = nvfp4_job_new(model, request, NULL, NULL);
    g_assert_true(nvfp4_job_generate(job, NULL, NULL));
    return g_byte_array_free_to_bytes(frames);
}

static void test_concurrent_jobs(Fixture *f, G_GNUC_UNUSED gconstpointer model)
{
    GThread *threads[4];
    for (gsize i = 0; i < G_N_ELEMENTS(threads); i++)
        threads[i] = g_thread_new(NULL, generate_on_thread, f->model);
    g_autoptr(GBytes) alone = generate_ok(NANO, f->request);
    for (gsize i = 0; i < G_N_ELEMENTS(threads); i++) {
        g_autoptr(GBytes) frames = g_thread_join(threads[i]);
        g_assert_true(g_bytes_equal(frames, alone));
    }
}

/* How often Nano's transformer is mapped, and how many of its kilobytes are resident. */
static int count_mappings(guint64 *resident)
{
    g_autofree char *maps = NULL;
    g_assert_true(g_file_get_contents("/proc/self/smaps", &maps, NULL, NULL));
    int count = 0;
    *resident = 0;
    for (const char *at = maps; (at = strstr(at, "nano/transformer/")); at++, count++)
        *resident += g_ascii_strtoull(strstr(at, "Rss:") + 4, NULL, 10);
    return count;
}

static void test_weights_are_shared_and_given_back(Fixture *f, G_GNUC_UNUSED gconstpointer model)
{
    Nvfp4Model *twin = nvfp4_model_new(f->context, NANO "/../nano");
    nvfp4_job_free(nvfp4_job_new(twin, f->request, NULL, NULL));
    guint64 resident;
    int mappings = count_mappings(&resident);
    g_bytes_unref(run(f));
    g_assert_cmpint(count_mappings(&resident), ==, mappings);
    g_assert_cmpuint(resident, ==, 0);
    nvfp4_model_unref(twin);
    if (!mappings)
        g_test_skip("the fixtures are on network storage, which is not mapped");
}

static void keep_message(G_GNUC_UNUSED const char *domain, G_GNUC_UNUSED GLogLevelFlags level, const char *text,
                         gpointer log)
{
    g_string_append(log, text);
}

static char *run_traced(Fixture *f, const char *setting, GBytes **frames)
{
    GString *log = g_string_new(NULL);
    guint handler = g_log_set_handler("nvfp4", G_LOG_LEVEL_MESSAGE, keep_message, log);
    g_setenv("NVFP4_TRACE", setting, TRUE);
    g_autoptr(Nvfp4Job) job = new_job(f);
    g_unsetenv("NVFP4_TRACE");
    *frames = run_job(f, job);
    g_log_remove_handler("nvfp4", handler);
    return g_string_free(log, FALSE);
}

/* The calls of the first row with that name, after the row of `phase`. */
static int calls_in(const char *profile, const char *phase, const char *name)
{
    g_autofree char *pattern = g_strdup_printf("\n  %s .*?\n +%s +(\\d+) +\\d+\\.\\d{3} +\\d+\\.\\d", phase, name);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_DOTALL, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(regex, profile, 0, &match))
        g_error("No \"%s\" under %s in: %s", name, phase, profile);
    g_autofree char *calls = g_match_info_fetch(match, 1);
    return (int)g_ascii_strtoll(calls, NULL, 10);
}

static void test_profile(Fixture *f, G_GNUC_UNUSED gconstpointer model)
{
    enum { LAYERS = 2, STEPS = 2, BRANCHES = 2, FRAMES = 5 };
    g_autoptr(GBytes) plain = NULL, traced = NULL;
    g_autofree char *silence = run_traced(f, "0", &plain), *profile = run_traced(f, "1", &traced);
    g_assert_cmpstr(silence, ==, "");
    g_assert_true(g_bytes_equal(plain, traced));
    g_assert_true(
        g_pattern_match_simple("Profile on *\njob *\n  load *\n  encode *\n  denoise *\n  decode *", profile));
    /* The dry runs must not count. */
    g_assert_cmpint(calls_in(profile, "denoise", "attention"), ==, LAYERS * STEPS * BRANCHES);
    g_assert_cmpint(calls_in(profile, "denoise", "\\d+ rows, 144 to 48, nvfp4[a-z0-9 ]*?"), >=, LAYERS * STEPS);
    g_assert_cmpint(calls_in(profile, "decode", "pixels"), ==, FRAMES);
    g_assert_cmpint(calls_in(profile, "decode", "1x16x24, 5 to 12, 3x3x3 taps"), ==, FRAMES);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add("/memory/limits/nano", Fixture, NANO, set_up, test_memory_limits, tear_down);
    if (!test_sanitized())
        g_test_add("/memory/limits/edge", Fixture, COSMOS3 "/edge", set_up, test_memory_limits, tear_down);
    g_test_add("/memory/resident", Fixture, NANO, set_up, test_resident_memory, tear_down);
    g_test_add("/memory/ledger", Fixture, NANO, set_up, test_ledger, tear_down);
    g_test_add("/memory/units", Fixture, NANO, set_up, test_limit_units, tear_down);
    g_test_add("/memory/weights", Fixture, NANO, set_up, test_weights_are_shared_and_given_back, tear_down);
    if (!test_sanitized())
        g_test_add("/thread-counts", Fixture, NANO, set_up, test_thread_counts, tear_down);
    g_test_add("/concurrent-jobs", Fixture, NANO, set_up, test_concurrent_jobs, tear_down);
    g_test_add("/trimming", Fixture, NANO, set_up, test_trimming, tear_down);
    g_test_add("/progress", Fixture, NANO, set_up, test_progress, tear_down);
    g_test_add("/profile", Fixture, NANO, set_up, test_profile, tear_down);
    g_test_add("/cancel", Fixture, NANO, set_up, test_cancel, tear_down);
    g_test_add("/bad-output", Fixture, NANO, set_up, test_bad_output, tear_down);
    return g_test_run();
}
