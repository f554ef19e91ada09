/* The small floating-point formats, in portable C. */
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

/* Twice each E2M1 value, which is a whole number. */
#define E2M1_DOUBLED 0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12

static inline int doubled_e2m1(const void *codes, int64_t index)
{
    static const int8_t values[] = {E2M1_DOUBLED};
    return values[((const uint8_t *)codes)[index / 2] >> (index % 2 * 4) & 15];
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

static inline float nvfp4_block_scale(const Weight *weight, int64_t index)
{
    return float_from_e4m3(((const uint8_t *)weight->block_scales)[index / NVFP4_BLOCK]) * weight->global_scale;
}

static inline float weight_value(const Weight *weight, int64_t row, int64_t column)
{
    int64_t index = row * weight->columns + column;
    if (weight->encoding != ENCODING_NVFP4)
        return plain_value(weight->data, weight->encoding, index);
    return 0.5f * (float)doubled_e2m1(weight->data, index) * nvfp4_block_scale(weight, index);
}
