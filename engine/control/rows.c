#include "control/rows.h"

#include <stdlib.h>
#include <string.h>

void split_c(uint8_t *const out[3], const uint8_t *in, int pixel_size, int width)
{
    for (int x = 0; x < width; x++)
        for (int c = 0; c < 3; c++)
            out[c][x] = in[x * pixel_size + c];
}

static int direction_of(int dx, int dy)
{
    int shallow = abs(dx) * TAN_22_5 >> 15, steep = shallow + 2 * abs(dx); /* tan 67.5 = tan 22.5 + 2 */

    if (abs(dy) <= shallow)
        return ACROSS;
    if (abs(dy) > steep)
        return DOWN;
    return (dx < 0) == (dy < 0) ? FALLING : RISING;
}

static void gradient_c(int16_t *restrict norms, int16_t *restrict directions, const uint8_t *const in[3][3], int width)
{
    for (int x = 0; x < width; x++) {
        int16_t best = -1, best_dx = 0, best_dy = 0;
        for (int c = 0; c < 3; c++) {
            const uint8_t *above = in[0][c] + x, *row = in[1][c] + x, *below = in[2][c] + x;
            int16_t dx = above[1] - above[-1] + 2 * (row[1] - row[-1]) + below[1] - below[-1];
            int16_t dy = below[-1] - above[-1] + 2 * (below[0] - above[0]) + below[1] - above[1];
            int16_t norm = abs(dx) + abs(dy);
            if (norm > best) {
                best = norm;
                best_dx = dx;
                best_dy = dy;
            }
        }
        norms[x] = best;
        directions[x] = direction_of(best_dx, best_dy);
    }
}

/* Of two equal neighbours in a row or a column, the first is the peak. On a diagonal, neither is. */
static bool is_peak(const int16_t *above, const int16_t *row, const int16_t *below, int direction)
{
    switch (direction) {
    case ACROSS:
        return *row > row[-1] && *row >= row[1];
    case DOWN:
        return *row > *above && *row >= *below;
    case FALLING:
        return *row > above[-1] && *row > below[1];
    default:
        return *row > above[1] && *row > below[-1];
    }
}

static void mark_peaks_c(uint8_t *marks, const int16_t *const norms[3], const int16_t *directions, int low, int high,
                         int width)
{
    for (int x = 0; x < width; x++) {
        if (norms[1][x] > low && is_peak(norms[0] + x, norms[1] + x, norms[2] + x, directions[x]))
            marks[x] = norms[1][x] > high ? EDGE : WEAK_EDGE;
        else
            marks[x] = NO_EDGE;
    }
}

void paint_c(uint8_t *out, const uint8_t *marks, int pixel_size, int width)
{
    for (int x = 0; x < width; x++, out += pixel_size) {
        out[pixel_size - 1] = 255;
        out[0] = out[1] = out[2] = marks[x] == EDGE ? 255 : 0;
    }
}

/* a * b / 2^15, rounded. Compilers know this form as one instruction of SSSE3 and of NEON. */
static int16_t multiply(int16_t a, int16_t b)
{
    return ((a * b >> 14) + 1) >> 1;
}

static int16_t similarity(int16_t difference)
{
    int16_t square = multiply(difference, difference);
    int16_t weight = PARABOLA_0 + multiply(PARABOLA_1 + multiply(PARABOLA_2, square), square);

    for (int i = 0; i < 4; i++)
        weight = multiply(weight, weight);
    return weight;
}

static void bilateral_c(int32_t sums[4][ROW_SLACK], const int16_t *in, ptrdiff_t stride, const Disc *disc)
{
    memset(sums, 0, 4 * sizeof *sums);
    for (int y = 0; y < BILATERAL_SIDE; y++) {
        int16_t colours[3][ROW_SLACK] = {0};
        uint16_t total[ROW_SLACK] = {0};

        for (int x = -disc->reach[y]; x <= disc->reach[y]; x++) {
            const int16_t *tap = in + (y - BILATERAL_RADIUS) * 3 * stride + x;
            for (int i = 0; i < ROW_SLACK; i++) {
                int16_t steps[3], difference = 0;
                for (int c = 0; c < 3; c++) {
                    steps[c] = tap[c * stride + i] - in[c * stride + i];
                    difference += abs(steps[c]);
                }
                int16_t weight = multiply(similarity(difference), disc->weights[y][BILATERAL_RADIUS + x]);
                for (int c = 0; c < 3; c++)
                    colours[c][i] += multiply(steps[c], weight);
                total[i] += weight;
            }
        }
        for (int i = 0; i < ROW_SLACK; i++) {
            for (int c = 0; c < 3; c++)
                sums[c][i] += colours[c][i];
            sums[3][i] += total[i];
        }
    }
}

void control_rows_init(ControlRows *rows, Isa isa)
{
    *rows = (ControlRows){split_c, gradient_c, mark_peaks_c, paint_c, bilateral_c};
    if (isa == ISA_PORTABLE)
        return;
#ifdef __x86_64__
    control_rows_init_avx2(rows);
#endif
}
