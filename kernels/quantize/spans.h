/* What the quantizers share. They are plain loops over spans of 256 values, which the compiler vectorizes once for each
 * instruction set; that needs all of it inlined into the entry points. */
#pragma once

#include "formats.h"
#include "quantize/quantize.h"

#define INLINED static inline __attribute__((always_inline))

#ifdef __x86_64__
#define FOR_AVX2 __attribute__((target("avx2")))
#define FOR_AVX512 __attribute__((target("avx512f,avx512bw")))
#else
#define FOR_AVX2
#define FOR_AVX512
#endif

enum { SPAN = QUANTIZE_GROUP, SPAN_LANES = 16 };

void quantize_nvfp4(Isa isa, const Band *band, Loss *loss);
bool quantize_convrot(Isa isa, const Band *band, Loss *loss);

/* Magnitudes order as their bits do, with NaN above all. As integers they need no branch or call. */
INLINED float lesser(float a, float b)
{
    int32_t x = (int32_t)float_bits(a), y = (int32_t)float_bits(b);
    return float_from_bits((uint32_t)(x < y ? x : y));
}

INLINED float greater(float a, float b)
{
    int32_t x = (int32_t)float_bits(a), y = (int32_t)float_bits(b);
    return float_from_bits((uint32_t)(x > y ? x : y));
}

/* Adding this to a magnitude, and taking it off again, rounds to nearest even in a format with that many mantissa bits
 * and that least normal value. */
INLINED float rounder(float magnitude, int mantissa_bits, float least_normal)
{
    float power = float_from_bits(float_bits(greater(magnitude, least_normal)) & 0x7f800000);
    return power * (float)(1 << (23 - mantissa_bits));
}

/* Rounds a magnitude in place, and returns its code in that format. */
INLINED uint32_t round_to_code(float *magnitude, int mantissa_bits, float least_normal)
{
    float offset = rounder(*magnitude, mantissa_bits, least_normal), sum = *magnitude + offset;
    uint32_t exponent = float_bits(offset) - float_bits(rounder(0, mantissa_bits, least_normal));
    *magnitude = sum - offset;
    return (exponent >> (23 - mantissa_bits)) + float_bits(sum) - float_bits(offset);
}

/* PyTorch works in F32, and rounds each result to the tensor's type. This leaves F16's range to the caller. */
INLINED float round_to(Encoding encoding, float magnitude)
{
    uint32_t bits = float_bits(magnitude);
    if (encoding == ENCODING_BF16)
        return float_from_bits((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
    if (encoding == ENCODING_F16)
        round_to_code(&magnitude, 10, 0x1p-14f);
    return magnitude;
}

INLINED void widen(float *restrict out, const Band *band, int64_t first, int count)
{
    const void *restrict values = band->values;
    if (band->encoding == ENCODING_BF16)
        for (int i = 0; i < count; i++)
            out[i] = plain_value(values, ENCODING_BF16, first + i);
    else if (band->encoding == ENCODING_F16)
        for (int i = 0; i < count; i++)
            out[i] = plain_value(values, ENCODING_F16, first + i);
    else
        memcpy(out, (const char *)values + first * sizeof(float), count * sizeof(float));
}

/* Sums are kept by lane, which fixes their order whatever the vector width. */
typedef struct {
    float lanes[SPAN_LANES];
} LaneSums;

INLINED void add_squares(LaneSums *restrict sums, const float *restrict span)
{
#pragma GCC unroll 1
    for (int lane = 0; lane < SPAN_LANES; lane++) {
        float sum = 0;
#pragma GCC unroll 16
        for (int i = 0; i < SPAN; i += SPAN_LANES)
            sum += span[i + lane] * span[i + lane];
        sums->lanes[lane] += sum;
    }
}

INLINED float lanes_total(const LaneSums *sums)
{
    float total = 0;
    for (int lane = 0; lane < SPAN_LANES; lane++)
        total += sums->lanes[lane];
    return total;
}

INLINED void pack_nibbles(uint8_t *restrict out, const uint32_t *restrict codes, int count, bool high_first)
{
    int even_shift = high_first ? 4 : 0, odd_shift = 4 - even_shift;
    for (int i = 0; i < count / 2; i++)
        out[i] = (uint8_t)(codes[2 * i] << even_shift | codes[2 * i + 1] << odd_shift);
}
