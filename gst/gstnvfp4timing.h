/* Carries the timestamps of a control's frames over to the frames that are made from them.
 *
 * Where the control's time is missing or goes back, as after a flush, the frame follows on from the one before, and
 * later ones keep their distance from it. */
#pragma once

#include "gstnvfp4input.h"
#include "gstnvfp4video.h"

typedef struct GstNvfp4Timing GstNvfp4Timing;

/* `frame_duration` is for frames that have no time of their own. */
GstNvfp4Timing *gst_nvfp4_timing_new(GstClockTime frame_duration);
void gst_nvfp4_timing_free(GstNvfp4Timing *self);

void gst_nvfp4_timing_push(GstNvfp4Timing *self, const GstNvfp4Sample *sample);
/* Returns the oldest stamp, to be freed with g_free(), or NULL. */
GstNvfp4Stamp *gst_nvfp4_timing_pop(GstNvfp4Timing *self);
/* Forgets the stamps of frames that will not be made. */
void gst_nvfp4_timing_discard(GstNvfp4Timing *self);
