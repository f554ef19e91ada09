#include "feeder.h"

static gboolean answer_as_live(GstPad *pad, GstObject *parent, GstQuery *query)
{
    if (GST_QUERY_TYPE(query) != GST_QUERY_LATENCY)
        return gst_pad_query_default(pad, parent, query);
    gst_query_set_latency(query, TRUE, 0, GST_CLOCK_TIME_NONE);
    return TRUE;
}

GstPad *feeder_new(Run *run, const char *pad, gboolean live)
{
    GstPad *feeder = gst_object_ref_sink(gst_pad_new("feeder", GST_PAD_SRC));
    g_autoptr(GstPad) input = gst_element_request_pad_simple(run->gen, pad);

    if (live)
        gst_pad_set_query_function(feeder, answer_as_live);
    g_assert_true(gst_pad_set_active(feeder, TRUE));
    g_assert_cmpint(gst_pad_link(feeder, input), ==, GST_PAD_LINK_OK);
    g_test_queue_unref(feeder);
    return feeder;
}

static void send_segment(GstPad *feeder)
{
    GstSegment segment;

    gst_segment_init(&segment, gst_pad_has_current_caps(feeder) ? GST_FORMAT_TIME : GST_FORMAT_BYTES);
    g_assert_true(gst_pad_push_event(feeder, gst_event_new_segment(&segment)));
}

void feeder_set_caps(GstPad *feeder, const char *caps)
{
    g_autoptr(GstCaps) parsed = gst_caps_from_string(caps);

    g_assert_true(gst_pad_push_event(feeder, gst_event_new_caps(parsed)));
}

void feeder_start(GstPad *feeder, const char *caps)
{
    g_autofree char *stream_id = g_uuid_string_random();

    g_assert_true(gst_pad_push_event(feeder, gst_event_new_stream_start(stream_id)));
    if (caps)
        feeder_set_caps(feeder, caps);
    send_segment(feeder);
}

GstFlowReturn feeder_push_frame(GstPad *feeder, guint number, guint index)
{
    g_autoptr(GstCaps) caps = gst_pad_get_current_caps(feeder);
    GstVideoInfo info;

    g_assert_true(gst_video_info_from_caps(&info, caps));
    GstBuffer *frame = gst_buffer_new_allocate(NULL, info.size, NULL);
    gst_buffer_memset(frame, 0, (guint8)(255 - 37 * number), info.size);
    GST_BUFFER_PTS(frame) = index * GST_SECOND / 24;
    GST_BUFFER_DURATION(frame) = (index + 1) * GST_SECOND / 24 - GST_BUFFER_PTS(frame);
    return gst_pad_push(feeder, frame);
}

GstFlowReturn feeder_push_text(GstPad *feeder, const char *text, GstClockTime pts, GstClockTime duration)
{
    GstBuffer *buffer = gst_buffer_new_memdup(text, strlen(text));

    GST_BUFFER_PTS(buffer) = pts;
    GST_BUFFER_DURATION(buffer) = duration;
    return gst_pad_push(feeder, buffer);
}

void feeder_flush(GstPad *feeder)
{
    g_assert_true(gst_pad_push_event(feeder, gst_event_new_flush_start()));
    g_assert_true(gst_pad_push_event(feeder, gst_event_new_flush_stop(TRUE)));
    send_segment(feeder);
}

void feeder_end(GstPad *feeder)
{
    g_assert_true(gst_pad_push_event(feeder, gst_event_new_eos()));
}
