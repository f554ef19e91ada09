/* Buffers and threads that fail with an error when there is no memory. GStreamer's and GLib's own abort. */
#pragma once

#include <gst/video/video.h>

#include "gstnvfp4.h"

gboolean gst_nvfp4_buffer_add_memory(GstBuffer *buffer, gsize size, GError **error);
GstBuffer *gst_nvfp4_buffer_new(gsize size, GError **error);
GstBuffer *gst_nvfp4_buffer_new_memdup(gconstpointer data, gsize size, GError **error);
/* A frame in one of the formats that we make. */
GstBuffer *gst_nvfp4_frame_new(const GstVideoInfo *info, GError **error);
GstBuffer *gst_nvfp4_frame_new_black(const GstVideoInfo *info, GError **error);
/* Copies out all of its bytes. gst_buffer_extract() raises criticals if some cannot be mapped, where this fails. */
gboolean gst_nvfp4_buffer_read(GstBuffer *buffer, guint8 *bytes);
/* The pixels, their layout and their times, with no tie to the frame's pool. */
GstBuffer *gst_nvfp4_buffer_copy_frame(GstBuffer *frame, GError **error);

/* Gives system memory, or NULL. A pool cannot say why it failed, so `reporter`, if there is one, posts the error. */
GstAllocator *gst_nvfp4_allocator_new(GstElement *reporter);

GThread *gst_nvfp4_thread_new(const char *name, GThreadFunc run, gpointer data, GError **error);
