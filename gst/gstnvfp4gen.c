/**
 * SECTION:element-nvfp4gen
 * @title: nvfp4gen
 *
 * Makes a video clip from a prompt with a diffusion transformer, then sends EOS. The size and the frame rate come from
 * the caps, or else from the model. Progress is posted in `nvfp4-progress` element messages, and the outcome in an
 * `nvfp4-clip` message.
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
 */

/* No base class fits: GstBaseSrc cannot have a second pad, and GstAggregator does not run without a sink pad. So a
 * worker thread runs the engine and fills a queue, and the source pad's own task empties it. */

#include "gstnvfp4gen.h"

#include "gstnvfp4caps.h"
#include "gstnvfp4context.h"
#include "gstnvfp4messages.h"
#include "gstnvfp4worker.h"

#define MAX_QUEUED_FRAMES 8

struct _GstNvfp4Gen {
    GstElement parent;

    GstNvfp4Settings *settings; /* under the object lock */
    Nvfp4Context *context;      /* kept in READY, where GStreamer forgets it, because the model belongs to it */
    GstNvfp4Monitor monitor;
    GstNvfp4Output *src;
    GstNvfp4Worker *worker;
};

static GstStaticPadTemplate src_template =
    GST_STATIC_PAD_TEMPLATE("src", GST_PAD_SRC, GST_PAD_ALWAYS, GST_STATIC_CAPS(GST_NVFP4_VIDEO_CAPS));

G_DEFINE_TYPE(GstNvfp4Gen, gst_nvfp4_gen, GST_TYPE_ELEMENT)
GST_ELEMENT_REGISTER_DEFINE_WITH_CODE(nvfp4gen, "nvfp4gen", GST_RANK_NONE, GST_TYPE_NVFP4_GEN,
                                      GST_DEBUG_CATEGORY_INIT(gst_nvfp4_debug, "nvfp4gen", 0, "NVFP4 video generator"))

static void gst_nvfp4_gen_set_property(GObject *object, guint id, const GValue *value, GParamSpec *pspec)
{
    GstNvfp4Gen *self = GST_NVFP4_GEN(object);

    GST_OBJECT_LOCK(self);
    gst_nvfp4_settings_set(self->settings, id, value);
    gboolean started = GST_STATE(self) > GST_STATE_READY;
    GST_OBJECT_UNLOCK(self);

    if (started)
        gst_nvfp4_post_notice(GST_ELEMENT(self), NVFP4_NOTICE_WARNING,
                              "The new value of %s takes effect at the next start from READY.", pspec->name);
}

static void gst_nvfp4_gen_get_property(GObject *object, guint id, GValue *value, G_GNUC_UNUSED GParamSpec *pspec)
{
    GstNvfp4Gen *self = GST_NVFP4_GEN(object);

    GST_OBJECT_LOCK(self);
    gst_nvfp4_settings_get(self->settings, id, value);
    GST_OBJECT_UNLOCK(self);
}

static void gst_nvfp4_gen_cancel(GstNvfp4Gen *self)
{
    gst_nvfp4_worker_interrupt(self->worker, GST_NVFP4_INTERRUPT_CANCEL);
}

static void gst_nvfp4_gen_output_refused(GstElement *element)
{
    gst_nvfp4_worker_interrupt(GST_NVFP4_GEN(element)->worker, GST_NVFP4_INTERRUPT_DOWNSTREAM);
}

static gboolean gst_nvfp4_gen_send_event(GstElement *element, GstEvent *event)
{
    GstNvfp4Gen *self = GST_NVFP4_GEN(element);

    switch (GST_EVENT_TYPE(event)) {
    case GST_EVENT_EOS:
        /* The worker sends EOS as it ends, behind the frames that it has made. */
        gst_nvfp4_output_set_eos_seqnum(self->src, gst_event_get_seqnum(event));
        gst_event_unref(event);
        return gst_nvfp4_worker_interrupt(self->worker, GST_NVFP4_INTERRUPT_EOS);
    case GST_EVENT_FLUSH_START:
    case GST_EVENT_FLUSH_STOP:
        return gst_nvfp4_output_flush(self->src, event);
    default:
        return GST_ELEMENT_CLASS(gst_nvfp4_gen_parent_class)->send_event(element, event);
    }
}

static void gst_nvfp4_gen_start(GstNvfp4Gen *self)
{
    /* Here and not on the worker: a bin changes its children's states in turn, so they cannot each make a context. */
    gst_nvfp4_ensure_context(GST_ELEMENT(self), &self->context);

    GST_OBJECT_LOCK(self);
    GstNvfp4Settings *settings = gst_nvfp4_settings_copy(self->settings);
    GST_OBJECT_UNLOCK(self);

    gst_nvfp4_worker_start(self->worker, self->context, settings);
}

static GstStateChangeReturn gst_nvfp4_gen_change_state(GstElement *element, GstStateChange transition)
{
    GstNvfp4Gen *self = GST_NVFP4_GEN(element);

    if (transition == GST_STATE_CHANGE_PAUSED_TO_READY)
        gst_nvfp4_worker_interrupt(self->worker, GST_NVFP4_INTERRUPT_SHUTDOWN);

    GstStateChangeReturn result = GST_ELEMENT_CLASS(gst_nvfp4_gen_parent_class)->change_state(element, transition);
    if (result == GST_STATE_CHANGE_FAILURE)
        return result;

    switch (transition) {
    case GST_STATE_CHANGE_READY_TO_PAUSED:
        gst_nvfp4_gen_start(self);
        break;
    case GST_STATE_CHANGE_PAUSED_TO_READY:
        gst_nvfp4_worker_join(self->worker);
        break;
    case GST_STATE_CHANGE_READY_TO_NULL:
        gst_nvfp4_worker_unload(self->worker);
        g_clear_pointer(&self->context, nvfp4_context_unref);
        break;
    default:
        break;
    }
    return result;
}

static void gst_nvfp4_gen_finalize(GObject *object)
{
    GstNvfp4Gen *self = GST_NVFP4_GEN(object);

    gst_nvfp4_worker_free(self->worker);
    gst_nvfp4_settings_free(self->settings);
    g_cond_clear(&self->monitor.changed);
    g_mutex_clear(&self->monitor.lock);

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
    gst_element_class_add_static_pad_template(element_class, &src_template);
    gst_element_class_set_static_metadata(element_class, "NVFP4 video generator", "Source/Video",
                                          "Makes video from a prompt with a diffusion transformer",
                                          "The gst-nvfp4 authors");
}

static void gst_nvfp4_gen_init(GstNvfp4Gen *self)
{
    GstElement *element = GST_ELEMENT(self);

    g_mutex_init(&self->monitor.lock);
    g_cond_init(&self->monitor.changed);
    self->settings = gst_nvfp4_settings_new();
    self->src = gst_nvfp4_output_new(gst_element_get_pad_template(element, "src"), &self->monitor, MAX_QUEUED_FRAMES,
                                     gst_nvfp4_gen_output_refused);
    self->worker = gst_nvfp4_worker_new(element, &self->monitor, self->src);
    gst_element_add_pad(element, GST_PAD(self->src));

    /* A bin sends EOS only to its sources. */
    GST_OBJECT_FLAG_SET(self, GST_ELEMENT_FLAG_SOURCE);
}
