/* Convolutions, in bands of the output, each of which gathers just the input that it reads. cuDNN takes that as a
 * window. The fallback, which also serves F32 and single taps, takes it as a matrix of patches. */
#include "cuda/dnn.h"
#include "cuda/matmul.h"

/* Enough for a band to fill the GPU. Bands must not depend on the memory limit, or the frames would. */
enum { BAND_BYTES_PER_MULTIPROCESSOR = 1 << 20, PATCH_ROW_MULTIPLE = 128 };

typedef struct {
    Tensor filter;   /* [outputs, taps, channels], padded */
    int64_t band[3]; /* the frames, rows and columns that cuDNN makes at once */
    int64_t pixels;  /* that a product makes at once */
    uintptr_t in, sums, end;
} Layout;

static int64_t tap_count(const ConvOp *op)
{
    return (int64_t)op->taps[0] * op->taps[1] * op->taps[2];
}

static int64_t pixel_count(const ConvOp *op)
{
    return op->out.shape[0] * op->out.shape[1] * op->out.shape[2];
}

static bool suits_dnn(const ConvOp *op)
{
    return op->in.type == TYPE_BF16 && op->out.type == TYPE_BF16 && tap_count(op) > 1;
}

static Type sum_type(const ConvOp *op)
{
    return op->in.type == TYPE_F32 ? TYPE_F32 : op->out.type;
}

static WindowConv window_conv(const ConvOp *op, const Layout *layout, const int64_t band[3])
{
    WindowConv conv = {.filter = layout->filter, .used_outputs = op->out.shape[3]};
    int64_t sides[3];
    for (int axis = 0; axis < 3; axis++) {
        conv.taps[axis] = op->taps[axis];
        conv.stride[axis] = op->stride[axis];
        sides[axis] = (band[axis] - 1) * op->stride[axis] + op->taps[axis];
    }
    conv.window = tensor_dense(layout->in, TYPE_BF16, SHAPE(sides[0], sides[1], sides[2], layout->filter.shape[2]));
    conv.out = tensor_dense(layout->sums, TYPE_BF16, SHAPE(band[0], band[1], band[2], layout->filter.shape[0]));
    return conv;
}

/* The size of the fewest equal parts of at most `most`, and at least 1. */
static int64_t even_part(int64_t whole, int64_t most)
{
    return divide_up(whole, divide_up(whole, max64(most, 1)));
}

/* Whole rows of one frame, or whole frames, so that a band's pixels follow each other. */
static void choose_band(const ConvOp *op, Layout *layout, int64_t budget)
{
    int64_t *band = layout->band;
    band[0] = band[1] = 1;
    band[2] = op->out.shape[2];
    for (int axis = 1; axis >= 0 && band[axis + 1] == op->out.shape[axis + 1]; axis--) {
        WindowConv one = window_conv(op, layout, band);
        int64_t step = tensor_count(one.window) / op->taps[axis] * op->stride[axis] + tensor_count(one.out);
        band[axis] = even_part(op->out.shape[axis], budget / type_size(TYPE_BF16) / step);
    }
}

static Layout lay_out(const Gpu *gpu, const ConvOp *op, uintptr_t next)
{
    int64_t budget = (int64_t)gpu->multiprocessors * BAND_BYTES_PER_MULTIPROCESSOR, size = type_size(op->in.type);
    int64_t outputs = round_up(op->out.shape[3], PLAIN_MULTIPLE), channels = round_up(op->in.shape[3], PLAIN_MULTIPLE);
    int64_t patch_size = tap_count(op) * channels * size, sum_size = outputs * type_size(sum_type(op));
    Layout layout = {.filter = tensor_dense(carve(&next, outputs * patch_size), op->in.type,
                                            SHAPE(outputs, tap_count(op), channels))};
    layout.pixels = even_part(pixel_count(op), budget / (patch_size + sum_size));
    layout.pixels = min64(round_up(layout.pixels, PATCH_ROW_MULTIPLE), pixel_count(op));

    int64_t in_size = layout.pixels * patch_size, sums_size = layout.pixels * sum_size;
    if (suits_dnn(op)) {
        choose_band(op, &layout, budget);
        WindowConv largest = window_conv(op, &layout, layout.band);
        in_size = max64(in_size, tensor_count(largest.window) * size);
        sums_size = max64(sums_size, tensor_count(largest.out) * size);
    }
    layout.in = carve(&next, in_size);
    layout.sums = carve(&next, sums_size);
    layout.end = next;
    return layout;
}

size_t cuda_conv_workspace(const Gpu *gpu, const ConvOp *op)
{
    return lay_out(gpu, op, 0).end;
}

/* Returns the first pixel that it has left undone. */
static int64_t convolve_windows(Cuda *cuda, const ConvOp *op, const Layout *layout)
{
    const int64_t *shape = op->out.shape;
    int64_t first = 0;
    while (first < pixel_count(op)) {
        int64_t frame = first / shape[2] / shape[1], row = first / shape[2] % shape[1];
        const int64_t band[] = {min64(layout->band[0], shape[0] - frame), min64(layout->band[1], shape[1] - row),
                                shape[2]};
        const int64_t origin[] = {frame * op->stride[0] + 1 - op->taps[0], row * op->stride[1] - op->padding[0],
                                  -op->padding[1]};
        WindowConv conv = window_conv(op, layout, band);
        Tensor sums = tensor_reshape(conv.out, SHAPE(band[0] * band[1] * band[2], conv.out.shape[3]));
        if (!LAUNCH(cuda, gather_window, op, origin, conv.window) || !dnn_conv(cuda, &conv) ||
            !LAUNCH(cuda, finish_conv, op, first, sums))
            break;
        first += sums.shape[0];
    }
    return first;
}

static void convolve_patches(Cuda *cuda, const ConvOp *op, const Layout *layout, int64_t first)
{
    const Tensor *filter = &layout->filter;
    for (; first < pixel_count(op) && cuda_works(cuda); first += layout->pixels) {
        int64_t pixels = min64(layout->pixels, pixel_count(op) - first);
        Tensor patches = tensor_dense(layout->in, filter->type, SHAPE(pixels, filter->shape[1], filter->shape[2]));
        const Matmul matmul = {
            .encoding = encoding_of(filter->type),
            .in.values = patches.address,
            .weight.values = filter->address,
            .columns = filter->stride[0],
            .out = tensor_dense(layout->sums, sum_type(op), SHAPE(pixels, filter->shape[0])),
            .used_rows = pixels,
            .used_outputs = op->out.shape[3],
            .alpha = 1,
        };
        if (LAUNCH(cuda, gather_patches, op, first, patches) && cuda_matmul(cuda, &matmul))
            LAUNCH(cuda, finish_conv, op, first, matmul.out);
    }
}

void cuda_conv(Cuda *cuda, const ConvOp *op, uintptr_t workspace)
{
    Layout layout = lay_out(cuda->gpu, op, workspace);
    LAUNCH(cuda, expand_filter, op, layout.filter);
    bool by_dnn = cuda->device.paths & PATH_CUDNN_CONV && suits_dnn(op);
    convolve_patches(cuda, op, &layout, by_dnn ? convolve_windows(cuda, op, &layout) : 0);
}
