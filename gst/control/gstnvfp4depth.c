/**
 * SECTION:element-nvfp4depth
 * @title: nvfp4depth
 *
 * Estimates each frame's depth with Video Depth Anything or Depth Anything V2, and draws it from black for far to
 * white for near. Its caps have the field `control=depth`, which tells nvfp4gen what they carry.
 *
 * The greys span the whole clip, so its frames come out when it ends. Those of live video come out at once.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 filesrc location=in.mp4 ! decodebin ! videoconvert ! nvfp4depth ! \
 *     videoconvert ! x264enc ! mp4mux ! filesink location=depth.mp4
 * ]|
 */

#include "gstnvfp4depth.h"

#include <nvfp4/depth.h>

#include "../gstnvfp4context.h"
#include "../gstnvfp4graph.h"
#include "../gstnvfp4memory.h"
#include "../gstnvfp4messages.h"
#include "../gstnvfp4walk.h"
#include "gstnvfp4filter.h"

/* The engine's limit, which it would apply only after a frame had been copied for it. */
#define MAX_SIDE 8192

typedef enum { SCALING_AUTO, SCALING_CLIP, SCALING_WINDOW } Scaling;

static const GEnumValue scalings[] = {
    {SCALING_AUTO, "By window if the input is live, and otherwise by clip", "auto"},
    {SCALING_CLIP, "Over the whole clip, whose frames come out when it ends", "clip"},
    {SCALING_WINDOW, "Over the latest frames, each of which comes out at once", "window"},
    {0, NULL, NULL},
};

enum {
    PROP_MODEL = 1,
    PROP_SCALING,
    PROP_WINDOW,
    PROP_SIZE,
    PROP_DEVICE,
    PROP_MEMORY_LIMIT,
    PROP_THREADS,
    PROP_OFFLINE,
    PROP_COUNT
};

struct _GstNvfp4Depth {
    GstElement parent;

    GstPad *sink, *src;
    GValue settings[PROP_COUNT]; /* under the object lock */
    GCancellable *flushing;

    /* The rest is under the sink pad's stream lock. */
    Nvfp4Context *context;
    Nvfp4Depth *depth;
    GstVideoInfo video;
    GstVideoOrientationMethod orientation;
    guint8 *upright; /* room for a frame of RGB */
    GQueue waiting;  /* a buffer without memory for each frame in the engine, and the events between them */
    GstFlowReturn flow;
};

static GstStaticPadTemplate sink_template =
    GST_STATIC_PAD_TEMPLATE("sink", GST_PAD_SINK, GST_PAD_ALWAYS, GST_STATIC_CAPS(GST_NVFP4_FILTER_CAPS));
static GstStaticPadTemplate src_template = GST_STATIC_PAD_TEMPLATE(
    "src", GST_PAD_SRC, GST_PAD_ALWAYS, GST_STATIC_CAPS(GST_NVFP4_FILTER_CAPS ", control = (string) depth"));

G_DEFINE_TYPE(GstNvfp4Depth, gst_nvfp4_depth, GST_TYPE_ELEMENT)
GST_ELEMENT_REGISTER_DEFINE(nvfp4depth, "nvfp4depth", GST_RANK_NONE, GST_TYPE_NVFP4_DEPTH)

static void gst_nvfp4_depth_set_property(GObject *object, guint id, const GValue *value, GParamSpec *pspec)
{
    GST_OBJECT_LOCK(object);
    g_value_copy(value, &GST_NVFP4_DEPTH(object)->settings[id]);
    GST_OBJECT_UNLOCK(object);
    gst_nvfp4_warn_if_started(GST_ELEMENT(object), pspec);
}

static void gst_nvfp4_depth_get_property(GObject *object, guint id, GValue *value, G_GNUC_UNUSED GParamSpec *pspec)
{
    GST_OBJECT_LOCK(object);
    g_value_copy(&GST_NVFP4_DEPTH(object)->settings[id], value);
    GST_OBJECT_UNLOCK(object);
}

static void on_progress(Nvfp4Phase phase, gint64 done, gint64 total, double eta, gpointer element)
{
    gst_nvfp4_post_progress_text(element, &(GstNvfp4Progress){phase, done, total, eta});
}

static void make_estimator(GstNvfp4Depth *self)
{
    g_autoptr(Nvfp4Request) request = nvfp4_request_new();
    const GValue *settings = self->settings;
    gboolean live = gst_nvfp4_source_is_live(self->sink);

    gst_nvfp4_ensure_context(GST_ELEMENT(self), &self->context);
    nvfp4_request_set_progress_func(request, on_progress, self);
    nvfp4_request_set_notice_func(request, gst_nvfp4_forward_notice, self);

    GST_OBJECT_LOCK(self);
    Scaling scaling = g_value_get_enum(&settings[PROP_SCALING]);
    gboolean by_clip = scaling == SCALING_CLIP || (scaling == SCALING_AUTO && !live);
    nvfp4_request_set_device(request, g_value_get_string(&settings[PROP_DEVICE]));
    nvfp4_request_set_memory_limit(request, g_value_get_string(&settings[PROP_MEMORY_LIMIT]));
    nvfp4_request_set_threads(request, g_value_get_uint(&settings[PROP_THREADS]));
    self->depth = nvfp4_depth_new(self->context, g_value_get_string(&settings[PROP_MODEL]), request);
    nvfp4_depth_set_offline(self->depth, g_value_get_boolean(&settings[PROP_OFFLINE]));
    nvfp4_depth_set_size(self->depth, g_value_get_uint(&settings[PROP_SIZE]));
    nvfp4_depth_set_window(self->depth, by_clip ? 0 : g_value_get_uint(&settings[PROP_WINDOW]));
    GST_OBJECT_UNLOCK(self);

    if (by_clip)
        gst_nvfp4_post_notice(GST_ELEMENT(self), NVFP4_NOTICE_INFO,
                              "Depth is scaled over the whole clip, so no frame comes out until the input ends. For "
                              "endless video, set scaling=window on nvfp4depth.");
}

static GstFlowReturn report(GstNvfp4Depth *self, const GError *error)
{
    return gst_nvfp4_post_stream_error(GST_ELEMENT(self), error, self->flushing);
}

/* The network knows only upright scenes, so frames are turned for it, and turned back. */
static Nvfp4Picture read_picture(GstNvfp4Depth *self, const GstVideoFrame *frame)
{
    GstNvfp4Walk walk = gst_nvfp4_walk_upright(frame, self->orientation);
    const guint *offsets = frame->info.finfo->poffset;
    guint8 *out = self->upright;

    if (self->orientation == GST_VIDEO_ORIENTATION_IDENTITY && GST_VIDEO_FRAME_FORMAT(frame) == GST_VIDEO_FORMAT_RGB &&
        walk.down > 0)
        return (Nvfp4Picture){.width = walk.width, .height = walk.height, .pixels = walk.corner, .stride = walk.down};
    for (int y = 0; y < walk.height; y++)
        for (int x = 0; x < walk.width; x++)
            for (int c = 0; c < 3; c++)
                *out++ = walk.corner[y * walk.down + x * walk.across + offsets[c]];
    return (Nvfp4Picture){
        .width = walk.width, .height = walk.height, .pixels = self->upright, .stride = 3 * (gsize)walk.width};
}

/* Returns FALSE, without an error, if the engine has no map ready. */
static gboolean fill_frame(GstNvfp4Depth *self, GstBuffer *buffer, GError **error)
{
    GstVideoFrame frame;

    if (!gst_buffer_n_memory(buffer) && !gst_nvfp4_buffer_add_memory(buffer, self->video.size, error))
        return FALSE;
    gst_video_frame_map(&frame, &self->video, buffer, GST_MAP_WRITE | GST_VIDEO_FRAME_MAP_FLAG_NO_REF);
    GstNvfp4Walk walk = gst_nvfp4_walk_upright(&frame, self->orientation);
    const guint *offsets = frame.info.finfo->poffset;
    const guint8 *grey = self->upright;
    gboolean ready = nvfp4_depth_pull(self->depth, self->upright, walk.width);

    if (ready)
        memset(GST_VIDEO_FRAME_PLANE_DATA(&frame, 0), 0xff, self->video.size);
    for (int y = 0; ready && y < walk.height; y++)
        for (int x = 0; x < walk.width; x++, grey++)
            for (int c = 0; c < 3; c++)
                walk.corner[y * walk.down + x * walk.across + offsets[c]] = *grey;
    gst_video_frame_unmap(&frame);
    return ready;
}

static GstFlowReturn push_ready(GstNvfp4Depth *self)
{
    g_autoptr(GError) error = NULL;
    GstFlowReturn flow = GST_FLOW_OK;

    for (gpointer next; (next = g_queue_peek_head(&self->waiting));) {
        if (GST_IS_EVENT(next))
            gst_pad_push_event(self->src, g_queue_pop_head(&self->waiting));
        else if (!fill_frame(self, next, &error))
            break;
        else if (flow == GST_FLOW_OK)
            flow = gst_pad_push(self->src, g_queue_pop_head(&self->waiting));
        else
            gst_buffer_unref(g_queue_pop_head(&self->waiting));
    }
    return error ? report(self, error) : flow;
}

/* The sticky events among its frames still hold. */
static void drop_clip(GstNvfp4Depth *self)
{
    if (self->depth)
        nvfp4_depth_reset(self->depth);
    for (gpointer next; (next = g_queue_pop_head(&self->waiting)); gst_mini_object_unref(next))
        if (GST_IS_EVENT(next) && GST_EVENT_IS_STICKY(next))
            gst_pad_store_sticky_event(self->src, next);
}

static gboolean copy_plain_meta(GstBuffer *from, GstMeta **meta, gpointer to)
{
    const GstMetaInfo *info = (*meta)->info;
    const char *const *tags = gst_meta_api_type_get_tags(info->api);

    if (info->transform_func && (!tags || !*tags))
        info->transform_func(to, *meta, from, _gst_meta_transform_copy, &(GstMetaTransformCopy){FALSE, 0, -1});
    return TRUE;
}

static GstFlowReturn take_frame(GstNvfp4Depth *self, GstBuffer *buffer)
{
    g_autoptr(GError) error = NULL;
    GstVideoFrame frame;

    if (!self->upright)
        return GST_FLOW_NOT_NEGOTIATED;
    if (!gst_video_frame_map(&frame, &self->video, buffer, GST_MAP_READ)) {
        g_set_error(&error, GST_STREAM_ERROR, GST_STREAM_ERROR_FORMAT,
                    "A buffer is not a whole frame of its caps. For a raw file, use rawvideoparse.");
        return report(self, error);
    }
    Nvfp4Picture picture = read_picture(self, &frame);
    if (!self->depth)
        make_estimator(self);
    gboolean taken = nvfp4_depth_push(self->depth, &picture, self->flushing, &error);
    gst_video_frame_unmap(&frame);
    if (!taken) {
        drop_clip(self);
        return report(self, error);
    }

    GstBuffer *result = gst_buffer_new();
    gst_buffer_copy_into(result, buffer, GST_BUFFER_COPY_FLAGS | GST_BUFFER_COPY_TIMESTAMPS, 0, -1);
    GST_BUFFER_FLAG_UNSET(result, GST_BUFFER_FLAG_GAP);
    gst_buffer_foreach_meta(buffer, copy_plain_meta, result);
    g_queue_push_tail(&self->waiting, result);
    return push_ready(self);
}

static GstFlowReturn gst_nvfp4_depth_chain(G_GNUC_UNUSED GstPad *pad, GstObject *parent, GstBuffer *buffer)
{
    GstNvfp4Depth *self = GST_NVFP4_DEPTH(parent);
    GstFlowReturn flow = self->flow == GST_FLOW_OK ? take_frame(self, buffer) : self->flow;

    gst_buffer_unref(buffer);
    return flow;
}

/* An event cannot tell upstream of a failure, so the next buffer does. Since none may come, the bus hears at once. */
static void end_clip(GstNvfp4Depth *self)
{
    g_autoptr(GError) error = NULL;

    if (!self->depth)
        return;
    GstFlowReturn flow =
        nvfp4_depth_finish(self->depth, self->flushing, &error) ? push_ready(self) : report(self, error);
    drop_clip(self);
    if (flow == GST_FLOW_NOT_LINKED || flow == GST_FLOW_NOT_NEGOTIATED)
        GST_ELEMENT_FLOW_ERROR(self, flow);
    if (flow != GST_FLOW_OK && flow != GST_FLOW_EOS)
        self->flow = flow;
}

static gboolean make_room(GstNvfp4Depth *self, GError **error)
{
    int width = self->video.width, height = self->video.height;

    g_clear_pointer(&self->upright, g_free);
    if (MAX(width, height) > MAX_SIDE)
        g_set_error(error, NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING,
                    "Depth takes up to %d pixels a side, not %dx%d. Scale the video first.", MAX_SIDE, width, height);
    else if (!(self->upright = g_try_malloc_n((gsize)width * height, 3)))
        g_set_error(error, NVFP4_ERROR, NVFP4_ERROR_OUT_OF_MEMORY,
                    "There is no memory for a frame of %dx%d. Scale the video down.", width, height);
    return self->upright != NULL;
}

static gboolean set_caps(GstNvfp4Depth *self, GstEvent *event)
{
    g_autoptr(GError) error = NULL;
    GstCaps *caps;
    GstVideoInfo video;

    gst_event_parse_caps(event, &caps);
    g_autoptr(GstCaps) control = gst_nvfp4_filter_label_caps(caps, "depth", NULL);
    gboolean valid = gst_video_info_from_caps(&video, caps);
    gst_event_unref(event);
    if (!valid)
        return FALSE;
    if (self->upright && gst_video_info_is_equal(&video, &self->video))
        return TRUE;
    end_clip(self);
    self->video = video;
    if (make_room(self, &error))
        return gst_pad_set_caps(self->src, control);
    self->flow = report(self, error);
    return FALSE;
}

static void read_orientation(GstNvfp4Depth *self, GstEvent *event)
{
    GstVideoOrientationMethod orientation;
    GstTagList *tags;

    gst_event_parse_tag(event, &tags);
    if (gst_video_orientation_from_tag(tags, &orientation) && orientation != self->orientation) {
        end_clip(self);
        self->orientation = orientation;
    }
}

static gboolean gst_nvfp4_depth_sink_event(GstPad *pad, GstObject *parent, GstEvent *event)
{
    GstNvfp4Depth *self = GST_NVFP4_DEPTH(parent);

    switch (GST_EVENT_TYPE(event)) {
    case GST_EVENT_CAPS:
        return set_caps(self, event);
    case GST_EVENT_FLUSH_START:
        g_cancellable_cancel(self->flushing);
        break;
    case GST_EVENT_FLUSH_STOP: {
        gboolean passed = gst_pad_event_default(pad, parent, event);
        g_cancellable_reset(self->flushing);
        drop_clip(self);
        self->flow = GST_FLOW_OK;
        return passed;
    }
    case GST_EVENT_STREAM_START:
        end_clip(self);
        self->orientation = GST_VIDEO_ORIENTATION_IDENTITY;
        break;
    case GST_EVENT_SEGMENT:
    case GST_EVENT_SEGMENT_DONE:
    case GST_EVENT_EOS:
        end_clip(self);
        break;
    case GST_EVENT_TAG:
        read_orientation(self, event);
        break;
    default:
        break;
    }
    if (!GST_EVENT_IS_SERIALIZED(event) || g_queue_is_empty(&self->waiting))
        return gst_pad_event_default(pad, parent, event);
    g_queue_push_tail(&self->waiting, event);
    return TRUE;
}

static gboolean answer_caps(GstNvfp4Depth *self, GstPad *pad, GstQuery *query)
{
    const char *own_kind = pad == self->src ? "depth" : NULL, *other_kind = pad == self->src ? NULL : "depth";
    GstCaps *filter;

    gst_query_parse_caps(query, &filter);
    g_autoptr(GstCaps) possible = gst_pad_get_pad_template_caps(pad);
    g_autoptr(GstCaps) asked = gst_nvfp4_filter_label_caps(possible, other_kind, NULL);
    g_autoptr(GstCaps) other = gst_pad_peer_query_caps(pad == self->src ? self->sink : self->src, asked);
    g_autoptr(GstCaps) own = gst_nvfp4_filter_label_caps(other, own_kind, filter);
    gst_query_set_caps_result(query, own);
    return TRUE;
}

static gboolean gst_nvfp4_depth_query(GstPad *pad, GstObject *parent, GstQuery *query)
{
    if (GST_QUERY_TYPE(query) == GST_QUERY_CAPS)
        return answer_caps(GST_NVFP4_DEPTH(parent), pad, query);
    if (GST_QUERY_TYPE(query) != GST_QUERY_ALLOCATION)
        return gst_pad_query_default(pad, parent, query);
    gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, NULL);
    return TRUE;
}

static GstStateChangeReturn gst_nvfp4_depth_change_state(GstElement *element, GstStateChange transition)
{
    GstNvfp4Depth *self = GST_NVFP4_DEPTH(element);

    if (transition == GST_STATE_CHANGE_READY_TO_PAUSED)
        g_cancellable_reset(self->flushing);
    if (transition == GST_STATE_CHANGE_PAUSED_TO_READY)
        g_cancellable_cancel(self->flushing);

    GstStateChangeReturn result = GST_ELEMENT_CLASS(gst_nvfp4_depth_parent_class)->change_state(element, transition);
    if (transition == GST_STATE_CHANGE_PAUSED_TO_READY) {
        g_queue_clear_full(&self->waiting, (GDestroyNotify)gst_mini_object_unref);
        g_clear_pointer(&self->depth, nvfp4_depth_free);
        g_clear_pointer(&self->context, nvfp4_context_unref);
        g_clear_pointer(&self->upright, g_free);
        self->orientation = GST_VIDEO_ORIENTATION_IDENTITY;
        self->flow = GST_FLOW_OK;
    }
    return result;
}

static void gst_nvfp4_depth_finalize(GObject *object)
{
    GstNvfp4Depth *self = GST_NVFP4_DEPTH(object);

    for (int id = 1; id < PROP_COUNT; id++)
        g_value_unset(&self->settings[id]);
    g_object_unref(self->flushing);
    G_OBJECT_CLASS(gst_nvfp4_depth_parent_class)->finalize(object);
}

static GParamSpec *specs[PROP_COUNT];

static void install_properties(GObjectClass *klass)
{
    const GParamFlags flags = G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY;
    GType scaling_type = g_enum_register_static("GstNvfp4DepthScaling", scalings);

    specs[PROP_MODEL] = g_param_spec_string(
        "model", "Model", "A name, file, folder or hf:// address (unset: video-depth-anything-small)", NULL, flags);
    specs[PROP_SCALING] = g_param_spec_enum("scaling", "Scaling", "Which frames' extremes become black and white",
                                            scaling_type, SCALING_AUTO, flags);
    specs[PROP_WINDOW] = g_param_spec_uint("window", "Window", "How many frames count when scaling by window", 1,
                                           G_MAXUINT16, 90, flags);
    specs[PROP_SIZE] =
        g_param_spec_uint("size", "Size", "The shorter side of what the network sees (0: 518)", 0, G_MAXUINT, 0, flags);
    specs[PROP_DEVICE] = g_param_spec_string("device", "Device", "auto, cpu, cuda or cuda:N", "auto", flags);
    specs[PROP_MEMORY_LIMIT] =
        g_param_spec_string("memory-limit", "Memory limit", "Of the device, such as 2G", NULL, flags);
    specs[PROP_THREADS] =
        g_param_spec_uint("threads", "Threads", "Compute threads (0: one for each processor)", 0, G_MAXUINT, 0, flags);
    specs[PROP_OFFLINE] = g_param_spec_boolean("offline", "Offline", "Never download the model", FALSE, flags);
    g_object_class_install_properties(klass, PROP_COUNT, specs);
    gst_type_mark_as_plugin_api(scaling_type, 0);
}

static void gst_nvfp4_depth_class_init(GstNvfp4DepthClass *klass)
{
    GObjectClass *object_class = G_OBJECT_CLASS(klass);
    GstElementClass *element_class = GST_ELEMENT_CLASS(klass);

    object_class->set_property = gst_nvfp4_depth_set_property;
    object_class->get_property = gst_nvfp4_depth_get_property;
    object_class->finalize = gst_nvfp4_depth_finalize;
    install_properties(object_class);

    element_class->change_state = GST_DEBUG_FUNCPTR(gst_nvfp4_depth_change_state);
    gst_element_class_add_static_pad_template(element_class, &sink_template);
    gst_element_class_add_static_pad_template(element_class, &src_template);
    gst_element_class_set_static_metadata(element_class, "NVFP4 depth control", "Filter/Effect/Video",
                                          "Turns video into maps of depth that guide a generator",
                                          "The gst-nvfp4 authors");
}

static void gst_nvfp4_depth_init(GstNvfp4Depth *self)
{
    for (int id = 1; id < PROP_COUNT; id++)
        g_param_value_set_default(specs[id], g_value_init(&self->settings[id], specs[id]->value_type));
    self->flushing = g_cancellable_new();

    self->sink = gst_pad_new_from_static_template(&sink_template, "sink");
    gst_pad_set_chain_function(self->sink, gst_nvfp4_depth_chain);
    gst_pad_set_event_function(self->sink, gst_nvfp4_depth_sink_event);
    gst_pad_set_query_function(self->sink, gst_nvfp4_depth_query);
    gst_element_add_pad(GST_ELEMENT(self), self->sink);

    self->src = gst_pad_new_from_static_template(&src_template, "src");
    gst_pad_set_query_function(self->src, gst_nvfp4_depth_query);
    gst_element_add_pad(GST_ELEMENT(self), self->src);
}
