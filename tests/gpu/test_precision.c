/* Whole models with FP4 activations and with precision=fast, against the reference and the CPU. */
#include "emulated.h"
#include "parity.h"
#include "reference/reference.h"

/* One rounding that goes the other way moves an FP4 value by a whole step, so whole models drift apart. Instead each
 * linear of a model is repeated by the reference, on a copy of the GPU's memory. */
static struct {
    Device gpu; /* as it was */
    Tensor memory;
    int fp4_layers;
} shadow;

static uintptr_t note_allocation(Device *device, size_t size)
{
    shadow.memory = tensor_dense(shadow.gpu.allocate(device, size), TYPE_U8, SHAPE((int64_t)size));
    return shadow.memory.address;
}

static void *copy_memory(Device *device)
{
    void *copy = g_memdup2(device->map(device, shadow.memory, false), shadow.memory.shape[0]);
    device->unmap(device, shadow.memory, false);
    return copy;
}

static char *in_copy(const void *copy, const void *address)
{
    return address ? (char *)copy + ((uintptr_t)address - shadow.memory.address) : NULL;
}

static Tensor tensor_in_copy(const void *copy, Tensor tensor)
{
    tensor.address = (uintptr_t)in_copy(copy, (void *)tensor.address);
    return tensor;
}

static float *values_of(Tensor tensor)
{
    float *values = g_new(float, tensor_count(tensor));
    reference_combine(&(CombineOp){tensor_dense((uintptr_t)values, TYPE_F32, 2, tensor.shape), {{1, tensor}}});
    return values;
}

static void run_with_shadow(Device *device, const Op *op, uintptr_t workspace)
{
    gboolean repeat = op->kind == OP_LINEAR && op->linear.quantize >= QUANTIZE_FP4;
    g_autofree void *before = repeat ? copy_memory(device) : NULL;
    shadow.gpu.run(device, op, workspace);
    g_autofree void *after = repeat ? copy_memory(device) : NULL;
    for (int i = 0; repeat && i < projection_count(&op->linear); i++) {
        const Projection *p = &op->linear.projections[i];
        Weight weight = *p->weight;
        weight.data = in_copy(before, weight.data);
        weight.block_scales = in_copy(before, weight.block_scales);
        weight.input_scale.data = in_copy(before, weight.input_scale.data);
        weight.bias.data = in_copy(before, weight.bias.data);
        const Projection twin = {&weight, tensor_in_copy(before, p->out),
                                 .residual = tensor_in_copy(before, p->residual)};
        reference_linear(&(LinearOp){tensor_in_copy(before, op->linear.in), {twin}, op->linear.quantize});
        g_autofree float *want = values_of(twin.out), *got = values_of(tensor_in_copy(after, p->out));
        g_assert_cmpfloat(relative_error(got, want, tensor_count(p->out)), <, 0.006);
        shadow.fp4_layers += quantize_for(&op->linear, &weight) == QUANTIZE_FP4;
    }
}

static Device *open_with_shadow(Fixture *f)
{
    Device *device = device_open_unchecked(f->context, f->request, NULL);
    g_assert_nonnull(device);
    shadow.gpu = *device;
    shadow.fp4_layers = 0;
    device->allocate = note_allocation;
    device->run = run_with_shadow;
    return device;
}

static void test_w4a4_model(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    nvfp4_request_set_steps(f->request, 0);
    nvfp4_request_set_frames(f->request, 1);
    Device *device = open_with_shadow(f);

    nvfp4_request_set_precision(f->request, NVFP4_PRECISION_EXACT);
    g_assert_true(run_on(f, COSMOS3 "/distilled", device, NULL));
    nvfp4_request_set_precision(f->request, NVFP4_PRECISION_AUTO);
    nvfp4_request_set_steps(f->request, 1);
    g_assert_true(run_on(f, COSMOS3 "/nano", device, NULL)); /* its weights are for BF16 inputs */
    g_assert_false(device->paths_taken & PATH_FP4);

    nvfp4_request_set_steps(f->request, 0);
    g_assert_true(run_on(f, COSMOS3 "/distilled", device, NULL));
    g_assert_true(device->paths_taken & PATH_FP4);
    g_assert_cmpint(shadow.fp4_layers, >, 50);
    device->close(device);
}

/* The weights are for BF16 inputs, so only the option brings FP4. */
static void test_fp4_steps(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    nvfp4_request_set_steps(f->request, 3);
    nvfp4_request_set_frames(f->request, 1);
    nvfp4_request_set_guidance(f->request, 1);
    Device *device = open_with_shadow(f);

    f->request->approximations.fp4_steps = FP4_STEPS_INNER;
    g_assert_true(run_on(f, COSMOS3 "/nano", device, NULL));
    g_assert_true(device->paths_taken & PATH_FP4);
    int in_one_step = shadow.fp4_layers;
    g_assert_cmpint(in_one_step, >, 0);

    shadow.fp4_layers = 0;
    f->request->approximations.fp4_steps = FP4_STEPS_ALL;
    g_assert_true(run_on(f, COSMOS3 "/nano", device, NULL));
    g_assert_cmpint(shadow.fp4_layers, ==, (gint64)3 * in_one_step);
    device->close(device);
}

static GBytes *run_as(Fixture *f, const char *device, Nvfp4Precision precision, const char *options)
{
    nvfp4_request_set_device(f->request, device);
    nvfp4_request_set_precision(f->request, precision);
    nvfp4_request_set_options(f->request, options);
    return run_job(f, COSMOS3 "/edge");
}

/* The threshold is far from any step's change, so that rounding cannot decide which steps are reused. */
static void test_fast(Fixture *f, gconstpointer disabled_paths)
{
    const double least_db = 32; /* as for precision=auto, which also rounds to 8 bits */
    g_setenv("NVFP4_CUDA_DISABLE", disabled_paths, TRUE);
    skip_self_check(f, 0);
    nvfp4_request_set_steps(f->request, 4);
    nvfp4_request_set_shift(f->request, 3);
    nvfp4_request_set_guidance(f->request, 4);
    g_autoptr(GBytes) want = run_as(f, "cpu", NVFP4_PRECISION_EXACT, "step-reuse=1");
    g_autoptr(GBytes) unreused = run_as(f, "cpu", NVFP4_PRECISION_EXACT, "");
    g_assert_cmpfloat(psnr(unreused, want), <, least_db);

    g_string_truncate(f->notices, 0);
    g_autoptr(GBytes) got = run_as(f, "cuda", NVFP4_PRECISION_FAST, "step-reuse=1");
    g_test_message("%.1f dB, and %.1f dB without reuse", psnr(got, want), psnr(unreused, want));
    g_assert_cmpfloat(psnr(got, want), >=, least_db);
    g_autoptr(GBytes) in_bf16 = run_as(f, "cuda", NVFP4_PRECISION_AUTO, "step-reuse=1");
    g_assert_false(g_bytes_equal(got, in_bf16));
    g_assert_null(strstr(f->notices->str, "warning")); /* of a fallback, which would hide a wrong kernel */
}

int main(int argc, char **argv)
{
    emulated_test_init(&argc, &argv);
    add_test("/w4a4-model", NULL, test_w4a4_model);
    add_test("/fp4-steps", NULL, test_fp4_steps);
    add_test("/fast/fp8", "", test_fast);
    add_test("/fast/int8", "fp8-attention", test_fast);
    return g_test_run();
}
