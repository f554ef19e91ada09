/* cuBLASLt is column-major, so it computes the transpose: out^T = weight in^T. Its A is the weight, transposed, and its
 * B the input. That is also the only arrangement that it takes in NVFP4. */
#include "cuda/matmul.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cuda/choice.h"
#include "cuda/spot_check.h"

enum { MAX_SUGGESTIONS = 16, BAD_SPLITTER = 66 /* the algorithm whose split-K can be wrong */ };

typedef struct {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t weight, in, out;
    cublasLtMatmulPreference_t preference;
    cublasLtMatmulAlgo_t algorithm;
} Plan;

#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        cublasStatus_t tried = (call);                                                                                 \
        if (tried != CUBLAS_STATUS_SUCCESS)                                                                            \
            return tried;                                                                                              \
    } while (0)

#define SET_OPERATION(plan, name, type, value)                                                                         \
    cublasLtMatmulDescSetAttribute((plan)->operation, CUBLASLT_MATMUL_DESC_##name, &(type){value}, sizeof(type))
#define SET_PREFERENCE(plan, name, type, value)                                                                        \
    cublasLtMatmulPreferenceSetAttribute((plan)->preference, CUBLASLT_MATMUL_PREF_##name, &(type){value}, sizeof(type))
#define GET_CONFIG(algorithm, name, variable)                                                                          \
    cublasLtMatmulAlgoConfigGetAttribute(algorithm, CUBLASLT_ALGO_CONFIG_##name, &(variable), sizeof(variable),        \
                                         &(size_t){0})

static cudaDataType_t data_type(Encoding encoding)
{
    return encoding == ENCODING_NVFP4 ? CUDA_R_4F_E2M1 : encoding == ENCODING_F32 ? CUDA_R_32F : CUDA_R_16BF;
}

static const char *encoding_name(Encoding encoding)
{
    return encoding == ENCODING_NVFP4 ? "NVFP4" : encoding == ENCODING_F32 ? "F32" : "BF16";
}

/* The heuristic looks at these too, for their alignment. */
static cublasStatus_t set_pointers(Plan *plan, const Matmul *matmul)
{
    if (matmul->bias)
        TRY(SET_OPERATION(plan, BIAS_POINTER, void *, (void *)matmul->bias));
    if (matmul->encoding == ENCODING_NVFP4) {
        TRY(SET_OPERATION(plan, A_SCALE_POINTER, void *, (void *)matmul->weight.scales));
        TRY(SET_OPERATION(plan, B_SCALE_POINTER, void *, (void *)matmul->in.scales));
    }
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t describe_operands(Plan *plan, const Matmul *matmul)
{
    int64_t rows = matmul->out.shape[0], outputs = matmul->out.shape[1], columns = matmul->columns;
    TRY(cublasLtMatrixLayoutCreate(&plan->weight, data_type(matmul->encoding), columns, outputs, columns));
    TRY(cublasLtMatrixLayoutCreate(&plan->in, data_type(matmul->encoding), columns, rows, columns));
    TRY(cublasLtMatrixLayoutCreate(&plan->out, data_type(encoding_of(matmul->out.type)), outputs, rows, outputs));

    TRY(cublasLtMatmulPreferenceCreate(&plan->preference));
    TRY(SET_PREFERENCE(plan, MAX_WORKSPACE_BYTES, uint64_t, LIBRARY_WORKSPACE_SIZE));
    /* The other schemes round the partial sums of a split-K to the output's type. */
    return SET_PREFERENCE(plan, REDUCTION_SCHEME_MASK, uint32_t, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
}

static cublasStatus_t describe_operation(Plan *plan, const Matmul *matmul, cublasComputeType_t compute)
{
    if (plan->operation)
        cublasLtMatmulDescDestroy(plan->operation);
    plan->operation = NULL;
    TRY(cublasLtMatmulDescCreate(&plan->operation, compute, CUDA_R_32F));
    TRY(SET_OPERATION(plan, TRANSA, int32_t, CUBLAS_OP_T));
    TRY(SET_OPERATION(plan, TRANSB, int32_t, CUBLAS_OP_N));
    if (matmul->bias)
        TRY(SET_OPERATION(plan, EPILOGUE, uint32_t, CUBLASLT_EPILOGUE_BIAS));
    if (matmul->encoding == ENCODING_NVFP4) {
        TRY(SET_OPERATION(plan, A_SCALE_MODE, int32_t, CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3));
        TRY(SET_OPERATION(plan, B_SCALE_MODE, int32_t, CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3));
        TRY(SET_OPERATION(plan, POINTER_MODE, int32_t, CUBLASLT_POINTER_MODE_DEVICE));
    }
    return set_pointers(plan, matmul);
}

/* Names an algorithm, unless it is of a kind that NVIDIA's release notes call wrong (6580689 and CUB-10573). */
static bool is_sound(const cublasLtMatmulHeuristicResult_t *suggestion, char name[NAME_SIZE])
{
    const cublasLtMatmulAlgo_t *algorithm = &suggestion->algo;
    int32_t id = 0, splits = 1;
    uint32_t tile = 0, stages = 0;
    if (suggestion->state != CUBLAS_STATUS_SUCCESS)
        return false;
    /* An algorithm that lacks an attribute leaves its default. */
    GET_CONFIG(algorithm, ID, id);
    GET_CONFIG(algorithm, TILE_ID, tile);
    GET_CONFIG(algorithm, STAGES_ID, stages);
    GET_CONFIG(algorithm, SPLITK_NUM, splits);
    snprintf(name, NAME_SIZE, "algorithm %d, tile %u, stages %u", id, tile, stages);
    return (splits <= 1 || id != BAD_SPLITTER) && stages != CUBLASLT_MATMUL_STAGES_768xAUTO;
}

/* Counts `rank` down by the algorithms that it passes over. */
static cublasStatus_t search(Gpu *gpu, Plan *plan, int *rank, char name[NAME_SIZE])
{
    cublasLtMatmulHeuristicResult_t suggestions[MAX_SUGGESTIONS] = {0};
    int count = 0;
    TRY(cublasLtMatmulAlgoGetHeuristic(gpu->blas, plan->operation, plan->weight, plan->in, plan->out, plan->out,
                                       plan->preference, MAX_SUGGESTIONS, suggestions, &count));
    for (int i = 0; i < count; i++)
        if (is_sound(&suggestions[i], name) && (*rank)-- == 0) {
            plan->algorithm = suggestions[i].algo;
            return CUBLAS_STATUS_SUCCESS;
        }
    return CUBLAS_STATUS_NOT_SUPPORTED;
}

static cublasStatus_t choose(Gpu *gpu, Plan *plan, const Matmul *matmul, int rank, char name[NAME_SIZE])
{
    TRY(describe_operands(plan, matmul));
    /* Only the pedantic type is true F32 whatever the environment says. With the other, the trial catches TF32. */
    if (matmul->encoding == ENCODING_F32) {
        TRY(describe_operation(plan, matmul, CUBLAS_COMPUTE_32F_PEDANTIC));
        cublasStatus_t status = search(gpu, plan, &rank, name);
        if (status != CUBLAS_STATUS_NOT_SUPPORTED)
            return status;
    }
    TRY(describe_operation(plan, matmul, CUBLAS_COMPUTE_32F));
    return search(gpu, plan, &rank, name);
}

static cublasStatus_t multiply(Gpu *gpu, Plan *plan, const Matmul *matmul)
{
    const float host_beta = matmul->accumulate;
    bool on_device = matmul->encoding == ENCODING_NVFP4;
    const void *alpha = on_device ? (const void *)matmul->device_alpha : &matmul->alpha;
    const void *beta = on_device ? (const void *)matmul->device_beta : &host_beta;
    void *out = (void *)matmul->out.address;
    TRY(set_pointers(plan, matmul));
    return cublasLtMatmul(gpu->blas, plan->operation, alpha, (void *)matmul->weight.values, plan->weight,
                          (void *)matmul->in.values, plan->in, beta, out, plan->out, out, plan->out, &plan->algorithm,
                          gpu->workspace, LIBRARY_WORKSPACE_SIZE, gpu->stream);
}

static Outcome outcome_of(cublasStatus_t status, char why[MESSAGE_SIZE])
{
    if (status == CUBLAS_STATUS_SUCCESS)
        return OUTCOME_DONE;
    explain(why, "%s", cublasLtGetStatusName(status));
    return status == CUBLAS_STATUS_ALLOC_FAILED ? OUTCOME_NO_MEMORY : OUTCOME_REFUSED;
}

static Outcome plan_matmul(Gpu *gpu, const void *arguments, int rank, Candidate *candidate, char why[MESSAGE_SIZE])
{
    Plan *plan = candidate->state = calloc(1, sizeof *plan);
    return outcome_of(plan ? choose(gpu, plan, arguments, rank, candidate->name) : CUBLAS_STATUS_ALLOC_FAILED, why);
}

static Outcome execute_matmul(Gpu *gpu, void *state, const void *arguments, char why[MESSAGE_SIZE])
{
    return outcome_of(multiply(gpu, state, arguments), why);
}

static void free_plan(void *state)
{
    Plan *plan = state;
    if (plan->preference)
        cublasLtMatmulPreferenceDestroy(plan->preference);
    if (plan->operation)
        cublasLtMatmulDescDestroy(plan->operation);
    const cublasLtMatrixLayout_t layouts[] = {plan->weight, plan->in, plan->out};
    for (int i = 0; i < 3 && layouts[i]; i++)
        cublasLtMatrixLayoutDestroy(layouts[i]);
    free(plan);
}

#define MATMUL_ROUTINE                                                                                                 \
    .provider = "cuBLASLt", .plan = plan_matmul, .execute = execute_matmul, .free = free_plan,                         \
    .measure = spot_check_matmul

static const Routine routines[] = {
    [ENCODING_F32] = {MATMUL_ROUTINE, .tolerance = F32_TOLERANCE},
    [ENCODING_BF16] = {MATMUL_ROUTINE, .tolerance = BF16_TOLERANCE},
    [ENCODING_NVFP4] = {MATMUL_ROUTINE, .tolerance = BF16_TOLERANCE, .path = PATH_FP4, .fallback = "BF16 arithmetic"},
};

bool cuda_matmul(Cuda *cuda, const Matmul *matmul)
{
    const Tensor *out = &matmul->out;
    Call call = {&routines[matmul->encoding], matmul, .overwritten = out->address, .backup = matmul->spare,
                 .overwritten_size = matmul->accumulate ? tensor_count(*out) * type_size(out->type) : 0};
    if (matmul->encoding != ENCODING_NVFP4 && (matmul->bias || matmul->accumulate))
        call.fallback = "a plain product and a separate sum";
    explain(call.shape, "a product in %s of %" PRId64 " rows, %" PRId64 " columns and %" PRId64 " %s outputs%s%s",
            encoding_name(matmul->encoding), out->shape[0], matmul->columns, out->shape[1],
            encoding_name(encoding_of(out->type)), matmul->bias ? ", with a bias" : "",
            matmul->accumulate ? ", with a residual" : "");
    return run_call(cuda, &call);
}
