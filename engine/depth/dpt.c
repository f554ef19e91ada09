#include "depth/dpt.h"

/* How many times finer than the patches a level's map is. The top level is half as fine. */
static const int zooms[LEVELS - 1] = {4, 2, 1};

static const struct {
    const char *projection[LEVELS], *resize[LEVELS], *entry[LEVELS], *fusion[LEVELS];
    const char *own[2], *joint[2], *exit, *narrow, *refine, *out;
} namings[] = {
    [NAMING_ORIGINAL] =
        {
            {"projects.0", "projects.1", "projects.2", "projects.3"},
            {"resize_layers.0", "resize_layers.1", "resize_layers.2", "resize_layers.3"},
            {"scratch.layer1_rn", "scratch.layer2_rn", "scratch.layer3_rn", "scratch.layer4_rn"},
            {"scratch.refinenet1.", "scratch.refinenet2.", "scratch.refinenet3.", "scratch.refinenet4."},
            {"resConfUnit1.conv1", "resConfUnit1.conv2"},
            {"resConfUnit2.conv1", "resConfUnit2.conv2"},
            "out_conv",
            "scratch.output_conv1",
            "scratch.output_conv2.0",
            "scratch.output_conv2.2",
        },
    [NAMING_TRANSFORMERS] =
        {
            {"neck.reassemble_stage.layers.0.projection", "neck.reassemble_stage.layers.1.projection",
             "neck.reassemble_stage.layers.2.projection", "neck.reassemble_stage.layers.3.projection"},
            {"neck.reassemble_stage.layers.0.resize", "neck.reassemble_stage.layers.1.resize",
             "neck.reassemble_stage.layers.2.resize", "neck.reassemble_stage.layers.3.resize"},
            {"neck.convs.0", "neck.convs.1", "neck.convs.2", "neck.convs.3"},
            {"neck.fusion_stage.layers.3.", "neck.fusion_stage.layers.2.", "neck.fusion_stage.layers.1.",
             "neck.fusion_stage.layers.0."},
            {"residual_layer1.convolution1", "residual_layer1.convolution2"},
            {"residual_layer2.convolution1", "residual_layer2.convolution2"},
            "projection",
            "head.conv1",
            "head.conv2",
            "head.conv3",
        },
};

static void bind_unit(Binder *binder, ResidualUnit *unit, const char *const names[2], int channels)
{
    bind_conv(binder, &unit->first, names[0], SHAPE(channels, channels, 3, 3));
    bind_conv(binder, &unit->second, names[1], SHAPE(channels, channels, 3, 3));
}

static void bind_level(Binder *binder, Dpt *dpt, int index, const char *prefix, Naming naming, int feature_width)
{
    DptLevel *level = &dpt->levels[index];
    binder_scope(binder, "%s", prefix);
    int channels = level->channels = layer_outputs(binder, namings[naming].projection[index]);
    int taps = index == LEVELS - 1 ? 3 : zooms[index];
    bind_conv(binder, &level->projection, namings[naming].projection[index], SHAPE(channels, feature_width, 1, 1));
    if (taps > 1)
        bind_conv(binder, &level->resize, namings[naming].resize[index], SHAPE(channels, channels, taps, taps));
    bind_filter(binder, &level->entry, namings[naming].entry[index], ".weight", SHAPE(dpt->channels, channels, 3, 3));

    binder_scope(binder, "%s%s", prefix, namings[naming].fusion[index]);
    binder->group = index < LEVELS - 1 ? &dpt->group : NULL; /* the top level has this unit, and never runs it */
    bind_unit(binder, &level->own, namings[naming].own, dpt->channels);
    binder->group = &dpt->group;
    bind_unit(binder, &level->joint, namings[naming].joint, dpt->channels);
    bind_conv(binder, &level->exit, namings[naming].exit, SHAPE(dpt->channels, dpt->channels, 1, 1));
}

void dpt_bind(Binder *binder, Dpt *dpt, const char *prefix, Naming naming, int feature_width)
{
    binder_scope(binder, "%s", prefix);
    binder->group = &dpt->group;
    int channels = dpt->channels = layer_outputs(binder, namings[naming].entry[0]);
    int half = MAX(1, channels / 2), hidden = layer_outputs(binder, namings[naming].refine);
    bind_conv(binder, &dpt->narrow, namings[naming].narrow, SHAPE(half, channels, 3, 3));
    bind_conv(binder, &dpt->refine, namings[naming].refine, SHAPE(hidden, half, 3, 3));
    bind_conv(binder, &dpt->out, namings[naming].out, SHAPE(1, hidden, 1, 1));
    for (int level = 0; level < LEVELS; level++)
        bind_level(binder, dpt, level, prefix, naming, feature_width);
}

Tensor dpt_new_projections(Exec *exec, const Dpt *dpt, int level, PatchGrid grid, int64_t frames)
{
    int64_t stride = level == LEVELS - 1 ? 2 : 1;
    return exec_activations(exec, SHAPE(frames, divide_up(grid.rows, stride), divide_up(grid.columns, stride),
                                        dpt->levels[level].channels));
}

Tensor dpt_new_paths(Exec *exec, const Dpt *dpt, int level, PatchGrid grid, int64_t frames)
{
    int64_t zoom = level ? zooms[level - 1] : 2 * zooms[0];
    return exec_activations(exec, SHAPE(frames, zoom * grid.rows, zoom * grid.columns, dpt->channels));
}

static Tensor map_like(Exec *exec, Tensor map, int64_t channels)
{
    return exec_tensor(exec, map.type, SHAPE(1, map.shape[1], map.shape[2], channels));
}

static void convolve(Exec *exec, const Weight *weight, int stride, Tensor in, Tensor residual, Tensor out)
{
    RUN(exec, conv, in, .out = out, .residual = residual, .weight = weight, .taps = {1, 3, 3},
        .stride = {1, stride, stride}, .padding = {1, 1});
}

static void rectify(Exec *exec, Tensor in, Tensor out)
{
    RUN(exec, activate, as_rows(in), .out = as_rows(out), .activation = ACTIVATION_RELU);
}

static void stretch(Exec *exec, Tensor in, Tensor out)
{
    RUN(exec, resize, in, out, .filter = RESIZE_BILINEAR_CORNERS);
}

void dpt_project(Exec *exec, Dpt *dpt, int level, Tensor features, PatchGrid grid, Tensor projection)
{
    const DptLevel *weights = &dpt->levels[level];
    guint64 mark = exec_mark(exec);
    gboolean top = level == LEVELS - 1;
    Tensor map = top ? exec_activations(exec, SHAPE(1, grid.rows, grid.columns, weights->channels)) : projection;
    exec_use_weights(exec, &dpt->group);
    RUN(exec, linear, tensor_slice(features, 0, 1, features.shape[0] - 1),
        .projections = {{&weights->projection, .out = as_rows(map)}});
    if (top)
        convolve(exec, &weights->resize, 2, map, (Tensor){0}, projection);
    exec_leave_weights(exec, &dpt->group, WEIGHTS_NEEDED_AGAIN);
    exec_release(exec, mark);
}

/* A transposed convolution whose taps do not overlap: each gives one pixel of every block of zoom x zoom. */
static Tensor enlarged(Exec *exec, const Weight *weight, int64_t zoom, Tensor in)
{
    int64_t height = in.shape[1], width = in.shape[2], channels = in.shape[3];
    Tensor out = exec_activations(exec, SHAPE(1, zoom * height, zoom * width, channels));
    guint64 mark = exec_mark(exec);
    Tensor phase = map_like(exec, in, channels);
    for (int tap = 0; tap < zoom * zoom; tap++) {
        RUN(exec, conv, in, .out = phase, .weight = weight, .taps = {1, 1, 1}, .stride = {1, 1, 1},
            .transposed = {tap, 1});
        exec_copy(exec, tensor_every(tensor_every(out, 1, tap / zoom, zoom, height), 2, tap % zoom, zoom, width),
                  phase);
    }
    exec_release(exec, mark);
    return out;
}

static void run_unit(Exec *exec, const ResidualUnit *unit, Tensor x)
{
    guint64 mark = exec_mark(exec);
    Tensor positive = map_like(exec, x, x.shape[3]), hidden = map_like(exec, x, x.shape[3]);
    rectify(exec, x, positive);
    convolve(exec, &unit->first, 1, positive, (Tensor){0}, hidden);
    rectify(exec, hidden, hidden);
    convolve(exec, &unit->second, 1, hidden, x, x);
    exec_release(exec, mark);
}

void dpt_fuse(Exec *exec, Dpt *dpt, int level, Tensor projection, Tensor coarser, Tensor path)
{
    const DptLevel *weights = &dpt->levels[level];
    guint64 mark = exec_mark(exec);
    exec_use_weights(exec, &dpt->group);
    if (level < LEVELS - 1 && zooms[level] > 1)
        projection = enlarged(exec, &weights->resize, zooms[level], projection);
    Tensor x = map_like(exec, projection, dpt->channels);
    convolve(exec, &weights->entry, 1, projection, (Tensor){0}, x);
    if (coarser.rank) {
        run_unit(exec, &weights->own, x);
        RUN(exec, combine, x, {{1, x}, {1, coarser}});
    }
    run_unit(exec, &weights->joint, x);

    /* Upstream enlarges first, which gives the same for four times the work. */
    Tensor mixed = map_like(exec, x, dpt->channels);
    RUN(exec, linear, as_rows(x), .projections = {{&weights->exit, .out = as_rows(mixed)}});
    stretch(exec, mixed, path);
    exec_leave_weights(exec, &dpt->group, WEIGHTS_NEEDED_AGAIN);
    exec_release(exec, mark);
}

/* The last layers are in F32, as upstream's are: BF16 would show as steps on a wall. */
void dpt_finish(Exec *exec, Dpt *dpt, Tensor path, PatchGrid grid, Tensor depth)
{
    guint64 mark = exec_mark(exec);
    Tensor narrow = map_like(exec, path, dpt->narrow.rows);
    Tensor large = exec_tensor(exec, TYPE_F32, SHAPE(1, PATCH * grid.rows, PATCH * grid.columns, dpt->narrow.rows));
    Tensor hidden = map_like(exec, large, dpt->refine.rows), map = map_like(exec, large, 1);
    exec_use_weights(exec, &dpt->group);
    convolve(exec, &dpt->narrow, 1, path, (Tensor){0}, narrow);
    stretch(exec, narrow, large);
    convolve(exec, &dpt->refine, 1, large, (Tensor){0}, hidden);
    rectify(exec, hidden, hidden);
    RUN(exec, linear, as_rows(hidden), .projections = {{&dpt->out, .out = as_rows(map)}});
    exec_leave_weights(exec, &dpt->group, WEIGHTS_NEEDED_AGAIN);
    Tensor lines = tensor_reshape(map, SHAPE(1, 1, map.shape[1], map.shape[2]));
    rectify(exec, lines, lines);
    stretch(exec, map, depth);
    exec_release(exec, mark);
}
