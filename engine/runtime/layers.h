/* The small layers and views that many networks have. */
#pragma once

#include "runtime/exec.h"

/* A dense tensor as [the other axes, its last]. */
Tensor as_rows(Tensor dense);
/* From dense [rows, heads, head_width] to [rows, width]. */
Tensor join_heads(Tensor dense);
/* As many rows from `first` on as the device likes to take at once. No tensor stays so. */
Tensor chunk_of(const Exec *exec, Tensor tensor, int64_t first);

/* Fills a dense tensor from the host. A dry run does not read `values`. */
void exec_upload(Exec *exec, Tensor dense, const void *values);

/* For weights that come without a config. Both are at least 1, so that binding reports what is missing. */

/* The rows of a layer's weight. Here and below, a layer's name is without ".weight". */
int layer_outputs(Binder *binder, const char *layer);
/* How many modules are numbered under `list`, as in "list.0.bias", by the last that has any tensor. */
int count_modules(const Checkpoint *checkpoint, const char *scope, const char *list);
enum { MAX_MODULES = 256 };

/* Of a layer norm or a group norm. */
typedef struct {
    Vector weight, bias;
} Affine;

void bind_affine(Binder *binder, Affine *affine, const char *layer, int64_t width);
/* Returns a new tensor of the type of x[rows, width]. */
Tensor layer_normalized(Exec *exec, const Affine *norm, float epsilon, Tensor x);

/* A time's features, on the host: `width` / 2 cosines of falling frequency, then their sines. */
void write_time_waves(float *out, int64_t width, double time);
/* out = second(activation(first(in))), in F32 and never quantized, as embeddings of time need it. */
void run_small_mlp(Exec *exec, const Weight *first, Activation activation, const Weight *second, Tensor in, Tensor out);
/* x += scale * weight(in), where `scale` may be empty. Leaves a row in the arena. */
void add_scaled_branch(Exec *exec, const Weight *weight, Vector scale, Tensor in, Tensor x);
