/* The thread that owns the engine. It runs from PAUSED on, since sinks cannot preroll until it has made frames. */
#pragma once

#include "gstnvfp4pads.h"
#include "gstnvfp4playout.h"

typedef struct GstNvfp4Worker GstNvfp4Worker;

/* From the weakest to the strongest. The first ends one clip, and the others the run. */
typedef enum {
    GST_NVFP4_INTERRUPT_NONE,
    GST_NVFP4_INTERRUPT_CANCEL,
    GST_NVFP4_INTERRUPT_EOS,
    GST_NVFP4_INTERRUPT_DOWNSTREAM,
    GST_NVFP4_INTERRUPT_FAILURE,
    GST_NVFP4_INTERRUPT_SHUTDOWN,
} GstNvfp4Interrupt;

/* The parts of the element, which outlive the worker. */
typedef struct {
    GstElement *element;
    GstNvfp4Monitor *monitor;
    GstNvfp4Settings *settings; /* under the object lock */
    GstNvfp4Pads *pads;
    GstNvfp4Playout *playout;
} GstNvfp4Parts;

GstNvfp4Worker *gst_nvfp4_worker_new(const GstNvfp4Parts *parts);
void gst_nvfp4_worker_free(GstNvfp4Worker *self);

/* These three belong to state changes. Starting takes `settings`. The model stays loaded after a join. */
gboolean gst_nvfp4_worker_start(GstNvfp4Worker *self, Nvfp4Context *context, GstNvfp4Settings *settings,
                                GError **error);
void gst_nvfp4_worker_join(GstNvfp4Worker *self);
void gst_nvfp4_worker_unload(GstNvfp4Worker *self);

/* From any thread, and without waiting. Returns FALSE if the worker is not started. */
gboolean gst_nvfp4_worker_interrupt(GstNvfp4Worker *self, GstNvfp4Interrupt interrupt);

/* Waits until the model's configs have been read. Returns FALSE if they will not be. */
gboolean gst_nvfp4_worker_get_wish(GstNvfp4Worker *self, GCancellable *cancellable, GstNvfp4Wish *wish);
