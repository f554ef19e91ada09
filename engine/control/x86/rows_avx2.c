#include "control/rows.h"
#include "cpu/x86/x86.h"

ALWAYS_INLINE __m256i load(const void *in)
{
    return _mm256_loadu_si256(in);
}

ALWAYS_INLINE __m128i load_half(const void *in)
{
    return _mm_loadu_si128(in);
}

static void split_avx2(uint8_t *const out[3], const uint8_t *in, int pixel_size, int width)
{
    __m128i by_channel = pixel_size == 3 ? _mm_setr_epi8(0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11, 0, 0, 0, 0)
                                         : _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 0, 0, 0, 0);
    int x = 0;

    /* With 3-byte pixels, the last load reaches into the two that follow. */
    for (; x + 18 <= width; x += 16) {
        __m128i quads[4];
        UNROLL
        for (int i = 0; i < 4; i++)
            quads[i] = _mm_shuffle_epi8(load_half(in + (x + 4 * i) * pixel_size), by_channel);
        __m128i first = _mm_unpacklo_epi32(quads[0], quads[1]), last = _mm_unpacklo_epi32(quads[2], quads[3]);
        _mm_storeu_si128((void *)(out[0] + x), _mm_unpacklo_epi64(first, last));
        _mm_storeu_si128((void *)(out[1] + x), _mm_unpackhi_epi64(first, last));
        first = _mm_unpackhi_epi32(quads[0], quads[1]);
        last = _mm_unpackhi_epi32(quads[2], quads[3]);
        _mm_storeu_si128((void *)(out[2] + x), _mm_unpacklo_epi64(first, last));
    }
    split_c((uint8_t *const[]){out[0] + x, out[1] + x, out[2] + x}, in + x * pixel_size, pixel_size, width - x);
}

ALWAYS_INLINE __m256i difference(const uint8_t *a, const uint8_t *b)
{
    return _mm256_sub_epi16(_mm256_cvtepu8_epi16(load_half(a)), _mm256_cvtepu8_epi16(load_half(b)));
}

ALWAYS_INLINE __m256i direction_of(__m256i dx, __m256i dy)
{
    __m256i run = _mm256_abs_epi16(dx), rise = _mm256_abs_epi16(dy);
    __m256i shallow = _mm256_mulhi_epi16(run, _mm256_set1_epi16(2 * TAN_22_5));
    __m256i steep = _mm256_add_epi16(shallow, _mm256_add_epi16(run, run));
    __m256i direction = _mm256_add_epi16(_mm256_set1_epi16(FALLING), _mm256_srli_epi16(_mm256_xor_si256(dx, dy), 15));

    _Static_assert(ACROSS == 0 && RISING == FALLING + 1, "the arithmetic on directions");
    direction = _mm256_blendv_epi8(direction, _mm256_set1_epi16(DOWN), _mm256_cmpgt_epi16(rise, steep));
    return _mm256_and_si256(direction, _mm256_cmpgt_epi16(rise, shallow));
}

static void gradient_avx2(int16_t *norms, int16_t *directions, const uint8_t *const in[3][3], int width)
{
    for (int x = 0; x < width; x += 16) {
        __m256i best = _mm256_set1_epi16(-1), best_dx = best, best_dy = best;
        UNROLL
        for (int c = 0; c < 3; c++) {
            const uint8_t *above = in[0][c] + x, *row = in[1][c] + x, *below = in[2][c] + x;
            __m256i falling = difference(below + 1, above - 1), rising = difference(above + 1, below - 1);
            __m256i across = difference(row + 1, row - 1), down = difference(below, above);
            __m256i dx = _mm256_add_epi16(_mm256_add_epi16(falling, rising), _mm256_add_epi16(across, across));
            __m256i dy = _mm256_add_epi16(_mm256_sub_epi16(falling, rising), _mm256_add_epi16(down, down));
            __m256i norm = _mm256_add_epi16(_mm256_abs_epi16(dx), _mm256_abs_epi16(dy));
            __m256i better = _mm256_cmpgt_epi16(norm, best);
            best = _mm256_max_epi16(best, norm);
            best_dx = c ? _mm256_blendv_epi8(best_dx, dx, better) : dx;
            best_dy = c ? _mm256_blendv_epi8(best_dy, dy, better) : dy;
        }
        _mm256_storeu_si256((void *)(norms + x), best);
        _mm256_storeu_si256((void *)(directions + x), direction_of(best_dx, best_dy));
    }
}

/* The larger of two neighbours in the lanes with this direction, and 0 in the others. */
ALWAYS_INLINE __m256i rival(__m256i directions, int direction, __m256i first, __m256i second)
{
    return _mm256_and_si256(_mm256_cmpeq_epi16(directions, _mm256_set1_epi16(direction)),
                            _mm256_max_epi16(first, second));
}

static void mark_peaks_avx2(uint8_t *marks, const int16_t *const norms[3], const int16_t *directions, int low, int high,
                            int width)
{
    const __m256i tie = _mm256_set1_epi16(1);

    for (int x = 0; x < width; x += 16) {
        const int16_t *above = norms[0] + x, *row = norms[1] + x, *below = norms[2] + x;
        __m256i norm = load(row), way = load(directions + x);
        __m256i bar = rival(way, ACROSS, load(row - 1), _mm256_sub_epi16(load(row + 1), tie));
        bar = _mm256_or_si256(bar, rival(way, DOWN, load(above), _mm256_sub_epi16(load(below), tie)));
        bar = _mm256_or_si256(bar, rival(way, FALLING, load(above - 1), load(below + 1)));
        bar = _mm256_or_si256(bar, rival(way, RISING, load(above + 1), load(below - 1)));

        __m256i peak = _mm256_cmpgt_epi16(norm, _mm256_max_epi16(bar, _mm256_set1_epi16(low)));
        __m256i strong = _mm256_cmpgt_epi16(norm, _mm256_set1_epi16(high));
        __m256i mark = _mm256_and_si256(peak, _mm256_or_si256(strong, _mm256_set1_epi16(WEAK_EDGE)));
        _mm_storeu_si128((void *)(marks + x),
                         _mm_packs_epi16(_mm256_castsi256_si128(mark), _mm256_extracti128_si256(mark, 1)));
    }
}

static void paint_avx2(uint8_t *out, const uint8_t *marks, int pixel_size, int width)
{
    /* Which of 16 pixels each byte belongs to. A shuffle gives 0 for a negative index, which then inverts to 255. */
    int8_t owners[4 * 16];
    int x = 0;

    for (int i = 0; i < 16; i++)
        for (int c = 0; c < pixel_size; c++)
            owners[i * pixel_size + c] = c < 3 ? i : -1;
    for (; x + 16 <= width; x += 16) {
        __m128i is_edge = _mm_cmpeq_epi8(load_half(marks + x), _mm_set1_epi8((char)EDGE));
        __m128i is_black = _mm_cmpeq_epi8(is_edge, _mm_setzero_si128());
        for (int i = 0; i < pixel_size; i++) {
            __m128i inverse = _mm_shuffle_epi8(is_black, load_half(owners + 16 * i));
            _mm_storeu_si128((void *)(out + x * pixel_size + 16 * i), _mm_cmpeq_epi8(inverse, _mm_setzero_si128()));
        }
    }
    paint_c(out + x * pixel_size, marks + x, pixel_size, width - x);
}

ALWAYS_INLINE __m256i similarity(__m256i difference)
{
    __m256i square = _mm256_mulhrs_epi16(difference, difference);
    __m256i weight = _mm256_mulhrs_epi16(_mm256_set1_epi16(PARABOLA_2), square);

    weight = _mm256_mulhrs_epi16(_mm256_add_epi16(weight, _mm256_set1_epi16(PARABOLA_1)), square);
    weight = _mm256_add_epi16(weight, _mm256_set1_epi16(PARABOLA_0));
    UNROLL
    for (int i = 0; i < 4; i++)
        weight = _mm256_mulhrs_epi16(weight, weight);
    return weight;
}

ALWAYS_INLINE void accumulate(int32_t sums[16], __m256i terms, bool is_signed)
{
    UNROLL
    for (int i = 0; i < 16; i += 8) {
        __m128i half = i ? _mm256_extracti128_si256(terms, 1) : _mm256_castsi256_si128(terms);
        __m256i wide = is_signed ? _mm256_cvtepi16_epi32(half) : _mm256_cvtepu16_epi32(half);
        _mm256_storeu_si256((void *)(sums + i), _mm256_add_epi32(load(sums + i), wide));
    }
}

static void bilateral_avx2(int32_t sums[4][ROW_SLACK], const int16_t *in, ptrdiff_t stride, const Disc *disc)
{
    memset(sums, 0, 4 * sizeof *sums);
    for (int i = 0; i < ROW_SLACK; i += 16) {
        const __m256i centre[3] = {load(in + i), load(in + stride + i), load(in + 2 * stride + i)};

        for (int y = 0; y < BILATERAL_SIDE; y++) {
            const int16_t *row = in + (y - BILATERAL_RADIUS) * 3 * stride + i;
            __m256i totals[4] = {0};

            for (int x = -disc->reach[y]; x <= disc->reach[y]; x++) {
                __m256i steps[3], distance = _mm256_setzero_si256();
                UNROLL
                for (int c = 0; c < 3; c++) {
                    steps[c] = _mm256_sub_epi16(load(row + c * stride + x), centre[c]);
                    distance = _mm256_add_epi16(distance, _mm256_abs_epi16(steps[c]));
                }
                __m256i nearness = _mm256_set1_epi16(disc->weights[y][BILATERAL_RADIUS + x]);
                __m256i weight = _mm256_mulhrs_epi16(similarity(distance), nearness);
                UNROLL
                for (int c = 0; c < 3; c++)
                    totals[c] = _mm256_add_epi16(totals[c], _mm256_mulhrs_epi16(steps[c], weight));
                totals[3] = _mm256_add_epi16(totals[3], weight);
            }
            UNROLL
            for (int c = 0; c < 4; c++)
                accumulate(sums[c] + i, totals[c], c < 3);
        }
    }
}

void control_rows_init_avx2(ControlRows *rows)
{
    *rows = (ControlRows){split_avx2, gradient_avx2, mark_peaks_avx2, paint_avx2, bilateral_avx2};
}
