#include "check/builders.h"

#include <math.h>

#include "check/trial.h"

static Type type_for(const Trial *trial, int flags)
{
    return flags & IN_F32 ? TYPE_F32 : trial_type(trial);
}

static Tensor input_for(Trial *trial, int flags, int rank, const int64_t *shape)
{
    Type type = type_for(trial, flags);
    if (flags & DENSE)
        trial_omit_padding(trial);
    Tensor in = flags & IN_PLACE ? trial_output(trial, type, rank, shape)
                                 : trial_input(trial, type, flags & EXTREME ? 30 : 1, rank, shape);
    if (flags & OFF_CENTRE)
        trial_shift(trial, in, 20);
    if (flags & (POISONED | INFINITE))
        trial_set(trial, in, tensor_count(in) / 2, flags & POISONED ? NAN : -INFINITY);
    return in;
}

static Tensor output_like(Trial *trial, int flags, Tensor in)
{
    return flags & IN_PLACE ? in : trial_output(trial, in.type, in.rank, in.shape);
}

static RowVectors row_vectors(Trial *trial, int64_t rows, int64_t width)
{
    Tensor table = trial_input(trial, TYPE_F32, 1, SHAPE(3, width));
    return (RowVectors){table, trial_indices(trial, rows, 3)};
}

static Weight form_of(int kind, int rows, int columns)
{
    Weight form = {.encoding = kind, .rows = rows, .columns = columns, .tile_scales = {.rows = 1, .columns = columns}};
    if (kind == COMFY_NVFP4 || kind == CALIBRATED_NVFP4)
        form.encoding = ENCODING_NVFP4;
    if (kind == COMFY_NVFP4) {
        form.high_nibble_first = form.swizzled = true;
        form.row_padding = -columns & (NVFP4_BLOCK - 1);
        form.scale_padding = (int)(-weight_scales_per_row(&form) & (SCALE_TILE_BLOCKS - 1));
    }
    if (kind == CALIBRATED_NVFP4) /* the largest inputs are clipped */
        form.fp4_input_scale = 2.0f / (6 * 448);
    if (kind == TILED_E4M3) {
        form.encoding = ENCODING_E4M3;
        form.tile_scales = (TileScales){{.encoding = ENCODING_BF16}, WEIGHT_TILE, WEIGHT_TILE};
    }
    if (kind == ENCODING_E5M2 || kind == ENCODING_INT8)
        form.tile_scales.rows = rows;
    if (kind == ROTATED_INT8)
        form.encoding = ENCODING_INT8;
    if (kind == ROTATED_INT8 || kind == ENCODING_INT4)
        for (form.rotation = MAX_ROTATION; columns % form.rotation;)
            form.rotation /= 4;
    return form;
}

Op build_linear(Trial *trial, const int *sizes)
{
    int rows = sizes[0], inputs = sizes[2], flags = sizes[4];
    LinearOp op = {input_for(trial, flags, SHAPE(rows, inputs)),
                   .quantize = flags & QUANTIZED ? trial_quantize(trial) : QUANTIZE_NONE};
    for (int i = 0; flags & EXTREME && i < inputs; i++) { /* a row that saturates sums, and one of zeros */
        trial_set(trial, op.in, i, 30);
        trial_set(trial, op.in, inputs + i, 0);
    }
    for (int i = 0; i < (flags & THREE ? 3 : 1); i++) {
        int outputs = sizes[1] >> i;
        Weight *weight =
            trial_weight_like(trial, form_of(i && sizes[4 + i] ? sizes[4 + i] : sizes[3], outputs, inputs));
        if (flags & AWQ && i != 1)
            weight->input_scale = trial_vector(trial, ENCODING_BF16, inputs, 1);
        if (flags & BIAS)
            weight->bias = trial_vector(trial, flags & DENSE ? sizes[3] : ENCODING_F16, outputs, 0);
        Projection *projection = &op.projections[i];
        *projection = (Projection){weight, .out = trial_output(trial, op.in.type, SHAPE(rows, outputs))};
        if (flags & RESIDUAL)
            projection->residual = projection->out;
        if (flags & STRIDED) /* one F32 row for all */
            projection->residual = tensor_every(trial_input(trial, TYPE_F32, 1, SHAPE(1, outputs)), 0, 0, 0, rows);
        if (flags & INDEXED)
            projection->gate = row_vectors(trial, rows, outputs);
    }
    return (Op){OP_LINEAR, .linear = op};
}

Op build_norm(Trial *trial, const int *sizes)
{
    int flags = sizes[3];
    NormOp op = {input_for(trial, flags, SHAPE(sizes[0], sizes[1])), .epsilon = 1e-2f, .activation = sizes[2]};
    op.out = flags & IN_F32 ? trial_output(trial, trial_type(trial), 2, op.in.shape) : output_like(trial, flags, op.in);
    if (!(flags & PLAIN))
        op.weight = trial_vector(trial, ENCODING_BF16, sizes[1], 1);
    if (flags & BIAS)
        op.bias = trial_vector(trial, ENCODING_F16, sizes[1], 0);
    op.kind = sizes[4];
    op.scale_offset = (float)sizes[5];
    if (flags & INDEXED) {
        op.scale = row_vectors(trial, sizes[0], sizes[1]);
        op.shift.table = trial_input(trial, TYPE_F32, 1, SHAPE(1, sizes[1]));
    }
    return (Op){OP_NORM, .norm = op};
}

Op build_activate(Trial *trial, const int *sizes)
{
    ActivateOp op = {input_for(trial, sizes[3], SHAPE(sizes[0], sizes[1])), .activation = sizes[2]};
    op.out = output_like(trial, sizes[3], op.in);
    if (!(sizes[3] & PLAIN))
        op.factor = op.out;
    return (Op){OP_ACTIVATE, .activate = op};
}

Op build_snake(Trial *trial, const int *sizes)
{
    SnakeOp op = {.in = input_for(trial, sizes[2], SHAPE(sizes[0], sizes[1]))};
    op.out = output_like(trial, sizes[2], op.in);
    op.alpha = trial_vector(trial, ENCODING_BF16, sizes[1], 0.5f);
    if (sizes[3] != SNAKE_SIMPLE)
        op.beta = trial_vector(trial, ENCODING_F32, sizes[1], -1);
    if (sizes[3] == SNAKE_FILTERED) {
        op.up = trial_vector(trial, ENCODING_F32, SNAKE_TAPS, 0);
        op.down = trial_vector(trial, ENCODING_BF16, SNAKE_TAPS, 0);
    }
    return (Op){OP_SNAKE, .snake = op};
}

Op build_weight_gain(Trial *trial, const int *sizes)
{
    WeightGainOp op = {.weight = trial_weight(trial, sizes[2], sizes[0], sizes[1])};
    op.lengths = trial_vector(trial, sizes[2], sizes[0], 1);
    op.out = trial_output(trial, TYPE_F32, SHAPE(1, sizes[0]));
    return (Op){OP_WEIGHT_GAIN, .weight_gain = op};
}

Op build_rope(Trial *trial, const int *sizes)
{
    RopeOp op = {input_for(trial, sizes[5], SHAPE(sizes[0], sizes[1], sizes[2])), .epsilon = 1e-2f, .pairing = sizes[4],
                 .normalize = sizes[6]};
    op.out = output_like(trial, sizes[5], op.in);
    if (!(sizes[5] & PLAIN))
        op.weight = trial_vector(trial, ENCODING_BF16, sizes[2], 1);
    if (sizes[3]) {
        op.cos = trial_input(trial, TYPE_F32, 0.4f, SHAPE(sizes[0], sizes[3]));
        op.sin = trial_input(trial, TYPE_F32, 0.4f, SHAPE(sizes[0], sizes[3]));
    }
    return (Op){OP_ROPE, .rope = op};
}

/* The signs of the queries go by row, and those of the keys and values by block. */
static void align_attention(Trial *trial, const AttentionOp *op)
{
    int64_t width = op->queries.shape[2];
    for (int64_t i = 0; i < tensor_count(op->queries); i++)
        trial_set(trial, op->queries, i, i / width % 2 ? 0.25f : -0.25f);
    for (int64_t i = 0; i < tensor_count(op->segments[0].keys); i++) {
        float sign = i / width / SPARSE_BLOCK % 2 ? 1 : -1;
        trial_set(trial, op->segments[0].keys, i, sign / 2);
        trial_set(trial, op->segments[0].values, i, sign);
    }
}

Op build_attention(Trial *trial, const int *sizes)
{
    AttentionOp op = {input_for(trial, sizes[4] & ~OFF_CENTRE, SHAPE(sizes[0], sizes[1], sizes[3])),
                      .causal = sizes[4] & CAUSAL};
    op.out = output_like(trial, 0, op.queries);
    if (sizes[4] & THREE) { /* the parts of a fused projection */
        Tensor fused = trial_input(trial, op.out.type, 1, SHAPE(sizes[0], 3, sizes[1] * (int64_t)sizes[3]));
        Tensor *parts[] = {&op.queries, &op.segments[0].keys, &op.segments[0].values};
        for (int i = 0; i < 3; i++)
            *parts[i] = tensor_split(tensor_at(tensor_move_axis_last(tensor_move_axis_last(fused, 0), 1), i), sizes[1]);
    }
    for (int i = 0; i < MAX_SEGMENTS && sizes[5 + i]; i++) {
        op.segments[i].keys = trial_input(trial, op.out.type, 1, SHAPE(sizes[5 + i], sizes[2], sizes[3]));
        op.segments[i].values = trial_input(trial, op.out.type, 1, SHAPE(sizes[5 + i], sizes[2], sizes[3]));
        if (sizes[4] & OFF_CENTRE)
            trial_shift(trial, op.segments[i].keys, 20);
    }
    if (sizes[4] & POISONED_VALUE)
        trial_set(trial, op.segments[0].values, sizes[3] + 3, NAN);
    op.quantized = sizes[4] & QUANTIZED;
    if (sizes[4] & ALIGNED)
        align_attention(trial, &op);
    if (sizes[4] & SPARSE)
        op.visible = trial_mask(trial, divide_up(sizes[0], SPARSE_BLOCK),
                                divide_up(op.segments[segment_count(&op) - 1].keys.shape[0], SPARSE_BLOCK));
    return (Op){OP_ATTENTION, .attention = op};
}

Op build_conv(Trial *trial, const int *sizes)
{
    int flags = sizes[8], taps = sizes[6], stride = flags & STRIDED ? 2 : 1, zoom = flags & UPSAMPLED ? 2 : 1;
    ConvOp op = {input_for(trial, flags, SHAPE(sizes[0], sizes[1], sizes[2], sizes[3])), .taps = {sizes[5], taps, taps},
                 .stride = {stride, stride, stride}, .padding = {taps / 2 / stride, taps / 2 / stride},
                 .upsample = zoom == 2};
    if (sizes[7]) { /* backwards, as a ring gives it */
        op.history = trial_input(trial, op.in.type, 1, SHAPE(sizes[7], sizes[1], sizes[2], sizes[3]));
        op.history = tensor_every(op.history, 0, sizes[7] - 1, -1, sizes[7]);
    }
    int lost = flags & UNPADDED ? taps - 1 : 0;
    if (lost)
        op.padding[0] = op.padding[1] = 0;
    op.out = trial_output(
        trial, op.in.type,
        SHAPE(divide_up(sizes[0], stride), sizes[1] * zoom / stride - lost, sizes[2] * zoom / stride - lost, sizes[4]));
    if (flags & RESIDUAL)
        op.residual = op.out;
    if (flags & WITH_GAIN)
        op.gain = trial_input(trial, TYPE_F32, 1, SHAPE(1, sizes[4]));
    Weight *weight = trial_weight(trial, flags & IN_F32 ? ENCODING_F32 : ENCODING_BF16, sizes[4],
                                  (int64_t)sizes[3] * sizes[5] * taps * taps);
    if (flags & BIAS)
        weight->bias = trial_vector(trial, ENCODING_BF16, sizes[4], 0);
    op.weight = weight;
    return (Op){OP_CONV, .conv = op};
}

Op build_sound_conv(Trial *trial, const int *sizes)
{
    int inputs = sizes[2], outputs = sizes[3], taps = sizes[4], stride = sizes[5], flags = sizes[6];
    ConvOp op = {input_for(trial, flags, SHAPE(1, sizes[0], sizes[1], inputs)), .taps = {1, taps, 1},
                 .stride = {1, 1, 1}, .padding = {taps / 2}};
    op.out = trial_output(trial, op.in.type, SHAPE(1, sizes[0], sizes[1], outputs));
    if (flags & RESIDUAL)
        op.residual = op.out;
    op.gain = trial_input(trial, TYPE_F32, 1, SHAPE(1, outputs));
    Encoding encoding = flags & IN_F32 ? ENCODING_F32 : ENCODING_BF16;
    Weight *weight = stride ? trial_weight(trial, encoding, inputs, (int64_t)outputs * taps * stride)
                            : trial_weight(trial, encoding, outputs, (int64_t)inputs * taps);
    if (stride)
        op.transposed = (TransposedTaps){(taps - 1) * stride + 1, -stride};
    weight->bias = trial_vector(trial, encoding, outputs, 0);
    op.weight = weight;
    return (Op){OP_CONV, .conv = op};
}

Op build_group_norm(Trial *trial, const int *sizes)
{
    GroupNormOp op = {input_for(trial, sizes[5], SHAPE(sizes[0], sizes[1], sizes[2])), .groups = sizes[3],
                      .epsilon = 1e-2f, .activation = sizes[4]};
    trial_shift(trial, tensor_slice(tensor_at(op.in, 0), 0, 0, sizes[1] / 3), 2); /* so that parts and frames differ */
    trial_shift(trial, tensor_slice(op.in, 2, 0, 1), -1);
    op.out = output_like(trial, sizes[5], op.in);
    if (!(sizes[5] & PLAIN)) {
        op.weight = trial_vector(trial, ENCODING_BF16, sizes[2], 1);
        op.bias = trial_vector(trial, ENCODING_F32, sizes[2], 0);
    }
    return (Op){OP_GROUP_NORM, .group_norm = op};
}

Op build_mean(Trial *trial, const int *sizes)
{
    Tensor in = input_for(trial, sizes[2] & ~IN_F32, SHAPE(sizes[0], sizes[1]));
    return (Op){OP_MEAN, .mean = {in, trial_output(trial, type_for(trial, sizes[2]), SHAPE(1, sizes[1]))}};
}

Op build_vector(Trial *trial, const int *sizes)
{
    Vector in = trial_vector(trial, sizes[2], (int64_t)sizes[0] * sizes[1], 0);
    trial_omit_padding(trial);
    return (Op){OP_VECTOR, .vector = {in, trial_output(trial, type_for(trial, sizes[3]), SHAPE(sizes[0], sizes[1]))}};
}

Op build_depthwise(Trial *trial, const int *sizes)
{
    DepthwiseOp op = {input_for(trial, sizes[6], SHAPE(sizes[0], sizes[1], sizes[2], sizes[3])),
                      .taps = {sizes[4], sizes[5]}, .padding = {sizes[4] / 2, sizes[5] / 2}};
    op.out = output_like(trial, 0, op.in);
    Weight *weight =
        trial_weight(trial, sizes[6] & IN_F32 ? ENCODING_F32 : ENCODING_BF16, sizes[3], (int64_t)sizes[4] * sizes[5]);
    if (sizes[6] & BIAS)
        weight->bias = trial_vector(trial, ENCODING_F16, sizes[3], 0);
    op.weight = weight;
    return (Op){OP_DEPTHWISE, .depthwise = op};
}

Op build_max_pool(Trial *trial, const int *sizes)
{
    MaxPoolOp op = {input_for(trial, sizes[6], SHAPE(2, sizes[0], sizes[1], sizes[2])), .window = sizes[3],
                    .stride = sizes[4], .padding = sizes[5]};
    int spare = 2 * op.padding - op.window;
    op.out = trial_output(trial, op.in.type,
                          SHAPE(2, (sizes[0] + spare) / op.stride + 1, (sizes[1] + spare) / op.stride + 1, sizes[2]));
    return (Op){OP_MAX_POOL, .max_pool = op};
}

Op build_resize(Trial *trial, const int *sizes)
{
    ResizeOp op = {input_for(trial, sizes[6] & ~IN_F32, SHAPE(2, sizes[0], sizes[1], sizes[2])), .filter = sizes[5]};
    op.out = trial_output(trial, type_for(trial, sizes[6]), SHAPE(2, sizes[3], sizes[4], sizes[2]));
    if (sizes[6] & RESIDUAL)
        op.residual = op.out;
    return (Op){OP_RESIZE, .resize = op};
}

Op build_combine(Trial *trial, const int *sizes)
{
    CombineOp op = {.out = trial_output(trial, type_for(trial, sizes[2]), SHAPE(2, 3, 5, sizes[1]))};
    for (int i = 0; i < sizes[0]; i++) {
        Tensor term = sizes[2] & STRIDED
                          ? tensor_move_axis_last(trial_input(trial, TYPE_F32, 1, SHAPE(sizes[1], 2, 3, 5)), 0)
                          : trial_input(trial, trial_type(trial), 1, op.out.rank, op.out.shape);
        op.terms[i] = (Term){1 - 0.7f * (float)i, i == 1 ? op.out : term};
    }
    return (Op){OP_COMBINE, .combine = op};
}

Op build_pixels(Trial *trial, const int *sizes)
{
    int64_t height = sizes[0], width = sizes[1];
    PixelsOp op = {trial_dense(trial, trial_type(trial), SHAPE(height, width, 3)), .format = sizes[2]};
    int planes = op.format == PIXELS_I420 ? 3 : op.format == PIXELS_NV12 ? 2 : 1;
    op.planes[0] = trial_output(trial, TYPE_U8,
                                SHAPE(height, width * (planes > 1                ? 1
                                                       : op.format == PIXELS_RGB ? 3
                                                                                 : 4)));
    for (int p = 1; p < planes; p++)
        op.planes[p] = trial_output(trial, TYPE_U8, SHAPE(height / 2, width / (planes - 1)));
    return (Op){OP_PIXELS, .pixels = op};
}

Op build_non_finite(Trial *trial, const int *sizes)
{
    Tensor in = trial_dense(trial, type_for(trial, sizes[1]), SHAPE(sizes[0]));
    if (sizes[1] & (POISONED | EXTREME))
        trial_set(trial, in, sizes[0] - 1, sizes[1] & POISONED ? NAN : -INFINITY);
    return (Op){OP_NON_FINITE, .non_finite = {in, trial_output(trial, TYPE_I32, SHAPE(1))}};
}
