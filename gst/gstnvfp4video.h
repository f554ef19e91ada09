/* The video stream as the worker writes it: events in their order, and frames with their timestamps. */
#pragma once

#include <gst/video/video.h>

#include "gstnvfp4output.h"

typedef struct GstNvfp4Video GstNvfp4Video;

/* Starts a stream on `output`. */
GstNvfp4Video *gst_nvfp4_video_new(GstElement *element, GstNvfp4Output *output, guint group_id);
/* Frees the pool, so call it only when downstream is done with the stream. */
void gst_nvfp4_video_free(GstNvfp4Video *self);

/* Chooses the caps, but does not send them yet. The result lives as long as the stream. */
const GstVideoInfo *gst_nvfp4_video_negotiate(GstNvfp4Video *self, const Nvfp4Description *model, guint num_frames,
                                              GCancellable *cancellable, GError **error);
/* Sends the caps and agrees on a pool, for a clip that the engine has accepted. Takes `tags`. */
gboolean gst_nvfp4_video_begin_clip(GstNvfp4Video *self, guint frames, GstTagList *tags, GCancellable *cancellable,
                                    GError **error);

/* Waits for room and for a buffer, and points `frame` at its planes. */
gboolean gst_nvfp4_video_lend_frame(GstNvfp4Video *self, Nvfp4Frame *frame, GCancellable *cancellable, GError **error);
/* Queues the frame that was lent. */
void gst_nvfp4_video_take_frame(GstNvfp4Video *self);

void gst_nvfp4_video_end(GstNvfp4Video *self);
