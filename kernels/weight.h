/* Weights as checkpoints store them. Kernels read them in place, at any alignment. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum { ENCODING_F32, ENCODING_BF16, ENCODING_F16, ENCODING_NVFP4 } Encoding;

enum { NVFP4_BLOCK = 16 };

typedef struct {
    const void *data;
    Encoding encoding; /* not NVFP4 */
    int64_t length;    /* 0: no vector */
} Vector;

/* y = (x * input_scale) W^T + bias, with W of [rows, columns].
 * In NVFP4, W[r, c] = e2m1(code) * e4m3(block_scales[r, c / 16]) * global_scale, and the low nibble is the even c. */
typedef struct {
    const void *data;
    Encoding encoding;
    int64_t rows, columns;
    const void *block_scales;
    float global_scale;
    Vector input_scale; /* AWQ */
    Vector bias;
    bool fp4_activations; /* the checkpoint was made for inputs in NVFP4 too */
} Weight;
