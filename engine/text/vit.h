/* A pre-norm vision transformer layer, as in SigLIP, DINOv2 and Qwen3-VL's tower. */
#pragma once

#include "checkpoint/config.h"
#include "runtime/layers.h"
#include "text/rope.h"

typedef struct {
    int width, heads, mlp_width;
    float epsilon;
    Activation activation;
} VitShape;

/* Names within a layer. There is either `qkv` or its three parts. The scales are LayerScale's, and optional. */
typedef struct {
    const char *attention_norm, *qkv, *query, *key, *value, *out, *attention_scale;
    const char *mlp_norm, *up, *down, *mlp_scale;
} VitNames;

extern const VitNames vit_names_siglip, vit_names_qwen, vit_names_dinov2, vit_names_dinov2_transformers;

typedef struct {
    Affine attention_norm, mlp_norm;
    Weight qkv, query, key, value, out, up, down;
    Vector attention_scale, mlp_scale;
    WeightGroup group;
} VitLayer;

/* Reads "hidden_size", "intermediate_size", "hidden_act" and the key of the heads. `shape` holds the fallbacks. */
void vit_shape_read(VitShape *shape, Config *config, const char *heads_key);

/* Binds within the binder's scope, and leaves the binder on the layer's group, which the caller clears in the end. */
void vit_bind(Binder *binder, VitLayer *layer, const VitShape *shape, const VitNames *names);

/* Updates one picture's x[tokens, width], which is dense, using and leaving the layer's weights. Only the first `seen`
 * tokens are attended to. */
void vit_update(Exec *exec, const VitShape *shape, VitLayer *layer, Tensor x, int64_t seen, WeightsFuture future);
/* Likewise, with the weights in use already. `rope` is zeroed, or has a row for each token. */
void vit_apply(Exec *exec, const VitShape *shape, const VitLayer *layer, Tensor x, int64_t seen, Rope rope);
