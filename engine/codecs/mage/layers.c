#include "codecs/mage/layers.h"

#include "runtime/error.h"

enum { TIME_FEATURES = 256, MAX_SIZE = 1 << 16 };

Binder mage_binder_start(const Checkpoint *checkpoint, const char *half, WeightGroup *group)
{
    Binder binder = binder_start(checkpoint);
    GHashTableIter iter;
    gpointer name, tensor;
    for (g_hash_table_iter_init(&iter, checkpoint->tensors); g_hash_table_iter_next(&iter, &name, &tensor);)
        if (!g_str_has_prefix(name, half))
            g_hash_table_add(binder.claimed, tensor);
    binder.group = group;
    binder_scope(&binder, "%s", half);
    return binder;
}

int64_t mage_measure(Binder *binder, const char *name)
{
    const StoredTensor *tensor = binder_find(binder, name, "");
    if (tensor && tensor->rank && tensor->shape[0] > 0 && tensor->shape[0] <= MAX_SIZE)
        return tensor->shape[0];
    if (tensor)
        refuse_tensor(&binder->error, tensor, "is empty or too large. Use Mage-Flow's own VAE");
    else if (!binder->error)
        fail(&binder->error, NVFP4_ERROR_BAD_MODEL, "Tensor %s%s is missing from %s. Use Mage-Flow's own VAE.",
             binder->scope, name, binder->layouts.checkpoint->path);
    return 1;
}

void bind_pointwise(Binder *binder, Weight *weight, const char *name, int64_t outputs, int64_t inputs)
{
    bind_conv(binder, weight, name, SHAPE(outputs, inputs, 1, 1));
}

Tensor map_new(Exec *exec, Tensor like, int64_t channels)
{
    return exec_activations(exec, SHAPE(like.shape[0], like.shape[1], channels));
}

static Tensor as_frame(Tensor map)
{
    return map.rank ? tensor_reshape(map, SHAPE(1, map.shape[0], map.shape[1], map.shape[2])) : map;
}

void map_convolve(Exec *exec, const Weight *weight, Tensor in, Tensor out, Tensor residual)
{
    RUN(exec, conv, as_frame(in), .out = as_frame(out), .residual = as_frame(residual), .weight = weight,
        .taps = {1, 3, 3}, .stride = {1, 1, 1}, .padding = {1, 1});
}

static void bind_block(Binder *binder, MixingBlock *block, int64_t width, gboolean timed)
{
    int64_t hidden = mage_measure(binder, "conv4.bias");
    bind_pointwise(binder, &block->in, "conv1", width, width);
    bind_conv(binder, &block->depthwise, "conv2", SHAPE(width, 1, 3, 3));
    bind_pointwise(binder, &block->attention, "ca.1", width, width);
    bind_pointwise(binder, &block->out, "conv3", width, width);
    bind_pointwise(binder, &block->up, "conv4", hidden, width);
    bind_pointwise(binder, &block->down, "conv5", width, hidden);
    if (timed) {
        bind_linear(binder, &block->modulation, "adaLN_modulation.1", 6 * width, width, TRUE);
    } else {
        bind_affine(binder, &block->norms[0], "norm1", width);
        bind_affine(binder, &block->norms[1], "norm2", width);
    }
}

void stack_bind(Binder *binder, MixingStack *stack, const char *list, int64_t width, gboolean timed)
{
    g_autofree char *scope = g_strdup(binder->scope);
    stack->timed = timed;
    stack->count = count_modules(binder->layouts.checkpoint, binder->scope, list);
    stack->blocks = g_new0(MixingBlock, stack->count);
    if (timed) {
        bind_linear(binder, &stack->time_in, "t_embedder.mlp.0", width, TIME_FEATURES, TRUE);
        bind_linear(binder, &stack->time_out, "t_embedder.mlp.2", width, width, TRUE);
    }
    for (int i = 0; i < stack->count; i++) {
        binder_scope(binder, "%s%s.%d.", scope, list, i);
        bind_block(binder, &stack->blocks[i], width, timed);
    }
    binder_scope(binder, "%s", scope);
}

void stack_clear(MixingStack *stack)
{
    g_free(stack->blocks);
}

/* The time is always 0, whose cosines are ones and whose sines are zeros. */
static Tensor embed_time(Exec *exec, const MixingStack *stack, int64_t width)
{
    Tensor out = exec_tensor(exec, TYPE_F32, SHAPE(1, width));
    Tensor waves = exec_tensor(exec, TYPE_F32, SHAPE(1, TIME_FEATURES));
    float *values = exec_write(exec, waves);
    if (values) {
        for (int i = 0; i < TIME_FEATURES; i++)
            values[i] = i < TIME_FEATURES / 2;
        exec_write_done(exec, waves);
    }
    run_small_mlp(exec, &stack->time_in, ACTIVATION_SILU, &stack->time_out, waves, out);
    RUN(exec, activate, .in = out, .out = out, ACTIVATION_SILU);
    return out;
}

enum { SHIFT, SCALE, GATE };

/* `modulation` is no tensor in a stack without time. */
static RowVectors modulator(Tensor modulation, int half, int kind)
{
    int64_t width = modulation.shape[1] / 6;
    return (RowVectors){.table = width ? tensor_slice(modulation, 1, (3 * half + kind) * width, width) : modulation};
}

static void normalize(Exec *exec, const MixingBlock *block, Tensor modulation, int half, Tensor in, Tensor out)
{
    RUN(exec, norm, in, out, block->norms[half].weight, MAGE_EPSILON, modulator(modulation, half, SCALE),
        modulator(modulation, half, SHIFT), .kind = NORM_LAYER, .bias = block->norms[half].bias,
        .scale_offset = modulation.rank ? 1 : 0);
}

static void weigh_channels(Exec *exec, const MixingBlock *block, Tensor x)
{
    Tensor mean = exec_tensor(exec, TYPE_F32, SHAPE(1, x.shape[1]));
    Tensor weights = exec_tensor(exec, TYPE_F32, mean.rank, mean.shape);
    RUN(exec, mean, x, mean);
    RUN(exec, linear, mean, .projections = {{&block->attention, .out = weights}});
    RUN(exec, activate, .in = weights, .out = weights, ACTIVATION_SIGMOID);
    RUN(exec, norm, x, x, .scale = {.table = weights});
}

static void block_update(Exec *exec, const MixingBlock *block, Tensor modulation, Tensor map)
{
    guint64 mark = exec_mark(exec);
    Tensor first = map_new(exec, map, map.shape[2]), second = map_new(exec, map, map.shape[2]);
    Tensor x = as_rows(map), y = as_rows(first), hidden = as_rows(map_new(exec, map, block->up.rows));
    normalize(exec, block, modulation, 0, x, y);
    RUN(exec, linear, y, .projections = {{&block->in, .out = as_rows(second)}});
    RUN(exec, depthwise, as_frame(second), as_frame(first), &block->depthwise, .taps = {3, 3}, .padding = {1, 1});
    RUN(exec, activate, .in = y, .out = y, ACTIVATION_GELU);
    weigh_channels(exec, block, y);
    RUN(exec, linear, y, .projections = {{&block->out, x, x, modulator(modulation, 0, GATE)}});

    normalize(exec, block, modulation, 1, x, y);
    RUN(exec, linear, y, .projections = {{&block->up, .out = hidden}});
    RUN(exec, activate, .in = hidden, .out = hidden, ACTIVATION_GELU);
    RUN(exec, linear, hidden, .projections = {{&block->down, x, x, modulator(modulation, 1, GATE)}});
    exec_release(exec, mark);
}

void stack_update(Exec *exec, const MixingStack *stack, Tensor map)
{
    guint64 mark = exec_mark(exec);
    Tensor time = {0}, modulation = {0};
    if (stack->timed) {
        time = embed_time(exec, stack, map.shape[2]);
        modulation = exec_tensor(exec, TYPE_F32, SHAPE(1, 6 * map.shape[2]));
    }
    for (const MixingBlock *block = stack->blocks; block < stack->blocks + stack->count && exec_ok(exec); block++) {
        if (stack->timed)
            RUN(exec, linear, time, .projections = {{&block->modulation, .out = modulation}});
        block_update(exec, block, modulation, map);
    }
    exec_release(exec, mark);
}
