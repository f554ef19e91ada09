/* nvfp4guard screens any video with NVIDIA's classifier, and pixelates its faces.
 *
 *     gst-launch-1.0 filesrc location=in.mp4 ! decodebin ! videoconvert ! nvfp4guard ! videoconvert ! autovideosink
 *
 * It holds a window of frames until their verdict, and then sends them on with their own timestamps. */
#include "gstnvfp4guard.h"

#include "../gstnvfp4context.h"
#include "../gstnvfp4graph.h"
#include "../gstnvfp4messages.h"
#include "gstnvfp4screener.h"

typedef enum { BLOCKED_AUTO, BLOCKED_ERROR, BLOCKED_BLACK } OnBlocked;

typedef enum {
    PROP_GUARDRAIL = 1,
    PROP_WINDOW,
    PROP_SAMPLE_RATE,
    PROP_ON_BLOCKED,
    PROP_GUARD_FILTERS,
    PROP_GUARD_VISION_MODEL,
    PROP_OFFLINE,
    PROP_DEVICE,
    PROP_MEMORY_LIMIT,
    PROP_THREADS,
    N_PROPERTIES,
} Property;

/* An event that came in the middle of a window. */
typedef struct {
    GstEvent *event;
    guint frames_before;
} Waiting;

struct _GstNvfp4Guard {
    GstElement parent;
    GstPad *sink, *source;
    GCancellable *flushing;

    /* Under the object lock. */
    GValue values[N_PROPERTIES];
    GstClockTime latency;

    /* From PAUSED on, these are the streaming thread's. */
    Nvfp4Context *context;
    Nvfp4Guard *guard;
    Nvfp4Request *request;
    GstNvfp4ScreenRules rules;
    OnBlocked on_blocked;
    GstVideoInfo info;
    GstVideoOrientationMethod orientation;
    GstNvfp4Screener *screener; /* made for the first frame of new caps */
    guint held;
    GQueue events;      /* Waiting */
    GstFlowReturn flow; /* of a window that an event ended */
};

G_DEFINE_TYPE(GstNvfp4Guard, gst_nvfp4_guard, GST_TYPE_ELEMENT)
GST_ELEMENT_REGISTER_DEFINE(nvfp4guard, "nvfp4guard", GST_RANK_NONE, GST_TYPE_NVFP4_GUARD)

static GParamSpec *properties[N_PROPERTIES];

/* Reporting */

static void report_progress(Nvfp4Phase phase, gint64 done, gint64 total, double eta, gpointer element)
{
    if (phase == NVFP4_PHASE_DOWNLOAD)
        gst_nvfp4_post_progress(element, 0, &(GstNvfp4Progress){phase, done, total, eta});
}

static void report_verdict(GstNvfp4Guard *self, const GstNvfp4Verdict *verdict)
{
    GstStructure *fields = gst_structure_new_empty("nvfp4-guard");

    gst_structure_set(fields, "timestamp", G_TYPE_UINT64, GST_BUFFER_PTS(verdict->frames->pdata[0]), NULL);
    gst_structure_set(fields, "frames", G_TYPE_UINT, verdict->frames->len, NULL);
    gst_structure_set(fields, "altered", G_TYPE_UINT, verdict->altered, NULL);
    gst_structure_set(fields, "result", G_TYPE_STRING, verdict->error ? "blocked" : "altered", NULL);
    gst_structure_set(fields, "reason", G_TYPE_STRING, verdict->error ? verdict->error->message : "", NULL);
    GST_INFO_OBJECT(self, "%" GST_PTR_FORMAT, fields);
    gst_element_post_message(GST_ELEMENT(self), gst_message_new_element(GST_OBJECT(self), fields));
}

static GstFlowReturn report_failure(GstNvfp4Guard *self, const GError *error)
{
    return gst_nvfp4_post_stream_error(GST_ELEMENT(self), error, self->flushing);
}

/* Streaming */

static gboolean carries_on(GstNvfp4Guard *self)
{
    return self->on_blocked == BLOCKED_AUTO ? gst_nvfp4_source_is_live(self->sink) : self->on_blocked == BLOCKED_BLACK;
}

static void push_events(GstNvfp4Guard *self, guint frames_sent)
{
    for (Waiting *next; (next = g_queue_peek_head(&self->events)) && next->frames_before <= frames_sent;) {
        gst_pad_push_event(self->source, next->event);
        g_free(g_queue_pop_head(&self->events));
    }
}

/* Sticky events outlive a flush, so they go out before the next frame. */
static void drop_window(GstNvfp4Guard *self)
{
    for (Waiting *next; (next = g_queue_pop_head(&self->events)); g_free(next)) {
        if (GST_EVENT_IS_STICKY(next->event))
            gst_pad_store_sticky_event(self->source, next->event);
        gst_event_unref(next->event);
    }
    if (self->screener)
        gst_nvfp4_screener_discard(self->screener);
    self->held = 0;
}

static GstFlowReturn end_window(GstNvfp4Guard *self)
{
    if (!self->held)
        return GST_FLOW_OK;
    g_auto(GstNvfp4Verdict) verdict = gst_nvfp4_screener_judge(self->screener, self->flushing);
    gboolean blocked = g_error_matches(verdict.error, NVFP4_ERROR, NVFP4_ERROR_BLOCKED);
    GstFlowReturn flow = GST_FLOW_OK;

    if (blocked || (verdict.altered && !verdict.error))
        report_verdict(self, &verdict);
    if (verdict.error && !(blocked && carries_on(self)))
        flow = report_failure(self, verdict.error);
    for (guint i = 0; i < verdict.frames->len && flow == GST_FLOW_OK; i++) {
        flow = gst_pad_push(self->source, gst_buffer_ref(verdict.frames->pdata[i]));
        push_events(self, i + 1);
    }
    drop_window(self);
    return flow;
}

static gboolean ensure_screener(GstNvfp4Guard *self, GError **error)
{
    if (!self->screener)
        self->screener = gst_nvfp4_screener_new(self->guard, self->request, &self->rules, &self->info,
                                                self->orientation, self->flushing, error);
    return self->screener != NULL;
}

static GstFlowReturn gst_nvfp4_guard_chain(GstPad *pad, GstObject *parent, GstBuffer *buffer)
{
    GstNvfp4Guard *self = GST_NVFP4_GUARD(parent);
    g_autoptr(GstBuffer) frame = buffer;
    g_autoptr(GError) error = NULL;

    if (self->flow == GST_FLOW_ERROR)
        return self->flow;
    if (!gst_pad_has_current_caps(pad))
        return GST_FLOW_NOT_NEGOTIATED;
    if (!ensure_screener(self, &error) || !gst_nvfp4_screener_add(self->screener, frame, &error))
        return self->flow = report_failure(self, error);
    return self->flow = ++self->held == self->rules.window ? end_window(self) : GST_FLOW_OK;
}

/* A window takes its own length to gather, and up to as long again to screen, if the machine keeps up at all. */
static void update_latency(GstNvfp4Guard *self)
{
    const GstVideoInfo *info = &self->info;
    GstClockTime frame =
        info->fps_n ? gst_util_uint64_scale_int(GST_SECOND, info->fps_d, info->fps_n) : GST_SECOND / 25;

    GST_OBJECT_LOCK(self);
    self->latency = MIN(gst_util_uint64_scale(frame, 2 * (guint64)self->rules.window - 1, 1), G_MAXINT64 / 2);
    GST_OBJECT_UNLOCK(self);
    gst_element_post_message(GST_ELEMENT(self), gst_message_new_latency(GST_OBJECT(self)));
}

static gboolean set_caps(GstNvfp4Guard *self, GstEvent *event)
{
    GstCaps *caps;

    gst_event_parse_caps(event, &caps);
    g_clear_pointer(&self->screener, gst_nvfp4_screener_free);
    if (!gst_video_info_from_caps(&self->info, caps)) {
        gst_event_unref(event);
        return FALSE;
    }
    update_latency(self);
    return gst_pad_push_event(self->source, event);
}

/* The frames before such an event must not wait for those after it. */
static gboolean ends_window(GstEventType type)
{
    return type == GST_EVENT_CAPS || type == GST_EVENT_SEGMENT || type == GST_EVENT_STREAM_START ||
           type == GST_EVENT_EOS || type == GST_EVENT_SEGMENT_DONE || type == GST_EVENT_STREAM_GROUP_DONE ||
           type == GST_EVENT_GAP;
}

/* The networks know upright scenes only. */
static void follow_orientation(GstNvfp4Guard *self, GstEvent *event)
{
    GstVideoOrientationMethod orientation = GST_VIDEO_ORIENTATION_IDENTITY;
    GstTagList *tags;

    if (GST_EVENT_TYPE(event) == GST_EVENT_TAG) {
        gst_event_parse_tag(event, &tags);
        if (!gst_video_orientation_from_tag(tags, &orientation))
            return;
    }
    if (orientation == self->orientation)
        return;
    if (self->held)
        self->flow = end_window(self);
    g_clear_pointer(&self->screener, gst_nvfp4_screener_free);
    self->orientation = orientation;
}

static gboolean gst_nvfp4_guard_sink_event(GstPad *pad, GstObject *parent, GstEvent *event)
{
    GstNvfp4Guard *self = GST_NVFP4_GUARD(parent);
    GstEventType type = GST_EVENT_TYPE(event);

    if (type == GST_EVENT_TAG || type == GST_EVENT_STREAM_START)
        follow_orientation(self, event);
    if (type == GST_EVENT_FLUSH_START) {
        g_cancellable_cancel(self->flushing);
    } else if (type == GST_EVENT_FLUSH_STOP) {
        gboolean sent = gst_pad_push_event(self->source, event);
        g_cancellable_reset(self->flushing);
        drop_window(self);
        self->flow = GST_FLOW_OK;
        return sent;
    } else if (ends_window(type) && self->held) {
        self->flow = end_window(self);
        /* No later frame is left to carry the news upstream. */
        if (type == GST_EVENT_EOS && (self->flow == GST_FLOW_NOT_LINKED || self->flow == GST_FLOW_NOT_NEGOTIATED))
            GST_ELEMENT_FLOW_ERROR(self, self->flow);
    } else if (GST_EVENT_IS_SERIALIZED(event) && self->held) {
        g_queue_push_tail(&self->events, g_memdup2(&(Waiting){event, self->held}, sizeof(Waiting)));
        return TRUE;
    }
    return type == GST_EVENT_CAPS ? set_caps(self, event) : gst_pad_event_default(pad, parent, event);
}

static gboolean gst_nvfp4_guard_sink_query(GstPad *pad, GstObject *parent, GstQuery *query)
{
    if (GST_QUERY_TYPE(query) != GST_QUERY_ALLOCATION)
        return gst_pad_query_default(pad, parent, query);
    gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, NULL);
    return TRUE;
}

static gboolean gst_nvfp4_guard_source_query(GstPad *pad, GstObject *parent, GstQuery *query)
{
    GstNvfp4Guard *self = GST_NVFP4_GUARD(parent);
    GstClockTime least, most;
    gboolean live;

    if (!gst_pad_query_default(pad, parent, query))
        return FALSE;
    if (GST_QUERY_TYPE(query) == GST_QUERY_LATENCY) {
        GST_OBJECT_LOCK(self);
        GstClockTime own = self->latency;
        GST_OBJECT_UNLOCK(self);
        gst_query_parse_latency(query, &live, &least, &most);
        gst_query_set_latency(query, live, least + own, GST_CLOCK_TIME_IS_VALID(most) ? most + own : most);
    }
    return TRUE;
}

/* States */

static void read_properties(GstNvfp4Guard *self)
{
    const GValue *values = self->values;

    GST_OBJECT_LOCK(self);
    self->rules.stages = g_value_get_flags(&values[PROP_GUARDRAIL]);
    self->rules.window = self->rules.stages & NVFP4_GUARDRAIL_VIDEO ? g_value_get_uint(&values[PROP_WINDOW]) : 1;
    self->rules.sample_rate = g_value_get_uint(&values[PROP_SAMPLE_RATE]);
    self->on_blocked = g_value_get_enum(&values[PROP_ON_BLOCKED]);
    nvfp4_guard_set_part(self->guard, NVFP4_GUARD_FILTERS, g_value_get_string(&values[PROP_GUARD_FILTERS]));
    nvfp4_guard_set_part(self->guard, NVFP4_GUARD_VISION_MODEL, g_value_get_string(&values[PROP_GUARD_VISION_MODEL]));
    nvfp4_guard_set_offline(self->guard, g_value_get_boolean(&values[PROP_OFFLINE]));
    nvfp4_request_set_device(self->request, g_value_get_string(&values[PROP_DEVICE]));
    nvfp4_request_set_memory_limit(self->request, g_value_get_string(&values[PROP_MEMORY_LIMIT]));
    nvfp4_request_set_threads(self->request, g_value_get_uint(&values[PROP_THREADS]));
    GST_OBJECT_UNLOCK(self);
}

static void start(GstNvfp4Guard *self)
{
    gst_nvfp4_ensure_context(GST_ELEMENT(self), &self->context);
    self->guard = nvfp4_guard_new(self->context);
    self->request = nvfp4_request_new();
    nvfp4_request_set_progress_func(self->request, report_progress, self);
    nvfp4_request_set_notice_func(self->request, gst_nvfp4_forward_notice, self);
    read_properties(self);
    self->flow = GST_FLOW_OK;
    g_cancellable_reset(self->flushing);
}

static void stop(GstNvfp4Guard *self)
{
    drop_window(self);
    g_clear_pointer(&self->screener, gst_nvfp4_screener_free);
    g_clear_pointer(&self->request, nvfp4_request_free);
    g_clear_pointer(&self->guard, nvfp4_guard_unref);
    g_clear_pointer(&self->context, nvfp4_context_unref);
}

static GstStateChangeReturn gst_nvfp4_guard_change_state(GstElement *element, GstStateChange transition)
{
    GstNvfp4Guard *self = GST_NVFP4_GUARD(element);

    if (transition == GST_STATE_CHANGE_READY_TO_PAUSED)
        start(self);
    if (transition == GST_STATE_CHANGE_PAUSED_TO_READY)
        g_cancellable_cancel(self->flushing);
    GstStateChangeReturn result = GST_ELEMENT_CLASS(gst_nvfp4_guard_parent_class)->change_state(element, transition);
    if (transition == GST_STATE_CHANGE_PAUSED_TO_READY)
        stop(self);
    return result;
}

/* The type */

static void gst_nvfp4_guard_set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec)
{
    GST_OBJECT_LOCK(object);
    g_value_copy(value, &GST_NVFP4_GUARD(object)->values[id]);
    GST_OBJECT_UNLOCK(object);
    gst_nvfp4_warn_if_started(GST_ELEMENT(object), spec);
}

static void gst_nvfp4_guard_get_property(GObject *object, guint id, GValue *value, G_GNUC_UNUSED GParamSpec *spec)
{
    GST_OBJECT_LOCK(object);
    g_value_copy(&GST_NVFP4_GUARD(object)->values[id], value);
    GST_OBJECT_UNLOCK(object);
}

static void gst_nvfp4_guard_finalize(GObject *object)
{
    GstNvfp4Guard *self = GST_NVFP4_GUARD(object);

    for (guint id = 0; id < N_PROPERTIES; id++)
        g_value_unset(&self->values[id]);
    g_object_unref(self->flushing);
    G_OBJECT_CLASS(gst_nvfp4_guard_parent_class)->finalize(object);
}

static void install_properties(GObjectClass *klass)
{
    static const GFlagsValue stages[] = {
        {NVFP4_GUARDRAIL_VIDEO, "Block unsafe video", "video"},
        {NVFP4_GUARDRAIL_FACES, "Pixelate faces", "faces"},
        {NVFP4_GUARDRAIL_NONE, "No screening", "none"},
        {0, NULL, NULL},
    };
    static const GEnumValue responses[] = {
        {BLOCKED_AUTO, "Black for a live source, and otherwise the error", "auto"},
        {BLOCKED_ERROR, "Stop with an error", "error"},
        {BLOCKED_BLACK, "Send black frames in its place", "black"},
        {0, NULL, NULL},
    };
    const GParamFlags flags = G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY;
    GType stages_type = g_flags_register_static("GstNvfp4GuardStages", stages);
    GType responses_type = g_enum_register_static("GstNvfp4OnBlocked", responses);

    gst_type_mark_as_plugin_api(stages_type, 0);
    gst_type_mark_as_plugin_api(responses_type, 0);
    properties[PROP_GUARDRAIL] = g_param_spec_flags("guardrail", "Guardrail", "The stages to run", stages_type,
                                                    NVFP4_GUARDRAIL_VIDEO | NVFP4_GUARDRAIL_FACES, flags);
    properties[PROP_WINDOW] =
        g_param_spec_uint("window", "Window", "Frames that are held for each verdict", 1, G_MAXUINT, 150, flags);
    properties[PROP_SAMPLE_RATE] = g_param_spec_uint(
        "sample-rate", "Sample rate", "Frames a second that the classifier sees (0: all)", 0, G_MAXUINT, 2, flags);
    properties[PROP_ON_BLOCKED] = g_param_spec_enum("on-blocked", "On blocked", "What becomes of a blocked window",
                                                    responses_type, BLOCKED_AUTO, flags);
    properties[PROP_GUARD_FILTERS] =
        g_param_spec_string("guard-filters", "Guard filters",
                            "The classifier and the face detector (unset: nvidia/Cosmos-Guardrail1)", NULL, flags);
    properties[PROP_GUARD_VISION_MODEL] =
        g_param_spec_string("guard-vision-model", "Guard vision model",
                            "The classifier's encoder (unset: google/siglip-so400m-patch14-384)", NULL, flags);
    properties[PROP_OFFLINE] = g_param_spec_boolean(
        "offline", "Offline", "Take named models from the cache only, and download nothing", FALSE, flags);
    properties[PROP_DEVICE] =
        g_param_spec_string("device", "Device", "Where to compute: auto, cpu, cuda or cuda:N", "auto", flags);
    properties[PROP_MEMORY_LIMIT] =
        g_param_spec_string("memory-limit", "Memory limit",
                            "The most memory to use on the device, such as 4G (unset: whatever is free)", NULL, flags);
    properties[PROP_THREADS] =
        g_param_spec_uint("threads", "Threads", "Compute threads (0: one for each processor)", 0, G_MAXUINT, 0, flags);
    g_object_class_install_properties(klass, N_PROPERTIES, properties);
}

static void gst_nvfp4_guard_class_init(GstNvfp4GuardClass *klass)
{
    GObjectClass *object_class = G_OBJECT_CLASS(klass);
    GstElementClass *element_class = GST_ELEMENT_CLASS(klass);
    g_autoptr(GstCaps) caps = gst_caps_from_string(GST_VIDEO_CAPS_MAKE("RGB"));

    object_class->set_property = gst_nvfp4_guard_set_property;
    object_class->get_property = gst_nvfp4_guard_get_property;
    object_class->finalize = gst_nvfp4_guard_finalize;
    install_properties(object_class);

    element_class->change_state = GST_DEBUG_FUNCPTR(gst_nvfp4_guard_change_state);
    gst_element_class_add_pad_template(element_class, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, caps));
    gst_element_class_add_pad_template(element_class, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, caps));
    gst_element_class_set_static_metadata(element_class, "NVFP4 video guardrail", "Filter/Effect/Video",
                                          "Blocks unsafe video, and pixelates faces", "The gst-nvfp4 authors");
}

static GstPad *add_pad(GstNvfp4Guard *self, const char *name)
{
    GstPad *pad = gst_pad_new_from_template(gst_element_get_pad_template(GST_ELEMENT(self), name), name);

    GST_PAD_SET_PROXY_CAPS(pad);
    gst_element_add_pad(GST_ELEMENT(self), pad);
    return pad;
}

static void gst_nvfp4_guard_init(GstNvfp4Guard *self)
{
    for (guint id = PROP_GUARDRAIL; id < N_PROPERTIES; id++)
        gst_value_init_and_copy(&self->values[id], g_param_spec_get_default_value(properties[id]));
    self->flushing = g_cancellable_new();
    self->sink = add_pad(self, "sink");
    self->source = add_pad(self, "src");
    gst_pad_set_chain_function(self->sink, GST_DEBUG_FUNCPTR(gst_nvfp4_guard_chain));
    gst_pad_set_event_function(self->sink, GST_DEBUG_FUNCPTR(gst_nvfp4_guard_sink_event));
    gst_pad_set_query_function(self->sink, GST_DEBUG_FUNCPTR(gst_nvfp4_guard_sink_query));
    gst_pad_set_query_function(self->source, GST_DEBUG_FUNCPTR(gst_nvfp4_guard_source_query));
}
