/* DINOv2, the vision transformer at the base of Depth Anything. */
#pragma once

#include "depth/patches.h"
#include "text/vit.h"

/* Whose names the tensors have. The two also stretch the table of positions a little differently. */
typedef enum { NAMING_ORIGINAL, NAMING_TRANSFORMERS } Naming;

typedef struct {
    Naming naming;
    VitShape shape;
    int layer_count, table_side;
    const StoredTensor *class_token, *table;
    Weight patches;
    Affine norm;
    WeightGroup group; /* of those two */
    VitLayer *layers;
} Dinov2;

/* The sizes follow from the tensors. */
void dinov2_bind(Binder *binder, Dinov2 *dino, const char *prefix, Naming naming);
void dinov2_clear(Dinov2 *dino);

/* These return new tensors of [1 + patches, width], whose first row is the class token. */

/* What is added to every picture's patches, in F32. */
Tensor dinov2_positions(Exec *exec, const Dinov2 *dino, PatchGrid grid);
Tensor dinov2_embed(Exec *exec, Dinov2 *dino, Tensor patches, Tensor positions);
/* Takes x through the layers from `first` to before `end`, and returns its features there. */
Tensor dinov2_advance(Exec *exec, Dinov2 *dino, Tensor x, int first, int end);
