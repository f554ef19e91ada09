/* Linear layers. On Blackwell, those made for it multiply in NVFP4. The others expand their weight into the workspace,
 * for the length of one call. Rows go in groups of FP4_GROUP_ROWS either way, which bounds the workspace. */
#include "cuda/matmul.h"

typedef struct {
    uintptr_t scalars, in, in_scales, weight, weight_scales, sums, end;
} Scratch;

typedef struct {
    Cuda *cuda;
    const LinearOp *op;
    Scratch scratch;
    const Weight *quantized_for; /* the scratch holds a group of rows in NVFP4 for this weight, unless it is NULL; */
    int64_t quantized_from;      /* and this is the first of them */
} Linear;

/* Each part is large enough for both paths. */
static Scratch lay_out(const LinearOp *op, uintptr_t next)
{
    int64_t rows = round_up(min64(op->in.shape[0], FP4_GROUP_ROWS), FP4_ROW_MULTIPLE);
    int64_t columns = round_up(op->in.shape[1], FP4_COLUMN_MULTIPLE), size = type_size(op->in.type);
    int64_t outputs = 0, sum_size = size;
    for (const Projection *p = op->projections; p < op->projections + projection_count(op); p++) {
        outputs = max64(outputs, round_up(p->weight->rows, FP4_OUTPUT_MULTIPLE));
        sum_size = max64(sum_size, type_size(p->out.type));
    }
    Scratch scratch;
    scratch.scalars = carve(&next, sizeof(Fp4Scalars));
    scratch.in = carve(&next, rows * columns * size);
    scratch.in_scales = carve(&next, fp4_scales_size(rows, columns));
    scratch.weight = carve(&next, outputs * columns * size);
    scratch.weight_scales = carve(&next, fp4_scales_size(outputs, columns));
    scratch.sums = carve(&next, rows * outputs * sum_size);
    scratch.end = next;
    return scratch;
}

size_t cuda_linear_workspace(const LinearOp *op)
{
    return lay_out(op, 0).end;
}

static Tensor group_of(Tensor tensor, int64_t first)
{
    return tensor.rank ? tensor_slice(tensor, 0, first, min64(FP4_GROUP_ROWS, tensor.shape[0] - first)) : tensor;
}

static bool is_aligned(uintptr_t address)
{
    return address % DEVICE_ALIGNMENT == 0;
}

/* Whether cuBLASLt can use a tensor in place of this dense matrix. */
static bool can_replace(Tensor tensor, Tensor matrix)
{
    return tensor.type == matrix.type && tensor.shape[0] == matrix.shape[0] && tensor.shape[1] == matrix.shape[1] &&
           tensor.stride[0] == matrix.stride[0] && is_aligned(tensor.address);
}

/* Multiplies one group of rows, whose `out` is the scratch. Where cuBLASLt can finish the projection by itself, it
 * writes to the real output instead, which saves a pass over it. */
static bool project_group(Linear *linear, const Projection *whole, int64_t first, Matmul matmul)
{
    Projection p = {whole->weight, group_of(whole->out, first), group_of(whole->residual, first),
                    .gate = {whole->gate.table, group_of(whole->gate.index, first)}};
    const Vector *bias = &p.weight->bias;
    bool fuses_bias = !bias->length || (bias->encoding == matmul.encoding && is_aligned((uintptr_t)bias->data) &&
                                        bias->encoding == encoding_of(p.out.type));
    bool fuses_residual = !p.residual.rank || (p.residual.address == p.out.address && can_replace(p.residual, p.out));
    bool fused = can_replace(p.out, matmul.out) && fuses_bias && fuses_residual && !p.gate.table.rank;
    matmul.used_rows = p.out.shape[0];
    matmul.used_outputs = p.out.shape[1];
    matmul.device_beta = linear->scratch.scalars + offsetof(Fp4Scalars, zero);
    if (fused) {
        Matmul direct = matmul;
        direct.spare = matmul.out.address;
        direct.out = p.out;
        direct.bias = bias->length ? (uintptr_t)bias->data : 0;
        direct.accumulate = p.residual.rank;
        if (direct.accumulate)
            direct.device_beta = linear->scratch.scalars + offsetof(Fp4Scalars, one);
        bool done = cuda_matmul(linear->cuda, &direct);
        if (done || matmul.encoding == ENCODING_NVFP4) /* which falls back to BF16 instead */
            return done;
    }
    return cuda_matmul(linear->cuda, &matmul) && LAUNCH(linear->cuda, finish_projection, &p, matmul.out);
}

static bool share_input(const Weight *a, const Weight *b)
{
    return !a->input_scale.length && !b->input_scale.length && a->high_nibble_first == b->high_nibble_first &&
           a->fp4_input_scale == b->fp4_input_scale;
}

static bool quantize_group(Linear *linear, const Weight *weight, int64_t first, Fp4Matrix out)
{
    const LinearOp *op = linear->op;
    if (linear->quantized_for && linear->quantized_from == first && share_input(weight, linear->quantized_for))
        return true;
    linear->quantized_for = weight;
    linear->quantized_from = first;
    float weight_scales[MAX_PROJECTIONS] = {0};
    for (int i = 0; i < projection_count(op); i++)
        weight_scales[i] = op->projections[i].weight->global_scale;
    return LAUNCH(linear->cuda, quantize_fp4, group_of(op->in, first), weight->input_scale, weight->fp4_input_scale,
                  weight_scales, out, linear->scratch.scalars);
}

/* Whole tiles only, since a file's padding need not be zeros. */
static bool has_library_scales(const Weight *weight)
{
    return weight->swizzled && weight->rows % SCALE_TILE_ROWS == 0 && !weight->row_padding && !weight->scale_padding &&
           is_aligned((uintptr_t)weight->block_scales);
}

/* Returns the first row that it has left undone. */
static int64_t project_in_fp4(Linear *linear, int index)
{
    const Projection *p = &linear->op->projections[index];
    const Weight *weight = p->weight;
    const Scratch *scratch = &linear->scratch;
    int64_t outputs = round_up(weight->rows, FP4_OUTPUT_MULTIPLE);
    int64_t columns = round_up(weight->columns, FP4_COLUMN_MULTIPLE);
    bool in_place =
        outputs == weight->rows && columns == weight_row_length(weight) && is_aligned((uintptr_t)weight->data);
    Fp4Matrix swizzled = {in_place ? 0 : scratch->weight, scratch->weight_scales, outputs, columns,
                          weight->high_nibble_first};
    if (in_place && has_library_scales(weight))
        swizzled.scales = (uintptr_t)weight->block_scales;
    else
        LAUNCH(linear->cuda, swizzle_weight, weight, swizzled);

    int64_t first = 0;
    for (; first < p->out.shape[0]; first += FP4_GROUP_ROWS) {
        int64_t rows = round_up(group_of(p->out, first).shape[0], FP4_ROW_MULTIPLE);
        Matmul matmul = {
            .encoding = ENCODING_NVFP4,
            .in = {scratch->in, scratch->in_scales},
            .weight = {in_place ? (uintptr_t)weight->data : swizzled.codes, swizzled.scales},
            .columns = columns,
            .out = tensor_dense(scratch->sums, p->out.type, SHAPE(rows, outputs)),
            .device_alpha =
                scratch->scalars + offsetof(Fp4Scalars, alpha) + index * sizeof(((Fp4Scalars *)0)->alpha[0]),
        };
        if (!quantize_group(linear, weight, first,
                            (Fp4Matrix){scratch->in, scratch->in_scales, rows, columns, weight->high_nibble_first}) ||
            !project_group(linear, p, first, matmul))
            break;
    }
    return first;
}

/* In the type of the input. */
static void project_expanded(Linear *linear, const Projection *p, int64_t first)
{
    const Weight *weight = p->weight;
    const Scratch *scratch = &linear->scratch;
    Type type = linear->op->in.type, sum_type = type == TYPE_F32 ? TYPE_F32 : p->out.type;
    int64_t outputs = round_up(weight->rows, PLAIN_MULTIPLE), columns = round_up(weight->columns, PLAIN_MULTIPLE);
    Tensor expanded = tensor_dense(scratch->weight, type, SHAPE(outputs, columns));
    Tensor stored = tensor_dense((uintptr_t)weight->data, type, SHAPE(weight->rows, weight->columns));
    if (weight->encoding == encoding_of(type) && can_replace(stored, expanded))
        expanded = stored;
    else
        LAUNCH(linear->cuda, expand_weight, weight, expanded);

    linear->quantized_for = NULL;
    for (; first < p->out.shape[0] && cuda_works(linear->cuda); first += FP4_GROUP_ROWS) {
        Tensor in = group_of(linear->op->in, first);
        Tensor prepared = tensor_dense(scratch->in, type, SHAPE(in.shape[0], columns));
        if (!weight->input_scale.length && can_replace(in, prepared))
            prepared = in;
        else
            LAUNCH(linear->cuda, prepare_input, in, weight->input_scale, prepared);
        Matmul matmul = {
            .encoding = encoding_of(type),
            .in.values = prepared.address,
            .weight.values = expanded.address,
            .columns = columns,
            .out = tensor_dense(scratch->sums, sum_type, SHAPE(in.shape[0], outputs)),
            .alpha = weight->encoding == ENCODING_NVFP4 ? weight->global_scale : 1,
        };
        project_group(linear, p, first, matmul);
    }
}

void cuda_linear(Cuda *cuda, const LinearOp *op, uintptr_t workspace)
{
    Linear linear = {cuda, op, .scratch = lay_out(op, workspace)};
    for (int i = 0; i < projection_count(op); i++) {
        const Projection *p = &op->projections[i];
        bool fp4 = cuda->device.paths & PATH_FP4 && quantize_for(op, p->weight) == QUANTIZE_FP4;
        int64_t first = fp4 ? project_in_fp4(&linear, i) : 0;
        if (first < op->in.shape[0])
            project_expanded(&linear, p, first);
    }
}
