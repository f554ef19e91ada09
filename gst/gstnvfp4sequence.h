/* Decides what each clip of a run is to be: its prompt, its seed, and whether it goes on from the one before. */
#pragma once

#include "gstnvfp4clip.h"

typedef struct GstNvfp4Sequence GstNvfp4Sequence;

/* Copies `settings`. `current` is the element's own, which it reads under the object lock between clips. */
GstNvfp4Sequence *gst_nvfp4_sequence_new(GstNvfp4Streams *streams, Nvfp4Model *model, const GstNvfp4Settings *settings,
                                         const GstNvfp4Settings *current);
void gst_nvfp4_sequence_free(GstNvfp4Sequence *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GstNvfp4Sequence, gst_nvfp4_sequence_free)

/* Waits until the next clip can be made. Returns FALSE, without an error, if there is none. */
gboolean gst_nvfp4_sequence_wait(GstNvfp4Sequence *self, GCancellable *cancellable, GError **error);
/* The next clip, as far as it is known. It is valid until the next wait. */
GstNvfp4Clip gst_nvfp4_sequence_get_clip(const GstNvfp4Sequence *self, GCancellable *cancellable);
void gst_nvfp4_sequence_advance(GstNvfp4Sequence *self, const GstNvfp4Outcome *outcome);
