/* Runs a piece of model code on the device under test, beside upstream's values. */
#pragma once

#include "runtime/exec.h"
#include "support.h"

void run_on_device(Program program, void *data);
/* A dense F32 tensor in the arena. */
Tensor upload(Exec *exec, const void *values, int rank, const int64_t *shape);
/* Appends a tensor's values, as floats. Does nothing in a dry run. */
void download(Exec *exec, Tensor tensor, GArray *values);
/* The norm of the difference over the norm of `want`. */
double relative_error(const float *got, const void *want, gsize count);
