/* Chooses the video caps from what downstream accepts and what the model can make. */
#pragma once

#include <gst/video/video.h>

#include "gstnvfp4cuda.h"

/* No Y444 or Y42B: x264enc would prefer them, and write a profile that few players can read. */
#define GST_NVFP4_FORMATS "{ I420, NV12, RGB, RGBx, BGRx }"
#define GST_NVFP4_VIDEO_CAPS                                                                                           \
    GST_VIDEO_CAPS_MAKE(GST_NVFP4_FORMATS)                                                                             \
    GST_NVFP4_PLAIN_FRAMES GST_NVFP4_CUDA_CAPS(GST_NVFP4_FORMATS, GST_NVFP4_PLAIN_FRAMES)
#define GST_NVFP4_PREVIEW_CAPS GST_VIDEO_CAPS_MAKE("{ RGB, RGBx, BGRx, I420, NV12 }") GST_NVFP4_PLAIN_FRAMES
#define GST_NVFP4_PLAIN_FRAMES ", pixel-aspect-ratio = (fraction) 1/1, interlace-mode = (string) progressive"

/* What can be made, and what is best where downstream leaves a choice. */
typedef struct {
    int size_multiple, max_size;
    int width, height;
    int fps_n, fps_d;          /* above 0 */
    gboolean no_rate;          /* a rate of 0/1 is better still */
    const char *why_not_still; /* if a rate of 0/1 is impossible, a clause that says why */
} GstNvfp4Wish;

GstNvfp4Wish gst_nvfp4_wish_of_model(const Nvfp4Description *model);
/* Wishes for the possible size that is nearest to this one. */
void gst_nvfp4_wish_set_size(GstNvfp4Wish *wish, int width, int height);

/* Returns fixed caps for the first of downstream's choices that can be made, or says what is wrong with the nearest. */
GstCaps *gst_nvfp4_caps_choose(GstPad *pad, const GstNvfp4Wish *wish, GstVideoInfo *info, GError **error);
/* Whether downstream's first choice leaves the size or the rate to us. */
gboolean gst_nvfp4_caps_are_open(GstPad *pad);

Nvfp4Format gst_nvfp4_caps_get_format(const GstVideoInfo *info);
