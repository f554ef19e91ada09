/* The files of one commit. A listing is a GArray of HubFile. */
#pragma once

#include <glib.h>

enum { LISTING_MAX_FILES = 100000 };

typedef struct {
    char *path;
    guint64 size;
    char *blob_id, *lfs_hash, *xet_hash; /* as the hub gave them, so unchecked; any may be NULL */
} HubFile;

GArray *listing_new(void);
const HubFile *listing_find(const GArray *listing, const char *path);

/* Adds a page of the hub's tree API. `source` names it in errors. */
gboolean listing_add_page(GArray *listing, const GString *page, const char *source, GError **error);

/* huggingface_hub's trees/COMMIT.json. Reading gives NULL for a file that is absent or of no use. */
GArray *listing_read(const char *path);
char *listing_to_json(const GArray *listing);

/* What a folder holds, for caches from before huggingface_hub kept listings. */
GArray *listing_of_folder(const char *folder);
