/* The preview pad. */

#include "support.h"

#define PREVIEW_GEN GEN " steps=3 guidance=1 threads=1"
#define TO_SINK " gen.src ! " SMALL " ! fakesink"

static gboolean same_buffers(Run *run, guint a, guint b)
{
    g_autoptr(GBytes) first = buffer_bytes(run_buffer(run, a));
    g_autoptr(GBytes) second = buffer_bytes(run_buffer(run, b));

    return g_bytes_equal(first, second);
}

static void assert_caps(Run *run, const char *text)
{
    g_autoptr(GstCaps) expected = gst_caps_from_string(text);

    if (!gst_caps_is_subset(run_caps(run), expected))
        g_error("expected %s, got %s", text, gst_caps_to_string(run_caps(run)));
}

static void test_moves_while_paused(void)
{
    g_autoptr(GBytes) expected = pixels_of(PREVIEW_GEN TO_SINK);
    g_autoptr(Run) run = run_new(PREVIEW_GEN " gen.preview ! queue ! fakesink name=window sync=true" TO_SINK);
    Run *window = run_tap(run, "window", "sink");

    run_hold_at(run, "denoise", 2);
    /* Only two estimates have been made, so a third picture is motion. */
    guint second = 1;
    while (same_buffers(window, 0, second))
        second++;
    for (guint third = second; same_buffers(window, 0, third) || same_buffers(window, second, third);)
        third++;
    g_assert_cmpint(GST_STATE(run->gen), ==, GST_STATE_PAUSED);
    g_assert_false(GST_BUFFER_PTS_IS_VALID(run_buffer(window, 0)));
    assert_caps(window, "video/x-raw,format=RGB,width=16,height=12,framerate=0/1");

    run_release(run);
    run_finish(run);
    g_autoptr(GBytes) pixels = run_pixels(run);
    g_assert_true(g_bytes_equal(pixels, expected));
}

static void test_caps_are_downstreams(void)
{
    const char *caps = "video/x-raw,format=I420,width=101,height=77";
    g_autoptr(Run) run = run_new(PREVIEW_GEN " gen.preview ! %s ! fakesink" TO_SINK, caps);
    Run *preview = run_tap(run, "gen", "preview");

    run_finish(run);
    assert_caps(preview, caps);
    g_assert_cmpuint(preview->buffers->len, >, 0);
}

static void test_stuck_sink_holds_nothing_up(void)
{
    g_autoptr(Run) run = run_new(PREVIEW_GEN " steps=12 gen.preview ! fakesink name=window async=false" TO_SINK);
    Run *window = run_tap(run, "window", "sink");

    gst_pad_add_probe(window->pad, GST_PAD_PROBE_TYPE_BLOCK | GST_PAD_PROBE_TYPE_BUFFER, NULL, NULL, NULL);
    run_set_state(run, GST_STATE_PLAYING);
    run_wait_for_event(run, GST_EVENT_EOS);
    g_assert_cmpuint(run->buffers->len, ==, 9);
}

static void test_record(void)
{
    g_autoptr(Run) run = run_new(PREVIEW_GEN " steps=6 preview-mode=record gen.preview ! x264enc tune=zerolatency ! "
                                             "avdec_h264 ! fakesink name=file" TO_SINK);
    Run *file = run_tap(run, "file", "sink");

    /* Nine frames are three pictures. */
    run_finish(run);
    g_assert_cmpuint(file->buffers->len, ==, 6 * 3);
    g_assert_cmpuint(GST_BUFFER_PTS(run_buffer(file, 6)) - GST_BUFFER_PTS(run_buffer(file, 0)), ==, GST_SECOND);
}

static void test_muxer_needs_record(void)
{
    g_autoptr(Run) run = run_new(PREVIEW_GEN " gen.preview ! ( x264enc ! mp4mux ) ! fakesink" TO_SINK);

    run_fail(run, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS, "preview-mode=record");
}

static void test_ends_after_an_error(void)
{
    g_autoptr(Run) early = run_new(PREVIEW_GEN " model=no-such-model gen.preview ! fakesink" TO_SINK);
    g_autoptr(Run) late = run_new(PREVIEW_GEN " guidance=-7 gen.preview ! fakesink" TO_SINK);
    Run *previews[] = {run_tap(early, "gen", "preview"), run_tap(late, "gen", "preview")};

    run_fail(early, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_FOUND, "no-such-model");
    run_fail(late, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS, "guidance");
    run_wait_for_event(previews[0], GST_EVENT_EOS);
    run_wait_for_event(previews[1], GST_EVENT_EOS);
}

static void test_released(void)
{
    g_autoptr(Run) run = run_new(PREVIEW_GEN " gen.preview ! fakesink async=false" TO_SINK);
    g_autoptr(GstPad) pad = gst_element_get_static_pad(run->gen, "preview");

    run_hold_at(run, "denoise", 2);
    gst_element_release_request_pad(run->gen, pad);
    run_release(run);
    run_wait_for_event(run, GST_EVENT_EOS);
    g_assert_cmpuint(run->buffers->len, ==, 9);
}

static void test_live_latency_is_known_before_any_step(void)
{
    g_autoptr(Run) run = run_new(PREVIEW_GEN " is-live=true gen.preview ! fakesink sync=true" TO_SINK " sync=true");
    g_autoptr(GstQuery) latency = gst_query_new_latency();
    GstClockTime least;

    run_hold_at(run, "load", 0);
    run_wait(run, GST_MESSAGE_ASYNC_DONE, NULL);
    g_assert_true(gst_element_query(run->pipeline, latency));
    gst_query_parse_latency(latency, NULL, &least, NULL);
    g_assert_cmpuint(least, >=, GST_SECOND / 24);
    run_release(run);
}

int main(int argc, char **argv)
{
    init_tests(&argc, &argv);
    g_test_add_func("/preview/moves-while-paused", test_moves_while_paused);
    g_test_add_func("/preview/caps-are-downstreams", test_caps_are_downstreams);
    g_test_add_func("/preview/stuck-sink-holds-nothing-up", test_stuck_sink_holds_nothing_up);
    g_test_add_func("/preview/record", test_record);
    g_test_add_func("/preview/muxer-needs-record", test_muxer_needs_record);
    g_test_add_func("/preview/ends-after-an-error", test_ends_after_an_error);
    g_test_add_func("/preview/released", test_released);
    g_test_add_func("/preview/live-latency-is-known-before-any-step", test_live_latency_is_known_before_any_step);
    return run_tests();
}
