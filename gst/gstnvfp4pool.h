/* Memory for video frames: downstream's pool where it offers one that works, and else our own. */
#pragma once

#include <gst/video/video.h>

#include "gstnvfp4.h"

/* If the pool would take plain system memory, gives it gst_nvfp4_allocator_new() instead. */
void gst_nvfp4_pool_config_avoid_abort(GstBufferPool *pool, GstStructure *config, GstElement *reporter);

/* Returns an active pool for an allocation query, answered or not, or NULL if there is no memory for one. */
GstBufferPool *gst_nvfp4_pool_choose(GstQuery *allocation, const GstVideoInfo *info);

/* Waits for a free buffer. Returns NULL if the wait is cancelled, or the pool is out of use or of memory. */
GstBuffer *gst_nvfp4_pool_acquire(GstBufferPool *pool, GCancellable *cancellable);

/* Takes a frame, and returns a copy in a buffer of the pool, or NULL. The pool must have no limit. */
GstBuffer *gst_nvfp4_pool_move_in(GstBufferPool *pool, const GstVideoInfo *info, GstBuffer *frame);
