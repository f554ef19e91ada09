/* A batch of files to bring into the cache, under one count of progress. */
#pragma once

#include <nvfp4/nvfp4.h>

#include "hub/cache.h"
#include "hub/remote.h"

/* All is borrowed. */
typedef struct {
    const Cache *cache;
    const char *repository, *commit;
    const HubFile *file;
} Download;

/* Asks about every Download in the array, and checks the free space, before it takes the first byte. */
gboolean download_all(Remote *remote, const GArray *downloads, Nvfp4ProgressFunc func, gpointer user_data,
                      GError **error);
