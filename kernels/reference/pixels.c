#include "reference/reference.h"

/* BT.709 */
#define KR 0.2126f
#define KB 0.0722f

typedef struct {
    float r, g, b; /* 0 to 1 */
} Colour;

static float unit(float value)
{
    return value > 1 ? 1 : value > -1 ? value / 2 + 0.5f : 0;
}

static Colour colour_at(const Tensor *in, int64_t y, int64_t x)
{
    int64_t at = y * in->stride[0] + x * in->stride[1];
    return (Colour){unit(load(in, at)), unit(load(in, at + 1)), unit(load(in, at + 2))};
}

static float luma(Colour c)
{
    return KR * c.r + (1 - KR - KB) * c.g + KB * c.b;
}

static uint8_t to_byte(float value)
{
    return (uint8_t)(value + 0.5f);
}

static uint8_t *row_of(const Tensor *plane, int64_t y)
{
    return (uint8_t *)plane->address + y * plane->stride[0];
}

static void write_rgb(const PixelsOp *op)
{
    int size = op->format == PIXELS_RGB ? 3 : 4, red = op->format == PIXELS_BGRX ? 2 : 0;
    for (int64_t y = 0; y < op->in.shape[0]; y++)
        for (int64_t x = 0; x < op->in.shape[1]; x++) {
            Colour c = colour_at(&op->in, y, x);
            uint8_t *pixel = row_of(&op->planes[0], y) + x * size;
            pixel[size - 1] = 255;
            pixel[red] = to_byte(255 * c.r);
            pixel[1] = to_byte(255 * c.g);
            pixel[2 - red] = to_byte(255 * c.b);
        }
}

/* A chroma sample sits on an even column, between two rows. */
static Colour chroma_site(const Tensor *in, int64_t y, int64_t x)
{
    Colour mean = {0};
    for (int dy = 0; dy < 2; dy++)
        for (int dx = -1; dx < 2; dx++) {
            Colour c = colour_at(in, 2 * y + dy, max64(2 * x + dx, 0));
            float share = dx ? 0.125f : 0.25f;
            mean = (Colour){mean.r + share * c.r, mean.g + share * c.g, mean.b + share * c.b};
        }
    return mean;
}

static void write_yuv(const PixelsOp *op)
{
    for (int64_t y = 0; y < op->in.shape[0]; y++)
        for (int64_t x = 0; x < op->in.shape[1]; x++)
            row_of(&op->planes[0], y)[x] = to_byte(16 + 219 * luma(colour_at(&op->in, y, x)));

    int step = op->format == PIXELS_NV12 ? 2 : 1;
    for (int64_t y = 0; y < op->in.shape[0] / 2; y++) {
        uint8_t *u = row_of(&op->planes[1], y), *v = step == 2 ? u + 1 : row_of(&op->planes[2], y);
        for (int64_t x = 0; x < op->in.shape[1] / 2; x++) {
            Colour c = chroma_site(&op->in, y, x);
            u[x * step] = to_byte(128 + 112 * (c.b - luma(c)) / (1 - KB));
            v[x * step] = to_byte(128 + 112 * (c.r - luma(c)) / (1 - KR));
        }
    }
}

void reference_pixels(const PixelsOp *op)
{
    if (op->format == PIXELS_I420 || op->format == PIXELS_NV12)
        write_yuv(op);
    else
        write_rgb(op);
}
