/* What a source pad says when it is asked about time. The caller does the locking. */
#pragma once

#include "gstnvfp4.h"

typedef struct {
    GstClockTime time;
    guint64 units; /* in GST_FORMAT_DEFAULT, as buffer offsets are */
} GstNvfp4Extent;

typedef struct {
    GstNvfp4Extent position, duration;
    GstClockTime latency; /* none unless the pad is live */
} GstNvfp4Times;

void gst_nvfp4_times_init(GstNvfp4Times *self);
/* Moves the position to the buffer's end. */
void gst_nvfp4_times_pass(GstNvfp4Times *self, GstBuffer *buffer);
/* Answers position, duration, seeking and latency queries. Returns FALSE if the answer is unknown. */
gboolean gst_nvfp4_times_answer(const GstNvfp4Times *self, GstQuery *query);
