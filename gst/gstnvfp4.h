/* What every file of the plugin shares. */
#pragma once

#include <gst/gst.h>
#include <nvfp4/nvfp4.h>

GST_DEBUG_CATEGORY_EXTERN(gst_nvfp4_debug);
#define GST_CAT_DEFAULT gst_nvfp4_debug

/* An element's one mutex and one condition, which its worker and its pads share. Nothing is pushed, posted or
 * cancelled with the mutex held. */
typedef struct {
    GMutex lock;
    GCond changed;
} GstNvfp4Monitor;
