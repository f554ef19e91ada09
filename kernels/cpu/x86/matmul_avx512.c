#include "cpu/x86/x86.h"

enum { PANEL = 64, VECTORS = PANEL / 16, DOT_ROWS = 4 };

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

ALWAYS_INLINE __m512 load_plain(const uint8_t *in, Encoding encoding)
{
    if (encoding == ENCODING_F32)
        return _mm512_loadu_ps(in);
    __m256i halves = _mm256_loadu_si256((const void *)in);
    return encoding == ENCODING_F16 ? _mm512_cvtph_ps(halves)
                                    : _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(halves), 16));
}

ALWAYS_INLINE __m256 fold(__m512 x)
{
    return _mm256_add_ps(_mm512_castps512_ps256(x), _mm256_castpd_ps(_mm512_extractf64x4_pd(_mm512_castps_pd(x), 1)));
}

ALWAYS_INLINE void dots_of(const Dots *dots, int first_row, const int rows, const Encoding encoding)
{
    __m512 sums[DOT_ROWS][DOT_OUTPUTS] = {0};
    const float *in = dots->in + first_row * dots->in_stride;
    const uint8_t *weights = weight_bytes(dots->weight, dots->first_output, 0);
    const int64_t size = encoding_bits(encoding) / 8, stride = weight_row_length(dots->weight) * size;
    const int64_t whole = dots->weight->columns / 16 * 16;
    uintptr_t ahead = (uintptr_t)weights + DOT_OUTPUTS * stride; /* the next call's rows, as one stream */
    for (int64_t k = 0; k < whole; k += 16, ahead += 16 * size * DOT_OUTPUTS) {
        UNROLL
        for (int line = 0; line < 16 * size * DOT_OUTPUTS; line += 64)
            __builtin_prefetch((const void *)(ahead + line), 0, 2);
        UNROLL
        for (int c = 0; c < DOT_OUTPUTS; c++) {
            __m512 factors = load_plain(weights + c * stride + k * size, encoding);
            UNROLL
            for (int r = 0; r < rows; r++)
                sums[r][c] = _mm512_fmadd_ps(_mm512_loadu_ps(in + r * dots->in_stride + k), factors, sums[r][c]);
        }
    }
    UNROLL
    for (int r = 0; r < rows; r++)
        finish_dots(dots, first_row + r,
                    (__m256[]){fold(sums[r][0]), fold(sums[r][1]), fold(sums[r][2]), fold(sums[r][3])}, whole);
}

#include "cpu/dots_template.h"

void matmul_init_avx512(Routines *routines)
{
    routines->panel_width = PANEL;
    routines->tile = tile_avx512;
    routines->dots = take_dots;
}
