#include "gstnvfp4context.h"

#define CONTEXT_TYPE "gst.nvfp4.context"
#define CONTEXT_FIELD "context"

static Nvfp4Context *find_context(GstElement *element)
{
    g_autoptr(GstContext) wrapper = gst_element_get_context(element, CONTEXT_TYPE);
    Nvfp4Context *context = NULL;

    if (wrapper)
        gst_structure_get(gst_context_get_structure(wrapper), CONTEXT_FIELD, NVFP4_TYPE_CONTEXT, &context, NULL);
    return context;
}

void gst_nvfp4_ensure_context(GstElement *element, Nvfp4Context **context)
{
    Nvfp4Context *shared = find_context(element);

    if (!shared) {
        gst_element_post_message(element, gst_message_new_need_context(GST_OBJECT(element), CONTEXT_TYPE));
        shared = find_context(element);
    }
    if (shared) {
        g_clear_pointer(context, nvfp4_context_unref);
        *context = shared;
        return;
    }

    if (!*context)
        *context = nvfp4_context_new();
    GstContext *wrapper = gst_context_new(CONTEXT_TYPE, FALSE);
    gst_structure_set(gst_context_writable_structure(wrapper), CONTEXT_FIELD, NVFP4_TYPE_CONTEXT, *context, NULL);
    gst_element_set_context(element, wrapper);
    gst_element_post_message(element, gst_message_new_have_context(GST_OBJECT(element), wrapper));
}
