/* The tensors of one network, from one file or from shards. */
#pragma once

#include "checkpoint/tensor_file.h"

typedef struct {
    char *folder;
    FileCache *cache;
    GPtrArray *files;
    GHashTable *tensors; /* name to StoredTensor */
} Checkpoint;

/* Follows the folder's *.safetensors.index.json, or else takes its *.safetensors. No other file is opened. */
Checkpoint *checkpoint_open(FileCache *cache, const char *folder, GError **error);
void checkpoint_free(Checkpoint *checkpoint);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Checkpoint, checkpoint_free)
