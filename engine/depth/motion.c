#include "depth/motion.h"

enum { HEADS = 8, NORM_GROUPS = 32 };

#define GROUP_EPSILON 1e-6f
#define LAYER_EPSILON 1e-5f

/* Some pixels of every frame. */
typedef struct {
    int64_t frames, first, pixels, channels;
    const MotionMemory *memory; /* NULL in a window */
    const MotionView *view;
} Band;

static void bind_attention(Binder *binder, MotionAttention *attention, const char *block, int index, int channels)
{
    g_autofree char *norm = g_strdup_printf("norms.%d", index);
    binder_scope(binder, "%s", block);
    bind_affine(binder, &attention->norm, norm, channels);
    binder_scope(binder, "%sattention_blocks.%d.", block, index);
    bind_linear(binder, &attention->query, "to_q", channels, channels, FALSE);
    bind_linear(binder, &attention->key, "to_k", channels, channels, FALSE);
    bind_linear(binder, &attention->value, "to_v", channels, channels, FALSE);
    bind_linear(binder, &attention->out, "to_out.0", channels, channels, TRUE);

    StoredTensor *times = binder_claim(binder, "pos_encoder.pe", "", NULL, SHAPE(1, MOTION_FRAMES, channels));
    attention->times.length = (int64_t)MOTION_FRAMES * channels;
    if (times && plain_encoding(times, &attention->times.encoding))
        binder_attach(binder, times, &attention->times.data);
}

void motion_bind(Binder *binder, Motion *motion, const char *prefix, int index, int channels)
{
    channels = (int)round_up(channels, NORM_GROUPS); /* so that any other count is refused for its shape */
    binder->group = &motion->group;
    binder_scope(binder, "%smotion_modules.%d.temporal_transformer.", prefix, index);
    bind_affine(binder, &motion->norm, "norm", channels);
    bind_linear(binder, &motion->entry, "proj_in", channels, channels, TRUE);
    bind_linear(binder, &motion->exit, "proj_out", channels, channels, TRUE);

    g_autofree char *block = g_strconcat(binder->scope, "transformer_blocks.0.", NULL);
    binder_scope(binder, "%s", block);
    bind_affine(binder, &motion->mlp_norm, "ff_norm", channels);
    bind_linear(binder, &motion->up, "ff.net.0.proj", 8 * (int64_t)channels, channels, TRUE);
    bind_linear(binder, &motion->down, "ff.net.2", channels, 4 * (int64_t)channels, TRUE);
    for (int i = 0; i < MOTION_ATTENTIONS; i++)
        bind_attention(binder, &motion->attentions[i], block, i, channels);
}

MotionMemory motion_new_memory(Exec *exec, Tensor maps, int slots)
{
    MotionMemory memory;
    for (int i = 0; i < MOTION_ATTENTIONS; i++)
        memory.states[i] = exec_activations(exec, SHAPE(slots, maps.shape[1] * maps.shape[2], maps.shape[3]));
    return memory;
}

/* These two view dense rows of [frames * pixels, channels]. */
static Tensor by_frame(const Band *band, Tensor rows)
{
    return tensor_reshape(rows, SHAPE(rows.shape[0] / band->pixels, band->pixels, band->channels));
}

static Tensor by_head(const Band *band, Tensor rows)
{
    return tensor_reshape(rows, SHAPE(rows.shape[0] / band->pixels, band->pixels * HEADS, band->channels / HEADS));
}

/* Stores this frame's state, and returns it behind those of the frames that it sees. */
static Tensor with_memory(Exec *exec, const Band *band, Tensor states, Tensor state)
{
    const MotionView *view = band->view;
    states = tensor_slice(states, 1, band->first, band->pixels);
    exec_copy(exec, tensor_at(states, view->slots[view->count - 1]), state);
    Tensor seen = exec_activations(exec, SHAPE(view->count * band->pixels, band->channels));
    for (int first = 0, run; first < view->count; first += run) {
        for (run = 1; first + run < view->count && view->slots[first + run] == view->slots[first] + run;)
            run++;
        exec_copy(exec, tensor_slice(by_frame(band, seen), 0, first, run),
                  tensor_slice(states, 0, view->slots[first], run));
    }
    return seen;
}

static void add_times(Exec *exec, const Band *band, const MotionAttention *attention, Tensor seen)
{
    Tensor times = exec_tensor(exec, TYPE_F32, SHAPE(1, attention->times.length)), frames = by_frame(band, seen);
    RUN(exec, vector, attention->times, times);
    times = tensor_reshape(times, SHAPE(MOTION_FRAMES, 1, band->channels));
    times = tensor_every(tensor_slice(times, 0, 0, frames.shape[0]), 1, 0, 0, band->pixels);
    RUN(exec, combine, frames, {{1, frames}, {1, times}});
}

static void attend(Exec *exec, const Motion *motion, int index, const Band *band, Tensor x)
{
    const MotionAttention *attention = &motion->attentions[index];
    guint64 mark = exec_mark(exec);
    Tensor seen = layer_normalized(exec, &attention->norm, LAYER_EPSILON, x);
    if (band->memory)
        seen = with_memory(exec, band, band->memory->states[index], seen);
    add_times(exec, band, attention, seen);

    Tensor queries = exec_activations(exec, x.rank, x.shape), mixed = exec_activations(exec, x.rank, x.shape);
    Tensor keys = exec_activations(exec, seen.rank, seen.shape), values = exec_activations(exec, seen.rank, seen.shape);
    RUN(exec, linear, tensor_slice(seen, 0, seen.shape[0] - x.shape[0], x.shape[0]),
        .projections = {{&attention->query, .out = queries}});
    RUN(exec, linear, seen, .projections = {{&attention->key, .out = keys}, {&attention->value, .out = values}});
    RUN(exec, attention, by_head(band, queries), by_head(band, mixed),
        .segments = {{by_head(band, keys), by_head(band, values)}});
    RUN(exec, linear, mixed, .projections = {{&attention->out, x, .residual = x}});
    exec_release(exec, mark);
}

static void feed_forward(Exec *exec, const Motion *motion, Tensor x)
{
    guint64 mark = exec_mark(exec);
    int64_t width = motion->down.columns;
    Tensor both = exec_activations(exec, SHAPE(x.shape[0], 2 * width)), values = tensor_slice(both, 1, 0, width);
    RUN(exec, linear, layer_normalized(exec, &motion->mlp_norm, LAYER_EPSILON, x),
        .projections = {{&motion->up, .out = both}});
    RUN(exec, activate, tensor_slice(both, 1, width, width), values, values, ACTIVATION_GELU);
    RUN(exec, linear, values, .projections = {{&motion->down, x, .residual = x}});
    exec_release(exec, mark);
}

/* `normalized` and `maps` are [frames, all pixels, channels]. */
static void update_band(Exec *exec, const Motion *motion, const Band *band, Tensor normalized, Tensor maps)
{
    guint64 mark = exec_mark(exec);
    Tensor edge = exec_activations(exec, SHAPE(band->frames * band->pixels, band->channels));
    Tensor x = exec_activations(exec, edge.rank, edge.shape), own = tensor_slice(maps, 1, band->first, band->pixels);
    exec_copy(exec, by_frame(band, edge), tensor_slice(normalized, 1, band->first, band->pixels));
    RUN(exec, linear, edge, .projections = {{&motion->entry, .out = x}});
    for (int i = 0; i < MOTION_ATTENTIONS; i++)
        attend(exec, motion, i, band, x);
    feed_forward(exec, motion, x);
    RUN(exec, linear, x, .projections = {{&motion->exit, .out = edge}});
    RUN(exec, combine, own, {{1, own}, {1, by_frame(band, edge)}});
    exec_release(exec, mark);
}

static void update(Exec *exec, Motion *motion, Tensor maps, Band band)
{
    guint64 mark = exec_mark(exec);
    int64_t pixels = maps.shape[1] * maps.shape[2], most = exec->device->chunk_rows / MOTION_FRAMES;
    band.frames = maps.shape[0];
    band.channels = maps.shape[3];
    maps = tensor_reshape(maps, SHAPE(band.frames, pixels, band.channels));
    Tensor normalized = exec_activations(exec, maps.rank, maps.shape);
    exec_use_weights(exec, &motion->group);
    RUN(exec, group_norm, maps, normalized, .groups = NORM_GROUPS, .weight = motion->norm.weight,
        .bias = motion->norm.bias, .epsilon = GROUP_EPSILON);
    for (; band.first < pixels && exec_ok(exec); band.first += band.pixels) {
        band.pixels = min64(most, pixels - band.first);
        update_band(exec, motion, &band, normalized, maps);
    }
    exec_leave_weights(exec, &motion->group, WEIGHTS_NEEDED_AGAIN);
    exec_release(exec, mark);
}

void motion_update_window(Exec *exec, Motion *motion, Tensor maps)
{
    update(exec, motion, maps, (Band){0});
}

void motion_update_frame(Exec *exec, Motion *motion, Tensor map, const MotionMemory *memory, const MotionView *view)
{
    update(exec, motion, map, (Band){.memory = memory, .view = view});
}
