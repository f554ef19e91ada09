/* What Mage-VAE's encoder and decoder share. Feature maps are dense activations of [height, width, channels]. */
#pragma once

#include "codecs/mage/vae.h"
#include "runtime/layers.h"

#define MAGE_EPSILON 1e-6f
#define MAGE_ENCODER "student.dconv_encoder."
#define MAGE_DECODER "pipeline."

/* Starts on one half of the checkpoint, and passes over the rest. */
Binder mage_binder_start(const Checkpoint *checkpoint, const char *half, WeightGroup *group);
/* The first size of a tensor in the binder's scope; 1 after a fault. */
int64_t mage_measure(Binder *binder, const char *name);

void bind_pointwise(Binder *binder, Weight *weight, const char *name, int64_t outputs, int64_t inputs);

Tensor map_new(Exec *exec, Tensor like, int64_t channels);
/* A 3 x 3 convolution. `residual` may be no tensor. */
void map_convolve(Exec *exec, const Weight *weight, Tensor in, Tensor out, Tensor residual);

/* Blocks of a depthwise convolution, channel attention and an MLP. */
typedef struct {
    Weight in, depthwise, attention, out, up, down;
    Weight modulation; /* in a stack with time */
    Affine norms[2];   /* in one without */
} MixingBlock;

typedef struct {
    gboolean timed;
    Weight time_in, time_out;
    int count;
    MixingBlock *blocks;
} MixingStack;

void stack_bind(Binder *binder, MixingStack *stack, const char *list, int64_t width, gboolean timed);
void stack_clear(MixingStack *stack);
void stack_update(Exec *exec, const MixingStack *stack, Tensor map);
