/* Cosmos3's transformer: two towers of the same layers, one for text and one for video. Text never attends to video, so
 * its keys and values are made once for each prompt, and then its weights can go. */
#pragma once

#include "models/cosmos3/config.h"

typedef struct Cosmos3Transformer Cosmos3Transformer;

/* One side of guidance. Branches go through each layer together, so that its weights are fetched once. */
typedef struct {
    GArray *ids;
    Tensor text;     /* [2 * layers, tokens, key_heads, head_width]: each layer's keys, then its values */
    Rope rope;       /* of the video tokens, whose positions start after the text's */
    Tensor velocity; /* [frames, height, width, channels], F32 */
} Branch;

enum { MAX_BRANCHES = 2 };

typedef struct {
    int64_t frames, height, width; /* of the latents */
    int time_factor;               /* pictures for each latent frame */
    double fps;
} VideoShape;

/* The config and the checkpoint must outlive the transformer. */
Cosmos3Transformer *cosmos3_transformer_new(const Cosmos3Config *config, const Checkpoint *checkpoint,
                                            const LayoutOverrides *layout, GError **error);
void cosmos3_transformer_free(Cosmos3Transformer *t);

int64_t cosmos3_token_count(const Cosmos3Config *config, const VideoShape *video);

/* These three take their results from the arena. The first reports its progress in layers. */
void cosmos3_encode_text(Exec *exec, Cosmos3Transformer *t, Branch *branches, int count);
void cosmos3_place_video(Exec *exec, const Cosmos3Config *config, const VideoShape *video, Branch *branch);
/* Returns [count, width], F32. */
Tensor cosmos3_embed_timesteps(Exec *exec, Cosmos3Transformer *t, const float *timesteps, int count);

/* Writes each branch's velocity. `time` is one row of the embedded timesteps. */
void cosmos3_predict(Exec *exec, Cosmos3Transformer *t, Tensor latents, Tensor time, const Branch *branches, int count);
