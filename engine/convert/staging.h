/* Builds a file or a folder in DESTINATION.nvfp4-partial/, and renames it when it is whole. A lock there makes writers
 * take turns, and each clears away what a killed one left. */
#pragma once

#include "convert/options.h"

typedef struct {
    char *destination; /* absolute, with no links among its folders */
    char *parent, *folder, *lock_path;
    char *unfinished; /* what to build */
    gboolean is_folder;
    int lock; /* a descriptor, or -1 */
} Staging;

/* Writes nothing. */
Staging *staging_new(const char *destination, GError **error);
/* Fails if writing would change or remove this file or folder of the source. */
gboolean staging_spares(const Staging *staging, const char *path, GError **error);
/* Waits for its turn, and checks that the destination can be written and that `size` bytes fit. */
gboolean staging_begin(Staging *staging, gboolean is_folder, guint64 size, const Nvfp4ConvertOptions *options,
                       GCancellable *cancellable, GError **error);
gboolean staging_commit(Staging *staging, GError **error);
/* Removes whatever was not committed. */
void staging_free(Staging *staging);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Staging, staging_free)
