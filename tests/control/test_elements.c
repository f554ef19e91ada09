/* nvfp4edge and nvfp4blur in pipelines. */

#include <gst/check/gstharness.h>

#include "support.h"

#define FOLDER FIXTURES "/control"
#define PATTERN "videotestsrc num-buffers=3 pattern=zone-plate kx2=20 ky2=20 kt=4"
#define BARS "videotestsrc num-buffers=3 ! video/x-raw,format=RGBx,width=70,height=50"

/* Rows of 163 RGB pixels are padded in GStreamer's buffers. */
enum { WIDTH = 163, HEIGHT = 99 };

static const char *const presets[] = {"very-low", "low", "medium", "high", "very-high"};

/* One of the pictures that are stacked in a fixture, in the order of run_pixels(): a plane for each colour. */
static GBytes *read_planes(const char *name, int index, int channels)
{
    g_autofree char *path = g_build_filename(FOLDER, name, NULL), *file = NULL;
    gsize count = (gsize)WIDTH * HEIGHT;
    guint8 *planes = g_malloc(3 * count);

    g_assert_true(g_file_get_contents(path, &file, NULL, NULL));
    const char *pixels = strchr(file, '\n') + 1 + index * count * channels;
    for (gsize i = 0; i < 3 * count; i++)
        planes[i] = pixels[i % count * channels + i / count % channels];
    return g_bytes_new_take(planes, 3 * count);
}

static GBytes *filter_scene(const char *element, const char *preset, const char *format)
{
    g_autofree char *file = NULL;
    gsize size;

    g_assert_true(g_file_get_contents(FOLDER "/scene-163x99.ppm", &file, &size, NULL));
    g_autofree char *path = scratch_path("scene.rgb");
    g_assert_true(g_file_set_contents(path, file + size - 3 * WIDTH * HEIGHT, 3 * WIDTH * HEIGHT, NULL));
    return pixels_of("filesrc location=%s ! rawvideoparse format=rgb width=%d height=%d plane-strides=<%d> "
                     "frame-size=%d ! videoconvert ! video/x-raw,format=%s ! %s preset=%s ! fakesink name=sink",
                     path, WIDTH, HEIGHT, 3 * WIDTH, 3 * WIDTH * HEIGHT, format, element, preset);
}

static void test_against_opencv(void)
{
    static const char *const formats[] = {"RGB", "BGRx", "RGBx"};

    for (guint i = 0; i < G_N_ELEMENTS(presets); i++) {
        g_autoptr(GBytes) edges = filter_scene("nvfp4edge", presets[i], formats[i % 3]);
        g_autoptr(GBytes) blur = filter_scene("nvfp4blur", presets[i], formats[i % 3]);
        g_autoptr(GBytes) expected_edges = read_planes("scene-163x99.edge.pgm", i, 1);
        g_autoptr(GBytes) expected_blur = read_planes("scene-163x99.blur.ppm", i, 3);

        g_assert_true(g_bytes_equal(edges, expected_edges));
        g_assert_cmpfloat(psnr(blur, expected_blur), >=, 45);
    }
}

static void assert_kind(const char *middle, const char *kind)
{
    g_autoptr(Run) run = run_new(BARS ",framerate=25/1 ! %s ! fakesink name=sink", middle);

    run_finish(run);
    g_assert_cmpstr(gst_structure_get_string(gst_caps_get_structure(run_caps(run), 0), "control"), ==, kind);
    g_assert_cmpuint(run->buffers->len, ==, 3);
    g_assert_cmpuint(GST_BUFFER_PTS(run_buffer(run, 2)), ==, 80 * GST_MSECOND);
    g_assert_cmpuint(GST_BUFFER_DURATION(run_buffer(run, 2)), ==, 40 * GST_MSECOND);
}

static void test_caps_name_the_kind(void)
{
    assert_kind("nvfp4edge", "edge");
    assert_kind("nvfp4blur", "blur");
    assert_kind("nvfp4blur ! nvfp4edge", "edge");
    assert_kind("nvfp4edge ! videoconvert ! videoscale ! video/x-raw,format=I420,width=32", "edge");
}

static void test_upstream_is_not_labelled(void)
{
    g_autoptr(Run) run = run_new(BARS " ! nvfp4edge name=sink ! videoconvert ! fakesink");

    run_finish(run);
    g_assert_false(gst_structure_has_field(gst_caps_get_structure(run_caps(run), 0), "control"));
}

static void test_size_changes(void)
{
    g_autoptr(Run) run = run_new("concat name=c ! nvfp4blur ! fakesink name=sink " PATTERN
                                 " ! video/x-raw,format=RGB,width=33,height=20 ! c. " BARS " ! c.");
    g_autoptr(Run) alone = run_new(BARS " ! nvfp4blur ! fakesink name=sink");

    run_finish(run);
    run_finish(alone);
    g_assert_cmpuint(run->buffers->len, ==, 6);
    g_ptr_array_remove_range(run->buffers, 0, 3);
    g_autoptr(GBytes) pixels = run_pixels(run), expected = run_pixels(alone);
    g_assert_true(g_bytes_equal(pixels, expected));
}

static GstPadProbeReturn change_preset(GstPad *pad, G_GNUC_UNUSED GstPadProbeInfo *info, G_GNUC_UNUSED gpointer data)
{
    gst_util_set_object_arg(G_OBJECT(GST_PAD_PARENT(pad)), "preset", "very-high");
    return GST_PAD_PROBE_REMOVE;
}

static void test_preset_changes(void)
{
    g_autoptr(Run) run = run_new(BARS " ! nvfp4blur name=gen preset=low ! fakesink");
    g_autoptr(Run) high = run_new(BARS " ! nvfp4blur name=gen preset=very-high ! fakesink");

    gst_pad_add_probe(run->pad, GST_PAD_PROBE_TYPE_BUFFER, change_preset, NULL, NULL);
    run_finish(run);
    run_finish(high);
    g_autoptr(GBytes) both = run_pixels(run), all_high = run_pixels(high);
    g_assert_false(g_bytes_equal(both, all_high));

    g_ptr_array_remove_index(run->buffers, 0);
    g_ptr_array_remove_index(high->buffers, 0);
    g_autoptr(GBytes) later = run_pixels(run), later_high = run_pixels(high);
    g_assert_true(g_bytes_equal(later, later_high));
}

/* Both a flush and a stop cancel the filter, which must work again afterwards. */
static void test_seek_and_restart(void)
{
    g_autoptr(Run) run = run_new("videotestsrc ! video/x-raw,width=64,height=48 ! nvfp4edge ! fakesink name=sink");

    run_preroll(run);
    g_assert_true(gst_element_seek_simple(run->pipeline, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, GST_SECOND));
    g_assert_cmpuint(GST_BUFFER_PTS(run_buffer(run, 1)), ==, GST_SECOND);
    run_rewind(run);
    run_preroll(run);
    g_assert_cmpuint(GST_BUFFER_PTS(run_buffer(run, 0)), ==, 0);
}

static void test_refusals(void)
{
    g_autoptr(Run) threads = run_new(BARS " ! nvfp4edge name=gen threads=1000 ! fakesink");
    g_autoptr(Run) wide = run_new(PATTERN " ! video/x-raw,width=20000,height=1 ! nvfp4blur name=gen ! fakesink");

    run_fail(threads, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS, "threads=1000");
    run_fail(wide, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS, "20000x1");
}

static gboolean answers_allocation(GstHarness *harness)
{
    g_autoptr(GstCaps) caps = gst_pad_get_current_caps(harness->srcpad);
    g_autoptr(GstQuery) query = gst_query_new_allocation(caps, TRUE);

    return gst_pad_query(GST_PAD_PEER(harness->srcpad), query);
}

/* The pad is flushing during a stop too, when an answer could leak. */
static void test_late_allocation(void)
{
    GstHarness *harness = gst_harness_new("nvfp4edge");

    gst_harness_set_src_caps_str(harness, "video/x-raw,format=RGBx,width=32,height=32,framerate=25/1");
    g_assert_true(answers_allocation(harness));
    gst_harness_push_event(harness, gst_event_new_flush_start());
    g_assert_false(answers_allocation(harness));
    gst_harness_push_event(harness, gst_event_new_flush_stop(TRUE));
    g_assert_true(answers_allocation(harness));
    gst_harness_teardown(harness);
}

int main(int argc, char **argv)
{
    init_tests(&argc, &argv);
    g_test_add_func("/elements/late-allocation", test_late_allocation);
    g_test_add_func("/elements/against-opencv", test_against_opencv);
    g_test_add_func("/elements/caps-name-the-kind", test_caps_name_the_kind);
    g_test_add_func("/elements/upstream-is-not-labelled", test_upstream_is_not_labelled);
    g_test_add_func("/elements/size-changes", test_size_changes);
    g_test_add_func("/elements/preset-changes", test_preset_changes);
    g_test_add_func("/elements/seek-and-restart", test_seek_and_restart);
    g_test_add_func("/elements/refusals", test_refusals);
    return run_tests();
}
