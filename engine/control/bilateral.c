#include "control/bilateral.h"

#define SPACE_SIGMA 100.0

typedef struct {
    const ControlRows *rows;
    const Picture *in, *out;
    Disc disc;
    int16_t *levels; /* [height + 2 * BILATERAL_RADIUS][3][stride]: the picture inside its mirrored border */
    ptrdiff_t stride;
} Bilateral;

static void draw_disc(Disc *disc)
{
    for (int y = -BILATERAL_RADIUS; y <= BILATERAL_RADIUS; y++) {
        disc->reach[BILATERAL_RADIUS + y] = (int)sqrt(BILATERAL_RADIUS * BILATERAL_RADIUS - y * y);
        for (int x = -BILATERAL_RADIUS; x <= BILATERAL_RADIUS; x++)
            disc->weights[BILATERAL_RADIUS + y][BILATERAL_RADIUS + x] =
                lrint(FULL_WEIGHT * exp((x * x + y * y) / (-2 * SPACE_SIGMA * SPACE_SIGMA)));
    }
}

/* ... 2 1 | 0 1 2 3 | 2 1 ... */
static int mirror(int index, int size)
{
    while (size > 1 && (index < 0 || index >= size))
        index = index < 0 ? -index : 2 * (size - 1) - index;
    return size > 1 ? index : 0;
}

static void load_row(const void *context, int64_t row, int worker)
{
    const Bilateral *self = context;
    const Picture *in = self->in;
    const uint8_t *pixels = picture_row(in, mirror(row - BILATERAL_RADIUS, in->height));
    int16_t *levels = self->levels + row * 3 * self->stride;

    (void)worker;
    for (int x = 0; x < self->stride; x++) {
        const uint8_t *pixel = pixels + mirror(x - BILATERAL_RADIUS, in->width) * in->pixel_size;
        for (int c = 0; c < 3; c++)
            levels[c * self->stride + x] = pixel[c] * LEVEL;
    }
}

static void filter_row(const void *context, int64_t y, int worker)
{
    const Bilateral *self = context;
    const Picture *out = self->out;
    const int16_t *levels = self->levels + (y + BILATERAL_RADIUS) * 3 * self->stride + BILATERAL_RADIUS;
    uint8_t *pixel = picture_row(out, y);

    (void)worker;
    for (int x = 0; x < out->width; x += ROW_SLACK) {
        int32_t sums[4][ROW_SLACK];
        uint8_t means[3][ROW_SLACK];

        self->rows->bilateral(sums, levels + x, self->stride, &self->disc);
        for (int c = 0; c < 3; c++) {
            for (int i = 0; i < ROW_SLACK; i++) {
                float step = 32768.0f * sums[c][i] / sums[3][i];
                means[c][i] = to_byte((levels[c * self->stride + x + i] + step) * (1.0f / LEVEL));
            }
        }
        for (int i = 0; i < min64(ROW_SLACK, out->width - x); i++, pixel += out->pixel_size) {
            pixel[out->pixel_size - 1] = 255;
            for (int c = 0; c < 3; c++)
                pixel[c] = means[c][i];
        }
    }
}

void filter_bilateral(Pass *pass, const Picture *in, const Picture *out)
{
    int rows = in->height + 2 * BILATERAL_RADIUS;
    Bilateral self = {.rows = &pass->rows, .in = in, .out = out, .stride = padded_width(in->width)};

    _Static_assert(2 * BILATERAL_RADIUS <= ROW_SLACK, "the border fits in a row's slack");
    draw_disc(&self.disc);
    self.levels = pass_take(pass, sizeof(int16_t) * rows * 3 * self.stride);
    pass_run(pass, load_row, &self, rows);
    pass_run(pass, filter_row, &self, in->height);
}
