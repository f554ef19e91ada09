/* Stands in for the C library's allocators, to make large allocations fail. A thread's stack is one. */
#pragma once

#include <glib.h>

#define LARGE_ALLOCATION (64 << 10)

/* Counting from now and from 0, the large allocations from `first` to `last` fail. Only those count that are made in
 * our elements or on their behalf: GStreamer's test sources abort without memory. GLib's containers are spared
 * only within what their thread's last headroom_check() has found. */
void allocations_fail(guint first, guint last);
/* Ends that, and returns how many there have been. */
guint allocations_restore(void);
