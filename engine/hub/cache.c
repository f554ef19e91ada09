#include "hub/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "checkpoint/file.h"
#include "hub/address.h"
#include "hub/listing.h"
#include "internal/size_text.h"
#include "runtime/error.h"
#include "runtime/host.h"

enum { MAX_REF_BYTES = 256 };

Cache cache_open(const HubEnvironment *environment, const char *repository)
{
    g_autoptr(GString) name = g_string_new("models/");
    g_string_replace(g_string_append(name, repository), "/", "--", 0);
    return (Cache){environment, g_build_filename(environment->cache, name->str, NULL),
                   g_build_filename(environment->cache, ".locks", name->str, NULL)};
}

void cache_clear(Cache *cache)
{
    g_free(cache->locks);
    g_free(cache->folder);
}

char *cache_snapshot_path(const Cache *cache, const char *commit, const char *path)
{
    return g_build_filename(cache->folder, "snapshots", commit, path, NULL);
}

char *cache_blob_path(const Cache *cache, const char *hash)
{
    return g_build_filename(cache->folder, "blobs", hash, NULL);
}

char *cache_partial_path(const Cache *cache, const char *hash)
{
    return g_strconcat(cache->folder, "/blobs/", hash, ".nvfp4.incomplete", NULL);
}

static char *listing_path(const Cache *cache, const char *commit)
{
    return g_strconcat(cache->folder, "/trees/", commit, ".json", NULL);
}

gboolean cache_has(const Cache *cache, const char *commit, const char *path)
{
    g_autofree char *whole = cache_snapshot_path(cache, commit, path);
    return g_file_test(whole, G_FILE_TEST_IS_REGULAR);
}

gboolean cache_write_failed(const char *path, GError **error)
{
    int cause = errno;
    if (cause == ENOSPC || cause == EDQUOT)
        return fail(error, NVFP4_ERROR_OUT_OF_MEMORY,
                    "Cannot write %s: %s. Free some space, or set HF_HUB_CACHE to a folder on another disk.", path,
                    g_strerror(cause));
    return fail(error, NVFP4_ERROR_NOT_FOUND,
                "Cannot write %s: %s. Set HF_HUB_CACHE to a folder that you may write in, or go offline to use only "
                "what is there.",
                path, g_strerror(cause));
}

static gboolean make_folder(const char *folder, GError **error)
{
    return g_mkdir_with_parents(folder, 0777) == 0 || cache_write_failed(folder, error);
}

static gboolean make_parent(const char *path, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    return make_folder(folder, error);
}

static gboolean write_text(const char *path, const char *text, GError **error)
{
    g_autoptr(GError) cause = NULL;
    return make_parent(path, error) &&
           (g_file_set_contents(path, text, -1, &cause) ||
            fail(error, NVFP4_ERROR_NOT_FOUND, "%s. Set HF_HUB_CACHE to a folder that you may write in.",
                 cause->message));
}

char *cache_read_ref(const Cache *cache, const char *revision)
{
    g_autofree char *path = g_build_filename(cache->folder, "refs", revision, NULL);
    g_autofree char *commit = file_read_text(path, MAX_REF_BYTES, NVFP4_ERROR_BAD_MODEL, NULL);
    return commit && is_commit(g_strstrip(commit)) ? g_steal_pointer(&commit) : NULL;
}

gboolean cache_write_ref(const Cache *cache, const char *revision, const char *commit, GError **error)
{
    g_autofree char *path = g_build_filename(cache->folder, "refs", revision, NULL);
    g_autofree char *known = cache_read_ref(cache, revision);
    return g_strcmp0(known, commit) == 0 || write_text(path, commit, error);
}

GArray *cache_read_listing(const Cache *cache, const char *commit)
{
    g_autofree char *path = listing_path(cache, commit);
    return listing_read(path);
}

gboolean cache_write_listing(const Cache *cache, const char *commit, const GArray *listing, GError **error)
{
    g_autofree char *path = listing_path(cache, commit), *text = listing_to_json(listing);
    return write_text(path, text, error);
}

gboolean cache_make_room(const Cache *cache, guint64 bytes, GError **error)
{
    g_autofree char *blobs = g_build_filename(cache->folder, "blobs", NULL);
    g_autofree char *tag = g_build_filename(cache->environment->cache, "CACHEDIR.TAG", NULL);
    if (!make_folder(blobs, error) || !make_folder(cache->locks, error))
        return FALSE;
    /* Only a courtesy to backup programs, so it may fail. */
    if (!g_file_test(tag, G_FILE_TEST_EXISTS))
        write_text(tag, "Signature: 8a477f597d28d172789f06886806bc55\n", NULL);

    guint64 room = host_disk_room(blobs);
    if (bytes <= room)
        return TRUE;
    g_autofree char *needed = file_size_text(bytes), *available = file_size_text(room);
    return fail(error, NVFP4_ERROR_OUT_OF_MEMORY,
                "The download needs %s, and the disk of %s has %s free. Free some space, or set HF_HUB_CACHE to a "
                "folder on another disk.",
                needed, cache->environment->cache, available);
}

int cache_open_lock(const Cache *cache, const char *hash, GError **error)
{
    g_autofree char *path = g_strconcat(cache->locks, "/", hash, ".lock", NULL);
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0664);
    if (descriptor < 0)
        cache_write_failed(path, error);
    else
        fchmod(descriptor, 0664); /* whatever the umask, for a cache that a group shares */
    return descriptor;
}

gboolean cache_link(const Cache *cache, const char *commit, const char *path, const char *hash, gboolean is_new,
                    GError **error)
{
    g_autofree char *name = cache_snapshot_path(cache, commit, path), *blob = cache_blob_path(cache, hash);
    if (cache_has(cache, commit, path))
        return TRUE;
    if (!make_parent(name, error))
        return FALSE;
    unlink(name); /* a link to nothing */

    if (cache->environment->symlinks) {
        g_autoptr(GString) target = g_string_new("../../");
        for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
            g_string_append(target, "../");
        g_string_append_printf(target, "blobs/%s", hash);
        if (symlink(target->str, name) == 0 || errno == EEXIST)
            return TRUE;
        if (errno != EPERM && errno != ENOTSUP && errno != ENOSYS)
            return cache_write_failed(name, error);
    }
    return (!is_new && linkat(AT_FDCWD, blob, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0) || rename(blob, name) == 0 ||
           cache_write_failed(name, error);
}
