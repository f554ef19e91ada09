#include "gstnvfp4input.h"

#include "gstnvfp4graph.h"
#include "gstnvfp4memory.h"
#include "gstnvfp4messages.h"

typedef struct {
    GstNvfp4Monitor *monitor;
    guint capacity;

    /* Under the monitor's lock. */
    GQueue queue;
    guint window; /* how many of a live source's buffers to keep; 0 holds it back like any other */
    guint flushes;
    gboolean active, flushing, ended, closed, live, linked, was_linked;

    /* Under the stream lock. */
    GstSegment segment;
    GstVideoOrientationMethod orientation;
    gboolean liveness_known;
} GstNvfp4InputPrivate;

G_DEFINE_TYPE_WITH_PRIVATE(GstNvfp4Input, gst_nvfp4_input, GST_TYPE_PAD)

static GstNvfp4InputPrivate *private_of(gpointer pad)
{
    return gst_nvfp4_input_get_instance_private(GST_NVFP4_INPUT(pad));
}

static GstNvfp4InputPrivate *lock(gpointer pad)
{
    GstNvfp4InputPrivate *self = private_of(pad);

    gst_nvfp4_monitor_lock(self->monitor);
    return self;
}

void gst_nvfp4_sample_free(GstNvfp4Sample *sample)
{
    gst_clear_buffer(&sample->buffer);
    gst_clear_caps(&sample->caps);
    g_free(sample);
}

GstClockTime gst_nvfp4_sample_get_running_time(const GstNvfp4Sample *sample)
{
    if (sample->segment.format != GST_FORMAT_TIME)
        return GST_CLOCK_TIME_NONE;
    return gst_segment_to_running_time(&sample->segment, GST_FORMAT_TIME, GST_BUFFER_PTS(sample->buffer));
}

/* Frees outside the lock, because a buffer's pool may run other elements' code. */
static void trim_and_unlock(GstNvfp4InputPrivate *self, guint newest)
{
    GQueue dropped = G_QUEUE_INIT;

    while (self->queue.length > newest)
        g_queue_push_tail_link(&dropped, g_queue_pop_head_link(&self->queue));
    gst_nvfp4_monitor_signal_and_unlock(self->monitor);
    g_queue_clear_full(&dropped, (GDestroyNotify)gst_nvfp4_sample_free);
}

/* The worker's side */

void gst_nvfp4_input_keep_newest(GstNvfp4Input *input, guint count)
{
    GstNvfp4InputPrivate *self = lock(input);

    self->window = count;
    gst_nvfp4_monitor_signal_and_unlock(self->monitor);
}

void gst_nvfp4_input_close(GstNvfp4Input *input)
{
    GstNvfp4InputPrivate *self = lock(input);

    self->closed = TRUE;
    trim_and_unlock(self, 0);
}

static gboolean has_ended(const GstNvfp4InputPrivate *self)
{
    return self->ended || self->closed || !self->active;
}

/* An element's inputs all have the same monitor. */
static gboolean wait_for_one_of(gpointer const *inputs, guint input_count, guint count, GCancellable *cancellable,
                                GError **error)
{
    GstNvfp4Monitor *monitor = lock(inputs[0])->monitor;
    gint64 deadline = GST_NVFP4_NO_DEADLINE;
    gboolean in_time = TRUE;
    GstPad *unlinked;

    do {
        gboolean ready = FALSE;
        unlinked = NULL;
        for (guint i = 0; i < input_count; i++) {
            const GstNvfp4InputPrivate *self = private_of(inputs[i]);
            ready |= self->queue.length >= count || has_ended(self);
            unlinked = self->linked ? unlinked : inputs[i];
        }
        if (ready)
            break;
        deadline = unlinked ? MIN(deadline, g_get_monotonic_time() + GST_NVFP4_LINK_PATIENCE) : GST_NVFP4_NO_DEADLINE;
        in_time = gst_nvfp4_monitor_wait(monitor, cancellable, deadline);
    } while (in_time);
    gst_nvfp4_monitor_unlock(monitor);

    if (g_cancellable_set_error_if_cancelled(cancellable, error))
        return FALSE;
    if (!in_time && unlinked)
        g_set_error(error, GST_STREAM_ERROR, GST_STREAM_ERROR_FAILED,
                    "The %s pad is not linked, so nothing can arrive on it. Link it or release it.",
                    GST_PAD_NAME(unlinked));
    return in_time;
}

gboolean gst_nvfp4_input_wait(GstNvfp4Input *input, guint count, GCancellable *cancellable, GError **error)
{
    return wait_for_one_of(&(gpointer){input}, 1, count, cancellable, error);
}

gboolean gst_nvfp4_input_wait_for_any(const GPtrArray *inputs, GCancellable *cancellable, GError **error)
{
    return wait_for_one_of(inputs->pdata, inputs->len, 1, cancellable, error);
}

gboolean gst_nvfp4_input_wait_for_restart(GstNvfp4Input *input, GCancellable *cancellable, GError **error)
{
    GstNvfp4InputPrivate *self = lock(input);

    while (self->active && has_ended(self) && gst_nvfp4_monitor_wait(self->monitor, cancellable, GST_NVFP4_NO_DEADLINE))
        ;
    gst_nvfp4_monitor_unlock(self->monitor);
    return !g_cancellable_set_error_if_cancelled(cancellable, error);
}

GstNvfp4Sample *gst_nvfp4_input_pop(GstNvfp4Input *input)
{
    GstNvfp4InputPrivate *self = lock(input);
    GstNvfp4Sample *sample = g_queue_pop_head(&self->queue);

    gst_nvfp4_monitor_signal_and_unlock(self->monitor);
    return sample;
}

GQueue gst_nvfp4_input_pop_all(GstNvfp4Input *input)
{
    GstNvfp4InputPrivate *self = lock(input);
    GQueue samples = self->queue;

    g_queue_init(&self->queue);
    gst_nvfp4_monitor_signal_and_unlock(self->monitor);
    return samples;
}

GstNvfp4InputState gst_nvfp4_input_get_state(GstNvfp4Input *input)
{
    GstNvfp4InputPrivate *self = lock(input);
    GstNvfp4InputState state = {
        .queued = self->queue.length,
        .flushes = self->flushes,
        .ended = has_ended(self),
        .live = self->live,
        .released = !self->active,
        .was_linked = self->was_linked,
    };

    gst_nvfp4_monitor_unlock(self->monitor);
    return state;
}

guint gst_nvfp4_input_get_number(GstNvfp4Input *input)
{
    const char *underscore = strchr(GST_PAD_NAME(input), '_');

    return underscore ? (guint)g_ascii_strtoull(underscore + 1, NULL, 10) : 0;
}

static GstNvfp4Sample *copy_sample(const GstNvfp4Sample *sample)
{
    gst_buffer_ref(sample->buffer);
    if (sample->caps)
        gst_caps_ref(sample->caps);
    return g_memdup2(sample, sizeof *sample);
}

GstNvfp4Sample *gst_nvfp4_input_peek(GstNvfp4Input *input, GCancellable *cancellable, GError **error)
{
    GstNvfp4Sample *sample = NULL;
    gboolean ended = FALSE;

    /* A flush may empty the queue as soon as the wait is over. */
    while (!sample && !ended && gst_nvfp4_input_wait(input, 1, cancellable, error)) {
        GstNvfp4InputPrivate *self = lock(input);
        sample = self->queue.head ? copy_sample(self->queue.head->data) : NULL;
        ended = has_ended(self);
        gst_nvfp4_monitor_unlock(self->monitor);
    }
    return sample;
}

GstNvfp4Sample *gst_nvfp4_input_pull(GstNvfp4Input *input, GCancellable *cancellable, GError **error)
{
    GstNvfp4Sample *sample = NULL;
    gboolean ended = FALSE;

    while (!sample && !ended && gst_nvfp4_input_wait(input, 1, cancellable, error)) {
        ended = gst_nvfp4_input_get_state(input).ended;
        sample = gst_nvfp4_input_pop(input);
    }
    return sample;
}

/* Upstream's side */

static gboolean is_leaky(const GstNvfp4InputPrivate *self)
{
    return self->live && self->window > 0;
}

static GstFlowReturn wait_for_room(GstPad *pad, gboolean *leaky)
{
    GstNvfp4InputPrivate *self = private_of(pad);
    gboolean live = self->liveness_known ? self->live : gst_nvfp4_source_is_live(pad);

    self->liveness_known = TRUE;
    lock(pad);
    self->live = live;
    while (!self->flushing && !self->closed && !is_leaky(self) && self->queue.length >= self->capacity)
        gst_nvfp4_monitor_wait(self->monitor, NULL, GST_NVFP4_NO_DEADLINE);
    GstFlowReturn flow = self->flushing ? GST_FLOW_FLUSHING : self->closed ? GST_FLOW_EOS : GST_FLOW_OK;
    *leaky = is_leaky(self);
    gst_nvfp4_monitor_unlock(self->monitor);
    return flow;
}

static GstFlowReturn gst_nvfp4_input_chain(GstPad *pad, GstObject *parent, GstBuffer *owned_buffer)
{
    GstNvfp4InputPrivate *self = private_of(pad);
    g_autoptr(GstBuffer) buffer = owned_buffer;
    g_autoptr(GError) error = NULL;
    gboolean leaky;

    GstFlowReturn flow = wait_for_room(pad, &leaky);
    if (flow == GST_FLOW_EOS && gst_nvfp4_is_behind_tee(pad))
        return GST_FLOW_OK;
    if (flow != GST_FLOW_OK)
        return flow;

    g_autoptr(GstNvfp4Sample) sample = g_new(GstNvfp4Sample, 1);
    *sample = (GstNvfp4Sample){
        /* A camera has few buffers, and stops if we keep a clip's worth of them. */
        .buffer = leaky ? gst_nvfp4_buffer_copy_frame(buffer, &error) : g_steal_pointer(&buffer),
        .caps = gst_pad_get_current_caps(pad),
        .segment = self->segment,
        .orientation = self->orientation,
        .arrival = g_get_monotonic_time(),
    };
    if (!sample->buffer) {
        if (parent)
            gst_nvfp4_post_error(GST_ELEMENT(parent), error);
        return GST_FLOW_ERROR;
    }

    lock(pad);
    sample->flushes = self->flushes;
    if (!self->flushing && !self->closed)
        g_queue_push_tail(&self->queue, g_steal_pointer(&sample));
    trim_and_unlock(self, leaky ? self->window : G_MAXUINT);
    return GST_FLOW_OK;
}

static void set_ended(GstPad *pad, gboolean ended)
{
    GstNvfp4InputPrivate *self = lock(pad);

    self->ended = ended;
    gst_nvfp4_monitor_signal_and_unlock(self->monitor);
}

static void set_flushing(GstPad *pad, gboolean flushing)
{
    GstNvfp4InputPrivate *self = lock(pad);

    self->flushing = flushing;
    self->flushes += flushing;
    self->ended = FALSE;
    trim_and_unlock(self, 0);
}

static gboolean gst_nvfp4_input_event(GstPad *pad, G_GNUC_UNUSED GstObject *parent, GstEvent *owned_event)
{
    GstNvfp4InputPrivate *self = private_of(pad);
    g_autoptr(GstEvent) event = owned_event;
    GstTagList *tags;

    switch (GST_EVENT_TYPE(event)) {
    case GST_EVENT_STREAM_START:
        self->orientation = GST_VIDEO_ORIENTATION_IDENTITY;
        self->liveness_known = FALSE;
        set_ended(pad, FALSE);
        break;
    case GST_EVENT_SEGMENT:
        gst_event_copy_segment(event, &self->segment);
        break;
    case GST_EVENT_TAG:
        gst_event_parse_tag(event, &tags);
        gst_video_orientation_from_tag(tags, &self->orientation);
        break;
    case GST_EVENT_EOS:
        set_ended(pad, TRUE);
        break;
    case GST_EVENT_FLUSH_START:
    case GST_EVENT_FLUSH_STOP:
        set_flushing(pad, GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_START);
        break;
    default:
        break;
    }
    return TRUE;
}

static gboolean gst_nvfp4_input_query(GstPad *pad, GstObject *parent, GstQuery *query)
{
    switch (GST_QUERY_TYPE(query)) {
    case GST_QUERY_CAPS:
    case GST_QUERY_ACCEPT_CAPS:
        return gst_pad_query_default(pad, parent, query);
    case GST_QUERY_ALLOCATION:
        gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, NULL);
        return TRUE;
    default:
        return FALSE;
    }
}

static void set_linked(GstPad *pad, gboolean linked)
{
    GstNvfp4InputPrivate *self = lock(pad);

    self->linked = linked;
    self->was_linked = TRUE;
    gst_nvfp4_monitor_signal_and_unlock(self->monitor);
}

static GstPadLinkReturn gst_nvfp4_input_link(GstPad *pad, G_GNUC_UNUSED GstObject *parent, G_GNUC_UNUSED GstPad *peer)
{
    set_linked(pad, TRUE);
    return GST_PAD_LINK_OK;
}

static void gst_nvfp4_input_unlink(GstPad *pad, G_GNUC_UNUSED GstObject *parent)
{
    set_linked(pad, FALSE);
}

static gboolean gst_nvfp4_input_activate_mode(GstPad *pad, G_GNUC_UNUSED GstObject *parent, GstPadMode mode,
                                              gboolean active)
{
    if (mode != GST_PAD_MODE_PUSH)
        return FALSE;

    GstNvfp4InputPrivate *self = lock(pad);
    self->active = active;
    self->flushing = !active;
    if (active) {
        self->window = 0;
        self->ended = self->closed = self->live = self->liveness_known = FALSE;
        self->orientation = GST_VIDEO_ORIENTATION_IDENTITY;
        gst_segment_init(&self->segment, GST_FORMAT_UNDEFINED);
    }
    trim_and_unlock(self, 0);
    return TRUE;
}

static void gst_nvfp4_input_finalize(GObject *object)
{
    g_clear_pointer(&private_of(object)->monitor, gst_nvfp4_monitor_unref);

    G_OBJECT_CLASS(gst_nvfp4_input_parent_class)->finalize(object);
}

static void gst_nvfp4_input_class_init(GstNvfp4InputClass *klass)
{
    G_OBJECT_CLASS(klass)->finalize = gst_nvfp4_input_finalize;
}

static void gst_nvfp4_input_init(G_GNUC_UNUSED GstNvfp4Input *input)
{
}

GstNvfp4Input *gst_nvfp4_input_new(GstPadTemplate *template, const char *name, GstNvfp4Monitor *monitor, guint capacity)
{
    GType type = GST_PAD_TEMPLATE_GTYPE(template);
    GstPad *pad = g_object_new(type == G_TYPE_NONE ? GST_TYPE_NVFP4_INPUT : type, "name", name, "direction",
                               GST_PAD_SINK, "template", template, NULL);

    private_of(pad)->monitor = gst_nvfp4_monitor_ref(monitor);
    private_of(pad)->capacity = capacity;
    gst_pad_set_activatemode_function(pad, gst_nvfp4_input_activate_mode);
    gst_pad_set_chain_function(pad, gst_nvfp4_input_chain);
    gst_pad_set_event_function(pad, gst_nvfp4_input_event);
    gst_pad_set_query_function(pad, gst_nvfp4_input_query);
    gst_pad_set_link_function(pad, gst_nvfp4_input_link);
    gst_pad_set_unlink_function(pad, gst_nvfp4_input_unlink);
    GST_PAD_SET_ACCEPT_TEMPLATE(pad);
    return GST_NVFP4_INPUT(pad);
}
