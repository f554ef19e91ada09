#include "support.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "emulator.h"

typedef enum { LAYOUT_DENSE, LAYOUT_UNALIGNED, LAYOUT_FAR, LAYOUT_FAR_BACKWARDS } Layout;

typedef struct {
    const char *name;
    Layout layout;
    EmulatorOrder order;
} Variant;

static const Variant VARIANTS[] = {
    {"dense-forward", LAYOUT_DENSE, ORDER_FORWARD},
    {"dense-reverse", LAYOUT_DENSE, ORDER_REVERSE},
    {"unaligned-forward", LAYOUT_UNALIGNED, ORDER_FORWARD},
    {"unaligned-reverse", LAYOUT_UNALIGNED, ORDER_REVERSE},
    {"far-forward", LAYOUT_FAR, ORDER_FORWARD},
    {"far-backwards-reverse", LAYOUT_FAR_BACKWARDS, ORDER_REVERSE},
};

typedef struct {
    const Variant *variant;
    void (*test)(void);
} Case;

typedef struct {
    uint8_t *bytes;
    int64_t size;
    bool mapped;
    Tensor padded; /* a tensor with gaps, which must stay as they were */
} Allocation;

static Layout layout;
static GArray *allocations;
static GRand *generator;

static void assert_gaps_untouched(const Allocation *allocation)
{
    const Tensor *tensor = &allocation->padded;
    int64_t size = type_size(tensor->type), width = tensor->shape[tensor->rank - 1];
    for (int64_t i = 0, count = tensor_count(*tensor); i < count; i += width)
        memset((char *)tensor->address + element_offset(tensor, i) * size, 0xff, width * size);
    for (int64_t i = 0; i < allocation->size; i++)
        g_assert_cmphex(allocation->bytes[i], ==, 0xff);
}

static void release(void *data)
{
    Allocation *allocation = data;
    if (allocation->padded.rank)
        assert_gaps_untouched(allocation);
    if (allocation->mapped)
        munmap(allocation->bytes, allocation->size);
    else
        free(allocation->bytes);
}

static void run_case(const void *data)
{
    const Case *test_case = data;
    layout = test_case->variant->layout;
    emulator_set_order(test_case->variant->order);
    generator = g_rand_new_with_seed(1);
    allocations = g_array_new(FALSE, FALSE, sizeof(Allocation));
    g_array_set_clear_func(allocations, release);
    test_case->test();
    g_array_unref(allocations);
    g_rand_free(generator);
}

static void add_case(const char *path, const Variant *variant, void (*test)(void))
{
    g_test_add_data_func_full(path, g_memdup2(&(Case){variant, test}, sizeof(Case)), run_case, g_free);
}

void add_test(const char *path, void (*test)(void))
{
    for (const Variant *variant = VARIANTS; variant < VARIANTS + G_N_ELEMENTS(VARIANTS); variant++) {
        g_autofree char *full_path = g_strconcat(path, "/", variant->name, NULL);
        add_case(full_path, variant, test);
    }
}

void add_single_test(const char *path, void (*test)(void))
{
    add_case(path, &VARIANTS[0], test);
}

void free_allocations(void)
{
    g_array_set_size(allocations, 0);
}

void *new_bytes(int64_t size)
{
    void *bytes;
    g_assert_cmpint(posix_memalign(&bytes, 256, size), ==, 0);
    g_array_append_vals(allocations, &(Allocation){bytes, .size = size}, 1);
    return memset(bytes, 0xff, size);
}

void *new_sparse_bytes(int64_t size)
{
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    g_assert_true(bytes != MAP_FAILED);
    madvise(bytes, size, MADV_NOHUGEPAGE);
    g_array_append_vals(allocations, &(Allocation){bytes, size, .mapped = true}, 1);
    return bytes;
}

/* Starts one element in, and leaves a gap of three after each row. */
static Tensor unaligned_tensor(Type type, int rank, const int64_t *shape)
{
    int64_t padded[MAX_RANK];
    memcpy(padded, shape, rank * sizeof *shape);
    padded[rank - 1] += 3;
    Tensor tensor = tensor_dense(0, type, rank, padded);
    tensor.address = (uintptr_t)new_bytes(tensor_count(tensor) * type_size(type));
    tensor = tensor_slice(tensor, rank - 1, 1, shape[rank - 1]);
    return g_array_index(allocations, Allocation, allocations->len - 1).padded = tensor;
}

static Tensor far_tensor(Tensor tensor)
{
    int64_t rows = tensor.shape[0], row_size = tensor.stride[0] * type_size(tensor.type);
    tensor.stride[0] = round_up((INT64_C(1) << 32) / (rows - 1) + tensor.stride[0], 8);
    tensor.address = (uintptr_t)new_sparse_bytes(rows * tensor.stride[0] * type_size(tensor.type));
    for (int64_t row = 0; row < rows; row++)
        memset((void *)tensor_at(tensor, row).address, 0xff, row_size);
    return layout == LAYOUT_FAR ? tensor : tensor_every(tensor, 0, rows - 1, -1, rows);
}

Tensor new_tensor(Type type, int rank, const int64_t *shape)
{
    Tensor tensor = tensor_dense(0, type, rank, shape);
    if (layout == LAYOUT_UNALIGNED)
        return unaligned_tensor(type, rank, shape);
    if (layout != LAYOUT_DENSE && rank > 1 && shape[0] > 1)
        return far_tensor(tensor);
    tensor.address = (uintptr_t)new_bytes(tensor_count(tensor) * type_size(type));
    return tensor;
}

static float random_value(void)
{
    return (float)(int32_t)g_rand_int(generator) * 0x1p-31f;
}

Tensor random_tensor(Type type, float range, int rank, const int64_t *shape)
{
    Tensor tensor = new_tensor(type, rank, shape);
    int64_t width = shape[rank - 1];
    for (int64_t first = 0, count = tensor_count(tensor); first < count; first += width)
        for (int64_t i = 0, row = element_offset(&tensor, first); i < width; i++)
            store(&tensor, row + i, range * random_value());
    return tensor;
}

Tensor expected_like(Tensor tensor)
{
    return tensor_dense((uintptr_t)new_bytes(tensor_count(tensor) * 4), TYPE_F32, tensor.rank, tensor.shape);
}

/* Of either sign, and from 1/4 to 2. */
static const void *random_plain(Encoding encoding, int64_t count)
{
    void *data = new_bytes(count * (encoding == ENCODING_F32 ? 4 : 2));
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits = g_rand_int(generator), below_one = bits % 3;
        uint32_t f32 = (bits & 0x807fffff) | (127 - below_one) << 23, f16 = (bits & 0x83ff) | (15 - below_one) << 10;
        if (encoding == ENCODING_F32)
            ((uint32_t *)data)[i] = f32;
        else
            ((uint16_t *)data)[i] = (uint16_t)(encoding == ENCODING_BF16 ? f32 >> 16 : f16);
    }
    return data;
}

Vector random_vector(Encoding encoding, int64_t length)
{
    return (Vector){random_plain(encoding, length), encoding, length};
}

RowVectors random_row_vectors(int64_t rows, int64_t width)
{
    int32_t *index = new_bytes(rows * 4);
    for (int64_t row = 0; row < rows; row++)
        index[row] = (int32_t)(2 - row % 3);
    return (RowVectors){random_tensor(TYPE_F32, 1, SHAPE(3, width)),
                        tensor_dense((uintptr_t)index, TYPE_I32, SHAPE(rows))};
}

Weight random_weight(Encoding encoding, int64_t rows, int64_t columns)
{
    Weight weight = {.encoding = encoding, .rows = rows, .columns = columns, .global_scale = 1};
    if (encoding != ENCODING_NVFP4) {
        weight.data = random_plain(encoding, rows * columns);
        return weight;
    }
    uint8_t *codes = new_bytes(rows * columns / 2), *scales = new_bytes(rows * columns / NVFP4_BLOCK);
    for (int64_t i = 0; i < rows * columns / 2; i++)
        codes[i] = (uint8_t)g_rand_int(generator);
    for (int64_t i = 0; i < rows * columns / NVFP4_BLOCK; i++)
        scales[i] = (uint8_t)(i % 0x7f); /* from zero through the subnormals to 448 */
    weight.data = codes;
    weight.block_scales = scales;
    return weight;
}

float value_at(Tensor tensor, int64_t index)
{
    return load(&tensor, element_offset(&tensor, index));
}

void set_value(Tensor tensor, int64_t index, float value)
{
    store(&tensor, element_offset(&tensor, index), value);
}

static void assert_within(Tensor got, Tensor expected, double absolute, double relative)
{
    int64_t width = got.shape[got.rank - 1];
    for (int64_t first = 0, count = tensor_count(got); first < count; first += width) {
        int64_t got_row = element_offset(&got, first), expected_row = element_offset(&expected, first);
        for (int64_t i = 0; i < width; i++) {
            double a = load(&got, got_row + i * got.stride[got.rank - 1]), b = load(&expected, expected_row + i);
            if (!(fabs(a - b) <= absolute + relative * fabs(b)))
                g_error("Wrong value %.9g for %.9g, in row %" G_GINT64_FORMAT " at %" G_GINT64_FORMAT
                        " of %" G_GINT64_FORMAT,
                        a, b, first / width, i, width);
        }
    }
}

void assert_close(Tensor got, Tensor expected, double tolerance)
{
    assert_within(got, expected, tolerance, got.type == TYPE_BF16 ? 0x1p-8 : 0);
}

void assert_identical(Tensor got, Tensor expected)
{
    assert_within(got, expected, 0, 0);
}

bool all_finite(Tensor tensor)
{
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++)
        if (!isfinite(value_at(tensor, i)))
            return false;
    return true;
}
