/* The video stream as it is written: events in their order, and frames with their timestamps. It keeps the time for the
 * audio stream too. */
#pragma once

#include "gstnvfp4audio.h"
#include "gstnvfp4caps.h"

/* A frame's place in time. Only the first frame's segment counts. */
typedef struct {
    const GstSegment *segment;
    GstClockTime pts, duration;
} GstNvfp4Stamp;

typedef struct GstNvfp4Video GstNvfp4Video;

/* Starts a stream on `output`. `audio` may be NULL. */
GstNvfp4Video *gst_nvfp4_video_new(GstElement *element, GstNvfp4Output *output, GstNvfp4Audio *audio, guint group_id);
/* Frees the pool, so call it only when downstream is done with the stream. */
void gst_nvfp4_video_free(GstNvfp4Video *self);

/* Chooses the caps, but does not send them yet. The result lives as long as the stream. */
const GstVideoInfo *gst_nvfp4_video_negotiate(GstNvfp4Video *self, const GstNvfp4Wish *wish, GError **error);
/* Instead, takes the caps that `leader` has chosen, and later its segment. The leader must be first to send or end. */
gboolean gst_nvfp4_video_follow(GstNvfp4Video *self, const GstNvfp4Video *leader, GError **error);
void gst_nvfp4_video_send_caps(GstNvfp4Video *self);
/* Sends the caps and agrees on a pool, unless that has been done. */
gboolean gst_nvfp4_video_ensure_pool(GstNvfp4Video *self, GCancellable *cancellable, GError **error);
/* Waits for room and for a buffer. */
GstBuffer *gst_nvfp4_video_acquire(GstNvfp4Video *self, GCancellable *cancellable, GError **error);

/* The next frame starts a clip. Takes `tags`, and drops what is left of the last clip's sound. */
void gst_nvfp4_video_begin_clip(GstNvfp4Video *self, GstTagList *tags);
/* Takes the frame, and sends it with its share of the sound. Without a stamp, it follows at the caps' rate. */
gboolean gst_nvfp4_video_send(GstNvfp4Video *self, GstBuffer *owned_frame, const GstNvfp4Stamp *given, GError **error);
void gst_nvfp4_video_end(GstNvfp4Video *self);

guint64 gst_nvfp4_video_count_frames(const GstNvfp4Video *self);
/* Where the frames that have been sent end, in stream time. */
GstClockTime gst_nvfp4_video_get_position(const GstNvfp4Video *self);
/* When a frame starts, at the caps' rate. */
GstClockTime gst_nvfp4_video_time_of(const GstNvfp4Video *self, guint64 frame);
