/* The transformer's sizes, and the names of its tensors. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"

enum { COSMOS25_PATCH = 2, COSMOS25_TEXT_TOKENS = 512, COSMOS25_MAX_VIEWS = 7 };

/* Whose arithmetic and pipeline to follow where they differ. Folders are diffusers', and single files NVIDIA's. */
typedef enum { DIALECT_NVIDIA, DIALECT_DIFFUSERS } Cosmos25Dialect;

/* Those of a block are relative to it. */
typedef struct {
    const char *patch_in, *time_in, *time_out, *time_norm, *final_modulation[2], *patch_out, *blocks;
    const char *modulations[3][2], *attentions[2], *mlp[2];
    const char *query, *key, *value, *out, *query_norm, *key_norm; /* within an attention */
} Cosmos25Names;

/* What a transformer has beside the base. */
enum { HAS_ACTIONS = 1 << 0, HAS_CONTROL = 1 << 1, HAS_VIEWS = 1 << 2, HAS_CAMERA = 1 << 3 };

typedef struct {
    Cosmos25Dialect dialect;
    const Cosmos25Names *names;
    const char *prefix; /* of every name, such as "net." */
    unsigned parts;     /* HAS_ bits */

    int width, heads, head_width, mlp_width, blocks, modulation_rank;
    int latent_channels;
    int view_channels;               /* which follow the two masks in a patch */
    int text_inputs, text_width;     /* before and after the projection */
    int image_inputs, image_tokens;  /* 0 inputs: no image context */
    int action_inputs, action_width; /* for one latent frame, and in its MLPs */
    int hint_spacing;                /* diffusers' controlnet_block_every_n; 0 if the config has none */
    int max_frames, max_side;        /* of the latents */
    double rope_ratios[3];           /* time, row, column */
    float head_epsilon;
} Cosmos25Config;

/* From the config.json of a diffusers transformer. */
gboolean cosmos25_config_read(Cosmos25Config *cosmos, const char *folder, GError **error);

/* From the shapes of a single file's tensors, in either naming and any encoding. */
gboolean cosmos25_config_measure(Cosmos25Config *cosmos, const Checkpoint *checkpoint, GError **error);
