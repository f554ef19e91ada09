/* A source pad with a queue and a task of its own, so that the worker never blocks inside another element.
 *
 * It knows nothing of what it carries. It handles flushes and flow errors, and answers queries about time. */
#pragma once

#include "gstnvfp4monitor.h"

#define GST_TYPE_NVFP4_OUTPUT (gst_nvfp4_output_get_type())
G_DECLARE_FINAL_TYPE(GstNvfp4Output, gst_nvfp4_output, GST, NVFP4_OUTPUT, GstPad)

/* The flow with which gst_nvfp4_output_fail() refuses. */
#define GST_NVFP4_FLOW_FAILED GST_FLOW_CUSTOM_ERROR

/* Called when the pad will carry no more. The pad posts any error, and sends EOS if it was downstream that refused. */
typedef void (*GstNvfp4RefusedFunc)(GstElement *parent, GstNvfp4Output *output, GstFlowReturn flow);

GstNvfp4Output *gst_nvfp4_output_new(GstPadTemplate *template, const char *name, GstNvfp4Monitor *monitor,
                                     guint capacity, GstNvfp4RefusedFunc refused);

/* These take their argument and never wait. Whatever follows the end is dropped. */
void gst_nvfp4_output_queue_start(GstNvfp4Output *self, guint group_id);
void gst_nvfp4_output_queue_event(GstNvfp4Output *self, GstEvent *event);
void gst_nvfp4_output_queue_buffer(GstNvfp4Output *self, GstBuffer *buffer);
/* Takes the place of a buffer that is still waiting. */
void gst_nvfp4_output_queue_newest(GstNvfp4Output *self, GstBuffer *buffer);
void gst_nvfp4_output_queue_eos(GstNvfp4Output *self);
/* For a thread that cannot make what the pad carries: ends the element's run, and posts the error. */
void gst_nvfp4_output_fail(GstNvfp4Output *self, const GError *error);

/* These wait, and fail only if cancelled. */
gboolean gst_nvfp4_output_wait_for_room(GstNvfp4Output *self, GCancellable *cancellable, GError **error);
gboolean gst_nvfp4_output_wait_for_fewer_than(GstNvfp4Output *self, guint items, GCancellable *cancellable,
                                              GError **error);
/* Takes a serialized query, and returns it once downstream has seen it. */
GstQuery *gst_nvfp4_output_ask(GstNvfp4Output *self, GstQuery *query, GCancellable *cancellable, GError **error);
/* Call it after the start. It fails too if the pad is not linked once downstream has let the start through. */
gboolean gst_nvfp4_output_wait_for_link(GstNvfp4Output *self, GCancellable *cancellable, GError **error);

/* `units` is in GST_FORMAT_DEFAULT, as buffer offsets are. */
void gst_nvfp4_output_set_duration(GstNvfp4Output *self, GstClockTime time, guint64 units);
/* Makes the pad say that it is live, until it is next activated. */
void gst_nvfp4_output_set_latency(GstNvfp4Output *self, GstClockTime latency);
void gst_nvfp4_output_set_eos_seqnum(GstNvfp4Output *self, guint32 seqnum);

/* Takes a flush event and sends it downstream. */
gboolean gst_nvfp4_output_flush(GstNvfp4Output *self, GstEvent *event);
/* For a release. Unlike deactivating the pad, it does not wait for a push, which a paused sink may hold for long. */
void gst_nvfp4_output_retire(GstNvfp4Output *self, GstElement *element);
