#include "depth/dinov2.h"

#include "depth/resample.h"
#include "formats.h"
#include "runtime/error.h"

enum { HEAD_WIDTH = 64, MAX_LAYERS = 64, MAX_STORED_SIDE = 1 << 14 };

static const struct {
    const char *class_token, *mask_token, *table, *patches, *layers, *norm;
    const VitNames *layer;
    double stretch; /* patches by which the table overhangs the picture */
} namings[] = {
    [NAMING_ORIGINAL] = {"cls_token", "mask_token", "pos_embed", "patch_embed.proj", "blocks", "norm",
                         &vit_names_dinov2, 0.1},
    [NAMING_TRANSFORMERS] = {"embeddings.cls_token", "embeddings.mask_token", "embeddings.position_embeddings",
                             "embeddings.patch_embeddings.projection", "encoder.layer", "layernorm",
                             &vit_names_dinov2_transformers, 0},
};

static void bind_layers(Binder *binder, Dinov2 *dino, const char *prefix)
{
    const VitNames *names = namings[dino->naming].layer;
    dino->layers = g_try_new0(VitLayer, MAX_LAYERS);
    if (!dino->layers && !binder->error)
        fail(&binder->error, NVFP4_ERROR_OUT_OF_MEMORY,
             "There is no memory to read the depth model. Close other programs.");
    for (int i = 0; dino->layers && i < MAX_LAYERS; i++) {
        binder_scope(binder, "%s%s.%d.", prefix, namings[dino->naming].layers, i);
        if (i == 0)
            dino->shape.mlp_width = layer_outputs(binder, names->up);
        else if (!binder_find(binder, names->attention_norm, ".weight"))
            break;
        vit_bind(binder, &dino->layers[dino->layer_count++], &dino->shape, names);
    }
}

void dinov2_bind(Binder *binder, Dinov2 *dino, const char *prefix, Naming naming)
{
    binder_scope(binder, "%s", prefix);
    int heads = MAX(1, binder_size(binder, namings[naming].class_token, 2, MAX_STORED_SIDE) / HEAD_WIDTH),
        width = heads * HEAD_WIDTH;
    int side = MAX(1, (int)sqrt(binder_likely_size(binder, namings[naming].table, 1, MAX_STORED_SIDE) - 1));
    *dino = (Dinov2){naming, {width, heads, .epsilon = 1e-6f, .activation = ACTIVATION_GELU}, .table_side = side};
    dino->class_token = binder_claim(binder, namings[naming].class_token, "", NULL, SHAPE(width));
    dino->table = binder_claim(binder, namings[naming].table, "", NULL, SHAPE(1, 1 + side * side, width));
    binder_skip(binder, namings[naming].mask_token);
    binder->group = &dino->group;
    bind_conv(binder, &dino->patches, namings[naming].patches, SHAPE(width, 3, PATCH, PATCH));
    bind_affine(binder, &dino->norm, namings[naming].norm, width);
    bind_layers(binder, dino, prefix);
}

void dinov2_clear(Dinov2 *dino)
{
    for (int i = 0; i < dino->layer_count; i++)
        weight_group_clear(&dino->layers[i].group);
    weight_group_clear(&dino->group);
    g_clear_pointer(&dino->layers, g_free);
}

/* On the host, whatever the device. Free its data. */
static Vector read_vector(Exec *exec, const StoredTensor *tensor)
{
    void *data = exec_ok(exec) ? g_try_malloc(tensor->size) : NULL;
    Vector vector = {.data = data};
    plain_encoding(tensor, &vector.encoding);
    if (data)
        stored_read(tensor, 0, data, tensor->size, &exec->error);
    else if (!exec->error)
        fail(&exec->error, NVFP4_ERROR_OUT_OF_MEMORY, "There is no memory to read %s. Close other programs.",
             tensor->name);
    return vector;
}

static void add_row(float *out, float share, const Vector *table, int64_t row, int64_t width)
{
    for (int64_t i = 0; i < width; i++)
        out[i] += share * plain_value(table->data, table->encoding, row * width + i);
}

static void stretch_table(float *out, const Dinov2 *dino, const Vector *table, PatchGrid grid)
{
    int64_t side = dino->table_side, width = dino->shape.width;
    double stretch = grid.rows == side && grid.columns == side ? 0 : namings[dino->naming].stretch;
    for (int64_t patch = 0; patch < grid.rows * grid.columns; patch++, out += width) {
        CubicTaps down = cubic_taps(patch / grid.columns, (double)side / ((double)grid.rows + stretch), side);
        CubicTaps across = cubic_taps(patch % grid.columns, (double)side / ((double)grid.columns + stretch), side);
        for (int y = 0; y < CUBIC_TAPS; y++)
            for (int x = 0; x < CUBIC_TAPS; x++)
                add_row(out, down.shares[y] * across.shares[x], table, 1 + down.places[y] * side + across.places[x],
                        width);
    }
}

Tensor dinov2_positions(Exec *exec, const Dinov2 *dino, PatchGrid grid)
{
    int64_t width = dino->shape.width;
    Tensor positions = exec_tensor(exec, TYPE_F32, SHAPE(1 + grid.rows * grid.columns, width));
    if (!exec_running(exec))
        return positions;
    Vector class_token = read_vector(exec, dino->class_token), table = read_vector(exec, dino->table);
    float *values = exec_write(exec, positions);
    if (values) {
        memset(values, 0, tensor_count(positions) * sizeof(float));
        add_row(values, 1, &class_token, 0, width);
        add_row(values, 1, &table, 0, width);
        stretch_table(values + width, dino, &table, grid);
        exec_write_done(exec, positions);
    }
    g_free((void *)class_token.data);
    g_free((void *)table.data);
    return positions;
}

Tensor dinov2_embed(Exec *exec, Dinov2 *dino, Tensor patches, Tensor positions)
{
    int64_t count = patches.shape[0];
    Tensor x = exec_activations(exec, positions.rank, positions.shape);
    exec_copy(exec, tensor_slice(x, 0, 0, 1), tensor_slice(positions, 0, 0, 1));
    exec_use_weights(exec, &dino->group);
    RUN(exec, linear, patches,
        .projections = {
            {&dino->patches, tensor_slice(x, 0, 1, count), .residual = tensor_slice(positions, 0, 1, count)}});
    exec_leave_weights(exec, &dino->group, WEIGHTS_NEEDED_AGAIN);
    return x;
}

Tensor dinov2_advance(Exec *exec, Dinov2 *dino, Tensor x, int first, int end)
{
    for (int i = first; i < end && exec_ok(exec); i++)
        vit_update(exec, &dino->shape, &dino->layers[i], x, x.shape[0], WEIGHTS_NEEDED_AGAIN);
    exec_use_weights(exec, &dino->group);
    Tensor features = layer_normalized(exec, &dino->norm, dino->shape.epsilon, x);
    exec_leave_weights(exec, &dino->group, WEIGHTS_NEEDED_AGAIN);
    return features;
}
