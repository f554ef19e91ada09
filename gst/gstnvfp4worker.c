#include "gstnvfp4worker.h"

#include "gstnvfp4clip.h"

struct GstNvfp4Worker {
    GstElement *element;
    GstNvfp4Monitor *monitor;
    GstNvfp4Output *output;

    /* Under the monitor's lock. */
    GCancellable *cancellable; /* from the start to the join */
    GstNvfp4Interrupt interrupt;

    /* The thread's own, from the start to the join. */
    GThread *thread;
    Nvfp4Context *context;
    GstNvfp4Settings *settings;
    GstNvfp4Video *video;
    Nvfp4Model *model;
    Nvfp4Model *stale_model; /* for the thread to free, as unmapping weights takes time */
};

static const char *const interrupt_reasons[] = {
    [GST_NVFP4_INTERRUPT_NONE] = "The engine cancelled the clip.",
    [GST_NVFP4_INTERRUPT_CANCEL] = "The application cancelled the clip.",
    [GST_NVFP4_INTERRUPT_EOS] = "The application ended the stream.",
    [GST_NVFP4_INTERRUPT_DOWNSTREAM] = "Downstream takes no more frames.",
    [GST_NVFP4_INTERRUPT_SHUTDOWN] = "The element was stopped.",
};

GstNvfp4Worker *gst_nvfp4_worker_new(GstElement *element, GstNvfp4Monitor *monitor, GstNvfp4Output *output)
{
    GstNvfp4Worker *self = g_new0(GstNvfp4Worker, 1);

    self->element = element;
    self->monitor = monitor;
    self->output = output;
    return self;
}

void gst_nvfp4_worker_free(GstNvfp4Worker *self)
{
    gst_nvfp4_worker_unload(self);
    g_free(self);
}

static void report(GstNvfp4Worker *self, const GstNvfp4Clip *clip, GstNvfp4Outcome *outcome)
{
    g_mutex_lock(&self->monitor->lock);
    GstNvfp4Interrupt interrupt = self->interrupt;
    g_mutex_unlock(&self->monitor->lock);

    gboolean cancelled = g_error_matches(outcome->error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
    if (cancelled) {
        g_clear_error(&outcome->error);
        outcome->error = g_error_new_literal(G_IO_ERROR, G_IO_ERROR_CANCELLED, interrupt_reasons[interrupt]);
    } else if (outcome->error) {
        gst_nvfp4_wait_for_listener(self->element, clip->cancellable);
    }

    /* The outcome goes first, since applications stop reading the bus at an error. */
    gst_nvfp4_post_outcome(self->element, clip->index, outcome);
    if (outcome->error && !cancelled)
        gst_nvfp4_post_error(self->element, outcome->error);
    else if (outcome->frames == 0 && interrupt <= GST_NVFP4_INTERRUPT_EOS)
        gst_nvfp4_post_notice(self->element, NVFP4_NOTICE_WARNING,
                              "Stopped before the first frame, so the output holds no video.");
}

static gpointer run(gpointer user_data)
{
    GstNvfp4Worker *self = user_data;

    g_clear_pointer(&self->stale_model, nvfp4_model_unref);
    if (!self->model)
        self->model = gst_nvfp4_settings_make_model(self->settings, self->context);
    self->video = gst_nvfp4_video_new(self->element, self->output, gst_util_group_id_next());

    GstNvfp4Clip clip = {
        .element = self->element,
        .index = 0,
        .settings = self->settings,
        .model = self->model,
        .video = self->video,
        .cancellable = self->cancellable,
    };
    GstNvfp4Outcome outcome = gst_nvfp4_clip_make(&clip);
    report(self, &clip, &outcome);
    g_clear_error(&outcome.error);

    /* After an error too, so that a muxer can finish its file. */
    gst_nvfp4_video_end(self->video);
    return NULL;
}

void gst_nvfp4_worker_start(GstNvfp4Worker *self, Nvfp4Context *context, GstNvfp4Settings *settings)
{
    if (self->model && (context != self->context || !gst_nvfp4_settings_same_model(settings, self->settings)))
        self->stale_model = g_steal_pointer(&self->model);
    g_clear_pointer(&self->context, nvfp4_context_unref);
    g_clear_pointer(&self->settings, gst_nvfp4_settings_free);
    self->context = nvfp4_context_ref(context);
    self->settings = settings;

    g_mutex_lock(&self->monitor->lock);
    self->cancellable = g_cancellable_new();
    self->interrupt = GST_NVFP4_INTERRUPT_NONE;
    g_mutex_unlock(&self->monitor->lock);

    self->thread = g_thread_new("nvfp4gen", run, self);
}

gboolean gst_nvfp4_worker_interrupt(GstNvfp4Worker *self, GstNvfp4Interrupt interrupt)
{
    g_mutex_lock(&self->monitor->lock);
    g_autoptr(GCancellable) cancellable = self->cancellable ? g_object_ref(self->cancellable) : NULL;
    self->interrupt = MAX(self->interrupt, interrupt);
    g_mutex_unlock(&self->monitor->lock);
    if (!cancellable)
        return FALSE;

    GST_DEBUG_OBJECT(self->element, "interrupting: %s", interrupt_reasons[interrupt]);
    g_cancellable_cancel(cancellable);

    g_mutex_lock(&self->monitor->lock);
    g_cond_broadcast(&self->monitor->changed);
    g_mutex_unlock(&self->monitor->lock);
    return TRUE;
}

void gst_nvfp4_worker_join(GstNvfp4Worker *self)
{
    g_clear_pointer(&self->thread, g_thread_join);
    g_clear_pointer(&self->video, gst_nvfp4_video_free);

    g_mutex_lock(&self->monitor->lock);
    g_clear_object(&self->cancellable);
    g_mutex_unlock(&self->monitor->lock);
}

void gst_nvfp4_worker_unload(GstNvfp4Worker *self)
{
    g_clear_pointer(&self->model, nvfp4_model_unref);
    g_clear_pointer(&self->context, nvfp4_context_unref);
    g_clear_pointer(&self->settings, gst_nvfp4_settings_free);
}
