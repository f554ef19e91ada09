#include "hub/partial.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <unistd.h>

#include "checkpoint/file.h"
#include "hub/address.h"
#include "hub/cache.h"
#include "runtime/error.h"

enum { READ_BYTES = 1 << 20, FLUSH_BYTES = 8 << 20 };

/* A hash as long as a commit's is git's, which covers a header too. */
static gboolean start_digest(Partial *partial)
{
    gboolean is_git = is_commit(partial->hash);
    g_autofree char *header = g_strdup_printf("blob %" G_GUINT64_FORMAT, partial->size);
    return (partial->digest = EVP_MD_CTX_new()) &&
           EVP_DigestInit_ex(partial->digest, is_git ? EVP_sha1() : EVP_sha256(), NULL) &&
           EVP_DigestUpdate(partial->digest, header, is_git ? strlen(header) + 1 : 0);
}

gboolean partial_open(Partial *partial, GCancellable *cancellable, GError **error)
{
    struct stat status;
    partial->descriptor = open(partial->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (partial->descriptor < 0 || fstat(partial->descriptor, &status) != 0)
        return cache_write_failed(partial->path, error);
    if (!start_digest(partial))
        return fail(error, NVFP4_ERROR_BAD_SETTING, "OpenSSL refuses to hash downloads. Check its configuration.");

    g_autofree guint8 *buffer = g_malloc(READ_BYTES);
    while (partial->length < (guint64)status.st_size) {
        gsize count = MIN(status.st_size - partial->length, READ_BYTES);
        if (g_cancellable_set_error_if_cancelled(cancellable, error) ||
            !file_read(partial->descriptor, partial->path, buffer, count, partial->length, error))
            return FALSE;
        EVP_DigestUpdate(partial->digest, buffer, count);
        partial->length += count;
    }
    partial->flushed = partial->length;
    return TRUE;
}

gboolean partial_append(Partial *partial, const void *bytes, gsize count, GError **error)
{
    EVP_DigestUpdate(partial->digest, bytes, count);
    for (gsize done = 0; done < count;) {
        ssize_t written = pwrite(partial->descriptor, (const char *)bytes + done, count - done, (off_t)partial->length);
        if (written < 0 && errno != EINTR)
            return cache_write_failed(partial->path, error);
        done += MAX(written, 0);
        partial->length += MAX(written, 0);
    }
    /* The disk keeps pace, so that the last sync, which cannot be cancelled, is short. */
    if (partial->length - partial->flushed >= FLUSH_BYTES) {
        sync_file_range(partial->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
        partial->flushed = partial->length;
    }
    return TRUE;
}

gboolean partial_matches_hash(Partial *partial)
{
    guint8 digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    g_autoptr(GString) hex = g_string_new(NULL);
    EVP_DigestFinal_ex(partial->digest, digest, &size);
    for (unsigned i = 0; i < size; i++)
        g_string_append_printf(hex, "%02x", digest[i]);
    return g_str_equal(hex->str, partial->hash);
}

gboolean partial_publish(Partial *partial, const char *blob, GError **error)
{
    return (fdatasync(partial->descriptor) == 0 &&
            (rename(partial->path, blob) == 0 || (errno == ENOENT && access(blob, F_OK) == 0))) ||
           cache_write_failed(blob, error);
}

void partial_close(Partial *partial)
{
    EVP_MD_CTX_free(partial->digest);
    if (partial->descriptor >= 0)
        close(partial->descriptor);
}
