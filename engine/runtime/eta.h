#pragma once

#include <glib.h>

/* The seconds left of work that began at that monotonic time, as progress functions take them: -1 if none is done. */
static inline double eta_seconds(gint64 started, double done, double total)
{
    double seconds = (double)(g_get_monotonic_time() - started) / G_USEC_PER_SEC;
    return done ? seconds * (total - done) / done : -1;
}
