#include "gstnvfp4timing.h"

struct GstNvfp4Timing {
    GstClockTime frame_duration;
    GQueue stamps;

    gboolean started;
    GstSegment segment;
    GstClockTimeDiff offset; /* from the control's running time to our timestamps */
    GstClockTime last_start, last_end;
};

GstNvfp4Timing *gst_nvfp4_timing_new(GstClockTime frame_duration)
{
    GstNvfp4Timing *self = g_new0(GstNvfp4Timing, 1);

    self->frame_duration = frame_duration;
    gst_segment_init(&self->segment, GST_FORMAT_TIME);
    return self;
}

void gst_nvfp4_timing_free(GstNvfp4Timing *self)
{
    gst_nvfp4_timing_discard(self);
    g_free(self);
}

/* So that both the timestamps and the running times are the control's. */
static void adopt_segment(GstNvfp4Timing *self, const GstNvfp4Sample *first, GstClockTime running_time)
{
    GstClockTime pts = GST_BUFFER_PTS(first->buffer);
    GstClockTime lead = MIN(pts - first->segment.start, running_time);

    self->segment.start = self->segment.position = pts - lead;
    self->segment.time = first->segment.time;
    self->segment.base = running_time - lead;
    self->offset = GST_CLOCK_DIFF(running_time, pts);
}

void gst_nvfp4_timing_push(GstNvfp4Timing *self, const GstNvfp4Sample *sample)
{
    GstClockTime running_time = gst_nvfp4_sample_get_running_time(sample);
    GstNvfp4Stamp stamp = {&self->segment, self->last_end, GST_BUFFER_DURATION(sample->buffer)};

    if (GST_CLOCK_TIME_IS_VALID(running_time)) {
        if (!self->started)
            adopt_segment(self, sample, running_time);
        if (GST_CLOCK_DIFF(self->last_start, running_time + self->offset) < 0)
            self->offset = GST_CLOCK_DIFF(running_time, self->last_end);
        stamp.pts = running_time + self->offset;
    } else if (!GST_CLOCK_TIME_IS_VALID(stamp.duration)) {
        stamp.duration = self->frame_duration;
    }

    self->started = TRUE;
    self->last_start = stamp.pts;
    self->last_end = stamp.pts + (GST_CLOCK_TIME_IS_VALID(stamp.duration) ? stamp.duration : self->frame_duration);
    g_queue_push_tail(&self->stamps, g_memdup2(&stamp, sizeof stamp));
}

GstNvfp4Stamp *gst_nvfp4_timing_pop(GstNvfp4Timing *self)
{
    return g_queue_pop_head(&self->stamps);
}

void gst_nvfp4_timing_discard(GstNvfp4Timing *self)
{
    g_queue_clear_full(&self->stamps, g_free);
}
