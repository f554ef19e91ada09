#include "clips.h"

Nvfp4Request *request_for(guint frames, const char *options)
{
    Nvfp4Request *request = small_request();
    g_test_queue_destroy((GDestroyNotify)nvfp4_request_free, request);
    nvfp4_request_set_frames(request, frames);
    nvfp4_request_set_options(request, options);
    nvfp4_request_set_threads(request, 1);
    return request;
}

Nvfp4Request *tiny_request(guint frames, const char *options)
{
    Nvfp4Request *request = request_for(frames, options);
    nvfp4_request_set_size(request, 16, 16);
    nvfp4_request_set_steps(request, 1);
    return request;
}

Source *new_source(int count, int seed)
{
    Source *source = g_new0(Source, 1);
    g_test_queue_free(source);
    source->count = count;
    source->seed = seed;
    return source;
}

void assert_bad_setting(const char *model, Nvfp4Request *request, const char *pattern)
{
    assert_refused(model, request, NVFP4_ERROR_BAD_SETTING, pattern);
}

char *settings_of(const char *name, const Nvfp4Request *request, guint64 *peak)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(context, name);
    g_autoptr(Nvfp4Job) job = nvfp4_job_new(model, request, NULL, &error);
    g_assert_no_error(error);
    if (peak)
        *peak = nvfp4_job_get_planned_memory(job, NVFP4_PHASE_DENOISE);
    char *settings = g_strdup(nvfp4_job_get_settings(job));
    g_test_queue_free(settings);
    return settings;
}
