/* The control pads: what the output takes from them, and every way in which they can go wrong. */

#include <gst/controller/controller.h>

#include "feeder.h"

#define CONTROL_GEN TINY_GEN " prompt=fox"
#define EDGE_GEN CONTROL_GEN " control_0::kind=edge"
#define TO_SINK " gen.src ! " TINY " ! fakesink"
#define CONTROL_CAPS TINY ",framerate=24/1,control=edge"
#define BALL(frames) "videotestsrc pattern=ball num-buffers=" #frames " ! " TINY

static Run *run_fed(const char *properties, GstPad **control)
{
    Run *run = run_new(CONTROL_GEN " %s gen.src ! video/x-raw,format=RGB ! fakesink", properties);

    *control = feeder_new(run, "control_0", FALSE);
    run_set_state(run, GST_STATE_PLAYING);
    return run;
}

static void push_frames(GstPad *control, guint first, guint count)
{
    for (guint i = first; i < first + count; i++)
        g_assert_cmpint(feeder_push_frame(control, i, i), ==, GST_FLOW_OK);
}

static GstClockTime running_time(Run *run, guint frame)
{
    const GstSegment *segment;

    gst_event_parse_segment(run_last_event(run, GST_EVENT_SEGMENT), &segment);
    return gst_segment_to_running_time(segment, GST_FORMAT_TIME, GST_BUFFER_PTS(run_buffer(run, frame)));
}

static void assert_lines_up(Run *run, Run *control, guint frames)
{
    run_finish(run);
    g_assert_cmpuint(control->buffers->len, ==, frames);
    g_assert_cmpuint(run->buffers->len, ==, frames);
    for (guint i = 0; i < frames; i++) {
        g_assert_cmpuint(GST_BUFFER_PTS(run_buffer(run, i)), ==, GST_BUFFER_PTS(run_buffer(control, i)));
        g_assert_cmpuint(GST_BUFFER_DURATION(run_buffer(run, i)), ==, GST_BUFFER_DURATION(run_buffer(control, i)));
        g_assert_cmpuint(running_time(run, i), ==, running_time(control, i));
    }
    g_assert_cmpuint(run_count(run, GST_MESSAGE_WARNING, NULL), ==, 0);
}

static void test_lengths(void)
{
    /* Around the model's window of 93. */
    static const guint lengths[] = {1, 92, 94, 200};

    for (gsize i = 0; i < G_N_ELEMENTS(lengths); i++) {
        g_autoptr(Run) run = run_new(EDGE_GEN " videotestsrc num-buffers=%u timestamp-offset=700000000 ! video/x-raw,"
                                              "width=16,height=16,framerate=30000/1001 ! gen.control_0 gen. ! fakesink",
                                     lengths[i]);
        gint64 frames;

        assert_lines_up(run, run_tap(run, "gen", "control_0"), lengths[i]);
        /* Not the model's default length. */
        g_assert_false(gst_element_query_duration(run->gen, GST_FORMAT_DEFAULT, &frames));
    }
}

static void test_variable_rate(void)
{
    static const guint indices[] = {24, 25, 29, 30, 31, 90, 92};
    g_autoptr(Run) run = run_new(CONTROL_GEN " ! fakesink");
    GstPad *control = feeder_new(run, "control_0", FALSE);
    Run *sent = run_tap(run, "gen", "control_0");
    GstSegment segment;
    int fps_n, fps_d;

    run_set_state(run, GST_STATE_PLAYING);
    feeder_start(control, TINY ",framerate=0/1,control=edge");
    /* As from a demuxer, whose timestamps are not running times. */
    gst_segment_init(&segment, GST_FORMAT_TIME);
    segment.start = 900 * GST_MSECOND;
    segment.base = 50 * GST_MSECOND;
    gst_pad_push_event(control, gst_event_new_segment(&segment));
    for (guint i = 0; i < G_N_ELEMENTS(indices); i++)
        feeder_push_frame(control, i, indices[i]);
    feeder_end(control);

    assert_lines_up(run, sent, G_N_ELEMENTS(indices));
    g_assert_true(gst_structure_get_fraction(gst_caps_get_structure(run_caps(run), 0), "framerate", &fps_n, &fps_d));
    g_assert_cmpint(fps_n, ==, 0);
}

static void assert_chooses(const char *control, const char *downstream, const char *fields)
{
    g_autoptr(Run) run = run_new(EDGE_GEN " videotestsrc num-buffers=1 ! video/x-raw,%s ! gen.control_0 "
                                          "gen.src ! %s ! fakesink",
                                 control, downstream);
    g_autofree char *text = g_strconcat("video/x-raw,", fields, NULL);
    g_autoptr(GstCaps) expected = gst_caps_from_string(text);

    run_set_state(run, GST_STATE_PAUSED);
    if (!gst_caps_is_subset(run_caps(run), expected))
        g_error("expected %s, got %s", text, gst_caps_to_string(run_caps(run)));
}

static void test_size_and_rate(void)
{
    assert_chooses("width=100,height=90,framerate=15/2", "identity", "width=96,height=96,framerate=15/2");
    assert_chooses("width=2,height=2", "identity", "width=16,height=16");
    assert_chooses("width=32,height=32,pixel-aspect-ratio=2/1", "identity", "width=64,height=32");
    assert_chooses("width=64,height=32 ! taginject tags=image-orientation=rotate-270", "identity",
                   "width=32,height=64");
    assert_chooses("width=320,height=160", "video/x-raw,width=64", "width=64,height=32");
    assert_chooses("width=320,height=160", SMALL, "width=64,height=48");
}

static void test_other_rate_downstream(void)
{
    g_autoptr(Run) run = run_new(EDGE_GEN " " BALL(3) ",framerate=30/1 ! gen.control_0 "
                                                      "gen.src ! video/x-raw,framerate=10/1 ! fakesink");

    run_finish(run);
    g_assert_cmpuint(GST_BUFFER_PTS(run_buffer(run, 2)), ==, 200 * GST_MSECOND);
    g_assert_true(run_noticed(run, GST_MESSAGE_WARNING, "not the control's rate"));
}

static void assert_same(const char *line, const char *other_line, gboolean same)
{
    g_autoptr(GBytes) a = pixels_of(CONTROL_GEN " %s ! gen.control_0" TO_SINK, line);
    g_autoptr(GBytes) b = pixels_of(CONTROL_GEN " %s ! gen.control_0" TO_SINK, other_line);

    g_assert_cmpint(g_bytes_equal(a, b), ==, same);
}

#define LABELLED(kind) BALL(5) " ! capssetter caps=video/x-raw,control=" kind

static void test_kind_and_weight(void)
{
    assert_same(LABELLED("edge"), "control_0::kind=edge " BALL(5), TRUE);
    assert_same(LABELLED("edge"), "control_0::kind=edge " LABELLED("nonsense"), TRUE);
    assert_same(LABELLED("edge"), "control_0::weight=0.5 " LABELLED("edge"), FALSE);
    assert_same(LABELLED("edge"), "control_0::kind=edge videotestsrc num-buffers=5 ! " TINY, FALSE);
}

static void test_weight_is_controllable(void)
{
    g_autoptr(GBytes) expected = pixels_of(EDGE_GEN " control_0::weight=0.25 " BALL(5) " ! gen.control_0" TO_SINK);
    g_autoptr(Run) run = run_new(EDGE_GEN " " BALL(5) " ! gen.control_0" TO_SINK);
    g_autoptr(GstPad) pad = gst_element_get_static_pad(run->gen, "control_0");
    g_autoptr(GstControlSource) curve = gst_interpolation_control_source_new();

    gst_timed_value_control_source_set(GST_TIMED_VALUE_CONTROL_SOURCE(curve), 0, 0.25);
    gst_object_add_control_binding(GST_OBJECT(pad),
                                   gst_direct_control_binding_new_absolute(GST_OBJECT(pad), "weight", curve));
    run_finish(run);
    g_autoptr(GBytes) pixels = run_pixels(run);
    g_assert_true(g_bytes_equal(pixels, expected));
}

static void test_refused_settings(void)
{
    static const char *const cases[][2] = {
        {"", "Set control_0::kind to one of: edge"},
        {"control_0::kind=pose", "depth"},
        {"control_0::kind=edge control_0::weight=nan", "weight"},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Run) run = run_new(CONTROL_GEN " %s " BALL(5) " ! gen.control_0" TO_SINK, cases[i][0]);
        run_fail(run, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS, cases[i][1]);
    }
}

static void test_empty(void)
{
    g_autoptr(Run) first = run_new(EDGE_GEN " " BALL(0) " ! gen.control_0" TO_SINK);
    g_autoptr(Run) second = run_new(EDGE_GEN " " BALL(50) " ! gen.control_0 " BALL(0) " ! gen.control_1" TO_SINK);

    run_fail(first, GST_STREAM_ERROR, GST_STREAM_ERROR_FAILED, "control_0 pad's input ended without a frame");
    run_fail(second, GST_STREAM_ERROR, GST_STREAM_ERROR_FAILED, "control_1 pad's input ended without a frame");
    run_wait_for_event(second, GST_EVENT_EOS);
}

static void assert_ends_early(Run *run, guint frames)
{
    run_finish(run);
    run_outcome(run, "complete");
    g_assert_cmpuint(run->buffers->len, ==, frames);
    g_assert_true(run_noticed(run, GST_MESSAGE_WARNING, "control"));
}

static void test_short(void)
{
    g_autoptr(Run) run = run_new(EDGE_GEN " num-frames=9 " BALL(6) " ! gen.control_0" TO_SINK);

    assert_ends_early(run, 6);
}

static void test_lengths_disagree(void)
{
    g_autoptr(Run) run =
        run_new(EDGE_GEN " control_1::kind=blur " BALL(-1) " ! gen.control_0 " BALL(6) " ! gen.control_1" TO_SINK);
    Run *longer = run_tap(run, "gen", "control_0");

    assert_ends_early(run, 6);
    run_wait_for_event(longer, GST_EVENT_EOS);
}

static void test_endless_source_is_stopped(void)
{
    g_autoptr(Run) run = run_new(EDGE_GEN " num-frames=9 " BALL(-1) " ! gen.control_0" TO_SINK);
    Run *source = run_tap(run, "gen", "control_0");

    run_hold_at(run, "denoise", 0);
    run_wait_for_event(source, GST_EVENT_EOS);
    run_release(run);
    run_finish(run);
    g_assert_cmpuint(run->buffers->len, ==, 9);
    g_assert_cmpuint(run_count(run, GST_MESSAGE_WARNING, NULL), ==, 0);
}

static void test_back_pressure_and_eos(void)
{
    g_autoptr(Run) run = run_new(EDGE_GEN " gen.src ! fakesink videotestsrc ! video/x-raw,width=16,height=16 ! "
                                          "gen.control_0");
    Run *source = run_tap(run, "gen", "control_0");

    /* A window, the queue, and the frame that is held back. */
    run_hold_at(run, "denoise", 0);
    run_buffer(source, 93 + 8);
    /* Time for a source that is not held back to run on. The test passes however long this takes. */
    g_usleep(100 * G_TIME_SPAN_MILLISECOND);
    g_assert_cmpuint(source->buffers->len, <=, 93 + 8 + 2);

    g_assert_true(gst_element_send_event(run->pipeline, gst_event_new_eos()));
    run_release(run);
    run_finish(run);
    run_outcome(run, "cancelled");
}

static void test_one_tee_without_queues(void)
{
    g_autoptr(Run) run = run_new(
        EDGE_GEN " control_1::kind=blur " BALL(21) " ! tee name=t "
                                                   "t. ! gen.control_0 t. ! gen.init t. ! gen.control_1" TO_SINK);

    assert_lines_up(run, run_tap(run, "gen", "control_1"), 21);
}

/* The other sink holds its first frame until the clip is made, and so its queue must hold a whole window. */
static void test_teed_to_another_sink(void)
{
    const char *branch = "queue max-size-buffers=0 max-size-bytes=0 max-size-time=0 ! fakesink";
    g_autoptr(Run) run = run_new(EDGE_GEN " " BALL(41) " ! tee name=t ! gen.control_0 t. ! %s" TO_SINK, branch);

    assert_lines_up(run, run_tap(run, "gen", "control_0"), 41);
}

static void test_caps_change(void)
{
    GstPad *steady_control, *changing_control;
    g_autoptr(Run) steady = run_fed("", &steady_control);
    g_autoptr(Run) changing = run_fed("", &changing_control);

    feeder_start(steady_control, CONTROL_CAPS);
    push_frames(steady_control, 0, 9);
    feeder_end(steady_control);
    feeder_start(changing_control, CONTROL_CAPS);
    push_frames(changing_control, 0, 4);
    feeder_set_caps(changing_control, "video/x-raw,format=GRAY8,width=70,height=50,framerate=30/1");
    push_frames(changing_control, 4, 5);
    feeder_end(changing_control);

    run_finish(steady);
    run_finish(changing);
    g_autoptr(GBytes) expected = run_pixels(steady);
    g_autoptr(GBytes) pixels = run_pixels(changing);
    g_assert_true(g_bytes_equal(pixels, expected));
}

static void test_flush(void)
{
    GstPad *control;
    g_autoptr(Run) run = run_fed("", &control);

    /* The queue holds 8, so at least 4 of these have been taken. */
    feeder_start(control, CONTROL_CAPS);
    push_frames(control, 0, 12);
    feeder_flush(control);
    feeder_push_frame(control, 0, 0);
    feeder_push_frame(control, 1, 2);
    feeder_end(control);
    run_finish(run);

    guint frames = run->buffers->len;
    g_assert_true(frames >= 4 + 2 && frames <= 12 + 2);
    for (guint i = 0; i < frames - 1; i++)
        g_assert_cmpuint(GST_BUFFER_PTS(run_buffer(run, i)), ==, i * GST_SECOND / 24);
    g_assert_cmpuint(GST_BUFFER_PTS(run_buffer(run, frames - 1)) - GST_BUFFER_PTS(run_buffer(run, frames - 2)), ==,
                     2 * GST_SECOND / 24);
}

static void test_released(void)
{
    GstPad *control;
    g_autoptr(Run) run = run_fed("", &control);
    g_autoptr(GstPad) pad = gst_pad_get_peer(control);

    feeder_start(control, CONTROL_CAPS);
    push_frames(control, 0, 12);
    gst_element_release_request_pad(run->gen, pad);
    run_finish(run);
    g_assert_true(run->buffers->len >= 4 && run->buffers->len <= 12);
}

static void test_upstream_error(void)
{
    g_autoptr(Run) run = run_new(EDGE_GEN " " BALL(50) " ! identity error-after=7 ! gen.control_0" TO_SINK);

    gst_element_set_state(run->pipeline, GST_STATE_PLAYING);
    g_assert_true(GST_MESSAGE_SRC(run_wait(run, GST_MESSAGE_ERROR, NULL)) != GST_OBJECT(run->gen));
    g_assert_cmpuint(g_value_get_uint(gst_structure_get_value(run_outcome(run, "complete"), "frames")), ==, 6);
}

static void test_clips_take_it_in_turn(void)
{
    g_autoptr(Run) run = run_new(TINY_GEN " control_0::kind=edge " BALL(9) ",framerate=24/1 ! gen.control_0" TO_SINK);
    GstPad *text = feeder_new(run, "text", FALSE);

    Run *control = run_tap(run, "gen", "control_0");
    run_set_state(run, GST_STATE_PLAYING);
    feeder_start(text, "text/x-raw,format=utf8");
    feeder_push_text(text, "fox", 0, GST_SECOND / 4);
    feeder_push_text(text, "snow", GST_SECOND / 4, GST_CLOCK_TIME_NONE);
    feeder_end(text);
    assert_lines_up(run, control, 9);
    g_assert_cmpuint(g_value_get_uint(gst_structure_get_value(run_nth_outcome(run, 1, "complete"), "frames")), ==, 3);
}

int main(int argc, char **argv)
{
    init_tests(&argc, &argv);
    g_test_add_func("/control/lengths", test_lengths);
    g_test_add_func("/control/variable-rate", test_variable_rate);
    g_test_add_func("/control/size-and-rate", test_size_and_rate);
    g_test_add_func("/control/other-rate-downstream", test_other_rate_downstream);
    g_test_add_func("/control/kind-and-weight", test_kind_and_weight);
    g_test_add_func("/control/weight-is-controllable", test_weight_is_controllable);
    g_test_add_func("/control/refused-settings", test_refused_settings);
    g_test_add_func("/control/empty", test_empty);
    g_test_add_func("/control/short", test_short);
    g_test_add_func("/control/lengths-disagree", test_lengths_disagree);
    g_test_add_func("/control/endless-source-is-stopped", test_endless_source_is_stopped);
    g_test_add_func("/control/back-pressure-and-eos", test_back_pressure_and_eos);
    g_test_add_func("/control/one-tee-without-queues", test_one_tee_without_queues);
    g_test_add_func("/control/teed-to-another-sink", test_teed_to_another_sink);
    g_test_add_func("/control/caps-change", test_caps_change);
    g_test_add_func("/control/flush", test_flush);
    g_test_add_func("/control/released", test_released);
    g_test_add_func("/control/upstream-error", test_upstream_error);
    g_test_add_func("/control/clips-take-it-in-turn", test_clips_take_it_in_turn);
    return run_tests();
}
