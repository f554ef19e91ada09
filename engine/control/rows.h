/* The filters' inner loops. Every version of one gives the same bytes.
 *
 * Rows that are not a caller's picture may be read and written up to the next multiple of ROW_SLACK elements. */
#pragma once

#include <stddef.h>

#include "cpu/routines.h"

enum { ROW_SLACK = 32 };

/* Edges */

/* A gradient's direction, to the nearest 45 degrees. FALLING runs from the top left to the bottom right. */
enum { ACROSS, DOWN, FALLING, RISING };
enum { NO_EDGE = 0, WEAK_EDGE = 1, EDGE = 255 };

enum { TAN_22_5 = 13573 }; /* times 2^15 */

/* The bilateral filter.
 *
 * A neighbour's weight falls as a Gaussian of its distance, and as one of the sum d of its three colour differences.
 * The second is found in 16 bits, as the 16th power of a parabola in d^2, which spares a table look-up for each tap.
 * It is within 0.001 of exp(-d^2 / (2 * 150^2)). */

enum {
    BILATERAL_RADIUS = 15,
    BILATERAL_SIDE = 2 * BILATERAL_RADIUS + 1,
    LEVEL = 40,            /* one 8-bit step, so that the largest d nearly fills 15 bits */
    FULL_WEIGHT = 1 << 11, /* the weights of a row of taps sum in 16 bits */
    PARABOLA_0 = 32767,
    PARABOLA_1 = -30511,
    PARABOLA_2 = 13308,
};

/* A disc of taps. Row y runs from -reach[y] to reach[y]. */
typedef struct {
    int reach[BILATERAL_SIDE];
    int16_t weights[BILATERAL_SIDE][BILATERAL_SIDE];
} Disc;

typedef struct {
    /* out[c][x] = in[x * pixel_size + c] */
    void (*split)(uint8_t *const out[3], const uint8_t *in, int pixel_size, int width);
    /* Sobel's gradient in the channel where its L1 norm is largest; the first such channel. `in` is three rows of three
     * channels, each readable from -1 to `width`. */
    void (*gradient)(int16_t *norms, int16_t *directions, const uint8_t *const in[3][3], int width);
    /* Marks the middle row's peaks along their gradients. The norms are readable from -1 to `width`. */
    void (*mark_peaks)(uint8_t *marks, const int16_t *const norms[3], const int16_t *directions, int low, int high,
                       int width);
    /* White for EDGE, and black for the rest. */
    void (*paint)(uint8_t *out, const uint8_t *marks, int pixel_size, int width);

    /* ROW_SLACK pixels. `in` is in LEVELs, as [rows][3][stride], and readable over the disc around each of them.
     * sums[0..2] get the weighted differences from the centre, over 2^15, and sums[3] the weights. */
    void (*bilateral)(int32_t sums[4][ROW_SLACK], const int16_t *in, ptrdiff_t stride, const Disc *disc);
} ControlRows;

void control_rows_init(ControlRows *rows, Isa isa);
void control_rows_init_avx2(ControlRows *rows);

/* The portable versions also finish the ragged ends of the others. */
void split_c(uint8_t *const out[3], const uint8_t *in, int pixel_size, int width);
void paint_c(uint8_t *out, const uint8_t *marks, int pixel_size, int width);
