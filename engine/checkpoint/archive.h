/* Where the entries of a zip archive lie in its file, so that they can be mapped. */
#pragma once

#include "checkpoint/tensor_file.h"

typedef struct Archive Archive;

typedef struct {
    guint64 offset, size; /* bytes */
} Extent;

Archive *archive_open(const TensorFile *file, GError **error);
void archive_free(Archive *archive);

/* The name of the first entry that matches the glob pattern, or NULL. It lives as long as the archive. */
const char *archive_match(Archive *archive, const char *pattern);
gboolean archive_has(Archive *archive, const char *name);
/* Fails unless the entry is there, is not compressed, and lies within the file. */
gboolean archive_locate(Archive *archive, const char *name, Extent *extent, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Archive, archive_free)
