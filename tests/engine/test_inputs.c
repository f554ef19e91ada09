/* Init pictures and controls, as a caller sees them. */
#include <math.h>

#include "clips.h"
#include "models/cosmos3/guidance.h"

static void test_description(void)
{
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autofree char *folder = copy_model("nano");
    remove_in(folder, "sound_tokenizer/diffusion_pytorch_model.safetensors");
    remove_in(folder, "vae/diffusion_pytorch_model.safetensors");
    g_autoptr(Nvfp4Model) nano = nvfp4_model_new(context, folder);
    const Nvfp4Description *full = nvfp4_model_describe(nano, NULL, NULL);
    g_assert_cmpuint(full->roles, ==, 1 << NVFP4_ROLE_INIT | 1 << NVFP4_ROLE_CONTROL);
    g_assert_cmpstrv(full->control_kinds, ((const char *[]){"edge", "blur", "depth", "seg", "wsm", NULL}));
    g_assert_cmpint(full->init_frames, ==, 5);
    g_assert_cmpint(full->sound_rate, ==, 48000);
    g_assert_cmpint(full->sound_channels, ==, 2);

    g_autoptr(Nvfp4Model) distilled = nvfp4_model_new(context, COSMOS3 "/distilled");
    const Nvfp4Description *plain = nvfp4_model_describe(distilled, NULL, NULL);
    g_assert_cmpuint(plain->roles, ==, 1 << NVFP4_ROLE_INIT);
    g_assert_null(plain->control_kinds[0]);
    g_assert_cmpint(plain->sound_rate, ==, 0);
}

static void test_refused_inputs(void)
{
    Nvfp4Request *request = request_for(9, NULL);
    Nvfp4Input *control = add_control(request, NULL, new_source(9, 0));
    assert_bad_setting(NANO, request, "*what kind*edge, blur, depth, seg, wsm.");
    assert_bad_setting(COSMOS3 "/distilled", request, "*no control input*can use: text, init.");
    nvfp4_input_set_kind(control, "pose");
    assert_bad_setting(NANO, request, "*\"pose\"*can use: edge, blur*");
    nvfp4_input_set_kind(control, "Edge");
    nvfp4_input_set_weight(control, NAN);
    assert_bad_setting(NANO, request, "*edge control's weight=nan*0 to 2*");
    nvfp4_input_set_weight(control, 1);
    for (int i = 0; i < 5; i++)
        add_control(request, "blur", new_source(9, 0));
    assert_bad_setting(NANO, request, "*too many controls*5*");

    request = request_for(1, NULL);
    nvfp4_request_set_task(request, NVFP4_TASK_CONTINUE);
    assert_bad_setting(NANO, request, "task=continue needs*init*");
    Nvfp4Input *init = add_source(request, NVFP4_ROLE_INIT, new_source(1, 0));
    assert_bad_setting(NANO, request, "*only frame*more frames*");
    nvfp4_request_set_task(request, NVFP4_TASK_EDIT);
    assert_bad_setting(NANO, request, "*task=edit*auto, continue*");
    add_source(request, NVFP4_ROLE_INIT, new_source(1, 0));
    assert_bad_setting(NANO, request, "*several init*");
    nvfp4_input_set_weight(init, 0.5);
    assert_bad_setting(NANO, request, "*init input has a kind or a weight*");

    request = request_for(9, NULL);
    add_source(request, 40, new_source(1, 0));
    assert_bad_setting(NANO, request, "*role is unknown*");
    assert_bad_setting(NANO, request_for(9, "control-guidance=2"), "*control-guidance needs a control*");
    assert_bad_setting(NANO, request_for(9, "window=5"), "*window of 5 frames*last 5*");
    assert_bad_setting(NANO, request_for(9, "window=9.5"), "*window is not a whole number*");
}

static Nvfp4Pull pull_given(Nvfp4Picture *picture, gpointer given)
{
    *picture = *(Nvfp4Picture *)given;
    return NVFP4_PULL_PICTURE;
}

static void test_bad_pictures(void)
{
    static const guint8 pixels[12];
    Nvfp4Picture picture = {0};
    Nvfp4Request *request = request_for(9, NULL);
    nvfp4_request_add_input(request, NVFP4_ROLE_INIT, pull_given, &picture);
    assert_bad_setting(NANO, request, "Picture 0 of the init input is 0x0*");
    picture = (Nvfp4Picture){0, 32769, 1, pixels, 100000};
    assert_bad_setting(NANO, request, "*32769x1*to 32768*");
    picture = (Nvfp4Picture){0, 2, 2, pixels, 5};
    assert_bad_setting(NANO, request, "*stride of 6*");
    picture = (Nvfp4Picture){0, 2, 2, NULL, 6};
    assert_bad_setting(NANO, request, "*must have pixels*");
}

static Nvfp4Pull pull_given_once(Nvfp4Picture *picture, gpointer given)
{
    return picture->index ? NVFP4_PULL_ENDED : pull_given(picture, given);
}

/* To cover the clip, the last two are resized to a million pixels on their long side. */
static void test_extreme_pictures(void)
{
    static const int sizes[][2] = {{48, 32}, {1, 32768}, {32768, 1}};
    g_autofree char *grey = g_strnfill(3 * (gsize)32768, 90);
    const Result *results[3];
    for (int i = 0; i < 3; i++) {
        Nvfp4Picture picture = {0, sizes[i][0], sizes[i][1], (guint8 *)grey, 3 * (gsize)sizes[i][0]};
        Nvfp4Request *request = request_for(5, NULL);
        nvfp4_request_add_input(request, NVFP4_ROLE_INIT, pull_given_once, &picture);
        results[i] = run_ok(ROBOT, request, FALSE);
        g_assert_true(same_frames(results[i], results[0]));
    }
}

static void test_empty_inputs(void)
{
    Nvfp4Request *request = request_for(9, NULL);
    add_source(request, NVFP4_ROLE_INIT, new_source(0, 0));
    assert_bad_setting(NANO, request, "The init input ended before its first picture*");
    request = request_for(0, NULL);
    add_control(request, "edge", new_source(9, 0));
    add_control(request, "depth", new_source(0, 0));
    assert_bad_setting(NANO, request, "The depth input ended before its first picture*");
}

static void test_init_pulls(void)
{
    Source *endless = new_source(-1, 0);
    Nvfp4Request *request = request_for(5, NULL);
    add_source(request, NVFP4_ROLE_INIT, endless);
    assert_matches_glob(run_ok(ROBOT, request, FALSE)->warnings->str, "*first 5 frames*none is new*");
    g_assert_cmpint(endless->pulls, ==, 5);
}

static void test_control_lengths(void)
{
    static const int lengths[] = {1, 2, 92, 93, 94, 200};
    guint64 peaks[2] = {0};
    for (gsize i = 0; i < G_N_ELEMENTS(lengths); i++) {
        if (test_sanitized() && lengths[i] > 2 && lengths[i] != 94)
            continue;
        Source *source = new_source(lengths[i], 0);
        source->width = source->height = 8;
        Nvfp4Request *request = tiny_request(0, NULL);
        add_control(request, "edge", source);
        const Result *result = run_ok(ROBOT, request, FALSE);
        g_assert_cmpuint(result->frames->len, ==, (gsize)lengths[i] * TINY_FRAME);
        g_assert_cmpstr(result->warnings->str, ==, "");
        if (lengths[i] > 93) /* the plan is for a control that outlasts a window */
            assert_as_planned(result);
        peaks[i > 0] = result->planned[2];
        g_assert_cmpuint(result->planned[2], ==, peaks[0]);
    }
}

/* Windows of 5 make frames 0-4, 5-8 and 9-12, so a change to control frame i first shows in the window of frame i. */
static void test_control_alignment(void)
{
    g_autofree guint8 *pixels = g_malloc0(13 * (gsize)TINY_FRAME);
    Source *source = new_source(13, 0);
    source->width = source->height = 16;
    source->pixels = pixels;
    Nvfp4Request *request = tiny_request(0, "window=5");
    add_control(request, "edge", source);
    const Result *plain = run_ok(ROBOT, request, FALSE);
    static const int changed[] = {4, 5, 8, 9, 12}, window_starts[] = {0, 5, 5, 9, 9};
    for (gsize i = 0; i < G_N_ELEMENTS(changed); i++) {
        memset(pixels, 0, 13 * (gsize)TINY_FRAME);
        memset(pixels + (gsize)changed[i] * TINY_FRAME, 255, TINY_FRAME);
        const guint8 *got = run_ok(ROBOT, request, FALSE)->frames->data;
        int first = 0;
        while (first < 13 * TINY_FRAME && got[first] == plain->frames->data[first])
            first++;
        g_assert_cmpint(first / TINY_FRAME, ==, window_starts[i]);
    }
}

static void test_short_controls(void)
{
    Nvfp4Request *request = tiny_request(7, "window=5");
    add_control(request, "edge", new_source(7, 0));
    add_control(request, "blur", new_source(7, 100));
    const Result *even = run_ok(ROBOT, request, FALSE);
    g_assert_cmpstr(even->warnings->str, ==, "");

    nvfp4_request_set_frames(request, 30);
    const Result *result = run_ok(ROBOT, request, FALSE);
    g_assert_true(same_frames(result, even));
    assert_matches_glob(result->warnings->str, "*control ends after 7 frames*num-frames is 30*");

    for (int endless = 0; endless < 2; endless++) {
        request = tiny_request(0, "window=5");
        add_control(request, "edge", new_source(endless == 0 ? -1 : 7, 0));
        add_control(request, "blur", new_source(endless == 1 ? -1 : 7, 100));
        result = run_ok(ROBOT, request, FALSE);
        g_assert_true(same_frames(result, even));
        assert_matches_glob(result->warnings->str, endless ? "*(edge) ends after 7 frames, and *(blur) goes on*"
                                                           : "*(blur) ends after 7 frames, and *(edge) goes on*");
    }
}

static void test_endless_control(void)
{
    Source *source = new_source(-1, 0);
    Nvfp4Request *request = tiny_request(11, "window=5");
    add_control(request, "edge", source);
    g_assert_cmpuint(run_ok(ROBOT, request, FALSE)->frames->len, ==, 11 * (gsize)TINY_FRAME);
    g_assert_cmpint(source->pulls, ==, 11);

    source->count = 7;
    source->at_end = NVFP4_PULL_STOP;
    const Result *stopped = run_request(ROBOT, request, FALSE);
    g_assert_error(stopped->error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
    g_assert_cmpuint(stopped->frames->len, ==, 5 * (gsize)TINY_FRAME);
}

/* A negative weight leaves the control out. */
static const Result *run_weighted(double edge, double blur, const char *options)
{
    Nvfp4Request *request = request_for(5, options);
    nvfp4_request_set_guidance(request, 2);
    nvfp4_request_set_precision(request, NVFP4_PRECISION_EXACT);
    if (edge >= 0)
        nvfp4_input_set_weight(add_control(request, "edge", new_source(5, 0)), edge);
    if (blur >= 0)
        nvfp4_input_set_weight(add_control(request, "blur", new_source(5, 100)), blur);
    const Result *result = run_ok(ROBOT, request, FALSE);
    assert_as_planned(result);
    return result;
}

static double db_between(const Result *a, const Result *b)
{
    return worst_db(a->frames->data, b->frames->data, a->frames->len, a->frames->len);
}

static void test_weights(void)
{
    const Result *both = run_weighted(1, 1, NULL), *edge = run_weighted(1, -1, NULL), *none = run_weighted(0, 0, NULL);
    g_assert_true(same_frames(run_weighted(1, 0, NULL), edge));
    double apart = db_between(both, edge);
    g_assert_cmpfloat(apart, <, 50);
    if (!on_cpu())
        return; /* what follows is finer than BF16 */

    /* Near 0 and 1 the result is near the reference's. */
    g_assert_cmpfloat(db_between(run_weighted(1, 0.99, NULL), both), >, apart + 12);
    g_assert_cmpfloat(db_between(run_weighted(1, 0.01, NULL), edge), >, apart + 12);
    g_assert_cmpfloat(db_between(run_weighted(0.01, 0.001, NULL), none), >, db_between(edge, none) + 12);
}

/* The shares of: both controls, the heavier alone and neither; each with the prompt and then with the negative. */
static void test_weighted_shares(void)
{
    static const double want[] = {0.3 * 3 * 1.5, 0.3 * -2, 0.5 * 3 * 1.5, 0.5 * -2, 0.8 * 3 * -0.5 + 0.2 * 3, 0.2 * -2};
    const Nvfp4Input *controls[] = {&(Nvfp4Input){.weight = 0}, &(Nvfp4Input){.weight = 0.3},
                                    &(Nvfp4Input){.weight = 0.8}};
    Guidance guidance = {0};
    guidance_init(&guidance, &(Nvfp4Request){.guidance = 3}, &(Cosmos3Defaults){0}, controls, 3, 1.5);
    g_assert_cmpint(guidance.branch_count, ==, 6);
    for (int b = 0; b < 6; b++) {
        g_assert_true(guidance.branches[b].prompt == &guidance.prompts[b % 2]);
        g_assert_cmpint(guidance.branches[b].dropped_controls, ==, b / 2);
        g_assert_cmpfloat_with_epsilon(guidance.branches[b].share, want[b], 1e-12);
    }
}

static void test_dark_segmentation(void)
{
    guint8 pixels[2 * TINY_FRAME];
    for (gsize i = 0; i < sizeof pixels; i++)
        pixels[i] = i / 3 % 20;
    Source *source = new_source(2, 0);
    source->width = source->height = 16;
    source->pixels = pixels;
    Nvfp4Request *request = tiny_request(0, NULL);
    Nvfp4Input *control = add_control(request, "seg", source);
    assert_matches_glob(run_ok(ROBOT, request, FALSE)->warnings->str, "The seg control is nearly black*colour*");
    nvfp4_input_set_kind(control, "edge");
    g_assert_cmpstr(run_ok(ROBOT, request, FALSE)->warnings->str, ==, "");
    nvfp4_input_set_kind(control, "seg");
    pixels[sizeof pixels - 1] = 200;
    g_assert_cmpstr(run_ok(ROBOT, request, FALSE)->warnings->str, ==, "");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/description", test_description);
    g_test_add_func("/refused/inputs", test_refused_inputs);
    g_test_add_func("/refused/pictures", test_bad_pictures);
    g_test_add_func("/refused/empty", test_empty_inputs);
    g_test_add_func("/init/pulls", test_init_pulls);
    g_test_add_func("/init/extreme", test_extreme_pictures);
    g_test_add_func("/control/lengths", test_control_lengths);
    g_test_add_func("/control/alignment", test_control_alignment);
    g_test_add_func("/control/short", test_short_controls);
    g_test_add_func("/control/endless", test_endless_control);
    g_test_add_func("/control/weights", test_weights);
    g_test_add_func("/control/shares", test_weighted_shares);
    g_test_add_func("/control/dark-segmentation", test_dark_segmentation);
    return g_test_run();
}
