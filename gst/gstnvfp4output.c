#include "gstnvfp4output.h"

#include "gstnvfp4graph.h"
#include "gstnvfp4messages.h"
#include "gstnvfp4times.h"

struct _GstNvfp4Output {
    GstPad parent;

    GstNvfp4Monitor *monitor;
    guint capacity;
    GstNvfp4RefusedFunc refused;

    /* Under the monitor's lock. */
    GQueue queue;     /* buffers, events and queries */
    GstQuery *answer; /* the last query that was sent */
    gboolean sending; /* the task holds an item */
    gboolean active, flushing;
    gboolean stalled; /* downstream is flushing of its own accord, as it does on its way to READY */
    gboolean ended;   /* EOS has been queued, or the pad is inactive */
    guint32 eos_seqnum;
    GstNvfp4Times times;

    /* Under the stream lock. */
    GstSegment segment;
    gboolean segment_lost;
    gboolean discont;
};

G_DEFINE_TYPE(GstNvfp4Output, gst_nvfp4_output, GST_TYPE_PAD)

static void lock(GstNvfp4Output *self)
{
    gst_nvfp4_monitor_lock(self->monitor);
}

static void unlock(GstNvfp4Output *self)
{
    gst_nvfp4_monitor_unlock(self->monitor);
}

static gboolean is_active(GstNvfp4Output *self)
{
    lock(self);
    gboolean active = self->active;
    unlock(self);
    return active;
}

static void signal_and_unlock(GstNvfp4Output *self)
{
    gst_nvfp4_monitor_signal_and_unlock(self->monitor);
}

/* The worker's side */

static void queue_item(GstNvfp4Output *self, GstMiniObject *item)
{
    lock(self);
    if (!self->ended)
        g_queue_push_tail(&self->queue, g_steal_pointer(&item));
    signal_and_unlock(self);
    gst_clear_mini_object(&item);
}

void gst_nvfp4_output_queue_event(GstNvfp4Output *self, GstEvent *event)
{
    queue_item(self, GST_MINI_OBJECT(event));
}

void gst_nvfp4_output_queue_start(GstNvfp4Output *self, guint group_id)
{
    /* Not gst_pad_create_stream_id(), which allows an element one sink pad at most. */
    g_autofree char *stream_id = g_uuid_string_random();
    GstEvent *start = gst_event_new_stream_start(stream_id);

    gst_event_set_group_id(start, group_id);
    gst_nvfp4_output_queue_event(self, start);
}

void gst_nvfp4_output_queue_buffer(GstNvfp4Output *self, GstBuffer *buffer)
{
    queue_item(self, GST_MINI_OBJECT(buffer));
}

void gst_nvfp4_output_queue_newest(GstNvfp4Output *self, GstBuffer *buffer)
{
    lock(self);
    GstBuffer *stale = GST_IS_BUFFER(g_queue_peek_tail(&self->queue)) ? g_queue_pop_tail(&self->queue) : NULL;
    unlock(self);
    gst_clear_buffer(&stale);
    gst_nvfp4_output_queue_buffer(self, buffer);
}

static void queue_eos_locked(GstNvfp4Output *self)
{
    GstEvent *eos = gst_event_new_eos();

    if (self->eos_seqnum != GST_SEQNUM_INVALID)
        gst_event_set_seqnum(eos, self->eos_seqnum);
    g_queue_push_tail(&self->queue, eos);
    self->ended = TRUE;
    self->stalled = FALSE;
}

void gst_nvfp4_output_queue_eos(GstNvfp4Output *self)
{
    lock(self);
    if (!self->ended)
        queue_eos_locked(self);
    signal_and_unlock(self);
}

void gst_nvfp4_output_fail(GstNvfp4Output *self, const GError *error)
{
    g_autoptr(GstElement) element = gst_pad_get_parent_element(GST_PAD(self));

    if (!element)
        return;
    self->refused(element, self, GST_NVFP4_FLOW_FAILED);
    gst_nvfp4_post_error(element, error);
}

gboolean gst_nvfp4_output_wait_for_fewer_than(GstNvfp4Output *self, guint items, GCancellable *cancellable,
                                              GError **error)
{
    lock(self);
    while (self->queue.length + self->sending >= items && !g_cancellable_is_cancelled(cancellable))
        gst_nvfp4_monitor_wait(self->monitor, NULL, GST_NVFP4_NO_DEADLINE);
    unlock(self);
    return !g_cancellable_set_error_if_cancelled(cancellable, error);
}

gboolean gst_nvfp4_output_wait_for_room(GstNvfp4Output *self, GCancellable *cancellable, GError **error)
{
    return gst_nvfp4_output_wait_for_fewer_than(self, self->capacity, cancellable, error);
}

gboolean gst_nvfp4_output_wait_for_link(GstNvfp4Output *self, GCancellable *cancellable, GError **error)
{
    /* An application that links late blocks the pad, which holds stream-start until the link is made. */
    if (!gst_nvfp4_output_wait_for_fewer_than(self, 1, cancellable, error))
        return FALSE;
    /* The first push would tell us too, but only after all the denoising. */
    if (gst_pad_is_linked(GST_PAD(self)) || !is_active(self))
        return TRUE;
    g_set_error(error, GST_STREAM_ERROR, GST_STREAM_ERROR_FAILED,
                "The %s pad is not linked, so what it carries has nowhere to go.", GST_PAD_NAME(self));
    return FALSE;
}

GstQuery *gst_nvfp4_output_ask(GstNvfp4Output *self, GstQuery *query, GCancellable *cancellable, GError **error)
{
    queue_item(self, GST_MINI_OBJECT(query));

    lock(self);
    while (!self->answer && !g_cancellable_is_cancelled(cancellable))
        gst_nvfp4_monitor_wait(self->monitor, NULL, GST_NVFP4_NO_DEADLINE);
    GstQuery *answer = g_steal_pointer(&self->answer);
    unlock(self);

    if (!answer)
        g_cancellable_set_error_if_cancelled(cancellable, error);
    return answer;
}

void gst_nvfp4_output_set_duration(GstNvfp4Output *self, GstClockTime time, guint64 units)
{
    lock(self);
    self->times.duration = (GstNvfp4Extent){time, units};
    unlock(self);
}

void gst_nvfp4_output_set_latency(GstNvfp4Output *self, GstClockTime latency)
{
    lock(self);
    self->times.latency = latency;
    unlock(self);
}

void gst_nvfp4_output_set_eos_seqnum(GstNvfp4Output *self, guint32 seqnum)
{
    lock(self);
    self->eos_seqnum = seqnum;
    unlock(self);
}

/* The task's side */

static GstFlowReturn send_buffer(GstNvfp4Output *self, GstBuffer *buffer)
{
    lock(self);
    gst_nvfp4_times_pass(&self->times, buffer);
    unlock(self);

    if (self->discont)
        GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_DISCONT);
    self->discont = FALSE;
    return gst_pad_push(GST_PAD(self), buffer);
}

static GstFlowReturn send_event(GstNvfp4Output *self, GstEvent *event)
{
    if (GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT)
        gst_event_copy_segment(event, &self->segment);

    gboolean sent = gst_pad_push_event(GST_PAD(self), gst_event_ref(event));
    GST_OBJECT_LOCK(self);
    gboolean flushing = GST_PAD_IS_FLUSHING(self);
    GST_OBJECT_UNLOCK(self);
    if (sent || !flushing || GST_EVENT_TYPE(event) == GST_EVENT_EOS) {
        gst_event_unref(event);
        return GST_FLOW_OK;
    }

    /* A flushing pad does not store sticky events, and the stream cannot do without them. */
    lock(self);
    g_queue_push_head(&self->queue, event);
    unlock(self);
    return GST_FLOW_FLUSHING;
}

static GstFlowReturn send_query(GstNvfp4Output *self, GstQuery *query)
{
    gst_pad_peer_query(GST_PAD(self), query);

    lock(self);
    GstQuery *uncollected = self->answer;
    self->answer = query;
    unlock(self);
    gst_clear_query(&uncollected);
    return GST_FLOW_OK;
}

static GstFlowReturn send_item(GstNvfp4Output *self, GstMiniObject *item)
{
    if (self->segment_lost && self->segment.format != GST_FORMAT_UNDEFINED)
        gst_pad_push_event(GST_PAD(self), gst_event_new_segment(&self->segment));
    self->segment_lost = FALSE;

    if (GST_IS_BUFFER(item))
        return send_buffer(self, GST_BUFFER(item));
    return GST_IS_EVENT(item) ? send_event(self, GST_EVENT(item)) : send_query(self, GST_QUERY(item));
}

/* Unrefs outside the lock, because a buffer's pool may run other elements' code. */
static void drop_queue(GstNvfp4Output *self)
{
    lock(self);
    GQueue dropped = self->queue;
    GstQuery *uncollected = g_steal_pointer(&self->answer);
    g_queue_init(&self->queue);
    self->ended = TRUE;
    signal_and_unlock(self);

    g_queue_clear_full(&dropped, (GDestroyNotify)gst_mini_object_unref);
    gst_clear_query(&uncollected);
}

static void give_up(GstNvfp4Output *self, GstFlowReturn flow)
{
    g_autoptr(GstElement) element = gst_pad_get_parent_element(GST_PAD(self));

    if (!element || !is_active(self))
        return;
    GST_DEBUG_OBJECT(self, "downstream returned %s", gst_flow_get_name(flow));
    self->refused(element, self, flow);
    if (flow != GST_FLOW_EOS)
        GST_ELEMENT_FLOW_ERROR(element, flow);

    drop_queue(self);
    lock(self);
    queue_eos_locked(self);
    unlock(self);
}

/* An element stops its source pads before its sink pads. In between it refuses events, which reaches us as an error. */
static gboolean is_part_of_a_stop(GstNvfp4Output *self, GstFlowReturn flow)
{
    g_autoptr(GstElement) element = flow < GST_FLOW_EOS ? gst_pad_get_parent_element(GST_PAD(self)) : NULL;

    return element && gst_nvfp4_is_stopping(element);
}

static void gst_nvfp4_output_loop(gpointer user_data)
{
    GstNvfp4Output *self = user_data;

    lock(self);
    while (!self->flushing && (self->stalled || g_queue_is_empty(&self->queue)))
        gst_nvfp4_monitor_wait(self->monitor, NULL, GST_NVFP4_NO_DEADLINE);
    GstMiniObject *item = self->flushing ? NULL : g_queue_pop_head(&self->queue);
    self->sending = item != NULL;
    unlock(self);

    if (!item) {
        gst_pad_pause_task(GST_PAD(self));
        return;
    }

    GstFlowReturn flow = send_item(self, item);
    if (is_part_of_a_stop(self, flow))
        flow = GST_FLOW_FLUSHING;
    if (flow == GST_FLOW_FLUSHING)
        self->segment_lost = self->discont = TRUE;
    else if (flow < GST_FLOW_OK)
        give_up(self, flow);

    lock(self);
    self->sending = FALSE;
    self->stalled = flow == GST_FLOW_FLUSHING && !self->ended;
    signal_and_unlock(self);
}

/* Flushing. The queue is kept: its frames have not entered the stream yet, and cannot be made again. */

static void start_flushing(GstNvfp4Output *self)
{
    lock(self);
    self->flushing = TRUE;
    signal_and_unlock(self);
}

/* Call it with the stream lock held. Another thread may be deactivating the pad, so this never makes a new task. */
static gboolean stop_flushing(GstNvfp4Output *self, gboolean reset_time)
{
    lock(self);
    self->flushing = !self->active;
    self->stalled = FALSE;
    self->segment_lost = self->discont = TRUE;
    if (reset_time) {
        self->segment.start = self->segment.time = self->segment.position = self->times.position.time;
        self->segment.base = 0;
    }
    /* The flush has wiped an EOS that was already sent. */
    if (self->active && self->ended && g_queue_is_empty(&self->queue))
        queue_eos_locked(self);
    unlock(self);

    GST_OBJECT_LOCK(self);
    gboolean resumed = GST_PAD_TASK(self) && gst_task_resume(GST_PAD_TASK(self));
    GST_OBJECT_UNLOCK(self);
    return resumed;
}

gboolean gst_nvfp4_output_flush(GstNvfp4Output *self, GstEvent *event)
{
    GstPad *pad = GST_PAD(self);
    gboolean is_start = GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_START;
    gboolean reset_time;

    lock(self);
    gboolean flushing = self->flushing;
    unlock(self);

    /* Unless it is flushing, the task never gives up the stream lock. */
    if (!is_active(self) || !(is_start || flushing)) {
        gst_event_unref(event);
        return FALSE;
    }
    if (is_start) {
        start_flushing(self);
        return gst_pad_push_event(pad, event);
    }

    gst_event_parse_flush_stop(event, &reset_time);
    GST_PAD_STREAM_LOCK(pad);
    gboolean sent = gst_pad_push_event(pad, event);
    gboolean restarted = stop_flushing(self, reset_time);
    GST_PAD_STREAM_UNLOCK(pad);
    return sent && restarted;
}

/* Pad functions */

static gboolean gst_nvfp4_output_event(GstPad *pad, G_GNUC_UNUSED GstObject *parent, GstEvent *owned_event)
{
    GstNvfp4Output *self = GST_NVFP4_OUTPUT(pad);
    g_autoptr(GstEvent) event = owned_event;
    gboolean reset_time;

    switch (GST_EVENT_TYPE(event)) {
    case GST_EVENT_FLUSH_START:
        start_flushing(self);
        return TRUE;
    case GST_EVENT_FLUSH_STOP:
        gst_event_parse_flush_stop(event, &reset_time);
        return stop_flushing(self, reset_time);
    case GST_EVENT_RECONFIGURE: /* the worker sees the pad's flag */
    case GST_EVENT_LATENCY:
    case GST_EVENT_QOS:
        return TRUE;
    default:
        return FALSE;
    }
}

static gboolean gst_nvfp4_output_query(GstPad *pad, GstObject *parent, GstQuery *query)
{
    GstNvfp4Output *self = GST_NVFP4_OUTPUT(pad);

    if (GST_QUERY_TYPE(query) == GST_QUERY_CAPS || GST_QUERY_TYPE(query) == GST_QUERY_ACCEPT_CAPS)
        return gst_pad_query_default(pad, parent, query);

    /* No other query goes upstream, where the streams are not this one. */
    lock(self);
    gboolean answered = gst_nvfp4_times_answer(&self->times, query);
    unlock(self);
    return answered;
}

static void reset(GstNvfp4Output *self)
{
    self->eos_seqnum = GST_SEQNUM_INVALID;
    gst_nvfp4_times_init(&self->times);
    gst_segment_init(&self->segment, GST_FORMAT_UNDEFINED);
}

static void set_active(GstNvfp4Output *self, gboolean active)
{
    lock(self);
    self->active = active;
    self->flushing = !active;
    if (active) {
        reset(self);
        self->ended = self->stalled = FALSE;
        self->discont = TRUE;
    }
    signal_and_unlock(self);
    if (!active)
        drop_queue(self);
}

static gboolean stop_task(GstNvfp4Output *self)
{
    gboolean stopped = gst_pad_stop_task(GST_PAD(self));

    drop_queue(self);
    return stopped;
}

static void stop_task_of(G_GNUC_UNUSED GstElement *element, gpointer output)
{
    stop_task(output);
}

void gst_nvfp4_output_retire(GstNvfp4Output *self, GstElement *element)
{
    if (!is_active(self))
        return;
    set_active(self, FALSE);
    gst_element_call_async(element, stop_task_of, gst_object_ref(self), gst_object_unref);
}

static gboolean gst_nvfp4_output_activate_mode(GstPad *pad, G_GNUC_UNUSED GstObject *parent, GstPadMode mode,
                                               gboolean active)
{
    GstNvfp4Output *self = GST_NVFP4_OUTPUT(pad);

    if (mode != GST_PAD_MODE_PUSH)
        return FALSE;

    set_active(self, active);
    return active ? gst_pad_start_task(pad, gst_nvfp4_output_loop, self, NULL) : stop_task(self);
}

static void gst_nvfp4_output_finalize(GObject *object)
{
    g_clear_pointer(&GST_NVFP4_OUTPUT(object)->monitor, gst_nvfp4_monitor_unref);

    G_OBJECT_CLASS(gst_nvfp4_output_parent_class)->finalize(object);
}

static void gst_nvfp4_output_class_init(GstNvfp4OutputClass *klass)
{
    G_OBJECT_CLASS(klass)->finalize = gst_nvfp4_output_finalize;
}

static void gst_nvfp4_output_init(GstNvfp4Output *self)
{
    GstPad *pad = GST_PAD(self);

    reset(self);
    gst_pad_set_activatemode_function(pad, gst_nvfp4_output_activate_mode);
    gst_pad_set_event_function(pad, gst_nvfp4_output_event);
    gst_pad_set_query_function(pad, gst_nvfp4_output_query);
    gst_pad_use_fixed_caps(pad);
}

GstNvfp4Output *gst_nvfp4_output_new(GstPadTemplate *template, const char *name, GstNvfp4Monitor *monitor,
                                     guint capacity, GstNvfp4RefusedFunc refused)
{
    GstNvfp4Output *self =
        g_object_new(GST_TYPE_NVFP4_OUTPUT, "name", name, "direction", GST_PAD_SRC, "template", template, NULL);

    self->monitor = gst_nvfp4_monitor_ref(monitor);
    self->capacity = capacity;
    self->refused = refused;
    return self;
}
