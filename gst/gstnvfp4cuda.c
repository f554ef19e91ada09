#include "gstnvfp4cuda.h"

#include <gst/cuda/gstcuda.h>

/* Downstream's, or the application's, or else a new one on the first GPU. */
static GstCudaContext *find_context(GstPad *pad)
{
    GstElement *element = GST_PAD_PARENT(pad);
    g_autoptr(GstQuery) query = gst_query_new_context(GST_CUDA_CONTEXT_TYPE);
    GstContext *answer = NULL;
    GstCudaContext *cuda = NULL;

    if (gst_pad_peer_query(pad, query))
        gst_query_parse_context(query, &answer);
    if (!answer)
        gst_element_post_message(element, gst_message_new_need_context(GST_OBJECT(element), GST_CUDA_CONTEXT_TYPE));
    g_autoptr(GstContext) context =
        answer ? gst_context_ref(answer) : gst_element_get_context(element, GST_CUDA_CONTEXT_TYPE);
    if (context)
        gst_cuda_handle_set_context(element, context, -1, &cuda);
    return cuda ? cuda : gst_cuda_context_new(0);
}

static gboolean activate(GstBufferPool *pool, GstCaps *caps)
{
    GstStructure *config = gst_buffer_pool_get_config(pool);

    /* The pool works out the size, from the driver's pitch. */
    gst_buffer_pool_config_set_params(config, caps, 0, 0, 0);
    gst_buffer_pool_config_add_option(config, GST_BUFFER_POOL_OPTION_VIDEO_META);
    return gst_buffer_pool_set_config(pool, config) && gst_buffer_pool_set_active(pool, TRUE);
}

gboolean gst_nvfp4_cuda_make_pool(GstPad *pad, GstCaps *caps, GstBufferPool **pool, GError **error)
{
    if (!gst_caps_features_contains(gst_caps_get_features(caps, 0), GST_CAPS_FEATURE_MEMORY_CUDA_MEMORY))
        return TRUE;

    GstCudaContext *context = gst_cuda_load_library() ? find_context(pad) : NULL;
    g_autoptr(GstBufferPool) made = context ? gst_cuda_buffer_pool_new(context) : NULL;
    gst_clear_object(&context);
    if (!made || !activate(made, caps)) {
        g_set_error_literal(error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_FOUND,
                            "Downstream asks for CUDAMemory, but GStreamer cannot get any from a GPU. Check the NVIDIA "
                            "driver and the GPU's free memory, or ask for plain video/x-raw.");
        return FALSE;
    }
    *pool = g_steal_pointer(&made);
    return TRUE;
}
