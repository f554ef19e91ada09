/* CUDAMemory output, through GStreamer's own CUDA library on a stand-in for the driver. */
#include <gst/cuda/gstcuda.h>

#include "support.h"

#define CUDA_CAPS "video/x-raw(memory:CUDAMemory),width=64,height=48,format=%s"

extern int stand_in_allocations_left;

typedef struct {
    GByteArray *pixels;      /* as they are in device memory */
    GstCudaContext *context; /* of the last frame; not a reference */
} Seen;

static GstPadProbeReturn read_device(GstPad *pad, GstPadProbeInfo *probe, gpointer data)
{
    Seen *seen = data;
    g_autoptr(GstCaps) caps = gst_pad_get_current_caps(pad);
    GstMemory *memory = gst_buffer_peek_memory(probe->data, 0);
    GstVideoInfo info;
    GstVideoFrame frame;

    g_assert_true(gst_is_cuda_memory(memory));
    seen->context = GST_CUDA_MEMORY_CAST(memory)->context;
    g_assert_true(gst_video_info_from_caps(&info, caps));
    g_assert_true(gst_video_frame_map(&frame, &info, probe->data, GST_MAP_READ | GST_MAP_CUDA));
    append_pixels(seen->pixels, &frame);
    gst_video_frame_unmap(&frame);
    return GST_PAD_PROBE_OK;
}

static Seen play(Run *run)
{
    Seen seen = {.pixels = g_byte_array_new()};

    gst_pad_add_probe(run->pad, GST_PAD_PROBE_TYPE_BUFFER, read_device, &seen, NULL);
    run_finish(run);
    return seen;
}

static void test_formats(void)
{
    for (const char *const *format = (const char *const[]){"I420", "NV12", "RGB", "RGBx", "BGRx", NULL}; *format;
         format++) {
        g_autoptr(GBytes) expected = pixels_of(GEN " ! " SMALL ",format=%s ! fakesink", *format);
        g_autoptr(Run) run = run_new(GEN " ! " CUDA_CAPS " ! fakesink", *format);
        g_autoptr(GBytes) pixels = g_byte_array_free_to_bytes(play(run).pixels);

        g_assert_true(g_bytes_equal(pixels, expected));
    }
}

static void test_system_memory_comes_first(void)
{
    g_autoptr(Run) run = run_new("nvfp4gen name=gen prompt=red steps=1 num-frames=1 ! fakesink");

    run_finish(run);
    g_assert_false(gst_caps_features_contains(gst_caps_get_features(run_caps(run), 0), "memory:CUDAMemory"));
}

static void test_live(void)
{
    g_autoptr(Run) run = run_new(GEN " is-live=true ! " CUDA_CAPS " ! fakesink num-buffers=3", "NV12");
    g_autoptr(GByteArray) pixels = play(run).pixels;

    g_assert_cmpuint(pixels->len, >=, 3 * 64 * 48 * 3 / 2);
}

static void test_shared_context(void)
{
    g_assert_true(gst_cuda_load_library());
    GstCudaContext *cuda = gst_cuda_context_new(0);
    g_autoptr(GstContext) context = gst_context_new_cuda_context(cuda);
    g_autoptr(Run) run = run_new(GEN " ! " CUDA_CAPS " ! fakesink", "NV12");

    gst_element_set_context(run->pipeline, context);
    Seen seen = play(run);
    g_assert_true(seen.context == cuda);
    g_byte_array_unref(seen.pixels);
    gst_object_unref(cuda);
}

static void test_no_memory(void)
{
    g_autoptr(Run) run = run_new(GEN " ! " CUDA_CAPS " ! fakesink", "NV12");

    stand_in_allocations_left = 0;
    run_fail(run, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_FOUND, "cannot get any from a GPU");
    stand_in_allocations_left = G_MAXINT;
}

int main(int argc, char **argv)
{
    init_tests(&argc, &argv);
    g_test_add_func("/cuda-memory/formats", test_formats);
    g_test_add_func("/cuda-memory/system-memory-comes-first", test_system_memory_comes_first);
    g_test_add_func("/cuda-memory/live", test_live);
    g_test_add_func("/cuda-memory/shared-context", test_shared_context);
    g_test_add_func("/cuda-memory/no-memory", test_no_memory);
    return run_tests();
}
