/* Operands for the launchers, in host memory. They last until the test ends. */
#pragma once

#include <glib.h>

#include "cuda/launch.h"
#include "reference/reference.h"

#define LAUNCH(call) g_assert_cmpint(call, ==, cudaSuccess)

/* Runs the test in both warp orders, and with its tensors dense, unaligned, spread over more than 2^32 elements, and
 * spread backwards. Afterwards, nothing but their elements may have been written. */
void add_test(const char *path, void (*test)(void));
/* Only dense, in one order. */
void add_single_test(const char *path, void (*test)(void));

/* Exactly that large, 256-byte aligned and full of 0xff, which is NaN in every format. */
void *new_bytes(int64_t size);
/* Zeros, which take no memory until they are touched. */
void *new_sparse_bytes(int64_t size);
/* Before the test ends, where far tensors would fill the address space. */
void free_allocations(void);

/* Full of NaN. */
Tensor new_tensor(Type type, int rank, const int64_t *shape);
/* Uniform in [-range, range]. */
Tensor random_tensor(Type type, float range, int rank, const int64_t *shape);
/* Dense F32, for the reference to write. */
Tensor expected_like(Tensor tensor);
Vector random_vector(Encoding encoding, int64_t length);
RowVectors random_row_vectors(int64_t rows, int64_t width);
Weight random_weight(Encoding encoding, int64_t rows, int64_t columns);

/* Indices are in row-major order. */
float value_at(Tensor tensor, int64_t index);
void set_value(Tensor tensor, int64_t index, float value);

/* Each element is within `tolerance`, besides the rounding to its type. */
void assert_close(Tensor got, Tensor expected, double tolerance);
void assert_identical(Tensor got, Tensor expected);
bool all_finite(Tensor tensor);
