/* One clip, from the settings to its last frame: all of the calls that run the engine. */
#pragma once

#include "gstnvfp4messages.h"
#include "gstnvfp4settings.h"
#include "gstnvfp4video.h"

typedef struct {
    GstElement *element;
    guint index;
    const GstNvfp4Settings *settings;
    Nvfp4Model *model;
    GstNvfp4Video *video;
    GCancellable *cancellable;
} GstNvfp4Clip;

/* Blocks until the last frame is queued. The caller reports the outcome and frees its error. */
GstNvfp4Outcome gst_nvfp4_clip_make(const GstNvfp4Clip *clip);
