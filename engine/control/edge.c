#include "control/edge.h"

#include <string.h>

enum { BAND_ROWS = 48 };

/* A thread's last three rows, by their number modulo 3. Each starts ROW_SLACK elements in, to have room on its left. */
typedef struct {
    uint8_t *channels; /* [3][3][stride] */
    int16_t *norms;    /* [3][stride] */
    int16_t *directions;
} Window;

typedef struct {
    const ControlRows *rows;
    const Picture *in, *out;
    int low, high;
    ptrdiff_t stride;
    uint8_t *marks; /* [height][stride], each row between margins of NO_EDGE */
    int32_t *stack; /* room for every pixel */
    Window windows[MAX_THREADS];
} Edges;

/* Rows from -3 on have a place. */
static ptrdiff_t slot(const Edges *self, int y, int planes)
{
    return (y + 3) % 3 * planes * self->stride + ROW_SLACK;
}

static uint8_t *marks_of(const Edges *self, int y)
{
    return self->marks + y * self->stride + ROW_SLACK;
}

/* Beyond the picture, its outermost pixels repeat. */
static void load_row(const Edges *self, const Window *window, int y)
{
    const Picture *in = self->in;
    uint8_t *channels[3];

    for (int c = 0; c < 3; c++)
        channels[in->is_bgr ? 2 - c : c] = window->channels + slot(self, y, 3) + c * self->stride;
    self->rows->split(channels, picture_row(in, min64(max64(y, 0), in->height - 1)), in->pixel_size, in->width);
    for (int c = 0; c < 3; c++) {
        channels[c][-1] = channels[c][0];
        channels[c][in->width] = channels[c][in->width - 1];
    }
}

/* Beyond the picture, the gradient is 0. */
static void find_gradient(const Edges *self, const Window *window, int y)
{
    int16_t *norms = window->norms + slot(self, y, 1);
    const uint8_t *in[3][3];

    for (int row = 0; row < 3; row++)
        for (int c = 0; c < 3; c++)
            in[row][c] = window->channels + slot(self, y - 1 + row, 3) + c * self->stride;
    if (y >= 0 && y < self->in->height)
        self->rows->gradient(norms, window->directions + slot(self, y, 1), in, self->in->width);
    else
        memset(norms, 0, self->in->width * sizeof *norms);
    norms[-1] = norms[self->in->width] = 0;
}

static void mark_row(const Edges *self, const Window *window, int y)
{
    uint8_t *marks = marks_of(self, y);
    const int16_t *norms[3];

    for (int row = 0; row < 3; row++)
        norms[row] = window->norms + slot(self, y - 1 + row, 1);
    self->rows->mark_peaks(marks, norms, window->directions + slot(self, y, 1), self->low, self->high, self->in->width);
    marks[-1] = marks[self->in->width] = NO_EDGE;
}

/* The rows of marks that one thread may touch. */
typedef struct {
    uint8_t *begin, *end;
    ptrdiff_t stride;
    int32_t *stack;
} Region;

static Region region_of(const Edges *self, int top, int bottom)
{
    return (Region){self->marks + top * self->stride, self->marks + bottom * self->stride, self->stride,
                    self->stack + (ptrdiff_t)top * self->in->width};
}

/* A mark's row, and those above and below it. Where the region has none, its own stands in. */
static void rows_around(const Region *region, uint8_t *mark, uint8_t *rows[3])
{
    rows[0] = mark - region->begin >= region->stride ? mark - region->stride : mark;
    rows[1] = mark;
    rows[2] = region->end - mark > region->stride ? mark + region->stride : mark;
}

static bool touches_edge(const Region *region, uint8_t *mark)
{
    uint8_t *rows[3], all = 0;

    rows_around(region, mark, rows);
    for (int y = 0; y < 3; y++)
        all |= rows[y][-1] | rows[y][0] | rows[y][1];
    return all == EDGE;
}

static void promote_chain(const Region *region, uint8_t *first)
{
    int32_t *top = region->stack;

    *first = EDGE;
    *top++ = first - region->begin;
    while (top > region->stack) {
        uint8_t *rows[3];
        rows_around(region, region->begin + *--top, rows);
        for (int y = 0; y < 3; y++) {
            for (uint8_t *mark = rows[y] - 1; mark <= rows[y] + 1; mark++) {
                if (*mark == WEAK_EDGE) {
                    *mark = EDGE;
                    *top++ = mark - region->begin;
                }
            }
        }
    }
}

static void link_row(const Edges *self, const Region *region, int y)
{
    uint8_t *mark = marks_of(self, y), *end = mark + self->in->width;

    for (; (mark = memchr(mark, WEAK_EDGE, end - mark)); mark++)
        if (touches_edge(region, mark))
            promote_chain(region, mark);
}

static void mark_band(const void *context, int64_t band, int worker)
{
    const Edges *self = context;
    const Window *window = &self->windows[worker];
    int top = band * BAND_ROWS, bottom = min64(top + BAND_ROWS, self->in->height);

    for (int y = top - 2; y < bottom + 2; y++) {
        load_row(self, window, y);
        if (y >= top)
            find_gradient(self, window, y - 1);
        if (y >= top + 2)
            mark_row(self, window, y - 2);
    }

    Region region = region_of(self, top, bottom);
    for (int y = top; y < bottom; y++)
        link_row(self, &region, y);
}

/* What the bands could not see: chains that cross from one to the next. */
static void link_bands(const Edges *self)
{
    Region whole = region_of(self, 0, self->in->height);

    for (int y = BAND_ROWS; y < self->in->height; y += BAND_ROWS) {
        link_row(self, &whole, y - 1);
        link_row(self, &whole, y);
    }
}

static void paint_band(const void *context, int64_t band, int worker)
{
    const Edges *self = context;
    const Picture *out = self->out;

    (void)worker;
    for (int y = band * BAND_ROWS; y < min64((band + 1) * BAND_ROWS, out->height); y++)
        self->rows->paint(picture_row(out, y), marks_of(self, y), out->pixel_size, out->width);
}

void detect_edges(Pass *pass, const Picture *in, const Picture *out, int low, int high)
{
    size_t stride = ROW_SLACK + padded_width(in->width);
    int bands = (in->height + BAND_ROWS - 1) / BAND_ROWS;
    Edges self = {.rows = &pass->rows, .in = in, .out = out, .low = low, .high = high, .stride = stride};

    self.marks = pass_take(pass, in->height * stride);
    self.stack = pass_take(pass, sizeof(int32_t) * in->width * in->height);
    for (int i = 0; i < min64(pass->threads, bands); i++) {
        self.windows[i].channels = pass_take(pass, 9 * stride);
        self.windows[i].norms = pass_take(pass, 3 * stride * sizeof(int16_t));
        self.windows[i].directions = pass_take(pass, 3 * stride * sizeof(int16_t));
    }

    pass_run(pass, mark_band, &self, bands);
    if (pass_is_running(pass))
        link_bands(&self);
    pass_run(pass, paint_band, &self, bands);
}
