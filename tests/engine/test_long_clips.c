/* Clips of several windows, and chains of clips, as a caller sees them. */
#include "clips.h"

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

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/windows/defaults", test_default_windows);
    g_test_add_func("/windows/long-clips", test_long_clips);
    g_test_add_func("/chain/continues", test_chain);
    g_test_add_func("/chain/sound", test_chained_sound);
    g_test_add_func("/chain/after-whole-window", test_chain_after_whole_window);
    g_test_add_func("/chain/unlike-clips", test_chain_of_unlike_clips);
    return g_test_run();
}
