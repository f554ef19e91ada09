/* One repository's folder in huggingface_hub's cache:
 *
 *     blobs/HASH               the bytes
 *     snapshots/COMMIT/PATH    a relative link to them
 *     refs/REVISION            a commit
 *     trees/COMMIT.json        the commit's listing
 */
#pragma once

#include <gio/gio.h>

#include "hub/environment.h"

typedef struct {
    const HubEnvironment *environment;
    char *folder, *locks;
} Cache;

Cache cache_open(const HubEnvironment *environment, const char *repository);
void cache_clear(Cache *cache);

char *cache_snapshot_path(const Cache *cache, const char *commit, const char *path);
char *cache_blob_path(const Cache *cache, const char *hash);
/* Where a download is kept until it is whole and checked. */
char *cache_partial_path(const Cache *cache, const char *hash);
gboolean cache_has(const Cache *cache, const char *commit, const char *path);

/* Both give NULL for what is not there. */
char *cache_read_ref(const Cache *cache, const char *revision);
GArray *cache_read_listing(const Cache *cache, const char *commit);
gboolean cache_write_ref(const Cache *cache, const char *revision, const char *commit, GError **error);
gboolean cache_write_listing(const Cache *cache, const char *commit, const GArray *listing, GError **error);

/* Makes the folders that a download needs, and checks that `bytes` more will fit. */
gboolean cache_make_room(const Cache *cache, guint64 bytes, GError **error);
/* Returns a descriptor to flock() while working on the blob, or -1. */
int cache_open_lock(const Cache *cache, const char *hash, GError **error);
/* Puts a blob in a snapshot. No other snapshot refers to one that `is_new`. */
gboolean cache_link(const Cache *cache, const char *commit, const char *path, const char *hash, gboolean is_new,
                    GError **error);

/* Reports errno, and returns FALSE. */
gboolean cache_write_failed(const char *path, GError **error);
