/**
 * SECTION:element-nvfp4transfer
 * @title: nvfp4transfer
 *
 * Redraws a video after a prompt. It derives a control signal from its input, such as the edges, and has an nvfp4gen
 * follow it frame for frame. It has the generator's properties and messages, and its `cancel` signal.
 *
 * ## Example launch lines
 * |[
 * gst-launch-1.0 -e filesrc location=in.mp4 ! decodebin ! videoconvert ! \
 *     nvfp4transfer control=edge prompt="a city of glass" ! videoconvert ! x264enc ! mp4mux ! filesink location=out.mp4
 * ]|
 * |[
 * gst-launch-1.0 filesrc location=depth.mkv ! decodebin ! videoconvert ! \
 *     nvfp4transfer control=depth ready-made=true prompt="a coral reef" ! videoconvert ! autovideosink sync=false
 * ]|
 */

/*     sink -> [scaler -> scaled -> filter] -> generator -> sized -> src
 *
 * The part in brackets is made at each start, and is a plain passage for a ready-made control. Edges must be found at
 * the size of the clip, which depends on the model, on downstream and on the input's orientation. So the sink pad has
 * no target, and only gathers events, until the first frame comes. */

#include "gstnvfp4transfer.h"

#include <math.h>

#include "../gstnvfp4caps.h"
#include "../gstnvfp4gen.h"
#include "../gstnvfp4memory.h"
#include "../gstnvfp4messages.h"
#include "../gstnvfp4walk.h"
#include "gstnvfp4blur.h"
#include "gstnvfp4depth.h"
#include "gstnvfp4edge.h"
#include "gstnvfp4mirror.h"

typedef enum { KIND_EDGE, KIND_BLUR, KIND_DEPTH, KIND_SEG, KIND_WSM } Kind;

static const GEnumValue kinds[] = {
    {KIND_EDGE, "Edges", "edge"},
    {KIND_BLUR, "Blurred colours", "blur"},
    {KIND_DEPTH, "Depth, white near and black far", "depth"},
    {KIND_SEG, "A colour for each object", "seg"},
    {KIND_WSM, "A world scenario map of a road", "wsm"},
    {0, NULL, NULL},
};

enum {
    PROP_CONTROL = 1,
    PROP_READY_MADE,
    PROP_CONTROL_PRESET,
    PROP_CONTROL_WEIGHT,
    PROP_DEPTH_MODEL,
    PROP_GENERATOR_FIRST
};

typedef struct {
    Kind kind;
    gboolean ready_made;
    Nvfp4FilterPreset preset;
} Control;

struct _GstNvfp4Transfer {
    GstBin parent;

    Control wanted; /* these two are under the object lock */
    char *depth_model;
    Control running;
    GCancellable *stopping;
    gboolean connected; /* under the sink pad's stream lock */

    GstPad *sink, *control_pad;
    GstElement *entry, *scaled, *filter, *generator, *sized;
};

static GstStaticPadTemplate sink_template =
    GST_STATIC_PAD_TEMPLATE("sink", GST_PAD_SINK, GST_PAD_ALWAYS, GST_STATIC_CAPS("video/x-raw"));
static GstStaticPadTemplate src_template =
    GST_STATIC_PAD_TEMPLATE("src", GST_PAD_SRC, GST_PAD_ALWAYS, GST_STATIC_CAPS(GST_NVFP4_VIDEO_CAPS));

G_DEFINE_TYPE(GstNvfp4Transfer, gst_nvfp4_transfer, GST_TYPE_BIN)
GST_ELEMENT_REGISTER_DEFINE(nvfp4transfer, "nvfp4transfer", GST_RANK_NONE, GST_TYPE_NVFP4_TRANSFER)

static void set_control_property(GstNvfp4Transfer *self, guint id, const GValue *value, GParamSpec *pspec)
{
    GST_OBJECT_LOCK(self);
    if (id == PROP_CONTROL)
        self->wanted.kind = g_value_get_enum(value);
    else if (id == PROP_READY_MADE)
        self->wanted.ready_made = g_value_get_boolean(value);
    else if (id == PROP_CONTROL_PRESET)
        self->wanted.preset = g_value_get_enum(value);
    else {
        g_free(self->depth_model);
        self->depth_model = g_value_dup_string(value);
    }
    GST_OBJECT_UNLOCK(self);
    gst_nvfp4_warn_if_started(GST_ELEMENT(self), pspec);
}

static void gst_nvfp4_transfer_set_property(GObject *object, guint id, const GValue *value, GParamSpec *pspec)
{
    GstNvfp4Transfer *self = GST_NVFP4_TRANSFER(object);

    if (id >= PROP_GENERATOR_FIRST)
        g_object_set_property(G_OBJECT(self->generator), pspec->name, value);
    else if (id == PROP_CONTROL_WEIGHT)
        g_object_set_property(G_OBJECT(self->control_pad), "weight", value);
    else
        set_control_property(self, id, value, pspec);
}

static Control get_wanted(GstNvfp4Transfer *self)
{
    GST_OBJECT_LOCK(self);
    Control wanted = self->wanted;
    GST_OBJECT_UNLOCK(self);
    return wanted;
}

static char *dup_depth_model(GstNvfp4Transfer *self)
{
    GST_OBJECT_LOCK(self);
    char *model = g_strdup(self->depth_model);
    GST_OBJECT_UNLOCK(self);
    return model;
}

static void gst_nvfp4_transfer_get_property(GObject *object, guint id, GValue *value, GParamSpec *pspec)
{
    GstNvfp4Transfer *self = GST_NVFP4_TRANSFER(object);

    if (id >= PROP_GENERATOR_FIRST)
        g_object_get_property(G_OBJECT(self->generator), pspec->name, value);
    else if (id == PROP_CONTROL_WEIGHT)
        g_object_get_property(G_OBJECT(self->control_pad), "weight", value);
    else if (id == PROP_DEPTH_MODEL)
        g_value_take_string(value, dup_depth_model(self));
    else if (id == PROP_READY_MADE)
        g_value_set_boolean(value, get_wanted(self).ready_made);
    else
        g_value_set_enum(value, id == PROP_CONTROL ? get_wanted(self).kind : get_wanted(self).preset);
}

static void gst_nvfp4_transfer_cancel(GstNvfp4Transfer *self)
{
    g_signal_emit_by_name(self->generator, "cancel");
}

static gboolean refuse(GstNvfp4Transfer *self, const char *format, ...) G_GNUC_PRINTF(2, 3);
static gboolean refuse(GstNvfp4Transfer *self, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autoptr(GError) error = g_error_new_valist(NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING, format, arguments);
    va_end(arguments);

    gst_nvfp4_post_error(GST_ELEMENT(self), error);
    return FALSE;
}

/* Whether the generator will swap the sides, to turn the input upright. */
static gboolean is_sideways(GstPad *pad)
{
    GstVideoOrientationMethod method = GST_VIDEO_ORIENTATION_IDENTITY;
    GstEvent *event;

    for (guint i = 0; (event = gst_pad_get_sticky_event(pad, GST_EVENT_TAG, i)); i++) {
        GstTagList *tags;
        gst_event_parse_tag(event, &tags);
        gst_video_orientation_from_tag(tags, &method);
        gst_event_unref(event);
    }
    return gst_nvfp4_is_sideways(method);
}

static void set_size(GstElement *capsfilter, int width, int height)
{
    g_autoptr(GstCaps) caps = gst_caps_new_simple("video/x-raw", "width", G_TYPE_INT, width, "height", G_TYPE_INT,
                                                  height, "pixel-aspect-ratio", GST_TYPE_FRACTION, 1, 1, NULL);

    g_object_set(capsfilter, "caps", caps, NULL);
}

/* The input's shape, at no more than the area that the model is made for. If there is no such size, the generator will
 * say why. */
static void choose_size(GstNvfp4Transfer *self, GstVideoInfo video)
{
    GstNvfp4Gen *generator = GST_NVFP4_GEN(self->generator);
    gboolean sideways = is_sideways(self->sink);
    double across = (double)video.width * video.par_n / video.par_d, down = video.height;
    int width, height;

    if (!gst_nvfp4_gen_choose_size(generator, NULL, self->stopping, &width, &height))
        return;
    double scale = MIN(sqrt((double)width * height / (across * down)), 1);
    video.width = (int)CLAMP(round(scale * (sideways ? down : across)), 1, G_MAXINT);
    video.height = (int)CLAMP(round(scale * (sideways ? across : down)), 1, G_MAXINT);
    video.par_n = video.par_d = 1;
    if (!gst_nvfp4_gen_choose_size(generator, &video, self->stopping, &width, &height))
        return;

    set_size(self->sized, width, height);
    if (self->scaled)
        set_size(self->scaled, sideways ? height : width, sideways ? width : height);
}

static gboolean check_input(GstNvfp4Transfer *self, const GstCaps *caps)
{
    const char *kind = gst_structure_get_string(gst_caps_get_structure(caps, 0), "control");

    if (!kind || (self->running.ready_made && g_str_equal(kind, kinds[self->running.kind].value_nick)))
        return TRUE;
    gst_nvfp4_wait_for_listener(GST_ELEMENT(self), self->stopping);
    return refuse(self, "The input is already a control. Set control=%s ready-made=true.", kind);
}

/* The scaler hands on plain RGB, so the generator cannot tell. */
static void warn_of_losses(GstNvfp4Transfer *self, const GstVideoInfo *video)
{
    GstVideoTransferFunction transfer = video->colorimetry.transfer;

    if (transfer == GST_VIDEO_TRANSFER_SMPTE2084 || transfer == GST_VIDEO_TRANSFER_ARIB_STD_B67)
        gst_nvfp4_post_notice(GST_ELEMENT(self), NVFP4_NOTICE_WARNING,
                              "The input is HDR video, which is read as if it were SDR. Tone-map it first.");
    if (GST_VIDEO_INFO_HAS_ALPHA(video))
        gst_nvfp4_post_notice(GST_ELEMENT(self), NVFP4_NOTICE_INFO,
                              "The input's alpha is dropped. To blend it over black, put "
                              "\"compositor background=black\" first.");
}

static gboolean connect_input(GstNvfp4Transfer *self)
{
    g_autoptr(GstCaps) caps = gst_pad_get_current_caps(self->sink);
    GstVideoInfo video;

    if (caps && !check_input(self, caps))
        return FALSE;
    if (caps && gst_video_info_from_caps(&video, caps)) {
        choose_size(self, video);
        if (self->filter)
            warn_of_losses(self, &video);
    }

    g_autoptr(GstPad) target = gst_element_get_static_pad(self->entry, "sink");
    self->connected = TRUE;
    return gst_ghost_pad_set_target(GST_GHOST_PAD(self->sink), target);
}

/* The children stop before the pad does. What they then refuse would reach upstream as an error. */
static gboolean is_stopping(GstNvfp4Transfer *self)
{
    GST_OBJECT_LOCK(self);
    gboolean stopping = GST_STATE_TARGET(self) < GST_STATE_PAUSED;
    GST_OBJECT_UNLOCK(self);
    return stopping;
}

static GstFlowReturn gst_nvfp4_transfer_chain(GstPad *pad, GstObject *parent, GstBuffer *buffer)
{
    GstNvfp4Transfer *self = GST_NVFP4_TRANSFER(parent);
    GstFlowReturn flow = GST_FLOW_ERROR;

    if (self->connected || connect_input(self))
        flow = gst_proxy_pad_chain_default(pad, parent, buffer);
    else
        gst_buffer_unref(buffer);
    return is_stopping(self) ? GST_FLOW_FLUSHING : flow;
}

static gboolean gst_nvfp4_transfer_sink_event(GstPad *pad, GstObject *parent, GstEvent *event)
{
    GstNvfp4Transfer *self = GST_NVFP4_TRANSFER(parent);

    /* The generator must hear of an input that ends without a frame. */
    if (GST_EVENT_TYPE(event) == GST_EVENT_EOS && !self->connected)
        connect_input(self);
    return gst_pad_event_default(pad, parent, event) || is_stopping(self);
}

static GstElement *add_child(GstNvfp4Transfer *self, GstElement *child)
{
    gst_bin_add(GST_BIN(self), child);
    return child;
}

static void remove_child(GstNvfp4Transfer *self, GstElement **child)
{
    if (*child) {
        gst_element_set_state(*child, GST_STATE_NULL);
        gst_bin_remove(GST_BIN(self), g_steal_pointer(child));
    }
}

static void disconnect_input(GstNvfp4Transfer *self)
{
    gst_ghost_pad_set_target(GST_GHOST_PAD(self->sink), NULL);
    self->connected = FALSE;
    remove_child(self, &self->entry);
    remove_child(self, &self->scaled);
    remove_child(self, &self->filter);
    g_object_set(self->sized, "caps", NULL, NULL);
}

/* No element may drop a frame for being late, since the output has one for each. */
static GstElement *new_filter(GstNvfp4Transfer *self, const char *depth_model)
{
    g_autofree char *device = NULL, *memory_limit = NULL;
    gboolean offline, live;
    guint threads;

    g_object_get(self->generator, "threads", &threads, "device", &device, "memory-limit", &memory_limit, "offline",
                 &offline, "is-live", &live, NULL);
    if (self->running.kind != KIND_DEPTH)
        return g_object_new(self->running.kind == KIND_EDGE ? GST_TYPE_NVFP4_EDGE : GST_TYPE_NVFP4_BLUR, "name",
                            "filter", "preset", self->running.preset, "threads", threads, "qos", FALSE, NULL);

    GstElement *depth = g_object_new(GST_TYPE_NVFP4_DEPTH, "name", "filter", "model", depth_model, "threads", threads,
                                     "device", device, "memory-limit", memory_limit, "offline", offline, NULL);
    gst_util_set_object_arg(G_OBJECT(depth), "scaling", live ? "window" : "auto");
    return depth;
}

static GstPadProbeReturn offer_allocator(GstPad *pad, GstPadProbeInfo *info, G_GNUC_UNUSED gpointer user_data)
{
    GstQuery *query = GST_PAD_PROBE_INFO_QUERY(info);

    if (GST_QUERY_TYPE(query) == GST_QUERY_ALLOCATION && gst_query_get_n_allocation_params(query) == 0) {
        g_autoptr(GstAllocator) allocator = gst_nvfp4_allocator_new(GST_PAD_PARENT(pad));

        gst_query_add_allocation_param(query, allocator, NULL);
    }
    return GST_PAD_PROBE_OK;
}

static gboolean add_filter(GstNvfp4Transfer *self, const char *depth_model)
{
    GstElement *scaler =
        gst_element_factory_make_full("videoconvertscale", "name", "scaler", "add-borders", FALSE, "qos", FALSE, NULL);

    if (!scaler) {
        GST_ELEMENT_ERROR(self, CORE, MISSING_PLUGIN, ("videoconvertscale is missing. Install gst-plugins-base."),
                          (NULL));
        return FALSE;
    }
    /* The default reads two pixels however far it shrinks, and the aliasing would turn into edges. */
    gst_util_set_object_arg(G_OBJECT(scaler), "method", "bilinear2");

    g_autoptr(GstPad) scaled = gst_element_get_static_pad(scaler, "src");
    gst_pad_add_probe(scaled, GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM | GST_PAD_PROBE_TYPE_PUSH, offer_allocator, NULL,
                      NULL);
    gst_nvfp4_refuse_late_allocations(GST_BASE_TRANSFORM(scaler));
    self->entry = add_child(self, scaler);
    self->scaled = add_child(self, gst_element_factory_make("capsfilter", "scaled"));
    self->filter = add_child(self, new_filter(self, depth_model));
    return gst_element_link_many(self->entry, self->scaled, self->filter, NULL) &&
           gst_element_link_pads(self->filter, "src", self->generator, GST_PAD_NAME(self->control_pad));
}

/* The generator's pad must be linked from the start, however late the first frame is. */
static gboolean add_passage(GstNvfp4Transfer *self)
{
    if (self->running.preset != NVFP4_FILTER_MEDIUM)
        return refuse(self, "control-preset has no effect on a ready-made control. Leave it out.");
    self->entry = add_child(self, gst_element_factory_make("identity", "passage"));
    return gst_element_link_pads(self->entry, "src", self->generator, GST_PAD_NAME(self->control_pad));
}

static gboolean gst_nvfp4_transfer_start(GstNvfp4Transfer *self)
{
    self->running = get_wanted(self);
    const char *kind = kinds[self->running.kind].value_nick;
    g_autofree char *depth_model = dup_depth_model(self);

    disconnect_input(self);
    g_cancellable_reset(self->stopping);
    g_object_set(self->control_pad, "kind", kind, NULL);

    if (depth_model && (self->running.ready_made || self->running.kind != KIND_DEPTH))
        return refuse(self, "depth-model has no effect unless depth is derived. Leave it out, or set control=depth.");
    if (self->running.ready_made)
        return add_passage(self);
    if (self->running.kind > KIND_DEPTH)
        return refuse(self,
                      "control=%s cannot be derived from video. Use edge, blur or depth, or give a %s video and set "
                      "ready-made=true.",
                      kind, kind);
    if (self->running.kind == KIND_DEPTH && self->running.preset != NVFP4_FILTER_MEDIUM)
        return refuse(self, "control-preset has no effect on depth. Leave it out.");
    return add_filter(self, depth_model);
}

static GstStateChangeReturn gst_nvfp4_transfer_change_state(GstElement *element, GstStateChange transition)
{
    GstNvfp4Transfer *self = GST_NVFP4_TRANSFER(element);

    if (transition == GST_STATE_CHANGE_READY_TO_PAUSED && !gst_nvfp4_transfer_start(self))
        return GST_STATE_CHANGE_FAILURE;
    if (transition == GST_STATE_CHANGE_PAUSED_TO_READY)
        g_cancellable_cancel(self->stopping);

    GstStateChangeReturn result = GST_ELEMENT_CLASS(gst_nvfp4_transfer_parent_class)->change_state(element, transition);
    if (transition == GST_STATE_CHANGE_PAUSED_TO_READY)
        disconnect_input(self);
    return result;
}

static void gst_nvfp4_transfer_finalize(GObject *object)
{
    GstNvfp4Transfer *self = GST_NVFP4_TRANSFER(object);

    g_free(self->depth_model);
    g_object_unref(self->stopping);
    gst_object_unref(self->control_pad);
    G_OBJECT_CLASS(gst_nvfp4_transfer_parent_class)->finalize(object);
}

static void install_properties(GObjectClass *klass)
{
    const GParamFlags flags = G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY;
    GType kind_type = g_enum_register_static("GstNvfp4TransferControl", kinds);
    GParamSpec *specs[PROP_GENERATOR_FIRST] = {NULL};

    specs[PROP_CONTROL] =
        g_param_spec_enum("control", "Control", "What the output keeps of the input", kind_type, KIND_EDGE, flags);
    specs[PROP_READY_MADE] = g_param_spec_boolean(
        "ready-made", "Ready-made", "The input is the control itself, and not a video to derive it from", FALSE, flags);
    specs[PROP_CONTROL_PRESET] =
        g_param_spec_enum("control-preset", "Control preset", "How much of the picture a derived control leaves out",
                          GST_TYPE_NVFP4_FILTER_PRESET, NVFP4_FILTER_MEDIUM, flags);
    specs[PROP_CONTROL_WEIGHT] =
        g_param_spec_double("control-weight", "Control weight", "How strongly the control acts", -G_MAXDOUBLE,
                            G_MAXDOUBLE, 1, flags | G_PARAM_LAX_VALIDATION);
    specs[PROP_DEPTH_MODEL] = g_param_spec_string(
        "depth-model", "Depth model", "What derives depth (unset: video-depth-anything-small)", NULL, flags);
    g_object_class_install_properties(klass, G_N_ELEMENTS(specs), specs);
    gst_nvfp4_mirror_properties(klass, PROP_GENERATOR_FIRST, GST_TYPE_NVFP4_GEN);
    gst_type_mark_as_plugin_api(kind_type, 0);
}

static void gst_nvfp4_transfer_class_init(GstNvfp4TransferClass *klass)
{
    GObjectClass *object_class = G_OBJECT_CLASS(klass);
    GstElementClass *element_class = GST_ELEMENT_CLASS(klass);

    object_class->set_property = gst_nvfp4_transfer_set_property;
    object_class->get_property = gst_nvfp4_transfer_get_property;
    object_class->finalize = gst_nvfp4_transfer_finalize;
    install_properties(object_class);

    /**
     * GstNvfp4Transfer::cancel:
     *
     * Drops the clip in progress, as #GstNvfp4Gen::cancel does.
     */
    g_signal_new_class_handler("cancel", G_TYPE_FROM_CLASS(klass), G_SIGNAL_RUN_LAST | G_SIGNAL_ACTION,
                               G_CALLBACK(gst_nvfp4_transfer_cancel), NULL, NULL, NULL, G_TYPE_NONE, 0);

    element_class->change_state = GST_DEBUG_FUNCPTR(gst_nvfp4_transfer_change_state);
    gst_element_class_add_static_pad_template(element_class, &sink_template);
    gst_element_class_add_static_pad_template(element_class, &src_template);
    gst_element_class_set_static_metadata(element_class, "NVFP4 video transfer", "Filter/Effect/Video",
                                          "Redraws video after a prompt with a diffusion transformer",
                                          "The gst-nvfp4 authors");
}

static void gst_nvfp4_transfer_init(GstNvfp4Transfer *self)
{
    GstElement *element = GST_ELEMENT(self);

    self->wanted.preset = NVFP4_FILTER_MEDIUM;
    self->stopping = g_cancellable_new();
    self->generator = add_child(self, g_object_new(GST_TYPE_NVFP4_GEN, "name", "generator", NULL));
    self->sized = add_child(self, gst_element_factory_make("capsfilter", "sized"));
    self->control_pad = gst_element_request_pad_simple(self->generator, "control_0");
    gst_element_link_pads(self->generator, "src", self->sized, "sink");

    self->sink = gst_ghost_pad_new_no_target_from_template("sink", gst_element_get_pad_template(element, "sink"));
    gst_pad_set_chain_function(self->sink, gst_nvfp4_transfer_chain);
    gst_pad_set_chain_list_function(self->sink, NULL);
    gst_pad_set_event_function(self->sink, gst_nvfp4_transfer_sink_event);
    gst_element_add_pad(element, self->sink);

    g_autoptr(GstPad) output = gst_element_get_static_pad(self->sized, "src");
    gst_element_add_pad(element,
                        gst_ghost_pad_new_from_template("src", output, gst_element_get_pad_template(element, "src")));
}
