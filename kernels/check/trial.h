/* Makes an operation's operands, on the host for the reference and on the device under test. */
#pragma once

#include "check/check.h"

enum { MAX_OUTPUTS = 4 };

struct Trial {
    Device *device;
    uintptr_t base;
    size_t size;
    bool filling, dense;
    uint64_t random;
    Weight weights[MAX_PROJECTIONS];
    Tensor outputs[MAX_OUTPUTS];
    int weight_count, output_count;
};

/* The type of the device's activations. */
Type trial_type(const Trial *trial);
Quantize trial_quantize(const Trial *trial);

/* Random values with that deviation. The rows are padded, so that a kernel which ignores strides fails. */
Tensor trial_input(Trial *trial, Type type, float deviation, int rank, const int64_t *shape);
/* The same, but compared with the reference afterwards, and its padding must stay untouched. */
Tensor trial_output(Trial *trial, Type type, int rank, const int64_t *shape);
/* From now on. A GPU copies padded rows for its libraries, and has quicker ways with dense ones. */
void trial_omit_padding(Trial *trial);
Tensor trial_dense(Trial *trial, Type type, int rank, const int64_t *shape);
Tensor trial_indices(Trial *trial, int64_t count, int limit);
/* U8, set in a third of each row, at other places than in the next. */
Tensor trial_mask(Trial *trial, int64_t rows, int64_t columns);
/* Overwrites the element that comes at `index` in row-major order. */
void trial_set(Trial *trial, Tensor tensor, int64_t index, float value);
void trial_shift(Trial *trial, Tensor tensor, float amount);

Vector trial_vector(Trial *trial, Encoding encoding, int64_t length, float mean);
/* NVFP4 weights get blocks of zeros, subnormal scales and saturated ones. */
Weight *trial_weight(Trial *trial, Encoding encoding, int64_t rows, int64_t columns);
/* `form` has all but the data, the scales and their count. */
Weight *trial_weight_like(Trial *trial, Weight form);
