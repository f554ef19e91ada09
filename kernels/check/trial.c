#include "check/trial.h"

#include "reference/reference.h"

enum { ROW_PADDING = 8 };

Type trial_type(const Trial *trial)
{
    return trial->device->activation_type;
}

Quantize trial_quantize(const Trial *trial)
{
    return device_quantize(trial->device);
}

void trial_omit_padding(Trial *trial)
{
    trial->dense = true;
}

static uint32_t random_bits(Trial *trial)
{
    trial->random = trial->random * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(trial->random >> 32);
}

/* Of deviation 1, with tails heavy enough to stand for outlier channels. */
static float random_value(Trial *trial)
{
    float uniform = (float)(int32_t)random_bits(trial) * 0x1p-31f;
    return uniform * uniform * uniform * 2.6458f;
}

/* Each operand is followed by a gap, in which an overrun shows. */
static uintptr_t take(Trial *trial, int64_t size)
{
    uintptr_t address = trial->base + trial->size;
    trial->size += round_up(size, DEVICE_ALIGNMENT) + DEVICE_ALIGNMENT;
    return address;
}

static Tensor random_tensor(Trial *trial, Type type, float deviation, int padding, int rank, const int64_t *shape)
{
    int64_t padded[MAX_RANK];
    memcpy(padded, shape, rank * sizeof *shape);
    padded[rank - 1] += trial->dense ? 0 : padding;
    Tensor tensor = tensor_dense(0, type, rank, padded);
    tensor.address = take(trial, tensor_count(tensor) * type_size(type));
    tensor = tensor_slice(tensor, rank - 1, 0, shape[rank - 1]);
    int64_t width = shape[rank - 1], rows = tensor_count(tensor) / width;
    for (int64_t row = 0; trial->filling && type_size(type) > 1 && row < rows; row++)
        for (int64_t i = 0; i < width; i++)
            store(&tensor, row * padded[rank - 1] + i, deviation * random_value(trial));
    return tensor;
}

Tensor trial_input(Trial *trial, Type type, float deviation, int rank, const int64_t *shape)
{
    return random_tensor(trial, type, deviation, ROW_PADDING, rank, shape);
}

Tensor trial_output(Trial *trial, Type type, int rank, const int64_t *shape)
{
    return trial->outputs[trial->output_count++] = random_tensor(trial, type, 1, ROW_PADDING, rank, shape);
}

Tensor trial_dense(Trial *trial, Type type, int rank, const int64_t *shape)
{
    return random_tensor(trial, type, 1, 0, rank, shape);
}

Tensor trial_indices(Trial *trial, int64_t count, int limit)
{
    Tensor tensor = tensor_dense(take(trial, count * 4), TYPE_I32, SHAPE(count));
    for (int64_t i = 0; trial->filling && i < count; i++)
        ((int32_t *)tensor.address)[i] = (int32_t)(random_bits(trial) % limit);
    return tensor;
}

Tensor trial_mask(Trial *trial, int64_t rows, int64_t columns)
{
    Tensor mask = random_tensor(trial, TYPE_U8, 0, ROW_PADDING, SHAPE(rows, columns));
    for (int64_t i = 0; trial->filling && i < rows * columns; i++)
        ((uint8_t *)mask.address)[element_offset(&mask, i)] = (i / columns + 2) % 3 == i % columns % 3;
    return mask;
}

void trial_set(Trial *trial, Tensor tensor, int64_t index, float value)
{
    if (trial->filling)
        store(&tensor, element_offset(&tensor, index), value);
}

void trial_shift(Trial *trial, Tensor tensor, float amount)
{
    for (int64_t i = 0; trial->filling && i < tensor_count(tensor); i++)
        trial_set(trial, tensor, i, load(&tensor, element_offset(&tensor, i)) + amount);
}

/* Truncates, and flushes what would be subnormal. */
static uint16_t f16_from_float(float value)
{
    uint32_t bits = float_bits(value);
    return fabsf(value) < 0x1p-14f ? 0 : (bits >> 16 & 0x8000) | ((bits & 0x7fffffff) - (112u << 23)) >> 13;
}

static const void *random_plain(Trial *trial, Encoding encoding, int64_t count, float mean, float deviation)
{
    void *data = (void *)take(trial, count * (encoding == ENCODING_F32 ? 4 : 2));
    for (int64_t i = 0; trial->filling && i < count; i++) {
        float value = mean + deviation * random_value(trial);
        if (encoding == ENCODING_F32)
            ((float *)data)[i] = value;
        else
            ((uint16_t *)data)[i] = encoding == ENCODING_BF16 ? bf16_from_float(value) : f16_from_float(value);
    }
    return data;
}

Vector trial_vector(Trial *trial, Encoding encoding, int64_t length, float mean)
{
    return (Vector){random_plain(trial, encoding, length, mean, 0.3f), encoding, length};
}

static void fill_nvfp4(Trial *trial, const Weight *weight)
{
    uint8_t *codes = (uint8_t *)weight->data, *scales = (uint8_t *)weight->block_scales;
    for (int64_t row = 0; row < weight->rows; row++)
        for (int64_t column = 0; column < weight_row_length(weight); column += NVFP4_BLOCK, codes += NVFP4_BLOCK / 2) {
            uint32_t kind = random_bits(trial) % 32, bits[] = {random_bits(trial), random_bits(trial)};
            bool tiny_row = row % 11 == 5;
            scales[block_scale_index(weight, row, column)] = tiny_row    ? bits[0] % 12
                                                             : kind == 0 ? 0x7e
                                                             : kind == 1 ? 0
                                                                         : 0x50 + bits[0] % 0x2f;
            if (kind == 2)
                bits[0] = bits[1] = 0;
            if (kind == 3 || kind == 4) /* the largest sums */
                bits[0] = bits[1] = kind == 3 ? 0x77777777 : 0xffffffff;
            memcpy(codes, bits, sizeof bits);
        }
}

/* Every finite code. The first row of integers is all the most negative one, which gives the largest sums. */
static void fill_bytes(Trial *trial, const Weight *weight)
{
    Encoding encoding = weight->encoding;
    int64_t row_size = weight->columns * encoding_bits(encoding) / 8;
    uint8_t *bytes = (uint8_t *)weight->data, non_finite = encoding == ENCODING_E4M3   ? 0x7f
                                                           : encoding == ENCODING_E5M2 ? 0x7c
                                                                                       : 0;
    for (int64_t i = 0; i < weight->rows * row_size; i++) {
        bytes[i] = (uint8_t)random_bits(trial);
        if (non_finite && (bytes[i] & non_finite) == non_finite)
            bytes[i] = 0;
        else if (!non_finite && i < row_size)
            bytes[i] = encoding == ENCODING_INT8 ? 0x80 : 0x88;
    }
}

Weight *trial_weight_like(Trial *trial, Weight form)
{
    Weight *weight = &trial->weights[trial->weight_count++];
    *weight = form;
    int bits = encoding_bits(form.encoding);
    float deviation = 1 / sqrtf((float)form.columns);
    if (bits > 8) {
        weight->data = random_plain(trial, form.encoding, form.rows * form.columns, 0, deviation);
        return weight;
    }
    weight->data = (void *)take(trial, form.rows * weight_row_length(weight) * bits / 8);
    if (form.encoding != ENCODING_NVFP4) {
        TileScales *tiles = &weight->tile_scales;
        int64_t count = tiles->rows ? divide_up(form.rows, tiles->rows) * divide_up(form.columns, tiles->columns) : 0;
        float mean = deviation / (form.encoding == ENCODING_INT4   ? 5.0f
                                  : form.encoding == ENCODING_E5M2 ? 1e4f
                                                                   : 80.0f);
        tiles->values.data = random_plain(trial, tiles->values.encoding, count, mean, 0.3f * mean);
        tiles->values.length = count;
        if (trial->filling)
            fill_bytes(trial, weight);
        return weight;
    }
    weight->block_scales =
        (void *)take(trial, round_up(form.rows, form.swizzled ? SCALE_TILE_ROWS : 1) * weight_scales_per_row(weight));
    weight->global_scale = deviation / 500;
    weight->fp4_activations = true;
    if (trial->filling)
        fill_nvfp4(trial, weight);
    return weight;
}

Weight *trial_weight(Trial *trial, Encoding encoding, int64_t rows, int64_t columns)
{
    return trial_weight_like(trial, (Weight){.encoding = encoding, .rows = rows, .columns = columns});
}
