/* Requesting and releasing pads, and all of them at once. With -m slow, the runs that depend on timing are repeated. */

#include "feeder.h"

#define PADS_GEN TINY_GEN " prompt=fox num-frames=5"
#define TO_SINK " gen.src ! " TINY " ! fakesink"

/* Returns the name of the new pad, or NULL. */
static const char *request(Run *run, const char *name)
{
    g_autoptr(GstPad) pad = gst_element_request_pad_simple(run->gen, name);

    return pad ? GST_PAD_NAME(pad) : NULL;
}

static void test_names(void)
{
    g_autoptr(Run) run = run_new(PADS_GEN);

    g_assert_cmpstr(request(run, "control_1"), ==, "control_1");
    g_assert_cmpstr(request(run, "control_%u"), ==, "control_0");
    g_assert_cmpstr(request(run, "control_%u"), ==, "control_2");
    g_assert_cmpstr(request(run, "text"), ==, "text");
}

static void test_requested_too_late(void)
{
    g_autoptr(Run) run = run_new(PADS_GEN TO_SINK);

    run_hold_at(run, "load", 0);
    g_assert_null(request(run, "init"));
    g_assert_true(run_noticed(run, GST_MESSAGE_WARNING, "too late"));
    run_release(run);
    run_finish(run);
    run_rewind(run);
    g_assert_nonnull(request(run, "init"));
}

static void test_properties_survive_a_delayed_link(void)
{
    g_autofree char *path = scratch_path("edges.png");
    g_autoptr(Run) edges =
        run_new("videotestsrc num-buffers=1 ! " TINY " ! pngenc name=gen ! filesink location=\"%s\"", path);
    const char *gen = TINY_GEN " prompt=fox control_0::kind=edge control_0::weight=0.5";

    run_finish(edges);
    run_set_state(edges, GST_STATE_NULL);
    g_autoptr(GBytes) direct = pixels_of("%s filesrc location=\"%s\" ! pngdec ! gen.control_0" TO_SINK, gen, path);
    g_autoptr(GBytes) delayed = pixels_of("%s filesrc location=\"%s\" ! decodebin ! gen.control_0" TO_SINK, gen, path);
    g_assert_true(g_bytes_equal(direct, delayed));
}

/* These wait for the same five seconds, so they run side by side. */
static void test_unlinked_inputs(void)
{
    g_autoptr(Run) text = run_new(TINY_GEN TO_SINK);
    g_autoptr(Run) init = run_new(PADS_GEN TO_SINK);
    g_autoptr(Run) cut_off = run_new(PADS_GEN TO_SINK);
    g_autoptr(Run) withdrawn = run_new(PADS_GEN TO_SINK);
    g_autoptr(GstPad) unused = gst_element_request_pad_simple(withdrawn->gen, "init");
    GstPad *control = feeder_new(cut_off, "control_0", FALSE);
    g_autoptr(GstPad) control_pad = gst_pad_get_peer(control);
    Run *runs[] = {text, init, cut_off, withdrawn};

    request(text, "text");
    request(init, "init");
    gst_element_release_request_pad(withdrawn->gen, unused);
    for (gsize i = 0; i < G_N_ELEMENTS(runs); i++)
        run_set_state(runs[i], GST_STATE_PLAYING);
    feeder_start(control, TINY ",framerate=24/1,control=edge");
    feeder_push_frame(control, 0, 0);
    gst_pad_unlink(control, control_pad);

    run_fail(text, GST_STREAM_ERROR, GST_STREAM_ERROR_FAILED, "text pad is not linked");
    run_fail(init, GST_STREAM_ERROR, GST_STREAM_ERROR_FAILED, "init pad is not linked");
    run_fail(cut_off, GST_STREAM_ERROR, GST_STREAM_ERROR_FAILED, "control_0 pad is not linked");
    run_finish(withdrawn);
    g_assert_true(run_noticed(withdrawn, GST_MESSAGE_WARNING, "made without it"));
}

static void test_modes_without_their_pads(void)
{
    g_autoptr(Run) run = run_new(PADS_GEN " init-from=end transition=continue idle=loop preview-mode=record" TO_SINK);

    run_finish(run);
    g_assert_cmpuint(run_count(run, GST_MESSAGE_WARNING, NULL), ==, 4);
    g_assert_true(run_noticed(run, GST_MESSAGE_WARNING, "idle has no effect without is-live"));
}

/* Two clips, and more frames than x264enc holds back. There is no queue. */
static Run *run_all_pads(const char *properties, const char *path)
{
    g_autofree char *prompts = scratch_path("prompts");

    g_assert_true(g_file_set_contents(prompts, "a fox\nsnow\n", -1, NULL));
    return run_new(TINY_GEN " steps=2 num-frames=25 transition=continue control_0::kind=edge control_1::kind=blur %s "
                            "filesrc location=\"%s\" ! gen.text videotestsrc num-buffers=1 ! gen.init "
                            "videotestsrc pattern=ball ! video/x-raw,width=16,height=16,framerate=25/1 ! tee name=t "
                            "t. ! gen.control_0 t. ! gen.control_1 gen.preview ! fakesink sync=true "
                            "gen.src ! x264enc threads=1 ! mp4mux name=mux ! filesink location=\"%s\" "
                            "gen.audio ! audioconvert ! avenc_aac aac-coder=fast ! mux.",
                   properties, prompts, path);
}

static void assert_tracks(const char *path, guint frames)
{
    g_autoptr(Run) run = run_new("filesrc location=\"%s\" ! qtdemux name=gen gen.video_0 ! fakesink name=sink "
                                 "async=false gen.audio_0 ! fakesink name=speaker async=false",
                                 path);
    Run *speaker = run_tap(run, "speaker", "sink");
    GstClockTime sound = 0;

    run_finish(run);
    g_assert_cmpuint(run->buffers->len, ==, frames);
    for (guint i = 0; i < speaker->buffers->len; i++)
        sound += GST_BUFFER_DURATION(run_buffer(speaker, i));
    /* AAC adds a packet at the start, and fills the last. */
    g_assert_cmpfloat_with_epsilon((double)sound / GST_SECOND, frames / 25.0, 2 * 1024 / 48000.0);
}

static void test_all_into_one_muxer(void)
{
    g_autofree char *path = scratch_path("out.mp4");

    for (int i = 0; i < (g_test_slow() ? 100 : 1); i++) {
        g_autoptr(Run) run = run_all_pads("", path);

        run_finish(run);
        run_set_state(run, GST_STATE_NULL);
        assert_tracks(path, 50);
    }
}

/* To land at many different points of the work. Any timing must pass. */
static void sleep_a_while(GRand *random)
{
    g_usleep(g_rand_int_range(random, 0, 1 << g_rand_int_range(random, 8, 19)));
}

static void test_all_stop_at_any_moment(void)
{
    static const GstState states[] = {GST_STATE_NULL, GST_STATE_READY, GST_STATE_PAUSED, GST_STATE_PLAYING};
    g_autofree char *path = scratch_path("out.mp4");
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int live = 0; live < 2; live++) {
        g_autoptr(Run) run = run_all_pads(live ? "is-live=true" : "", path);

        for (int i = 0; i < (g_test_slow() ? 400 : 16); i++) {
            run_set_state(run, states[g_rand_int_range(random, 0, G_N_ELEMENTS(states))]);
            sleep_a_while(random);
        }
        run_set_state(run, GST_STATE_NULL);
        g_assert_cmpuint(run_count(run, GST_MESSAGE_ERROR, NULL), ==, 0);
    }
}

static void test_all_end_at_any_moment(void)
{
    g_autofree char *path = scratch_path("out.mp4");
    g_autoptr(GRand) random = g_rand_new_with_seed(2);

    for (int i = 0; i < (g_test_slow() ? 100 : 6); i++) {
        g_autoptr(Run) run = run_all_pads(i % 2 ? "is-live=true" : "", path);

        run_set_state(run, GST_STATE_PLAYING);
        sleep_a_while(random);
        gst_element_send_event(run->pipeline, gst_event_new_eos());
        run_finish(run);
    }
}

int main(int argc, char **argv)
{
    init_tests(&argc, &argv);
    g_test_add_func("/pads/names", test_names);
    g_test_add_func("/pads/requested-too-late", test_requested_too_late);
    g_test_add_func("/pads/properties-survive-a-delayed-link", test_properties_survive_a_delayed_link);
    g_test_add_func("/pads/unlinked-inputs", test_unlinked_inputs);
    g_test_add_func("/pads/modes-without-their-pads", test_modes_without_their_pads);
    g_test_add_func("/pads/all/into-one-muxer", test_all_into_one_muxer);
    g_test_add_func("/pads/all/stop-at-any-moment", test_all_stop_at_any_moment);
    g_test_add_func("/pads/all/end-at-any-moment", test_all_end_at_any_moment);
    return run_tests();
}
