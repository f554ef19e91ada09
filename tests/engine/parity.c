#include "parity.h"

#include "formats.h"
#include "runtime/devices.h"

void run_on_device(Program program, void *data)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Request) request = small_request();
    nvfp4_request_set_precision(request, NVFP4_PRECISION_EXACT);
    nvfp4_request_set_threads(request, 2);
    Run run = {.device = device_open(context, request, &error), .request = request, .program = program, .data = data};
    g_assert_no_error(error);
    Plan plan;
    Usage measured;
    if (run_plan(&run, G_MAXUINT64, &plan, NULL, &error))
        run_execute(&run, &plan, &measured, NULL, &error);
    g_assert_no_error(error);
    run.device->close(run.device);
}

Tensor upload(Exec *exec, const void *values, int rank, const int64_t *shape)
{
    Tensor tensor = exec_tensor(exec, TYPE_F32, rank, shape);
    void *memory = exec_write(exec, tensor);
    if (memory) {
        memcpy(memory, values, tensor_count(tensor) * sizeof(float));
        exec_write_done(exec, tensor);
    }
    return tensor;
}

void download(Exec *exec, Tensor tensor, GArray *values)
{
    Tensor copy = exec_tensor(exec, TYPE_F32, tensor.rank, tensor.shape);
    exec_copy(exec, copy, tensor);
    const void *memory = exec_read(exec, copy);
    if (memory) {
        g_array_append_vals(values, memory, tensor_count(copy));
        exec_read_done(exec, copy);
    }
}

double relative_error(const float *got, const void *want, gsize count)
{
    double noise = 0, signal = 0;
    for (gsize i = 0; i < count; i++) {
        double value = plain_value(want, ENCODING_F32, (int64_t)i);
        noise += (got[i] - value) * (got[i] - value);
        signal += value * value;
    }
    return sqrt(noise / signal);
}
