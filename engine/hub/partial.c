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

enum { READ_BYTES = 256 << 10, FLUSH_BYTES = 8 << 20 };

typedef enum { GROWING, WHOLE, ABANDONED } State;

struct Partial {
    const char *path, *hash;
    GCancellable *cancellable;
    int descriptor;
    guint64 flushed;

    GThread *hasher;
    EVP_MD_CTX *digest;
    GError *hasher_error;

    GMutex lock; /* over changes to what follows */
    GCond changed;
    guint64 length;
    State state;
};

/* A hash as long as a commit's is git's, which covers a header too. */
static gboolean start_digest(Partial *partial, guint64 size)
{
    gboolean is_git = is_commit(partial->hash);
    g_autofree char *header = g_strdup_printf("blob %" G_GUINT64_FORMAT, size);
    return (partial->digest = EVP_MD_CTX_new()) &&
           EVP_DigestInit_ex(partial->digest, is_git ? EVP_sha1() : EVP_sha256(), NULL) &&
           EVP_DigestUpdate(partial->digest, header, is_git ? strlen(header) + 1 : 0);
}

static void tell_hasher(Partial *partial, guint64 length, State state)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&partial->lock);
    partial->length = length;
    partial->state = state;
    g_cond_signal(&partial->changed);
}

/* How many to read next; 0 at the end. */
static gsize wait_for_bytes(Partial *partial, guint64 hashed)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&partial->lock);
    while (partial->state == GROWING && hashed == partial->length)
        g_cond_wait(&partial->changed, &partial->lock);
    return partial->state == ABANDONED ? 0 : MIN(partial->length - hashed, READ_BYTES);
}

static gpointer hash_file(gpointer data)
{
    Partial *partial = data;
    g_autofree guint8 *buffer = g_malloc(READ_BYTES);
    for (guint64 hashed = 0, count; (count = wait_for_bytes(partial, hashed)); hashed += count) {
        if (g_cancellable_set_error_if_cancelled(partial->cancellable, &partial->hasher_error) ||
            !file_read(partial->descriptor, partial->path, buffer, count, hashed, &partial->hasher_error))
            break;
        EVP_DigestUpdate(partial->digest, buffer, count);
    }
    return NULL;
}

static void stop_hasher(Partial *partial, State state)
{
    tell_hasher(partial, partial->length, state);
    g_clear_pointer(&partial->hasher, g_thread_join);
}

static gboolean start(Partial *partial, guint64 size, GError **error)
{
    struct stat status;
    partial->descriptor = open(partial->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (partial->descriptor < 0 || fstat(partial->descriptor, &status) != 0)
        return cache_write_failed(partial->path, error);
    partial->length = partial->flushed = status.st_size;
    if (!start_digest(partial, size))
        return fail(error, NVFP4_ERROR_BAD_SETTING, "OpenSSL refuses to hash downloads. Check its configuration.");
    return (partial->hasher = g_thread_try_new("nvfp4-hash", hash_file, partial, NULL)) ||
           fail(error, NVFP4_ERROR_OUT_OF_MEMORY, "Cannot start a thread to check a download. Close other programs.");
}

Partial *partial_open(const char *path, const char *hash, guint64 size, GCancellable *cancellable, GError **error)
{
    g_autoptr(Partial) partial = g_new(Partial, 1);
    *partial = (Partial){.path = path, .hash = hash, .cancellable = cancellable};
    g_mutex_init(&partial->lock);
    g_cond_init(&partial->changed);
    return start(partial, size, error) ? g_steal_pointer(&partial) : NULL;
}

guint64 partial_length(const Partial *partial)
{
    return partial->length;
}

gboolean partial_append(Partial *partial, const void *bytes, gsize count, GError **error)
{
    for (gsize done = 0; done < count;) {
        ssize_t written =
            pwrite(partial->descriptor, (const char *)bytes + done, count - done, (off_t)(partial->length + done));
        if (written < 0 && errno != EINTR)
            return cache_write_failed(partial->path, error);
        done += MAX(written, 0);
    }
    tell_hasher(partial, partial->length + count, GROWING);
    /* The disk keeps pace, so that the last sync, which cannot be cancelled, is short. */
    if (partial->length - partial->flushed >= FLUSH_BYTES) {
        sync_file_range(partial->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
        partial->flushed = partial->length;
    }
    return TRUE;
}

gboolean partial_check(Partial *partial, gboolean *matches, GError **error)
{
    stop_hasher(partial, WHOLE);
    if (partial->hasher_error) {
        g_propagate_error(error, g_steal_pointer(&partial->hasher_error));
        return FALSE;
    }
    guint8 digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    g_autoptr(GString) hex = g_string_new(NULL);
    EVP_DigestFinal_ex(partial->digest, digest, &size);
    for (unsigned i = 0; i < size; i++)
        g_string_append_printf(hex, "%02x", digest[i]);
    *matches = g_str_equal(hex->str, partial->hash);
    return TRUE;
}

gboolean partial_publish(Partial *partial, const char *blob, GError **error)
{
    return (fdatasync(partial->descriptor) == 0 &&
            (rename(partial->path, blob) == 0 || (errno == ENOENT && access(blob, F_OK) == 0))) ||
           cache_write_failed(blob, error);
}

void partial_close(Partial *partial)
{
    stop_hasher(partial, ABANDONED);
    g_clear_error(&partial->hasher_error);
    EVP_MD_CTX_free(partial->digest);
    if (partial->descriptor >= 0)
        close(partial->descriptor);
    g_cond_clear(&partial->changed);
    g_mutex_clear(&partial->lock);
    g_free(partial);
}
