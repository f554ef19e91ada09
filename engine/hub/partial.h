/* A file on its way into the cache, hashed as it arrives. It outlives the process, so that the next can resume.
 *
 * It is only ever written in place with the file's own bytes, and never truncated. So where flock() does nothing, as on
 * some cluster file systems, two writers do no harm. */
#pragma once

#include <gio/gio.h>
#include <openssl/types.h>

typedef struct {
    const char *path, *hash;
    guint64 size;

    int descriptor;
    guint64 length, flushed;
    EVP_MD_CTX *digest;
} Partial;

/* `partial` has its first three fields set. This hashes what is already there. Close it after a failure too. */
gboolean partial_open(Partial *partial, GCancellable *cancellable, GError **error);
gboolean partial_append(Partial *partial, const void *bytes, gsize count, GError **error);
/* Call it once, when all bytes are in. */
gboolean partial_matches_hash(Partial *partial);
gboolean partial_publish(Partial *partial, const char *blob, GError **error);
void partial_close(Partial *partial);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Partial, partial_close)
