#include "models/h3/modulation.h"

#include "formats.h"
#include "runtime/layers.h"

enum { MODALITIES = 3, FINAL_VECTORS = 2 };

static const int modalities[H3_ROW_CLASSES] = {[H3_ROW_TEXT] = 1, [H3_ROW_SOUND] = 2, [H3_ROW_GIVEN_SOUND] = 2};

void h3_modulator_bind(Binder *binder, H3Modulator *modulator, const H3Config *config)
{
    const H3Names *names = &h3_names[config->naming];
    int64_t width = config->width;
    *modulator = (H3Modulator){config, .projections = g_new0(H3Projection, config->layers + 1)};
    for (int i = 0; i < config->layers; i++) {
        binder_scope(binder, "%s%s.%d.", config->prefix, names->blocks, i);
        binder->group = &modulator->projections[i].group;
        bind_linear(binder, &modulator->projections[i].weight, "adaln_proj.linear",
                    width * MODALITIES * H3_BLOCK_VECTORS, config->time_width, TRUE);
    }
    H3Projection *final = &modulator->projections[config->layers];
    binder_scope(binder, "%s", config->prefix);
    binder->group = &final->group;
    bind_linear(binder, &final->weight, names->final_modulation, FINAL_VECTORS * width, config->time_width, TRUE);
    if (config->time_table_rows) {
        modulator->time_table =
            binder_claim(binder, H3_TIME_TABLE, "", NULL, SHAPE(config->time_table_rows, config->time_width));
        return;
    }
    binder->group = &modulator->time_group;
    bind_linear(binder, &modulator->time_in, names->time_in, config->time_hidden, config->time_features, TRUE);
    bind_linear(binder, &modulator->time_out, names->time_out, config->time_width, config->time_hidden, TRUE);
}

void h3_modulator_clear(H3Modulator *modulator)
{
    for (int i = 0; i <= modulator->config->layers; i++)
        weight_group_clear(&modulator->projections[i].group);
    weight_group_clear(&modulator->time_group);
    g_free(modulator->projections);
}

/* The model's time runs from noise at 0 to a clean sample at 1. Rows go by step, and then by class. */
static float time_of_row(const H3Schedule *schedule, int64_t classes, int64_t row)
{
    return 1 - h3_sigma(schedule, (H3RowClass)(row % classes), (int)(row / classes));
}

static void embed_times(Exec *exec, H3Modulator *modulator, const H3Schedule *schedule, int classes, Tensor out)
{
    int64_t rows = out.shape[0], width = modulator->config->time_features;
    guint64 mark = exec_mark(exec);
    Tensor waves = exec_tensor(exec, TYPE_F32, SHAPE(rows, width));
    float *values = exec_write(exec, waves);
    if (values) {
        for (int64_t row = 0; row < rows; row++, values += width)
            write_time_waves(values, width, time_of_row(schedule, classes, row));
        exec_write_done(exec, waves);
    }
    exec_use_weights(exec, &modulator->time_group);
    run_small_mlp(exec, &modulator->time_in, ACTIVATION_SILU, &modulator->time_out, waves, out);
    RUN(exec, activate, .in = out, .out = out, ACTIVATION_SILU);
    exec_leave_weights(exec, &modulator->time_group, WEIGHTS_FINISHED);
    exec_release(exec, mark);
}

/* The table's rows are evenly spaced in time, and already activated. */
static void look_up_times(Exec *exec, const StoredTensor *table, const H3Schedule *schedule, int classes, Tensor out)
{
    float *values = exec_write(exec, out);
    if (!values)
        return;
    int64_t last = table->shape[0] - 1, width = out.shape[1];
    gsize row_size = table->size / table->shape[0];
    g_autofree guint8 *pair = g_malloc(2 * row_size);
    Encoding encoding = ENCODING_F32;
    plain_encoding(table, &encoding);
    for (int64_t row = 0; row < out.shape[0]; row++) {
        float place = time_of_row(schedule, classes, row) * (float)last;
        int64_t below = MIN((int64_t)place, last), above = MIN(below + 1, last);
        if (!stored_read(table, below * row_size, pair, row_size, &exec->error) ||
            !stored_read(table, above * row_size, pair + row_size, row_size, &exec->error))
            break;
        for (int64_t i = 0; i < width; i++) {
            float low = plain_value(pair, encoding, i), high = plain_value(pair, encoding, width + i);
            *values++ = low + (place - (float)below) * (high - low);
        }
    }
    exec_write_done(exec, out);
}

/* From times[steps, classes, time_width] to out[steps, classes, vectors * width]. A block's projection gives the
 * vectors of every modality, and each class takes those of its own. */
static void project(Exec *exec, H3Projection *projection, int64_t width, Tensor times, Tensor one, Tensor out,
                    WeightsFuture future)
{
    int64_t steps = times.shape[0], classes = times.shape[1], length = out.shape[2], all = projection->weight.rows;
    guint64 mark = exec_mark(exec);
    Tensor projected = exec_tensor(exec, TYPE_F32, SHAPE(steps * classes, all));
    exec_use_weights(exec, &projection->group);
    RUN(exec, linear, tensor_reshape(times, SHAPE(steps * classes, times.shape[2])),
        .projections = {{&projection->weight, .out = projected}});
    exec_leave_weights(exec, &projection->group, future);
    projected = tensor_reshape(projected, SHAPE(steps, classes, all));
    for (int64_t kind = 0; kind < classes; kind++)
        exec_copy(exec, tensor_slice(out, 1, kind, 1),
                  tensor_slice(tensor_slice(projected, 1, kind, 1), 2, modalities[kind] * length % all, length));
    for (int64_t vector = H3_SCALE; vector < length / width; vector += H3_HALF_VECTORS) {
        Tensor scale = tensor_slice(out, 2, vector * width, width);
        Tensor ones = {one.address, TYPE_F32, 3, {steps, classes, width}, {0}};
        RUN(exec, combine, scale, {{1, scale}, {1, ones}});
    }
    exec_release(exec, mark);
}

/* `progress` is NULL within a step, whose weights will be needed again. */
static void project_all(Exec *exec, H3Modulator *modulator, const H3Modulation *modulation, Tensor times,
                        gint64 *progress)
{
    const H3Config *config = modulator->config;
    WeightsFuture future = progress ? WEIGHTS_FINISHED : WEIGHTS_NEEDED_AGAIN;
    guint64 mark = exec_mark(exec);
    Tensor one = exec_tensor(exec, TYPE_F32, SHAPE(1));
    exec_upload(exec, one, &(float){1});
    for (int i = 0; i < config->layers && exec_ok(exec); i++) {
        Tensor of_block = tensor_move_axis_last(tensor_slice(modulation->blocks, 1, i, 1), 1);
        of_block.rank--;
        project(exec, &modulator->projections[i], config->width, times, one, of_block, future);
        if (progress)
            exec_progress(exec, ++*progress);
    }
    project(exec, &modulator->projections[config->layers], config->width, times, one, modulation->final, future);
    exec_release(exec, mark);
}

H3Modulation h3_modulation_begin(Exec *exec, H3Modulator *modulator, const H3Schedule *schedule, int classes,
                                 gint64 *progress)
{
    const H3Config *config = modulator->config;
    int64_t steps = schedule->steps, held = modulator->time_table ? 1 : steps, width = config->width;
    H3Modulation modulation;
    modulation.times = exec_tensor(exec, TYPE_F32, SHAPE(steps, classes, config->time_width));
    modulation.blocks = exec_tensor(exec, TYPE_F32, SHAPE(held, config->layers, classes, H3_BLOCK_VECTORS * width));
    modulation.final = exec_tensor(exec, TYPE_F32, SHAPE(held, classes, FINAL_VECTORS * width));
    Tensor rows = tensor_reshape(modulation.times, SHAPE(steps * classes, config->time_width));
    if (modulator->time_table) {
        look_up_times(exec, modulator->time_table, schedule, classes, rows);
    } else {
        embed_times(exec, modulator, schedule, classes, rows);
        project_all(exec, modulator, &modulation, modulation.times, progress);
    }
    return modulation;
}

H3Modulation h3_modulation_at(Exec *exec, H3Modulator *modulator, const H3Modulation *modulation, int step)
{
    if (modulator->time_table)
        project_all(exec, modulator, modulation, tensor_slice(modulation->times, 0, step, 1), NULL);
    int held = modulator->time_table ? 0 : step;
    return (H3Modulation){.blocks = tensor_at(modulation->blocks, held), .final = tensor_at(modulation->final, held)};
}
