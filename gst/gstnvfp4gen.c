/**
 * SECTION:element-nvfp4gen
 * @title: nvfp4gen
 *
 * Makes video clips with a diffusion transformer: one from the `prompt` property, one for each prompt on the `text`
 * pad, or with `is-live` one after another without end. The `init` pad gives a picture to start from or a video to
 * continue or edit, `last` a picture to end on, `reference_%u` pictures or sounds to draw on, and `control_%u` video to
 * follow, within `mask_%u`. The `audio` pad carries sound, and `preview` the estimate
 * after each step. The size and the frame rate come from the caps, or else from the control or the model. Progress is
 * posted in `nvfp4-progress` element messages, and each outcome in an `nvfp4-clip` message.
 *
 * ## Example launch lines
 * |[
 * gst-launch-1.0 -e nvfp4gen model=Cosmos3-Nano-NVFP4 prompt="a corgi astronaut" ! \
 *     videoconvert ! x264enc ! mp4mux ! filesink location=corgi.mp4
 * ]|
 * |[
 * gst-launch-1.0 nvfp4gen model=Cosmos3-Nano-NVFP4 prompt-file=fox.json seed=7 ! \
 *     video/x-raw,width=512,height=512,framerate=0/1 ! pngenc ! filesink location=fox.png
 * ]|
 * |[
 * gst-launch-1.0 -e nvfp4gen name=gen model=Cosmos3-Nano-NVFP4 transition=continue \
 *     filesrc location=shots.srt ! subparse ! gen.text  filesrc location=start.png ! pngdec ! gen.init \
 *     gen.src ! x264enc ! mp4mux name=mux ! filesink location=film.mp4  gen.audio ! audioconvert ! opusenc ! mux.
 * ]|
 */

/* No base class fits: GstBaseSrc cannot have a second pad, and GstAggregator does not run without a sink pad. So a
 * worker thread runs the engine and fills queues, which each source pad's own task empties. Sink pads only collect. */

#include "gstnvfp4gen.h"

#include "gstnvfp4context.h"
#include "gstnvfp4graph.h"
#include "gstnvfp4messages.h"
#include "gstnvfp4picture.h"
#include "gstnvfp4worker.h"

struct _GstNvfp4Gen {
    GstElement parent;

    GstNvfp4Parts parts;
    Nvfp4Context *context; /* kept in READY, where GStreamer forgets it, because the model belongs to it */
    GstNvfp4Worker *worker;
    gboolean live; /* since the last start; under the object lock */
};

static void gst_nvfp4_gen_child_proxy_init(GstChildProxyInterface *iface);
static void gst_nvfp4_gen_preset_init(GstPresetInterface *iface);

G_DEFINE_TYPE_WITH_CODE(GstNvfp4Gen, gst_nvfp4_gen, GST_TYPE_ELEMENT,
                        G_IMPLEMENT_INTERFACE(GST_TYPE_CHILD_PROXY, gst_nvfp4_gen_child_proxy_init)
                            G_IMPLEMENT_INTERFACE(GST_TYPE_PRESET, gst_nvfp4_gen_preset_init))
GST_ELEMENT_REGISTER_DEFINE_WITH_CODE(nvfp4gen, "nvfp4gen", GST_RANK_NONE, GST_TYPE_NVFP4_GEN,
                                      GST_DEBUG_CATEGORY_INIT(gst_nvfp4_debug, "nvfp4gen", 0, "NVFP4 video generator"))

static void gst_nvfp4_gen_set_property(GObject *object, guint id, const GValue *value, GParamSpec *pspec)
{
    GstNvfp4Gen *self = GST_NVFP4_GEN(object);
    g_autoptr(GstPad) text = gst_element_get_static_pad(GST_ELEMENT(self), "text");

    GST_OBJECT_LOCK(self);
    gst_nvfp4_settings_set(self->parts.settings, id, value);
    gboolean for_next_clip = (pspec->flags & GST_PARAM_MUTABLE_PLAYING) && (text || self->live);
    GST_OBJECT_UNLOCK(self);

    if (!for_next_clip)
        gst_nvfp4_warn_if_started(GST_ELEMENT(self), pspec);
}

static void gst_nvfp4_gen_get_property(GObject *object, guint id, GValue *value, G_GNUC_UNUSED GParamSpec *pspec)
{
    GstNvfp4Gen *self = GST_NVFP4_GEN(object);

    GST_OBJECT_LOCK(self);
    gst_nvfp4_settings_get(self->parts.settings, id, value);
    GST_OBJECT_UNLOCK(self);
}

static char **gst_nvfp4_gen_get_preset_properties(G_GNUC_UNUSED GstPreset *preset)
{
    return gst_nvfp4_settings_list_for_presets();
}

static void gst_nvfp4_gen_preset_init(GstPresetInterface *iface)
{
    iface->get_property_names = gst_nvfp4_gen_get_preset_properties;
}

static void gst_nvfp4_gen_cancel(GstNvfp4Gen *self)
{
    gst_nvfp4_worker_interrupt(self->worker, GST_NVFP4_INTERRUPT_CANCEL);
}

gboolean gst_nvfp4_gen_choose_size(GstNvfp4Gen *self, const GstVideoInfo *video, GCancellable *cancellable, int *width,
                                   int *height)
{
    g_autoptr(GstPad) src = gst_element_get_static_pad(GST_ELEMENT(self), "src");
    GstNvfp4Wish wish;
    GstVideoInfo chosen;

    if ((video && !gst_nvfp4_picture_square_size(video, width, height)) ||
        !gst_nvfp4_worker_get_wish(self->worker, cancellable, &wish))
        return FALSE;
    if (video)
        gst_nvfp4_wish_set_size(&wish, *width, *height);
    g_autoptr(GstCaps) caps = gst_nvfp4_caps_choose(src, &wish, &chosen, NULL);
    if (!caps)
        return FALSE;
    *width = chosen.width;
    *height = chosen.height;
    return TRUE;
}

/* Pads */

static void gst_nvfp4_gen_output_refused(GstElement *element, GstNvfp4Output *output, GstFlowReturn flow)
{
    GstNvfp4Worker *worker = GST_NVFP4_GEN(element)->worker;

    /* The video goes on when only the sound, the previews or another view are no longer wanted. */
    if (flow == GST_FLOW_EOS && !g_str_equal(GST_PAD_NAME(output), "src"))
        return;
    gst_nvfp4_worker_interrupt(worker, flow == GST_NVFP4_FLOW_FAILED ? GST_NVFP4_INTERRUPT_FAILURE
                                                                     : GST_NVFP4_INTERRUPT_DOWNSTREAM);
}

static GstPad *gst_nvfp4_gen_request_new_pad(GstElement *element, GstPadTemplate *template, const char *name,
                                             G_GNUC_UNUSED const GstCaps *caps)
{
    return gst_nvfp4_pads_request(GST_NVFP4_GEN(element)->parts.pads, template, name);
}

static void gst_nvfp4_gen_release_pad(GstElement *element, GstPad *pad)
{
    gst_nvfp4_pads_release(GST_NVFP4_GEN(element)->parts.pads, pad);
}

static GObject *gst_nvfp4_gen_get_child_by_index(GstChildProxy *proxy, guint index)
{
    GST_OBJECT_LOCK(proxy);
    GObject *pad = g_list_nth_data(GST_ELEMENT(proxy)->pads, index);
    if (pad)
        gst_object_ref(pad);
    GST_OBJECT_UNLOCK(proxy);
    return pad;
}

static guint gst_nvfp4_gen_get_children_count(GstChildProxy *proxy)
{
    GST_OBJECT_LOCK(proxy);
    guint count = GST_ELEMENT(proxy)->numpads;
    GST_OBJECT_UNLOCK(proxy);
    return count;
}

static void gst_nvfp4_gen_child_proxy_init(GstChildProxyInterface *iface)
{
    iface->get_child_by_index = gst_nvfp4_gen_get_child_by_index;
    iface->get_children_count = gst_nvfp4_gen_get_children_count;
}

/* Events and states */

static gboolean is_live(GstNvfp4Gen *self)
{
    GST_OBJECT_LOCK(self);
    gboolean live = self->live;
    GST_OBJECT_UNLOCK(self);
    return live;
}

static gboolean set_eos_seqnum(G_GNUC_UNUSED GstElement *element, GstPad *pad, gpointer eos)
{
    gst_nvfp4_output_set_eos_seqnum(GST_NVFP4_OUTPUT(pad), gst_event_get_seqnum(eos));
    return TRUE;
}

/* Those that keep time with src: the sound and the other views. */
static gboolean add_if_follower(G_GNUC_UNUSED GstElement *element, GstPad *pad, gpointer followers)
{
    if (!g_str_equal(GST_PAD_NAME(pad), "src") && !g_str_equal(GST_PAD_NAME(pad), "preview"))
        g_ptr_array_add(followers, gst_object_ref(pad));
    return TRUE;
}

static gboolean flush(GstNvfp4Gen *self, GstEvent *event)
{
    g_autoptr(GstPad) src = gst_element_get_static_pad(GST_ELEMENT(self), "src");
    g_autoptr(GPtrArray) followers = g_ptr_array_new_with_free_func(gst_object_unref);

    gst_element_foreach_src_pad(GST_ELEMENT(self), add_if_follower, followers);
    /* A new time would put the frames out of step with the clock or the other streams. */
    if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP && (followers->len > 0 || is_live(self))) {
        guint32 seqnum = gst_event_get_seqnum(event);
        gst_event_take(&event, gst_event_new_flush_stop(FALSE));
        gst_event_set_seqnum(event, seqnum);
    }
    for (guint i = 0; i < followers->len; i++)
        gst_nvfp4_output_flush(followers->pdata[i], gst_event_ref(event));
    return gst_nvfp4_output_flush(GST_NVFP4_OUTPUT(src), event);
}

static gboolean gst_nvfp4_gen_send_event(GstElement *element, GstEvent *event)
{
    GstNvfp4Gen *self = GST_NVFP4_GEN(element);

    switch (GST_EVENT_TYPE(event)) {
    case GST_EVENT_EOS:
        /* The worker sends EOS as it ends, behind the frames that it has made. */
        gst_element_foreach_src_pad(element, set_eos_seqnum, event);
        gst_event_unref(event);
        if (!gst_nvfp4_worker_interrupt(self->worker, GST_NVFP4_INTERRUPT_EOS))
            return FALSE;
        gst_nvfp4_pads_close_inputs(element);
        return TRUE;
    case GST_EVENT_FLUSH_START:
    case GST_EVENT_FLUSH_STOP:
        return flush(self, event);
    default:
        return GST_ELEMENT_CLASS(gst_nvfp4_gen_parent_class)->send_event(element, event);
    }
}

static gboolean gst_nvfp4_gen_start(GstNvfp4Gen *self)
{
    g_autoptr(GError) error = NULL;

    /* Here and not on the worker: a bin changes its children's states in turn, so they cannot each make a context. */
    gst_nvfp4_ensure_context(GST_ELEMENT(self), &self->context);
    gst_object_sync_values(GST_OBJECT(self), 0);

    GST_OBJECT_LOCK(self);
    GstNvfp4Settings *settings = gst_nvfp4_settings_copy(self->parts.settings);
    self->live = gst_nvfp4_settings_get_modes(settings).live;
    GST_OBJECT_UNLOCK(self);

    gst_nvfp4_get_eos_first(GST_ELEMENT(self));
    gst_nvfp4_pads_start(self->parts.pads);
    if (gst_nvfp4_worker_start(self->worker, self->context, settings, &error))
        return TRUE;
    gst_nvfp4_pads_stop(self->parts.pads);
    gst_nvfp4_post_error(GST_ELEMENT(self), error);
    return FALSE;
}

static GstStateChangeReturn gst_nvfp4_gen_change_state(GstElement *element, GstStateChange transition)
{
    GstNvfp4Gen *self = GST_NVFP4_GEN(element);

    gst_nvfp4_playout_set_playing(self->parts.playout, GST_STATE_TRANSITION_NEXT(transition) == GST_STATE_PLAYING);
    if (transition == GST_STATE_CHANGE_PAUSED_TO_READY)
        gst_nvfp4_worker_interrupt(self->worker, GST_NVFP4_INTERRUPT_SHUTDOWN);

    GstStateChangeReturn result = GST_ELEMENT_CLASS(gst_nvfp4_gen_parent_class)->change_state(element, transition);
    if (result == GST_STATE_CHANGE_FAILURE)
        return result;

    switch (transition) {
    case GST_STATE_CHANGE_READY_TO_PAUSED:
        if (gst_nvfp4_gen_start(self))
            break;
        /* The parent has activated the pads. */
        GST_ELEMENT_CLASS(gst_nvfp4_gen_parent_class)->change_state(element, GST_STATE_CHANGE_PAUSED_TO_READY);
        return GST_STATE_CHANGE_FAILURE;
    case GST_STATE_CHANGE_PAUSED_TO_READY:
        gst_nvfp4_worker_join(self->worker);
        gst_nvfp4_pads_stop(self->parts.pads);
        break;
    case GST_STATE_CHANGE_READY_TO_NULL:
        gst_nvfp4_worker_unload(self->worker);
        g_clear_pointer(&self->context, nvfp4_context_unref);
        break;
    default:
        break;
    }
    return is_live(self) && GST_STATE_TRANSITION_NEXT(transition) == GST_STATE_PAUSED ? GST_STATE_CHANGE_NO_PREROLL
                                                                                      : result;
}

static void gst_nvfp4_gen_finalize(GObject *object)
{
    GstNvfp4Gen *self = GST_NVFP4_GEN(object);

    gst_nvfp4_worker_free(self->worker);
    gst_nvfp4_settings_free(self->parts.settings);
    gst_nvfp4_playout_free(self->parts.playout);
    gst_nvfp4_pads_free(self->parts.pads);
    gst_nvfp4_monitor_unref(self->parts.monitor);

    G_OBJECT_CLASS(gst_nvfp4_gen_parent_class)->finalize(object);
}

static void gst_nvfp4_gen_class_init(GstNvfp4GenClass *klass)
{
    GObjectClass *object_class = G_OBJECT_CLASS(klass);
    GstElementClass *element_class = GST_ELEMENT_CLASS(klass);

    object_class->set_property = gst_nvfp4_gen_set_property;
    object_class->get_property = gst_nvfp4_gen_get_property;
    object_class->finalize = gst_nvfp4_gen_finalize;
    gst_nvfp4_settings_install_properties(object_class);

    /**
     * GstNvfp4Gen::cancel:
     *
     * Drops the clip in progress and goes on to the next, or to EOS if there is none. It does not wait, and may be
     * emitted from any thread.
     */
    g_signal_new_class_handler("cancel", G_TYPE_FROM_CLASS(klass), G_SIGNAL_RUN_LAST | G_SIGNAL_ACTION,
                               G_CALLBACK(gst_nvfp4_gen_cancel), NULL, NULL, NULL, G_TYPE_NONE, 0);

    element_class->change_state = GST_DEBUG_FUNCPTR(gst_nvfp4_gen_change_state);
    element_class->send_event = GST_DEBUG_FUNCPTR(gst_nvfp4_gen_send_event);
    element_class->request_new_pad = GST_DEBUG_FUNCPTR(gst_nvfp4_gen_request_new_pad);
    element_class->release_pad = GST_DEBUG_FUNCPTR(gst_nvfp4_gen_release_pad);
    gst_nvfp4_pads_add_templates(element_class);
    gst_element_class_set_static_metadata(element_class, "NVFP4 video generator", "Source/Video",
                                          "Makes video from a prompt with a diffusion transformer",
                                          "The gst-nvfp4 authors");
}

static void gst_nvfp4_gen_init(GstNvfp4Gen *self)
{
    GstElement *element = GST_ELEMENT(self);
    GstNvfp4Monitor *monitor = gst_nvfp4_monitor_new();

    self->parts = (GstNvfp4Parts){
        .element = element,
        .monitor = monitor,
        .settings = gst_nvfp4_settings_new(),
        .pads = gst_nvfp4_pads_new(element, monitor, gst_nvfp4_gen_output_refused),
        .playout = gst_nvfp4_playout_new(element, monitor),
    };
    self->worker = gst_nvfp4_worker_new(&self->parts);

    /* A bin sends EOS only to its sources. */
    GST_OBJECT_FLAG_SET(self, GST_ELEMENT_FLAG_SOURCE);
}
