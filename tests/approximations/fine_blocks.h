/* Sparse attention for a model whose whole clip is a block or two. Each token stands for `spy.token_scale` of a large
 * clip's, so the engine's own mask has blocks of SPARSE_BLOCK / token_scale tokens.
 * A program that uses this is linked with --wrap=radial_skips_any and --wrap=radial_mask. */
#pragma once

#include "runtime/exec.h"

typedef void (*RunOp)(Device *device, const Op *op, uintptr_t workspace);

/* Runs each block of queries densely on the keys that it sees. Returns how many scores a head has. */
double attend_in_fine_blocks(RunOp run, Device *device, const AttentionOp *op);
