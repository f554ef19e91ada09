/* A clip's geometry, what is refused or warned of, and chains. */
#include <math.h>

#include "requests.h"

/* The figures are diffusers'. */
static void test_geometry(void)
{
    static const int lengths[][4] = {{6, 22, 7, 37}, {40, 56, 17, 93}, {124, 124, 37, 207}, {362, 362, 107, 603}};
    for (gsize i = 0; i < G_N_ELEMENTS(lengths); i++) {
        int whole = h3_whole_pictures(lengths[i][0]);
        g_assert_cmpint(whole, ==, lengths[i][1]);
        g_assert_cmpint(h3_latent_frames(whole), ==, lengths[i][2]);
        g_assert_cmpint(h3_sound_tokens(whole), ==, lengths[i][3]);
    }
    static const int canvases[][4] = {
        {1920, 1080, 1344, 768}, {1080, 1920, 768, 1344}, {2560, 1080, 1568, 672}, {640, 480, 1024, 768}};
    for (gsize i = 0; i < G_N_ELEMENTS(canvases); i++) {
        int width = canvases[i][0], height = canvases[i][1];
        h3_choose_canvas(H3_SHORT_SIDE, &width, &height);
        g_assert_cmpint(width, ==, canvases[i][2]);
        g_assert_cmpint(height, ==, canvases[i][3]);
    }
    H3Layout layout = h3_layout_start(0, (H3Grid){37, 48, 84});
    h3_layout_finish(&layout, 207);
    g_assert_cmpint(layout.rows, ==, 37710);
    double position[AXIS_COUNT];
    h3_layout_locate(&layout, h3_layout_video(&layout)->first, position);
    g_assert_cmpfloat_with_epsilon(position[AXIS_ROW], 3.905137, 1e-6);
    g_assert_cmpfloat_with_epsilon(position[AXIS_COLUMN], -5.166010, 1e-6);
}

static void ignore_preview(G_GNUC_UNUSED const Nvfp4Preview *preview, G_GNUC_UNUSED gpointer data)
{
}

static void test_refused_settings(void)
{
    Nvfp4Request *request;
    nvfp4_request_set_guidance(request = new_request(NULL), 5);
    assert_bad_setting(request, "*without guidance*");
    nvfp4_request_set_negative_prompt(request = new_request(NULL), "blur");
    assert_bad_setting(request, "*negative-prompt unset*");
    nvfp4_request_set_prompt(request = new_request(NULL), "");
    assert_bad_setting(request, "*needs a prompt*");
    nvfp4_request_set_schedule(request = new_request(NULL), NVFP4_SCHEDULE_KARRAS);
    assert_bad_setting(request, "*cannot use schedule=karras*");
    nvfp4_request_set_task(request = new_request(NULL), NVFP4_TASK_CONTINUE);
    assert_bad_setting(request, "*neither continue nor edit*");
    nvfp4_request_set_preview_func(request = new_request(NULL), ignore_preview, NULL);
    assert_bad_setting(request, "*no previews*");
    nvfp4_request_set_rate(request = request_with_sound(NULL), 30, 1);
    assert_bad_setting(request, "*would drift apart*framerate=24/1*");
    nvfp4_request_set_size(request = new_request(NULL), 48, 32);
    assert_bad_setting(request, "*multiples of 32*");
    nvfp4_request_set_size(request = new_request(NULL), 8192, 8192);
    nvfp4_request_set_frames(request, 124);
    assert_bad_setting(request, "*tokens, and the limit is*");
    assert_bad_setting(new_request("reference-image-size=64"), "*but there are none*");
    assert_bad_setting(new_request("window=5"), "*This model takes: variant, qkv-order, audio-shift*");
}

static Nvfp4Request *with_references(int images, int videos, int sounds)
{
    Nvfp4Request *request = new_request(NULL);
    for (int i = 0; i < images + videos; i++)
        paint(request, NVFP4_ROLE_REFERENCE, 8, 8, i < images ? 1 : 13, 0);
    for (int i = 0; i < sounds; i++)
        sing(request, 1, 8000, 10);
    return request;
}

static void test_refused_inputs(void)
{
    assert_bad_setting(with_references(10, 0, 0), "*10 images*Use up to 9, 3 and 3*");
    assert_bad_setting(with_references(0, 4, 0), "*4 videos*");
    assert_bad_setting(with_references(1, 0, 4), "*4 sounds*");
    assert_bad_setting(with_references(9, 3, 1), "*too many references*");
    assert_bad_setting(with_references(0, 0, 1), "*no sound as its only reference*");
    g_assert_cmpint(prepare_ok(tiny_model(grown("model")), with_references(6, 3, 3))->conditions.count, ==, 12);

    Nvfp4Request *request;
    g_autoptr(Nvfp4Chain) unused_chain = nvfp4_chain_new(); /* as the element gives every clip */
    nvfp4_request_set_chain(request = with_references(1, 0, 0), unused_chain);
    g_assert_cmpint(prepare_ok(tiny_model(grown("model")), request)->conditions.count, ==, 1);
    paint(request = new_request(NULL), NVFP4_ROLE_REFERENCE, 8, 8, 12, 0);
    assert_bad_setting(request, "Reference 0 is a video of only 0.50 seconds*");
    paint(request = new_request(NULL), NVFP4_ROLE_REFERENCE, 8, 33, 1, 0);
    assert_bad_setting(request, "Reference 0 is 8x33*");
    nvfp4_input_set_number(sing(request = with_references(1, 0, 0), 2, 8000, 10), 0);
    assert_bad_setting(request, "*both an image and a sound*");
    sing(request = with_references(1, 0, 0), 6, 8000, 10);
    assert_bad_setting(request, "*6 channels*");
    nvfp4_request_add_sound(request = with_references(1, 0, 0), (float[]){0, NAN}, 1, 2, 8000);
    assert_bad_setting(request, "Reference 1 *NaN*");
    paint(request = with_references(1, 0, 0), NVFP4_ROLE_LAST, 8, 8, 1, 0);
    assert_bad_setting(request, "*Ref2VA transformer, which can neither take a first or last frame*");
    assert_bad_setting(new_request("variant=ref2va"), "*needs a reference*");
    nvfp4_request_set_options(request = with_references(1, 0, 0), "variant=fl2va");
    assert_bad_setting(request, "*FL2VA transformer, which takes no references*");
}

static void test_warnings(void)
{
    Nvfp4Request *request = new_request(NULL);
    nvfp4_request_set_frames(request, 1);
    nvfp4_request_set_rate(request, 12, 1);
    paint(request, NVFP4_ROLE_LAST, 8, 8, 1, 0);
    const Result *result = run_model(tiny_model(grown("model")), request, FALSE);
    g_assert_cmpuint(result->frames->len, ==, 3ul * 64 * 32);
    assert_matches_glob(result->warnings->str, "*8x8 is stretched to the clip's 64x32*");
    assert_matches_glob(result->warnings->str, "*another speed*trained on clips of 124 to 362*Use num-frames=22.*");
}

/* A chained clip is the one that starts on the last frame of the clip before, without that frame and its sound. */
static void test_chain(void)
{
    enum { SIZE = 3 * 64 * 32, FRAMES = 4, SKIPPED = 2 * (32000 / 24), FADE = 2 * 160 };
    g_autoptr(Nvfp4Chain) chain = nvfp4_chain_new();
    Nvfp4Model *model = tiny_model(grown("model"));
    Nvfp4Request *chained = new_request(NULL), *plain = new_request(NULL);
    nvfp4_request_set_chain(chained, chain);
    nvfp4_request_set_frames(chained, FRAMES);
    const Result *first = run_model(model, chained, FALSE), *second = run_model(model, chained, TRUE);
    g_autoptr(GBytes) last = g_bytes_new(first->frames->data + first->frames->len - SIZE, SIZE);
    nvfp4_request_add_pictures(plain, NVFP4_ROLE_INIT, last, 1, 64, 32);
    nvfp4_request_set_frames(plain, FRAMES + 1);
    const Result *whole = run_model(model, plain, TRUE);
    g_assert_cmpmem(second->frames->data, second->frames->len, whole->frames->data + SIZE, (gsize)FRAMES * SIZE);
    gsize between_fades = sizeof(float) * (second->sound->len - 2 * FADE);
    g_assert_cmpmem(&g_array_index(second->sound, float, FADE), between_fades,
                    &g_array_index(whole->sound, float, SKIPPED + FADE), between_fades);
}

static void test_same_frames(void)
{
    Nvfp4Model *model = tiny_model(changed_transformer("a.safetensors", "quantize"));
    Nvfp4Request *request = new_request(STATED);
    nvfp4_request_set_frames(request, 2);
    nvfp4_request_set_threads(request, 1);
    const Result *silent = run_model(model, request, FALSE);
    nvfp4_request_set_threads(request, 3);
    const Result *sounding = run_model(model, request, TRUE);
    g_assert_no_error(sounding->error);
    g_assert_cmpmem(silent->frames->data, silent->frames->len, sounding->frames->data, sounding->frames->len);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/geometry", test_geometry);
    g_test_add_func("/refused/settings", test_refused_settings);
    g_test_add_func("/refused/inputs", test_refused_inputs);
    g_test_add_func("/warnings", test_warnings);
    g_test_add_func("/chain", test_chain);
    g_test_add_func("/same-frames", test_same_frames);
    return run_h3_tests();
}
