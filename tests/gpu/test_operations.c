/* The whole back end against the reference, on each of its paths. */
#include "check/trial.h"
#include "cuda/backend.h"
#include "emulated.h"

/* rows, outputs, columns: two weights in one call, of which only the second is made for FP4 inputs */
static Op build_mixed_linear(Trial *trial, const int *sizes)
{
    trial_omit_padding(trial);
    LinearOp op = {trial_input(trial, TYPE_BF16, 1, SHAPE(sizes[0], sizes[2])), .quantize = trial_quantize(trial)};
    for (int i = 0; i < 2; i++) {
        Weight *weight = trial_weight(trial, ENCODING_NVFP4, sizes[1], sizes[2]);
        weight->fp4_activations = i;
        Tensor out = trial_output(trial, TYPE_BF16, SHAPE(sizes[0], sizes[1]));
        op.projections[i] = (Projection){weight, out, .residual = out};
    }
    return (Op){OP_LINEAR, .linear = op};
}

/* frames, height, width, channels, stride. */
static Op build_large_conv(Trial *trial, const int *sizes)
{
    int stride = sizes[4];
    ConvOp op = {trial_input(trial, TYPE_BF16, 1, 4, (int64_t[]){sizes[0], sizes[1], sizes[2], sizes[3]}),
                 .taps = {2, 3, 1}, .stride = {stride, stride, 1}, .padding = {1, 0}};
    op.out =
        trial_output(trial, TYPE_BF16, SHAPE(divide_up(sizes[0], stride), divide_up(sizes[1], stride), sizes[2], 4));
    op.residual = op.out;
    op.weight = trial_weight(trial, ENCODING_BF16, 4, 6L * sizes[3]);
    return (Op){OP_CONV, .conv = op};
}

/* rows, heads, width: each head is a pixel that attends over time */
static Op build_many_heads(Trial *trial, const int *sizes)
{
    trial_omit_padding(trial);
    const int64_t shape[] = {sizes[0], sizes[1], sizes[2]};
    Tensor queries = trial_input(trial, TYPE_BF16, 1, 3, shape), keys = trial_input(trial, TYPE_BF16, 1, 3, shape);
    Tensor values = trial_input(trial, TYPE_BF16, 1, 3, shape), out = trial_output(trial, TYPE_BF16, 3, shape);
    return (Op){OP_ATTENTION, .attention = {queries, out, .segments = {{keys, values}}}};
}

/* Large enough to go in several parts on a GPU with one multiprocessor. */
static const CheckCase split_cases[] = {
    {"linear/two-groups", build_mixed_linear, {FP4_GROUP_ROWS + 3, 64, 32}},
    {"conv/row-bands", build_large_conv, {1, 131, 300, 1, 1}},
    {"conv/frame-bands", build_large_conv, {21, 9, 400, 1, 2}},
    {0},
};

static Device *open_device(Fixture *f)
{
    g_autoptr(GError) error = NULL;
    Device *device = device_open_unchecked(f->context, f->request, &error);
    g_assert_no_error(error);
    return device;
}

static void assert_passes(Device *device, const CheckCase *check)
{
    Verdict verdict = check_case(device, check, 2);
    if (!verdict.passed)
        g_error("%s: %s (error %g) %s", check->name, verdict.problem, verdict.error, device->fault);
}

static void test_cases(Fixture *f, gconstpointer paths)
{
    Device *device = open_device(f);
    unsigned offered = device->paths &= GPOINTER_TO_UINT(paths);
    for (const CheckCase *check = check_cases; check->name; check++)
        assert_passes(device, check);
    device->paths &= ~PATH_FP8_ATTENTION;
    for (const CheckCase *check = check_cases; device->paths && check->name; check++)
        if (g_str_has_prefix(check->name, "attention/quantized"))
            assert_passes(device, check);
    for (const CheckCase *check = split_cases; check->name; check++)
        assert_passes(device, check);
    g_assert_cmpuint(device->paths_taken, ==, offered);
    g_assert_cmpstr(f->notices->str, ==, "");
    device->close(device);
}

static void test_many_heads(Fixture *f, gconstpointer paths)
{
    Device *device = open_device(f);
    device->paths &= GPOINTER_TO_UINT(paths);
    assert_passes(device, &(CheckCase){"attention/many-heads", build_many_heads, {32, 2051, 8}});
    g_assert_cmpstr(f->notices->str, ==, "");
    device->close(device);
}

static void test_blas_gap(Fixture *f, gconstpointer data)
{
    BlasGap gap = stand_in_machine()->blas_gaps = GPOINTER_TO_UINT(data);
    Device *device = open_device(f);
    for (const CheckCase *check = check_cases; check->name; check++)
        if (g_pattern_match_simple("linear/*-dense", check->name))
            assert_passes(device, check);
    assert_matches_glob(f->notices->str,
                        gap == GAP_BIAS ? "warning: cuBLASLt refused*with a bias*a plain product*" : "");
    device->close(device);
}

static void test_generations(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    for (int major = 8; major <= 12; major++) {
        stand_in_machine()->major = major;
        Device *device = open_device(f);
        g_assert_cmpint(device_quantize(device), ==, major >= 10 ? QUANTIZE_FP4 : QUANTIZE_NONE);
        assert_passes(device, &(CheckCase){"linear/mixed", build_mixed_linear, {5, 24, 48}});
        g_assert_cmpuint(device->paths_taken, ==, major >= 10 ? PATH_FP4 : 0);
        device->close(device);
        restart(f);
    }
}

/* keys, an outlier in each key that the queries do not look at, sparse */
static Op build_quantized_attention(Trial *trial, const int *sizes)
{
    Tensor queries = trial_input(trial, TYPE_BF16, 1, SHAPE(9, 2, 64));
    Tensor keys = trial_input(trial, TYPE_BF16, 1, SHAPE(sizes[0], 1, 64));
    AttentionOp op = {queries, trial_output(trial, TYPE_BF16, 3, queries.shape),
                      .segments = {{keys, trial_input(trial, TYPE_BF16, 1, 3, keys.shape)}}, .quantized = true};
    for (int64_t i = 0; sizes[1] && i < tensor_count(keys); i += 64)
        trial_set(trial, keys, i, (float)(i % 128 ? sizes[1] : -sizes[1]));
    for (int64_t i = 0; sizes[1] && i < tensor_count(queries); i += 64)
        trial_set(trial, queries, i, 0);
    if (sizes[2])
        op.visible = trial_mask(trial, 1, divide_up(sizes[0], SPARSE_BLOCK));
    return (Op){OP_ATTENTION, .attention = op};
}

static const CheckCase quantized_dense = {"attention/quantized", build_quantized_attention, {40}};
static const CheckCase quantized_sparse = {"attention/quantized-sparse", build_quantized_attention, {270, 0, true}};

static void test_8bit_choice(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    static const struct {
        int major, minor;
        bool oldest_kernels, favours_dnn;
        Path path;
    } gpus[] = {
        {8, 6, false, false, PATH_INT8_ATTENTION}, {8, 9, false, false, PATH_FP8_ATTENTION},
        {9, 0, false, true, PATH_INT8_ATTENTION},  {11, 0, true, true, PATH_INT8_ATTENTION},
        {12, 0, false, false, PATH_FP8_ATTENTION}, {12, 0, true, false, PATH_INT8_ATTENTION},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(gpus); i++) {
        stand_in_machine()->major = gpus[i].major;
        stand_in_machine()->minor = gpus[i].minor;
        stand_in_machine()->oldest_kernels = gpus[i].oldest_kernels;
        Device *device = open_device(f);
        assert_passes(device, &quantized_dense);
        g_assert_cmpuint(device->paths_taken, ==,
                         HAS_CUDNN && gpus[i].favours_dnn ? PATH_CUDNN_ATTENTION : gpus[i].path);
        device->paths_taken = 0;
        assert_passes(device, &quantized_sparse);
        g_assert_cmpuint(device->paths_taken, ==, gpus[i].path);
        g_assert_cmpstr(f->notices->str, ==, "");
        device->close(device);
        restart(f);
    }
}

/* The spot check turns down first one path and then the other, and the result is still right. */
static void test_8bit_fallbacks(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    for (int both = 0; both < 2; both++) {
        Device *device = open_device(f);
        stand_in_inject("launch_8bit*", MISHAP_WRONG, 0, 1 + both);
        assert_passes(device, &quantized_sparse);
        g_assert_cmpuint(device->paths_taken, ==, both ? 0 : PATH_INT8_ATTENTION);
        assert_matches_glob(f->notices->str,
                            "warning: The fp8-attention path gave wrong results for sparse*Using another*");
        device->close(device);
        restart(f);
    }
}

/* INT8 moves such keys so far that the result is not the exact one, which is no fault of the kernel. */
static void test_8bit_outliers(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    Device *device = open_device(f);
    device->paths = PATH_INT8_ATTENTION;
    Verdict verdict = check_case(device, &(CheckCase){"attention/outliers", build_quantized_attention, {40, 300}}, 2);
    g_assert_cmpfloat(verdict.error, >, 0.1);
    g_assert_cmpuint(device->paths_taken, ==, PATH_INT8_ATTENTION);
    g_assert_cmpstr(f->notices->str, ==, "");
    device->close(device);
}

/* The wrong result has overwritten the residual, which the next candidate needs. */
static void test_retry_in_place(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    Device *device = open_device(f);
    stand_in_inject("cublasLtMatmul/*", MISHAP_WRONG, 0, 1);
    assert_passes(device, &(CheckCase){"linear/in-place", build_mixed_linear, {5, 64, 32}});
    assert_matches_glob(f->notices->str, "warning: *wrong results*with a residual*");
    device->close(device);
}

/* Each prompt brings new shapes, and a live pipeline runs for days. */
static void test_plans_are_bounded(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    stand_in_machine()->idle = true;
    Device *device = open_device(f);
    uintptr_t memory = device->allocate(device, 1 << 20);
    const Weight weight = {(void *)memory, ENCODING_BF16, 8, .columns = 8};
    long objects = 0;
    for (int rows = 1; rows <= 400; rows++) {
        Op op = {OP_LINEAR,
                 .linear = {tensor_dense(memory, TYPE_BF16, SHAPE(rows, 8)), .projections = {{.weight = &weight}}}};
        op.linear.projections[0].out = tensor_dense(memory + (1 << 16), TYPE_BF16, SHAPE(rows, 8));
        device->run(device, &op, memory + (1 << 17));
        objects = rows == 300 ? stand_in_counts()->objects : objects;
    }
    g_assert_true(device_ok(device, NULL));
    g_assert_cmpint(stand_in_counts()->objects, ==, objects);
    device->free(device, memory, 1 << 20);
    device->close(device);
}

/* This is all that a cancel has to wait for. */
static void test_queue_is_bounded(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    Device *device = open_device(f);
    uintptr_t memory = device->allocate(device, 4);
    for (int i = 0; i < 3 * QUEUE_DEPTH; i++)
        device->run(device, &(Op){OP_COMBINE, .combine.out = tensor_dense(memory, TYPE_F32, SHAPE(1))}, 0);
    g_assert_cmpint(stand_in_counts()->longest_queue, ==, QUEUE_DEPTH);
    device->free(device, memory, 4);
    device->close(device);
}

static void test_large_transfers(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    enum { COUNT = (2 * STAGE_SIZE + 1000) / 4 };
    Device *device = open_device(f);
    Tensor tensor = tensor_dense(device->allocate(device, 4L * COUNT), TYPE_I32, SHAPE(COUNT));
    int32_t *values = device->map(device, tensor, true);
    for (int i = 0; i < COUNT; i++)
        values[i] = i;
    device->unmap(device, tensor, true);
    for (int i = 0; i < COUNT; i += COUNT / 7) {
        Tensor one = tensor_slice(tensor, 0, COUNT - 1 - i, 1);
        g_assert_cmpint(*(int32_t *)device->map(device, one, false), ==, COUNT - 1 - i);
        device->unmap(device, one, false);
    }
    device->free(device, tensor.address, 4L * COUNT);
    device->close(device);
}

int main(int argc, char **argv)
{
    emulated_test_init(&argc, &argv);
    add_test("/cases/fallbacks", GUINT_TO_POINTER(0), test_cases);
    add_test("/cases/libraries", GUINT_TO_POINTER(ALL_PATHS), test_cases);
    add_test("/many-heads/fallback", GUINT_TO_POINTER(0), test_many_heads);
    add_test("/many-heads/library", GUINT_TO_POINTER(ALL_PATHS), test_many_heads);
    add_test("/blas-gap/bias", GUINT_TO_POINTER(GAP_BIAS), test_blas_gap);
    add_test("/blas-gap/pedantic", GUINT_TO_POINTER(GAP_PEDANTIC), test_blas_gap);
    add_test("/blas-gap/unsplit", GUINT_TO_POINTER(GAP_UNSPLIT), test_blas_gap);
    add_test("/generations", NULL, test_generations);
    add_test("/8-bit/choice", NULL, test_8bit_choice);
    add_test("/8-bit/fallbacks", NULL, test_8bit_fallbacks);
    add_test("/8-bit/outliers", NULL, test_8bit_outliers);
    add_test("/retry-in-place", NULL, test_retry_in_place);
    add_test("/bounded/plans", NULL, test_plans_are_bounded);
    add_test("/bounded/queue", NULL, test_queue_is_bounded);
    add_test("/large-transfers", NULL, test_large_transfers);
    return g_test_run();
}
