/* How raw video becomes the engine's pictures. */

#include "gstnvfp4memory.h"
#include "gstnvfp4picture.h"
#include "support.h"

GST_DEBUG_CATEGORY(gst_nvfp4_debug);

#define COLOURS "videotestsrc name=gen num-buffers=1 pattern=colors ! video/x-raw,format=RGB,width=7,height=5"

typedef struct {
    int width, height;
    guint8 pixels[32 * 32 * 3];
} Picture;

static gboolean try_read(Run *run, GstCaps *caps, GstBuffer *buffer, GstVideoOrientationMethod orientation,
                         Picture *copy, GError **error)
{
    GstNvfp4PictureReader *reader = gst_nvfp4_picture_reader_new(run->gen, run->pad);
    GstNvfp4Sample sample = {.buffer = buffer, .caps = caps, .orientation = orientation};
    Nvfp4Picture picture;

    gboolean read = gst_nvfp4_picture_read(reader, &sample, &picture, error);
    if (read) {
        *copy = (Picture){picture.width, picture.height, {0}};
        g_assert_cmpint(picture.width * picture.height * 3, <=, sizeof copy->pixels);
        for (int y = 0; y < picture.height; y++)
            memcpy(copy->pixels + y * picture.width * 3, picture.pixels + y * picture.stride, picture.width * 3);
    }
    gst_nvfp4_picture_reader_free(reader);
    return read;
}

static Picture read_first(Run *run, GstVideoOrientationMethod orientation)
{
    Picture picture;

    run_finish(run);
    g_assert_true(try_read(run, run_caps(run), run_buffer(run, 0), orientation, &picture, NULL));
    return picture;
}

static Picture read_bytes(const char *fields, const void *bytes, gsize size)
{
    g_autoptr(Run) run = run_new("identity name=gen");
    g_autofree char *text = g_strconcat("video/x-raw,", fields, NULL);
    g_autoptr(GstCaps) caps = gst_caps_from_string(text);
    g_autoptr(GstBuffer) buffer = gst_buffer_new_memdup(bytes, size);
    Picture picture;

    g_assert_true(try_read(run, caps, buffer, GST_VIDEO_ORIENTATION_IDENTITY, &picture, NULL));
    return picture;
}

static void test_orientations_agree_with_videoflip(void)
{
    for (int method = GST_VIDEO_ORIENTATION_IDENTITY; method <= GST_VIDEO_ORIENTATION_UR_LL; method++) {
        g_autoptr(Run) stored = run_new(COLOURS " ! fakesink name=sink");
        g_autoptr(Run) flipped = run_new(COLOURS " ! videoflip video-direction=%d ! fakesink name=sink", method);
        Picture ours = read_first(stored, method);
        Picture theirs = read_first(flipped, GST_VIDEO_ORIENTATION_IDENTITY);

        g_assert_cmpmem(&ours, sizeof ours, &theirs, sizeof theirs);
    }
}

static void test_rgb_is_untouched(void)
{
    static const guint8 padded[] = {0, 1, 2, 99, 253, 254, 255, 99}, packed[] = {0, 1, 2, 253, 254, 255};
    Picture picture = read_bytes("format=RGB,width=1,height=2", padded, sizeof padded);

    g_assert_cmpmem(picture.pixels, sizeof packed, packed, sizeof packed);
}

static void test_formats(void)
{
    static const char *const formats[] = {
        "I420", "NV12", "YUY2", "Y444", "P010_10LE", "I420_10LE",
        "BGR",  "BGRx", "xRGB", "RGBA", "RGBA64_LE", "I420,colorimetry=bt709",

    };

    for (gsize i = 0; i < G_N_ELEMENTS(formats); i++) {
        g_autoptr(Run) run = run_new("videotestsrc name=gen num-buffers=1 pattern=solid-color foreground-color="
                                     "0xffc86432 ! video/x-raw,width=10,height=8,format=%s ! fakesink name=sink",
                                     formats[i]);
        Picture picture = read_first(run, GST_VIDEO_ORIENTATION_IDENTITY);
        const guint8 *last = picture.pixels + (10 * 8 - 1) * 3;

        g_assert_cmpfloat_with_epsilon(last[0], 200, 2.5);
        g_assert_cmpfloat_with_epsilon(last[1], 100, 2.5);
        g_assert_cmpfloat_with_epsilon(last[2], 50, 2.5);
    }
}

static void test_yuv_follows_its_labels(void)
{
    /* The red of BT.709 in limited range, and of JPEG. */
    static const guint8 bt709[] = {255, 63, 102, 240}, jpeg[] = {255, 76, 85, 255};
    Picture reds[] = {
        read_bytes("format=AYUV,width=1,height=1,colorimetry=bt709", bt709, sizeof bt709),
        read_bytes("format=AYUV,width=1,height=1,colorimetry=1:4:0:0", jpeg, sizeof jpeg),
    };

    for (gsize i = 0; i < G_N_ELEMENTS(reds); i++)
        g_assert_true(reds[i].pixels[0] >= 254 && reds[i].pixels[1] <= 1 && reds[i].pixels[2] <= 1);
}

static void test_depth_keeps_its_range(void)
{
    static const guint8 gray8[] = {0, 10, 128, 255}, little[] = {0, 0, 30, 10, 100, 128, 255, 255};
    static const guint8 big[] = {0, 0, 10, 30, 128, 100, 255, 255};
    static const guint8 expected[] = {0, 0, 0, 10, 10, 10, 128, 128, 128, 255, 255, 255};
    Picture pictures[] = {
        read_bytes("format=GRAY8,width=4,height=1", gray8, sizeof gray8),
        read_bytes("format=GRAY16_LE,width=4,height=1", little, sizeof little),
        read_bytes("format=GRAY16_BE,width=4,height=1", big, sizeof big),
    };

    for (gsize i = 0; i < G_N_ELEMENTS(pictures); i++)
        g_assert_cmpmem(pictures[i].pixels, sizeof expected, expected, sizeof expected);
}

static void test_alpha_is_over_black(void)
{
    static const guint8 rgba[] = {200, 100, 50, 255, 200, 100, 50, 128, 200, 100, 50, 0};
    static const guint8 expected[] = {200, 100, 50, 100, 50, 25, 0, 0, 0};
    Picture picture = read_bytes("format=RGBA,width=3,height=1", rgba, sizeof rgba);

    g_assert_cmpmem(picture.pixels, sizeof expected, expected, sizeof expected);
}

static void test_pixels_become_square(void)
{
    g_autoptr(Run) wide = run_new(COLOURS ",pixel-aspect-ratio=2/1 ! fakesink name=sink");
    g_autoptr(Run) tall = run_new(COLOURS ",pixel-aspect-ratio=1/3 ! fakesink name=sink");
    Picture stretched = read_first(wide, GST_VIDEO_ORIENTATION_IDENTITY);
    Picture turned = read_first(tall, GST_VIDEO_ORIENTATION_90R);

    g_assert_true(stretched.width == 14 && stretched.height == 5);
    g_assert_true(turned.width == 15 && turned.height == 7);
}

static void test_hdr_draws_a_warning(void)
{
    static const char *const colorimetries[] = {"bt2100-pq", "bt2100-hlg", "bt2020-10"};

    for (gsize i = 0; i < G_N_ELEMENTS(colorimetries); i++) {
        g_autoptr(Run) run = run_new("videotestsrc name=gen num-buffers=1 ! video/x-raw,format=P010_10LE,width=8,"
                                     "height=8,colorimetry=%s ! fakesink name=sink",
                                     colorimetries[i]);

        read_first(run, GST_VIDEO_ORIENTATION_IDENTITY);
        g_assert_cmpint(run_noticed(run, GST_MESSAGE_WARNING, "HDR"), ==, i < 2);
    }
}

static void test_refusals(void)
{
    static const char *const cases[][2] = {
        {NULL, "not raw video"},
        {"video/x-raw,format=RGB,width=8,height=8", "not a whole frame"},
        {"video/x-raw,format=RGB,width=40000,height=8", "too large"},
        {"video/x-raw,format=RGB,width=8,height=8,pixel-aspect-ratio=2147483647/1", "too large"},
    };
    g_autoptr(Run) run = run_new("identity name=gen");
    g_autoptr(GstBuffer) buffer = gst_buffer_new_allocate(NULL, 10, NULL);

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GstCaps) caps = cases[i][0] ? gst_caps_from_string(cases[i][0]) : NULL;
        g_autoptr(GError) error = NULL;
        Picture picture;

        g_assert_false(try_read(run, caps, buffer, GST_VIDEO_ORIENTATION_IDENTITY, &picture, &error));
        assert_contains(error->message, cases[i][1]);
    }
}

static gpointer refuse_to_map(G_GNUC_UNUSED GstMemory *memory, G_GNUC_UNUSED gsize size,
                              G_GNUC_UNUSED GstMapFlags flags)
{
    return NULL;
}

static void test_unreadable_frame(void)
{
    g_autoptr(GstAllocator) allocator = gst_nvfp4_allocator_new(NULL);
    g_autoptr(GstBuffer) frame = gst_buffer_new_allocate(NULL, TINY_FRAME_BYTES, NULL);
    g_autoptr(GError) error = NULL;
    GstMemory *memory = gst_buffer_peek_memory(frame, 0);
    GstAllocator *own = memory->allocator;

    allocator->mem_map = refuse_to_map;
    memory->allocator = allocator;
    g_assert_null(gst_nvfp4_buffer_copy_frame(frame, &error));
    g_assert_error(error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_READ);
    memory->allocator = own;
}

int main(int argc, char **argv)
{
    init_tests(&argc, &argv);
    GST_DEBUG_CATEGORY_INIT(gst_nvfp4_debug, "nvfp4test", 0, "The tests' copy of the picture code");
    g_test_add_func("/pictures/orientations", test_orientations_agree_with_videoflip);
    g_test_add_func("/pictures/rgb-is-untouched", test_rgb_is_untouched);
    g_test_add_func("/pictures/formats", test_formats);
    g_test_add_func("/pictures/yuv-follows-its-labels", test_yuv_follows_its_labels);
    g_test_add_func("/pictures/depth-keeps-its-range", test_depth_keeps_its_range);
    g_test_add_func("/pictures/alpha-is-over-black", test_alpha_is_over_black);
    g_test_add_func("/pictures/pixels-become-square", test_pixels_become_square);
    g_test_add_func("/pictures/hdr-draws-a-warning", test_hdr_draws_a_warning);
    g_test_add_func("/pictures/refusals", test_refusals);
    g_test_add_func("/pictures/unreadable-frame", test_unreadable_frame);
    return run_tests();
}
