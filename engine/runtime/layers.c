#include "runtime/layers.h"

#include <math.h>

enum { MAX_OUTPUTS = 1 << 14 };

Tensor as_rows(Tensor dense)
{
    int64_t rows = 1;
    for (int axis = 0; axis < dense.rank - 1; axis++)
        rows *= dense.shape[axis];
    return tensor_reshape(dense, SHAPE(rows, dense.shape[dense.rank - 1]));
}

Tensor join_heads(Tensor dense)
{
    return tensor_reshape(dense, SHAPE(dense.shape[0], dense.shape[1] * dense.shape[2]));
}

Tensor chunk_of(const Exec *exec, Tensor tensor, int64_t first)
{
    return tensor.rank ? tensor_slice(tensor, 0, first, MIN(exec->device->chunk_rows, tensor.shape[0] - first))
                       : tensor;
}

void exec_upload(Exec *exec, Tensor dense, const void *values)
{
    void *memory = exec_write(exec, dense);
    if (!memory)
        return;
    memcpy(memory, values, tensor_count(dense) * type_size(dense.type));
    exec_write_done(exec, dense);
}

int layer_outputs(Binder *binder, const char *layer)
{
    g_autofree char *name = g_strconcat(layer, ".weight", NULL);
    return binder_likely_size(binder, name, 0, MAX_OUTPUTS);
}

int count_modules(const Checkpoint *checkpoint, const char *scope, const char *list)
{
    g_autofree char *start = g_strconcat(scope, list, ".", NULL);
    guint64 last = 0;
    GHashTableIter iter;
    gpointer name;
    for (g_hash_table_iter_init(&iter, checkpoint->tensors); g_hash_table_iter_next(&iter, &name, NULL);) {
        guint64 index = g_str_has_prefix(name, start) ? g_ascii_strtoull((char *)name + strlen(start), NULL, 10) : 0;
        last = index < MAX_MODULES ? MAX(last, index) : last;
    }
    return (int)last + 1;
}

void bind_affine(Binder *binder, Affine *affine, const char *layer, int64_t width)
{
    binder_vector(binder, &affine->weight, layer, ".weight", width);
    binder_vector(binder, &affine->bias, layer, ".bias", width);
}

Tensor layer_normalized(Exec *exec, const Affine *norm, float epsilon, Tensor x)
{
    Tensor out = exec_tensor(exec, x.type, x.rank, x.shape);
    RUN(exec, norm, x, out, norm->weight, epsilon, .kind = NORM_LAYER, .bias = norm->bias);
    return out;
}

void write_time_waves(float *out, int64_t width, double time)
{
    int64_t half = width / 2;
    for (int64_t i = 0; i < half; i++) {
        double angle = time * pow(10000, -(double)i / (double)half);
        out[i] = (float)cos(angle);
        out[half + i] = (float)sin(angle);
    }
}

void run_small_mlp(Exec *exec, const Weight *first, Activation activation, const Weight *second, Tensor in, Tensor out)
{
    guint64 mark = exec_mark(exec);
    Tensor hidden = exec_tensor(exec, TYPE_F32, SHAPE(in.shape[0], first->rows));
    RUN(exec, linear, in, .projections = {{first, .out = hidden}});
    RUN(exec, activate, .in = hidden, .out = hidden, activation);
    RUN(exec, linear, hidden, .projections = {{second, .out = out}});
    exec_release(exec, mark);
}

void add_scaled_branch(Exec *exec, const Weight *weight, Vector scale, Tensor in, Tensor x)
{
    RowVectors gate = {0};
    if (scale.length) {
        gate.table = exec_tensor(exec, TYPE_F32, SHAPE(1, scale.length));
        RUN(exec, vector, scale, gate.table);
    }
    RUN(exec, linear, in, {{weight, x, x, gate}}, exec->quantize);
}
