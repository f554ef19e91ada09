/* Operations on one row at a time. All the passes over a row happen while it is in L1. */
#include <string.h>

#include "cpu/kernels.h"
#include "reference/reference.h"

enum { TASK_ELEMENTS = 1 << 15 };

typedef struct Rows Rows;
struct Rows {
    void (*process)(const Rows *rows, int64_t row);
    const void *op;
    const float *weight, *bias;
    const Routines *routines;
    int64_t count, per_task;
};

static void process_rows(const void *context, int64_t task, int worker)
{
    (void)worker;
    const Rows *rows = context;
    for (int64_t row = task * rows->per_task; row < min64(rows->count, (task + 1) * rows->per_task); row++)
        rows->process(rows, row);
}

static void for_each_row(Cpu *cpu, Rows rows, int64_t count, int64_t width)
{
    rows.routines = &cpu->routines;
    rows.count = count;
    rows.per_task = divide_up(TASK_ELEMENTS, width);
    cpu_parallel(cpu, process_rows, &rows, divide_up(count, rows.per_task));
}

static void normalize(const Rows *rows, float *out, const float *in, int64_t width, NormKind kind, float epsilon)
{
    float factor = 1;
    if (kind == NORM_LAYER) {
        rows->routines->centre(out, in, width);
        in = out;
    }
    if (kind != NORM_IF_WEIGHTED)
        factor = 1 / sqrtf(rows->routines->sum_squares(in, width) / (float)width + epsilon);
    rows->routines->multiply_add(out, in, factor, rows->weight, rows->bias, width);
}

static void norm_row(const Rows *rows, int64_t row)
{
    const NormOp *op = rows->op;
    int64_t width = op->in.shape[1];
    float *out = row_at(&op->out, row);
    const float *scale = row_vector(&op->scale, row), *shift = row_vector(&op->shift, row);
    normalize(rows, out, row_at(&op->in, row), width, norm_kind(op), op->epsilon);
    if (scale && op->scale_offset)
        rows->routines->modulate(out, scale, op->scale_offset, shift, width);
    else if (scale || shift)
        rows->routines->multiply_add(out, out, 1, scale, shift, width);
    if (op->activation != ACTIVATION_NONE)
        rows->routines->activate(out, out, NULL, op->activation, width);
}

void cpu_norm(Cpu *cpu, const NormOp *op, void *workspace)
{
    const float *weight = decode_vector(&cpu->routines, workspace, &op->weight, 0, op->weight.length);
    const float *bias =
        decode_vector(&cpu->routines, (float *)workspace + op->weight.length, &op->bias, 0, op->bias.length);
    for_each_row(cpu, (Rows){norm_row, op, .weight = weight, .bias = bias}, op->in.shape[0], op->in.shape[1]);
}

static void rope_row(const Rows *rows, int64_t row)
{
    const RopeOp *op = rows->op;
    for (int64_t head = 0; head < op->in.shape[1]; head++) {
        float *out = head_at(&op->out, row, head);
        normalize(rows, out, head_at(&op->in, row, head), op->in.shape[2], rope_norm_kind(op), op->epsilon);
        if (op->cos.rank)
            rows->routines->rotate(out, row_at(&op->cos, row), row_at(&op->sin, row), op->cos.shape[1], op->pairing);
    }
}

void cpu_rope(Cpu *cpu, const RopeOp *op, void *workspace)
{
    const float *weight = decode_vector(&cpu->routines, workspace, &op->weight, 0, op->weight.length);
    for_each_row(cpu, (Rows){rope_row, op, .weight = weight}, op->in.shape[0], op->in.shape[1] * op->in.shape[2]);
}

static void activate_row(const Rows *rows, int64_t row)
{
    const ActivateOp *op = rows->op;
    rows->routines->activate(row_at(&op->out, row), row_at(&op->in, row),
                             op->factor.rank ? row_at(&op->factor, row) : NULL, op->activation, op->in.shape[1]);
}

void cpu_activate(Cpu *cpu, const ActivateOp *op)
{
    for_each_row(cpu, (Rows){activate_row, .op = op}, op->in.shape[0], op->in.shape[1]);
}

static void gain_row(const Rows *rows, int64_t row)
{
    enum { RUN = 512 };
    const WeightGainOp *op = rows->op;
    int64_t columns = op->weight->columns;
    double squares = 0;
    for (int64_t first = 0; first < columns; first += RUN) {
        float values[RUN];
        int64_t count = min64(RUN, columns - first);
        rows->routines->decode(values, op->weight, row, first, count);
        squares += rows->routines->sum_squares(values, count);
    }
    *floats_at(&op->out, row) = (float)(vector_value(&op->lengths, row, 1) / sqrt(squares));
}

void cpu_weight_gain(Cpu *cpu, const WeightGainOp *op)
{
    for_each_row(cpu, (Rows){gain_row, .op = op}, op->weight->rows, op->weight->columns);
}

/* A row of a combination is a plane of its last two axes, since the last alone may be as short as a pixel. */
static float *plane_at(const Tensor *tensor, int64_t plane)
{
    return floats_at(tensor,
                     plane / tensor->shape[1] * tensor->stride[0] + plane % tensor->shape[1] * tensor->stride[1]);
}

static bool is_dense_plane(const Tensor *tensor)
{
    return tensor->stride[3] == 1 && tensor->stride[2] == tensor->shape[3];
}

static void combine_plane(const Rows *rows, int64_t plane)
{
    enum { RUN = 256 };
    const CombineOp *op = rows->op;
    const Tensor *out = &op->out;
    int terms = term_count(op);
    const float *planes[MAX_TERMS];
    for (int t = 0; t < terms; t++)
        planes[t] = plane_at(&op->terms[t].tensor, plane);
    float *out_plane = plane_at(out, plane);

    if (terms == 1 && op->terms[0].factor == 1 && is_dense_plane(out) && is_dense_plane(&op->terms[0].tensor)) {
        memmove(out_plane, planes[0], out->shape[2] * out->shape[3] * sizeof(float));
        return;
    }
    for (int64_t line = 0; line < out->shape[2]; line++)
        for (int64_t first = 0; first < out->shape[3]; first += RUN) {
            float sums[RUN];
            int64_t count = min64(RUN, out->shape[3] - first);
            if (terms < 1)
                memset(sums, 0, count * sizeof(float));
            for (int t = 0; t < terms; t++) {
                const int64_t *stride = op->terms[t].tensor.stride;
                const float *in = planes[t] + line * stride[2] + first * stride[3];
                for (int64_t i = 0; i < count; i++)
                    sums[i] = op->terms[t].factor * in[i * stride[3]] + (t ? sums[i] : 0);
            }
            for (int64_t i = 0; i < count; i++)
                out_plane[line * out->stride[2] + (first + i) * out->stride[3]] = sums[i];
        }
}

static Tensor with_full_rank(Tensor tensor)
{
    Tensor full = {tensor.address, tensor.type, MAX_RANK, {1, 1, 1, 1}, {0}};
    memcpy(full.shape + MAX_RANK - tensor.rank, tensor.shape, tensor.rank * sizeof(int64_t));
    memcpy(full.stride + MAX_RANK - tensor.rank, tensor.stride, tensor.rank * sizeof(int64_t));
    return full;
}

void cpu_combine(Cpu *cpu, const CombineOp *op)
{
    CombineOp full = {.out = with_full_rank(op->out)};
    for (int t = 0; t < term_count(op); t++)
        full.terms[t] = (Term){op->terms[t].factor, with_full_rank(op->terms[t].tensor)};
    const int64_t *shape = full.out.shape;
    for_each_row(cpu, (Rows){combine_plane, .op = &full}, shape[0] * shape[1], shape[2] * shape[3]);
}
