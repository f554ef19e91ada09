#include "requests.h"

static gboolean ignore_sound(G_GNUC_UNUSED const Nvfp4Sound *sound, G_GNUC_UNUSED gpointer data)
{
    return TRUE;
}

Nvfp4Request *new_request(const char *options)
{
    Nvfp4Request *request = tiny_request();
    g_test_queue_destroy((GDestroyNotify)nvfp4_request_free, request);
    nvfp4_request_set_options(request, options);
    return request;
}

Nvfp4Request *request_with_sound(const char *options)
{
    Nvfp4Request *request = new_request(options);
    nvfp4_request_set_sound_func(request, ignore_sound, NULL);
    return request;
}

H3Clip *prepare_ok(Nvfp4Model *model, Nvfp4Request *request)
{
    g_autoptr(GError) error = NULL;
    H3Clip *clip = prepare_clip(model, request, &error);
    g_assert_no_error(error);
    return clip;
}

void assert_fails(Nvfp4Model *model, Nvfp4Request *request, Nvfp4Error code, const char *pattern)
{
    const Result *result = run_model(model, request, request->sound != NULL);
    g_assert_error(result->error, NVFP4_ERROR, (int)code);
    g_assert_cmpuint(result->frames->len, ==, 0);
    assert_matches_glob(result->error->message, pattern);
}

void assert_bad_setting(Nvfp4Request *request, const char *pattern)
{
    assert_fails(tiny_model(grown("model")), request, NVFP4_ERROR_BAD_SETTING, pattern);
}
