#include "emulated.h"

#include <glib/gstdio.h>
#include <math.h>

#include "api/settings.h"

static void remove_cache_folder(void)
{
    g_rmdir(g_get_user_cache_dir());
}

/* G_TEST_OPTION_ISOLATE_DIRS would do this, but it leaks. */
static void empty_cache_folder(void)
{
    g_autofree char *ours = g_build_filename(g_get_user_cache_dir(), "nvfp4", NULL);
    g_autofree char *checks = g_build_filename(ours, "gpu-checks", NULL);
    g_autoptr(GDir) listing = g_dir_open(checks, 0, NULL);
    for (const char *file; listing && (file = g_dir_read_name(listing));)
        remove_in(checks, file);
    g_rmdir(checks);
    g_rmdir(ours);
}

void emulated_test_init(int *argc, char ***argv)
{
    g_setenv("NVFP4_CUDA_MODULE", EMULATED_MODULE, TRUE);
    g_unsetenv("NVFP4_CUDA_DISABLE");
    g_autofree char *cache = g_dir_make_tmp("nvfp4-cache-XXXXXX", NULL);
    g_setenv("XDG_CACHE_HOME", cache, TRUE);
    g_assert_cmpstr(g_get_user_cache_dir(), ==, cache);
    g_assert_cmpint(atexit(remove_cache_folder), ==, 0);
    g_test_init(argc, argv, NULL);
}

static void log_notice(Nvfp4Notice level, const char *text, gpointer notices)
{
    g_string_append_printf(notices, "%s: %s\n", level == NVFP4_NOTICE_INFO ? "info" : "warning", text);
}

static void set_up(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    f->original = *stand_in_machine();
    *stand_in_counts() = (Counts){0};
    f->context = nvfp4_context_new();
    f->request = small_request();
    f->frames = g_byte_array_new();
    f->notices = g_string_new(NULL);
    nvfp4_request_set_device(f->request, "cuda");
    collect_frames(f->request, f->frames);
    nvfp4_request_set_notice_func(f->request, log_notice, f->notices);
}

void restart(Fixture *f)
{
    nvfp4_context_unref(f->context);
    g_assert_cmpint(stand_in_counts()->objects, ==, 0);
    stand_in_restart();
    f->context = nvfp4_context_new();
    g_string_truncate(f->notices, 0);
}

static void tear_down(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    restart(f);
    g_string_free(f->notices, TRUE);
    g_byte_array_unref(f->frames);
    nvfp4_request_free(f->request);
    nvfp4_context_unref(f->context);
    empty_cache_folder();
    *stand_in_machine() = f->original;
    g_unsetenv("NVFP4_CUDA_DISABLE");
}

void add_test(const char *path, gconstpointer data, void (*test)(Fixture *f, gconstpointer data))
{
    g_test_add(path, Fixture, data, set_up, test, tear_down);
}

void skip_self_check(Fixture *f, unsigned unchecked_paths)
{
    VerdictCache *cache = gpus_open(&f->context->gpus, 0, NULL)->verdicts;
    cache->record(cache, "self-check of the basics", VERDICT_PASSED);
    for (Path path = 1; path & ALL_PATHS; path <<= 1) {
        g_autofree char *key = g_strconcat("self-check of ", path_name(path), NULL);
        if (!(path & unchecked_paths))
            cache->record(cache, key, VERDICT_PASSED);
    }
}

Nvfp4Job *new_job(Fixture *f, const char *name, GError **error)
{
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(f->context, name);
    g_byte_array_set_size(f->frames, 0);
    return nvfp4_job_new(model, f->request, NULL, error);
}

GBytes *try_job(Fixture *f, const char *model, GError **error)
{
    g_autoptr(Nvfp4Job) job = new_job(f, model, error);
    return job && nvfp4_job_generate(job, NULL, error) ? g_bytes_new(f->frames->data, f->frames->len) : NULL;
}

GBytes *run_job(Fixture *f, const char *model)
{
    g_autoptr(GError) error = NULL;
    GBytes *frames = try_job(f, model, &error);
    g_assert_no_error(error);
    return frames;
}

gboolean run_on(Fixture *f, const char *name, Device *device, GError **error)
{
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(f->context, name);
    g_autoptr(Nvfp4Request) request = request_copy(f->request);
    g_byte_array_set_size(f->frames, 0);
    if (!nvfp4_model_describe(model, NULL, error) || !settings_resolve(request, model, error) ||
        !model_load(model, &(LayoutOverrides){0}, NULL, error))
        return FALSE;
    Run run = {device, request, model->family->generate, model->family->prepare(model->state, request, NULL, error)};
    if (!run.data)
        return FALSE;
    Plan plan;
    Usage measured;
    gboolean done = run_plan(&run, G_MAXUINT64, &plan, NULL, error) && run_execute(&run, &plan, &measured, NULL, error);
    model->family->free_clip(run.data);
    return done;
}

double psnr(GBytes *a, GBytes *b)
{
    gsize size;
    const guint8 *x = g_bytes_get_data(a, &size), *y = g_bytes_get_data(b, NULL);
    g_assert_cmpuint(g_bytes_get_size(b), ==, size);
    double squares = 0;
    for (gsize i = 0; i < size; i++)
        squares += (x[i] - y[i]) * (x[i] - y[i]);
    return 10 * log10(255 * 255 * (double)size / squares);
}
