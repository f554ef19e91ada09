/* Both ways of putting a convolution together, with the reference in the place of the library. */
#include "support.h"
#include "tests.h"

enum { CHANNELS = 11, PADDED_CHANNELS = 16, OUTPUTS = 10, PADDED_OUTPUTS = 16, VARIANTS = 4 };

static const double TOLERANCE = 2e-5;

static ConvOp new_conv(int variant, Weight *weight)
{
    static const ConvOp shapes[VARIANTS] = {
        {.taps = {3, 3, 3}, .stride = {1, 1, 1}, .padding = {1, 1}},
        {.taps = {2, 3, 1}, .stride = {1, 1, 1}, .padding = {1, 0}, .upsample = true},
        {.taps = {3, 2, 3}, .stride = {2, 1, 2}},
        {.taps = {1, 2, 1}, .stride = {1, 1, 1}, .padding = {1, 0}, .transposed = {4, -3}},
    };
    ConvOp op = shapes[variant];
    int zoom = op.upsample ? 2 : 1;
    op.in = random_tensor(variant % 2 ? TYPE_F32 : TYPE_BF16, 1, SHAPE(3, 2, 4, CHANNELS));
    if (op.taps[0] > 1)
        op.history = random_tensor(TYPE_BF16, 1, SHAPE(variant ? 1 : 2, 2, 4, CHANNELS));
    op.out = random_tensor(variant == 2 ? TYPE_F32 : TYPE_BF16, 1,
                           SHAPE(divide_up(3, op.stride[0]), 2 * zoom, 4 * zoom / op.stride[2], OUTPUTS));
    *weight = op.transposed.step ? random_weight(ENCODING_BF16, CHANNELS, OUTPUTS * 6L)
                                 : random_weight(variant, OUTPUTS, CHANNELS * op.taps[0] * op.taps[1] * op.taps[2]);
    if (variant == 2)
        op.gain = random_tensor(TYPE_F32, 1, SHAPE(1, OUTPUTS));
    if (variant != 1) {
        weight->bias = random_vector(variant % 3, OUTPUTS);
        op.residual = op.out;
    }
    op.weight = weight;
    return op;
}

static Tensor expected_of(ConvOp op)
{
    op.out = expected_like(op.out);
    reference_conv(&op);
    return op.out;
}

static double dot(Tensor a, Tensor b) /* of [taps, channels] */
{
    double sum = 0;
    for (int64_t tap = 0; tap < a.shape[0]; tap++)
        for (int64_t c = 0; c < a.shape[1]; c++)
            sum += (double)load(&a, tap * a.stride[0] + c) * load(&b, tap * b.stride[0] + c);
    return sum;
}

static void test_patches(void)
{
    enum { TILE = 19 };
    for (int variant = 0; variant < VARIANTS; variant++) {
        Weight weight;
        ConvOp op = new_conv(variant, &weight);
        int64_t taps = (int64_t)op.taps[0] * op.taps[1] * op.taps[2], pixels = tensor_count(op.out) / OUTPUTS;
        Tensor expected = expected_of(op), sums = new_tensor(TYPE_F32, SHAPE(TILE, PADDED_OUTPUTS));
        Tensor filter = new_tensor(TYPE_F32, SHAPE(PADDED_OUTPUTS, taps, PADDED_CHANNELS));
        Tensor patches = new_tensor(op.in.type, SHAPE(TILE, taps, PADDED_CHANNELS));
        LAUNCH(launch_expand_filter(&op, filter, NULL));
        for (int64_t first = 0; first < pixels; first += TILE) {
            LAUNCH(launch_gather_patches(&op, first, patches, NULL));
            for (int i = 0; i < TILE * PADDED_OUTPUTS; i++) {
                int row = i / PADDED_OUTPUTS, output = i % PADDED_OUTPUTS;
                double sum = dot(tensor_at(patches, row), tensor_at(filter, output));
                g_assert_true(sum == 0 || (first + row < pixels && output < OUTPUTS));
                set_value(sums, i, (float)sum);
            }
            LAUNCH(launch_finish_conv(&op, first, tensor_slice(sums, 0, 0, min64(TILE, pixels - first)), NULL));
        }
        assert_close(op.out, expected, TOLERANCE);
    }
}

/* Each row of the output comes from a window of its own, through a convolution that has no padding. */
static void test_windows(void)
{
    for (int variant = 0; variant < VARIANTS; variant++) {
        Weight weight;
        ConvOp op = new_conv(variant, &weight);
        Tensor expected = expected_of(op);
        int64_t frames = (op.out.shape[0] - 1) * op.stride[0] + op.taps[0];
        int64_t width = (op.out.shape[2] - 1) * op.stride[2] + op.taps[2];
        for (int64_t y = 0; y < op.out.shape[1]; y++) {
            Tensor window = new_tensor(op.in.type, SHAPE(frames, op.taps[1], width, PADDED_CHANNELS));
            int64_t origin[] = {1 - op.taps[0], y * op.stride[1] - op.padding[0], -op.padding[1]};
            LAUNCH(launch_gather_window(&op, origin, window, NULL));
            Tensor extra = tensor_slice(window, 3, CHANNELS, PADDED_CHANNELS - CHANNELS);
            for (int64_t i = 0; i < tensor_count(extra); i++)
                g_assert_cmpfloat(value_at(extra, i), ==, 0);

            ConvOp row = op;
            window = tensor_slice(window, 3, 0, CHANNELS);
            row.history = tensor_slice(window, 0, 0, op.taps[0] - 1);
            row.in = tensor_slice(window, 0, op.taps[0] - 1, frames - op.taps[0] + 1);
            row.padding[0] = row.padding[1] = 0;
            row.upsample = false;
            row.out = tensor_slice(op.out, 1, y, 1);
            row.residual = op.residual.rank ? row.out : op.residual;
            reference_conv(&row);
        }
        assert_close(op.out, expected, TOLERANCE);
    }
}

void add_conv_tests(void)
{
    add_test("/conv/patches", test_patches);
    add_test("/conv/windows", test_windows);
}
