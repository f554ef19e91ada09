/* The operands of a block-scaled product. The quantizer does the operations of reference/linear.c in the same order,
 * and none of them is a sum that the compiler could fuse, so the two agree to the bit. */
#include <cuda_fp4.h>
#include <cuda_fp8.h>

#include "cuda/kernels/grid.cuh"
#include "formats.h"

constexpr int PACKS_PER_THREAD = 4;

struct Block {
    uint2 codes;
    uint8_t scale;
};

/* A thread for each scale, the padding's too. */
static Grid grid_of_blocks(const Fp4Matrix &matrix)
{
    return grid_of_threads(fp4_scales_size(matrix.rows, matrix.columns));
}

DEVICE int64_t tiles_across(const Fp4Matrix &matrix)
{
    return (matrix.columns / NVFP4_BLOCK + SCALE_TILE_BLOCKS - 1) / SCALE_TILE_BLOCKS;
}

/* A tile has 512 scales, which is whole blocks of threads, so no thread is spare. */
DEVICE Place place_of_block(const Fp4Matrix &matrix)
{
    static_assert(SCALE_TILE_ROWS * SCALE_TILE_BLOCKS % BLOCK_THREADS == 0);
    int64_t row = thread_index(), block = take_axis(row, tiles_across(matrix) * SCALE_TILE_BLOCKS);
    return {row, block * NVFP4_BLOCK};
}

DEVICE void store_block(const Fp4Matrix &matrix, int64_t row, int64_t column, Block block)
{
    write_global(matrix.scales + swizzled_index(row, column / NVFP4_BLOCK, tiles_across(matrix)), block.scale);
    if (matrix.codes && row < matrix.rows && column < matrix.columns)
        write_global(matrix.codes + (row * matrix.columns + column) / 2, block.codes);
}

static __global__ void swizzle_weight(IN_PLACE Weight weight, IN_PLACE Fp4Matrix out)
{
    auto [row, column] = place_of_block(out);
    Block block = {};
    if (row < weight.rows && column < weight.columns) {
        block.scale = read_global<uint8_t>((uintptr_t)weight.block_scales + block_scale_index(&weight, row, column));
        if (out.codes)
            block.codes = read_global<uint2>((uintptr_t)weight.data + (row * weight_row_length(&weight) + column) / 2);
    }
    store_block(out, row, column, block);
}

cudaError_t launch_swizzle_weight(const Weight *weight, Fp4Matrix out, cudaStream_t stream)
{
    return launch(swizzle_weight, grid_of_blocks(out), stream, *weight, out);
}

struct Quantization {
    Tensor in;
    Vector input_scale;
    float fixed_scale, weight_scales[MAX_PROJECTIONS];
    Fp4Matrix out;
    uintptr_t scalars;
};

DEVICE Pack scaled_input(const Quantization &job, int64_t row, int64_t column)
{
    return load_at(job.in, row, column) * load_at(job.input_scale, column, 1);
}

static __global__ void find_largest(IN_PLACE Quantization job, int team_size)
{
    Team team = join_team(team_size);
    uint32_t largest = 0;
    for (int64_t column = team.first; team.row < job.in.shape[0] && column < job.in.shape[1]; column += team.step)
        largest = largest_magnitude(scaled_input(job, team.row, column), largest);
    largest = reduce_team(team, largest, Largest());
    if (team.first == 0)
        raise_global(job.scalars + offsetof(Fp4Scalars, largest), largest);
}

DEVICE uint32_t e2m1_codes(const Pack &pack)
{
    uint32_t codes = 0;
    UNROLL
    for (int i = 0; i < PACK; i += 2)
        codes |= (uint32_t)__nv_cvt_float2_to_fp4x2({pack.at[i], pack.at[i + 1]}, __NV_E2M1, cudaRoundNearest) << 4 * i;
    return codes;
}

DEVICE Block quantize_block(const Pack &low, const Pack &high, float global_scale)
{
    float largest = __uint_as_float(largest_magnitude(high, largest_magnitude(low, 0)));
    uint8_t scale = __nv_cvt_float_to_fp8(largest / (E2M1_MAX * global_scale), __NV_SATFINITE, __NV_E4M3);
    float factor = scale ? 1 / (__half2float(__nv_cvt_fp8_to_halfraw(scale, __NV_E4M3)) * global_scale) : 0;
    return {{e2m1_codes(low * factor), e2m1_codes(high * factor)}, scale};
}

DEVICE void write_scalars(const Quantization &job, float global_scale)
{
    for (int i = 0; i < MAX_PROJECTIONS; i++)
        write_global(job.scalars + offsetof(Fp4Scalars, alpha) + i * sizeof(Fp4Scalars::alpha[0]),
                     global_scale * job.weight_scales[i]);
    write_global(job.scalars + offsetof(Fp4Scalars, zero), 0.0f);
    write_global(job.scalars + offsetof(Fp4Scalars, one), 1.0f);
}

static __global__ void quantize(IN_PLACE Quantization job)
{
    /* E2M1 has no NaN, so a non-finite input reaches the product through alpha. */
    uint32_t largest = read_global<uint32_t>(job.scalars + offsetof(Fp4Scalars, largest));
    bool finite = largest < INFINITY_BITS;
    float global_scale = finite ? fmaxf(__uint_as_float(largest), FP4_LEAST_RANGE) / (E2M1_MAX * E4M3_MAX) : NAN;
    if (finite && job.fixed_scale)
        global_scale = job.fixed_scale;
    if (thread_index() == 0)
        write_scalars(job, global_scale);

    auto [row, column] = place_of_block(job.out);
    Block block = {};
    if (finite && row < job.in.shape[0] && column < job.in.shape[1])
        block = quantize_block(scaled_input(job, row, column), scaled_input(job, row, column + PACK), global_scale);
    if (job.out.high_nibble_first)
        block.codes = {swap_nibbles(block.codes.x), swap_nibbles(block.codes.y)};
    store_block(job.out, row, column, block);
}

cudaError_t launch_quantize_fp4(Tensor in, Vector input_scale, float fixed_scale,
                                const float weight_scales[MAX_PROJECTIONS], Fp4Matrix out, uintptr_t scalars,
                                cudaStream_t stream)
{
    Quantization job = {in, input_scale, fixed_scale, {}, out, scalars};
    memcpy(job.weight_scales, weight_scales, sizeof job.weight_scales);
    int size = team_size(in.shape[1], PACKS_PER_THREAD);
    if (cudaError_t error = launch(clear<uint32_t>, ONE_WARP, stream, scalars + offsetof(Fp4Scalars, largest)))
        return error;
    if (cudaError_t error = launch(find_largest, grid_of_teams(in.shape[0], size), stream, job, size))
        return error;
    return launch(quantize, grid_of_blocks(out), stream, job);
}
