#include "models/cosmos25/pass.h"

#include <math.h>

#include "formats.h"

/* F32 [positions, 2 * pairs]: cosines, then sines. */
static Tensor axis_table(Exec *exec, const Cosmos25Config *config, Axis axis, int64_t positions, int pairs)
{
    Tensor table = exec_tensor(exec, TYPE_F32, SHAPE(positions, 2 * (int64_t)pairs));
    float *out = exec_write(exec, table);
    if (!out)
        return table;
    double theta = 10000 * pow(config->rope_ratios[axis], pairs / (pairs - 1.0));
    for (int pair = 0; pair < pairs; pair++) {
        float exponent = (float)pair / (float)pairs;
        if (config->dialect == DIALECT_NVIDIA) /* which keeps these among its weights */
            exponent = round_to_bf16(exponent);
        float frequency = 1 / (float)pow(theta, exponent);
        for (int64_t i = 0; i < positions; i++) {
            out[2 * i * pairs + pair] = cosf((float)i * frequency);
            out[(2 * i + 1) * pairs + pair] = sinf((float)i * frequency);
        }
    }
    exec_write_done(exec, table);
    return table;
}

/* Reads table[positions, width] as [frames, rows, columns, width], with the positions along one of those. */
static Tensor spread(Tensor table, Axis axis, Tensor like)
{
    Tensor view = like;
    view.address = table.address;
    view.type = table.type;
    for (Axis other = 0; other < AXIS_COUNT; other++)
        view.stride[other] = other == axis ? table.stride[0] : 0;
    view.stride[AXIS_COUNT] = 1;
    return view;
}

static Rope place_tokens(Exec *exec, const Cosmos25Config *config, const Cosmos25Pass *pass)
{
    int pairs = config->head_width / 2, space_pairs = config->head_width / 6;
    const int sections[AXIS_COUNT] = {pairs - 2 * space_pairs, space_pairs, space_pairs};
    Tensor both = exec_tensor(exec, TYPE_F32, SHAPE(cosmos25_pass_tokens(pass), config->head_width));
    Tensor grid =
        tensor_reshape(both, SHAPE(pass->views * pass->frames, pass->rows, pass->columns, config->head_width));
    guint64 mark = exec_mark(exec);
    int64_t frames = config->parts & HAS_CAMERA ? grid.shape[0] : pass->frames; /* before time starts again */
    for (int axis = 0, first = 0; axis < AXIS_COUNT; first += sections[axis++]) {
        Tensor table = axis_table(exec, config, axis, axis == AXIS_TIME ? frames : grid.shape[axis], sections[axis]);
        for (int64_t i = 0; i < 2 * grid.shape[0] / frames; i++) {
            Tensor out = tensor_slice(grid, 0, i / 2 * frames, frames);
            out = tensor_slice(out, 3, i % 2 * pairs + first, sections[axis]);
            exec_copy(exec, out, spread(tensor_slice(table, 1, i % 2 * sections[axis], sections[axis]), axis, out));
        }
    }
    exec_release(exec, mark);
    return (Rope){tensor_slice(both, 1, 0, pairs), tensor_slice(both, 1, pairs, pairs)};
}

static Tensor number_frames(Exec *exec, const Cosmos25Pass *pass)
{
    Tensor index = exec_tensor(exec, TYPE_I32, SHAPE(cosmos25_pass_tokens(pass)));
    int32_t *out = exec_write(exec, index);
    if (!out)
        return index;
    for (int64_t token = 0; token < index.shape[0]; token++)
        out[token] = (int32_t)(token / (pass->rows * pass->columns));
    exec_write_done(exec, index);
    return index;
}

static Tensor mark_clean_frames(Exec *exec, const Cosmos25Pass *pass, int64_t channels)
{
    Tensor constants = exec_tensor(exec, TYPE_F32, SHAPE(pass->views * pass->frames, channels));
    float *out = exec_write(exec, constants);
    if (!out)
        return constants;
    for (int64_t i = 0; i < tensor_count(constants); i++)
        out[i] = i % channels == 0 && i / channels % pass->frames < pass->clean_frames;
    exec_write_done(exec, constants);
    return constants;
}

Cosmos25Pass cosmos25_pass_begin(Exec *exec, const Cosmos25Config *config, Tensor latents, int views,
                                 int64_t clean_frames)
{
    Cosmos25Pass pass = {views, latents.shape[0] / views, latents.shape[1] / COSMOS25_PATCH,
                         latents.shape[2] / COSMOS25_PATCH, .clean_frames = clean_frames};
    pass.frame_of_token = number_frames(exec, &pass);
    pass.rope = place_tokens(exec, config, &pass);
    pass.constants = mark_clean_frames(exec, &pass, 2 + config->view_channels);
    pass.time = exec_tensor(exec, TYPE_F32, SHAPE(latents.shape[0], config->width));
    pass.offset = exec_tensor(exec, TYPE_F32, SHAPE(latents.shape[0], 3 * (int64_t)config->width));
    return pass;
}

void cosmos25_pass_name_views(Exec *exec, const Cosmos25Pass *pass, const float *codes, const int *numbers)
{
    int64_t frames = pass->constants.shape[0], channels = pass->constants.shape[1] - 2;
    guint64 mark = exec_mark(exec);
    Tensor names = exec_tensor(exec, TYPE_F32, SHAPE(frames, channels));
    float *out = exec_write(exec, names);
    if (out) {
        for (int64_t frame = 0; frame < frames; frame++)
            memcpy(out + frame * channels, codes + numbers[frame / pass->frames] * channels, channels * sizeof *out);
        exec_write_done(exec, names);
    }
    exec_copy(exec, tensor_slice(pass->constants, 1, 2, channels), names);
    exec_release(exec, mark);
}

enum { AREA = COSMOS25_PATCH * COSMOS25_PATCH };

/* The latents at one place in each patch. */
static Tensor points_at(const Cosmos25Pass *pass, Tensor latents, int place)
{
    latents = tensor_every(latents, 1, place / COSMOS25_PATCH, COSMOS25_PATCH, pass->rows);
    return tensor_every(latents, 2, place % COSMOS25_PATCH, COSMOS25_PATCH, pass->columns);
}

static Tensor as_grid(const Cosmos25Pass *pass, Tensor patches)
{
    return tensor_reshape(patches, SHAPE(pass->views * pass->frames, pass->rows, pass->columns, patches.shape[1]));
}

void cosmos25_embed_patches(Exec *exec, const Cosmos25Pass *pass, const Weight *weight, Tensor latents, Tensor x)
{
    guint64 mark = exec_mark(exec);
    Tensor patches = exec_activations(exec, SHAPE(x.shape[0], weight->columns)); /* as (channel, row, column) */
    int64_t constants = pass->constants.shape[1], first_constant = weight->columns - constants * AREA;
    if (first_constant > latents.shape[3] * AREA)
        RUN(exec, combine, .out = patches);
    for (int place = 0; place < AREA; place++) {
        exec_copy(exec, tensor_every(as_grid(pass, patches), 3, place, AREA, latents.shape[3]),
                  points_at(pass, latents, place));
        Tensor slots = tensor_every(as_grid(pass, patches), 3, first_constant + place, AREA, constants);
        exec_copy(exec, slots, spread(pass->constants, AXIS_TIME, slots));
    }
    RUN(exec, linear, patches, .projections = {{weight, .out = x}});
    exec_release(exec, mark);
}

void cosmos25_unpack_patches(Exec *exec, const Cosmos25Pass *pass, Tensor patches, Tensor latents)
{
    for (int place = 0; place < AREA; place++)
        exec_copy(exec, points_at(pass, latents, place),
                  tensor_slice(as_grid(pass, patches), 3, place * latents.shape[3], latents.shape[3]));
}
