/* Operations that mix neighbouring pixels, and keep channels apart. A task makes a line of the output. */
#include "cpu/kernels.h"
#include "formats.h"

typedef struct Lines Lines;
struct Lines {
    void (*process)(const Lines *lines, int64_t frame, int64_t y);
    const void *op;
    const Routines *routines;
    int64_t height;
    const float *weights;
};

static void process_line(const void *context, int64_t task, int worker)
{
    (void)worker;
    const Lines *lines = context;
    lines->process(lines, task / lines->height, task % lines->height);
}

static void for_each_line(Cpu *cpu, Lines lines, const Tensor *out)
{
    lines.routines = &cpu->routines;
    lines.height = out->shape[1];
    cpu_parallel(cpu, process_line, &lines, out->shape[0] * out->shape[1]);
}

static void depthwise_line(const Lines *lines, int64_t frame, int64_t y)
{
    const DepthwiseOp *op = lines->op;
    int64_t channels = op->in.shape[3], top = y - op->padding[0];
    for (int64_t x = 0; x < op->out.shape[2]; x++) {
        int64_t left = x - op->padding[1];
        float *out = pixel_at(&op->out, frame, y, x);
        memcpy(out, lines->weights, channels * sizeof(float));
        for (int64_t dy = max64(0, -top); dy < min64(op->taps[0], op->in.shape[1] - top); dy++)
            for (int64_t dx = max64(0, -left); dx < min64(op->taps[1], op->in.shape[2] - left); dx++)
                lines->routines->multiply_add(out, pixel_at(&op->in, frame, top + dy, left + dx), 1,
                                              lines->weights + (1 + dy * op->taps[1] + dx) * channels, out, channels);
    }
}

size_t cpu_depthwise_workspace(const DepthwiseOp *op)
{
    return (1 + op->weight->columns) * op->weight->rows * sizeof(float);
}

void cpu_depthwise(Cpu *cpu, const DepthwiseOp *op, void *workspace)
{
    const Weight *weight = op->weight;
    float *weights = workspace; /* [1 + taps, channels], the bias first */
    for (int64_t channel = 0; channel < weight->rows; channel++) {
        weights[channel] = vector_value(&weight->bias, channel, 0);
        for (int64_t tap = 0; tap < weight->columns; tap++)
            weights[(1 + tap) * weight->rows + channel] = weight_value(weight, channel, tap);
    }
    for_each_line(cpu, (Lines){depthwise_line, op, .weights = weights}, &op->out);
}

static void max_pool_line(const Lines *lines, int64_t frame, int64_t y)
{
    const MaxPoolOp *op = lines->op;
    int64_t channels = op->in.shape[3], top = y * op->stride - op->padding;
    for (int64_t x = 0; x < op->out.shape[2]; x++) {
        int64_t left = x * op->stride - op->padding;
        float *out = pixel_at(&op->out, frame, y, x);
        for (int64_t c = 0; c < channels; c++)
            out[c] = -INFINITY;
        for (int64_t in_y = max64(0, top); in_y < min64(top + op->window, op->in.shape[1]); in_y++)
            for (int64_t in_x = max64(0, left); in_x < min64(left + op->window, op->in.shape[2]); in_x++) {
                const float *in = pixel_at(&op->in, frame, in_y, in_x);
                for (int64_t c = 0; c < channels; c++)
                    out[c] = larger_or_nan(out[c], in[c]);
            }
    }
}

void cpu_max_pool(Cpu *cpu, const MaxPoolOp *op)
{
    for_each_line(cpu, (Lines){max_pool_line, .op = op}, &op->out);
}

static void resize_line(const Lines *lines, int64_t frame, int64_t y)
{
    const ResizeOp *op = lines->op;
    ResizeTaps down = resize_taps(op, 1, y);
    for (int64_t x = 0; x < op->out.shape[2]; x++) {
        ResizeTaps across = resize_taps(op, 2, x);
        const float *corners[4];
        float shares[4];
        for (int i = 0; i < 4; i++) {
            corners[i] = pixel_at(&op->in, frame, down.places[i / 2], across.places[i % 2]);
            shares[i] = down.shares[i / 2] * across.shares[i % 2];
        }
        lines->routines->blend(pixel_at(&op->out, frame, y, x), corners, shares,
                               op->residual.rank ? pixel_at(&op->residual, frame, y, x) : NULL, op->out.shape[3]);
    }
}

void cpu_resize(Cpu *cpu, const ResizeOp *op)
{
    for_each_line(cpu, (Lines){resize_line, .op = op}, &op->out);
}
