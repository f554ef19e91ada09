#include "hub/download.h"

#include <errno.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hub/partial.h"
#include "runtime/error.h"
#include "runtime/eta.h"

#define REPORT_INTERVAL (200 * G_TIME_SPAN_MILLISECOND)
#define LOCK_INTERVAL (50 * G_TIME_SPAN_MILLISECOND)

typedef struct {
    Nvfp4ProgressFunc func;
    gpointer user_data;
    guint64 done, total;
    guint64 finished; /* the share of the files before this one */
    gint64 started_at, reported_at;
} Progress;

typedef struct {
    Download what;
    char *hash, *blob_path, *partial_path;
    guint64 missing; /* as the batch began */
    Progress *progress;
    Partial *partial;
} Transfer;

static void clear_transfer(gpointer data)
{
    Transfer *transfer = data;
    g_free(transfer->partial_path);
    g_free(transfer->blob_path);
    g_free(transfer->hash);
}

static void report(Progress *progress, guint64 done)
{
    gint64 now = g_get_monotonic_time();
    gboolean due = !progress->reported_at || done == progress->total || now - progress->reported_at >= REPORT_INTERVAL;
    if (!progress->func || !due || progress->done == progress->total)
        return;
    progress->reported_at = now;
    progress->done = done = MAX(done, progress->done);
    double eta = eta_seconds(progress->started_at, (double)done, (double)progress->total);
    progress->func(NVFP4_PHASE_DOWNLOAD, (gint64)done, (gint64)progress->total, eta, progress->user_data);
}

static void report_length(const Transfer *transfer, guint64 length)
{
    guint64 size = transfer->what.file->size, left = size - MIN(length, size);
    report(transfer->progress, transfer->progress->finished + transfer->missing - MIN(left, transfer->missing));
}

/* -1 if there is no such file. */
static gint64 length_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : -1;
}

static guint64 length_so_far(const Transfer *transfer)
{
    gint64 length = length_of(transfer->partial_path);
    return CLAMP(length, 0, (gint64)transfer->what.file->size);
}

static gboolean has_blob(const Transfer *transfer)
{
    return length_of(transfer->blob_path) == (gint64)transfer->what.file->size;
}

static gboolean take_bytes(const void *bytes, gsize count, gpointer data, GError **error)
{
    Transfer *transfer = data;
    if (!partial_append(transfer->partial, bytes, count, error))
        return FALSE;
    report_length(transfer, partial_length(transfer->partial));
    return TRUE;
}

static gboolean get_blob(Remote *remote, Transfer *transfer, gboolean may_start_again, GError **error)
{
    const Download *what = &transfer->what;
    guint64 size = what->file->size;
    g_autoptr(Partial) partial = partial_open(transfer->partial_path, transfer->hash, size, remote->cancellable, error);
    if (!partial)
        return FALSE;
    guint64 inherited = partial_length(partial);
    HttpRequest request = {HTTP_FILE, .offset = inherited, .size = size, .write = take_bytes, .data = transfer};
    transfer->partial = partial;
    gboolean matches;
    if ((inherited < size && !remote_get_file(remote, what->repository, what->commit, what->file, request, error)) ||
        !partial_check(partial, &matches, error))
        return FALSE;
    if (matches)
        return partial_publish(partial, transfer->blob_path, error);

    if (unlink(transfer->partial_path) != 0 && errno != ENOENT)
        return cache_write_failed(transfer->partial_path, error);
    /* The fault may be in what an earlier run left. */
    if (inherited && may_start_again)
        return get_blob(remote, transfer, FALSE, error);
    return fail(
        error, NVFP4_ERROR_BAD_MODEL,
        "%s of %s arrived damaged: its hash is not %s. It was deleted. Try again, and check any proxy or mirror.",
        what->file->path, what->repository, transfer->hash);
}

/* Meanwhile, the holder's progress is ours. A file system without locks needs none: see partial.h. */
static gboolean wait_for_lock(int lock, const Transfer *transfer, GCancellable *cancellable, GError **error)
{
    while (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        report_length(transfer, length_so_far(transfer));
        if (!pause_for(LOCK_INTERVAL, cancellable, error))
            return FALSE;
    }
    return !g_cancellable_set_error_if_cancelled(cancellable, error);
}

static gboolean place_file(Remote *remote, Transfer *transfer, GError **error)
{
    const Download *what = &transfer->what;
    if (cache_has(what->cache, what->commit, what->file->path))
        return TRUE;
    gboolean is_new = !has_blob(transfer);
    return (!is_new || get_blob(remote, transfer, TRUE, error)) &&
           cache_link(what->cache, what->commit, what->file->path, transfer->hash, is_new, error);
}

static gboolean transfer_file(Remote *remote, Transfer *transfer, GError **error)
{
    int lock = cache_open_lock(transfer->what.cache, transfer->hash, error);
    if (lock < 0)
        return FALSE;
    gboolean placed = wait_for_lock(lock, transfer, remote->cancellable, error) && place_file(remote, transfer, error);
    flock(lock, LOCK_UN); /* closing is not enough if the host has forked */
    close(lock);
    return placed;
}

static gboolean plan(Remote *remote, const GArray *downloads, GArray *transfers, Progress *progress, GError **error)
{
    g_autoptr(GHashTable) blobs = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < downloads->len; i++) {
        const Download *what = &g_array_index(downloads, Download, i);
        Transfer transfer = {.what = *what, .progress = progress};
        if (!(transfer.hash = remote_file_hash(remote, what->repository, what->commit, what->file, error)))
            return FALSE;
        transfer.blob_path = cache_blob_path(what->cache, transfer.hash);
        transfer.partial_path = cache_partial_path(what->cache, transfer.hash);
        if (g_hash_table_add(blobs, transfer.blob_path) && !has_blob(&transfer))
            transfer.missing = what->file->size - length_so_far(&transfer);
        progress->total += transfer.missing;
        g_array_append_val(transfers, transfer);
    }
    const Cache *ready = NULL;
    for (guint i = 0; i < downloads->len; i++) {
        const Cache *cache = g_array_index(downloads, Download, i).cache;
        if (cache != ready && !cache_make_room(cache, progress->total, error))
            return FALSE;
        ready = cache;
    }
    return TRUE;
}

gboolean download_all(Remote *remote, const GArray *downloads, Nvfp4ProgressFunc func, gpointer user_data,
                      GError **error)
{
    Progress progress = {.func = func, .user_data = user_data};
    g_autoptr(GArray) transfers = g_array_new(FALSE, FALSE, sizeof(Transfer));
    g_array_set_clear_func(transfers, clear_transfer);
    if (!plan(remote, downloads, transfers, &progress, error))
        return FALSE;
    progress.started_at = g_get_monotonic_time();
    report(&progress, 0);
    for (guint i = 0; i < transfers->len; i++) {
        Transfer *transfer = &g_array_index(transfers, Transfer, i);
        if (!transfer_file(remote, transfer, error))
            return FALSE;
        report(&progress, progress.finished += transfer->missing);
    }
    return TRUE;
}
