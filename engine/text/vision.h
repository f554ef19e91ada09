/* Qwen3-VL's vision tower, which turns pictures into the embeddings of their tokens. */
#pragma once

#include "text/language_prompt.h"
#include "text/patches.h"

/* Joins each square of patches into one token. */
typedef struct {
    Affine norm;
    Weight up, down;
    WeightGroup group;
} Merger;

typedef struct {
    VisionConfig config;
    PatchEmbedding patches;
    VitLayer *layers;
    Merger merger, tap_mergers[MAX_DEEPSTACK];
} VisionTower;

void vision_bind(Binder *binder, VisionTower *tower, const VisionConfig *config, const char *prefix);
/* Accepts a zeroed tower. */
void vision_clear(VisionTower *tower);

/* Returns [1 + taps, tokens, out_width] from the arena: the tokens of all `pictures` (PromptPicture) in order, and then
 * what each tap adds to them. Each weight is read once. */
Tensor vision_encode(Exec *exec, VisionTower *tower, const GArray *pictures, WeightsFuture future);
