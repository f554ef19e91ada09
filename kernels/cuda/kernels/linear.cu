/* What comes before and after a matrix product in BF16 or F32. */
#include <cuda_fp8.h>

#include "cuda/kernels/grid.cuh"

/* Without the global scale. `index` is a multiple of PACK. */
DEVICE Pack load_nvfp4(const Weight &weight, int64_t index)
{
    constexpr uint32_t DOUBLED_MAGNITUDES = 0xc8643210; /* a nibble for each code */
    uint32_t codes = read_global<uint32_t>((uintptr_t)weight.data + index / 2);
    uint8_t scale = read_global<uint8_t>((uintptr_t)weight.block_scales + index / NVFP4_BLOCK);
    float half_scale = 0.5f * __half2float(__nv_cvt_fp8_to_halfraw(scale, __NV_E4M3));
    Pack pack;
    UNROLL
    for (int i = 0; i < PACK; i++, codes >>= 4) {
        int doubled = DOUBLED_MAGNITUDES >> (codes & 7) * 4 & 15;
        pack.at[i] = (float)(codes & 8 ? -doubled : doubled) * half_scale;
    }
    return pack;
}

static __global__ void expand_weight(IN_PLACE Weight weight, IN_PLACE Tensor out)
{
    auto [row, column] = place_of_pack(out.shape[1]);
    if (row >= out.shape[0])
        return;
    Pack values = pack_of(0);
    if (row < weight.rows && column < weight.columns) {
        int64_t index = row * weight.columns + column;
        values = weight.encoding == ENCODING_NVFP4
                     ? load_nvfp4(weight, index)
                     : load_plain((uintptr_t)weight.data, weight.encoding, index, weight.columns - column);
    }
    store_at(out, row, column, values);
}

cudaError_t launch_expand_weight(const Weight *weight, Tensor out, cudaStream_t stream)
{
    return launch(expand_weight, grid_of_packs(out.shape[0], out.shape[1]), stream, *weight, out);
}

static __global__ void prepare_input(IN_PLACE Tensor in, IN_PLACE Vector input_scale, IN_PLACE Tensor out)
{
    auto [row, column] = place_of_pack(out.shape[1]);
    if (row >= out.shape[0])
        return;
    Pack values = row < in.shape[0] ? load_at(in, row, column) * load_at(input_scale, column, 1) : pack_of(0);
    store_at(out, row, column, values);
}

cudaError_t launch_prepare_input(Tensor in, Vector input_scale, Tensor out, cudaStream_t stream)
{
    return launch(prepare_input, grid_of_packs(out.shape[0], out.shape[1]), stream, in, input_scale, out);
}

static __global__ void finish_projection(IN_PLACE Projection projection, IN_PLACE Vector bias, IN_PLACE Tensor sums)
{
    auto [row, column] = place_of_pack(projection.out.shape[1]);
    if (row >= projection.out.shape[0])
        return;
    Pack y = (load_at(sums, row, column) + load_at(bias, column, 0)) * load_at(projection.gate, row, column, 1);
    if (projection.residual.rank)
        y = y + load_at(projection.residual, row, column);
    store_at(projection.out, row, column, y);
}

cudaError_t launch_finish_projection(const Projection *projection, Tensor sums, cudaStream_t stream)
{
    const int64_t *shape = projection->out.shape;
    return launch(finish_projection, grid_of_packs(shape[0], shape[1]), stream, *projection, projection->weight->bias,
                  sums);
}
