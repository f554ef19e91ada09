/* Reads prompts off the text pad: in a stream of time a buffer is one prompt, and a stream of bytes has one on each
 * line. */
#pragma once

#include "gstnvfp4input.h"

typedef struct {
    char *prompt;
    GstClockTime start, duration; /* of its buffer, if it has them */
} GstNvfp4Cue;

void gst_nvfp4_cue_free(GstNvfp4Cue *cue);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GstNvfp4Cue, gst_nvfp4_cue_free)

typedef struct GstNvfp4Text GstNvfp4Text;

GstNvfp4Text *gst_nvfp4_text_new(GstNvfp4Input *input);
void gst_nvfp4_text_free(GstNvfp4Text *self);

/* Waits for the next prompt. At the end of the text, it returns NULL and no error. Text that cannot be a prompt is an
 * error as soon as it is read, ahead of the prompts that came with it, which later calls return. */
GstNvfp4Cue *gst_nvfp4_text_pull(GstNvfp4Text *self, GCancellable *cancellable, GError **error);
/* The same without waiting, so NULL if there is none yet. Of a live source's prompts, it returns the newest. */
GstNvfp4Cue *gst_nvfp4_text_poll(GstNvfp4Text *self, GError **error);
