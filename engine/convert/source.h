/* What a conversion reads, and the file that each part becomes. */
#pragma once

#include "convert/network.h"

/* A file of the result: a converted network, or a copy. A network's config is a copy that has `network` too. */
typedef struct {
    char *name; /* within the result; NULL if it is the result */
    Network *network;
    char *original; /* NULL for the network itself */
    guint64 size;   /* of the original */
    char *text;     /* to write in place of the original, or NULL */
} Part;

typedef struct {
    GPtrArray *networks;
    GArray *parts;       /* in the order to write them, with the model's index last */
    GPtrArray *paths;    /* every file and folder that is read */
    GPtrArray *left_out; /* of a whole model, by name */
} Source;

/* Reads headers only. With `one_file`, a whole model gives just its transformer. */
Source *source_open(FileCache *cache, const char *path, gboolean one_file, GError **error);
void source_free(Source *source);

/* Names a source without telling where the user keeps it. `path` is where `name` led. */
char *source_public_name(const char *name, const char *path);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Source, source_free)
