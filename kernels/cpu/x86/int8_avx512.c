#include "cpu/x86/x86.h"

enum { PANELS = INT8_TILE_PANELS };

ALWAYS_INLINE void multiply_block(__m512i sums[INT8_TILE_ROWS][PANELS], const Int8Rows *rows, const Int8Panel *panels,
                                  int b)
{
    __m512i weights[4][PANELS], multipliers[PANELS];
    UNROLL
    for (int p = 0; p < PANELS; p++) {
        multipliers[p] = _mm512_load_si512(panels[p].blocks[b].multipliers);
        UNROLL
        for (int quad = 0; quad < 4; quad++)
            weights[quad][p] = _mm512_load_si512(panels[p].blocks[b].weights[quad]);
    }
    UNROLL
    for (int r = 0; r < INT8_TILE_ROWS; r++) {
        __m512i block[PANELS]; /* at most 8 * 255 * 16 in each 16-bit lane */
        UNROLL
        for (int quad = 0; quad < 4; quad++) {
            __m512i x = _mm512_set1_epi32(load_int32(&rows->codes[r][b * NVFP4_BLOCK + 4 * quad]));
            UNROLL
            for (int p = 0; p < PANELS; p++) {
                __m512i product = _mm512_maddubs_epi16(x, weights[quad][p]);
                block[p] = quad ? _mm512_add_epi16(block[p], product) : product;
            }
        }
        UNROLL
        for (int p = 0; p < PANELS; p++)
            sums[r][p] = _mm512_add_epi32(sums[r][p], _mm512_madd_epi16(block[p], multipliers[p]));
    }
}

ALWAYS_INLINE void add_sums(float *out, __m512i sums, const float *units, float scale)
{
    __m512 group = _mm512_mul_ps(_mm512_cvtepi32_ps(sums), _mm512_load_ps(units));
    _mm512_storeu_ps(out, _mm512_fmadd_ps(group, _mm512_set1_ps(scale), _mm512_loadu_ps(out)));
}

static void tile_int8_avx512(float *out, int64_t out_stride, const Int8Rows *rows, const Int8Panel *panels, int groups)
{
    for (int g = 0; g < groups; g++, rows++, panels += PANELS) {
        __m512i sums[INT8_TILE_ROWS][PANELS];
        UNROLL
        for (int r = 0; r < INT8_TILE_ROWS; r++) {
            UNROLL
            for (int p = 0; p < PANELS; p++)
                sums[r][p] = _mm512_load_si512(panels[p].seeds);
        }
#pragma GCC unroll 1
        for (int b = 0; b < GROUP_BLOCKS; b++) {
            /* The activations come from beyond L2. */
            __builtin_prefetch((const char *)(rows + 2) + b * 132);
            __builtin_prefetch((const char *)(rows + 2) + b * 132 + 64);
            multiply_block(sums, rows, panels, b);
        }
        UNROLL
        for (int r = 0; r < INT8_TILE_ROWS; r++) {
            UNROLL
            for (int p = 0; p < PANELS; p++)
                add_sums(out + r * out_stride + p * INT8_PANEL, sums[r][p], panels[p].units, rows->scales[r]);
        }
    }
}

static void tile_wide_avx512(float *out, int64_t out_stride, const WideRows *rows, const WidePanel *panels, int groups)
{
    for (int g = 0; g < groups; g++, rows++, panels += PANELS) {
        __m512i sums[INT8_TILE_ROWS][PANELS] = {0};
#pragma GCC unroll 2
        for (int pair = 0; pair < INT8_GROUP / 2; pair++) {
            __builtin_prefetch((const char *)(rows + 1) + pair * 32);
            UNROLL
            for (int r = 0; r < INT8_TILE_ROWS; r++) {
                __m512i x = _mm512_set1_epi32(load_int32(&rows->codes[r][2 * pair]));
                UNROLL
                for (int p = 0; p < PANELS; p++) {
                    sums[r][p] =
                        _mm512_add_epi32(sums[r][p], _mm512_madd_epi16(x, _mm512_load_si512(panels[p].weights[pair])));
                    KEEP_IN_REGISTER(sums[r][p]);
                }
            }
        }
        UNROLL
        for (int r = 0; r < INT8_TILE_ROWS; r++) {
            UNROLL
            for (int p = 0; p < PANELS; p++)
                add_sums(out + r * out_stride + p * INT8_PANEL, sums[r][p], panels[p].units, rows->scales[r]);
        }
    }
}

void int8_init_avx512(Routines *routines)
{
    routines->tile_int8 = tile_int8_avx512;
    routines->tile_wide = tile_wide_avx512;
}
