#include "codecs/mage/condition.h"

#define SCOPE MAGE_DECODER "y_embedder.decoder."

enum { GROUPS = 32, WINDOW = 32 };

void conditioner_bind(Binder *binder, Conditioner *conditioner, int64_t channels, int64_t width)
{
    binder_scope(binder, SCOPE);
    bind_conv(binder, &conditioner->in, "conv_in", SHAPE(width, channels, 3, 3));
    if (width % GROUPS && !binder->error)
        refuse_tensor(&binder->error, binder_find(binder, "conv_in", ".weight"),
                      "should have a multiple of %d outputs. Use Mage-Flow's own VAE", GROUPS);
    bind_affine(binder, &conditioner->norm_out, "norm_out", width);
    bind_conv(binder, &conditioner->out, "conv_out", SHAPE(width, width, 3, 3));
    for (int i = 0; i < CONDITION_STAGES; i++) {
        ResidualBlock *block = &conditioner->blocks[i];
        binder_scope(binder, SCOPE "block.%d.", 2 * i);
        bind_affine(binder, &block->norms[0], "norm1", width);
        bind_conv(binder, &block->convolutions[0], "conv1", SHAPE(width, width, 3, 3));
        bind_affine(binder, &block->norms[1], "norm2", width);
        bind_conv(binder, &block->convolutions[1], "conv2", SHAPE(width, width, 3, 3));
    }
    for (int i = 0; i < CONDITION_STAGES - 1; i++) {
        WindowAttention *attention = &conditioner->attentions[i];
        binder_scope(binder, SCOPE "block.%d.", 2 * i + 1);
        bind_affine(binder, &attention->norm, "norm", width);
        bind_pointwise(binder, &attention->query, "q", width, width);
        bind_pointwise(binder, &attention->key, "k", width, width);
        bind_pointwise(binder, &attention->value, "v", width, width);
        bind_pointwise(binder, &attention->out, "proj_out", width, width);
    }
}

static void normalize(Exec *exec, const Affine *affine, Tensor in, Tensor out, Activation activation)
{
    const int64_t shape[] = {1, in.shape[0] * in.shape[1], in.shape[2]};
    RUN(exec, group_norm, tensor_reshape(in, 3, shape), tensor_reshape(out, 3, shape), GROUPS, affine->weight,
        affine->bias, MAGE_EPSILON, activation);
}

static void add_residual(Exec *exec, const ResidualBlock *block, Tensor map)
{
    guint64 mark = exec_mark(exec);
    Tensor in = map_new(exec, map, map.shape[2]), middle = map_new(exec, map, map.shape[2]);
    normalize(exec, &block->norms[0], map, in, ACTIVATION_SILU);
    map_convolve(exec, &block->convolutions[0], in, middle, (Tensor){0});
    normalize(exec, &block->norms[1], middle, in, ACTIVATION_SILU);
    map_convolve(exec, &block->convolutions[1], in, map, map);
    exec_release(exec, mark);
}

static Tensor window_of(Tensor map, int64_t top, int64_t left)
{
    return tensor_slice(tensor_slice(map, 0, top, MIN(WINDOW, map.shape[0] - top)), 1, left,
                        MIN(WINDOW, map.shape[1] - left));
}

/* A window that hangs over the edge is filled up with copies of its last column and row, which are attended to too. */
static Tensor whole_window(Exec *exec, Tensor part)
{
    int64_t height = part.shape[0], width = part.shape[1];
    Tensor window = exec_activations(exec, SHAPE(WINDOW, WINDOW, part.shape[2]));
    Tensor upper = tensor_slice(window, 0, 0, height);
    exec_copy(exec, tensor_slice(upper, 1, 0, width), part);
    if (width < WINDOW)
        exec_copy(exec, tensor_slice(upper, 1, width, WINDOW - width),
                  tensor_every(part, 1, width - 1, 0, WINDOW - width));
    if (height < WINDOW)
        exec_copy(exec, tensor_slice(window, 0, height, WINDOW - height),
                  tensor_every(upper, 0, height - 1, 0, WINDOW - height));
    return tensor_split(as_rows(window), 1);
}

/* The result replaces the queries. */
static void attend(Exec *exec, Tensor queries, Tensor keys, Tensor values)
{
    guint64 mark = exec_mark(exec);
    Tensor in = map_new(exec, queries, queries.shape[2]), out = map_new(exec, queries, queries.shape[2]);
    Segment segment = {.keys = whole_window(exec, keys)};
    segment.values = whole_window(exec, values);
    exec_copy(exec, in, queries);
    RUN(exec, attention, tensor_split(as_rows(in), 1), tensor_split(as_rows(out), 1), .segments = {segment});
    exec_copy(exec, queries, out);
    exec_release(exec, mark);
}

static void add_attention(Exec *exec, const WindowAttention *attention, Tensor map)
{
    guint64 mark = exec_mark(exec);
    Tensor in = map_new(exec, map, map.shape[2]), queries = map_new(exec, map, map.shape[2]);
    Tensor keys = map_new(exec, map, map.shape[2]), values = map_new(exec, map, map.shape[2]);
    normalize(exec, &attention->norm, map, in, ACTIVATION_NONE);
    RUN(exec, linear, as_rows(in),
        .projections = {{&attention->query, .out = as_rows(queries)},
                        {&attention->key, .out = as_rows(keys)},
                        {&attention->value, .out = as_rows(values)}});
    for (int64_t top = 0; top < map.shape[0] && exec_ok(exec); top += WINDOW)
        for (int64_t left = 0; left < map.shape[1]; left += WINDOW)
            attend(exec, window_of(queries, top, left), window_of(keys, top, left), window_of(values, top, left));
    RUN(exec, linear, as_rows(queries), .projections = {{&attention->out, as_rows(map), .residual = as_rows(map)}});
    exec_release(exec, mark);
}

void conditioner_run(Exec *exec, const Conditioner *conditioner, Tensor latents, Tensor map)
{
    guint64 mark = exec_mark(exec);
    Tensor in = map_new(exec, latents, latents.shape[2]), x = map_new(exec, map, map.shape[2]);
    exec_copy(exec, in, latents);
    map_convolve(exec, &conditioner->in, in, x, (Tensor){0});
    for (int i = 0; i < CONDITION_STAGES; i++) {
        if (i)
            add_attention(exec, &conditioner->attentions[i - 1], x);
        add_residual(exec, &conditioner->blocks[i], x);
    }
    Tensor last = map_new(exec, map, map.shape[2]);
    normalize(exec, &conditioner->norm_out, x, last, ACTIVATION_SILU);
    map_convolve(exec, &conditioner->out, last, map, (Tensor){0});
    exec_release(exec, mark);
}
