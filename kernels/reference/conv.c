#include "reference/reference.h"

static float sample(const ConvOp *op, int64_t t, int64_t y, int64_t x, int64_t channel)
{
    const Tensor *from = t < 0 ? &op->history : &op->in;
    int zoom = op->upsample ? 2 : 1;
    if (t < 0)
        t += op->history.rank ? op->history.shape[0] : 0;
    if (t < 0 || y < 0 || x < 0 || y >= op->in.shape[1] * zoom || x >= op->in.shape[2] * zoom)
        return 0;
    return load(from, t * from->stride[0] + y / zoom * from->stride[1] + x / zoom * from->stride[2] + channel);
}

static float filter_value(const ConvOp *op, int64_t output, int64_t channel, int64_t tap)
{
    const Weight *weight = op->weight;
    if (!op->transposed.step)
        return weight_value(weight, output, channel * (weight->columns / op->in.shape[3]) + tap);
    return weight_value(weight, channel,
                        output * (weight->columns / op->out.shape[3]) + op->transposed.first +
                            tap * op->transposed.step);
}

static double convolve(const ConvOp *op, int64_t t, int64_t y, int64_t x, int64_t output)
{
    double sum = 0;
    for (int64_t channel = 0; channel < op->in.shape[3]; channel++)
        for (int dt = 1 - op->taps[0], tap = 0; dt <= 0; dt++)
            for (int dy = -op->padding[0]; dy < op->taps[1] - op->padding[0]; dy++)
                for (int dx = -op->padding[1]; dx < op->taps[2] - op->padding[1]; dx++)
                    sum += (double)filter_value(op, output, channel, tap++) *
                           sample(op, t * op->stride[0] + dt, y * op->stride[1] + dy, x * op->stride[2] + dx, channel);
    return sum * (op->gain.rank ? load(&op->gain, output) : 1) + vector_value(&op->weight->bias, output, 0);
}

void reference_conv(const ConvOp *op)
{
    int64_t index = 0;
    for (int64_t t = 0; t < op->out.shape[0]; t++)
        for (int64_t y = 0; y < op->out.shape[1]; y++)
            for (int64_t x = 0; x < op->out.shape[2]; x++)
                for (int64_t output = 0; output < op->out.shape[3]; output++, index++) {
                    double sum = convolve(op, t, y, x, output);
                    if (op->residual.rank)
                        sum += load(&op->residual, element_offset(&op->residual, index));
                    store(&op->out, element_offset(&op->out, index), sum);
                }
}

void reference_weight_gain(const WeightGainOp *op)
{
    for (int64_t row = 0; row < op->weight->rows; row++) {
        double squares = 0;
        for (int64_t column = 0; column < op->weight->columns; column++)
            squares += pow(weight_value(op->weight, row, column), 2);
        store(&op->out, row, vector_value(&op->lengths, row, 1) / sqrt(squares));
    }
}
