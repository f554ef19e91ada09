/* The streams of a model with several cameras. The engine gives a window of one view and then of the next, and this
 * lets them out side by side, so that a mixer or muxer never waits for a view, and all are equally long. */
#pragma once

#include "gstnvfp4pads.h"
#include "gstnvfp4video.h"

typedef struct GstNvfp4Views GstNvfp4Views;

/* Starts a stream on each view_%u pad. `video` is that of src, which carries view 0. */
GstNvfp4Views *gst_nvfp4_views_new(GstElement *element, const GstNvfp4PadSet *pads, GstNvfp4Video *video,
                                   guint group_id);
void gst_nvfp4_views_free(GstNvfp4Views *self);

/* Checks the pads against the model, and gives them the caps that src has chosen. */
gboolean gst_nvfp4_views_negotiate(GstNvfp4Views *self, const Nvfp4Description *model, GCancellable *cancellable,
                                   GError **error);
/* For nvfp4_request_set_views(). */
guint gst_nvfp4_views_get_mask(const GstNvfp4Views *self);

/* Takes `tags`, and drops the frames of the last clip that not all views had. */
void gst_nvfp4_views_begin_clip(GstNvfp4Views *self, GstTagList *tags);
gboolean gst_nvfp4_views_wait_for_room(GstNvfp4Views *self, GCancellable *cancellable, GError **error);
/* Takes the frame. Returns TRUE if every view now has one, and they are to be sent. */
gboolean gst_nvfp4_views_add(GstNvfp4Views *self, guint number, GstBuffer *frame);
gboolean gst_nvfp4_views_send(GstNvfp4Views *self, const GstNvfp4Stamp *stamp, GError **error);
/* Call it after ending src. */
void gst_nvfp4_views_end(GstNvfp4Views *self);
