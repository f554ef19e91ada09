#include "gstnvfp4pool.h"

#include "gstnvfp4memory.h"

void gst_nvfp4_pool_config_avoid_abort(GstBufferPool *pool, GstStructure *config, GstElement *reporter)
{
    g_autoptr(GstAllocator) system = gst_allocator_find(GST_ALLOCATOR_SYSMEM);
    gboolean plain = G_OBJECT_TYPE(pool) == GST_TYPE_VIDEO_BUFFER_POOL || G_OBJECT_TYPE(pool) == GST_TYPE_BUFFER_POOL;
    GstAllocator *allocator;
    GstAllocationParams params;

    gst_buffer_pool_config_get_allocator(config, &allocator, &params);
    if (plain && (!allocator || allocator == system)) {
        g_autoptr(GstAllocator) fallible = gst_nvfp4_allocator_new(reporter);

        gst_buffer_pool_config_set_allocator(config, fallible, &params);
    }
}

static gboolean configure(GstBufferPool *pool, GstQuery *allocation, guint size, guint min, guint max)
{
    GstStructure *config = gst_buffer_pool_get_config(pool);
    GstCaps *caps;

    gst_query_parse_allocation(allocation, &caps, NULL);
    gst_buffer_pool_config_set_params(config, caps, size, min, max);
    if (gst_query_get_n_allocation_params(allocation) > 0) {
        g_autoptr(GstAllocator) allocator = NULL;
        GstAllocationParams params;

        gst_query_parse_nth_allocation_param(allocation, 0, &allocator, &params);
        /* An allocator with an API of its own cannot serve a pool that does not know it. */
        gboolean usable = allocator && !GST_OBJECT_FLAG_IS_SET(allocator, GST_ALLOCATOR_FLAG_CUSTOM_ALLOC);
        gst_buffer_pool_config_set_allocator(config, usable ? allocator : NULL, &params);
    }
    gst_nvfp4_pool_config_avoid_abort(pool, config, NULL);
    if (gst_query_find_allocation_meta(allocation, GST_VIDEO_META_API_TYPE, NULL))
        gst_buffer_pool_config_add_option(config, GST_BUFFER_POOL_OPTION_VIDEO_META);
    if (gst_buffer_pool_set_config(pool, config))
        return TRUE;

    /* The pool may have made a counter-offer. */
    config = gst_buffer_pool_get_config(pool);
    if (gst_buffer_pool_config_validate_params(config, caps, size, min, max))
        return gst_buffer_pool_set_config(pool, config);
    gst_structure_free(config);
    return FALSE;
}

GstBufferPool *gst_nvfp4_pool_choose(GstQuery *allocation, const GstVideoInfo *info)
{
    guint frame_size = (guint)GST_VIDEO_INFO_SIZE(info);

    for (guint i = 0; i < gst_query_get_n_allocation_pools(allocation); i++) {
        g_autoptr(GstBufferPool) offered = NULL;
        guint size, min, max;

        gst_query_parse_nth_allocation_pool(allocation, i, &offered, &size, &min, &max);
        if (offered && configure(offered, allocation, MAX(size, frame_size), min, max) &&
            gst_buffer_pool_set_active(offered, TRUE))
            return g_steal_pointer(&offered);
    }

    g_autoptr(GstBufferPool) own = gst_video_buffer_pool_new();
    if (configure(own, allocation, frame_size, 0, 0) && gst_buffer_pool_set_active(own, TRUE))
        return g_steal_pointer(&own);
    return NULL;
}

static void wake_pool(G_GNUC_UNUSED GCancellable *cancellable, GstBufferPool *pool)
{
    gst_buffer_pool_set_flushing(pool, TRUE);
}

GstBuffer *gst_nvfp4_pool_acquire(GstBufferPool *pool, GCancellable *cancellable)
{
    GstBuffer *buffer = NULL;

    gulong handler = g_cancellable_connect(cancellable, G_CALLBACK(wake_pool), pool, NULL);
    GstFlowReturn flow = gst_buffer_pool_acquire_buffer(pool, &buffer, NULL);
    g_cancellable_disconnect(cancellable, handler);
    if (g_cancellable_is_cancelled(cancellable))
        gst_buffer_pool_set_flushing(pool, FALSE);
    return flow == GST_FLOW_OK ? buffer : NULL;
}

GstBuffer *gst_nvfp4_pool_move_in(GstBufferPool *pool, const GstVideoInfo *info, GstBuffer *frame)
{
    g_autoptr(GstBuffer) source = frame;
    g_autoptr(GstBuffer) copy = NULL;
    GstVideoFrame from, to;

    if (gst_buffer_pool_acquire_buffer(pool, &copy, NULL) != GST_FLOW_OK ||
        !gst_video_frame_map(&to, info, copy, GST_MAP_WRITE | GST_VIDEO_FRAME_MAP_FLAG_NO_REF))
        return NULL;
    gst_video_frame_map(&from, info, source, GST_MAP_READ);
    gst_video_frame_copy(&to, &from);
    gst_video_frame_unmap(&from);
    gst_video_frame_unmap(&to);
    return g_steal_pointer(&copy);
}
