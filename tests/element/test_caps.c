/* Which caps are chosen or refused, and whether the pixels are what the caps say. */

#include "support.h"

/* Stops as soon as the caps are out, so that large sizes cost nothing. */
static void assert_chooses(const char *model, const char *downstream, const char *fields)
{
    g_autoptr(Run) run = run_new(GEN " num-frames=1 model=\"%s\" ! %s ! fakesink", model, downstream);
    g_autofree char *text = g_strconcat("video/x-raw,", fields, NULL);
    g_autoptr(GstCaps) expected = gst_caps_from_string(text);

    run_set_state(run, GST_STATE_PAUSED);
    run_wait(run, GST_MESSAGE_DURATION_CHANGED | GST_MESSAGE_ERROR, NULL);
    g_assert_cmpuint(run_count(run, GST_MESSAGE_ERROR, NULL), ==, 0);
    g_assert_true(gst_caps_is_fixed(run_caps(run)));
    if (!gst_caps_is_subset(run_caps(run), expected))
        g_error("expected %s, got %s", text, gst_caps_to_string(run_caps(run)));
}

static void assert_refuses(const char *downstream, GQuark domain, int code, const char *words)
{
    g_autoptr(Run) run = run_new(GEN " ! %s ! fakesink", downstream);

    run_fail(run, domain, code, words);
    g_assert_null(run_last_event(run, GST_EVENT_CAPS));
}

static void test_defaults(void)
{
    assert_chooses(NANO, "identity",
                   "format=I420,width=1280,height=720,framerate=24/1,colorimetry=bt709,chroma-site=mpeg2,"
                   "pixel-aspect-ratio=1/1,interlace-mode=progressive");
    assert_chooses(EDGE, "identity", "width=832,height=480,colorimetry=bt709");
}

static void test_format_order(void)
{
    assert_chooses(NANO, SMALL ",format={Y444,BGRx,I420}", "format=BGRx,colorimetry=sRGB");
    assert_chooses(NANO, SMALL ",format={NV12,I420}", "format=NV12,colorimetry=bt709,chroma-site=mpeg2");
    assert_chooses(NANO, SMALL ",format={I420,RGBx},colorimetry=sRGB;" SMALL ",format=NV12", "format=RGBx");
    assert_chooses(NANO, SMALL " ! videoconvert ! x264enc", "format=I420");
}

static void test_size(void)
{
    assert_chooses(NANO, "video/x-raw,width=256", "width=256,height=144");
    assert_chooses(NANO, "video/x-raw,height=144", "width=256,height=144");
    assert_chooses(NANO, "video/x-raw,width=16", "width=16,height=16");
    assert_chooses(NANO, "video/x-raw,width=[1,270],height=[1,1000]", "width=256,height=144");
    assert_chooses(NANO, "video/x-raw,width=[1,1000],height=[1,150]", "width=256,height=144");
    assert_chooses(NANO, "video/x-raw,width={64,100},height={50,32}", "width=64,height=32");
    assert_chooses(EDGE, "videoscale ! video/x-raw,width=100,height=50", "width=832,height=480");
}

static void test_unsupported_size(void)
{
    static const char *const cases[][2] = {
        {"video/x-raw,width=65,height=49", "65x49: width and height must be multiples of 16"},
        {"video/x-raw,width=64,height=50", "64x50"},
        {"video/x-raw,width=100", "100x"},
        {"video/x-raw,width=[17,31],height=48", "x48"},
        {"video/x-raw,width=1600000,height=48", "1600000x48"},
        {"video/x-raw,width=2147483647,height=2147483647", "up to"},
        {"video/x-raw,width=65,height=49 ! videoconvert ! x264enc", "65x49"},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refuses(cases[i][0], GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS, cases[i][1]);
}

static void test_rate(void)
{
    assert_chooses(NANO, SMALL ",framerate=30000/1001", "framerate=30000/1001");
    assert_chooses(NANO, SMALL ",framerate=[0/1,16/1]", "framerate=16/1");
    assert_chooses(NANO, SMALL ",framerate={0/1,60/1}", "framerate=60/1");
}

static void test_still(void)
{
    g_autoptr(Run) run = run_new(GEN " num-frames=0 ! " SMALL ",framerate=0/1 ! pngenc ! fakesink");

    run_finish(run);
    g_assert_cmpuint(run->buffers->len, ==, 1);
    g_assert_cmpuint(GST_BUFFER_PTS(run_buffer(run, 0)), ==, 0);
    g_assert_false(GST_BUFFER_DURATION_IS_VALID(run_buffer(run, 0)));

    assert_refuses(SMALL ",framerate=0/1", GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS, "num-frames is 9");
}

static void test_no_mislabelling(void)
{
    assert_refuses(SMALL ",colorimetry=bt601", GST_CORE_ERROR, GST_CORE_ERROR_NEGOTIATION, "colorimetry=bt601");
    assert_refuses(SMALL ",format=I420,chroma-site=jpeg", GST_CORE_ERROR, GST_CORE_ERROR_NEGOTIATION,
                   "chroma-site=jpeg");
    assert_chooses(NANO, SMALL ",colorimetry={bt601,bt709}", "colorimetry=bt709");
    assert_chooses(NANO, "video/x-raw,format=I420 ! videoconvert ! " SMALL ",colorimetry=bt601", "colorimetry=bt709");
}

static void test_nothing_in_common(void)
{
    g_autoptr(Run) run = run_new(GEN " ! capsfilter name=filter ! fakesink");
    g_autoptr(GstElement) filter = gst_bin_get_by_name(GST_BIN(run->pipeline), "filter");

    gst_util_set_object_arg(G_OBJECT(filter), "caps", "video/x-raw,format=Y444");
    run_fail(run, GST_CORE_ERROR, GST_CORE_ERROR_NEGOTIATION, "Y444");
}

static void test_layouts_agree(void)
{
    static const char *const pairs[][2] = {{"RGB", "RGBx"}, {"RGB", "BGRx"}, {"I420", "NV12"}};

    for (gsize i = 0; i < G_N_ELEMENTS(pairs); i++) {
        g_autoptr(GBytes) a = pixels_of(GEN " ! " SMALL ",format=%s ! fakesink", pairs[i][0]);
        g_autoptr(GBytes) b = pixels_of(GEN " ! " SMALL ",format=%s ! fakesink", pairs[i][1]);
        g_assert_true(g_bytes_equal(a, b));
    }
}

static GBytes *converted_from_rgb(const char *labels)
{
    return pixels_of(GEN " ! " SMALL
                         ",format=RGB ! videoconvert dither=none ! video/x-raw,format=I420,%s ! fakesink name=sink",
                     labels);
}

static void test_yuv_is_as_labelled(void)
{
    g_autoptr(GBytes) ours = pixels_of(GEN " ! " SMALL ",format=I420 ! fakesink");
    g_autoptr(GBytes) as_labelled = converted_from_rgb("colorimetry=bt709,chroma-site=mpeg2");
    g_autoptr(GBytes) other_matrix = converted_from_rgb("colorimetry=bt601,chroma-site=mpeg2");
    g_autoptr(GBytes) other_siting = converted_from_rgb("colorimetry=bt709,chroma-site=jpeg");
    double agreement = psnr(ours, as_labelled);

    g_assert_cmpfloat(agreement, >, 45);
    g_assert_cmpfloat(agreement, >, psnr(ours, other_matrix));
    g_assert_cmpfloat(agreement, >, psnr(ours, other_siting));
}

int main(int argc, char **argv)
{
    init_tests(&argc, &argv);
    g_test_add_func("/caps/defaults", test_defaults);
    g_test_add_func("/caps/format-order", test_format_order);
    g_test_add_func("/caps/size", test_size);
    g_test_add_func("/caps/unsupported-size", test_unsupported_size);
    g_test_add_func("/caps/rate", test_rate);
    g_test_add_func("/caps/still", test_still);
    g_test_add_func("/caps/no-mislabelling", test_no_mislabelling);
    g_test_add_func("/caps/nothing-in-common", test_nothing_in_common);
    g_test_add_func("/caps/layouts-agree", test_layouts_agree);
    g_test_add_func("/caps/yuv-is-as-labelled", test_yuv_is_as_labelled);
    return run_tests();
}
