#include "gstnvfp4filter.h"

#include "../gstnvfp4caps.h"
#include "../gstnvfp4context.h"
#include "../gstnvfp4messages.h"
#include "../gstnvfp4pool.h"

enum { PROP_PRESET = 1, PROP_THREADS };

typedef struct {
    Nvfp4FilterPreset preset; /* these two are under the object lock */
    guint threads;

    Nvfp4Context *context;
    GCancellable *flushing;
    Nvfp4Filter *filter;
    Nvfp4FilterPreset filter_preset;
} GstNvfp4FilterPrivate;

G_DEFINE_ABSTRACT_TYPE_WITH_PRIVATE(GstNvfp4Filter, gst_nvfp4_filter, GST_TYPE_VIDEO_FILTER)

static GstNvfp4FilterPrivate *private_of(gpointer self)
{
    return gst_nvfp4_filter_get_instance_private(GST_NVFP4_FILTER(self));
}

GType gst_nvfp4_filter_preset_get_type(void)
{
    static const GEnumValue presets[] = {
        {NVFP4_FILTER_VERY_LOW, "Keeps the most of the picture", "very-low"},
        {NVFP4_FILTER_LOW, "Keeps more of the picture", "low"},
        {NVFP4_FILTER_MEDIUM, "Cosmos's default", "medium"},
        {NVFP4_FILTER_HIGH, "Keeps less of the picture", "high"},
        {NVFP4_FILTER_VERY_HIGH, "Keeps the least of the picture", "very-high"},
        {0, NULL, NULL},
    };
    static gsize type;

    if (g_once_init_enter(&type))
        g_once_init_leave(&type, g_enum_register_static("GstNvfp4FilterPreset", presets));
    return type;
}

static void gst_nvfp4_filter_set_property(GObject *object, guint id, const GValue *value,
                                          G_GNUC_UNUSED GParamSpec *pspec)
{
    GstNvfp4FilterPrivate *self = private_of(object);

    GST_OBJECT_LOCK(object);
    if (id == PROP_PRESET)
        self->preset = g_value_get_enum(value);
    else
        self->threads = g_value_get_uint(value);
    GST_OBJECT_UNLOCK(object);
}

static void gst_nvfp4_filter_get_property(GObject *object, guint id, GValue *value, G_GNUC_UNUSED GParamSpec *pspec)
{
    GstNvfp4FilterPrivate *self = private_of(object);

    GST_OBJECT_LOCK(object);
    if (id == PROP_PRESET)
        g_value_set_enum(value, self->preset);
    else
        g_value_set_uint(value, self->threads);
    GST_OBJECT_UNLOCK(object);
}

GstCaps *gst_nvfp4_filter_label_caps(const GstCaps *caps, const char *kind, GstCaps *filter)
{
    g_autoptr(GstCaps) other = gst_caps_copy(caps);

    for (guint i = 0; i < gst_caps_get_size(other); i++) {
        GstStructure *structure = gst_caps_get_structure(other, i);
        if (kind)
            gst_structure_set(structure, "control", G_TYPE_STRING, kind, NULL);
        else
            gst_structure_remove_field(structure, "control");
    }
    return filter ? gst_caps_intersect_full(filter, other, GST_CAPS_INTERSECT_FIRST) : g_steal_pointer(&other);
}

static GstCaps *gst_nvfp4_filter_transform_caps(GstBaseTransform *transform, GstPadDirection direction, GstCaps *caps,
                                                GstCaps *filter)
{
    return gst_nvfp4_filter_label_caps(
        caps, direction == GST_PAD_SINK ? GST_NVFP4_FILTER_GET_CLASS(transform)->kind : NULL, filter);
}

/* The base class puts downstream's caps first, in the hope of passing frames through. A source would then label its
 * plain video as a control. */
static gboolean gst_nvfp4_filter_query(GstBaseTransform *transform, GstPadDirection direction, GstQuery *query)
{
    GstCaps *filter, *result;

    if (!GST_BASE_TRANSFORM_CLASS(gst_nvfp4_filter_parent_class)->query(transform, direction, query))
        return FALSE;
    if (direction == GST_PAD_SINK && GST_QUERY_TYPE(query) == GST_QUERY_CAPS) {
        gst_query_parse_caps(query, &filter);
        gst_query_parse_caps_result(query, &result);
        g_autoptr(GstCaps) plain = gst_nvfp4_filter_transform_caps(transform, GST_PAD_SRC, result, filter);
        gst_query_set_caps_result(query, plain);
    }
    return TRUE;
}

static GstPadProbeReturn refuse_if_late(GstPad *pad, GstPadProbeInfo *info, G_GNUC_UNUSED gpointer user_data)
{
    GST_OBJECT_LOCK(pad);
    gboolean late = GST_PAD_IS_FLUSHING(pad) && GST_QUERY_TYPE(GST_PAD_PROBE_INFO_QUERY(info)) == GST_QUERY_ALLOCATION;
    GST_OBJECT_UNLOCK(pad);
    return late ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
}

void gst_nvfp4_refuse_late_allocations(GstBaseTransform *transform)
{
    gst_pad_add_probe(GST_BASE_TRANSFORM_SINK_PAD(transform),
                      GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM | GST_PAD_PROBE_TYPE_PUSH, refuse_if_late, NULL, NULL);
}

static gboolean gst_nvfp4_filter_decide_allocation(GstBaseTransform *transform, GstQuery *query)
{
    g_autoptr(GstBufferPool) pool = NULL;

    if (!GST_BASE_TRANSFORM_CLASS(gst_nvfp4_filter_parent_class)->decide_allocation(transform, query))
        return FALSE;
    gst_query_parse_nth_allocation_pool(query, 0, &pool, NULL, NULL, NULL);
    GstStructure *config = gst_buffer_pool_get_config(pool);
    gst_nvfp4_pool_config_avoid_abort(pool, config, GST_ELEMENT(transform));
    gst_buffer_pool_set_config(pool, config);
    return TRUE;
}

static void gst_nvfp4_filter_before_transform(GstBaseTransform *transform, GstBuffer *buffer)
{
    GstClockTime time = gst_segment_to_stream_time(&transform->segment, GST_FORMAT_TIME, GST_BUFFER_PTS(buffer));

    if (GST_CLOCK_TIME_IS_VALID(time))
        gst_object_sync_values(GST_OBJECT(transform), time);
}

static void apply_properties(GstVideoFilter *element)
{
    GstNvfp4FilterPrivate *self = private_of(element);

    GST_OBJECT_LOCK(element);
    Nvfp4FilterPreset preset = self->preset;
    guint threads = self->threads;
    GST_OBJECT_UNLOCK(element);

    if (!self->filter || preset != self->filter_preset) {
        nvfp4_filter_free(self->filter);
        self->filter = GST_NVFP4_FILTER_GET_CLASS(element)->new_filter(self->context, preset);
        self->filter_preset = preset;
    }
    nvfp4_filter_set_threads(self->filter, threads);
}

static GstFlowReturn gst_nvfp4_filter_transform_frame(GstVideoFilter *element, GstVideoFrame *in, GstVideoFrame *out)
{
    GstNvfp4FilterPrivate *self = private_of(element);
    g_autoptr(GError) error = NULL;

    apply_properties(element);
    if (nvfp4_filter_apply(self->filter, gst_nvfp4_caps_get_format(&in->info), GST_VIDEO_FRAME_WIDTH(in),
                           GST_VIDEO_FRAME_HEIGHT(in), GST_VIDEO_FRAME_PLANE_DATA(in, 0),
                           GST_VIDEO_FRAME_PLANE_STRIDE(in, 0), GST_VIDEO_FRAME_PLANE_DATA(out, 0),
                           GST_VIDEO_FRAME_PLANE_STRIDE(out, 0), self->flushing, &error))
        return GST_FLOW_OK;
    return gst_nvfp4_post_stream_error(GST_ELEMENT(element), error, self->flushing);
}

/* A large frame takes seconds to blur, and neither a seek nor a stop should wait for it. */
static gboolean gst_nvfp4_filter_sink_event(GstBaseTransform *transform, GstEvent *event)
{
    if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_START)
        g_cancellable_cancel(private_of(transform)->flushing);
    else if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP)
        g_cancellable_reset(private_of(transform)->flushing);
    return GST_BASE_TRANSFORM_CLASS(gst_nvfp4_filter_parent_class)->sink_event(transform, event);
}

static GstStateChangeReturn gst_nvfp4_filter_change_state(GstElement *element, GstStateChange transition)
{
    if (transition == GST_STATE_CHANGE_PAUSED_TO_READY)
        g_cancellable_cancel(private_of(element)->flushing);
    return GST_ELEMENT_CLASS(gst_nvfp4_filter_parent_class)->change_state(element, transition);
}

static gboolean gst_nvfp4_filter_start(GstBaseTransform *transform)
{
    GstNvfp4FilterPrivate *self = private_of(transform);

    gst_nvfp4_ensure_context(GST_ELEMENT(transform), &self->context);
    g_cancellable_reset(self->flushing);
    return TRUE;
}

static gboolean gst_nvfp4_filter_stop(GstBaseTransform *transform)
{
    GstNvfp4FilterPrivate *self = private_of(transform);

    g_clear_pointer(&self->filter, nvfp4_filter_free);
    g_clear_pointer(&self->context, nvfp4_context_unref);
    return TRUE;
}

static void gst_nvfp4_filter_finalize(GObject *object)
{
    g_object_unref(private_of(object)->flushing);
    G_OBJECT_CLASS(gst_nvfp4_filter_parent_class)->finalize(object);
}

void gst_nvfp4_filter_class_set_kind(GstNvfp4FilterClass *klass, const char *kind, GstNvfp4NewFilter new_filter)
{
    GstElementClass *element_class = GST_ELEMENT_CLASS(klass);
    g_autoptr(GstCaps) video = gst_caps_from_string(GST_NVFP4_FILTER_CAPS);
    g_autoptr(GstCaps) control = gst_caps_copy(video);

    klass->kind = kind;
    klass->new_filter = new_filter;
    gst_caps_set_simple(control, "control", G_TYPE_STRING, kind, NULL);
    gst_element_class_add_pad_template(element_class,
                                       gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, video));
    gst_element_class_add_pad_template(element_class,
                                       gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, control));
}

static void gst_nvfp4_filter_class_init(GstNvfp4FilterClass *klass)
{
    const GParamFlags flags = G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_PLAYING;
    GObjectClass *object_class = G_OBJECT_CLASS(klass);
    GstBaseTransformClass *transform_class = GST_BASE_TRANSFORM_CLASS(klass);

    object_class->set_property = gst_nvfp4_filter_set_property;
    object_class->get_property = gst_nvfp4_filter_get_property;
    object_class->finalize = gst_nvfp4_filter_finalize;
    g_object_class_install_property(object_class, PROP_PRESET,
                                    g_param_spec_enum("preset", "Preset", "How much of the picture to leave out",
                                                      GST_TYPE_NVFP4_FILTER_PRESET, NVFP4_FILTER_MEDIUM,
                                                      flags | GST_PARAM_CONTROLLABLE));
    g_object_class_install_property(
        object_class, PROP_THREADS,
        g_param_spec_uint("threads", "Threads", "Compute threads (0: one for each processor)", 0, G_MAXUINT, 0, flags));

    GST_ELEMENT_CLASS(klass)->change_state = GST_DEBUG_FUNCPTR(gst_nvfp4_filter_change_state);
    transform_class->start = GST_DEBUG_FUNCPTR(gst_nvfp4_filter_start);
    transform_class->stop = GST_DEBUG_FUNCPTR(gst_nvfp4_filter_stop);
    transform_class->transform_caps = GST_DEBUG_FUNCPTR(gst_nvfp4_filter_transform_caps);
    transform_class->query = GST_DEBUG_FUNCPTR(gst_nvfp4_filter_query);
    transform_class->decide_allocation = GST_DEBUG_FUNCPTR(gst_nvfp4_filter_decide_allocation);
    transform_class->sink_event = GST_DEBUG_FUNCPTR(gst_nvfp4_filter_sink_event);
    transform_class->before_transform = GST_DEBUG_FUNCPTR(gst_nvfp4_filter_before_transform);
    GST_VIDEO_FILTER_CLASS(klass)->transform_frame = GST_DEBUG_FUNCPTR(gst_nvfp4_filter_transform_frame);

    gst_type_mark_as_plugin_api(GST_TYPE_NVFP4_FILTER, 0);
    gst_type_mark_as_plugin_api(GST_TYPE_NVFP4_FILTER_PRESET, 0);
}

static void gst_nvfp4_filter_init(GstNvfp4Filter *element)
{
    GstNvfp4FilterPrivate *self = private_of(element);

    self->preset = NVFP4_FILTER_MEDIUM;
    self->flushing = g_cancellable_new();
    gst_nvfp4_refuse_late_allocations(GST_BASE_TRANSFORM(element));
}
