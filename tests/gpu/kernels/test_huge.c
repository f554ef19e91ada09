/* Dense operands of more than 2^32 packs, so that threads too are counted past 32 bits. Only the last blocks of each
 * grid run, and the last row must come out as it does alone. */
#include "emulator.h"
#include "support.h"
#include "tests.h"

enum { WIDTH = 256, TAIL_BLOCKS = 2 };

static const int64_t ROWS = (INT64_C(1) << 28) + 128;

static cudaError_t run_tail(EmulatedLaunch *launch, G_GNUC_UNUSED cudaStream_t stream)
{
    emulator_keep_last_blocks(launch, TAIL_BLOCKS);
    emulator_execute(launch);
    return cudaSuccess;
}

static Tensor last_row(Tensor matrix)
{
    return tensor_slice(matrix, 0, matrix.shape[0] - 1, 1);
}

/* Zeros, ending in `row` if there is one. */
static Tensor huge_matrix(const Tensor *row)
{
    Tensor matrix = tensor_dense((uintptr_t)new_sparse_bytes(ROWS * WIDTH * 2), TYPE_BF16, SHAPE(ROWS, WIDTH));
    if (row)
        memcpy((void *)last_row(matrix).address, (void *)row->address, WIDTH * 2);
    return matrix;
}

static void *ending_in(const void *row, int64_t size)
{
    char *bytes = new_sparse_bytes(ROWS * size);
    memcpy(bytes + (ROWS - 1) * size, row, size);
    return bytes;
}

enum { NORM, ACTIVATE, COMBINE, PREPARE, FINISH, WINDOW, EXPAND, OPERATIONS };

static cudaError_t launch_operation(int operation, Tensor in, Weight weight, Tensor out)
{
    switch (operation) {
    case NORM:
        return launch_norm(&(NormOp){in, out, .weight = weight.bias}, NULL);
    case ACTIVATE:
        return launch_activate(&(ActivateOp){in, in, out, ACTIVATION_SILU}, NULL);
    case COMBINE:
        return launch_combine(&(CombineOp){out, {{2, in}}}, NULL);
    case PREPARE:
        return launch_prepare_input(in, weight.bias, out, NULL);
    case FINISH:
        return launch_finish_projection(&(Projection){&weight, out, .residual = in}, in, NULL);
    case WINDOW:
        return launch_gather_window(&(ConvOp){.in = tensor_reshape(in, SHAPE(1, in.shape[0], 1, WIDTH))},
                                    (int64_t[3]){0}, tensor_reshape(out, SHAPE(1, in.shape[0], 1, WIDTH)), NULL);
    default:
        return launch_expand_weight(&weight, out, NULL);
    }
}

static void test_rows(void)
{
    Tensor row = random_tensor(TYPE_BF16, 1, SHAPE(1, WIDTH)), in = huge_matrix(&row);
    Weight weight = random_weight(ENCODING_NVFP4, 1, WIDTH);
    weight.bias = random_vector(ENCODING_F32, WIDTH);
    Weight huge = weight;
    huge.rows = ROWS;
    huge.data = ending_in(weight.data, WIDTH / 2);
    huge.block_scales = ending_in(weight.block_scales, WIDTH / NVFP4_BLOCK);

    emulator_set_hook(run_tail);
    Tensor out = huge_matrix(NULL), expected = new_tensor(TYPE_BF16, 2, row.shape);
    for (int operation = 0; operation < OPERATIONS; operation++) {
        LAUNCH(launch_operation(operation, row, weight, expected));
        LAUNCH(launch_operation(operation, in, huge, out));
        assert_identical(last_row(out), expected);
    }

    int32_t *flag = new_bytes(sizeof *flag);
    set_value(last_row(in), WIDTH - 1, NAN);
    LAUNCH(launch_non_finite(&(NonFiniteOp){in, tensor_dense((uintptr_t)flag, TYPE_I32, SHAPE(1))}, NULL));
    g_assert_cmpint(*flag, ==, 1);
    emulator_set_hook(NULL);
}

/* The matrix is whole tiles, so its last block has the last codes and the last scale. */
static void assert_ends_in(Fp4Matrix matrix, Fp4Block block)
{
    const char *codes = (const char *)matrix.codes + ROWS * WIDTH / 2 - sizeof block.codes;
    g_assert_cmpmem(codes, sizeof block.codes, block.codes, sizeof block.codes);
    g_assert_cmphex(((const uint8_t *)matrix.scales)[fp4_scales_size(ROWS, WIDTH) - 1], ==, block.scale);
}

static Fp4Matrix huge_fp4_matrix(void)
{
    return (Fp4Matrix){(uintptr_t)new_sparse_bytes(ROWS * WIDTH / 2),
                       (uintptr_t)new_sparse_bytes(fp4_scales_size(ROWS, WIDTH)), ROWS, WIDTH, false};
}

static void test_fp4(void)
{
    Tensor row = random_tensor(TYPE_BF16, 1, SHAPE(1, WIDTH));
    float x[NVFP4_BLOCK];
    for (int i = 0; i < NVFP4_BLOCK; i++)
        x[i] = value_at(row, WIDTH - NVFP4_BLOCK + i);
    Fp4Block expected = fp4_quantize_block(x, fp4_global_scale(&row, &(Vector){0}, 0));

    emulator_set_hook(run_tail);
    Fp4Matrix quantized = huge_fp4_matrix(), swizzled = huge_fp4_matrix();
    LAUNCH(launch_quantize_fp4(huge_matrix(&row), (Vector){0}, 0, (float[MAX_PROJECTIONS]){0}, quantized,
                               (uintptr_t)new_bytes(sizeof(Fp4Scalars)), NULL));
    assert_ends_in(quantized, expected);
    Weight weight = {(void *)quantized.codes, ENCODING_NVFP4, ROWS, WIDTH, .block_scales = (void *)quantized.scales};
    LAUNCH(launch_swizzle_weight(&weight, swizzled, NULL));
    assert_ends_in(swizzled, expected);
    emulator_set_hook(NULL);
}

void add_huge_tests(void)
{
    add_single_test("/huge/rows", test_rows);
    add_single_test("/huge/fp4", test_fp4);
}
