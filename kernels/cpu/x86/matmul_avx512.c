#include "cpu/x86/x86.h"

enum { PANEL = 64, VECTORS = PANEL / 16 };

ALWAYS_INLINE void write_sums(const Tile *tile, __m512 sums[TILE_ROWS][VECTORS], const int vectors)
{
    __mmask16 last = 0xffff >> (16 * vectors - tile->column_count);
    UNROLL
    for (int r = 0; r < TILE_ROWS; r++) {
        UNROLL
        for (int v = 0; v < vectors; v++) {
            if (r >= tile->row_count)
                continue;
            float *out = tile->out + r * tile->out_stride + 16 * v;
            __mmask16 mask = v == vectors - 1 ? last : 0xffff;
            __m512 sum = tile->accumulate ? _mm512_add_ps(sums[r][v], _mm512_maskz_loadu_ps(mask, out)) : sums[r][v];
            _mm512_mask_storeu_ps(out, mask, sum);
        }
    }
}

ALWAYS_INLINE void tile_of(const Tile *tile, const int vectors)
{
    __m512 sums[TILE_ROWS][VECTORS];
    UNROLL
    for (int r = 0; r < TILE_ROWS; r++) {
        UNROLL
        for (int v = 0; v < vectors; v++) {
            sums[r][v] = _mm512_setzero_ps();
            if (r < tile->row_count)
                __builtin_prefetch(tile->out + r * tile->out_stride + 16 * v, 1, 2);
        }
    }

    const float *panel = tile->panel;
    for (int span = 0; span < tile->spans; span++) {
        const float *const *rows = tile->rows + span * TILE_ROWS;
        prefetch_next_span(tile, span);
#pragma GCC unroll 2
        for (int64_t k = 0; k < tile->depth; k++, panel += PANEL) {
            UNROLL
            for (int v = 0; v < vectors; v++) /* a panel this wide lives in L2 */
                __builtin_prefetch(panel + 8 * PANEL + 16 * v);
            UNROLL
            for (int r = 0; r < TILE_ROWS; r++) {
                __m512 x = _mm512_set1_ps(rows[r][k]);
                UNROLL
                for (int v = 0; v < vectors; v++)
                    sums[r][v] = _mm512_fmadd_ps(x, _mm512_load_ps(panel + 16 * v), sums[r][v]);
            }
        }
    }
    write_sums(tile, sums, vectors);
}

static void tile_avx512(const Tile *tile)
{
    if (tile->column_count > 48)
        tile_of(tile, 4);
    else if (tile->column_count > 32)
        tile_of(tile, 3);
    else if (tile->column_count > 16)
        tile_of(tile, 2);
    else
        tile_of(tile, 1);
}

void matmul_init_avx512(Routines *routines)
{
    routines->panel_width = PANEL;
    routines->tile = tile_avx512;
}
