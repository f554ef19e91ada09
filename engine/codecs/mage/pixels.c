#include "codecs/mage/pixels.h"

#include <math.h>

enum { PIXELS = MAGE_PATCH * MAGE_PATCH, COLOURS = 3, FREQUENCIES = 8, WAVES = FREQUENCIES * FREQUENCIES };
enum { BAND_PATCHES = 128 }; /* at least, in whole rows, which bounds the memory */

void pixel_head_bind(Binder *binder, PixelHead *head, int64_t map_width)
{
    binder_scope(binder, MAGE_DECODER);
    int64_t width = mage_measure(binder, "final_layer.norm.weight");
    bind_pointwise(binder, &head->from_condition, "y_embedder_x", width * PIXELS, map_width);
    bind_linear(binder, &head->from_trunk, "dec_net.cond_embed", PIXELS * width, map_width, TRUE);
    bind_linear(binder, &head->embed, "x_embedder.embedder.0", width, COLOURS + width + WAVES, TRUE);
    bind_linear(binder, &head->in, "dec_net.input_proj", width, width, TRUE);
    bind_vector(binder, &head->norm_out, "final_layer.norm.weight", width);
    bind_linear(binder, &head->out, "final_layer.linear", COLOURS, width, TRUE);
    head->count = count_modules(binder->layouts.checkpoint, binder->scope, "dec_net.res_blocks");
    head->blocks = g_new0(PixelBlock, head->count);
    for (int i = 0; i < head->count; i++) {
        PixelBlock *block = &head->blocks[i];
        binder_scope(binder, MAGE_DECODER "dec_net.res_blocks.%d.", i);
        bind_affine(binder, &block->norm, "in_ln", width);
        bind_linear(binder, &block->modulation, "adaLN_modulation.1", 3 * width, width, TRUE);
        bind_linear(binder, &block->in, "mlp.0", width, width, TRUE);
        bind_linear(binder, &block->out, "mlp.2", width, width, TRUE);
    }
}

void pixel_head_clear(PixelHead *head)
{
    g_free(head->blocks);
}

static double frequency(int index)
{
    return (double)index * FREQUENCIES / (FREQUENCIES - 1);
}

static double wave(int position, int index)
{
    return cos(G_PI * position / (MAGE_PATCH - 1) * frequency(index));
}

/* [patches, PIXELS, columns]: a black pixel, room for its features, and cosines of its place in the patch. */
static Tensor new_inputs(Exec *exec, int64_t patches, int64_t columns)
{
    Tensor inputs = exec_activations(exec, SHAPE(patches, PIXELS, columns));
    Tensor one = exec_tensor(exec, TYPE_F32, SHAPE(1, PIXELS, columns));
    float *values = exec_write(exec, one);
    if (values) {
        memset(values, 0, tensor_count(one) * sizeof(float));
        for (int pixel = 0; pixel < PIXELS; pixel++)
            for (int i = 0; i < WAVES; i++) {
                int across = i / FREQUENCIES, down = i % FREQUENCIES;
                values[(pixel + 1) * columns - WAVES + i] =
                    (float)(wave(pixel % MAGE_PATCH, across) * wave(pixel / MAGE_PATCH, down) /
                            (1 + frequency(across) * frequency(down)));
            }
        exec_write_done(exec, one);
    }
    exec_copy(exec, inputs, tensor_every(one, 0, 0, 0, patches));
    return inputs;
}

static Tensor count_up(Exec *exec, int64_t count)
{
    Tensor numbers = exec_tensor(exec, TYPE_I32, SHAPE(count));
    int32_t *values = exec_write(exec, numbers);
    if (values) {
        for (int32_t i = 0; i < count; i++)
            values[i] = i;
        exec_write_done(exec, numbers);
    }
    return numbers;
}

static void block_update(Exec *exec, const PixelBlock *block, Tensor index, Tensor guide, Tensor x)
{
    guint64 mark = exec_mark(exec);
    int64_t pixels = x.shape[0], width = x.shape[1];
    Tensor modulation = exec_tensor(exec, TYPE_F32, SHAPE(pixels, 3 * width));
    Tensor in = exec_activations(exec, x.rank, x.shape), hidden = exec_activations(exec, x.rank, x.shape);
    RowVectors shift = {tensor_slice(modulation, 1, 0, width), index};
    RowVectors scale = {tensor_slice(modulation, 1, width, width), index};
    RowVectors gate = {tensor_slice(modulation, 1, 2 * width, width), index};
    RUN(exec, linear, guide, .projections = {{&block->modulation, .out = modulation}});
    RUN(exec, norm, x, in, block->norm.weight, MAGE_EPSILON, scale, shift, .kind = NORM_LAYER, .bias = block->norm.bias,
        .scale_offset = 1);
    RUN(exec, linear, in, .projections = {{&block->in, .out = hidden}});
    RUN(exec, activate, .in = hidden, .out = hidden, ACTIVATION_SILU);
    RUN(exec, linear, hidden, .projections = {{&block->out, x, x, gate}});
    exec_release(exec, mark);
}

static Tensor swap_first_axes(Tensor tensor)
{
    return tensor_move_axis_last(tensor_move_axis_last(tensor, 0), 1);
}

static void embed_pixels(Exec *exec, const PixelHead *head, Tensor inputs, Tensor condition, Tensor x)
{
    guint64 mark = exec_mark(exec);
    int64_t patches = condition.shape[0], width = x.shape[1];
    Tensor features = exec_activations(exec, SHAPE(patches, width * PIXELS));
    Tensor embedded = exec_activations(exec, x.rank, x.shape);
    RUN(exec, linear, condition, .projections = {{&head->from_condition, .out = features}});
    exec_copy(exec, tensor_slice(inputs, 2, COLOURS, width), tensor_move_axis_last(tensor_split(features, width), 1));
    RUN(exec, linear, as_rows(inputs), .projections = {{&head->embed, .out = embedded}});
    RUN(exec, linear, embedded, .projections = {{&head->in, .out = x}});
    exec_release(exec, mark);
}

/* `inputs` and `index` are for the largest band. */
static void run_band(Exec *exec, const PixelHead *head, Tensor inputs, Tensor index, Tensor condition, Tensor trunk,
                     Tensor picture)
{
    guint64 mark = exec_mark(exec);
    int64_t rows = trunk.shape[0], columns = trunk.shape[1], patches = rows * columns, width = head->in.rows;
    Tensor x = exec_activations(exec, SHAPE(patches * PIXELS, width)), guide = exec_activations(exec, x.rank, x.shape);
    embed_pixels(exec, head, tensor_slice(inputs, 0, 0, patches), as_rows(condition), x);
    RUN(exec, linear, as_rows(trunk),
        .projections = {{&head->from_trunk, .out = tensor_reshape(guide, SHAPE(patches, PIXELS * width))}});
    RUN(exec, activate, .in = guide, .out = guide, ACTIVATION_SILU);
    for (int i = 0; i < head->count; i++)
        block_update(exec, &head->blocks[i], tensor_slice(index, 0, 0, x.shape[0]), guide, x);

    Tensor colours = exec_tensor(exec, TYPE_F32, SHAPE(x.shape[0], COLOURS));
    RUN(exec, norm, x, x, head->norm_out, .epsilon = MAGE_EPSILON);
    RUN(exec, linear, x, .projections = {{&head->out, .out = colours}});
    Tensor by_patch = tensor_reshape(colours, SHAPE(rows, columns, MAGE_PATCH, MAGE_PATCH * COLOURS));
    Tensor by_line = tensor_reshape(picture, SHAPE(rows, MAGE_PATCH, columns, MAGE_PATCH * COLOURS));
    for (int64_t row = 0; row < rows; row++)
        exec_copy(exec, tensor_at(by_line, row), swap_first_axes(tensor_at(by_patch, row)));
    exec_release(exec, mark);
}

void pixel_head_run(Exec *exec, const PixelHead *head, Tensor condition, Tensor trunk, Tensor picture)
{
    guint64 mark = exec_mark(exec);
    int64_t height = trunk.shape[0], band = MIN(divide_up(BAND_PATCHES, trunk.shape[1]), height);
    Tensor inputs = new_inputs(exec, band * trunk.shape[1], head->embed.columns);
    Tensor index = count_up(exec, band * trunk.shape[1] * PIXELS);
    for (int64_t top = 0; top < height && exec_ok(exec); top += band) {
        int64_t rows = MIN(band, height - top);
        run_band(exec, head, inputs, index, tensor_slice(condition, 0, top, rows), tensor_slice(trunk, 0, top, rows),
                 tensor_slice(picture, 0, top * MAGE_PATCH, rows * MAGE_PATCH));
    }
    exec_release(exec, mark);
}
