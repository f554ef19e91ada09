/* The layers of the Wan autoencoder. Each takes one frame of [1, height, width, channels] at a time, and remembers what
 * its causal convolutions need of earlier frames. */
#pragma once

#include "codecs/wan/wan.h"
#include "runtime/layers.h"

/* Tensor names. `in`, `out` and the middle's are within a half, and the rest of a block's within that. */
typedef struct {
    const char *quantize, *unquantize, *in, *norm_out, *out;
    const char *middle_blocks[2], *middle_attention;
    const char *norm1, *conv1, *norm2, *conv2, *shortcut;
    const char *down_blocks;
} WanNames;

const WanNames *wan_names(const WanConfig *config);

typedef struct {
    Weight weight;
    int time_taps, space_taps;
    Tensor past; /* [2, height, width, inputs], a ring; none if no second frame will come */
    int64_t frames_seen;
} WanConv;

typedef struct {
    Vector norm1, norm2;
    WanConv conv1, conv2, shortcut; /* the last only where the width changes */
    WeightGroup group;
} WanBlock;

typedef struct {
    Vector norm;
    Weight qkv, out;
    WeightGroup group;
} WanAttention;

/* What both halves have at their coarsest level. */
typedef struct {
    WanBlock blocks[2];
    WanAttention attention;
} WanMiddle;

/* A `time_taps` of 0 binds a 2-D convolution. */
void wan_conv_bind(Binder *binder, WanConv *conv, const char *name, int outputs, int inputs, int time_taps,
                   int space_taps);
void wan_block_bind(Binder *binder, const WanNames *names, WanBlock *block, int outputs, int inputs);
/* `half` is "encoder" or "decoder". */
void wan_middle_bind(Binder *binder, const WanNames *names, WanMiddle *middle, const char *half, int width);
void wan_middle_clear(WanMiddle *middle);

/* The size of the frames that a layer is about to get. */
typedef struct {
    int64_t height, width;
    gboolean several;
} WanStream;

void wan_conv_begin(Exec *exec, WanConv *conv, WanStream stream);
void wan_block_begin(Exec *exec, WanBlock *block, WanStream stream);
void wan_middle_begin(Exec *exec, WanMiddle *middle, WanStream stream);

Tensor wan_new_frame(Exec *exec, Tensor like, int64_t channels);
/* The pixels of a [height, width, channels] picture at (dy, dx) in each square of that side. */
Tensor wan_phase(Tensor picture, int side, int dy, int dx);
int64_t wan_common_divisor(int64_t a, int64_t b);

/* An output twice the size of the input means nearest-neighbour upsampling first, and one of half its size a stride
 * of 2. */
void wan_conv(Exec *exec, WanConv *conv, Tensor in, Tensor out, Tensor residual);
/* Takes a frame into the history without giving an output. */
void wan_conv_remember(Exec *exec, WanConv *conv, Tensor in);
void wan_norm(Exec *exec, Vector weight, Activation activation, Tensor in, Tensor out);
/* Works in place, unless the width changes: then the result is a new tensor in the arena. */
Tensor wan_block(Exec *exec, WanBlock *block, Tensor x);
/* In place. */
void wan_middle(Exec *exec, WanMiddle *middle, Tensor x);
