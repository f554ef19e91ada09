/* What comes before and after a matrix product in BF16 or F32. */
#include <cuda_fp8.h>

#include "cuda/kernels/grid.cuh"

/* Without the global scale. `column` is a multiple of PACK. */
DEVICE Pack load_nvfp4(const Weight &weight, int64_t row, int64_t column)
{
    constexpr uint32_t DOUBLED_MAGNITUDES = 0xc8643210; /* a nibble for each code */
    uint32_t codes = read_global<uint32_t>((uintptr_t)weight.data + (row * weight_row_length(&weight) + column) / 2);
    if (weight.high_nibble_first)
        codes = swap_nibbles(codes);
    uint8_t scale = read_global<uint8_t>((uintptr_t)weight.block_scales + block_scale_index(&weight, row, column));
    float half_scale = 0.5f * __half2float(__nv_cvt_fp8_to_halfraw(scale, __NV_E4M3));
    Pack pack;
    UNROLL
    for (int i = 0; i < PACK; i++, codes >>= 4) {
        int doubled = DOUBLED_MAGNITUDES >> (codes & 7) * 4 & 15;
        pack.at[i] = column + i < weight.columns ? (float)(codes & 8 ? -doubled : doubled) * half_scale : 0;
    }
    return pack;
}

/* The first `count` bytes of a T, and zeros after them. */
template <class T> DEVICE T load_bytes(uintptr_t address, int64_t count)
{
    if (count >= (int)sizeof(T) && address % sizeof(T) == 0)
        return read_global<T>(address);
    T bytes = 0;
    UNROLL
    for (int i = 0; i < (int)sizeof(T); i++)
        if (i < count)
            bytes |= (T)read_global<uint8_t>(address + i) << 8 * i;
    return bytes;
}

/* FP8 or integers. */
DEVICE Pack load_scaled(const Weight &weight, int64_t row, int64_t column)
{
    Encoding encoding = weight.encoding;
    int64_t index = row * weight_row_length(&weight) + column, count = weight.columns - column;
    uint64_t bits = encoding == ENCODING_INT4 ? load_bytes<uint32_t>((uintptr_t)weight.data + index / 2, count / 2)
                                              : load_bytes<uint64_t>((uintptr_t)weight.data + index, count);
    Pack pack;
    UNROLL
    for (int i = 0; i < PACK; i++) {
        uint8_t byte = (uint8_t)(bits >> 8 * i);
        pack.at[i] = encoding == ENCODING_INT4   ? (float)((int)((bits >> 4 * i & 15) ^ 8) - 8)
                     : encoding == ENCODING_INT8 ? (float)(int8_t)byte
                     : encoding == ENCODING_E4M3 ? __half2float(__nv_cvt_fp8_to_halfraw(byte, __NV_E4M3))
                                                 : __half2float(__nv_cvt_fp8_to_halfraw(byte, __NV_E5M2));
    }
    const Vector &scales = weight.tile_scales.values;
    if (!scales.length)
        return pack;
    return pack * load_plain((uintptr_t)scales.data, scales.encoding, tile_scale_index(&weight, row, column), 1).at[0];
}

/* The values of the columns whose numbers differ from ours in the bits of MASK. The whole warp calls it. */
template <int MASK> DEVICE Pack partners(const Pack &pack)
{
    Pack result;
    UNROLL
    for (int i = 0; i < PACK; i++) {
        float value = pack.at[i ^ MASK % PACK];
        result.at[i] = MASK < PACK ? value : shuffle_xor(value, MASK / PACK);
    }
    return result;
}

/* As hadamard_rotate(). A run of MAX_ROTATION columns is a warp. */
template <int STRIDE = 1> DEVICE Pack rotated(Pack x, int rotation)
{
    if (STRIDE >= rotation)
        return x;
    Pack pairs = x + partners<STRIDE>(x);
    x = (pairs + partners<2 * STRIDE>(pairs)) * 0.5f + partners<3 * STRIDE>(x) * -1.0f;
    if constexpr (4 * STRIDE < MAX_ROTATION)
        return rotated<4 * STRIDE>(x, rotation);
    return x;
}

static __global__ void expand_weight(IN_PLACE Weight weight, IN_PLACE Tensor out)
{
    auto [row, column] = place_of_pack(out.shape[1]);
    Pack values = pack_of(0);
    if (row < weight.rows && column < weight.columns) {
        if (weight.encoding == ENCODING_NVFP4)
            values = load_nvfp4(weight, row, column);
        else if (encoding_bits(weight.encoding) <= 8)
            values = load_scaled(weight, row, column);
        else
            values = load_plain((uintptr_t)weight.data, weight.encoding, row * weight_row_length(&weight) + column,
                                weight.columns - column);
    }
    values = rotated(values, weight.rotation);
    if (row < out.shape[0])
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
