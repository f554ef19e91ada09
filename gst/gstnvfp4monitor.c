#include "gstnvfp4monitor.h"

struct GstNvfp4Monitor {
    GMutex lock;
    GCond changed;
};

GstNvfp4Monitor *gst_nvfp4_monitor_new(void)
{
    GstNvfp4Monitor *self = g_atomic_rc_box_new0(GstNvfp4Monitor);

    g_mutex_init(&self->lock);
    g_cond_init(&self->changed);
    return self;
}

GstNvfp4Monitor *gst_nvfp4_monitor_ref(GstNvfp4Monitor *self)
{
    return g_atomic_rc_box_acquire(self);
}

static void clear(gpointer data)
{
    GstNvfp4Monitor *self = data;

    g_cond_clear(&self->changed);
    g_mutex_clear(&self->lock);
}

void gst_nvfp4_monitor_unref(GstNvfp4Monitor *self)
{
    g_atomic_rc_box_release_full(self, clear);
}

void gst_nvfp4_monitor_lock(GstNvfp4Monitor *self)
{
    g_mutex_lock(&self->lock);
}

void gst_nvfp4_monitor_unlock(GstNvfp4Monitor *self)
{
    g_mutex_unlock(&self->lock);
}

void gst_nvfp4_monitor_signal_and_unlock(GstNvfp4Monitor *self)
{
    g_cond_broadcast(&self->changed);
    g_mutex_unlock(&self->lock);
}

gboolean gst_nvfp4_monitor_wait(GstNvfp4Monitor *self, GCancellable *cancellable, gint64 deadline)
{
    if (g_cancellable_is_cancelled(cancellable))
        return FALSE;
    if (deadline != GST_NVFP4_NO_DEADLINE)
        return g_cond_wait_until(&self->changed, &self->lock, deadline);
    g_cond_wait(&self->changed, &self->lock);
    return TRUE;
}

void gst_nvfp4_monitor_cancel(GstNvfp4Monitor *self, GCancellable *cancellable)
{
    g_cancellable_cancel(cancellable);
    gst_nvfp4_monitor_lock(self);
    gst_nvfp4_monitor_signal_and_unlock(self);
}
