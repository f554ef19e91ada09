#include "gstnvfp4video.h"

#include "gstnvfp4memory.h"
#include "gstnvfp4pool.h"

struct GstNvfp4Video {
    GstElement *element;
    GstNvfp4Output *output;
    GstNvfp4Audio *audio;
    const GstNvfp4Video *leader;

    GstCaps *caps;
    GstVideoInfo info;
    gboolean caps_sent;
    GstBufferPool *pool;
    GstBufferPool *cuda_pool; /* with this, frames are made in memory of their own, and moved as they are sent */
    GstTagList *tags;   /* of a clip that has yet to send a frame; held back, because they must follow the segment */
    GstSegment segment; /* its format is undefined until it is sent */
    guint64 frames;
};

GstNvfp4Video *gst_nvfp4_video_new(GstElement *element, GstNvfp4Output *output, GstNvfp4Audio *audio, guint group_id)
{
    GstNvfp4Video *self = g_new0(GstNvfp4Video, 1);

    self->element = element;
    self->output = output;
    self->audio = audio;
    gst_nvfp4_output_queue_start(output, group_id);
    return self;
}

static void replace_pool(GstNvfp4Video *self, GstBufferPool *pool)
{
    if (self->pool && self->pool != pool)
        gst_buffer_pool_set_active(self->pool, FALSE);
    gst_clear_object(&self->pool);
    self->pool = pool;
}

void gst_nvfp4_video_free(GstNvfp4Video *self)
{
    replace_pool(self, NULL);
    if (self->cuda_pool)
        gst_buffer_pool_set_active(self->cuda_pool, FALSE);
    gst_clear_object(&self->cuda_pool);
    gst_clear_tag_list(&self->tags);
    gst_clear_caps(&self->caps);
    g_free(self);
}

const GstVideoInfo *gst_nvfp4_video_negotiate(GstNvfp4Video *self, const GstNvfp4Wish *wish, GError **error)
{
    GstPad *pad = GST_PAD(self->output);

    gst_pad_check_reconfigure(pad);
    self->caps = gst_nvfp4_caps_choose(pad, wish, &self->info, error);
    GST_INFO_OBJECT(pad, "chose %" GST_PTR_FORMAT, self->caps);
    return self->caps && gst_nvfp4_cuda_make_pool(pad, self->caps, &self->cuda_pool, error) ? &self->info : NULL;
}

gboolean gst_nvfp4_video_follow(GstNvfp4Video *self, const GstNvfp4Video *leader, GError **error)
{
    GstPad *pad = GST_PAD(self->output);
    g_autoptr(GstCaps) accepted = gst_pad_peer_query_caps(pad, leader->caps);

    self->leader = leader;
    self->caps = gst_caps_ref(leader->caps);
    self->info = leader->info;
    if (!gst_caps_is_empty(accepted))
        return gst_nvfp4_cuda_make_pool(pad, self->caps, &self->cuda_pool, error);

    g_autofree char *text = gst_caps_to_string(self->caps);
    g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_NEGOTIATION,
                "All views have the caps of src, but what follows %s does not accept %s. "
                "Ask for the same caps on src, or put videoconvert and videoscale after that pad.",
                GST_PAD_NAME(pad), text);
    return FALSE;
}

void gst_nvfp4_video_send_caps(GstNvfp4Video *self)
{
    if (!self->caps_sent)
        gst_nvfp4_output_queue_event(self->output, gst_event_new_caps(self->caps));
    self->caps_sent = TRUE;
}

static gboolean agree_on_pool(GstNvfp4Video *self, GCancellable *cancellable, GError **error)
{
    if (self->cuda_pool)
        return TRUE;

    g_autoptr(GstQuery) allocation =
        gst_nvfp4_output_ask(self->output, gst_query_new_allocation(self->caps, TRUE), cancellable, error);
    if (!allocation)
        return FALSE;

    replace_pool(self, gst_nvfp4_pool_choose(allocation, &self->info));
    GST_DEBUG_OBJECT(self->output, "using %" GST_PTR_FORMAT, self->pool);
    return TRUE;
}

gboolean gst_nvfp4_video_ensure_pool(GstNvfp4Video *self, GCancellable *cancellable, GError **error)
{
    gst_nvfp4_video_send_caps(self);
    return self->pool || agree_on_pool(self, cancellable, error);
}

/* The engine cannot change a clip's caps halfway, so only the pool is open to change. */
static gboolean reconfigure(GstNvfp4Video *self, GCancellable *cancellable, GError **error)
{
    if (gst_pad_peer_query_accept_caps(GST_PAD(self->output), self->caps))
        return agree_on_pool(self, cancellable, error);

    g_autofree char *text = gst_caps_to_string(self->caps);
    g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_NEGOTIATION,
                "A clip cannot change its caps once it has begun, but downstream no longer accepts %s. "
                "Put videoconvert and videoscale after the generator.",
                text);
    return FALSE;
}

GstBuffer *gst_nvfp4_video_acquire(GstNvfp4Video *self, GCancellable *cancellable, GError **error)
{
    if (gst_pad_check_reconfigure(GST_PAD(self->output)) && !reconfigure(self, cancellable, error))
        return NULL;
    if (!gst_nvfp4_output_wait_for_room(self->output, cancellable, error))
        return NULL;

    GstBuffer *buffer = self->pool ? gst_nvfp4_pool_acquire(self->pool, cancellable) : NULL;
    if (buffer || g_cancellable_set_error_if_cancelled(cancellable, error))
        return buffer;
    /* Downstream may withdraw its pool, during a flush for example. That is no reason to lose the clip. */
    return gst_nvfp4_frame_new(&self->info, error);
}

void gst_nvfp4_video_begin_clip(GstNvfp4Video *self, GstTagList *tags)
{
    gst_tag_list_take(&self->tags, tags);
    if (self->audio)
        gst_nvfp4_audio_discard(self->audio);
}

/* From the frame's number and not from a sum of durations, so that rounding does not build up. */
GstClockTime gst_nvfp4_video_time_of(const GstNvfp4Video *self, guint64 frame)
{
    if (self->info.fps_n == 0)
        return frame == 0 ? 0 : GST_CLOCK_TIME_NONE;
    return gst_util_uint64_scale(frame, self->info.fps_d * GST_SECOND, self->info.fps_n);
}

static void choose_segment(GstNvfp4Video *self, const GstNvfp4Stamp *first)
{
    gst_segment_init(&self->segment, GST_FORMAT_TIME);
    if (first->segment)
        self->segment = *first->segment;

    /* A live pipeline plays without waiting for us, and would drop the whole clip as late. */
    GST_OBJECT_LOCK(self->element);
    gboolean playing = GST_STATE(self->element) == GST_STATE_PLAYING;
    GST_OBJECT_UNLOCK(self->element);
    GstClockTime now = playing ? gst_element_get_current_running_time(self->element) : GST_CLOCK_TIME_NONE;
    GstClockTime due = gst_segment_to_running_time(&self->segment, GST_FORMAT_TIME, first->pts);
    if (GST_CLOCK_TIME_IS_VALID(now) && now > due)
        self->segment.base += now - due;
}

static void ensure_segment(GstNvfp4Video *self, const GstNvfp4Stamp *first)
{
    if (self->segment.format == GST_FORMAT_TIME)
        return;
    if (self->leader) {
        self->segment = self->leader->segment;
        self->segment.position = self->segment.start;
    } else {
        choose_segment(self, first);
    }
    gst_nvfp4_output_queue_event(self->output, gst_event_new_segment(&self->segment));
    if (self->audio)
        gst_nvfp4_audio_send_segment(self->audio, &self->segment);
}

static GstNvfp4Stamp next_stamp(const GstNvfp4Video *self)
{
    /* Stills have no duration, so all of a list's are at 0. */
    if (self->info.fps_n == 0)
        return (GstNvfp4Stamp){.pts = 0, .duration = GST_CLOCK_TIME_NONE};

    GstClockTime start = gst_nvfp4_video_time_of(self, self->frames);
    return (GstNvfp4Stamp){.pts = start, .duration = gst_nvfp4_video_time_of(self, self->frames + 1) - start};
}

static gboolean send_sound(GstNvfp4Video *self, GstClockTime start, GstClockTime end, GError **error)
{
    if (self->tags)
        gst_nvfp4_audio_move_to(self->audio, start);
    return gst_nvfp4_audio_send_until(self->audio, end, error);
}

gboolean gst_nvfp4_video_send(GstNvfp4Video *self, GstBuffer *owned_frame, const GstNvfp4Stamp *given, GError **error)
{
    GstNvfp4Stamp stamp = given ? *given : next_stamp(self);
    GstClockTime end = stamp.pts + (GST_CLOCK_TIME_IS_VALID(stamp.duration) ? stamp.duration : 0);
    g_autoptr(GstBuffer) frame =
        self->cuda_pool ? gst_nvfp4_pool_move_in(self->cuda_pool, &self->info, owned_frame) : owned_frame;

    if (!frame) {
        g_set_error_literal(error, NVFP4_ERROR, NVFP4_ERROR_OUT_OF_MEMORY,
                            "The GPU has no memory left for a frame. Set a lower memory-limit.");
        return FALSE;
    }
    ensure_segment(self, &stamp);
    if (self->audio && !send_sound(self, stamp.pts, end, error))
        return FALSE;

    GST_BUFFER_PTS(frame) = stamp.pts;
    GST_BUFFER_DURATION(frame) = stamp.duration;
    GST_BUFFER_OFFSET(frame) = self->frames;
    GST_BUFFER_OFFSET_END(frame) = ++self->frames;
    self->segment.position = end;
    if (self->tags)
        gst_nvfp4_output_queue_event(self->output, gst_event_new_tag(g_steal_pointer(&self->tags)));
    gst_nvfp4_output_queue_buffer(self->output, g_steal_pointer(&frame));
    return TRUE;
}

void gst_nvfp4_video_end(GstNvfp4Video *self)
{
    ensure_segment(self, &(GstNvfp4Stamp){.pts = 0});
    gst_nvfp4_output_queue_eos(self->output);
    if (self->audio)
        gst_nvfp4_audio_end(self->audio);
}

guint64 gst_nvfp4_video_count_frames(const GstNvfp4Video *self)
{
    return self->frames;
}

GstClockTime gst_nvfp4_video_get_position(const GstNvfp4Video *self)
{
    return self->frames ? gst_segment_to_stream_time(&self->segment, GST_FORMAT_TIME, self->segment.position) : 0;
}
