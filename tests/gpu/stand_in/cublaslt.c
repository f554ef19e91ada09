/* cuBLASLt, for D = alpha A^T B + beta C + bias in column-major order. Its first suggestions are of the kinds that
 * NVIDIA's release notes call wrong, and it does not run those. */
#include <cublasLt.h>
#include <stdlib.h>

#include "formats.h"
#include "internal.h"

enum { ALGORITHM_66_SPLIT_K, ALGORITHM_768_STAGES, FIRST_SOUND_ALGORITHM, ALGORITHM_SPLIT_K, ALGORITHM_COUNT };

typedef struct {
    cudaDataType type;
    int64_t rows, columns, leading;
} Layout;

typedef struct {
    cublasComputeType_t compute;
    int32_t transpose_a, transpose_b, pointer_mode, a_scale_mode, b_scale_mode;
    uint32_t epilogue;
    const void *bias;
    const uint8_t *a_scales, *b_scales;
} Operation;

typedef struct {
    uint64_t workspace;
    uint32_t reductions;
} Preference;

typedef struct {
    Operation operation;
    Layout a, b, d;
    const void *a_values, *b_values, *c_values;
    void *d_values;
    const float *alpha, *beta;
    float host_alpha, host_beta;
    bool wrong;
} Product;

static cublasStatus_t status_of(Mishap mishap)
{
    return loss                         ? CUBLAS_STATUS_EXECUTION_FAILED
           : mishap == MISHAP_REFUSAL   ? CUBLAS_STATUS_NOT_SUPPORTED
           : mishap == MISHAP_NO_MEMORY ? CUBLAS_STATUS_ALLOC_FAILED
                                        : CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t create(const char *name, void *handle, const void *contents, size_t size)
{
    ENTER;
    cublasStatus_t status = status_of(mishap_of(name, NULL));
    if (status == CUBLAS_STATUS_SUCCESS)
        *(void **)handle = memcpy(new_object(size), contents, size);
    return status;
}

static cublasStatus_t destroy(void *object)
{
    ENTER;
    free_object(object);
    return CUBLAS_STATUS_SUCCESS;
}

size_t cublasLtGetVersion(void)
{
    return 130100;
}

size_t cublasLtGetCudartVersion(void)
{
    return 13000;
}

const char *cublasLtGetStatusName(cublasStatus_t status)
{
    return status == CUBLAS_STATUS_ALLOC_FAILED    ? "CUBLAS_STATUS_ALLOC_FAILED"
           : status == CUBLAS_STATUS_NOT_SUPPORTED ? "CUBLAS_STATUS_NOT_SUPPORTED"
                                                   : "CUBLAS_STATUS_EXECUTION_FAILED";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle)
{
    REQUIRE(current_gpu >= 0);
    return create(__func__, handle, &current_gpu, sizeof current_gpu);
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle)
{
    return destroy(handle);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading)
{
    REQUIRE(rows && columns && leading >= (int64_t)rows && columns <= INT32_MAX && leading <= INT32_MAX);
    return create(__func__, layout, &(Layout){type, (int64_t)rows, (int64_t)columns, leading}, sizeof(Layout));
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout)
{
    return destroy(layout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation, cublasComputeType_t compute,
                                        cudaDataType_t scale_type)
{
    REQUIRE(scale_type == CUDA_R_32F);
    return create(__func__, operation, &(Operation){compute, .epilogue = CUBLASLT_EPILOGUE_DEFAULT}, sizeof(Operation));
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation)
{
    return destroy(operation);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference)
{
    return create(__func__, preference, &(Preference){0}, sizeof(Preference));
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference)
{
    return destroy(preference);
}

#define TAKE(name, member)                                                                                             \
    case name:                                                                                                         \
        REQUIRE(size == sizeof(member));                                                                               \
        memcpy(&(member), value, size);                                                                                \
        return CUBLAS_STATUS_SUCCESS

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t name,
                                              const void *value, size_t size)
{
    Operation *operation = (Operation *)handle;
    switch (name) {
        TAKE(CUBLASLT_MATMUL_DESC_TRANSA, operation->transpose_a);
        TAKE(CUBLASLT_MATMUL_DESC_TRANSB, operation->transpose_b);
        TAKE(CUBLASLT_MATMUL_DESC_POINTER_MODE, operation->pointer_mode);
        TAKE(CUBLASLT_MATMUL_DESC_EPILOGUE, operation->epilogue);
        TAKE(CUBLASLT_MATMUL_DESC_BIAS_POINTER, operation->bias);
        TAKE(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, operation->a_scale_mode);
        TAKE(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, operation->b_scale_mode);
        TAKE(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, operation->a_scales);
        TAKE(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, operation->b_scales);
    default:
        broken_rule(__func__, "an attribute that it knows");
    }
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t name, const void *value,
                                                    size_t size)
{
    Preference *preference = (Preference *)handle;
    switch (name) {
        TAKE(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, preference->workspace);
        TAKE(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, preference->reductions);
    default:
        broken_rule(__func__, "an attribute that it knows");
    }
}

static bool splits(uint32_t id)
{
    return id == ALGORITHM_66_SPLIT_K || id == ALGORITHM_SPLIT_K;
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t *algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t name, void *value, size_t size,
                                                    size_t *written)
{
    uint32_t id = (uint32_t)algorithm->data[0],
             stages = id == ALGORITHM_768_STAGES ? CUBLASLT_MATMUL_STAGES_768xAUTO : 0;
    uint32_t answer = name == CUBLASLT_ALGO_CONFIG_SPLITK_NUM  ? 1U + splits(id)
                      : name == CUBLASLT_ALGO_CONFIG_STAGES_ID ? stages
                      : id == ALGORITHM_66_SPLIT_K             ? 66
                                                               : id;
    REQUIRE(size == sizeof answer && written);
    memcpy(value, &answer, *written = size);
    return CUBLAS_STATUS_SUCCESS;
}

static int64_t bytes_of(cudaDataType type, int64_t count)
{
    return type == CUDA_R_4F_E2M1 ? count / 2 : type == CUDA_R_16BF ? 2 * count : 4 * count;
}

static const char *kind_of(const Layout *a)
{
    return a->type == CUDA_R_4F_E2M1 ? "nvfp4" : a->type == CUDA_R_16BF ? "bf16" : "f32";
}

/* Returns a digest of all on which an algorithm's fitness depends. */
static uint64_t check_problem(cublasLtHandle_t handle, const Operation *op, const Layout *a, const Layout *b,
                              const Layout *c, const Layout *d)
{
    REQUIRE(*(int *)handle == current_gpu);
    REQUIRE(op->transpose_a == CUBLAS_OP_T && op->transpose_b == CUBLAS_OP_N);
    REQUIRE(c == d && a->type == b->type && a->rows == b->rows && d->rows == a->columns && d->columns == b->columns);
    REQUIRE(d->type == CUDA_R_32F || (d->type == CUDA_R_16BF && a->type != CUDA_R_32F));
    REQUIRE(op->compute == CUBLAS_COMPUTE_32F || (op->compute == CUBLAS_COMPUTE_32F_PEDANTIC && a->type == CUDA_R_32F));
    REQUIRE(op->epilogue == (op->bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT));
    REQUIRE(bytes_of(a->type, a->leading) % 16 == 0 && bytes_of(b->type, b->leading) % 16 == 0 &&
            bytes_of(d->type, d->leading) % 16 == 0);
    if (a->type == CUDA_R_4F_E2M1) {
        REQUIRE(machine.major >= 10 && op->a_scales && op->b_scales && !op->bias);
        REQUIRE(op->a_scale_mode == CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3 && op->b_scale_mode == op->a_scale_mode);
        REQUIRE(a->rows % 32 == 0 && d->rows % 64 == 0);
    } else {
        REQUIRE(!op->a_scales && !op->b_scales && !op->a_scale_mode && !op->b_scale_mode);
    }
    const int64_t traits[] = {a->type, d->type, a->rows, d->rows, d->columns, b->leading, d->leading, op->epilogue};
    uint64_t digest = 0;
    for (size_t i = 0; i < sizeof traits / sizeof *traits; i++)
        digest = digest * 1000003 + traits[i];
    return digest;
}

static bool is_offered(uint32_t id, const Operation *op, const Preference *preference)
{
    unsigned needs = (op->bias ? GAP_BIAS : 0) | (op->compute == CUBLAS_COMPUTE_32F_PEDANTIC ? GAP_PEDANTIC : 0) |
                     (splits(id) ? 0 : GAP_UNSPLIT);
    return !(needs & machine.blas_gaps) &&
           (!splits(id) || preference->reductions & CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int requested,
                                              cublasLtMatmulHeuristicResult_t results[], int *count)
{
    ENTER;
    uint64_t digest = check_problem(handle, (Operation *)operation, (Layout *)a, (Layout *)b, (Layout *)c, (Layout *)d);
    uint64_t workspace = ((Preference *)preference)->workspace;
    *count = 0;
    for (uint32_t id = 0; id < ALGORITHM_COUNT && *count < requested; id++)
        if (is_offered(id, (Operation *)operation, (Preference *)preference))
            results[(*count)++] =
                (cublasLtMatmulHeuristicResult_t){{{id, digest, workspace}}, .workspaceSize = workspace};
    return status_of(mishap_of(__func__, kind_of((Layout *)a)));
}

/* The manual's layout: tiles of 128 by 4, in which the four quarters of the 128 are interleaved. */
static int64_t scale_offset(const Layout *layout, int64_t outer, int64_t block)
{
    int64_t tile = outer / 128 * ((layout->rows + 63) / 64) + block / 4;
    return tile * 512 + outer % 32 * 16 + outer % 128 / 32 * 4 + block % 4;
}

static int64_t scales_size(const Layout *layout)
{
    return (layout->columns + 127) / 128 * ((layout->rows + 63) / 64) * 512;
}

static float *decode(const Layout *layout, const void *values, const uint8_t *scales)
{
    for (int64_t outer = 0; scales && outer < (layout->columns + 127) / 128 * 128; outer++)
        for (int64_t block = 0; block < (layout->rows + 63) / 64 * 4; block++) {
            uint8_t scale = scales[scale_offset(layout, outer, block)];
            REQUIRE(scale == 0 || (outer < layout->columns && block < layout->rows / 16));
        }
    float *floats = malloc(layout->rows * layout->columns * sizeof *floats), *next = floats;
    for (int64_t outer = 0; outer < layout->columns; outer++)
        for (int64_t i = 0, at = outer * layout->leading; i < layout->rows; i++, at++)
            *next++ = scales ? 0.5f * (float)doubled_e2m1(values, at) *
                                   float_from_e4m3(scales[scale_offset(layout, outer, i / 16)] & 0x7f) /* unsigned */
                             : plain_value(values, layout->type == CUDA_R_32F ? ENCODING_F32 : ENCODING_BF16, at);
    return floats;
}

static void multiply(const Product *p)
{
    float *a = decode(&p->a, p->a_values, p->operation.a_scales),
          *b = decode(&p->b, p->b_values, p->operation.b_scales);
    Encoding encoding = p->d.type == CUDA_R_32F ? ENCODING_F32 : ENCODING_BF16;
    for (int64_t column = 0; column < p->d.columns; column++)
        for (int64_t row = 0, at = column * p->d.leading; row < p->d.rows; row++, at++) {
            float value = *p->alpha * dot(a + row * p->a.rows, b + column * p->a.rows, p->a.rows);
            value += *p->beta != 0 ? *p->beta * plain_value(p->c_values, encoding, at) : 0;
            value += p->operation.bias ? plain_value(p->operation.bias, encoding, row) : 0;
            if (p->wrong && row == 0)
                value = spoil(value);
            if (encoding == ENCODING_F32)
                ((float *)p->d_values)[at] = value;
            else
                ((uint16_t *)p->d_values)[at] = bf16_from_float(value);
        }
    free(a);
    free(b);
}

static void run_product(void *product, bool cancelled)
{
    if (!cancelled)
        multiply(product);
    free(product);
}

static int64_t extent(const Layout *layout)
{
    return bytes_of(layout->type, (layout->columns - 1) * layout->leading + layout->rows);
}

/* The heuristic has assumed 256-byte alignment, unless told otherwise. */
static void require_input(const Product *p, const void *address, int64_t size)
{
    const char *first = address, *out = p->d_values;
    REQUIRE(on_device(address, size) && (uintptr_t)address % 256 == 0);
    REQUIRE(first + size <= out || out + extent(&p->d) <= first);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void *alpha,
                              const void *a_values, cublasLtMatrixLayout_t a, const void *b_values,
                              cublasLtMatrixLayout_t b, const void *beta, const void *c_values,
                              cublasLtMatrixLayout_t c, void *d_values, cublasLtMatrixLayout_t d,
                              const cublasLtMatmulAlgo_t *algorithm, void *workspace, size_t workspace_size,
                              cudaStream_t stream)
{
    ENTER;
    const Operation *op = (Operation *)operation;
    REQUIRE(algorithm->data[1] == check_problem(handle, op, (Layout *)a, (Layout *)b, (Layout *)c, (Layout *)d));
    REQUIRE(algorithm->data[0] >= FIRST_SOUND_ALGORITHM && algorithm->data[2] <= workspace_size);
    Product product = {*op,      *(Layout *)a, *(Layout *)b, *(Layout *)d, a_values,
                       b_values, c_values,     d_values,     alpha,        .beta = beta};
    REQUIRE(c_values == d_values && on_device(d_values, extent(&product.d)) && (uintptr_t)d_values % 256 == 0);
    require_input(&product, a_values, extent(&product.a));
    require_input(&product, b_values, extent(&product.b));
    require_input(&product, workspace, (int64_t)workspace_size);
    if (op->a_scales) {
        require_input(&product, op->a_scales, scales_size(&product.a));
        require_input(&product, op->b_scales, scales_size(&product.b));
    }
    if (op->bias)
        require_input(&product, op->bias, bytes_of(product.d.type, product.d.rows));
    bool device_scalars = op->pointer_mode == CUBLASLT_POINTER_MODE_DEVICE;
    REQUIRE(on_device(alpha, sizeof(float)) == device_scalars && on_device(beta, sizeof(float)) == device_scalars);

    Mishap mishap = mishap_of(__func__, kind_of(&product.a));
    if (status_of(mishap) != CUBLAS_STATUS_SUCCESS)
        return status_of(mishap);
    Product *later = memcpy(malloc(sizeof product), &product, sizeof product);
    later->wrong = mishap == MISHAP_WRONG;
    if (!device_scalars) {
        later->alpha = memcpy(&later->host_alpha, alpha, sizeof(float));
        later->beta = memcpy(&later->host_beta, beta, sizeof(float));
    }
    enqueue(stream, run_product, later, mishap);
    return CUBLAS_STATUS_SUCCESS;
}
