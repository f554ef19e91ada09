/* GLib's containers and json-glib end the process when they cannot get memory. Code that is about to fill them with
 * much asks here first, and gives an error instead. */
#pragma once

#include <glib.h>

/* Fails as fail_without_memory() does, unless the process could allocate that much now, in blocks of any size. Nothing
 * is set aside, so another thread may still take it. */
gboolean headroom_check(guint64 bytes, const char *subject, GError **error);
/* Call it before adding each item to a table. When `count` is a power of two, it checks for as many again. */
gboolean headroom_check_doubling(guint count, guint bytes_each, const char *subject, GError **error);

/* Sets `error` to say that there is no memory to read `subject`, and returns FALSE. */
gboolean fail_without_memory(const char *subject, GError **error);
