#include "gstnvfp4memory.h"

#include "gstnvfp4messages.h"
#include "internal/size_text.h"

static GstMemory *memory_new(gsize size, const GstAllocationParams *params, GError **error)
{
    gsize mask = params->align | gst_memory_alignment, whole = params->prefix + size + params->padding;
    guint8 *block = g_try_malloc(whole + mask);

    if (!block) {
        g_autofree char *amount = memory_size_text(size);

        g_set_error(error, NVFP4_ERROR, NVFP4_ERROR_OUT_OF_MEMORY,
                    "There is no memory for a buffer of %s. Close other programs, or use smaller frames.", amount);
        return NULL;
    }
    guint8 *start = block + (-(guintptr)block & mask);
    memset(start, 0, params->prefix);
    memset(start + params->prefix + size, 0, params->padding);
    return gst_memory_new_wrapped(params->flags, start, whole, params->prefix, size, block, g_free);
}

gboolean gst_nvfp4_buffer_add_memory(GstBuffer *buffer, gsize size, GError **error)
{
    GstMemory *memory = memory_new(size, &(GstAllocationParams){0}, error);

    if (memory)
        gst_buffer_append_memory(buffer, memory);
    return memory != NULL;
}

GstBuffer *gst_nvfp4_buffer_new(gsize size, GError **error)
{
    g_autoptr(GstBuffer) buffer = gst_buffer_new();

    return gst_nvfp4_buffer_add_memory(buffer, size, error) ? g_steal_pointer(&buffer) : NULL;
}

GstBuffer *gst_nvfp4_buffer_new_memdup(gconstpointer data, gsize size, GError **error)
{
    GstBuffer *buffer = gst_nvfp4_buffer_new(size, error);

    if (buffer)
        gst_buffer_fill(buffer, 0, data, size);
    return buffer;
}

GstBuffer *gst_nvfp4_frame_new(const GstVideoInfo *info, GError **error)
{
    return gst_nvfp4_buffer_new(GST_VIDEO_INFO_SIZE(info), error);
}

GstBuffer *gst_nvfp4_frame_new_black(const GstVideoInfo *info, GError **error)
{
    GstBuffer *frame = gst_nvfp4_frame_new(info, error);
    gboolean is_yuv = GST_VIDEO_INFO_IS_YUV(info);

    if (!frame)
        return NULL;
    gst_buffer_memset(frame, 0, is_yuv ? 128 : 0, GST_VIDEO_INFO_SIZE(info));
    if (is_yuv)
        gst_buffer_memset(frame, 0, 16, GST_VIDEO_INFO_PLANE_OFFSET(info, 1));
    return frame;
}

gboolean gst_nvfp4_buffer_read(GstBuffer *buffer, guint8 *bytes)
{
    for (guint i = 0; i < gst_buffer_n_memory(buffer); i++) {
        GstMemory *memory = gst_buffer_peek_memory(buffer, i);
        GstMapInfo map;

        if (!gst_memory_map(memory, &map, GST_MAP_READ))
            return FALSE;
        if (map.size > 0)
            bytes = mempcpy(bytes, map.data, map.size);
        gst_memory_unmap(memory, &map);
    }
    return TRUE;
}

GstBuffer *gst_nvfp4_buffer_copy_frame(GstBuffer *frame, GError **error)
{
    GstBuffer *copy = gst_nvfp4_buffer_new(gst_buffer_get_size(frame), error);
    GstVideoMeta *layout = gst_buffer_get_video_meta(frame);
    GstMapInfo map;

    if (!copy)
        return NULL;
    gst_buffer_map(copy, &map, GST_MAP_WRITE);
    gboolean readable = gst_nvfp4_buffer_read(frame, map.data);
    gst_buffer_unmap(copy, &map);
    if (!readable) {
        gst_buffer_unref(copy);
        g_set_error_literal(error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_READ,
                            "Cannot read an input frame. Put videoconvert before this element.");
        return NULL;
    }
    gst_buffer_copy_into(copy, frame, GST_BUFFER_COPY_FLAGS | GST_BUFFER_COPY_TIMESTAMPS, 0, -1);
    if (layout)
        gst_buffer_add_video_meta_full(copy, layout->flags, layout->format, layout->width, layout->height,
                                       layout->n_planes, layout->offset, layout->stride);
    return copy;
}

G_DECLARE_FINAL_TYPE(GstNvfp4Allocator, gst_nvfp4_allocator, GST, NVFP4_ALLOCATOR, GstAllocator)

/* Its memory is wrapped system memory, which frees itself and may outlive it. */
struct _GstNvfp4Allocator {
    GstAllocator parent;
    GWeakRef reporter;
};

G_DEFINE_TYPE(GstNvfp4Allocator, gst_nvfp4_allocator, GST_TYPE_ALLOCATOR)

static GstMemory *gst_nvfp4_allocator_alloc(GstAllocator *allocator, gsize size, GstAllocationParams *params)
{
    g_autoptr(GError) error = NULL;
    GstMemory *memory = memory_new(size, params, &error);
    g_autoptr(GstElement) reporter = memory ? NULL : g_weak_ref_get(&GST_NVFP4_ALLOCATOR(allocator)->reporter);

    if (reporter) {
        gst_nvfp4_wait_for_listener(reporter, NULL);
        gst_nvfp4_post_error(reporter, error);
    }
    return memory;
}

static void gst_nvfp4_allocator_finalize(GObject *object)
{
    g_weak_ref_clear(&GST_NVFP4_ALLOCATOR(object)->reporter);
    G_OBJECT_CLASS(gst_nvfp4_allocator_parent_class)->finalize(object);
}

static void gst_nvfp4_allocator_class_init(GstNvfp4AllocatorClass *klass)
{
    G_OBJECT_CLASS(klass)->finalize = gst_nvfp4_allocator_finalize;
    GST_ALLOCATOR_CLASS(klass)->alloc = gst_nvfp4_allocator_alloc;
}

static void gst_nvfp4_allocator_init(GstNvfp4Allocator *self)
{
    GST_ALLOCATOR(self)->mem_type = GST_ALLOCATOR_SYSMEM;
}

GstAllocator *gst_nvfp4_allocator_new(GstElement *reporter)
{
    GstNvfp4Allocator *self = gst_object_ref_sink(g_object_new(gst_nvfp4_allocator_get_type(), NULL));

    g_weak_ref_init(&self->reporter, reporter);
    return GST_ALLOCATOR(self);
}

GThread *gst_nvfp4_thread_new(const char *name, GThreadFunc run, gpointer data, GError **error)
{
    g_autoptr(GError) cause = NULL;
    GThread *thread = g_thread_try_new(name, run, data, &cause);

    if (!thread)
        g_set_error(error, NVFP4_ERROR, NVFP4_ERROR_OUT_OF_MEMORY,
                    "There is no memory for another thread, or there are too many (%s). Close other programs.",
                    cause->message);
    return thread;
}
