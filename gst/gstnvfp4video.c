#include "gstnvfp4video.h"

#include "gstnvfp4caps.h"
#include "gstnvfp4pool.h"

struct GstNvfp4Video {
    GstElement *element;
    GstNvfp4Output *output;

    GstCaps *caps;
    GstVideoInfo info;
    GstBufferPool *pool;
    GstTagList *tags; /* held back, because they must follow the segment */
    gboolean has_segment;
    guint64 frames;
    GstVideoFrame lent; /* mapped while its buffer is not NULL */
};

GstNvfp4Video *gst_nvfp4_video_new(GstElement *element, GstNvfp4Output *output, guint group_id)
{
    GstNvfp4Video *self = g_new0(GstNvfp4Video, 1);
    /* Not gst_pad_create_stream_id(), which allows an element one sink pad at most. */
    g_autofree char *stream_id = g_uuid_string_random();
    GstEvent *start = gst_event_new_stream_start(stream_id);

    self->element = element;
    self->output = output;
    gst_event_set_group_id(start, group_id);
    gst_nvfp4_output_queue_event(output, start);
    return self;
}

static void replace_pool(GstNvfp4Video *self, GstBufferPool *pool)
{
    if (self->pool && self->pool != pool)
        gst_buffer_pool_set_active(self->pool, FALSE);
    gst_clear_object(&self->pool);
    self->pool = pool;
}

static GstBuffer *take_back(GstNvfp4Video *self)
{
    gst_video_frame_unmap(&self->lent);
    return g_steal_pointer(&self->lent.buffer);
}

void gst_nvfp4_video_free(GstNvfp4Video *self)
{
    if (self->lent.buffer)
        gst_buffer_unref(take_back(self));
    replace_pool(self, NULL);
    gst_clear_tag_list(&self->tags);
    gst_clear_caps(&self->caps);
    g_free(self);
}

const GstVideoInfo *gst_nvfp4_video_negotiate(GstNvfp4Video *self, const Nvfp4Description *model, guint num_frames,
                                              GCancellable *cancellable, GError **error)
{
    GstPad *pad = GST_PAD(self->output);

    /* An application that links late blocks the pad, which holds stream-start until the link is made. */
    if (!gst_nvfp4_output_drain(self->output, cancellable, error))
        return NULL;
    /* The first push would tell us too, but only after all the denoising. */
    if (!gst_pad_is_linked(pad)) {
        g_set_error(error, GST_STREAM_ERROR, GST_STREAM_ERROR_FAILED,
                    "The %s pad is not linked, so the video has nowhere to go.", GST_PAD_NAME(pad));
        return NULL;
    }

    gst_pad_check_reconfigure(pad);
    self->caps = gst_nvfp4_caps_choose(pad, model, num_frames, error);
    if (!self->caps)
        return NULL;
    GST_INFO_OBJECT(pad, "chose %" GST_PTR_FORMAT, self->caps);
    if (!gst_video_info_from_caps(&self->info, self->caps)) {
        g_autofree char *text = gst_caps_to_string(self->caps);
        g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_NEGOTIATION, "These are not valid video caps: %s", text);
        return NULL;
    }
    return &self->info;
}

static gboolean agree_on_pool(GstNvfp4Video *self, GCancellable *cancellable, GError **error)
{
    g_autoptr(GstQuery) allocation =
        gst_nvfp4_output_ask(self->output, gst_query_new_allocation(self->caps, TRUE), cancellable, error);
    if (!allocation)
        return FALSE;

    replace_pool(self, gst_nvfp4_pool_choose(allocation, &self->info));
    GST_DEBUG_OBJECT(self->output, "using %" GST_PTR_FORMAT, self->pool);
    return TRUE;
}

/* From the frame's number and not from a sum of durations, so that rounding does not build up. */
static GstClockTime time_of(const GstNvfp4Video *self, guint64 frame)
{
    if (self->info.fps_n == 0)
        return frame == 0 ? 0 : GST_CLOCK_TIME_NONE;
    return gst_util_uint64_scale(frame, self->info.fps_d * GST_SECOND, self->info.fps_n);
}

gboolean gst_nvfp4_video_begin_clip(GstNvfp4Video *self, guint frames, GstTagList *tags, GCancellable *cancellable,
                                    GError **error)
{
    guint64 end = self->frames + frames;

    gst_tag_list_take(&self->tags, tags);
    gst_nvfp4_output_set_duration(self->output, time_of(self, end), end);
    gst_element_post_message(self->element, gst_message_new_duration_changed(GST_OBJECT(self->element)));

    gst_nvfp4_output_queue_event(self->output, gst_event_new_caps(self->caps));
    return agree_on_pool(self, cancellable, error);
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

static GstBuffer *acquire_buffer(GstNvfp4Video *self, GCancellable *cancellable, GError **error)
{
    if (gst_pad_check_reconfigure(GST_PAD(self->output)) && !reconfigure(self, cancellable, error))
        return NULL;
    if (!gst_nvfp4_output_wait_for_room(self->output, cancellable, error))
        return NULL;

    GstBuffer *buffer = self->pool ? gst_nvfp4_pool_acquire(self->pool, cancellable) : NULL;
    if (buffer || g_cancellable_set_error_if_cancelled(cancellable, error))
        return buffer;
    /* Downstream may withdraw its pool, during a flush for example. That is no reason to lose the clip. */
    return gst_buffer_new_allocate(NULL, GST_VIDEO_INFO_SIZE(&self->info), NULL);
}

gboolean gst_nvfp4_video_lend_frame(GstNvfp4Video *self, Nvfp4Frame *frame, GCancellable *cancellable, GError **error)
{
    GstBuffer *buffer = acquire_buffer(self, cancellable, error);
    if (!buffer)
        return FALSE;

    if (!gst_video_frame_map(&self->lent, &self->info, buffer, GST_MAP_WRITE | GST_VIDEO_FRAME_MAP_FLAG_NO_REF)) {
        self->lent.buffer = NULL;
        gst_buffer_unref(buffer);
        g_set_error_literal(error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_WRITE,
                            "A buffer from downstream's pool cannot be mapped for writing.");
        return FALSE;
    }
    for (guint plane = 0; plane < GST_VIDEO_FRAME_N_PLANES(&self->lent); plane++) {
        frame->planes[plane] = GST_VIDEO_FRAME_PLANE_DATA(&self->lent, plane);
        frame->strides[plane] = GST_VIDEO_FRAME_PLANE_STRIDE(&self->lent, plane);
    }
    return TRUE;
}

static void ensure_segment(GstNvfp4Video *self)
{
    GstSegment segment;

    if (self->has_segment)
        return;
    self->has_segment = TRUE;
    gst_segment_init(&segment, GST_FORMAT_TIME);

    /* A live pipeline plays without waiting for us, and would drop the whole clip as late. */
    GST_OBJECT_LOCK(self->element);
    gboolean playing = GST_STATE(self->element) == GST_STATE_PLAYING;
    GST_OBJECT_UNLOCK(self->element);
    GstClockTime now = playing ? gst_element_get_current_running_time(self->element) : GST_CLOCK_TIME_NONE;
    if (GST_CLOCK_TIME_IS_VALID(now))
        segment.base = now;

    gst_nvfp4_output_queue_event(self->output, gst_event_new_segment(&segment));
}

void gst_nvfp4_video_take_frame(GstNvfp4Video *self)
{
    GstBuffer *buffer = take_back(self);
    GstClockTime start = time_of(self, self->frames);
    GstClockTime end = time_of(self, self->frames + 1);

    GST_BUFFER_PTS(buffer) = start;
    GST_BUFFER_DURATION(buffer) = GST_CLOCK_TIME_IS_VALID(end) ? end - start : GST_CLOCK_TIME_NONE;
    GST_BUFFER_OFFSET(buffer) = self->frames;
    GST_BUFFER_OFFSET_END(buffer) = ++self->frames;

    ensure_segment(self);
    if (self->tags)
        gst_nvfp4_output_queue_event(self->output, gst_event_new_tag(g_steal_pointer(&self->tags)));
    gst_nvfp4_output_queue_buffer(self->output, buffer);
}

void gst_nvfp4_video_end(GstNvfp4Video *self)
{
    ensure_segment(self);
    gst_nvfp4_output_queue_eos(self->output);
}
