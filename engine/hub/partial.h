/* A file on its way into the cache. A thread follows the writer and hashes it, from its first byte. It outlives the
 * process, so that the next can resume.
 *
 * It is only ever written in place with the file's own bytes, and never truncated. So where flock() does nothing, as on
 * some cluster file systems, two writers do no harm. */
#pragma once

#include <gio/gio.h>

typedef struct Partial Partial;

/* `hash` is a SHA-256 or git's SHA-1, of `size` bytes. All is borrowed. */
Partial *partial_open(const char *path, const char *hash, guint64 size, GCancellable *cancellable, GError **error);
guint64 partial_length(const Partial *partial);
gboolean partial_append(Partial *partial, const void *bytes, gsize count, GError **error);
/* Call it once, when all bytes are in. It waits for the hash. */
gboolean partial_check(Partial *partial, gboolean *matches, GError **error);
gboolean partial_publish(Partial *partial, const char *blob, GError **error);
void partial_close(Partial *partial);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Partial, partial_close)
