#include "reference/reference.h"

static void round_to_int8(float *x, int count)
{
    float largest = 0;
    for (int i = 0; i < count; i++)
        largest = fmaxf(largest, fabsf(x[i]));
    for (int i = 0; i < count; i++)
        x[i] = rintf(x[i] * int8_factor(largest)) * (largest / 127);
}

static double dot(const LinearOp *op, const Weight *weight, int64_t row, int64_t output)
{
    double sum = 0;
    for (int64_t first = 0; first < weight->columns; first += INT8_GROUP) {
        float x[INT8_GROUP];
        int count = (int)min64(INT8_GROUP, weight->columns - first);
        for (int i = 0; i < count; i++)
            x[i] = load(&op->in, row * op->in.stride[0] + first + i) * vector_value(&weight->input_scale, first + i, 1);
        if (weight->encoding == ENCODING_NVFP4 && op->quantize == QUANTIZE_INT8)
            round_to_int8(x, count);
        for (int i = 0; i < count; i++)
            sum += (double)x[i] * weight_value(weight, output, first + i);
    }
    return sum;
}

void reference_linear(const LinearOp *op)
{
    for (int i = 0; i < projection_count(op); i++) {
        const Projection *p = &op->projections[i];
        for (int64_t row = 0; row < op->in.shape[0]; row++) {
            const float *gate = row_vector(&p->gate, row);
            for (int64_t output = 0; output < p->weight->rows; output++) {
                double y = dot(op, p->weight, row, output) + vector_value(&p->weight->bias, output, 0);
                if (gate)
                    y *= gate[output];
                if (p->residual.rank)
                    y += load(&p->residual, row * p->residual.stride[0] + output);
                store(&p->out, row * p->out.stride[0] + output, y);
            }
        }
    }
}
