#include "cpu/x86/x86.h"

enum { PANEL = 16, DOT_ROWS = 2 };

ALWAYS_INLINE void tile_of(const Tile *tile, const int vectors)
{
    __m256 sums[TILE_ROWS][2];
    UNROLL
    for (int r = 0; r < TILE_ROWS; r++)
        sums[r][0] = sums[r][1] = _mm256_setzero_ps();

    const float *panel = tile->panel;
    for (int span = 0; span < tile->spans; span++) {
        const float *const *rows = tile->rows + span * TILE_ROWS;
        prefetch_next_span(tile, span);
#pragma GCC unroll 4
        for (int64_t k = 0; k < tile->depth; k++, panel += PANEL) {
            UNROLL
            for (int r = 0; r < TILE_ROWS; r++) {
                __m256 x = _mm256_set1_ps(rows[r][k]);
                UNROLL
                for (int v = 0; v < vectors; v++)
                    sums[r][v] = _mm256_fmadd_ps(x, _mm256_load_ps(panel + 8 * v), sums[r][v]);
            }
        }
    }

    UNROLL
    for (int r = 0; r < TILE_ROWS; r++) {
        UNROLL
        for (int v = 0; v < vectors; v++) {
            if (r >= tile->row_count)
                continue;
            float *out = tile->out + r * tile->out_stride + 8 * v;
            int count = tile->column_count - 8 * v;
            store_first(out, tile->accumulate ? _mm256_add_ps(sums[r][v], load_first(out, count)) : sums[r][v], count);
        }
    }
}

static void tile_avx2(const Tile *tile)
{
    if (tile->column_count > 8)
        tile_of(tile, 2);
    else
        tile_of(tile, 1);
}

ALWAYS_INLINE void dots_of(const Dots *dots, int first_row, const int rows, const Encoding encoding)
{
    __m256 sums[DOT_ROWS][DOT_OUTPUTS] = {0};
    const float *in = dots->in + first_row * dots->in_stride;
    const uint8_t *weights = weight_bytes(dots->weight, dots->first_output, 0);
    const int64_t size = encoding_bits(encoding) / 8, stride = weight_row_length(dots->weight) * size;
    const int64_t whole = dots->weight->columns / 8 * 8;
    uintptr_t ahead = (uintptr_t)weights + DOT_OUTPUTS * stride; /* the next call's rows, as one stream */
    for (int64_t k = 0; k < whole; k += 8, ahead += 8 * size * DOT_OUTPUTS) {
        UNROLL
        for (int line = 0; line < 8 * size * DOT_OUTPUTS; line += 64)
            __builtin_prefetch((const void *)(ahead + line), 0, 2);
        UNROLL
        for (int c = 0; c < DOT_OUTPUTS; c++) {
            __m256 factors = load_elements(weights + c * stride + k * size, encoding);
            UNROLL
            for (int r = 0; r < rows; r++)
                sums[r][c] = _mm256_fmadd_ps(_mm256_loadu_ps(in + r * dots->in_stride + k), factors, sums[r][c]);
        }
    }
    UNROLL
    for (int r = 0; r < rows; r++)
        finish_dots(dots, first_row + r, sums[r], whole);
}

#include "cpu/dots_template.h"

static void transpose_avx2(float *panel, int panel_width, const int32_t *order, const float *in, int64_t in_stride,
                           int rows, int count)
{
    int k = 0;
    for (; k + 8 <= count; k += 8) {
        __m256 block[8];
        UNROLL
        for (int r = 0; r < 8; r++)
            block[r] = r < rows ? _mm256_loadu_ps(in + r * in_stride + k) : _mm256_setzero_ps();
        transpose_8x8(block);
        UNROLL
        for (int i = 0; i < 8; i++)
            _mm256_store_ps(panel + (order ? order[k + i] : k + i) * panel_width, block[i]);
    }
    if (k < count)
        transpose_c(order ? panel : panel + k * panel_width, panel_width, order ? order + k : NULL, in + k, in_stride,
                    rows, count - k);
}

void matmul_init_avx2(Routines *routines)
{
    routines->panel_width = PANEL;
    routines->tile = tile_avx2;
    routines->dots = take_dots;
    routines->transpose = transpose_avx2;
}
