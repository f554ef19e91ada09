#pragma once

#include "codecs/wan/wan.h"
#include "models/cosmos25/variant.h"
#include "sampling/grids.h"
#include "text/tokenizer.h"

struct Cosmos25Model {
    char *path; /* a diffusers folder, or one file */
    char *transformer_path, *text_encoder_path, *tokenizer_path, *vae_path;
    Cosmos25Config config;
    WanConfig vae_config;
    Grids grids;                    /* a folder's */
    char *uuid;                     /* a file's, or NULL */
    const Cosmos25Variant *variant; /* NULL if each request has to name it */

    FileCache *files;
    Checkpoint *transformer, *vae;
    Tokenizer *tokenizer;
    float *preview_map; /* see wan_preview_fit() */
};
