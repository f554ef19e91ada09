#pragma once

#include "codecs/wan/wan.h"
#include "models/cosmos3/config.h"
#include "models/cosmos3/sampling.h"
#include "text/tokenizer.h"

typedef struct {
    char *transformer_folder, *vae_folder, *tokenizer_folder, *sound_folder;
    Cosmos3Config config;
    Cosmos3Sampling sampling;
    Cosmos3Defaults defaults;
    WanConfig vae_config;

    FileCache *files;
    Checkpoint *transformer, *vae;
    Tokenizer *tokenizer;
    float *preview_map; /* set once, atomically, by the first job that has previews */
} Cosmos3Model;

/* The reference continues a video from this many frames, which fill two latent frames. */
static inline int cosmos3_init_frames(const Cosmos3Model *model)
{
    return wan_pictures(&model->vae_config, 2);
}
