/* Attention and convolution as cuDNN's graphs. */
#include <inttypes.h>
#include <math.h>
#include <stdalign.h>

#include "cuda/dnn_graph.h"
#include "cuda/spot_check.h"

static Outcome lack_memory(char why[MESSAGE_SIZE])
{
    explain(why, "on the host");
    return OUTCOME_NO_MEMORY;
}

/* From [tokens, heads, width] to cuDNN's [batch, heads, tokens, width]. Keys are not transposed. */
static Descriptor add_heads(Graph *graph, const Tensor *tensor)
{
    const int64_t *shape = tensor->shape, *stride = tensor->stride;
    int64_t extent = max64(shape[0] * stride[0], shape[1] * stride[1]);
    return graph_tensor(graph, SHAPE(1, shape[1], shape[0], shape[2]), (int64_t[]){extent, stride[1], stride[0], 1});
}

static Outcome plan_attention(Gpu *gpu, const void *arguments, int rank, Candidate *candidate, char why[MESSAGE_SIZE])
{
    const AttentionOp *op = arguments;
    Graph *graph = candidate->state = graph_new(gpu->dnn);
    if (!graph)
        return lack_memory(why);
    Descriptor sdpa = graph_create(graph, CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR);
    graph_link(graph, sdpa, CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, add_heads(graph, &op->queries));
    graph_link(graph, sdpa, CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, add_heads(graph, &op->segments[0].keys));
    graph_link(graph, sdpa, CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, add_heads(graph, &op->segments[0].values));
    graph_link(graph, sdpa, CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, add_heads(graph, &op->out));
    graph_link(graph, sdpa, CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, graph_scalar(graph));
    graph_finalize(graph, sdpa);
    return graph_plan(graph, sdpa, rank, candidate->name, why);
}

static Outcome execute_attention(Gpu *gpu, void *state, const void *arguments, char why[MESSAGE_SIZE])
{
    const AttentionOp *op = arguments;
    alignas(DNN_ALIGNMENT) float scale = 1 / sqrtf((float)op->queries.shape[2]);
    void *const pointers[] = {(void *)op->queries.address, (void *)op->segments[0].keys.address,
                              (void *)op->segments[0].values.address, (void *)op->out.address, &scale};
    return graph_execute(state, pointers, gpu->workspace, why);
}

static const Routine attention_routine = {
    .provider = "cuDNN",
    .path = PATH_CUDNN_ATTENTION,
    .fallback = "the built-in attention kernel",
    .tolerance = ATTENTION_TOLERANCE,
    .plan = plan_attention,
    .execute = execute_attention,
    .free = graph_free,
    .measure = spot_check_attention,
};

bool dnn_attention(Cuda *cuda, const AttentionOp *op)
{
    Call call = {&attention_routine, .arguments = op};
    describe_attention(op, call.shape);
    return run_call(cuda, &call);
}

/* From a dense [count, frames, height, width, channels] to cuDNN's order, which has the channels second. */
static Descriptor add_volume(Graph *graph, int64_t count, const int64_t sides[3], int64_t channels)
{
    int64_t row = sides[2] * channels, frame = sides[1] * row;
    return graph_tensor(graph, SHAPE(count, channels, sides[0], sides[1], sides[2]),
                        (int64_t[]){sides[0] * frame, 1, frame, row, channels});
}

static Descriptor add_geometry(Graph *graph, const WindowConv *conv)
{
    const int64_t strides[] = {conv->stride[0], conv->stride[1], conv->stride[2]}, zeros[3] = {0}, ones[] = {1, 1, 1};
    Descriptor geometry = graph_create(graph, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    graph_set(graph, geometry, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1,
              &(cudnnDataType_t){CUDNN_DATA_FLOAT});
    graph_set(graph, geometry, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1,
              &(cudnnConvolutionMode_t){CUDNN_CROSS_CORRELATION});
    graph_set(graph, geometry, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &(int64_t){3});
    graph_set(graph, geometry, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, 3, zeros);
    graph_set(graph, geometry, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, 3, zeros);
    graph_set(graph, geometry, CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, 3, ones);
    graph_set(graph, geometry, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, 3, strides);
    graph_finalize(graph, geometry);
    return geometry;
}

static Outcome plan_conv(Gpu *gpu, const void *arguments, int rank, Candidate *candidate, char why[MESSAGE_SIZE])
{
    const WindowConv *conv = arguments;
    const int64_t taps[] = {conv->taps[0], conv->taps[1], conv->taps[2]};
    int64_t channels = conv->window.shape[3], outputs = conv->out.shape[3];
    Graph *graph = candidate->state = graph_new(gpu->dnn);
    if (!graph)
        return lack_memory(why);
    Descriptor forward = graph_create(graph, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
    graph_link(graph, forward, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
               add_volume(graph, 1, conv->window.shape, channels));
    graph_link(graph, forward, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, add_volume(graph, outputs, taps, channels));
    graph_link(graph, forward, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
               add_volume(graph, 1, conv->out.shape, outputs));
    graph_link(graph, forward, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, add_geometry(graph, conv));
    graph_set(graph, forward, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1, &(float){1});
    graph_set(graph, forward, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 1, &(float){0});
    graph_finalize(graph, forward);
    return graph_plan(graph, forward, rank, candidate->name, why);
}

static Outcome execute_conv(Gpu *gpu, void *state, const void *arguments, char why[MESSAGE_SIZE])
{
    const WindowConv *conv = arguments;
    void *const pointers[] = {(void *)conv->window.address, (void *)conv->filter.address, (void *)conv->out.address};
    return graph_execute(state, pointers, gpu->workspace, why);
}

static const Routine conv_routine = {
    .provider = "cuDNN",
    .path = PATH_CUDNN_CONV,
    .fallback = "matrix products",
    .tolerance = BF16_TOLERANCE,
    .plan = plan_conv,
    .execute = execute_conv,
    .free = graph_free,
    .measure = spot_check_conv,
};

bool dnn_conv(Cuda *cuda, const WindowConv *conv)
{
    const int64_t *out = conv->out.shape;
    Call call = {&conv_routine, .arguments = conv};
    explain(call.shape,
            "a %dx%dx%d convolution with strides %dx%dx%d from %" PRId64 " to %" PRId64 " channels, on %" PRId64
            "x%" PRId64 "x%" PRId64 " pixels",
            conv->taps[0], conv->taps[1], conv->taps[2], conv->stride[0], conv->stride[1], conv->stride[2],
            conv->window.shape[3], out[3], out[0], out[1], out[2]);
    return run_call(cuda, &call);
}
