/* The instructions that a warp executes together, from the PTX manual. tests/gpu/kernels/test_emulator.cpp holds them
 * to CuTe's layouts. */
#include "intrinsics.hpp"

/* For those that touch only the emulator's own operands, and take most of its time. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))

struct Shuffle {
    uint32_t own;
    int distance;
    uint32_t result;
};

UNCHECKED static void execute_shuffle(void *const operands[WARP])
{
    for (int lane = 0; lane < WARP; lane++) {
        auto *shuffle = (Shuffle *)operands[lane];
        shuffle->result = ((const Shuffle *)operands[lane ^ shuffle->distance])->own;
    }
}

uint32_t emulator::shuffle_bits(uint32_t bits, int distance, int line)
{
    if (distance < 0 || distance >= WARP)
        fault("a shuffle over %d lanes", distance);
    Shuffle shuffle = {bits, distance, 0};
    meet_warp(execute_shuffle, &shuffle, line);
    return shuffle.result;
}

struct MatrixLoad {
    uint32_t *out;
    const uint4 *row;
};

template <bool TRANSPOSED> UNCHECKED static void execute_load(void *const operands[WARP])
{
    uint16_t matrices[4][8][8];
    for (int lane = 0; lane < WARP; lane++)
        __builtin_memcpy(matrices[lane / 8][lane % 8], ((const MatrixLoad *)operands[lane])->row, 16);
    for (int lane = 0; lane < WARP; lane++)
        for (int i = 0, r = lane / 4, c = lane % 4 * 2; i < 4; i++) {
            const auto &m = matrices[i];
            ((MatrixLoad *)operands[lane])->out[i] =
                TRANSPOSED ? m[c][r] | (uint32_t)m[c + 1][r] << 16 : m[r][c] | (uint32_t)m[r][c + 1] << 16;
        }
}

void load_matrices(uint32_t (&out)[4], const uint4 *row, int line)
{
    emulator::check_shared(row);
    MatrixLoad load = {out, row};
    emulator::meet_warp(execute_load<false>, &load, line);
}

void load_matrices_transposed(uint32_t (&out)[4], const uint4 *row, int line)
{
    emulator::check_shared(row);
    MatrixLoad load = {out, row};
    emulator::meet_warp(execute_load<true>, &load, line);
}

struct Product {
    float *sums;
    const uint32_t *a;
    uint32_t b[2];
};

UNCHECKED static void execute_product(void *const operands[WARP])
{
    float a[16][16], b[16][8], sums[16][8] = {}; /* [m, k], [k, n], [m, n] */
    for (int lane = 0; lane < WARP; lane++) {
        const auto *product = (const Product *)operands[lane];
        int r = lane / 4, c = lane % 4 * 2;
        for (int i = 0; i < 4; i++) {
            a[r + i % 2 * 8][c + i / 2 * 8] = __builtin_bit_cast(float, product->a[i] << 16);
            a[r + i % 2 * 8][c + i / 2 * 8 + 1] = __builtin_bit_cast(float, product->a[i] & 0xffff0000);
        }
        for (int i = 0; i < 2; i++) {
            b[c + i * 8][r] = __builtin_bit_cast(float, product->b[i] << 16);
            b[c + i * 8 + 1][r] = __builtin_bit_cast(float, product->b[i] & 0xffff0000);
        }
    }
    for (int k = 0; k < 16; k++)
        for (int m = 0; m < 16; m++)
            for (int n = 0; n < 8; n++)
                sums[m][n] += a[m][k] * b[k][n];
    for (int lane = 0; lane < WARP; lane++)
        for (int i = 0; i < 4; i++)
            ((Product *)operands[lane])->sums[i] += sums[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
}

void multiply_add(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1, int line)
{
    Product product = {sums, a, {b0, b1}};
    emulator::meet_warp(execute_product, &product, line);
}
