#include "reference/reference.h"

enum { SLICE = 128 }; /* outputs that share one rounding of the input, which keeps this free of allocation */

static void round_to_int8(float *x, int count)
{
    float largest = 0;
    for (int i = 0; i < count; i++)
        largest = fmaxf(largest, fabsf(x[i]));
    for (int i = 0; i < count; i++)
        x[i] = rintf(x[i] * int8_factor(largest)) * (largest / 127);
}

static float scaled_input(const Tensor *in, const Vector *input_scale, int64_t row, int64_t column)
{
    return load(in, row * in->stride[0] + column) * vector_value(input_scale, column, 1);
}

float fp4_global_scale(const Tensor *in, const Vector *input_scale, int64_t row)
{
    int64_t first = row - row % FP4_GROUP_ROWS;
    float largest = FP4_LEAST_RANGE;
    for (row = first; row < min64(first + FP4_GROUP_ROWS, in->shape[0]); row++)
        for (int64_t column = 0; column < in->shape[1]; column++) {
            float x = scaled_input(in, input_scale, row, column);
            if (!isfinite(x))
                return NAN;
            largest = fmaxf(largest, fabsf(x));
        }
    return largest / (E2M1_MAX * E4M3_MAX);
}

Fp4Block fp4_quantize_block(const float x[NVFP4_BLOCK], float global_scale)
{
    float largest = 0;
    for (int i = 0; i < NVFP4_BLOCK; i++)
        largest = fmaxf(largest, fabsf(x[i]));
    Fp4Block block = {.scale = e4m3_from_float(largest / (E2M1_MAX * global_scale))};
    float factor = block.scale ? 1 / (float_from_e4m3(block.scale) * global_scale) : 0;
    for (int i = 0; i < NVFP4_BLOCK; i++)
        block.codes[i / 2] |= (uint8_t)(e2m1_from_float(x[i] * factor) << i % 2 * 4);
    return block;
}

static void round_to_fp4(float *x, int count, float global_scale)
{
    for (; count > 0; count -= NVFP4_BLOCK, x += NVFP4_BLOCK) {
        Fp4Block block = fp4_quantize_block(x, global_scale);
        for (int i = 0; i < NVFP4_BLOCK; i++)
            x[i] = 0.5f * (float)doubled_e2m1(block.codes, i) * float_from_e4m3(block.scale) * global_scale;
    }
}

/* Adds to sums[] what one row of the input gives for `outputs` rows of the weight. */
static void multiply(const LinearOp *op, const Weight *weight, int64_t row, float global_scale, int64_t first_output,
                     int outputs, double *sums)
{
    Quantize quantize = quantize_for(op, weight);
    for (int64_t first = 0; first < weight->columns; first += MAX_ROTATION) {
        float x[MAX_ROTATION] = {0};
        int count = (int)min64(MAX_ROTATION, weight->columns - first);
        for (int i = 0; i < count; i++)
            x[i] = scaled_input(&op->in, &weight->input_scale, row, first + i);
        hadamard_rotate(x, count, weight->rotation);
        for (int i = 0; quantize == QUANTIZE_INT8 && i < count; i += INT8_GROUP)
            round_to_int8(x + i, INT8_GROUP);
        if (quantize == QUANTIZE_FP4)
            round_to_fp4(x, count, global_scale);
        for (int output = 0; output < outputs; output++)
            for (int i = 0; i < count; i++)
                sums[output] += (double)x[i] * weight_value(weight, first_output + output, first + i);
    }
}

static void project_row(const LinearOp *op, const Projection *p, int64_t row, float global_scale)
{
    const float *gate = row_vector(&p->gate, row);
    for (int64_t first = 0; first < p->weight->rows; first += SLICE) {
        double sums[SLICE] = {0};
        int count = (int)min64(SLICE, p->weight->rows - first);
        multiply(op, p->weight, row, global_scale, first, count, sums);
        for (int64_t output = first; output < first + count; output++) {
            double y = sums[output - first] + vector_value(&p->weight->bias, output, 0);
            if (gate)
                y *= gate[output];
            if (p->residual.rank)
                y += load(&p->residual, row * p->residual.stride[0] + output);
            store(&p->out, row * p->out.stride[0] + output, y);
        }
    }
}

static float fp4_input_scale(const Tensor *in, const Weight *weight, int64_t row)
{
    float from_range = fp4_global_scale(in, &weight->input_scale, row);
    return weight->fp4_input_scale && !isnan(from_range) ? weight->fp4_input_scale : from_range;
}

void reference_linear(const LinearOp *op)
{
    for (const Projection *p = op->projections; p < op->projections + projection_count(op); p++) {
        float global_scale = 0;
        for (int64_t row = 0; row < op->in.shape[0]; row++) {
            if (quantize_for(op, p->weight) == QUANTIZE_FP4 && row % FP4_GROUP_ROWS == 0)
                global_scale = fp4_input_scale(&op->in, p->weight, row);
            project_row(op, p, row, global_scale);
        }
    }
}
