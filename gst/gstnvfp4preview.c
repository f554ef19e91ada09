#include "gstnvfp4preview.h"

#include "gstnvfp4graph.h"
#include "gstnvfp4memory.h"
#include "gstnvfp4messages.h"

/* The default caps, against the clip's. */
#define SIZE_DIVISOR 4
#define RATE_DIVISOR 4

/* A recording's sink takes nothing until the pipeline plays, so all of the first clip's estimates wait for it. */
#define MAX_BACKLOG_BYTES ((gsize)512 << 20)

typedef struct {
    GstVideoInfo info; /* of one picture */
    guint pictures;
    gint64 interval; /* between pictures, in microseconds */
    GstBuffer *pixels;
} Estimate;

struct GstNvfp4Preview {
    GstElement *element;
    GstNvfp4Monitor *monitor;
    GstNvfp4Output *output;
    GstNvfp4PreviewMode mode;

    GstVideoInfo clip, info;
    GThread *thread;
    GCancellable *stop;
    guint64 frames;
    gboolean warned;

    /* Under the monitor's lock. */
    GQueue backlog;
    gboolean resting, ended;
};

static void estimate_free(Estimate *estimate)
{
    gst_buffer_unref(estimate->pixels);
    g_free(estimate);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Estimate, estimate_free)

GstNvfp4Preview *gst_nvfp4_preview_new(GstElement *element, GstNvfp4Monitor *monitor, GstNvfp4Output *output,
                                       GstNvfp4PreviewMode mode, guint group_id)
{
    GstNvfp4Preview *self = g_new0(GstNvfp4Preview, 1);

    self->element = element;
    self->monitor = monitor;
    self->output = output;
    self->mode = mode;
    self->stop = g_cancellable_new();
    gst_nvfp4_output_queue_start(output, group_id);
    return self;
}

void gst_nvfp4_preview_free(GstNvfp4Preview *self)
{
    gst_nvfp4_monitor_cancel(self->monitor, self->stop);
    g_clear_pointer(&self->thread, g_thread_join);
    g_queue_clear_full(&self->backlog, (GDestroyNotify)estimate_free);
    g_object_unref(self->stop);
    g_free(self);
}

/* The thread's side */

static GstBuffer *convert(GstNvfp4Preview *self, Estimate *estimate, guint picture, GError **error)
{
    GstVideoInfo info = estimate->info;
    GstBuffer *frame = gst_nvfp4_frame_new(&self->info, error);
    GstVideoFrame from, to;

    if (!frame)
        return NULL;
    info.offset[0] = picture * info.size;
    info.fps_n = self->info.fps_n;
    info.fps_d = self->info.fps_d;
    GstVideoConverter *converter = gst_video_converter_new(&info, &self->info, NULL);
    gst_video_frame_map(&from, &info, estimate->pixels, GST_MAP_READ);
    gst_video_frame_map(&to, &self->info, frame, GST_MAP_WRITE | GST_VIDEO_FRAME_MAP_FLAG_NO_REF);
    gst_video_converter_frame(converter, &from, &to);
    gst_video_frame_unmap(&to);
    gst_video_frame_unmap(&from);
    gst_video_converter_free(converter);
    return frame;
}

static void send_stamped(GstNvfp4Preview *self, GstBuffer *frame)
{
    guint64 tick = self->info.fps_d * GST_SECOND;

    if (self->info.fps_n > 0) {
        GST_BUFFER_PTS(frame) = gst_util_uint64_scale(self->frames, tick, self->info.fps_n);
        GST_BUFFER_DURATION(frame) =
            gst_util_uint64_scale(self->frames + 1, tick, self->info.fps_n) - GST_BUFFER_PTS(frame);
    }
    self->frames++;
    gst_nvfp4_output_queue_buffer(self->output, frame);
}

/* The pipeline cannot play until the clip is made, and a paused sink shows only the first frame after a flush. */
static void send_at_once(GstNvfp4Preview *self, GstBuffer *frame)
{
    GST_OBJECT_LOCK(self->element);
    gboolean playing = GST_STATE(self->element) == GST_STATE_PLAYING;
    GST_OBJECT_UNLOCK(self->element);

    if (!playing && self->frames > 0) {
        gst_nvfp4_output_flush(self->output, gst_event_new_flush_start());
        gst_nvfp4_output_flush(self->output, gst_event_new_flush_stop(FALSE));
    }
    self->frames++;
    gst_nvfp4_output_queue_newest(self->output, frame);
}

/* Returns the next estimate, or NULL if the deadline, the end or a stop comes first. A rest suspends the deadline. */
static Estimate *wait_for_estimate(GstNvfp4Preview *self, gint64 deadline, gboolean *finished)
{
    gboolean in_time = TRUE;

    gst_nvfp4_monitor_lock(self->monitor);
    while (in_time && !self->ended && g_queue_is_empty(&self->backlog))
        in_time = gst_nvfp4_monitor_wait(self->monitor, self->stop, self->resting ? GST_NVFP4_NO_DEADLINE : deadline);
    Estimate *estimate = g_queue_pop_head(&self->backlog);
    *finished = (self->ended && !estimate) || g_cancellable_is_cancelled(self->stop);
    gst_nvfp4_monitor_unlock(self->monitor);
    return estimate;
}

/* A new estimate carries on from the same picture, so the motion is seen however short the steps are. */
static void watch(GstNvfp4Preview *self, GError **error)
{
    g_autoptr(Estimate) current = NULL;
    gint64 start = g_get_monotonic_time(), deadline = GST_NVFP4_NO_DEADLINE;

    for (;;) {
        gboolean finished;
        Estimate *newer = wait_for_estimate(self, deadline, &finished);
        if (newer) {
            g_clear_pointer(&current, estimate_free);
            current = newer;
        }
        if (finished || !current)
            return;

        gint64 ticks = (g_get_monotonic_time() - start) / current->interval;
        GstBuffer *frame = convert(self, current, ticks % current->pictures, error);
        if (!frame)
            return;
        send_at_once(self, frame);
        deadline = current->pictures > 1 ? start + (ticks + 1) * current->interval : GST_NVFP4_NO_DEADLINE;
    }
}

static void record(GstNvfp4Preview *self, GError **error)
{
    for (gboolean finished = FALSE; !finished;) {
        g_autoptr(Estimate) estimate = wait_for_estimate(self, GST_NVFP4_NO_DEADLINE, &finished);

        for (guint picture = 0; estimate && picture < estimate->pictures; picture++) {
            if (!gst_nvfp4_output_wait_for_room(self->output, self->stop, NULL))
                return;
            GstBuffer *frame = convert(self, estimate, picture, error);
            if (!frame)
                return;
            send_stamped(self, frame);
        }
    }
}

static gpointer run(gpointer user_data)
{
    GstNvfp4Preview *self = user_data;
    g_autoptr(GError) error = NULL;

    (self->mode == GST_NVFP4_PREVIEW_WATCH ? watch : record)(self, &error);
    if (error)
        gst_nvfp4_output_fail(self->output, error);
    gst_nvfp4_output_queue_eos(self->output);
    return NULL;
}

/* The worker's side */

static void send_segment(GstNvfp4Preview *self)
{
    GstSegment segment;

    gst_segment_init(&segment, GST_FORMAT_TIME);
    gst_nvfp4_output_queue_event(self->output, gst_event_new_segment(&segment));
}

gboolean gst_nvfp4_preview_negotiate(GstNvfp4Preview *self, const GstVideoInfo *clip, GCancellable *cancellable,
                                     GError **error)
{
    GstNvfp4Wish wish = {
        .size_multiple = 1,
        .max_size = 8192,
        .width = GST_ROUND_UP_2(MAX(clip->width / SIZE_DIVISOR, 1)),
        .height = GST_ROUND_UP_2(MAX(clip->height / SIZE_DIVISOR, 1)),
        .fps_n = clip->fps_n,
        .fps_d = clip->fps_d,
        .no_rate = self->mode == GST_NVFP4_PREVIEW_WATCH,
    };

    gst_util_fraction_multiply(clip->fps_n, clip->fps_d, 1, RATE_DIVISOR, &wish.fps_n, &wish.fps_d);
    if (!gst_nvfp4_output_wait_for_link(self->output, cancellable, error))
        return FALSE;
    if (self->mode == GST_NVFP4_PREVIEW_WATCH && gst_nvfp4_leads_to_muxer(GST_PAD(self->output))) {
        g_set_error_literal(error, NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING,
                            "The preview pad leads to a muxer, which needs timestamps. Set preview-mode=record.");
        return FALSE;
    }
    g_autoptr(GstCaps) caps = gst_nvfp4_caps_choose(GST_PAD(self->output), &wish, &self->info, error);
    if (!caps)
        return FALSE;

    self->clip = *clip;
    gst_nvfp4_output_queue_event(self->output, gst_event_new_caps(caps));
    send_segment(self);
    self->thread = gst_nvfp4_thread_new("nvfp4gen:preview", run, self, error);
    return self->thread != NULL;
}

gboolean gst_nvfp4_preview_send_black(GstNvfp4Preview *self, GError **error)
{
    GstBuffer *black = gst_nvfp4_frame_new_black(&self->info, error);

    if (black)
        (self->mode == GST_NVFP4_PREVIEW_WATCH ? send_at_once : send_stamped)(self, black);
    return black != NULL;
}

static Estimate *estimate_new(const GstNvfp4Preview *self, const Nvfp4Preview *preview, GstBuffer *pixels)
{
    Estimate *estimate = g_new(Estimate, 1);
    guint64 interval =
        gst_util_uint64_scale((guint64)preview->frames_apart * self->clip.fps_d, G_TIME_SPAN_SECOND, self->clip.fps_n);

    gst_video_info_set_format(&estimate->info, GST_VIDEO_FORMAT_RGB, preview->width, preview->height);
    estimate->info.stride[0] = (int)preview->stride;
    estimate->info.size = preview->stride * preview->height;
    estimate->pictures = preview->pictures;
    estimate->interval = (gint64)CLAMP(interval, 20 * G_TIME_SPAN_MILLISECOND, G_TIME_SPAN_SECOND);
    estimate->pixels = pixels;
    return estimate;
}

void gst_nvfp4_preview_show(GstNvfp4Preview *self, const Nvfp4Preview *preview)
{
    g_autoptr(GError) error = NULL;
    GstBuffer *pixels =
        gst_nvfp4_buffer_new_memdup(preview->pixels, preview->stride * preview->height * preview->pictures, &error);

    if (!pixels) {
        gst_nvfp4_output_fail(self->output, error);
        return;
    }
    Estimate *estimate = estimate_new(self, preview, pixels);
    gboolean recording = self->mode == GST_NVFP4_PREVIEW_RECORD;
    gsize older = recording ? MAX_BACKLOG_BYTES / gst_buffer_get_size(estimate->pixels) : 0;

    gst_nvfp4_monitor_lock(self->monitor);
    g_autoptr(Estimate) dropped = self->backlog.length > older ? g_queue_pop_tail(&self->backlog) : NULL;
    g_queue_push_tail(&self->backlog, estimate);
    self->resting = FALSE;
    gst_nvfp4_monitor_signal_and_unlock(self->monitor);

    if (dropped && recording && !self->warned) {
        self->warned = TRUE;
        gst_nvfp4_post_notice(self->element, NVFP4_NOTICE_WARNING,
                              "Previews come faster than they are taken, so the recording will lack some steps. "
                              "If its sink is waiting for the clip, give the clip's sink async=false.");
    }
}

void gst_nvfp4_preview_rest(GstNvfp4Preview *self)
{
    gst_nvfp4_monitor_lock(self->monitor);
    self->resting = TRUE;
    gst_nvfp4_monitor_signal_and_unlock(self->monitor);
}

void gst_nvfp4_preview_end(GstNvfp4Preview *self)
{
    gst_nvfp4_monitor_lock(self->monitor);
    self->ended = TRUE;
    gst_nvfp4_monitor_signal_and_unlock(self->monitor);

    if (!self->thread) {
        send_segment(self);
        gst_nvfp4_output_queue_eos(self->output);
    }
}
