#include "locks.h"

#include <dlfcn.h>
#include <stdatomic.h>

#ifdef __SANITIZE_THREAD__
#include <gst/gst.h>
#include <sanitizer/tsan_interface.h>
#define ACQUIRE(address) __tsan_acquire((void *)(address))
#define RELEASE(address) __tsan_release((void *)(address))
#else
#define ACQUIRE(address) (void)0
#endif

/* The function that this one stands in for. The atomics are relaxed, so as to order nothing themselves. */
#define REAL(name)                                                                                                     \
    (__extension__({                                                                                                   \
        static void *_Atomic found;                                                                                    \
        if (!atomic_load_explicit(&found, memory_order_relaxed))                                                       \
            atomic_store_explicit(&found, dlsym(RTLD_NEXT, #name), memory_order_relaxed);                              \
        (__typeof__(&(name)))atomic_load_explicit(&found, memory_order_relaxed);                                       \
    }))

enum { LOCKS_FOR_A_SLEEP = 200, LONGEST_SLEEP = 2000 /* microseconds */ };

static atomic_bool jitter;

void locks_set_jitter(gboolean on)
{
    atomic_store(&jitter, on);
}

void(g_mutex_lock)(GMutex *mutex)
{
    static _Thread_local guint64 state;

    if (atomic_load_explicit(&jitter, memory_order_relaxed)) {
        state = (state ? state : (guint64)g_get_monotonic_time()) * 6364136223846793005u + 1;
        if ((state >> 48) % LOCKS_FOR_A_SLEEP == 0)
            g_usleep((guint32)(state >> 16) % LONGEST_SLEEP);
    }
    REAL(g_mutex_lock)(mutex);
    ACQUIRE(mutex);
}

#ifdef __SANITIZE_THREAD__

/* GLib and GStreamer are not instrumented, so their atomics are unseen, and their calls to memcpy() or free() would
 * look like races. Nor is glibc's lock on the time zone, which libzip's mktime() takes. Every access by the plugin and
 * the engine is still checked. */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
    return "called_from_lib:libglib-2.0.so\n"
           "called_from_lib:libgobject-2.0.so\n"
           "called_from_lib:libgstreamer-1.0.so\n"
           "race:tzset_internal\n";
}

void(g_mutex_unlock)(GMutex *mutex)
{
    RELEASE(mutex);
    REAL(g_mutex_unlock)(mutex);
}

gboolean g_mutex_trylock(GMutex *mutex)
{
    gboolean taken = REAL(g_mutex_trylock)(mutex);

    if (taken)
        ACQUIRE(mutex);
    return taken;
}

void g_rec_mutex_lock(GRecMutex *mutex)
{
    REAL(g_rec_mutex_lock)(mutex);
    ACQUIRE(mutex);
}

void g_rec_mutex_unlock(GRecMutex *mutex)
{
    RELEASE(mutex);
    REAL(g_rec_mutex_unlock)(mutex);
}

void g_cond_wait(GCond *cond, GMutex *mutex)
{
    RELEASE(mutex);
    REAL(g_cond_wait)(cond, mutex);
    ACQUIRE(mutex);
}

gboolean g_cond_wait_until(GCond *cond, GMutex *mutex, gint64 end_time)
{
    RELEASE(mutex);
    gboolean signalled = REAL(g_cond_wait_until)(cond, mutex, end_time);
    ACQUIRE(mutex);
    return signalled;
}

/* Whoever drops the last reference has seen all that the other holders did. */
static _Thread_local GDestroyNotify clear_box;

static void acquire_and_clear(gpointer box)
{
    ACQUIRE(box);
    clear_box(box);
}

void g_atomic_rc_box_release_full(gpointer box, GDestroyNotify clear)
{
    RELEASE(box);
    clear_box = clear;
    REAL(g_atomic_rc_box_release_full)(box, clear ? acquire_and_clear : NULL);
}

void g_object_unref(gpointer object)
{
    RELEASE(object);
    if (__atomic_load_n(&((GObject *)object)->ref_count, __ATOMIC_RELAXED) == 1)
        ACQUIRE(object);
    REAL(g_object_unref)(object);
}

#endif
