/* From a picture in [-1, 1] to the bytes of a video frame. */
#include "cuda/kernels/grid.cuh"

constexpr float KR = 0.2126f, KB = 0.0722f; /* BT.709 */

struct Colour {
    float r, g, b; /* 0 to 1 */
};

DEVICE float unit(float value)
{
    return value > 1 ? 1 : value > -1 ? value / 2 + 0.5f : 0;
}

DEVICE Colour colour_at(const Tensor &in, int64_t y, int64_t x)
{
    Pack pixel = load_pack(in, y * in.stride[0] + x * in.stride[1], 3);
    return {unit(pixel.at[0]), unit(pixel.at[1]), unit(pixel.at[2])};
}

DEVICE float luma(Colour c)
{
    return KR * c.r + (1 - KR - KB) * c.g + KB * c.b;
}

DEVICE void write_byte(const Tensor &plane, int64_t y, int64_t x, float value)
{
    write_global(plane.address + y * plane.stride[0] + x, (uint8_t)(value + 0.5f));
}

/* A thread for each pixel. */
static __global__ void write_rgb(IN_PLACE PixelsOp op)
{
    int64_t y = thread_index(), x = take_axis(y, op.in.shape[1]);
    if (y >= op.in.shape[0])
        return;
    int size = op.format == PIXELS_RGB ? 3 : 4, red = op.format == PIXELS_BGRX ? 2 : 0;
    Colour c = colour_at(op.in, y, x);
    write_byte(op.planes[0], y, x * size + red, 255 * c.r);
    write_byte(op.planes[0], y, x * size + 1, 255 * c.g);
    write_byte(op.planes[0], y, x * size + 2 - red, 255 * c.b);
    if (size == 4)
        write_byte(op.planes[0], y, x * size + 3, 255);
}

/* A thread for each chroma sample, which sits on an even column between two rows, and its four luma samples. */
static __global__ void write_yuv(IN_PLACE PixelsOp op)
{
    int64_t y = thread_index(), x = take_axis(y, op.in.shape[1] / 2);
    if (y >= op.in.shape[0] / 2)
        return;
    Colour mean = {0, 0, 0};
    for (int dy = 0; dy < 2; dy++)
        for (int dx = -1; dx < 2; dx++) {
            Colour c = colour_at(op.in, 2 * y + dy, 2 * x + dx < 0 ? 0 : 2 * x + dx);
            float share = dx ? 0.125f : 0.25f;
            mean = {mean.r + share * c.r, mean.g + share * c.g, mean.b + share * c.b};
            if (dx >= 0)
                write_byte(op.planes[0], 2 * y + dy, 2 * x + dx, 16 + 219 * luma(c));
        }
    bool interleaved = op.format == PIXELS_NV12;
    write_byte(op.planes[1], y, interleaved ? 2 * x : x, 128 + 112 * (mean.b - luma(mean)) / (1 - KB));
    write_byte(op.planes[interleaved ? 1 : 2], y, interleaved ? 2 * x + 1 : x,
               128 + 112 * (mean.r - luma(mean)) / (1 - KR));
}

cudaError_t launch_pixels(const PixelsOp *op, cudaStream_t stream)
{
    int64_t pixels = op->in.shape[0] * op->in.shape[1];
    if (op->format == PIXELS_I420 || op->format == PIXELS_NV12)
        return launch(write_yuv, grid_of_threads(pixels / 4), stream, *op);
    return launch(write_rgb, grid_of_threads(pixels), stream, *op);
}
