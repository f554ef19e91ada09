/* Typed, strided handles to device memory. Only kernels dereference them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { TYPE_F32, TYPE_BF16, TYPE_I32, TYPE_U8 } Type;

enum { MAX_RANK = 4 };

typedef struct {
    uintptr_t address;
    Type type;
    int rank; /* 0: no tensor */
    int64_t shape[MAX_RANK];
    int64_t stride[MAX_RANK]; /* in elements; may be zero or negative */
} Tensor;

/* Expands to a rank and its sizes, as in tensor_reshape(x, SHAPE(rows, heads, width)). */
#define SHAPE(...) (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), ((const int64_t[]){__VA_ARGS__})

static inline int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t divide_up(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

static inline int64_t round_up(int64_t a, int64_t b)
{
    return divide_up(a, b) * b;
}

static inline int type_size(Type type)
{
    return type == TYPE_U8 ? 1 : type == TYPE_BF16 ? 2 : 4;
}

Tensor tensor_dense(uintptr_t address, Type type, int rank, const int64_t *shape);
int64_t tensor_count(Tensor tensor);

/* Views, which share the memory of their source. */
Tensor tensor_reshape(Tensor dense, int rank, const int64_t *shape);
Tensor tensor_slice(Tensor tensor, int axis, int64_t first, int64_t count);
/* `count` elements, `step` apart. A step of 0 repeats one element. */
Tensor tensor_every(Tensor tensor, int axis, int64_t first, int64_t step, int64_t count);
/* One element of the first axis, which goes. */
Tensor tensor_at(Tensor tensor, int64_t index);
Tensor tensor_move_axis_last(Tensor tensor, int axis);
/* Cuts the last axis into [parts, rest]. */
Tensor tensor_split(Tensor tensor, int64_t parts);
