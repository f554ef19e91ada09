#include "runtime/fit.h"

#include <math.h>

enum { PIL_ONE = 1 << 22 }; /* its weights are fixed-point numbers */

/* How each output along one axis is made: from `count` inputs, starting at `first`. */
typedef struct {
    int *first, *count;
    double *weights; /* [outputs, most] */
    gsize most;
} Filter;

/* PIL works out a filter in double precision, and torch in single. */
static double rounded(double value, Fit fit)
{
    return fit == FIT_COVER ? (float)value : value;
}

/* The middle `outputs` of an axis that is resized from `inputs` to `resized`. */
static Filter filter_new(int inputs, double resized, int outputs, Fit fit)
{
    double scale = rounded(inputs / resized, fit), reach = MAX(scale, 1), slope = rounded(1 / reach, fit);
    double cropped = rint((resized - outputs) / 2);
    Filter filter = {g_new(int, outputs), g_new(int, outputs), .most = 2 * (gsize)ceil(reach) + 1};
    filter.weights = g_new(double, outputs *filter.most);
    for (int i = 0; i < outputs; i++) {
        double centre = rounded(scale * (cropped + i + 0.5), fit), *weights = filter.weights + i * filter.most;
        int first = filter.first[i] = MAX((int)(centre - reach + 0.5), 0);
        int count = filter.count[i] = MIN(MIN((int)(centre + reach + 0.5), inputs) - first, (int)filter.most);
        double total = 0;
        for (int j = 0; j < count; j++)
            total += weights[j] = MAX(1 - fabs((first + j - centre + 0.5) * slope), 0);
        for (int j = 0; j < count; j++)
            weights[j] = fit == FIT_COVER ? weights[j] / total : floor(weights[j] / total * PIL_ONE + 0.5) / PIL_ONE;
    }
    return filter;
}

static void filter_clear(Filter *filter)
{
    g_free(filter->first);
    g_free(filter->count);
    g_free(filter->weights);
}

static guint8 to_byte(double value, Fit fit)
{
    int whole = fit == FIT_COVER ? (int)lrintf((float)value) : (int)(value + 0.5);
    return (guint8)MIN(whole, 255);
}

/* Resizes one row, and adds its share to `sums`. PIL has bytes between its two passes. */
static void add_row(double *sums, int width, const guint8 *row, double share, const Filter *across, Fit fit)
{
    for (int x = 0; x < width; x++, sums += 3) {
        const guint8 *pixel = row + 3 * (gsize)across->first[x];
        const double *weights = across->weights + x * across->most;
        double colour[3] = {0};
        for (int j = 0; j < across->count[x]; j++, pixel += 3)
            for (int c = 0; c < 3; c++)
                colour[c] += weights[j] * pixel[c];
        for (int c = 0; c < 3; c++)
            sums[c] += share * (fit == FIT_COVER ? colour[c] : to_byte(colour[c], fit));
    }
}

/* One output row of the vertical pass alone. `sums` has room for a row of the picture. */
static void blend_rows(guint8 *out, double *sums, const Nvfp4Picture *picture, const Filter *down, int y)
{
    gsize size = 3 * (gsize)picture->width;
    memset(sums, 0, size * sizeof *sums);
    for (int j = 0; j < down->count[y]; j++) {
        const guint8 *row = picture->pixels + (down->first[y] + j) * picture->stride;
        double weight = down->weights[y * down->most + j];
        for (gsize i = 0; i < size; i++)
            sums[i] += weight * row[i];
    }
    for (gsize i = 0; i < size; i++)
        out[i] = to_byte(sums[i], FIT_STRETCH);
}

void fit_picture(const Nvfp4Picture *picture, Fit fit, guint8 *out, int width, int height, GCancellable *cancellable)
{
    gsize row_size = 3 * (gsize)width;
    if (picture->width == width && picture->height == height) {
        for (int y = 0; y < height; y++)
            memcpy(out + y * row_size, picture->pixels + y * picture->stride, row_size);
        return;
    }
    double scale = MAX((double)width / picture->width, (double)height / picture->height);
    Filter across = filter_new(picture->width, fit == FIT_COVER ? ceil(scale * picture->width) : width, width, fit);
    Filter down = filter_new(picture->height, fit == FIT_COVER ? ceil(scale * picture->height) : height, height, fit);
    /* PIL starts with the vertical pass where that saves much work, which changes how the result is rounded. */
    gboolean down_first = fit == FIT_STRETCH && picture->height - height > MAX(2 * (picture->width - width), 0);
    g_autofree double *sums = g_new(double, 3 * (gsize)MAX(width, picture->width));
    g_autofree guint8 *blended = g_malloc0(3 * (gsize)picture->width);
    for (int y = 0; y < height && !g_cancellable_is_cancelled(cancellable); y++) {
        if (down_first)
            blend_rows(blended, sums, picture, &down, y);
        memset(sums, 0, row_size * sizeof *sums);
        if (down_first)
            add_row(sums, width, blended, 1, &across, fit);
        for (int j = 0; j < down.count[y] && !down_first; j++)
            add_row(sums, width, picture->pixels + (down.first[y] + j) * picture->stride,
                    down.weights[y * down.most + j], &across, fit);
        for (gsize i = 0; i < row_size; i++)
            *out++ = to_byte(sums[i], fit);
    }
    filter_clear(&down);
    filter_clear(&across);
}
