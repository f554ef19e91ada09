#include "gstnvfp4playout.h"

#include "gstnvfp4memory.h"
#include "gstnvfp4messages.h"

struct GstNvfp4Playout {
    GstElement *element;
    GstNvfp4Monitor *monitor;

    /* Under the monitor's lock. */
    gboolean playing;
    GstClockID tick; /* that the thread waits for */
    GstNvfp4Reel *next;
    GstClockTime position;

    /* From the start to the stop. */
    GThread *thread;
    GCancellable *stop;
    GstNvfp4Screen screen;

    /* The thread's own. */
    GstSegment segment;
    GstBuffer *black;
    GstNvfp4Reel *reel;
    guint64 shown; /* frames since the reel began */
};

GstNvfp4Reel *gst_nvfp4_reel_new(guint clip, GstTagList *tags)
{
    GstNvfp4Reel *reel = g_new0(GstNvfp4Reel, 1);

    reel->clip = clip;
    reel->tags = tags;
    reel->frames = g_ptr_array_new_with_free_func((GDestroyNotify)gst_mini_object_unref);
    return reel;
}

void gst_nvfp4_reel_free(GstNvfp4Reel *reel)
{
    gst_clear_tag_list(&reel->tags);
    g_queue_clear_full(&reel->sound, (GDestroyNotify)gst_mini_object_unref);
    g_ptr_array_unref(reel->frames);
    g_free(reel);
}

GstNvfp4Playout *gst_nvfp4_playout_new(GstElement *element, GstNvfp4Monitor *monitor)
{
    GstNvfp4Playout *self = g_new0(GstNvfp4Playout, 1);

    self->element = element;
    self->monitor = monitor;
    return self;
}

void gst_nvfp4_playout_free(GstNvfp4Playout *self)
{
    g_free(self);
}

static void wake_and_unlock(GstNvfp4Playout *self)
{
    if (self->tick)
        gst_clock_id_unschedule(self->tick);
    gst_nvfp4_monitor_signal_and_unlock(self->monitor);
}

void gst_nvfp4_playout_set_playing(GstNvfp4Playout *self, gboolean playing)
{
    gst_nvfp4_monitor_lock(self->monitor);
    self->playing = playing;
    wake_and_unlock(self);
}

static gboolean wait_until_playing(GstNvfp4Playout *self)
{
    gst_nvfp4_monitor_lock(self->monitor);
    while (!self->playing && gst_nvfp4_monitor_wait(self->monitor, self->stop, GST_NVFP4_NO_DEADLINE))
        ;
    gst_nvfp4_monitor_unlock(self->monitor);
    return !g_cancellable_is_cancelled(self->stop);
}

/* Returns FALSE if a pause or a stop comes first. The first frame is due at once, and sets the time for the rest. */
static gboolean wait_for_clock(GstNvfp4Playout *self, GstClockTime pts)
{
    g_autoptr(GstClock) clock = gst_element_get_clock(self->element);
    if (!clock)
        return TRUE;

    GstClockTime base_time = gst_element_get_base_time(self->element);
    if (pts == 0)
        self->segment.base = MAX(gst_clock_get_time(clock), base_time) - base_time;
    GstClockID tick = gst_clock_new_single_shot_id(clock, base_time + self->segment.base + pts);

    gst_nvfp4_monitor_lock(self->monitor);
    gboolean wanted = self->playing && !g_cancellable_is_cancelled(self->stop);
    self->tick = tick;
    gst_nvfp4_monitor_unlock(self->monitor);

    gboolean due = wanted && gst_clock_id_wait(tick, NULL) != GST_CLOCK_UNSCHEDULED;

    gst_nvfp4_monitor_lock(self->monitor);
    g_clear_pointer(&self->tick, gst_clock_id_unref);
    gst_nvfp4_monitor_unlock(self->monitor);
    return due;
}

static gboolean wait_until_due(GstNvfp4Playout *self, GstClockTime pts)
{
    while (wait_until_playing(self)) {
        if (wait_for_clock(self, pts))
            return TRUE;
    }
    return FALSE;
}

static void change_reel(GstNvfp4Playout *self, const GstNvfp4Stamp *stamp)
{
    gst_nvfp4_monitor_lock(self->monitor);
    GstNvfp4Reel *next = self->next;
    gst_nvfp4_monitor_unlock(self->monitor);
    if (!next)
        return;

    /* The old clip goes before the worker is told to make a third. */
    g_clear_pointer(&self->reel, gst_nvfp4_reel_free);
    self->reel = next;
    self->shown = 0;
    gst_nvfp4_monitor_lock(self->monitor);
    self->next = NULL;
    gst_nvfp4_monitor_signal_and_unlock(self->monitor);

    gst_nvfp4_video_begin_clip(self->screen.video, g_steal_pointer(&next->tags));
    while (next->sound.length > 0)
        gst_nvfp4_audio_add(self->screen.audio, g_queue_pop_head(&next->sound));

    /* The sink shows the frame after the latency that we report, which is its duration. */
    double waited = (double)(g_get_monotonic_time() - next->input_time) / G_TIME_SPAN_SECOND;
    gst_nvfp4_post_play(self->element, next->clip, stamp->pts, waited + (double)stamp->duration / GST_SECOND);
}

static GstBuffer *choose_frame(GstNvfp4Playout *self)
{
    if (!self->reel)
        return self->black;

    GPtrArray *frames = self->reel->frames;
    guint64 index = self->shown++;
    g_assert(frames->len > 0);
    if (index < frames->len || self->screen.idle == GST_NVFP4_IDLE_LOOP)
        return frames->pdata[index % frames->len];
    return self->screen.idle == GST_NVFP4_IDLE_HOLD ? frames->pdata[frames->len - 1] : self->black;
}

static gpointer play(gpointer user_data)
{
    GstNvfp4Playout *self = user_data;
    GstNvfp4Video *video = self->screen.video;
    g_autoptr(GError) error = NULL;

    gst_nvfp4_video_send_caps(video);
    for (guint64 frame = 0;; frame++) {
        GstClockTime start = gst_nvfp4_video_time_of(video, frame), end = gst_nvfp4_video_time_of(video, frame + 1);
        GstNvfp4Stamp stamp = {&self->segment, start, end - start};

        if (!gst_nvfp4_output_wait_for_room(self->screen.output, self->stop, NULL) || !wait_until_due(self, start))
            return NULL;
        if (!self->reel || self->shown >= self->reel->frames->len)
            change_reel(self, &stamp);
        /* The copy shares the pixels. */
        if (!gst_nvfp4_video_send(video, gst_buffer_copy(choose_frame(self)), &stamp, &error)) {
            gst_nvfp4_output_fail(self->screen.output, error);
            return NULL;
        }

        gst_nvfp4_monitor_lock(self->monitor);
        self->position = end;
        gst_nvfp4_monitor_unlock(self->monitor);
    }
}

gboolean gst_nvfp4_playout_start(GstNvfp4Playout *self, const GstNvfp4Screen *screen, GError **error)
{
    self->screen = *screen;
    self->position = 0;
    gst_segment_init(&self->segment, GST_FORMAT_TIME);
    self->stop = g_cancellable_new();
    return (self->black = gst_nvfp4_frame_new_black(screen->info, error)) &&
           (self->thread = gst_nvfp4_thread_new("nvfp4gen:live", play, self, error));
}

void gst_nvfp4_playout_stop(GstNvfp4Playout *self)
{
    if (!self->stop)
        return;
    g_cancellable_cancel(self->stop);
    gst_nvfp4_monitor_lock(self->monitor);
    wake_and_unlock(self);

    g_clear_pointer(&self->thread, g_thread_join);
    g_clear_object(&self->stop);
    gst_clear_buffer(&self->black);
    g_clear_pointer(&self->reel, gst_nvfp4_reel_free);
    g_clear_pointer(&self->next, gst_nvfp4_reel_free);
}

void gst_nvfp4_playout_queue(GstNvfp4Playout *self, GstNvfp4Reel *reel)
{
    gst_nvfp4_monitor_lock(self->monitor);
    self->next = reel;
    gst_nvfp4_monitor_unlock(self->monitor);
}

void gst_nvfp4_playout_wait_for_room(GstNvfp4Playout *self, GCancellable *cancellable)
{
    gst_nvfp4_monitor_lock(self->monitor);
    while (self->next && gst_nvfp4_monitor_wait(self->monitor, cancellable, GST_NVFP4_NO_DEADLINE))
        ;
    gst_nvfp4_monitor_unlock(self->monitor);
}

GstClockTime gst_nvfp4_playout_get_position(GstNvfp4Playout *self)
{
    gst_nvfp4_monitor_lock(self->monitor);
    GstClockTime position = self->position;
    gst_nvfp4_monitor_unlock(self->monitor);
    return position;
}
