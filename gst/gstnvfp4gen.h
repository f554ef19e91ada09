#pragma once

#include <gio/gio.h>
#include <gst/video/video.h>

#define GST_TYPE_NVFP4_GEN (gst_nvfp4_gen_get_type())
G_DECLARE_FINAL_TYPE(GstNvfp4Gen, gst_nvfp4_gen, GST, NVFP4_GEN, GstElement)

GST_ELEMENT_REGISTER_DECLARE(nvfp4gen);

/* The size at which a control like `video` would be generated, or with NULL a clip without one. Call it from
 * PAUSED on; it waits until the model's configs have been read. If it fails, the generator reports why. */
gboolean gst_nvfp4_gen_choose_size(GstNvfp4Gen *self, const GstVideoInfo *video, GCancellable *cancellable, int *width,
                                   int *height);
