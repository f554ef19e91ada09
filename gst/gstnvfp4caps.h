/* Chooses the video caps from what downstream accepts and what the model can make. */
#pragma once

#include <gst/video/video.h>

#include "gstnvfp4.h"

/* No Y444 or Y42B: x264enc would prefer them, and write a profile that few players can read. */
#define GST_NVFP4_VIDEO_CAPS                                                                                           \
    GST_VIDEO_CAPS_MAKE("{ I420, NV12, RGB, RGBx, BGRx }")                                                             \
    ", pixel-aspect-ratio = (fraction) 1/1, interlace-mode = (string) progressive"

/* Returns fixed caps for the first of downstream's choices that the model can make, or says what is wrong with the
 * nearest. A rate of 0/1 is a still picture, and is possible only if `num_frames` is 0 or 1. */
GstCaps *gst_nvfp4_caps_choose(GstPad *pad, const Nvfp4Description *model, guint num_frames, GError **error);

Nvfp4Format gst_nvfp4_caps_get_format(const GstVideoInfo *info);
