/* A network to convert, and the safetensors file that it will become. All of this comes from headers. */
#pragma once

#include "checkpoint/json.h"
#include "convert/options.h"
#include "convert/policy.h"

/* A tensor to write. */
typedef struct {
    char *name; /* NULL if the recipe has no such tensor */
    const char *dtype;
    int rank;
    gint64 shape[STORED_MAX_RANK];
    guint64 offset, size; /* bytes, after the header */
} OutputSlot;

enum { SLOT_WEIGHT, SLOT_SCALES, SLOT_GLOBAL_SCALE, SLOT_DECLARATION, SLOT_COUNT };

/* A tensor of the source, and what it becomes. */
typedef struct {
    const StoredTensor *source;
    char *layer; /* for a matrix of floats named LAYER.weight, else NULL */
    gboolean quantize;
    OutputSlot slots[SLOT_COUNT];
} Item;

typedef struct {
    Checkpoint *checkpoint;
    const Policy *policy;    /* NULL for an unknown family */
    const char *component;   /* in a whole model, else NULL */
    GArray *items;           /* in the order of their names */
    const char *declaration; /* each quantized layer's comfy_quant, or NULL */
    GString *header;         /* with its length before it */
    guint64 data_size;
} Network;

/* Refuses one that is already quantized. */
Network *network_open(FileCache *cache, const char *path, const char *component, GError **error);
/* Places the tensors and makes the header, once the layers are selected. */
void network_lay_out(Network *network, const Nvfp4ConvertOptions *options, const char *source_name);
/* The quantization_config of ModelOpt's exports. */
JsonNode *network_modelopt_config(const Network *network);
void network_free(Network *network);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Network, network_free)
