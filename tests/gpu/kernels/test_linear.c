/* The steps around a matrix product, most of which must be exact. */
#include "../../fixtures/cute/layouts.h"
#include "support.h"
#include "tests.h"

/* The size for which CuTe's scale layout is recorded. */
enum { ROWS = CUTE_SCALE_ROWS, BLOCKS = CUTE_SCALE_BLOCKS, COLUMNS = BLOCKS * NVFP4_BLOCK };

static const float WEIGHT_SCALES[MAX_PROJECTIONS] = {1, 0.3f, 7e-4f};

static void test_expand_weight(void)
{
    for (Encoding encoding = ENCODING_F32; encoding <= ENCODING_NVFP4; encoding++)
        for (int variant = 0; variant < 4; variant++) {
            Weight weight = random_weight(encoding, 43, encoding == ENCODING_NVFP4 ? 48 : 45);
            int64_t padding = variant / 2 * 11, rows = weight.rows + padding, columns = weight.columns + padding;
            Tensor out = new_tensor(variant % 2, SHAPE(rows, columns));
            Tensor expected = new_tensor(encoding == ENCODING_NVFP4 ? TYPE_F32 : out.type, 2, out.shape);
            for (int64_t r = 0; r < rows; r++)
                for (int64_t c = 0; c < columns; c++)
                    set_value(expected, r * columns + c,
                              r < weight.rows && c < weight.columns ? weight_value(&weight, r, c) : 0);
            weight.global_scale = 0.1f; /* left out */
            LAUNCH(launch_expand_weight(&weight, out, NULL));
            assert_identical(out, expected);
        }
}

static void test_prepare_input(void)
{
    for (int variant = 0; variant < 4; variant++) {
        Tensor in = random_tensor(variant % 2, 1, SHAPE(7, 21));
        Tensor out = new_tensor(variant / 2, SHAPE(9, 32)), expected = new_tensor(out.type, 2, out.shape);
        Vector scale = variant < 3 ? random_vector(variant, 21) : (Vector){0};
        for (int r = 0; r < 9; r++)
            for (int c = 0; c < 32; c++)
                set_value(expected, r * 32 + c,
                          r < 7 && c < 21 ? value_at(in, r * 21 + c) * vector_value(&scale, c, 1) : 0);
        LAUNCH(launch_prepare_input(in, scale, out, NULL));
        assert_identical(out, expected);
    }
}

static void test_finish_projection(void)
{
    for (int variant = 0; variant < 4; variant++) {
        Weight weight = {.bias = variant < 3 ? random_vector(variant, 21) : (Vector){0}};
        Projection p = {&weight, .out = random_tensor(variant % 2, 1, SHAPE(7, 21))};
        Tensor sums = variant ? random_tensor(variant / 2, 1, SHAPE(8, 24)) : p.out, expected = expected_like(p.out);
        if (variant)
            p.residual = variant == 1 ? tensor_every(random_tensor(TYPE_F32, 1, SHAPE(1, 21)), 0, 0, 0, 7) : p.out;
        if (variant >= 2)
            p.gate = random_row_vectors(7, 21);
        for (int r = 0; r < 7; r++)
            for (int c = 0; c < 21; c++) {
                const float *gate = row_vector(&p.gate, r);
                float y = value_at(sums, r * sums.shape[1] + c) + vector_value(&weight.bias, c, 0);
                set_value(expected, r * 21 + c,
                          y * (gate ? gate[c] : 1) + (variant ? value_at(p.residual, r * 21 + c) : 0));
            }
        LAUNCH(launch_finish_projection(&p, sums, NULL));
        assert_close(p.out, expected, 1e-6);
    }
}

static Fp4Matrix new_matrix(void)
{
    g_assert_cmpint(fp4_scales_size(ROWS, COLUMNS), ==, CUTE_SCALE_BYTES);
    return (Fp4Matrix){(uintptr_t)new_bytes(ROWS * COLUMNS / 2), (uintptr_t)new_bytes(CUTE_SCALE_BYTES), ROWS, COLUMNS,
                       false};
}

static void assert_holds(Fp4Matrix matrix, Fp4Block blocks[ROWS][BLOCKS])
{
    uint8_t codes[ROWS * BLOCKS][NVFP4_BLOCK / 2], scales[CUTE_SCALE_BYTES] = {0};
    for (int i = 0; i < ROWS * BLOCKS; i++) {
        memcpy(codes[i], blocks[i / BLOCKS][i % BLOCKS].codes, sizeof *codes);
        scales[CUTE_SCALES[i]] = blocks[i / BLOCKS][i % BLOCKS].scale;
    }
    g_assert_cmpmem((void *)matrix.scales, sizeof scales, scales, sizeof scales);
    if (matrix.codes)
        g_assert_cmpmem((void *)matrix.codes, sizeof codes, codes, sizeof codes);
}

static void test_swizzle_weight(void)
{
    for (int padding = 0; padding < 2; padding++) {
        int rows = ROWS - 5 * padding, blocks = BLOCKS - 2 * padding;
        Weight weight = random_weight(ENCODING_NVFP4, rows, blocks * NVFP4_BLOCK);
        Fp4Block expected[ROWS][BLOCKS] = {0};
        for (int i = 0; i < rows * blocks; i++) {
            Fp4Block *block = &expected[i / blocks][i % blocks];
            memcpy(block->codes, (const char *)weight.data + i * sizeof block->codes, sizeof block->codes);
            block->scale = ((const uint8_t *)weight.block_scales)[i];
        }
        Fp4Matrix out = new_matrix();
        if (!padding)
            out.codes = 0;
        LAUNCH(launch_swizzle_weight(&weight, out, NULL));
        assert_holds(out, expected);
    }
}

static void check_quantizer(Tensor in, Vector input_scale)
{
    float global_scale = fp4_global_scale(&in, &input_scale, 0);
    Fp4Block expected[ROWS][BLOCKS] = {0};
    for (int row = 0; row < in.shape[0]; row++)
        for (int first = 0; first < in.shape[1]; first += NVFP4_BLOCK) {
            float x[NVFP4_BLOCK];
            for (int i = 0; i < NVFP4_BLOCK; i++)
                x[i] = load(&in, row * in.stride[0] + first + i) * vector_value(&input_scale, first + i, 1);
            expected[row][first / NVFP4_BLOCK] = fp4_quantize_block(x, global_scale);
        }
    Fp4Matrix out = new_matrix();
    Fp4Scalars *scalars = new_bytes(sizeof *scalars);
    LAUNCH(launch_quantize_fp4(in, input_scale, 0, WEIGHT_SCALES, out, (uintptr_t)scalars, NULL));
    assert_holds(out, expected);
    for (int i = 0; i < MAX_PROJECTIONS; i++)
        g_assert_cmpfloat(scalars->alpha[i].value, ==, global_scale * WEIGHT_SCALES[i]);
    g_assert_cmpfloat(scalars->zero.value, ==, 0);
    g_assert_cmpfloat(scalars->one.value, ==, 1);
}

/* The blocks span so many octaves that scales go from 448 through the subnormals to zero. */
static void test_quantize(void)
{
    for (int padding = 0; padding < 2; padding++) {
        Tensor in = random_tensor(padding, 50, SHAPE(ROWS - 5 * padding, COLUMNS - 32 * padding));
        for (int64_t i = 0; i < tensor_count(in); i++)
            set_value(in, i, ldexpf(value_at(in, i), -(int)(i / NVFP4_BLOCK % 23)));
        check_quantizer(in, padding ? random_vector(ENCODING_BF16, in.shape[1]) : (Vector){0});
    }
}

static void test_quantize_ties(void)
{
    static const float ties[NVFP4_BLOCK] = {6,    0.25f,  0.75f,  1.25f,  1.75f,  2.5f,  3.5f,  5,
                                            -0.f, -0.25f, -0.75f, -1.25f, -1.75f, -2.5f, -3.5f, -5};
    static const uint8_t codes[] = {0x07, 0x22, 0x44, 0x66, 0x88, 0xaa, 0xcc, 0xee};
    Fp4Block block = fp4_quantize_block(ties, 1);
    g_assert_cmpmem(block.codes, sizeof block.codes, codes, sizeof codes);
    g_assert_cmphex(block.scale, ==, 0x38);

    /* The first row makes the global scale 1. Each of the others wants a scale of E4M3, or one halfway to the next. */
    Tensor in = new_tensor(TYPE_F32, SHAPE(0x7f, 2 * NVFP4_BLOCK));
    for (int row = 0; row < 0x7f; row++) {
        float scale = float_from_e4m3(0x7e - row), halfway = (scale + float_from_e4m3(MAX(0x7d - row, 0))) / 2;
        for (int i = 0; i < 2 * NVFP4_BLOCK; i++)
            set_value(in, row * 2 * NVFP4_BLOCK + i, ties[i % NVFP4_BLOCK] * (i < NVFP4_BLOCK ? scale : halfway));
    }
    check_quantizer(in, (Vector){0});
}

static void test_quantize_extremes(void)
{
    static const float ranges[] = {0, 1e-40f, 1e-22f, 3e38f};
    for (size_t i = 0; i < G_N_ELEMENTS(ranges); i++)
        check_quantizer(random_tensor(TYPE_F32, ranges[i], SHAPE(3, 32)), (Vector){0});
}

/* The row is wide enough for a team of several warps. */
static void test_quantize_finds_largest(void)
{
    enum { WIDTH = 4112 };
    static const float values[] = {-2688, NAN, INFINITY, -INFINITY};
    Fp4Matrix out = {(uintptr_t)new_bytes(WIDTH), (uintptr_t)new_bytes(fp4_scales_size(2, WIDTH)), 2, WIDTH, false};
    Fp4Scalars *scalars = new_bytes(sizeof *scalars);
    for (int i = 0; i < 4; i++) {
        Tensor in = random_tensor(TYPE_BF16, 1, SHAPE(2, WIDTH));
        set_value(in, 2 * WIDTH - 1 - (i + 1) % 4 * 1500, values[i]);
        LAUNCH(launch_quantize_fp4(in, (Vector){0}, 0, WEIGHT_SCALES, out, (uintptr_t)scalars, NULL));
        g_assert_true(i ? isnan(scalars->alpha[0].value) : scalars->alpha[0].value == 1);
    }
}

/* The reference itself: an outlier coarsens its own group of rows and no other, and only if the weight asks for FP4. */
static void test_reference_groups(void)
{
    Weight weight = random_weight(ENCODING_NVFP4, 2, NVFP4_BLOCK);
    Tensor in = random_tensor(TYPE_F32, 1, SHAPE(FP4_GROUP_ROWS + 1, NVFP4_BLOCK));
    Tensor out = new_tensor(TYPE_F32, SHAPE(FP4_GROUP_ROWS + 1, 2)), alone = new_tensor(TYPE_F32, SHAPE(1, 2));
    set_value(in, 0, 1e9f);
    for (int declared = 0; declared < 2; declared++) {
        weight.fp4_activations = declared;
        reference_linear(&(LinearOp){in, {{&weight, .out = out}}, QUANTIZE_FP4});
        reference_linear(&(LinearOp){tensor_slice(in, 0, FP4_GROUP_ROWS, 1), {{&weight, .out = alone}}, QUANTIZE_FP4});
        assert_identical(tensor_slice(out, 0, FP4_GROUP_ROWS, 1), alone);
        g_assert_cmpfloat(value_at(alone, 1), !=, 0);
        g_assert_cmpint(value_at(out, 2 * FP4_GROUP_ROWS - 1) == 0, ==, declared);
    }
}

void add_linear_tests(void)
{
    add_test("/linear/expand-weight", test_expand_weight);
    add_test("/linear/prepare-input", test_prepare_input);
    add_test("/linear/finish-projection", test_finish_projection);
    add_single_test("/linear/swizzle-weight", test_swizzle_weight);
    add_test("/linear/quantize/octaves", test_quantize);
    add_single_test("/linear/quantize/ties", test_quantize_ties);
    add_single_test("/linear/quantize/extremes", test_quantize_extremes);
    add_test("/linear/quantize/largest", test_quantize_finds_largest);
    add_single_test("/linear/reference-groups", test_reference_groups);
}
