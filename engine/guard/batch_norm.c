#include "guard/batch_norm.h"

#include "formats.h"
#include "runtime/layers.h"

enum { WEIGHT, BIAS, MEAN, VARIANCE, STATISTICS };
enum { ALIGNMENT = DEVICE_ALIGNMENT / sizeof(float) };

static float *read_floats(Binder *binder, const char *name, const char *suffix, int64_t count)
{
    Encoding encoding;
    const StoredTensor *tensor = binder_claim(binder, name, suffix, NULL, SHAPE(count));
    if (!tensor || !plain_encoding(tensor, &encoding))
        return NULL;
    g_autofree void *bytes = g_malloc(tensor->size);
    if (!stored_read(tensor, 0, bytes, tensor->size, &binder->error))
        return NULL;
    float *values = g_new(float, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = plain_value(bytes, encoding, i);
    return values;
}

BatchNorm bind_batch_norm(Binder *binder, NormTable *table, const char *name, int64_t width)
{
    static const char *const suffixes[STATISTICS] = {".weight", ".bias", ".running_mean", ".running_var"};
    const double epsilon = 1e-5;
    g_autofree char *counter = g_strconcat(name, ".num_batches_tracked", NULL);
    binder_skip(binder, counter);
    if (!table->values)
        table->values = g_array_new(FALSE, TRUE, sizeof(float));
    BatchNorm norm = {table, table->values->len, width};
    int64_t padded = round_up(width, ALIGNMENT);
    g_array_set_size(table->values, norm.first + 2 * padded);

    float *read[STATISTICS], *gains = &g_array_index(table->values, float, norm.first), *shifts = gains + padded;
    gboolean complete = TRUE;
    for (int i = 0; i < STATISTICS; i++)
        complete &= (read[i] = read_floats(binder, name, suffixes[i], width)) != NULL;
    for (int64_t c = 0; complete && c < width; c++) {
        double gain = read[WEIGHT][c] / sqrt(read[VARIANCE][c] + epsilon);
        gains[c] = (float)gain;
        shifts[c] = (float)(read[BIAS][c] - read[MEAN][c] * gain);
    }
    for (int i = 0; i < STATISTICS; i++)
        g_free(read[i]);
    return norm;
}

void norm_table_upload(Exec *exec, NormTable *table)
{
    table->uploaded = exec_tensor(exec, TYPE_F32, SHAPE(1, table->values->len));
    exec_upload(exec, table->uploaded, table->values->data);
}

void norm_table_clear(NormTable *table)
{
    g_clear_pointer(&table->values, g_array_unref);
}

Tensor batch_norm_gain(const BatchNorm *norm)
{
    return tensor_slice(norm->table->uploaded, 1, norm->first, norm->width);
}

Tensor batch_norm_shift(const BatchNorm *norm)
{
    return tensor_slice(norm->table->uploaded, 1, norm->first + round_up(norm->width, ALIGNMENT), norm->width);
}
