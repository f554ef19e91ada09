/* Cosmos3's transformer: two towers of the same layers, one for text and one for video. Text never attends to video, so
 * its keys and values are made once for each prompt, and then its weights can go. */
#pragma once

#include "models/cosmos3/sequence.h"

typedef struct Cosmos3Transformer Cosmos3Transformer;

enum { MAX_PROMPTS = 2, MAX_BRANCHES = MAX_PROMPTS * (MAX_CONTROLS + 1) };
G_STATIC_ASSERT((int)MAX_BRANCHES <= MAX_STEP_BRANCHES);

/* One pass of guidance. Branches go through each layer together, so that its weights are fetched once. */
typedef struct {
    const Prompt *prompt;
    int dropped_controls;            /* it does not see the first ones */
    gboolean negative;               /* its prompt is, so it sits out the unguided steps */
    double share, unguided_share;    /* in the step's velocity */
    Tensor velocity, sound_velocity; /* as the sequence's `latents` and `sound` */
} Branch;

/* The parts that are bound only for clips that use them. */
typedef enum { HEAD_SOUND = 1 << 0, HEAD_ACTIONS = 1 << 1 } Head;
typedef unsigned Heads;

/* The config and the checkpoint must outlive the transformer, as must the request with its LoRAs, unless it is NULL. */
Cosmos3Transformer *cosmos3_transformer_new(const Cosmos3Config *config, const Checkpoint *checkpoint,
                                            const LayoutOverrides *layout, const Nvfp4Request *request, Heads heads,
                                            GError **error);
void cosmos3_transformer_free(Cosmos3Transformer *t);

/* All these take their results from the arena. The first reports its progress in layers. */
void cosmos3_encode_text(Exec *exec, Cosmos3Transformer *t, Prompt *prompts, int count);
void cosmos3_begin_branch(Exec *exec, const Sequence *sequence, Branch *branch);
/* Each returns [rows, width], F32. */
Tensor cosmos3_embed_timesteps(Exec *exec, Cosmos3Transformer *t, const float *timesteps, int count);
Tensor cosmos3_embed_sound_offset(Exec *exec, Cosmos3Transformer *t);
Tensor cosmos3_embed_actions(Exec *exec, Cosmos3Transformer *t, int domain, Tensor actions);

/* Writes each branch's velocities. `time` is one row of the embedded timesteps. The first branch drops no control. */
void cosmos3_predict(Exec *exec, Cosmos3Transformer *t, Steps *steps, const Sequence *sequence, Tensor time,
                     const Branch *branches, int count);
