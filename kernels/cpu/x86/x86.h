/* What the x86 routines share. Include it only from files built for AVX2 or later. */
#pragma once

#include <immintrin.h>

#include "cpu/simd.h"

/* Without this, GCC reorders a loop's integer sums, and copies or spills them. */
#define KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))
/* Without this, GCC stores a sum that has no register twice. */
#define KEEP_IN_MEMORY(vector) __asm__("" : "+m"(vector))

void pack_int8_for_vnni(Int8Panel *panel, const NibbleGroup *group);

/* The first `count` lanes; all of them from 8 up. */
ALWAYS_INLINE __m256i first_lanes(int64_t count)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)min64(count, 8)), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

/* Masked stores are slow on AMD processors, so whole vectors avoid them. */
ALWAYS_INLINE __m256 load_first(const float *in, int64_t count)
{
    return count >= 8 ? _mm256_loadu_ps(in) : _mm256_maskload_ps(in, first_lanes(count));
}

ALWAYS_INLINE void store_first(float *out, __m256 value, int64_t count)
{
    if (count >= 8)
        _mm256_storeu_ps(out, value);
    else
        _mm256_maskstore_ps(out, first_lanes(count), value);
}

/* The low eight bytes, which are halves but for their bias and their NaN. */
ALWAYS_INLINE __m256 floats_from_e4m3(__m128i packed)
{
    __m128i bytes = _mm_cvtepi8_epi16(packed);
    __m128i halves = _mm_andnot_si128(_mm_set1_epi16(0x4000), _mm_slli_epi16(bytes, 7));
    __m128i nan = _mm_cmpeq_epi16(_mm_and_si128(bytes, _mm_set1_epi16(0x7f)), _mm_set1_epi16(0x7f));
    return _mm256_mul_ps(_mm256_cvtph_ps(_mm_or_si128(halves, nan)), _mm256_set1_ps(256));
}

/* Eight elements of any encoding but NVFP4, without their scale. */
ALWAYS_INLINE __m256 load_elements(const uint8_t *in, Encoding encoding)
{
    switch (encoding) {
    case ENCODING_BF16:
        return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)in)), 16));
    case ENCODING_F16:
        return _mm256_cvtph_ps(_mm_loadu_si128((const void *)in));
    case ENCODING_E4M3:
        return floats_from_e4m3(_mm_loadl_epi64((const void *)in));
    case ENCODING_E5M2:
        return _mm256_cvtph_ps(_mm_unpacklo_epi8(_mm_setzero_si128(), _mm_loadl_epi64((const void *)in)));
    case ENCODING_INT8:
        return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)in)));
    case ENCODING_INT4: {
        __m256i on_top =
            _mm256_sllv_epi32(_mm256_set1_epi32(load_int32(in)), _mm256_setr_epi32(28, 24, 20, 16, 12, 8, 4, 0));
        return _mm256_cvtepi32_ps(_mm256_srai_epi32(on_top, 28));
    }
    default:
        return _mm256_loadu_ps((const void *)in);
    }
}

/* Sums each of four vectors, and writes the row of results with what the columns from `done` on add to them. */
ALWAYS_INLINE void finish_dots(const Dots *dots, int row, const __m256 sums[DOT_OUTPUTS], int64_t done)
{
    __m256 halves = _mm256_hadd_ps(_mm256_hadd_ps(sums[0], sums[1]), _mm256_hadd_ps(sums[2], sums[3]));
    _mm_storeu_ps(dots->out + row * dots->out_stride,
                  _mm_add_ps(_mm256_castps256_ps128(halves), _mm256_extractf128_ps(halves, 1)));
    add_ragged_dots(dots, row, done);
}

ALWAYS_INLINE void transpose_8x8(__m256 rows[8])
{
    __m256 pairs[8], quads[8];
    UNROLL
    for (int i = 0; i < 8; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    UNROLL
    for (int i = 0; i < 8; i += 2) {
        int from = i / 4 * 4 + i / 2 % 2;
        quads[i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
        quads[i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xee);
    }
    UNROLL
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}
