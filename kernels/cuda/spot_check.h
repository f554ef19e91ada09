/* Computes some results of a finished call again on the host, from the GPU's own inputs, the first and the last of
 * each axis among them. Each of these is a Routine's `measure`. */
#pragma once

#include "cuda/dnn.h"
#include "cuda/matmul.h"

/* Relative errors. Rounding to BF16 gives up to 0.004, and attention rounds twice. TF32 would give 0.0003. */
#define F32_TOLERANCE 1e-4
#define BF16_TOLERANCE 0.006
#define ATTENTION_TOLERANCE 0.02

/* Of a Matmul, a WindowConv and an AttentionOp. */
double spot_check_matmul(Cuda *cuda, const void *arguments);
double spot_check_conv(Cuda *cuda, const void *arguments);
double spot_check_attention(Cuda *cuda, const void *arguments);
