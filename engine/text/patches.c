#include "text/patches.h"

#include <math.h>

void patches_bind(Binder *binder, PatchEmbedding *embedding, const PatchShape *shape, int width, const char *projection,
                  const char *positions)
{
    Weight *weight = &embedding->projection;
    int64_t size = shape->size;
    embedding->shape = *shape;
    binder->group = &embedding->group;
    if (shape->channels_last)
        bind_linear(binder, weight, projection, width, size * size * 3, TRUE);
    else if (shape->frames == 1)
        bind_conv(binder, weight, projection, SHAPE(width, 3, size, size));
    else
        bind_conv(binder, weight, projection, SHAPE(width, 3, shape->frames, size, size));
    bind_table(binder, &embedding->positions, positions, (int64_t)shape->grid * shape->grid, width);
}

void patches_clear(PatchEmbedding *embedding)
{
    weight_group_clear(&embedding->group);
    g_clear_pointer(&embedding->position_values, g_free);
}

void patch_locate(const PatchShape *shape, const PatchPicture *picture, int64_t index, int *row, int *column)
{
    int side = shape->block, blocks_across = picture->width / shape->size / side;
    int block = (int)(index / side / side), within = (int)index - block * side * side;
    *row = block / blocks_across * side + within / side;
    *column = block % blocks_across * side + within % side;
}

static void read_positions(Exec *exec, PatchEmbedding *embedding)
{
    const Weight *table = &embedding->positions.weight;
    if (embedding->position_values || !exec_running(exec))
        return;
    g_autofree float *values = exec_allocate(exec, table->rows * table->columns * sizeof(float));
    for (int64_t row = 0; row < table->rows && exec_ok(exec); row++)
        table_read_row(&embedding->positions, row, values + row * table->columns, &exec->error);
    if (exec_ok(exec))
        embedding->position_values = g_steal_pointer(&values);
}

/* A triangular filter over one axis of the learned positions. */
typedef struct {
    float centre, reach;
    int first, last;
} Tent;

static Tent tent_at(const PatchShape *shape, int index, int count)
{
    float scale = (float)shape->grid / (float)count;
    Tent tent = {((float)index + 0.5f) * scale - 0.5f, .reach = MAX(scale, 1)};
    if (shape->corners_aligned)
        tent = (Tent){(float)index * (float)(shape->grid - 1) / (float)MAX(count - 1, 1), .reach = 1};
    tent.first = MAX((int)ceilf(tent.centre - tent.reach), 0);
    tent.last = MIN((int)floorf(tent.centre + tent.reach), shape->grid - 1);
    return tent;
}

static float tent_weight(Tent tent, int index)
{
    return 1 - fabsf((float)index - tent.centre) / tent.reach;
}

static void write_position(float *out, const PatchEmbedding *embedding, Tent down, Tent across)
{
    int64_t width = embedding->projection.rows;
    float total = 0;
    memset(out, 0, width * sizeof *out);
    for (int y = down.first; y <= down.last; y++)
        for (int x = across.first; x <= across.last; x++) {
            const float *learned = embedding->position_values + (y * embedding->shape.grid + x) * width;
            float weight = tent_weight(down, y) * tent_weight(across, x);
            total += weight;
            for (int64_t i = 0; i < width; i++)
                out[i] += weight * learned[i];
        }
    for (int64_t i = 0; i < width; i++)
        out[i] /= total;
}

static void write_pixels(float *out, const PatchShape *shape, const PatchPicture *picture, int row, int column)
{
    gsize size = shape->size, per_pixel = shape->channels_last ? 3 : 1;
    for (int channel = 0; channel < 3; channel++)
        for (int frame = 0; frame < shape->frames; frame++) {
            float *value =
                out + (shape->channels_last ? (gsize)channel : (channel * shape->frames + frame) * size * size);
            float mean = 255 * shape->mean[channel], deviation = 255 * shape->deviation[channel];
            for (gsize y = row * size; y < (row + 1) * size; y++) {
                const guint8 *line = picture->frames[frame] + 3 * (y * picture->width + column * size) + channel;
                for (gsize x = 0; x < size; x++, value += per_pixel)
                    *value = ((float)line[3 * x] - mean) / deviation;
            }
        }
}

/* Each row is a patch's pixels and then its position. */
static void write_rows(float *out, const PatchEmbedding *embedding, const PatchPicture *picture, int64_t first,
                       int64_t count)
{
    const PatchShape *shape = &embedding->shape;
    int rows = picture->height / shape->size, columns = picture->width / shape->size;
    int64_t pixels = embedding->projection.columns;
    for (int64_t index = first; index < first + count; index++, out += pixels + embedding->projection.rows) {
        int row = 0, column = 0;
        if (index < (int64_t)rows * columns) {
            patch_locate(shape, picture, index, &row, &column);
            write_pixels(out, shape, picture, row, column);
        } else {
            memset(out, 0, pixels * sizeof *out);
        }
        write_position(out + pixels, embedding, tent_at(shape, row, rows), tent_at(shape, column, columns));
    }
}

void patches_embed(Exec *exec, PatchEmbedding *embedding, const PatchPicture *picture, Tensor out)
{
    int64_t pixels = embedding->projection.columns, width = embedding->projection.rows;
    read_positions(exec, embedding);
    for (int64_t first = 0; first < out.shape[0] && exec_ok(exec); first += exec->device->chunk_rows) {
        guint64 mark = exec_mark(exec);
        int64_t count = MIN(exec->device->chunk_rows, out.shape[0] - first);
        Tensor both = exec_tensor(exec, TYPE_F32, SHAPE(count, pixels + width));
        float *values = exec_write(exec, both);
        if (values) {
            write_rows(values, embedding, picture, first, count);
            exec_write_done(exec, both);
        }
        Tensor in = exec_activations(exec, SHAPE(count, pixels)), chunk = tensor_slice(out, 0, first, count);
        exec_copy(exec, in, tensor_slice(both, 1, 0, pixels));
        exec_copy(exec, chunk, tensor_slice(both, 1, pixels, width));
        RUN(exec, linear, in, {{&embedding->projection, chunk, .residual = chunk}}, QUANTIZE_NONE);
        exec_release(exec, mark);
    }
}
