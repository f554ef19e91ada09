/* An element's one mutex and one condition, which its threads and its pads share. Nothing is pushed, posted or
 * cancelled with the mutex held. It is counted, because a released pad may outlive its element. */
#pragma once

#include "gstnvfp4.h"

#define GST_NVFP4_NO_DEADLINE G_MAXINT64

typedef struct GstNvfp4Monitor GstNvfp4Monitor;

GstNvfp4Monitor *gst_nvfp4_monitor_new(void);
GstNvfp4Monitor *gst_nvfp4_monitor_ref(GstNvfp4Monitor *self);
void gst_nvfp4_monitor_unref(GstNvfp4Monitor *self);

void gst_nvfp4_monitor_lock(GstNvfp4Monitor *self);
void gst_nvfp4_monitor_unlock(GstNvfp4Monitor *self);
void gst_nvfp4_monitor_signal_and_unlock(GstNvfp4Monitor *self);

/* Call it with the lock held. Returns FALSE if it is cancelled, or once the monotonic time has reached `deadline`. */
gboolean gst_nvfp4_monitor_wait(GstNvfp4Monitor *self, GCancellable *cancellable, gint64 deadline);
/* Cancels, and wakes whoever waits. */
void gst_nvfp4_monitor_cancel(GstNvfp4Monitor *self, GCancellable *cancellable);
