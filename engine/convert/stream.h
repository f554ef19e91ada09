/* The long work: bytes go from the source to the result in pieces that fit a core's cache, on all cores. */
#pragma once

#include "convert/network.h"
#include "convert/output.h"
#include "cpu/pool.h"

typedef struct {
    const Nvfp4ConvertOptions *options;
    Pool *pool;
    int threads;
    Isa isa;
    GCancellable *cancellable;
    guint64 done, total; /* bytes of the source */
    gint64 started;
} Stream;

/* Reports progress. */
void stream_advance(Stream *stream, guint64 bytes);
/* The header goes last, so an unfinished file is no safetensors file. */
gboolean stream_network(Stream *stream, const Network *network, const OutputFile *file, GError **error);
gboolean stream_copy(Stream *stream, const char *path, guint64 size, const OutputFile *file, GError **error);
