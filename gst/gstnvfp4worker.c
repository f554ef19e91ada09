#include "gstnvfp4worker.h"

#include "gstnvfp4memory.h"
#include "gstnvfp4sequence.h"

/* In live mode, between a failed clip and the next try. */
#define RETRY_DELAY G_TIME_SPAN_SECOND
#define EOS_DELAY (500 * G_TIME_SPAN_MILLISECOND)

struct GstNvfp4Worker {
    GstNvfp4Parts parts;

    /* Under the monitor's lock, which the thread needs only to change them. */
    GCancellable *stop; /* ends the run; it is there from the start to the join */
    GCancellable *skip; /* ends the clip */
    GstNvfp4Interrupt interrupt;
    gboolean describing;
    GstNvfp4Wish wish; /* the model's; all 0 if it could not be read */

    /* The thread's own, from the start to the join. */
    GThread *thread;
    Nvfp4Context *context;
    GstNvfp4Settings *settings;
    GstNvfp4Streams *streams;
    Nvfp4Model *model;
    Nvfp4Model *stale_model; /* for the thread to free, as unmapping weights takes time */
};

static const char *const interrupt_reasons[] = {
    [GST_NVFP4_INTERRUPT_NONE] = "The engine cancelled the clip.",
    [GST_NVFP4_INTERRUPT_CANCEL] = "The application cancelled the clip.",
    [GST_NVFP4_INTERRUPT_EOS] = "The application ended the stream.",
    [GST_NVFP4_INTERRUPT_DOWNSTREAM] = "Downstream takes no more frames.",
    [GST_NVFP4_INTERRUPT_FAILURE] = "There was no memory for a preview, or for live output.",
    [GST_NVFP4_INTERRUPT_SHUTDOWN] = "The element was stopped.",
};

GstNvfp4Worker *gst_nvfp4_worker_new(const GstNvfp4Parts *parts)
{
    GstNvfp4Worker *self = g_new0(GstNvfp4Worker, 1);

    self->parts = *parts;
    return self;
}

void gst_nvfp4_worker_free(GstNvfp4Worker *self)
{
    gst_nvfp4_worker_unload(self);
    g_free(self);
}

static GstNvfp4Interrupt get_interrupt(GstNvfp4Worker *self)
{
    gst_nvfp4_monitor_lock(self->parts.monitor);
    GstNvfp4Interrupt interrupt = self->interrupt;
    gst_nvfp4_monitor_unlock(self->parts.monitor);
    return interrupt;
}

/* The thread's side */

static gboolean is_cancellation(const GError *error)
{
    return g_error_matches(error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
}

/* Returns TRUE if the clip failed. The failure is `fatal`, or else the caller's to report. */
static gboolean report(GstNvfp4Worker *self, guint clip, GstNvfp4Outcome *outcome, gboolean fatal)
{
    gboolean failed = outcome->error && !is_cancellation(outcome->error);

    if (outcome->error && !failed) {
        g_clear_error(&outcome->error);
        outcome->error = g_error_new_literal(G_IO_ERROR, G_IO_ERROR_CANCELLED, interrupt_reasons[get_interrupt(self)]);
    }
    if (failed && fatal)
        gst_nvfp4_wait_for_listener(self->parts.element, self->stop);
    /* The outcome goes first, since applications stop reading the bus at an error. */
    gst_nvfp4_post_outcome(self->parts.element, clip, outcome);
    if (failed && fatal)
        gst_nvfp4_post_error(self->parts.element, outcome->error);
    return failed;
}

static void publish_wish(GstNvfp4Worker *self, const Nvfp4Description *model)
{
    gst_nvfp4_monitor_lock(self->parts.monitor);
    self->describing = FALSE;
    if (model)
        self->wish = gst_nvfp4_wish_of_model(model);
    gst_nvfp4_monitor_signal_and_unlock(self->parts.monitor);
}

static gboolean prepare(GstNvfp4Worker *self, const GstNvfp4Clip *first, GError **error)
{
    const Nvfp4Description *model = gst_nvfp4_clip_describe_model(first, error);

    publish_wish(self, model);
    return model && gst_nvfp4_streams_negotiate(self->streams, model, first->cancellable, error);
}

/* A cancel that came between clips had nothing to drop. */
static void forget_cancel(GstNvfp4Worker *self)
{
    gst_nvfp4_monitor_lock(self->parts.monitor);
    if (self->interrupt == GST_NVFP4_INTERRUPT_CANCEL) {
        self->interrupt = GST_NVFP4_INTERRUPT_NONE;
        g_object_unref(self->skip);
        self->skip = g_cancellable_new();
    }
    gst_nvfp4_monitor_unlock(self->parts.monitor);
}

static void pause_unless_stopped(GstNvfp4Worker *self, GTimeSpan time)
{
    gint64 deadline = g_get_monotonic_time() + time;

    gst_nvfp4_monitor_lock(self->parts.monitor);
    while (gst_nvfp4_monitor_wait(self->parts.monitor, self->stop, deadline))
        ;
    gst_nvfp4_monitor_unlock(self->parts.monitor);
}

/* Live output goes on, and so does a list after a blocked clip. A failure that lasts is told once. */
static void ride_out(GstNvfp4Worker *self, const GError *failure, const GError *previous)
{
    gboolean live = self->streams->modes.live;

    if (!live || !previous || !g_str_equal(failure->message, previous->message))
        gst_nvfp4_post_notice(self->parts.element, NVFP4_NOTICE_WARNING, "A clip failed, and is left out. %s",
                              failure->message);
    if (live)
        pause_unless_stopped(self, RETRY_DELAY);
}

/* Returns FALSE if it has posted an error. */
static gboolean make_clips(GstNvfp4Worker *self, GstNvfp4Sequence *sequence)
{
    gboolean many = gst_nvfp4_streams_have_many_clips(self->streams);
    gboolean on_air = FALSE; /* a live clip has been made, so the model and the settings can work */
    g_autoptr(GError) previous = NULL;

    for (;;) {
        GError *problem = NULL;
        gboolean ready = gst_nvfp4_sequence_wait(sequence, self->stop, &problem);
        if ((!ready && !problem) || (many && get_interrupt(self) > GST_NVFP4_INTERRUPT_CANCEL)) {
            g_clear_error(&problem);
            return TRUE;
        }
        if (many)
            forget_cancel(self);

        GstNvfp4Clip clip = gst_nvfp4_sequence_get_clip(sequence, self->skip);
        GstNvfp4Outcome outcome =
            ready ? gst_nvfp4_clip_make(&clip) : (GstNvfp4Outcome){clip.has_seed, clip.seed, .error = problem};
        gboolean fatal = !on_air && !(many && g_error_matches(outcome.error, NVFP4_ERROR, NVFP4_ERROR_BLOCKED));
        gboolean failed = report(self, clip.index, &outcome, fatal);
        if (failed && !fatal)
            ride_out(self, outcome.error, previous);

        gst_nvfp4_sequence_advance(sequence, &outcome);
        on_air |= self->streams->modes.live && !outcome.error;
        g_clear_error(&previous);
        previous = outcome.error;
        if (failed && fatal)
            return FALSE;
    }
}

/* Returns FALSE if it has posted an error. */
static gboolean work(GstNvfp4Worker *self)
{
    g_autoptr(GstNvfp4Sequence) sequence =
        gst_nvfp4_sequence_new(self->streams, self->model, self->settings, self->parts.settings);
    gboolean many = gst_nvfp4_streams_have_many_clips(self->streams);
    GstNvfp4Clip first = gst_nvfp4_sequence_get_clip(sequence, many ? self->stop : self->skip);
    GstNvfp4Outcome outcome = {.has_seed = first.has_seed, .seed = first.seed};

    if (prepare(self, &first, &outcome.error))
        return make_clips(self, sequence);
    gboolean failed = report(self, first.index, &outcome, TRUE);
    g_clear_error(&outcome.error);
    return !failed;
}

static gpointer run(gpointer user_data)
{
    GstNvfp4Worker *self = user_data;
    const GstNvfp4Parts *parts = &self->parts;
    GstNvfp4Modes modes = gst_nvfp4_settings_get_modes(self->settings);

    g_clear_pointer(&self->stale_model, nvfp4_model_unref);
    if (!self->model)
        self->model = gst_nvfp4_settings_make_model(self->settings, self->context);
    GstNvfp4PadSet pads = gst_nvfp4_pads_take_set(parts->pads, self->stop);
    self->streams = gst_nvfp4_streams_new(parts->element, parts->monitor, pads, &modes, parts->playout);

    gboolean went_well = work(self);
    gst_nvfp4_playout_stop(parts->playout);
    gboolean empty = gst_nvfp4_video_count_frames(self->streams->video) == 0;
    if (went_well && empty && get_interrupt(self) <= GST_NVFP4_INTERRUPT_EOS)
        gst_nvfp4_post_notice(parts->element, NVFP4_NOTICE_WARNING,
                              "Stopped before the first frame, so the output holds no video.");
    /* Most applications stop at an error, and mp4mux raises a critical if that overlaps its handling of EOS. */
    if (!went_well && empty)
        pause_unless_stopped(self, EOS_DELAY);
    /* After an error too, so that a muxer can finish its file. */
    gst_nvfp4_streams_end(self->streams);
    return NULL;
}

/* The element's side */

gboolean gst_nvfp4_worker_start(GstNvfp4Worker *self, Nvfp4Context *context, GstNvfp4Settings *settings, GError **error)
{
    if (self->model && (context != self->context || !gst_nvfp4_settings_same_model(settings, self->settings)))
        self->stale_model = g_steal_pointer(&self->model);
    g_clear_pointer(&self->context, nvfp4_context_unref);
    g_clear_pointer(&self->settings, gst_nvfp4_settings_free);
    self->context = nvfp4_context_ref(context);
    self->settings = settings;

    gst_nvfp4_monitor_lock(self->parts.monitor);
    self->stop = g_cancellable_new();
    self->skip = g_cancellable_new();
    self->interrupt = GST_NVFP4_INTERRUPT_NONE;
    self->describing = TRUE;
    self->wish = (GstNvfp4Wish){0};
    gst_nvfp4_monitor_unlock(self->parts.monitor);

    self->thread = gst_nvfp4_thread_new("nvfp4gen", run, self, error);
    if (self->thread)
        return TRUE;
    g_clear_pointer(&self->stale_model, nvfp4_model_unref);
    publish_wish(self, NULL);
    gst_nvfp4_worker_join(self);
    return FALSE;
}

gboolean gst_nvfp4_worker_interrupt(GstNvfp4Worker *self, GstNvfp4Interrupt interrupt)
{
    gst_nvfp4_monitor_lock(self->parts.monitor);
    g_autoptr(GCancellable) stop = self->stop ? g_object_ref(self->stop) : NULL;
    g_autoptr(GCancellable) skip = self->skip ? g_object_ref(self->skip) : NULL;
    self->interrupt = MAX(self->interrupt, interrupt);
    gst_nvfp4_monitor_unlock(self->parts.monitor);
    if (!stop)
        return FALSE;

    GST_DEBUG_OBJECT(self->parts.element, "interrupting: %s", interrupt_reasons[interrupt]);
    if (interrupt > GST_NVFP4_INTERRUPT_CANCEL)
        g_cancellable_cancel(stop);
    gst_nvfp4_monitor_cancel(self->parts.monitor, skip);
    return TRUE;
}

static void wake(G_GNUC_UNUSED GCancellable *cancellable, GstNvfp4Monitor *monitor)
{
    gst_nvfp4_monitor_lock(monitor);
    gst_nvfp4_monitor_signal_and_unlock(monitor);
}

gboolean gst_nvfp4_worker_get_wish(GstNvfp4Worker *self, GCancellable *cancellable, GstNvfp4Wish *wish)
{
    GstNvfp4Monitor *monitor = self->parts.monitor;
    gulong handler = cancellable ? g_cancellable_connect(cancellable, G_CALLBACK(wake), monitor, NULL) : 0;

    gst_nvfp4_monitor_lock(monitor);
    while (self->describing && gst_nvfp4_monitor_wait(monitor, cancellable, GST_NVFP4_NO_DEADLINE))
        ;
    *wish = self->wish;
    gst_nvfp4_monitor_unlock(monitor);

    g_cancellable_disconnect(cancellable, handler);
    return wish->size_multiple > 0;
}

void gst_nvfp4_worker_join(GstNvfp4Worker *self)
{
    g_clear_pointer(&self->thread, g_thread_join);
    g_clear_pointer(&self->streams, gst_nvfp4_streams_free);

    gst_nvfp4_monitor_lock(self->parts.monitor);
    g_clear_object(&self->stop);
    g_clear_object(&self->skip);
    gst_nvfp4_monitor_unlock(self->parts.monitor);
}

void gst_nvfp4_worker_unload(GstNvfp4Worker *self)
{
    g_clear_pointer(&self->model, nvfp4_model_unref);
    g_clear_pointer(&self->context, nvfp4_context_unref);
    g_clear_pointer(&self->settings, gst_nvfp4_settings_free);
}
