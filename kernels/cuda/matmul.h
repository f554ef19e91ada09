/* Matrix products, by cuBLASLt. */
#pragma once

#include "cuda/backend.h"

/* Sizes that are multiples of these get the tensor cores. cuBLAS before CUDA 13.2 needs the last to be right. */
enum { PLAIN_MULTIPLE = 8, FP4_COLUMN_MULTIPLE = 32, FP4_ROW_MULTIPLE = 128, FP4_OUTPUT_MULTIPLE = 64 };

typedef struct {
    uintptr_t values;
    uintptr_t scales; /* for NVFP4, as in an Fp4Matrix */
} Operand;

/* out = alpha * in weight^T + bias, plus what `out` held if `accumulate`.
 * Every matrix is dense, and every address but the scalars' a multiple of DEVICE_ALIGNMENT. */
typedef struct {
    Encoding encoding; /* of both operands; not F16 */
    Operand in;        /* [rows, columns] */
    Operand weight;    /* [outputs, columns] */
    int64_t columns;
    Tensor out;                      /* [rows, outputs]; F32 if the operands are */
    int64_t used_rows, used_outputs; /* the rest is padding */
    uintptr_t bias;                  /* 0, or [outputs] of the type of `out`; not for NVFP4 */
    float alpha;                     /* but NVFP4 takes the next two, which are addresses */
    uintptr_t device_alpha, device_beta;
    bool accumulate;
    uintptr_t spare; /* for `accumulate`: room for a copy of `out` */
} Matmul;

/* Returns false if the device has a fault, or if cuBLASLt is no good for a product that has NVFP4 operands, a bias or
 * `accumulate`. */
bool cuda_matmul(Cuda *cuda, const Matmul *matmul);

static inline Encoding encoding_of(Type type)
{
    return type == TYPE_F32 ? ENCODING_F32 : ENCODING_BF16;
}
