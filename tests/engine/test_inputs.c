/* Inputs, long clips, chains, sound and previews, as a caller sees them. */
#include <math.h>

#include "models/cosmos3/guidance.h"
#include "sources.h"

#define NANO COSMOS3 "/nano"
#define ROBOT COSMOS3 "/robot" /* has the cheapest VAE */

enum { FRAME = 48 * 32 * 3, TINY_FRAME = 16 * 16 * 3 };

static Nvfp4Request *request_for(guint frames, const char *options)
{
    Nvfp4Request *request = small_request();
    g_test_queue_destroy((GDestroyNotify)nvfp4_request_free, request);
    nvfp4_request_set_frames(request, frames);
    nvfp4_request_set_options(request, options);
    nvfp4_request_set_threads(request, 1);
    return request;
}

static Nvfp4Request *tiny_request(guint frames, const char *options)
{
    Nvfp4Request *request = request_for(frames, options);
    nvfp4_request_set_size(request, 16, 16);
    nvfp4_request_set_steps(request, 1);
    return request;
}

static Source *new_source(int count, int seed)
{
    Source *source = g_new0(Source, 1);
    g_test_queue_free(source);
    source->count = count;
    source->seed = seed;
    return source;
}

static gboolean same_frames(const Result *a, const Result *b)
{
    return a->frames->len == b->frames->len && memcmp(a->frames->data, b->frames->data, a->frames->len) == 0;
}

static void assert_bad_setting(const char *model, Nvfp4Request *request, const char *pattern)
{
    assert_refused(model, request, NVFP4_ERROR_BAD_SETTING, pattern);
}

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

static char *settings_of(const char *name, const Nvfp4Request *request, guint64 *peak)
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

static void test_default_windows(void)
{
    static const struct {
        int width, height, longest;
        const char *beyond;
    } tiers[] = {{320, 256, 401, "*\"window\":205*"}, {832, 480, 301, "*\"window\":157*"}, {960, 960, 201, "*:105*"}};
    for (gsize i = 0; i < G_N_ELEMENTS(tiers); i++) {
        Nvfp4Request *request = request_for(tiers[i].longest, NULL);
        nvfp4_request_set_size(request, tiers[i].width, tiers[i].height);
        g_assert_null(strstr(settings_of(ROBOT, request, NULL), "window"));
        nvfp4_request_set_frames(request, tiers[i].longest + 1);
        assert_matches_glob(settings_of(ROBOT, request, NULL), tiers[i].beyond);
    }
    guint64 two_windows, many_windows;
    settings_of(ROBOT, request_for(13, "window=9"), &two_windows);
    settings_of(ROBOT, request_for(4096, "window=9"), &many_windows);
    g_assert_cmpuint(two_windows, ==, many_windows);

    Nvfp4Request *request = request_for(0, NULL);
    nvfp4_input_set_weight(add_control(request, "wsm", new_source(1, 0)), 0.5);
    assert_matches_glob(settings_of(ROBOT, request, NULL),
                        "*\"guidance\":1.0,*\"wsm\",\"weight\":0.5*\"control-guidance\":3.0,\"window\":101*");
}

static void test_long_clips(void)
{
    const Result *longest = run_ok(ROBOT, tiny_request(22, "window=9"), FALSE);
    g_assert_cmpuint(longest->frames->len, ==, 22 * (gsize)TINY_FRAME);
    assert_as_planned(longest);
    for (guint frames = 9; frames < 15; frames++) {
        const Result *result = run_ok(ROBOT, tiny_request(frames, "window=9"), FALSE);
        g_assert_cmpmem(result->frames->data, result->frames->len, longest->frames->data, (gsize)frames * TINY_FRAME);
        assert_as_planned(result);
    }
}

static gboolean refuse_frame(G_GNUC_UNUSED Nvfp4Frame *frame, G_GNUC_UNUSED gpointer data)
{
    return FALSE;
}

static void test_chain(void)
{
    g_autoptr(Nvfp4Chain) chain = nvfp4_chain_new();
    Nvfp4Request *request = request_for(7, NULL);
    const Result *alone = run_ok(ROBOT, request, FALSE);
    nvfp4_request_set_chain(request, chain);
    const Result *first = run_ok(ROBOT, request, FALSE);
    g_assert_true(same_frames(first, alone));

    nvfp4_request_set_output(request, NVFP4_FORMAT_RGB, refuse_frame, refuse_frame, NULL);
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(context, ROBOT);
    g_autoptr(Nvfp4Job) failing = nvfp4_job_new(model, request, NULL, NULL);
    g_assert_false(nvfp4_job_generate(failing, NULL, NULL));

    const Result *second = run_ok(ROBOT, request, FALSE);
    assert_as_planned(second);
    Source *ending = new_source(5, 0);
    ending->pixels = first->frames->data + 2 * (gsize)FRAME;
    Nvfp4Request *by_hand = request_for(12, NULL);
    add_source(by_hand, NVFP4_ROLE_INIT, ending);
    const Result *continued = run_ok(ROBOT, by_hand, FALSE);
    g_assert_cmpmem(second->frames->data, second->frames->len, continued->frames->data + 5 * (gsize)FRAME,
                    7 * (gsize)FRAME);

    nvfp4_request_set_chain(by_hand, chain); /* an init input wins */
    g_assert_true(same_frames(run_ok(ROBOT, by_hand, FALSE), continued));
}

/* But for the fades at its ends, a chained clip has the sound that follows the frames which it does not repeat. */
static void test_chained_sound(void)
{
    enum { PER_FRAME = 2 * 2000, FADE = 2 * 240, BETWEEN_FADES = 4 * PER_FRAME - 2 * FADE };
    g_autoptr(Nvfp4Chain) chain = nvfp4_chain_new();
    Nvfp4Request *request = request_for(5, NULL), *by_hand = request_for(9, NULL);
    nvfp4_request_set_chain(request, chain);
    Source *ending = new_source(5, 0);
    ending->pixels = run_ok(ROBOT, request, FALSE)->frames->data;
    add_source(by_hand, NVFP4_ROLE_INIT, ending);
    nvfp4_request_set_frames(request, 4);
    const float *got = (float *)run_ok(ROBOT, request, TRUE)->sound->data;
    const float *want = (float *)run_ok(ROBOT, by_hand, TRUE)->sound->data + 5L * PER_FRAME;
    g_assert_cmpmem(got + FADE, BETWEEN_FADES * sizeof(float), want + FADE, BETWEEN_FADES * sizeof(float));
}

/* Only a pull for the next window finds that this control has ended. */
static void test_chain_after_whole_window(void)
{
    const Result *next[2];
    for (int known = 0; known < 2; known++) {
        g_autoptr(Nvfp4Chain) chain = nvfp4_chain_new();
        Nvfp4Request *controlled = tiny_request(known ? 9 : 0, "window=9"), *plain = tiny_request(4, NULL);
        add_control(controlled, "edge", new_source(9, 0));
        nvfp4_request_set_chain(controlled, chain);
        nvfp4_request_set_chain(plain, chain);
        g_assert_cmpuint(run_ok(ROBOT, controlled, FALSE)->promised_frames, ==, known ? 9 : 0);
        next[known] = run_ok(ROBOT, plain, FALSE);
    }
    g_assert_true(same_frames(next[0], next[1]));
}

static void test_chain_of_unlike_clips(void)
{
    static const struct {
        int frames, side, control;
    } clips[] = {{1, 16, 0}, {3, 32, 0}, {1, 16, 0}, {0, 16, 1}, {0, 32, 9}, {10, 16, 0}};
    g_autoptr(Nvfp4Chain) chain = nvfp4_chain_new();
    for (gsize i = 0; i < G_N_ELEMENTS(clips); i++) {
        Nvfp4Request *request = tiny_request(clips[i].frames, "window=9");
        nvfp4_request_set_size(request, clips[i].side, clips[i].side);
        if (clips[i].control)
            add_control(request, "edge", new_source(clips[i].control, 0));
        const Result *alone = run_ok(ROBOT, request, FALSE);
        nvfp4_request_set_chain(request, chain);
        const Result *linked = run_ok(ROBOT, request, TRUE);
        g_assert_cmpuint(linked->frames->len, ==, alone->frames->len);
        g_assert_cmpuint(linked->sound->len, ==, 2 * 2000L * (clips[i].frames + clips[i].control));
    }
}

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

static Nvfp4Request *action_request(const char *folder, const char *contents, const char *options)
{
    write_in(folder, "moves.json", contents, -1);
    g_autofree char *all = g_strdup_printf("actions=%s/moves.json,action-tier=256,%s", folder, options);
    Nvfp4Request *request = tiny_request(0, all);
    add_source(request, NVFP4_ROLE_INIT, new_source(-1, 0));
    return request;
}

static void test_refused_actions(void)
{
    g_autofree char *folder = copy_model("robot");
    static const char *const malformed[] = {"", "[]", "{}", "1, 2", "[[1, 2]", "[[1, 2]], \"more\": 1"};
    for (gsize i = 0; i < G_N_ELEMENTS(malformed); i++)
        assert_bad_setting(ROBOT, action_request(folder, malformed[i], "action-domain=pusht"),
                           "*moves.json must be a JSON list*2 numbers*");
    static const char *const wrong[] = {"[[1, 2], [1]]", "[[1, 2], 3]", "[[1, 2], [1, \"2\"]]", "[[1, 2], [1e30, 2]]"};
    for (gsize i = 0; i < G_N_ELEMENTS(wrong); i++)
        assert_bad_setting(ROBOT, action_request(folder, wrong[i], "action-domain=pusht"), "*action 2 of 2*2 numbers*");
    assert_bad_setting(ROBOT, action_request(folder, "[[1, 2]]", ""), "*needs action-domain*av, camera_pose*");
    assert_bad_setting(ROBOT, action_request(folder, "[[1, 2]]", "action-domain=umi"), "*5 domains*number 6*");
    assert_bad_setting(NANO, action_request(folder, "[[1, 2]]", "action-domain=pusht"), "*takes no actions*");
    assert_bad_setting(ROBOT, request_for(5, "action-domain=pusht"), "*need actions=FILE*");

    Nvfp4Request *request = action_request(folder, "[[1, 2]]", "action-domain=pusht");
    nvfp4_request_set_size(request, 272, 256);
    assert_bad_setting(ROBOT, request, "*tier 256*up to 256x256*272x256*");
    add_control(request, "edge", new_source(1, 0));
    assert_bad_setting(ROBOT, request, "Actions cannot be used with a control*");
    g_autofree char *options = g_strdup_printf("actions=%s/moves.json,action-domain=pusht", folder);
    assert_bad_setting(ROBOT, request_for(5, options), "Actions start from one picture*");

    g_autofree char *headless = copy_model("nano");
    edit_json(headless, "transformer/config.json", "action_gen", "true");
    edit_json(headless, "transformer/config.json", "action_dim", "64");
    assert_bad_setting(headless, action_request(folder, "[[1, 2]]", "action-domain=pusht"), "*actions*left out*");
}

/* Windows of 5 take actions 0-3 and 4-5. */
static void test_actions_by_windows(void)
{
    g_autofree char *folder = copy_model("robot");
    static const char *const files[] = {
        "[[1, 0], [1, 0], [1, 0], [1, 0], [1, 0], [1, 0]]",
        "\357\273\277[\r\n[1, 0], [1.0, 0], [1e0, 0],\r\n\r\n [1, 0], [-9, 9], [1, 0]]\r\n",
    };
    const Result *results[2];
    for (int i = 0; i < 2; i++) {
        results[i] = run_ok(ROBOT, action_request(folder, files[i], "action-domain=PushT,window=5"), FALSE);
        g_assert_cmpuint(results[i]->frames->len, ==, 7 * (gsize)TINY_FRAME);
        g_assert_cmpuint(results[i]->promised_frames, ==, 7);
        g_assert_cmpstr(results[i]->warnings->str, ==, "");
        assert_as_planned(results[i]);
    }
    g_assert_cmpmem(results[0]->frames->data, 5 * (gsize)TINY_FRAME, results[1]->frames->data, 5 * (gsize)TINY_FRAME);
    g_assert_false(same_frames(results[0], results[1]));

    Nvfp4Request *request = action_request(folder, files[0], "action-domain=pusht");
    nvfp4_request_set_frames(request, 2);
    assert_matches_glob(run_ok(ROBOT, request, FALSE)->warnings->str, "The 6 actions make 7 frames*left out*");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/description", test_description);
    g_test_add_func("/refused/inputs", test_refused_inputs);
    g_test_add_func("/refused/pictures", test_bad_pictures);
    g_test_add_func("/refused/empty", test_empty_inputs);
    g_test_add_func("/refused/sound", test_refused_sound);
    g_test_add_func("/refused/actions", test_refused_actions);
    g_test_add_func("/init/pulls", test_init_pulls);
    g_test_add_func("/init/extreme", test_extreme_pictures);
    g_test_add_func("/control/lengths", test_control_lengths);
    g_test_add_func("/control/alignment", test_control_alignment);
    g_test_add_func("/control/short", test_short_controls);
    g_test_add_func("/control/endless", test_endless_control);
    g_test_add_func("/control/weights", test_weights);
    g_test_add_func("/control/shares", test_weighted_shares);
    g_test_add_func("/control/dark-segmentation", test_dark_segmentation);
    g_test_add_func("/windows/defaults", test_default_windows);
    g_test_add_func("/windows/long-clips", test_long_clips);
    g_test_add_func("/windows/actions", test_actions_by_windows);
    g_test_add_func("/chain/continues", test_chain);
    g_test_add_func("/chain/sound", test_chained_sound);
    g_test_add_func("/chain/after-whole-window", test_chain_after_whole_window);
    g_test_add_func("/chain/unlike-clips", test_chain_of_unlike_clips);
    g_test_add_func("/sound/keeps-pace", test_sound_keeps_pace);
    g_test_add_func("/previews/harmless", test_previews_are_harmless);
    g_test_add_func("/memory/everything", test_everything_at_once);
    g_test_add_func("/memory/held", test_held_memory);
    return g_test_run();
}
