#include "codecs/wan/layers.h"

static const WanNames diffusers_names = {
    "quant_conv",
    "post_quant_conv",
    "conv_in",
    "norm_out.gamma",
    "conv_out",
    {"mid_block.resnets.0", "mid_block.resnets.1"},
    "mid_block.attentions.0",
    "norm1.gamma",
    "conv1",
    "norm2.gamma",
    "conv2",
    "conv_shortcut",
    "down_blocks",
};

static const WanNames original_names = {
    "conv1",       "conv2",
    "conv1",       "head.0.gamma",
    "head.2",      {"middle.0", "middle.2"},
    "middle.1",    "residual.0.gamma",
    "residual.2",  "residual.3.gamma",
    "residual.6",  "shortcut",
    "downsamples",
};

const WanNames *wan_names(const WanConfig *config)
{
    return config->original_names ? &original_names : &diffusers_names;
}

void wan_conv_bind(Binder *binder, WanConv *conv, const char *name, int outputs, int inputs, int time_taps,
                   int space_taps)
{
    conv->time_taps = MAX(time_taps, 1);
    conv->space_taps = space_taps;
    if (time_taps)
        bind_conv(binder, &conv->weight, name, SHAPE(outputs, inputs, time_taps, space_taps, space_taps));
    else
        bind_conv(binder, &conv->weight, name, SHAPE(outputs, inputs, space_taps, space_taps));
}

void wan_block_bind(Binder *binder, const WanNames *names, WanBlock *block, int outputs, int inputs)
{
    binder->group = &block->group;
    bind_vector(binder, &block->norm1, names->norm1, inputs);
    wan_conv_bind(binder, &block->conv1, names->conv1, outputs, inputs, 3, 3);
    bind_vector(binder, &block->norm2, names->norm2, outputs);
    wan_conv_bind(binder, &block->conv2, names->conv2, outputs, outputs, 3, 3);
    if (outputs != inputs)
        wan_conv_bind(binder, &block->shortcut, names->shortcut, outputs, inputs, 1, 1);
}

void wan_middle_bind(Binder *binder, const WanNames *names, WanMiddle *middle, const char *half, int width)
{
    for (int i = 0; i < 2; i++) {
        binder_scope(binder, "%s.%s.", half, names->middle_blocks[i]);
        wan_block_bind(binder, names, &middle->blocks[i], width, width);
    }
    WanAttention *attention = &middle->attention;
    binder_scope(binder, "%s.%s.", half, names->middle_attention);
    binder->group = &attention->group;
    bind_vector(binder, &attention->norm, "norm.gamma", width);
    bind_conv(binder, &attention->qkv, "to_qkv", SHAPE(3 * (int64_t)width, width, 1, 1));
    bind_conv(binder, &attention->out, "proj", SHAPE(width, width, 1, 1));
}

void wan_middle_clear(WanMiddle *middle)
{
    weight_group_clear(&middle->blocks[0].group);
    weight_group_clear(&middle->blocks[1].group);
    weight_group_clear(&middle->attention.group);
}

void wan_conv_begin(Exec *exec, WanConv *conv, WanStream stream)
{
    int64_t inputs = conv->weight.columns / conv->time_taps / conv->space_taps / conv->space_taps;
    conv->frames_seen = 0;
    conv->past = stream.several ? exec_activations(exec, SHAPE(2, stream.height, stream.width, inputs)) : (Tensor){0};
}

void wan_block_begin(Exec *exec, WanBlock *block, WanStream stream)
{
    wan_conv_begin(exec, &block->conv1, stream);
    wan_conv_begin(exec, &block->conv2, stream);
}

void wan_middle_begin(Exec *exec, WanMiddle *middle, WanStream stream)
{
    wan_block_begin(exec, &middle->blocks[0], stream);
    wan_block_begin(exec, &middle->blocks[1], stream);
}

Tensor wan_new_frame(Exec *exec, Tensor like, int64_t channels)
{
    return exec_activations(exec, SHAPE(1, like.shape[1], like.shape[2], channels));
}

Tensor wan_phase(Tensor picture, int side, int dy, int dx)
{
    picture = tensor_every(picture, 0, dy, side, picture.shape[0] / side);
    return tensor_every(picture, 1, dx, side, picture.shape[1] / side);
}

int64_t wan_common_divisor(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

void wan_conv_remember(Exec *exec, WanConv *conv, Tensor in)
{
    if (conv->past.rank)
        exec_copy(exec, tensor_at(conv->past, conv->frames_seen++ % 2), tensor_at(in, 0));
}

void wan_conv(Exec *exec, WanConv *conv, Tensor in, Tensor out, Tensor residual)
{
    int taps = conv->space_taps, stride = out.shape[1] < in.shape[1] ? 2 : 1;
    int padding = stride == 1 ? taps / 2 : 0; /* a stride pads only the bottom and the right */
    int64_t oldest = conv->frames_seen % 2;   /* the slot that this frame will take */
    Tensor history = {0};
    if (conv->frames_seen == 1)
        history = tensor_slice(conv->past, 0, 0, 1);
    else if (conv->frames_seen > 1)
        history = tensor_every(conv->past, 0, oldest, oldest ? -1 : 1, 2);
    RUN(exec, conv, in, history, out, residual, &conv->weight, .taps = {conv->time_taps, taps, taps},
        .stride = {1, stride, stride}, .padding = {padding, padding}, .upsample = out.shape[1] > in.shape[1]);
    wan_conv_remember(exec, conv, in);
}

void wan_norm(Exec *exec, Vector weight, Activation activation, Tensor in, Tensor out)
{
    /* The reference divides by max(length, 1e-12) and multiplies by the root of the width, which is an RMS norm. */
    RUN(exec, norm, as_rows(in), as_rows(out), weight, 1e-24f / (float)weight.length, .activation = activation);
}

Tensor wan_block(Exec *exec, WanBlock *block, Tensor x)
{
    int64_t outputs = block->conv1.weight.rows;
    Tensor out = outputs == x.shape[3] ? x : wan_new_frame(exec, x, outputs);
    exec_use_weights(exec, &block->group);
    if (outputs != x.shape[3])
        wan_conv(exec, &block->shortcut, x, out, (Tensor){0});

    guint64 mark = exec_mark(exec);
    Tensor hidden = wan_new_frame(exec, x, outputs), in = wan_new_frame(exec, x, x.shape[3]);
    wan_norm(exec, block->norm1, ACTIVATION_SILU, x, in);
    wan_conv(exec, &block->conv1, in, hidden, (Tensor){0});
    wan_norm(exec, block->norm2, ACTIVATION_SILU, hidden, hidden);
    wan_conv(exec, &block->conv2, hidden, out, out);
    exec_release(exec, mark);
    exec_leave_weights(exec, &block->group, WEIGHTS_NEEDED_AGAIN);
    return out;
}

static void attend(Exec *exec, WanAttention *attention, Tensor x)
{
    guint64 mark = exec_mark(exec);
    int64_t width = x.shape[3];
    Tensor hidden = wan_new_frame(exec, x, width), qkv = as_rows(wan_new_frame(exec, x, 3 * width));
    Tensor parts = tensor_split(qkv, 3); /* [pixels, 3, width]: one head */
    exec_use_weights(exec, &attention->group);
    wan_norm(exec, attention->norm, ACTIVATION_NONE, x, hidden);
    RUN(exec, linear, as_rows(hidden), .projections = {{&attention->qkv, .out = qkv}});
    RUN(exec, attention, tensor_slice(parts, 1, 0, 1), tensor_split(as_rows(hidden), 1),
        .segments = {{tensor_slice(parts, 1, 1, 1), tensor_slice(parts, 1, 2, 1)}});
    RUN(exec, linear, as_rows(hidden), .projections = {{&attention->out, as_rows(x), .residual = as_rows(x)}});
    exec_leave_weights(exec, &attention->group, WEIGHTS_NEEDED_AGAIN);
    exec_release(exec, mark);
}

void wan_middle(Exec *exec, WanMiddle *middle, Tensor x)
{
    wan_block(exec, &middle->blocks[0], x);
    attend(exec, &middle->attention, x);
    wan_block(exec, &middle->blocks[1], x);
}
