/* For each operation, a CheckCase's `build`. Its comment lists the `sizes`. */
#pragma once

#include "check/check.h"

/* Flags */
enum {
    QUANTIZED = 1 << 0,
    AWQ = 1 << 1,
    BIAS = 1 << 2,
    RESIDUAL = 1 << 3,
    INDEXED = 1 << 4, /* a gate, or a scale and a shift, for each row */
    THREE = 1 << 5,
    IN_F32 = 1 << 6,
    POISONED = 1 << 7, /* one input is NaN */
    EXTREME = 1 << 8,
    CAUSAL = 1 << 9,
    UPSAMPLED = 1 << 10,
    STRIDED = 1 << 11,
    IN_PLACE = 1 << 12,
    PLAIN = 1 << 13, /* no weight, or no factor */
    DENSE = 1 << 14,
    OFF_CENTRE = 1 << 15, /* the inputs' mean is far from 0 */
    INFINITE = 1 << 16,   /* one input is minus infinity */
    SPARSE = 1 << 17,
    ALIGNED = 1 << 18, /* queries and keys are parallel, and values alike, which gives the largest sums */
    UNPADDED = 1 << 19,
    WITH_GAIN = 1 << 20,
    POISONED_VALUE = 1 << 21,
};

/* How checkpoints store weights, beyond the plainest form of each encoding. */
enum { COMFY_NVFP4 = ENCODING_COUNT, CALIBRATED_NVFP4, TILED_E4M3, ROTATED_INT8 };

enum { SNAKE_LOGARITHMIC, SNAKE_SIMPLE, SNAKE_FILTERED };

/* rows, outputs, inputs, encoding or form, flags, and then the forms of the other two weights if they differ */
Op build_linear(Trial *trial, const int *sizes);
/* rows, width, activation, flags, kind, scale offset */
Op build_norm(Trial *trial, const int *sizes);
/* rows, width, activation, flags */
Op build_activate(Trial *trial, const int *sizes);
/* rows, width, flags, kind */
Op build_snake(Trial *trial, const int *sizes);
/* rows, columns, encoding */
Op build_weight_gain(Trial *trial, const int *sizes);
/* rows, heads, width, pairs, pairing, flags, whether to normalize without a weight */
Op build_rope(Trial *trial, const int *sizes);
/* rows, heads, key heads, width, flags, then the keys of each segment */
Op build_attention(Trial *trial, const int *sizes);
/* frames, height, width, inputs, outputs, taps in time, taps in space, frames of history, flags */
Op build_conv(Trial *trial, const int *sizes);
/* height, width, inputs, outputs, taps, the stride of a transposed weight, flags: down the columns, with a gain */
Op build_sound_conv(Trial *trial, const int *sizes);
/* frames, pixels, channels, groups, activation, flags */
Op build_group_norm(Trial *trial, const int *sizes);
/* rows, width, flags */
Op build_mean(Trial *trial, const int *sizes);
/* rows, width, encoding, flags */
Op build_vector(Trial *trial, const int *sizes);
/* frames, height, width, channels, taps down, taps across, flags */
Op build_depthwise(Trial *trial, const int *sizes);
/* height, width, channels, window, stride, padding, flags */
Op build_max_pool(Trial *trial, const int *sizes);
/* height, width, channels, new height, new width, filter, flags; IN_F32 is of the output alone */
Op build_resize(Trial *trial, const int *sizes);
/* terms, width, flags */
Op build_combine(Trial *trial, const int *sizes);
/* height, width, format */
Op build_pixels(Trial *trial, const int *sizes);
/* count, flags */
Op build_non_finite(Trial *trial, const int *sizes);
