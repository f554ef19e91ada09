/* What the vector routines of all architectures share. */
#pragma once

#include "cpu/routines.h"
#include "formats.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#ifndef __clang__
#define UNROLL _Pragma("GCC unroll 16")
#elif __has_feature(undefined_behavior_sanitizer) /* with its checks, unrolling takes clang many minutes */
#define UNROLL
#else /* given a count, it unrolls before it inlines, and then leaves arrays of vectors in memory */
#pragma clang diagnostic ignored "-Wpass-failed"
#define UNROLL _Pragma("clang loop unroll(full)")
#endif

/* Adding this leaves the nearest whole number in a float's lowest bits. */
#define ROUNDER 0x1.8p23f

/* 2^x on [-0.5, 0.5] to within 1e-7, highest power first. */
#define EXP2_POLYNOMIAL 1.5353362e-4f, 1.3398874e-3f, 9.6184374e-3f, 5.5503325e-2f, 2.4022648e-1f, 6.9314720e-1f, 1.0f
/* Smaller powers of two count as zero, because subnormal products are slow. */
#define EXP2_LOWEST (-80.0f)

ALWAYS_INLINE int32_t load_int32(const void *in)
{
    int32_t value;
    memcpy(&value, in, sizeof value);
    return value;
}

/* Adds the columns from `done` on, which do not fill a vector. */
ALWAYS_INLINE void add_ragged_dots(const Dots *dots, int row, int64_t done)
{
    float *out = dots->out + row * dots->out_stride;
    for (int c = 0; done < dots->weight->columns && c < DOT_OUTPUTS; c++)
        out[c] += dot_c(dots->in + row * dots->in_stride, dots->weight, dots->first_output + c, done);
}

/* A convolution's next tap reads other pixels, which the hardware cannot foresee. Their first lines are enough to
 * start it, and asking for all would stall on the fill buffers. */
ALWAYS_INLINE void prefetch_next_span(const Tile *tile, int span)
{
    if (span + 1 == tile->spans)
        return;
    UNROLL
    for (int r = 0; r < TILE_ROWS; r++)
        __builtin_prefetch(tile->rows[(span + 1) * TILE_ROWS + r]);
}
