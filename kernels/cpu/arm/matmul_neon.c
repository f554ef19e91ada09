#include "cpu/arm/neon.h"

enum { PANEL = 16, VECTORS = PANEL / 4, DOT_ROWS = 4 };

ALWAYS_INLINE void tile_of(const Tile *tile, const int vectors)
{
    float32x4_t sums[TILE_ROWS][VECTORS];
    UNROLL
    for (int r = 0; r < TILE_ROWS; r++) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r][v] = vdupq_n_f32(0);
    }

    const float *panel = tile->panel;
    for (int span = 0; span < tile->spans; span++) {
        const float *const *rows = tile->rows + span * TILE_ROWS;
        prefetch_next_span(tile, span);
#pragma GCC unroll 1
        for (int64_t k = 0; k < tile->depth; k++, panel += PANEL) {
            UNROLL
            for (int r = 0; r < TILE_ROWS; r++) {
                UNROLL
                for (int v = 0; v < vectors; v++)
                    sums[r][v] = vfmaq_n_f32(sums[r][v], vld1q_f32(panel + 4 * v), rows[r][k]);
            }
        }
    }

    UNROLL
    for (int r = 0; r < TILE_ROWS; r++) {
        UNROLL
        for (int v = 0; v < vectors; v++) {
            if (r >= tile->row_count)
                continue;
            float *out = tile->out + r * tile->out_stride + 4 * v;
            int count = tile->column_count - 4 * v;
            store_first(out, tile->accumulate ? vaddq_f32(sums[r][v], load_first(out, count)) : sums[r][v], count);
        }
    }
}

static void tile_neon(const Tile *tile)
{
    if (tile->column_count > 8)
        tile_of(tile, 4);
    else
        tile_of(tile, 2);
}

ALWAYS_INLINE void dots_of(const Dots *dots, int first_row, const int rows, const Encoding encoding)
{
    float32x4_t sums[DOT_ROWS][DOT_OUTPUTS] = {0};
    const float *in = dots->in + first_row * dots->in_stride;
    const uint8_t *weights = weight_bytes(dots->weight, dots->first_output, 0);
    const int64_t size = encoding_bits(encoding) / 8, stride = weight_row_length(dots->weight) * size;
    const int64_t whole = dots->weight->columns / 8 * 8;
    for (int64_t k = 0; k < whole; k += 8) {
        UNROLL
        for (int c = 0; c < DOT_OUTPUTS; c++) {
            float32x4x2_t factors = load_elements(weights + c * stride + k * size, encoding);
            UNROLL
            for (int half = 0; half < 2; half++) {
                UNROLL
                for (int r = 0; r < rows; r++)
                    sums[r][c] =
                        vfmaq_f32(sums[r][c], vld1q_f32(in + r * dots->in_stride + k + 4 * half), factors.val[half]);
            }
        }
    }
    UNROLL
    for (int r = 0; r < rows; r++) {
        vst1q_f32(dots->out + (first_row + r) * dots->out_stride,
                  vpaddq_f32(vpaddq_f32(sums[r][0], sums[r][1]), vpaddq_f32(sums[r][2], sums[r][3])));
    }
    for (int r = 0; r < rows; r++)
        add_ragged_dots(dots, first_row + r, whole);
}

#include "cpu/dots_template.h"

static void transpose_neon(float *panel, int panel_width, const int32_t *order, const float *in, int64_t in_stride,
                           int rows, int count)
{
    int k = 0;
    for (; k + 4 <= count; k += 4) {
        UNROLL
        for (int first = 0; first < TRANSPOSE_ROWS; first += 4) {
            float32x4_t block[4];
            UNROLL
            for (int r = 0; r < 4; r++)
                block[r] = first + r < rows ? vld1q_f32(in + (first + r) * in_stride + k) : vdupq_n_f32(0);
            transpose_4x4(block);
            UNROLL
            for (int i = 0; i < 4; i++)
                vst1q_f32(panel + (order ? order[k + i] : k + i) * panel_width + first, block[i]);
        }
    }
    if (k < count)
        transpose_c(order ? panel : panel + k * panel_width, panel_width, order ? order + k : NULL, in + k, in_stride,
                    rows, count - k);
}

void matmul_init_neon(Routines *routines)
{
    routines->panel_width = PANEL;
    routines->tile = tile_neon;
    routines->dots = take_dots;
    routines->transpose = transpose_neon;
}
