#include "gstnvfp4times.h"

void gst_nvfp4_times_init(GstNvfp4Times *self)
{
    *self = (GstNvfp4Times){.duration = {GST_CLOCK_TIME_NONE, GST_BUFFER_OFFSET_NONE}, .latency = GST_CLOCK_TIME_NONE};
}

void gst_nvfp4_times_pass(GstNvfp4Times *self, GstBuffer *buffer)
{
    GstClockTime duration = GST_BUFFER_DURATION_IS_VALID(buffer) ? GST_BUFFER_DURATION(buffer) : 0;

    if (GST_BUFFER_PTS_IS_VALID(buffer))
        self->position.time = GST_BUFFER_PTS(buffer) + duration;
    self->position.units = GST_BUFFER_OFFSET_END(buffer);
}

/* Returns -1 if it is unknown. */
static gint64 measure(const GstNvfp4Extent *extent, GstFormat format)
{
    if (format == GST_FORMAT_TIME)
        return (gint64)extent->time;
    return format == GST_FORMAT_DEFAULT ? (gint64)extent->units : -1;
}

gboolean gst_nvfp4_times_answer(const GstNvfp4Times *self, GstQuery *query)
{
    gboolean live = GST_CLOCK_TIME_IS_VALID(self->latency);
    GstFormat format;

    switch (GST_QUERY_TYPE(query)) {
    case GST_QUERY_POSITION:
        gst_query_parse_position(query, &format, NULL);
        gst_query_set_position(query, format, measure(&self->position, format));
        return measure(&self->position, format) != -1;
    case GST_QUERY_DURATION:
        gst_query_parse_duration(query, &format, NULL);
        gst_query_set_duration(query, format, measure(&self->duration, format));
        return measure(&self->duration, format) != -1;
    case GST_QUERY_SEEKING:
        gst_query_parse_seeking(query, &format, NULL, NULL, NULL);
        gst_query_set_seeking(query, format, FALSE, -1, -1);
        return TRUE;
    case GST_QUERY_LATENCY:
        /* With a maximum, the pipeline would ask for queues. */
        gst_query_set_latency(query, live, live ? self->latency : 0, GST_CLOCK_TIME_NONE);
        return TRUE;
    default:
        return FALSE;
    }
}
