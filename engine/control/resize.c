#include "control/resize.h"

#include <string.h>

/* A pixel's channels, and one float more. */
typedef float Quad __attribute__((vector_size(4 * sizeof(float))));

/* Output i is the sum over t < taps of weights[i][t] * input[first[i] + t]. */
typedef struct {
    int taps;
    int *first;
    float *weights;
} Axis;

typedef struct {
    const Picture *in, *out;
    Axis across, down;
    float *rows; /* each worker's input row, then its output row */
    size_t in_length, out_length;
} Resize;

/* How far the kernel reaches from an output's centre, in inputs. */
static double reach_of(ResizeMethod method, double scale)
{
    return method == RESIZE_AREA ? (scale + 1) / 2 : method == RESIZE_LINEAR ? 1 : 2 * fmax(scale, 1);
}

static double weight_at(ResizeMethod method, double scale, double distance)
{
    if (method != RESIZE_BICUBIC)
        return fmin(fmax(reach_of(method, scale) - distance, 0), 1);

    double x = distance / fmax(scale, 1); /* Catmull and Rom's cubic */
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

/* At the picture's borders, the kernel is cut off and made to sum to 1 again. */
static Axis make_axis(Pass *pass, int in_size, int out_size, ResizeMethod method)
{
    double scale = (double)in_size / out_size, reach = reach_of(method, scale);
    Axis axis = {.taps = min64(ceil(2 * reach), in_size)};

    axis.first = pass_take(pass, sizeof(int) * out_size);
    axis.weights = pass_take(pass, sizeof(float) * out_size * axis.taps);
    for (int i = 0; pass->memory && i < out_size; i++) {
        double centre = (i + 0.5) * scale - 0.5, total = 0;
        float *weights = axis.weights + i * axis.taps;

        axis.first[i] = min64(max64(floor(centre - reach) + 1, 0), in_size - axis.taps);
        for (int t = 0; t < axis.taps; t++) {
            weights[t] = weight_at(method, scale, fabs(axis.first[i] + t - centre));
            total += weights[t];
        }
        for (int t = 0; t < axis.taps; t++)
            weights[t] /= total;
    }
    return axis;
}

static void blend_rows(const Resize *self, float *restrict row, int y)
{
    const float *weights = self->down.weights + y * self->down.taps;
    int count = self->in->width * self->in->pixel_size;

    memset(row, 0, self->in_length * sizeof *row);
    for (int t = 0; t < self->down.taps; t++) {
        const uint8_t *in = picture_row(self->in, self->down.first[y] + t);
        for (int i = 0; i < count; i++)
            row[i] += weights[t] * in[i];
    }
}

static inline void blend_columns(const Resize *self, float *restrict out, const float *in, int taps)
{
    int in_size = self->in->pixel_size, out_size = self->out->pixel_size;

    for (int x = 0; x < self->out->width; x++) {
        const float *first = in + self->across.first[x] * in_size, *weights = self->across.weights + x * taps;
        Quad sum = {0, 0, 0, 0}, pixel;

        for (int t = 0; t < taps; t++) {
            memcpy(&pixel, first + t * in_size, sizeof pixel);
            sum += weights[t] * pixel;
        }
        memcpy(out + x * out_size, &sum, sizeof sum);
        out[x * out_size + 3] = 255; /* the padding, unless the next pixel starts there */
    }
}

static void resize_row(const void *context, int64_t y, int worker)
{
    const Resize *self = context;
    float *in = self->rows + worker * (self->in_length + self->out_length), *out = in + self->in_length;
    uint8_t *restrict bytes = picture_row(self->out, y);
    int count = self->out->width * self->out->pixel_size;

    blend_rows(self, in, y);
    /* Enlarging has the most outputs, and is worth loops of a fixed length. */
    if (self->across.taps == 2)
        blend_columns(self, out, in, 2);
    else if (self->across.taps == 4)
        blend_columns(self, out, in, 4);
    else
        blend_columns(self, out, in, self->across.taps);
    for (int i = 0; i < count; i++)
        bytes[i] = to_byte(out[i]);
}

void resize_picture(Pass *pass, const Picture *in, const Picture *out, ResizeMethod method)
{
    Resize self = {.in = in, .out = out};

    self.across = make_axis(pass, in->width, out->width, method);
    self.down = make_axis(pass, in->height, out->height, method);
    self.in_length = padded_width(in->width * in->pixel_size);
    self.out_length = padded_width(out->width * out->pixel_size);
    self.rows = pass_take(pass, sizeof(float) * pass->threads * (self.in_length + self.out_length));
    pass_run(pass, resize_row, &self, out->height);
}
