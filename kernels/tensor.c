#include "tensor.h"

Tensor tensor_dense(uintptr_t address, Type type, int rank, const int64_t *shape)
{
    Tensor tensor = {.address = address, .type = type, .rank = rank};
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        tensor.shape[axis] = shape[axis];
        tensor.stride[axis] = stride;
        stride *= shape[axis];
    }
    return tensor;
}

int64_t tensor_count(Tensor tensor)
{
    int64_t count = 1;
    for (int axis = 0; axis < tensor.rank; axis++)
        count *= tensor.shape[axis];
    return count;
}

Tensor tensor_reshape(Tensor dense, int rank, const int64_t *shape)
{
    return tensor_dense(dense.address, dense.type, rank, shape);
}

Tensor tensor_slice(Tensor tensor, int axis, int64_t first, int64_t count)
{
    return tensor_every(tensor, axis, first, 1, count);
}

Tensor tensor_every(Tensor tensor, int axis, int64_t first, int64_t step, int64_t count)
{
    tensor.address += first * tensor.stride[axis] * type_size(tensor.type);
    tensor.shape[axis] = count;
    tensor.stride[axis] *= step;
    return tensor;
}

Tensor tensor_at(Tensor tensor, int64_t index)
{
    tensor = tensor_move_axis_last(tensor_slice(tensor, 0, index, 1), 0);
    tensor.rank--;
    return tensor;
}

Tensor tensor_move_axis_last(Tensor tensor, int axis)
{
    Tensor moved = tensor;
    for (int to = axis; to < tensor.rank; to++) {
        int from = to + 1 < tensor.rank ? to + 1 : axis;
        moved.shape[to] = tensor.shape[from];
        moved.stride[to] = tensor.stride[from];
    }
    return moved;
}

Tensor tensor_split(Tensor tensor, int64_t parts)
{
    int last = tensor.rank++;
    tensor.shape[last] = tensor.shape[last - 1] / parts;
    tensor.stride[last] = tensor.stride[last - 1];
    tensor.shape[last - 1] = parts;
    tensor.stride[last - 1] *= tensor.shape[last];
    return tensor;
}
