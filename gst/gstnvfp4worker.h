/* The thread that owns the engine. It runs from PAUSED on, since sinks cannot preroll until it has made frames. */
#pragma once

#include "gstnvfp4output.h"
#include "gstnvfp4settings.h"

typedef struct GstNvfp4Worker GstNvfp4Worker;

/* From the weakest to the strongest. */
typedef enum {
    GST_NVFP4_INTERRUPT_NONE,
    GST_NVFP4_INTERRUPT_CANCEL,
    GST_NVFP4_INTERRUPT_EOS,
    GST_NVFP4_INTERRUPT_DOWNSTREAM,
    GST_NVFP4_INTERRUPT_SHUTDOWN,
} GstNvfp4Interrupt;

GstNvfp4Worker *gst_nvfp4_worker_new(GstElement *element, GstNvfp4Monitor *monitor, GstNvfp4Output *output);
void gst_nvfp4_worker_free(GstNvfp4Worker *self);

/* These three belong to state changes. Starting takes `settings`. The model stays loaded after a join. */
void gst_nvfp4_worker_start(GstNvfp4Worker *self, Nvfp4Context *context, GstNvfp4Settings *settings);
void gst_nvfp4_worker_join(GstNvfp4Worker *self);
void gst_nvfp4_worker_unload(GstNvfp4Worker *self);

/* Ends the clip in progress, from any thread and without waiting. Returns FALSE if the worker is not started. */
gboolean gst_nvfp4_worker_interrupt(GstNvfp4Worker *self, GstNvfp4Interrupt interrupt);
