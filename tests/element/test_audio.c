/* The audio pad. */

#include "feeder.h"

#define SOUND_GEN TINY_GEN " prompt=fox num-frames=9"
#define TO_SINKS " gen.audio ! fakesink gen.src ! " TINY "%s ! fakesink"

/* Checks that the buffers follow each other from `first` on, and returns how many samples they have. */
static guint64 count_samples(Run *audio, guint64 first)
{
    guint64 position = first;

    for (guint i = 0; i < audio->buffers->len; i++) {
        GstBuffer *buffer = run_buffer(audio, i);

        g_assert_cmpuint(GST_BUFFER_PTS(buffer), ==, position * GST_SECOND / 48000);
        g_assert_cmpint(GST_BUFFER_IS_DISCONT(buffer), ==, i == 0);
        position += gst_buffer_get_size(buffer) / (2 * sizeof(float));
    }
    return position - first;
}

static gboolean ends_in_silence(GstBuffer *buffer)
{
    static const float zeros[2];

    return gst_buffer_memcmp(buffer, gst_buffer_get_size(buffer) - sizeof zeros, zeros, sizeof zeros) == 0;
}

static guint group_of(Run *run)
{
    guint group;

    g_assert_true(gst_event_parse_group_id(run_last_event(run, GST_EVENT_STREAM_START), &group));
    return group;
}

static void test_as_long_as_the_video(void)
{
    static const struct {
        const char *rate;
        guint64 samples;
    } cases[] = {{",framerate=24/1", 18000}, {",framerate=30000/1001", 14414}};
    g_autoptr(GstCaps) caps = gst_caps_from_string("audio/x-raw,rate=48000,channels=2,layout=interleaved");

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Run) run = run_new(SOUND_GEN TO_SINKS, cases[i].rate);
        Run *audio = run_tap(run, "gen", "audio");

        run_finish(run);
        g_assert_true(gst_caps_is_subset(run_caps(audio), caps));
        g_assert_cmpuint(count_samples(audio, 0), ==, cases[i].samples);
        g_assert_cmpuint(group_of(audio), ==, group_of(run));
        for (guint j = 0; j < audio->buffers->len; j++)
            g_assert_false(ends_in_silence(run_buffer(audio, j)));
    }
}

static void test_cut_off_with_the_video(void)
{
    g_autoptr(Run) run = run_new(SOUND_GEN " num-frames=21" TO_SINKS, "");
    Run *audio = run_tap(run, "gen", "audio");

    run_hold_at(run, "decode", 5);
    g_assert_true(gst_element_send_event(run->pipeline, gst_event_new_eos()));
    run_release(run);
    run_finish(run);
    g_assert_cmpuint(run->buffers->len, <, 21);
    g_assert_cmpuint(count_samples(audio, 0), ==, run->buffers->len * 2000);
}

static void test_cancelled_clip_leaves_no_sound_behind(void)
{
    g_autoptr(Run) alone = run_new(SOUND_GEN " num-frames=21 seed=2" TO_SINKS, "");
    g_autoptr(Run) run = run_new(TINY_GEN " num-frames=21" TO_SINKS, "");
    Run *expected = run_tap(alone, "gen", "audio"), *audio = run_tap(run, "gen", "audio");
    GstPad *text = feeder_new(run, "text", FALSE);

    run_finish(alone);
    run_ask_to_hold(run, "decode", 5);
    run_set_state(run, GST_STATE_PLAYING);
    feeder_start(text, NULL);
    feeder_push_text(text, "snow\nfox\n", GST_CLOCK_TIME_NONE, GST_CLOCK_TIME_NONE);
    feeder_end(text);
    run_wait_for_hold(run);
    g_signal_emit_by_name(run->gen, "cancel");
    run_release(run);
    run_finish(run);

    run_outcome(run, "cancelled");
    g_assert_cmpuint(count_samples(audio, 0), ==, run->buffers->len * 2000);
    g_autoptr(GBytes) wanted = buffer_bytes(run_buffer(expected, 0));
    g_autoptr(GBytes) sent = buffer_bytes(run_buffer(audio, run->buffers->len - 21));
    g_assert_true(g_bytes_equal(sent, wanted));
}

static void test_follows_the_control(void)
{
    g_autoptr(Run) run =
        run_new(SOUND_GEN " num-frames=0 control_0::kind=edge videotestsrc num-buffers=6 "
                          "timestamp-offset=2000000000 ! " TINY ",framerate=25/1 ! gen.control_0" TO_SINKS,
                "");
    Run *audio = run_tap(run, "gen", "audio");

    run_finish(run);
    g_assert_cmpuint(count_samples(audio, 2 * 48000), ==, 6 * 1920);
}

static void test_refusals(void)
{
    g_autoptr(Run) silent = run_new(SOUND_GEN " model=\"" EDGE "\"" TO_SINKS, "");
    g_autoptr(Run) rate = run_new(SOUND_GEN " gen.audio ! audio/x-raw,rate=44100 ! fakesink gen.src ! fakesink");
    g_autoptr(Run) unlinked = run_new(SOUND_GEN " ! fakesink");
    Run *audio = run_tap(silent, "gen", "audio");

    run_fail(silent, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS,
             "cannot use the audio pad. It can use: src, preview, text, init");
    run_wait_for_event(audio, GST_EVENT_EOS);
    run_fail(rate, GST_CORE_ERROR, GST_CORE_ERROR_NEGOTIATION, "audioresample");
    gst_object_unref(gst_element_request_pad_simple(unlinked->gen, "audio"));
    run_fail(unlinked, GST_STREAM_ERROR, GST_STREAM_ERROR_FAILED, "audio pad is not linked");
}

static void test_video_outlasts_it(void)
{
    g_autoptr(Run) ended = run_new(SOUND_GEN " num-frames=21 gen.audio ! identity eos-after=2 ! fakesink "
                                             "gen.src ! " TINY " ! fakesink");
    g_autoptr(Run) released = run_new(SOUND_GEN " gen.audio ! fakesink async=false gen.src ! " TINY " ! fakesink");
    g_autoptr(GstPad) pad = gst_element_get_static_pad(released->gen, "audio");

    run_finish(ended);
    g_assert_cmpuint(ended->buffers->len, ==, 21);

    run_hold_at(released, "denoise", 0);
    gst_element_release_request_pad(released->gen, pad);
    run_release(released);
    run_wait_for_event(released, GST_EVENT_EOS);
    g_assert_cmpuint(released->buffers->len, ==, 9);
}

int main(int argc, char **argv)
{
    init_tests(&argc, &argv);
    g_test_add_func("/audio/as-long-as-the-video", test_as_long_as_the_video);
    g_test_add_func("/audio/cut-off-with-the-video", test_cut_off_with_the_video);
    g_test_add_func("/audio/cancelled-clip-leaves-no-sound-behind", test_cancelled_clip_leaves_no_sound_behind);
    g_test_add_func("/audio/follows-the-control", test_follows_the_control);
    g_test_add_func("/audio/refusals", test_refusals);
    g_test_add_func("/audio/video-outlasts-it", test_video_outlasts_it);
    return run_tests();
}
