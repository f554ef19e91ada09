#include "text/rope.h"

#include <math.h>

enum { CHUNK_ROWS = 4096 }; /* between checks for a cancel */

static Axis axis_of(const RopeShape *shape, int pair)
{
    if (shape->even_axes)
        return AXIS_COUNT - shape->even_axes + pair / (shape->pairs / shape->even_axes);
    Axis axis = pair % AXIS_COUNT;
    return pair / AXIS_COUNT < shape->sections[axis] ? axis : AXIS_TIME;
}

static float frequency_of(const RopeShape *shape, int pair)
{
    int count = shape->pairs / MAX(shape->even_axes, 1);
    float frequency = 1 / (float)pow((double)(float)shape->theta, (double)((float)(pair % count) / (float)count));
    const RopeScaling *scaling = &shape->scaling;
    if (scaling->factor == 0)
        return frequency;
    double turns = scaling->context * frequency / (2 * G_PI);
    double kept = CLAMP((turns - scaling->least_turns) / (scaling->most_turns - scaling->least_turns), 0, 1);
    return (float)(frequency * (kept + (1 - kept) / scaling->factor));
}

/* Positions pass 15000, where one bit of an angle is a milliradian. So each value is rounded to F32 just where the
 * reference rounds it. */
static void fill_rows(float *out, const RopeShape *shape, int64_t first, int64_t count, PositionFunc locate,
                      const void *data)
{
    int pairs = shape->pairs;
    for (int pair = 0; pair < pairs; pair++) {
        float frequency = frequency_of(shape, pair);
        Axis axis = axis_of(shape, pair);
        for (int64_t i = 0; i < count; i++) {
            float row = (float)(first + i), position[AXIS_COUNT] = {row, row, row};
            if (locate)
                locate(data, first + i, position);
            float angle = position[axis] * frequency;
            out[2 * i * pairs + pair] = cosf(angle);
            out[(2 * i + 1) * pairs + pair] = sinf(angle);
        }
    }
}

Rope rope_new(Exec *exec, const RopeShape *shape, int64_t rows, PositionFunc locate, const void *data)
{
    Tensor both = exec_tensor(exec, TYPE_F32, SHAPE(rows, 2 * (int64_t)shape->pairs));
    for (int64_t first = 0; first < rows; first += CHUNK_ROWS) {
        Tensor chunk = tensor_slice(both, 0, first, MIN(CHUNK_ROWS, rows - first));
        float *values = exec_write(exec, chunk);
        if (!values)
            break;
        fill_rows(values, shape, first, chunk.shape[0], locate, data);
        exec_write_done(exec, chunk);
    }
    return (Rope){tensor_slice(both, 1, 0, shape->pairs), tensor_slice(both, 1, shape->pairs, shape->pairs)};
}

Rope rope_slice(Rope rope, int64_t first, int64_t count)
{
    return rope.cos.rank ? (Rope){tensor_slice(rope.cos, 0, first, count), tensor_slice(rope.sin, 0, first, count)}
                         : rope;
}
