/* Attention and convolution, from the dimensions and strides that cuDNN was given. */
#include "cudnn_graphs.h"

#include <stdlib.h>

#include "formats.h"

typedef struct {
    uint16_t *values;
    int64_t size[MAX_VALUES], stride[MAX_VALUES];
} View;

typedef struct {
    Node *plan;
    View in, other, values, out; /* `other` is the keys or the filter */
    float scale;
    int64_t steps[3];
    bool wrong;
} Execution;

static const int64_t *integers(const Node *node, cudnnBackendAttributeName_t name, int64_t count)
{
    const Attribute *attribute = find_attribute(node, name);
    REQUIRE(attribute->count == count);
    return attribute->integers;
}

static void *pointer_for(const Node *pack, const Node *tensor)
{
    const Attribute *ids = find_attribute(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const Attribute *pointers = find_attribute(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
    REQUIRE(ids->count == pointers->count);
    void *found = NULL;
    for (int i = 0; i < ids->count; i++)
        if (ids->integers[i] == *integers(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, 1)) {
            REQUIRE(!found);
            found = pointers->pointers[i];
        }
    REQUIRE(found && (uintptr_t)found % *integers(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 1) == 0);
    return found;
}

/* The tensor cores need one dense axis, and all else in multiples of 16 bytes. */
static View view_of(const Node *plan, const Node *pack, cudnnBackendAttributeName_t role, int rank, int dense_axis)
{
    const Node *tensor = find_attribute(plan->operation, role)->pointers[0];
    REQUIRE(find_attribute(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE)->enumerator == CUDNN_DATA_BFLOAT16);
    REQUIRE(*integers(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 1) % 16 == 0);
    View view = {.values = pointer_for(pack, tensor)};
    int64_t extent = 1;
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = view.size[axis] = integers(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, rank)[axis];
        int64_t stride = view.stride[axis] = integers(tensor, CUDNN_ATTR_TENSOR_STRIDES, rank)[axis];
        REQUIRE(size > 0 && stride > 0 && (axis == dense_axis ? stride == 1 && size % 8 == 0 : stride % 8 == 0));
        extent += (size - 1) * stride;
    }
    REQUIRE(on_device(view.values, extent * sizeof *view.values));
    return view;
}

static void describe_attention(Execution *e, const Node *pack)
{
    e->in = view_of(e->plan, pack, CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, 4, 3);
    e->other = view_of(e->plan, pack, CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, 4, 3);
    e->values = view_of(e->plan, pack, CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, 4, 3);
    e->out = view_of(e->plan, pack, CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, 4, 3);
    REQUIRE(!memcmp(e->in.size, e->out.size, sizeof e->in.size) &&
            !memcmp(e->other.size, e->values.size, sizeof e->in.size));
    REQUIRE(e->in.size[0] == 1 && e->in.size[1] % e->other.size[1] == 0 && e->in.size[3] == e->other.size[3]);
    REQUIRE(e->in.size[3] <= 128 && e->other.size[2] > 1);
    const Node *scale = find_attribute(e->plan->operation, CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC)->pointers[0];
    REQUIRE(find_attribute(scale, CUDNN_ATTR_TENSOR_IS_BY_VALUE) && !on_device(pointer_for(pack, scale), 1));
    e->scale = *(float *)pointer_for(pack, scale);
}

static void describe_conv(Execution *e, const Node *pack)
{
    const Node *operation = e->plan->operation;
    const Node *geometry = find_attribute(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC)->pointers[0];
    e->in = view_of(e->plan, pack, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, 5, 1);
    e->other = view_of(e->plan, pack, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, 5, 1);
    e->out = view_of(e->plan, pack, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, 5, 1);
    e->scale = find_attribute(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA)->real;
    REQUIRE(find_attribute(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA)->real == 0);
    REQUIRE(find_attribute(geometry, CUDNN_ATTR_CONVOLUTION_CONV_MODE)->enumerator == CUDNN_CROSS_CORRELATION);
    REQUIRE(find_attribute(geometry, CUDNN_ATTR_CONVOLUTION_COMP_TYPE)->enumerator == CUDNN_DATA_FLOAT);
    REQUIRE(e->in.size[0] == 1 && e->in.size[1] == e->other.size[1] && e->out.size[1] == e->other.size[0]);
    for (int axis = 0; axis < 3; axis++) {
        e->steps[axis] = integers(geometry, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 3)[axis];
        REQUIRE(integers(geometry, CUDNN_ATTR_CONVOLUTION_DILATIONS, 3)[axis] == 1);
        REQUIRE(!integers(geometry, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 3)[axis]);
        REQUIRE(!integers(geometry, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 3)[axis]);
        REQUIRE(e->out.size[2 + axis] == (e->in.size[2 + axis] - e->other.size[2 + axis]) / e->steps[axis] + 1);
    }
}

static float *widen(float *to, const uint16_t *from, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = float_from_bf16(from[i]);
    return to;
}

static uint16_t *token(const View *view, int64_t head, int64_t index)
{
    return view->values + head * view->stride[1] + index * view->stride[2];
}

static void attend(const Execution *e, int64_t head, int64_t row)
{
    int64_t width = e->in.size[3], key_head = head / (e->in.size[1] / e->other.size[1]);
    float query[128], other[128], sums[128] = {0}, largest = -INFINITY, total = 0;
    widen(query, token(&e->in, head, row), width);
    for (int64_t key = 0; key < e->other.size[2]; key++) {
        float logit = e->scale * dot(query, widen(other, token(&e->other, key_head, key), width), width);
        float next = fmaxf(largest, logit), decay = expf(largest - next), share = expf(logit - next);
        widen(other, token(&e->values, key_head, key), width);
        for (int64_t i = 0; i < width; i++)
            sums[i] = sums[i] * decay + share * other[i];
        total = total * decay + share;
        largest = next;
    }
    for (int64_t i = 0; i < width; i++)
        token(&e->out, head, row)[i] = bf16_from_float(e->wrong && !i ? spoil(sums[i] / total) : sums[i] / total);
}

/* Gathers what the filter covers from `first` on, in the order [t, y, x, channel]. */
static void gather(float *to, const View *view, const uint16_t *first, const View *filter)
{
    for (int64_t t = 0; t < filter->size[2]; t++)
        for (int64_t y = 0; y < filter->size[3]; y++)
            for (int64_t x = 0; x < filter->size[4]; x++, to += filter->size[1])
                widen(to, first + t * view->stride[2] + y * view->stride[3] + x * view->stride[4], filter->size[1]);
}

static void convolve(const Execution *e)
{
    const View *filter = &e->other, *out = &e->out;
    int64_t outputs = filter->size[0], count = filter->size[1] * filter->size[2] * filter->size[3] * filter->size[4];
    float *patch = malloc((1 + outputs) * count * sizeof *patch), *weights = patch + count;
    for (int64_t output = 0; output < outputs; output++)
        gather(weights + output * count, filter, filter->values + output * filter->stride[0], filter);
    for (int64_t pixel = 0; pixel < out->size[2] * out->size[3] * out->size[4]; pixel++) {
        const int64_t place[] = {pixel / out->size[4] / out->size[3], pixel / out->size[4] % out->size[3],
                                 pixel % out->size[4]};
        int64_t from = 0, to = 0;
        for (int axis = 0; axis < 3; axis++) {
            from += place[axis] * e->steps[axis] * e->in.stride[2 + axis];
            to += place[axis] * out->stride[2 + axis];
        }
        gather(patch, &e->in, e->in.values + from, filter);
        for (int64_t output = 0; output < outputs; output++) {
            float value = e->scale * dot(patch, weights + output * count, count);
            out->values[to + output] = bf16_from_float(e->wrong && !output ? spoil(value) : value);
        }
    }
    free(patch);
}

static void run_graph(void *data, bool cancelled)
{
    Execution *e = data;
    if (!cancelled && !e->values.values)
        convolve(e);
    for (int64_t head = 0; !cancelled && e->values.values && head < e->in.size[1]; head++)
        for (int64_t row = 0; row < e->in.size[2]; row++)
            attend(e, head, row);
    e->plan->running--;
    free(e);
}

void enqueue_graph(cudaStream_t stream, Node *plan, const Node *pack, Mishap mishap)
{
    Execution *execution = malloc(sizeof *execution);
    *execution = (Execution){plan, .wrong = mishap == MISHAP_WRONG};
    if (plan->operation->type == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR)
        describe_attention(execution, pack);
    else
        describe_conv(execution, pack);
    plan->running++;
    enqueue(stream, run_graph, execution, mishap);
}
