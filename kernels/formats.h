/* The small number formats, and the values of weights that are stored in them, in portable C. */
#pragma once

#include <math.h>
#include <string.h>

#include "weight.h"

#define E2M1_MAX 6.0f
#define E4M3_MAX 448.0f
/* Quantizing to NVFP4 takes the largest magnitude to be at least this, so that no scale's reciprocal overflows. */
#define FP4_LEAST_RANGE 1e-20f

static inline float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_from_bf16(uint16_t bits)
{
    return float_from_bits((uint32_t)bits << 16);
}

/* Rounds to nearest, ties to even. */
static inline uint16_t bf16_from_float(float value)
{
    uint32_t bits = float_bits(value);
    return isnan(value) ? 0x7fc0 : (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float round_to_bf16(float value)
{
    return float_from_bf16(bf16_from_float(value));
}

static inline float float_from_f16(uint16_t bits)
{
    uint32_t exponent = bits >> 10 & 31, mantissa = bits & 1023;
    float magnitude = exponent == 0    ? (float)mantissa * 0x1p-24f
                      : exponent == 31 ? float_from_bits(0x7f800000 | mantissa << 13)
                                       : float_from_bits((exponent + 112) << 23 | mantissa << 13);
    return bits & 0x8000 ? -magnitude : magnitude;
}

/* The FN kind: no infinities, and a largest value of 448. */
static inline float float_from_e4m3(uint8_t bits)
{
    return (bits & 0x7f) == 0x7f ? NAN : 256 * float_from_f16((uint16_t)((bits & 0x80) << 8 | (bits & 0x7f) << 7));
}

/* Rounds to nearest, ties to even, and saturates. */
static inline uint8_t e4m3_from_float(float value)
{
    if (isnan(value))
        return 0x7f;
    float magnitude = fminf(fabsf(value), E4M3_MAX);
    int exponent = magnitude < 0x1p-6f ? -6 : ilogbf(magnitude);
    int eighths = (int)rintf(ldexpf(magnitude, 3 - exponent)); /* 16 carries into the exponent */
    return (uint8_t)((signbit(value) ? 0x80 : 0) | ((exponent + 6) * 8 + eighths));
}

/* Likewise. There is no code for NaN, which becomes 6. */
static inline uint8_t e2m1_from_float(float value)
{
    if (isnan(value))
        return 7;
    float magnitude = fminf(fabsf(value), E2M1_MAX);
    int exponent = magnitude < 1 ? 0 : ilogbf(magnitude);
    int halves = (int)rintf(ldexpf(magnitude, 1 - exponent));
    return (uint8_t)((signbit(value) ? 8 : 0) | (exponent * 2 + halves));
}

/* Twice the value of each code, which is a whole number. */
#define E2M1_DOUBLED 0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12
#define INT4_DOUBLED 0, 2, 4, 6, 8, 10, 12, 14, -16, -14, -12, -10, -8, -6, -4, -2

/* The low nibble comes first. */
static inline int nibble_at(const void *codes, int64_t index)
{
    return ((const uint8_t *)codes)[index / 2] >> (index % 2 * 4) & 15;
}

static inline int doubled_e2m1(const void *codes, int64_t index)
{
    static const int8_t values[] = {E2M1_DOUBLED};
    return values[nibble_at(codes, index)];
}

static inline float plain_value(const void *data, Encoding encoding, int64_t index)
{
    if (encoding == ENCODING_F32) {
        float value;
        memcpy(&value, (const char *)data + index * 4, sizeof value);
        return value;
    }
    uint16_t bits;
    memcpy(&bits, (const char *)data + index * 2, sizeof bits);
    return encoding == ENCODING_BF16 ? float_from_bf16(bits) : float_from_f16(bits);
}

static inline float vector_value(const Vector *vector, int64_t index, float if_absent)
{
    return vector->length ? plain_value(vector->data, vector->encoding, index) : if_absent;
}

/* What multiplies an element of a weight. */
static inline float weight_scale(const Weight *weight, int64_t row, int64_t column)
{
    if (weight->encoding == ENCODING_NVFP4)
        return float_from_e4m3(((const uint8_t *)weight->block_scales)[block_scale_index(weight, row, column)]) *
               weight->global_scale;
    const Vector *scales = &weight->tile_scales.values;
    return scales->length ? plain_value(scales->data, scales->encoding, tile_scale_index(weight, row, column)) : 1;
}

static inline float weight_element(const Weight *weight, int64_t row, int64_t column)
{
    const uint8_t *bytes = (const uint8_t *)weight->data;
    int64_t index = row * weight_row_length(weight) + column;
    switch (weight->encoding) {
    case ENCODING_NVFP4:
        return 0.5f * (float)doubled_e2m1(bytes, index ^ weight->high_nibble_first);
    case ENCODING_E4M3:
        return float_from_e4m3(bytes[index]);
    case ENCODING_E5M2:
        return float_from_f16((uint16_t)(bytes[index] << 8));
    case ENCODING_INT8:
        return (int8_t)bytes[index];
    case ENCODING_INT4:
        return (float)((nibble_at(bytes, index) ^ 8) - 8);
    default:
        return plain_value(bytes, weight->encoding, index);
    }
}

/* W[row, column], which is still rotated. */
static inline float weight_value(const Weight *weight, int64_t row, int64_t column)
{
    return weight_element(weight, row, column) * weight_scale(weight, row, column);
}

static inline void hadamard_stage(float *x, int64_t count, int64_t stride)
{
    for (float *end = x + count; x < end; x += 4 * stride)
        for (float *v = x; v < x + stride; v++) {
            float a = v[0], b = v[stride], c = v[2 * stride], d = v[3 * stride], half_sum = 0.5f * ((a + b) + (c + d));
            v[0] = half_sum - d, v[stride] = half_sum - c, v[2 * stride] = half_sum - b, v[3 * stride] = half_sum - a;
        }
}

/* Applies a weight's H, which is its own inverse, to whole runs. H is a Kronecker power of the 4 x 4 matrix that has
 * -1/2 on its antidiagonal and 1/2 elsewhere. The strides are constants so that the compiler vectorizes the stages. */
static inline void hadamard_rotate(float *x, int64_t count, int rotation)
{
    if (rotation > 1)
        hadamard_stage(x, count, 1);
    if (rotation > 4)
        hadamard_stage(x, count, 4);
    if (rotation > 16)
        hadamard_stage(x, count, 16);
    if (rotation > 64)
        hadamard_stage(x, count, 64);
}
