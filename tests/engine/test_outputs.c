/* Sound and previews, and the memory of a job that has everything, as a caller sees them. */
#include <math.h>

#include "clips.h"

typedef struct {
    guint64 samples;
    int frames;
    float last; /* of the left channel */
    GArray *jumps;
} Heard;

static gboolean hear(const Nvfp4Sound *sound, gpointer data)
{
    Heard *heard = data;
    if (heard->frames && heard->samples == (guint64)heard->frames * 48000 * 1001 / 30000) {
        float jump = sound->samples[0] - heard->last;
        g_array_append_val(heard->jumps, jump);
    }
    heard->samples += sound->count;
    heard->last = sound->samples[2 * (sound->count - 1)];
    return TRUE;
}

static gboolean lend_after_sound(Nvfp4Frame *frame, gpointer data)
{
    static guint8 pixels[TINY_FRAME];
    Heard *heard = data;
    heard->frames = frame->index + 1;
    g_assert_cmpuint(heard->samples, >=, (guint64)heard->frames * 48000 * 1001 / 30000);
    frame->planes[0] = pixels;
    frame->strides[0] = 3 * (gsize)16;
    return TRUE;
}

static void test_sound_keeps_pace(void)
{
    g_autoptr(GArray) jumps = g_array_new(FALSE, FALSE, sizeof(float));
    Heard heard = {.jumps = jumps};
    Nvfp4Request *request = tiny_request(16, "window=9");
    nvfp4_request_set_rate(request, 30000, 1001);
    nvfp4_request_set_sound_func(request, hear, &heard);
    nvfp4_request_set_output(request, NVFP4_FORMAT_RGB, lend_after_sound, lend_after_sound, &heard);
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(context, ROBOT);
    g_autoptr(Nvfp4Job) job = nvfp4_job_new(model, request, NULL, NULL);
    g_assert_true(nvfp4_job_generate(job, NULL, NULL));
    g_assert_cmpuint(heard.samples, ==, 25625); /* 16 * 1601.6 */
    g_assert_cmpuint(jumps->len, ==, 2);
    for (guint i = 0; i < jumps->len; i++) /* windows meet without a click */
        g_assert_cmpfloat(fabsf(g_array_index(jumps, float, i)), <, 1e-6);
}

static void assert_no_sound(const char *model, Nvfp4Error code, const char *pattern)
{
    const Result *result = run_request(model, request_for(5, NULL), TRUE);
    g_assert_error(result->error, NVFP4_ERROR, (int)code);
    assert_matches_glob(result->error->message, pattern);
    run_ok(model, request_for(1, NULL), FALSE);
}

static void test_refused_sound(void)
{
    assert_no_sound(COSMOS3 "/edge", NVFP4_ERROR_BAD_SETTING, "*only silent video*");
    g_autofree char *folder = copy_model("robot");
    edit_json(folder, "sound_tokenizer/config.json", "vocoder_input_dim", "8");
    assert_no_sound(folder, NVFP4_ERROR_BAD_MODEL, "*takes 8 channels*sound_dim is 16*");
    write_in(folder, "sound_tokenizer/config.json", "{", -1);
    assert_no_sound(folder, NVFP4_ERROR_BAD_MODEL, "*sound_tokenizer/config.json*");
}

static void count_preview(const Nvfp4Preview *preview, gpointer log)
{
    g_assert_cmpint(preview->frames_apart, ==, 4);
    g_string_append_printf(log, " %d/%d:%dx%dx%d", preview->step, preview->steps, preview->pictures, preview->width,
                           preview->height);
}

static void test_previews_are_harmless(void)
{
    g_autoptr(GString) log = g_string_new(NULL);
    Nvfp4Request *request = request_for(11, "window=9");
    const Result *without = run_ok(ROBOT, request, FALSE);
    nvfp4_request_set_preview_func(request, count_preview, log);
    const Result *with = run_ok(ROBOT, request, FALSE);
    g_assert_true(same_frames(with, without));
    assert_as_planned(with);
    g_assert_cmpstr(log->str, ==, " 1/2:3x6x4 2/2:3x6x4 1/2:1x6x4 2/2:1x6x4");
}

static guint64 peak_of(const Result *result)
{
    return MAX(MAX(result->planned[0], result->planned[1]), result->planned[2]);
}

static void test_everything_at_once(void)
{
    Nvfp4Request *request = request_for(0, "window=5");
    nvfp4_request_set_size(request, 96, 64);
    add_source(request, NVFP4_ROLE_INIT, new_source(1, 7));
    add_control(request, "edge", new_source(7, 0));
    nvfp4_input_set_weight(add_control(request, "depth", new_source(7, 100)), 0.5);
    const Result *first = run_ok(NANO, request, TRUE), *result = first;
    assert_matches_glob(first->warnings->str, "*sound together with a control*");
    nvfp4_request_set_threads(request, 3);
    int plans = 0;
    for (guint64 limit = G_MAXINT; plans < (test_sanitized() ? 2 : 6); plans++) {
        leave_room(request, limit);
        if ((result = run_request(NANO, request, TRUE))->error || peak_of(result) > limit)
            break;
        assert_as_planned(result);
        g_assert_true(same_frames(result, first));
        g_assert_cmpmem(result->sound->data, 4L * result->sound->len, first->sound->data, 4L * first->sound->len);
        limit = peak_of(result) - 1 - plans * 100000L;
    }
    g_assert_cmpint(plans, >, 1);
    g_assert_true(!result->error || g_error_matches(result->error, NVFP4_ERROR, NVFP4_ERROR_OUT_OF_MEMORY));
}

static void test_held_memory(void)
{
    guint64 without, with;
    Nvfp4Request *request = request_for(5, NULL);
    nvfp4_request_set_device(request, "cpu");
    settings_of(NANO, request, &without);
    nvfp4_request_set_held_memory(request, 100 << 20);
    settings_of(NANO, request, &with);
    g_assert_cmpuint(with - without, ==, 100 << 20);
    nvfp4_request_set_memory_limit(request, "100M");
    assert_refused(NANO, request, NVFP4_ERROR_OUT_OF_MEMORY, "*100.0 MiB of it for input and queued frames*limit*");
    nvfp4_request_set_device(request, test_device());
    nvfp4_request_set_held_memory(request, G_MAXUINT64);
    assert_refused(NANO, request, NVFP4_ERROR_OUT_OF_MEMORY, "*on the host*the free memory is*");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/refused/sound", test_refused_sound);
    g_test_add_func("/sound/keeps-pace", test_sound_keeps_pace);
    g_test_add_func("/previews/harmless", test_previews_are_harmless);
    g_test_add_func("/memory/everything", test_everything_at_once);
    g_test_add_func("/memory/held", test_held_memory);
    return g_test_run();
}
