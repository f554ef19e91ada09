/* Live output, on a clock that moves only when the test says so. */

#include <gst/check/gsttestclock.h>

#include "feeder.h"

#define NONE GST_CLOCK_TIME_NONE
#define CLIP_GEN TINY_GEN " num-frames=5"
#define LIVE_GEN CLIP_GEN " is-live=true"
#define TO_SINK " gen.src ! " TINY ",framerate=24/1 ! fakesink name=sink"
#define CAMERA TINY ",framerate=24/1,control=edge"

static GstTestClock *clock_of(Run *run)
{
    return GST_TEST_CLOCK(GST_PIPELINE(run->pipeline)->fixed_clock);
}

static void start(Run *run)
{
    g_autoptr(GstClock) clock = gst_test_clock_new_with_start_time(100 * GST_SECOND);

    gst_pipeline_use_clock(GST_PIPELINE(run->pipeline), clock);
    g_assert_cmpint(gst_element_set_state(run->pipeline, GST_STATE_PAUSED), ==, GST_STATE_CHANGE_NO_PREROLL);
    run_set_state(run, GST_STATE_PLAYING);
}

static void tick(Run *run, guint frames)
{
    for (guint end = run->buffers->len + frames, i = end - frames; i < end; i++) {
        g_assert_true(gst_test_clock_crank(clock_of(run)));
        run_buffer(run, i);
    }
}

/* Waits until the clip is made, and plays its five frames. */
static void play_clip(Run *run, guint clip)
{
    run_nth_outcome(run, clip, "complete");
    tick(run, 5);
}

static gboolean shows(Run *run, guint first, GBytes *expected, guint first_expected, guint count)
{
    g_autoptr(GBytes) pixels = run_pixels(run);

    return same_frames(pixels, first, expected, first_expected, count);
}

static gboolean is_black(Run *run, guint frame)
{
    static const guint8 zeros[TINY_FRAME_BYTES];

    return gst_buffer_memcmp(run_buffer(run, frame), 0, zeros, sizeof zeros) == 0;
}

static void assert_shows_clip(Run *run, guint first, const char *properties)
{
    g_autoptr(GBytes) clip = pixels_of(CLIP_GEN " %s" TO_SINK, properties);

    g_assert_true(shows(run, first, clip, 0, 5));
}

static void test_steady_from_the_start(void)
{
    g_autoptr(Run) run = run_new(LIVE_GEN " prompt=fox" TO_SINK);
    g_autoptr(GstQuery) latency = gst_query_new_latency();
    GstClockTime least, most;
    gboolean live;

    run_ask_to_hold(run, "load", 0);
    start(run);
    tick(run, 3);
    g_assert_true(gst_element_query(run->gen, latency));
    gst_query_parse_latency(latency, &live, &least, &most);
    g_assert_true(live && least == GST_SECOND / 24 && most == NONE);
    run_release(run);
    play_clip(run, 0);
    play_clip(run, 1);

    for (guint i = 0; i < 13; i++) {
        g_assert_cmpuint(GST_BUFFER_PTS(run_buffer(run, i)), ==, i * GST_SECOND / 24);
        g_assert_cmpint(is_black(run, i), ==, i < 3);
    }
    g_assert_cmpuint(gst_element_get_current_running_time(run->gen), ==, 12 * GST_SECOND / 24);
    assert_shows_clip(run, 3, "prompt=fox seed=1");
    assert_shows_clip(run, 8, "prompt=fox seed=2");

    g_assert_true(gst_element_send_event(run->pipeline, gst_event_new_eos()));
    run_finish(run);
    g_assert_cmpuint(run_count(run, GST_MESSAGE_WARNING, NULL), ==, 0);
}

static void test_black_in_yuv(void)
{
    g_autoptr(Run) run = run_new(LIVE_GEN " ! video/x-raw,format=NV12,width=32,height=16 ! fakesink");
    g_autoptr(GBytes) black = pixels_of("videotestsrc name=gen num-buffers=1 pattern=black ! "
                                        "video/x-raw,format=NV12,width=32,height=16 ! fakesink");

    feeder_new(run, "text", FALSE);
    start(run);
    tick(run, 1);
    g_autoptr(GBytes) pixels = run_pixels(run);
    g_assert_true(g_bytes_equal(pixels, black));
}

static void test_one_clip_ahead(void)
{
    g_autoptr(Run) run = run_new(LIVE_GEN " prompt=fox" TO_SINK);
    guint64 timestamp;
    double delay;

    start(run);
    run_outcome(run, "complete");
    tick(run, 1);
    run_nth_outcome(run, 1, "complete");
    /* Time for a worker without a limit to run on. One with a limit passes however long this takes. */
    g_usleep(200 * G_TIME_SPAN_MILLISECOND);
    g_assert_cmpuint(run_count(run, GST_MESSAGE_ELEMENT, "nvfp4-clip"), ==, 2);

    tick(run, 5);
    const GstStructure *play = gst_message_get_structure(run_wait_nth(run, GST_MESSAGE_ELEMENT, "nvfp4-play", 1));
    g_assert_true(
        gst_structure_get(play, "timestamp", G_TYPE_UINT64, &timestamp, "delay", G_TYPE_DOUBLE, &delay, NULL));
    g_assert_cmpuint(timestamp, ==, 5 * GST_SECOND / 24);
    g_assert_cmpfloat(delay, >, 0.2);
}

/* Plays clip 0 and eight more frames, with clip 1 held up. */
static void play_into_idleness(Run *run)
{
    start(run);
    run_outcome(run, "complete");
    run_ask_to_hold(run, "denoise", 0);
    tick(run, 13);
    run_wait_for_hold(run);
    run_release(run);
}

static void test_idle(void)
{
    g_autoptr(GBytes) clip = pixels_of(CLIP_GEN " prompt=fox" TO_SINK);
    g_autoptr(Run) hold = run_new(LIVE_GEN " prompt=fox" TO_SINK);
    g_autoptr(Run) loop = run_new(LIVE_GEN " prompt=fox idle=loop" TO_SINK);
    g_autoptr(Run) black = run_new(LIVE_GEN " prompt=fox idle=black" TO_SINK);

    play_into_idleness(hold);
    play_into_idleness(loop);
    play_into_idleness(black);
    for (guint i = 5; i < 13; i++) {
        g_assert_true(shows(hold, i, clip, 4, 1));
        g_assert_true(shows(loop, i, clip, i % 5, 1));
        g_assert_true(is_black(black, i));
    }
    play_clip(loop, 1);
    assert_shows_clip(loop, 13, "prompt=fox seed=2");
}

static void test_changes_while_playing(void)
{
    g_autoptr(Run) run = run_new(LIVE_GEN " prompt=fox" TO_SINK);

    start(run);
    run_outcome(run, "complete");
    g_object_set(run->gen, "prompt", "snow", "seed", G_GUINT64_CONSTANT(40), "guidance", 3.0, NULL);
    g_assert_cmpuint(run_count(run, GST_MESSAGE_WARNING, NULL), ==, 0);
    g_object_set(run->gen, "num-frames", 9, NULL);
    g_assert_true(run_noticed(run, GST_MESSAGE_WARNING, "num-frames takes effect at the next start"));
    play_clip(run, 0);
    play_clip(run, 1);
    assert_shows_clip(run, 5, "prompt=snow seed=41 guidance=3");
}

static void test_failed_clip_holds_the_picture(void)
{
    g_autoptr(GBytes) clip = pixels_of(CLIP_GEN " prompt=fox" TO_SINK);
    g_autoptr(Run) run = run_new(LIVE_GEN " prompt=fox" TO_SINK);

    start(run);
    run_outcome(run, "complete");
    g_object_set(run->gen, "guidance", -7.0, NULL);
    tick(run, 1);
    run_nth_outcome(run, 1, "failed");
    run_wait_for_notice(run, GST_MESSAGE_WARNING, "guidance");
    tick(run, 7);
    g_assert_true(shows(run, 7, clip, 4, 1));

    g_object_set(run->gen, "guidance", 1.0, NULL);
    for (guint i = 2;
         !run_count(run, GST_MESSAGE_ELEMENT, "nvfp4-play") || shows(run, run->buffers->len - 1, clip, 4, 1); i++) {
        run_wait_nth(run, GST_MESSAGE_ELEMENT, "nvfp4-clip", i);
        tick(run, 1);
    }
    g_assert_cmpuint(run_count(run, GST_MESSAGE_WARNING, NULL), ==, 1);
    g_assert_cmpuint(run_count(run, GST_MESSAGE_ERROR, NULL), ==, 0);
}

static void test_refused_at_the_start(void)
{
    g_autoptr(Run) setting = run_new(LIVE_GEN " guidance=-7" TO_SINK);
    g_autoptr(Run) still = run_new(LIVE_GEN " num-frames=1 ! " TINY ",framerate=0/1 ! fakesink");

    run_fail(setting, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS, "guidance");
    run_outcome(setting, "failed");
    run_fail(still, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS, "is-live");
}

static void test_queue_is_planned(void)
{
    /* Two clips of these frames take 100 MB. */
    const char *line = "num-frames=1024 memory-limit=90M ! video/x-raw,format=RGB,width=128,height=128 ! fakesink";
    g_autoptr(Run) plain = run_new(TINY_GEN " %s", line);
    g_autoptr(Run) live = run_new(LIVE_GEN " %s", line);

    run_set_state(plain, GST_STATE_PAUSED);
    run_wait(plain, GST_MESSAGE_DURATION_CHANGED | GST_MESSAGE_ERROR, NULL);
    run_set_state(plain, GST_STATE_NULL);
    g_assert_cmpuint(run_count(plain, GST_MESSAGE_ERROR, NULL), ==, 0);
    run_fail(live, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NO_SPACE_LEFT, "memory");
}

static void test_pause(void)
{
    g_autoptr(Run) run = run_new(LIVE_GEN " prompt=fox" TO_SINK);

    start(run);
    play_clip(run, 0);
    g_assert_cmpint(gst_element_get_state(run->pipeline, NULL, NULL, NONE), !=, GST_STATE_CHANGE_FAILURE);
    gst_test_clock_wait_for_next_pending_id(clock_of(run), NULL);
    g_assert_cmpint(gst_element_set_state(run->pipeline, GST_STATE_PAUSED), ==, GST_STATE_CHANGE_NO_PREROLL);
    g_assert_cmpuint(gst_test_clock_peek_id_count(clock_of(run)), ==, 0);
    gst_test_clock_advance_time(clock_of(run), 10 * GST_SECOND);

    run_set_state(run, GST_STATE_PLAYING);
    play_clip(run, 1);
    g_assert_cmpuint(gst_element_get_current_running_time(run->gen), ==, 9 * GST_SECOND / 24);
    assert_shows_clip(run, 5, "prompt=fox seed=2");
}

static void assert_prompts_after_a_burst(gboolean live_source, const char *expected)
{
    g_autoptr(Run) run = run_new(LIVE_GEN TO_SINK);
    GstPad *text = feeder_new(run, "text", live_source);

    start(run);
    feeder_start(text, NULL);
    feeder_push_text(text, "a\n", NONE, NONE);
    run_outcome(run, "complete");
    feeder_push_text(text, "b\n", NONE, NONE);
    feeder_push_text(text, "c\n", NONE, NONE);
    feeder_end(text);
    for (guint clip = 0; clip < 3; clip++)
        play_clip(run, clip);

    run_nth_outcome(run, 3, "complete");
    g_object_set(run->gen, "prompt", "d", NULL);
    play_clip(run, 3);
    play_clip(run, 4);
    g_autofree char *prompts = run_prompts(run);
    g_assert_cmpstr(prompts, ==, expected);
}

static void test_text(void)
{
    assert_prompts_after_a_burst(FALSE, "a|b|c|c|d");
    assert_prompts_after_a_burst(TRUE, "a|c|c|c|d");
}

static void test_bad_line_is_skipped(void)
{
    g_autoptr(Run) run = run_new(LIVE_GEN TO_SINK);
    GstPad *text = feeder_new(run, "text", FALSE);

    start(run);
    feeder_start(text, NULL);
    feeder_push_text(text, "caf\xE9\na\n", NONE, NONE);
    run_outcome(run, "complete");
    feeder_push_text(text, "{\nb\n", NONE, NONE);
    play_clip(run, 0);
    play_clip(run, 1);
    g_autofree char *prompts = run_prompts(run);
    g_assert_cmpstr(prompts, ==, "a|b");
    g_assert_true(run_noticed(run, GST_MESSAGE_WARNING, "not UTF-8") && run_noticed(run, GST_MESSAGE_WARNING, "JSON"));
}

static void push_frames(GstPad *feeder, guint first, guint count)
{
    for (guint i = first; i < first + count; i++)
        g_assert_cmpint(feeder_push_frame(feeder, i, i), ==, GST_FLOW_OK);
}

/* The clip that a plain run makes from these frames, on each of the pads. */
static GBytes *clip_from(const char *const *pads, guint first, guint count, const char *properties)
{
    g_autoptr(Run) run = run_new(CLIP_GEN " prompt=fox %s" TO_SINK, properties);
    GstPad *feeders[2] = {feeder_new(run, pads[0], FALSE), pads[1] ? feeder_new(run, pads[1], FALSE) : NULL};

    run_set_state(run, GST_STATE_PAUSED);
    for (guint i = 0; i < 2 && feeders[i]; i++) {
        feeder_start(feeders[i], CAMERA);
        push_frames(feeders[i], first, count);
        feeder_end(feeders[i]);
    }
    run_finish(run);
    return run_pixels(run);
}

static void test_cameras_give_their_newest_frames(void)
{
    static const char *const pads[] = {"control_0", "control_1"};
    g_autoptr(GBytes) first = clip_from(pads, 23, 5, "");
    g_autoptr(GBytes) second = clip_from(pads, 40, 5, "seed=2 control_1::weight=0.5");
    g_autoptr(Run) run = run_new(LIVE_GEN " prompt=fox" TO_SINK);
    GstPad *ahead = feeder_new(run, pads[0], TRUE), *behind = feeder_new(run, pads[1], TRUE);

    run_ask_to_hold(run, "load", 0);
    start(run);
    tick(run, 1);
    feeder_start(ahead, CAMERA);
    feeder_start(behind, CAMERA);
    push_frames(ahead, 0, 1);
    push_frames(behind, 0, 1);
    run_wait_for_hold(run);
    push_frames(ahead, 1, 29);
    push_frames(behind, 1, 27);
    run_release(run);

    run_outcome(run, "complete");
    gst_child_proxy_set(GST_CHILD_PROXY(run->gen), "control_1::weight", 0.5, NULL);
    push_frames(ahead, 30, 15);
    push_frames(behind, 30, 15);
    play_clip(run, 0);
    play_clip(run, 1);
    g_assert_true(shows(run, 1, first, 0, 5));
    g_assert_true(shows(run, 6, second, 0, 5));
}

static void test_camera_fails_and_returns(void)
{
    static const char *const pads[] = {"init", NULL};
    g_autoptr(GBytes) first = clip_from(pads, 0, 1, "");
    g_autoptr(GBytes) second = clip_from(pads, 3, 1, "seed=2");
    g_autoptr(Run) run = run_new(LIVE_GEN " prompt=fox" TO_SINK);
    GstPad *camera = feeder_new(run, "init", TRUE);

    start(run);
    feeder_start(camera, CAMERA);
    push_frames(camera, 0, 1);
    feeder_end(camera);
    play_clip(run, 0);
    run_wait_for_notice(run, GST_MESSAGE_WARNING, "init pad's input has ended");
    tick(run, 3);
    g_assert_true(shows(run, 0, first, 0, 5) && shows(run, 7, first, 4, 1));

    run_ask_to_hold(run, "load", 0);
    feeder_start(camera, CAMERA);
    push_frames(camera, 1, 1);
    run_wait_for_hold(run);
    push_frames(camera, 2, 2);
    run_release(run);
    play_clip(run, 1);
    g_assert_true(shows(run, 8, second, 0, 5));
}

static void test_file_is_read_in_order(void)
{
    static const char *const pads[] = {"control_0", NULL};
    g_autoptr(GBytes) first = clip_from(pads, 0, 5, "");
    g_autoptr(GBytes) rest = clip_from(pads, 5, 3, "seed=2");
    g_autoptr(Run) run = run_new(LIVE_GEN " prompt=fox" TO_SINK);
    GstPad *file = feeder_new(run, pads[0], FALSE);

    start(run);
    feeder_start(file, CAMERA);
    push_frames(file, 0, 8);
    feeder_end(file);
    play_clip(run, 0);
    play_clip(run, 1);
    g_assert_true(shows(run, 0, first, 0, 5) && shows(run, 5, rest, 0, 3) && shows(run, 9, rest, 2, 1));
    run_wait_for_notice(run, GST_MESSAGE_WARNING, "control_0 pad's input has ended");
}

static void test_sound_stays_in_step(void)
{
    enum { BYTES_A_FRAME = 48000 / 24 * 2 * sizeof(float) };
    static const guint8 silence[BYTES_A_FRAME];
    g_autoptr(Run) plain = run_new(CLIP_GEN " gen.audio ! fakesink" TO_SINK);
    g_autoptr(Run) run = run_new(LIVE_GEN " prompt=fox idle=loop gen.audio ! fakesink" TO_SINK);
    Run *expected = run_tap(plain, "gen", "audio"), *audio = run_tap(run, "gen", "audio");

    /* A clip that another may follow has its sound faded at the end. */
    GstPad *text = feeder_new(plain, "text", FALSE);
    run_set_state(plain, GST_STATE_PAUSED);
    feeder_start(text, NULL);
    feeder_push_text(text, "fox", NONE, NONE);
    feeder_end(text);
    run_finish(plain);

    run_ask_to_hold(run, "load", 0);
    start(run);
    tick(run, 2);
    run_wait_for_hold(run);
    run_release(run);
    run_outcome(run, "complete");
    run_ask_to_hold(run, "load", 0);
    tick(run, 8);
    run_wait_for_hold(run);
    run_release(run);

    for (guint i = 0; i < 10; i++) {
        g_autoptr(GBytes) wanted =
            i >= 2 && i < 7 ? buffer_bytes(run_buffer(expected, i - 2)) : g_bytes_new_static(silence, sizeof silence);
        g_autoptr(GBytes) sent = buffer_bytes(run_buffer(audio, i));

        g_assert_true(g_bytes_equal(sent, wanted));
        g_assert_cmpuint(GST_BUFFER_PTS(run_buffer(audio, i)), ==, GST_BUFFER_PTS(run_buffer(run, i)));
    }
}

int main(int argc, char **argv)
{
    init_tests(&argc, &argv);
    g_test_add_func("/live/steady-from-the-start", test_steady_from_the_start);
    g_test_add_func("/live/black-in-yuv", test_black_in_yuv);
    g_test_add_func("/live/one-clip-ahead", test_one_clip_ahead);
    g_test_add_func("/live/idle", test_idle);
    g_test_add_func("/live/changes-while-playing", test_changes_while_playing);
    g_test_add_func("/live/failed-clip-holds-the-picture", test_failed_clip_holds_the_picture);
    g_test_add_func("/live/refused-at-the-start", test_refused_at_the_start);
    g_test_add_func("/live/pause", test_pause);
    g_test_add_func("/live/text", test_text);
    g_test_add_func("/live/bad-line-is-skipped", test_bad_line_is_skipped);
    g_test_add_func("/live/queue-is-planned", test_queue_is_planned);
    g_test_add_func("/live/cameras-give-their-newest-frames", test_cameras_give_their_newest_frames);
    g_test_add_func("/live/camera-fails-and-returns", test_camera_fails_and_returns);
    g_test_add_func("/live/file-is-read-in-order", test_file_is_read_in_order);
    g_test_add_func("/live/sound-stays-in-step", test_sound_stays_in_step);
    return run_tests();
}
