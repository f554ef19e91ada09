/* Reads and writes turned or mirrored frames as if they were upright. */
#pragma once

#include <gst/video/video.h>

/* A frame of packed pixels, seen upright. The steps are in bytes. */
typedef struct {
    int width, height;
    guint8 *corner;
    gssize across, down;
} GstNvfp4Walk;

GstNvfp4Walk gst_nvfp4_walk_upright(const GstVideoFrame *frame, GstVideoOrientationMethod orientation);
/* Whether turning it upright swaps its sides. */
gboolean gst_nvfp4_is_sideways(GstVideoOrientationMethod orientation);
