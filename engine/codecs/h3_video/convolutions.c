#include "codecs/h3_video/convolutions.h"

#include "runtime/error.h"

enum { TAPS = 3 };

/* A causal convolution, after a group norm and SiLU if it has weights for that. */
typedef struct {
    Affine norm;
    Weight weight;
    int space_stride, time_stride;
} Conv;

typedef struct {
    Conv conv1, conv2;
    Weight shortcut; /* where the width changes */
    WeightGroup group;
} Block;

typedef struct {
    Block blocks[H3_MAX_BLOCKS];
    Conv downsample;
    WeightGroup group;
} Level;

struct H3VideoEncoder {
    const H3VideoConfig *config;
    Conv conv_in, conv_out;
    Weight quantize;
    WeightGroup head_group, tail_group;
    Level levels[H3_MAX_LEVELS];
};

static void bind_causal(Binder *binder, Conv *conv, const char *norm, const char *name, int64_t outputs, int64_t inputs)
{
    conv->space_stride = conv->time_stride = 1;
    if (norm)
        bind_affine(binder, &conv->norm, norm, inputs);
    bind_conv(binder, &conv->weight, name, SHAPE(outputs, inputs, TAPS, TAPS, TAPS));
}

/* Rounded up to whole groups, so that binding refuses any other. */
static int64_t width_of(Binder *binder, const H3VideoConfig *config, const char *bias)
{
    return round_up(binder_likely_size(binder, bias, 0, H3_MAX_WIDTH), config->groups);
}

/* Returns its width. */
static int64_t bind_level(Binder *binder, H3VideoEncoder *encoder, int index, int64_t inputs)
{
    const H3VideoConfig *config = encoder->config;
    Level *level = &encoder->levels[index];
    const char *levels = config->official ? "down" : "down_blocks";
    for (Block *block = level->blocks; block < level->blocks + config->blocks; block++) {
        binder_scope(binder, "encoder.%s.%d.%s.%d.", levels, index, config->official ? "block" : "resnets",
                     (int)(block - level->blocks));
        if (!binder->error && !binder_find(binder, "conv1", ".weight") && !binder_find(binder, "conv2", ".weight"))
            fail(&binder->error, NVFP4_ERROR_BAD_MODEL,
                 "%s lacks %s*, as a reduced encoder such as LightVAE's does. These are not supported: use the full "
                 "VAE.",
                 binder->layouts.checkpoint->path, binder->scope);
        int64_t width = width_of(binder, config, "conv1.bias");
        binder->group = &block->group;
        bind_causal(binder, &block->conv1, "norm1", "conv1", width, inputs);
        bind_causal(binder, &block->conv2, "norm2", "conv2", width, width);
        if (width != inputs)
            bind_conv(binder, &block->shortcut, config->official ? "nin_shortcut" : "conv_shortcut",
                      SHAPE(width, inputs, 1, 1, 1));
        inputs = width;
    }
    if (config->space_strides[index] > 1) {
        binder_scope(binder, "encoder.%s.%d.%s.", levels, index, config->official ? "downsample" : "downsamplers.0");
        binder->group = &level->group;
        bind_causal(binder, &level->downsample, NULL, "conv", inputs, inputs);
        level->downsample.space_stride = config->space_strides[index];
        level->downsample.time_stride = config->time_strides[index];
    }
    return inputs;
}

H3VideoEncoder *h3_video_encoder_new(Binder *binder, const H3VideoConfig *config)
{
    H3VideoEncoder *encoder = g_new0(H3VideoEncoder, 1);
    encoder->config = config;
    binder_scope(binder, "encoder.");
    int64_t width = width_of(binder, config, "conv_in.bias"), moments = 2 * (int64_t)config->statistics.channels;
    binder->group = &encoder->head_group;
    bind_causal(binder, &encoder->conv_in, NULL, "conv_in", width, 3);
    for (int i = 0; i < config->levels; i++)
        width = bind_level(binder, encoder, i, width);
    binder_scope(binder, "%s", "");
    binder->group = &encoder->tail_group;
    bind_causal(binder, &encoder->conv_out, "encoder.norm_out", "encoder.conv_out", moments, width);
    bind_conv(binder, &encoder->quantize, "quant_conv", SHAPE(moments, moments, 1, 1, 1));
    return encoder;
}

void h3_video_encoder_free(H3VideoEncoder *encoder)
{
    for (Level *level = encoder->levels; level < encoder->levels + H3_MAX_LEVELS; level++) {
        for (int i = 0; i < H3_MAX_BLOCKS; i++)
            weight_group_clear(&level->blocks[i].group);
        weight_group_clear(&level->group);
    }
    weight_group_clear(&encoder->head_group);
    weight_group_clear(&encoder->tail_group);
    g_free(encoder);
}

static Tensor new_output(Exec *exec, const Conv *conv, Tensor in)
{
    return exec_tensor(exec, TYPE_F32,
                       SHAPE(divide_up(in.shape[0], conv->time_stride), in.shape[1] / conv->space_stride,
                             in.shape[2] / conv->space_stride, conv->weight.rows));
}

/* A ring of the padded frames that a convolution can see. One that halves the size has none above or on the left. */
static Tensor new_window(Exec *exec, const Conv *conv, Tensor clip)
{
    int padding = TAPS - conv->space_stride;
    return exec_tensor(
        exec, TYPE_F32,
        SHAPE(MIN(clip.shape[0], TAPS), clip.shape[1] + padding, clip.shape[2] + padding, clip.shape[3]));
}

static void pad_by_reflection(Exec *exec, Tensor padded, Tensor in)
{
    int64_t before = padded.shape[0] - in.shape[0] - 1;
    Tensor lines = tensor_slice(padded, 0, before, in.shape[0]);
    exec_copy(exec, tensor_slice(lines, 1, before, in.shape[1]), in);
    for (int axis = 1; axis >= 0; axis--) {
        Tensor part = axis ? lines : padded;
        int64_t last = part.shape[axis] - 1;
        if (before)
            exec_copy(exec, tensor_slice(part, axis, 0, 1), tensor_slice(part, axis, 2, 1));
        exec_copy(exec, tensor_slice(part, axis, last, 1), tensor_slice(part, axis, last - 2, 1));
    }
}

/* Takes frame `t` of the input, and writes the frame of `out` that it completes, if any. */
static void push_frame(Exec *exec, const H3VideoConfig *config, const Conv *conv, Tensor window, int64_t t, Tensor in,
                       Tensor out, gboolean adds)
{
    guint64 mark = exec_mark(exec);
    if (conv->norm.weight.length) {
        Tensor normed = exec_tensor(exec, TYPE_F32, in.rank, in.shape);
        const int64_t shape[] = {1, in.shape[0] * in.shape[1], in.shape[2]};
        RUN(exec, group_norm, tensor_reshape(in, 3, shape), tensor_reshape(normed, 3, shape), config->groups,
            conv->norm.weight, conv->norm.bias, config->group_epsilon, ACTIVATION_SILU);
        in = normed;
    }
    pad_by_reflection(exec, tensor_at(window, t % TAPS), in);
    exec_release(exec, mark);
    if (t % conv->time_stride)
        return;
    int64_t earlier = MIN(t, TAPS - 1), oldest = (t - earlier) % TAPS;
    Tensor history = t ? tensor_every(window, 0, oldest, (oldest + 1) % TAPS - oldest, earlier) : (Tensor){0};
    out = tensor_slice(out, 0, t / conv->time_stride % out.shape[0], 1);
    RUN(exec, conv, tensor_slice(window, 0, t % TAPS, 1), history, out, adds ? out : (Tensor){0}, &conv->weight,
        .taps = {TAPS, TAPS, TAPS}, .stride = {1, conv->space_stride, conv->space_stride});
}

static Tensor run_conv(Exec *exec, const H3VideoConfig *config, const Conv *conv, Tensor in)
{
    Tensor out = new_output(exec, conv, in);
    guint64 mark = exec_mark(exec);
    Tensor window = new_window(exec, conv, in);
    for (int64_t t = 0; t < in.shape[0] && exec_ok(exec); t++)
        push_frame(exec, config, conv, window, t, tensor_at(in, t), out, FALSE);
    exec_release(exec, mark);
    return out;
}

/* In place, unless the width changes. Between the two convolutions there is only one frame at a time. */
static Tensor run_block(Exec *exec, const H3VideoConfig *config, Block *block, Tensor in)
{
    Tensor out = block->shortcut.rows ? new_output(exec, &block->conv1, in) : in;
    guint64 mark = exec_mark(exec);
    Tensor hidden = new_output(exec, &block->conv1, tensor_slice(in, 0, 0, 1));
    Tensor window1 = new_window(exec, &block->conv1, in), window2 = new_window(exec, &block->conv2, out);
    exec_use_weights(exec, &block->group);
    if (block->shortcut.rows)
        RUN(exec, linear, as_rows(in), .projections = {{&block->shortcut, .out = as_rows(out)}});
    for (int64_t t = 0; t < in.shape[0] && exec_ok(exec); t++) {
        push_frame(exec, config, &block->conv1, window1, t, tensor_at(in, t), hidden, FALSE);
        push_frame(exec, config, &block->conv2, window2, t, tensor_at(hidden, 0), out, TRUE);
    }
    exec_leave_weights(exec, &block->group, WEIGHTS_NEEDED_AGAIN);
    exec_release(exec, mark);
    return out;
}

void h3_video_convolve(Exec *exec, H3VideoEncoder *encoder, Tensor pictures, Tensor moments)
{
    const H3VideoConfig *config = encoder->config;
    guint64 mark = exec_mark(exec);
    exec_use_weights(exec, &encoder->head_group);
    Tensor x = run_conv(exec, config, &encoder->conv_in, pictures);
    exec_leave_weights(exec, &encoder->head_group, WEIGHTS_NEEDED_AGAIN);
    for (Level *level = encoder->levels; level < encoder->levels + config->levels; level++) {
        for (int i = 0; i < config->blocks; i++)
            x = run_block(exec, config, &level->blocks[i], x);
        if (level->downsample.weight.rows) {
            exec_use_weights(exec, &level->group);
            x = run_conv(exec, config, &level->downsample, x);
            exec_leave_weights(exec, &level->group, WEIGHTS_NEEDED_AGAIN);
        }
    }
    exec_use_weights(exec, &encoder->tail_group);
    x = run_conv(exec, config, &encoder->conv_out, x);
    RUN(exec, linear, as_rows(x), .projections = {{&encoder->quantize, .out = as_rows(moments)}});
    exec_leave_weights(exec, &encoder->tail_group, WEIGHTS_NEEDED_AGAIN);
    exec_release(exec, mark);
}
