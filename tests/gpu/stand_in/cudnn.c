/* cuDNN's descriptors, for graphs of one operation. Its first suggestions are engines that must be passed over. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cudnn_graphs.h"

enum {
    ENGINE_NONDETERMINISTIC,
    ENGINE_GREEDY,
    ENGINE_BROKEN,
    FIRST_SOUND_ENGINE,
    ENGINE_COUNT = FIRST_SOUND_ENGINE + 2
};

struct cudnnContext {
    int gpu;
    cudaStream_t stream;
};

/* Every attribute that may be set. All but the last are required. */
static const struct {
    cudnnBackendDescriptorType_t owner;
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
} schema[] = {
#define ROW(owner, name, type)                                                                                         \
    {                                                                                                                  \
        CUDNN_BACKEND_##owner##_DESCRIPTOR, CUDNN_ATTR_##owner##_##name, CUDNN_TYPE_##type                             \
    }
    ROW(TENSOR, UNIQUE_ID, INT64),
    ROW(TENSOR, DATA_TYPE, DATA_TYPE),
    ROW(TENSOR, DIMENSIONS, INT64),
    ROW(TENSOR, STRIDES, INT64),
    ROW(TENSOR, BYTE_ALIGNMENT, INT64),
    ROW(CONVOLUTION, COMP_TYPE, DATA_TYPE),
    ROW(CONVOLUTION, CONV_MODE, CONVOLUTION_MODE),
    ROW(CONVOLUTION, SPATIAL_DIMS, INT64),
    ROW(CONVOLUTION, PRE_PADDINGS, INT64),
    ROW(CONVOLUTION, POST_PADDINGS, INT64),
    ROW(CONVOLUTION, DILATIONS, INT64),
    ROW(CONVOLUTION, FILTER_STRIDES, INT64),
    ROW(OPERATION_CONVOLUTION_FORWARD, X, BACKEND_DESCRIPTOR),
    ROW(OPERATION_CONVOLUTION_FORWARD, W, BACKEND_DESCRIPTOR),
    ROW(OPERATION_CONVOLUTION_FORWARD, Y, BACKEND_DESCRIPTOR),
    ROW(OPERATION_CONVOLUTION_FORWARD, CONV_DESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_CONVOLUTION_FORWARD, ALPHA, FLOAT),
    ROW(OPERATION_CONVOLUTION_FORWARD, BETA, FLOAT),
    ROW(OPERATION_SDPA_FWD, QDESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_SDPA_FWD, KDESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_SDPA_FWD, VDESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_SDPA_FWD, ODESC, BACKEND_DESCRIPTOR),
    ROW(OPERATION_SDPA_FWD, SCALEDESC, BACKEND_DESCRIPTOR),
    ROW(OPERATIONGRAPH, HANDLE, HANDLE),
    ROW(OPERATIONGRAPH, OPS, BACKEND_DESCRIPTOR),
    ROW(ENGINEHEUR, OPERATION_GRAPH, BACKEND_DESCRIPTOR),
    ROW(ENGINEHEUR, MODE, HEUR_MODE),
    ROW(EXECUTION_PLAN, HANDLE, HANDLE),
    ROW(EXECUTION_PLAN, ENGINE_CONFIG, BACKEND_DESCRIPTOR),
    ROW(VARIANT_PACK, UNIQUE_IDS, INT64),
    ROW(VARIANT_PACK, DATA_POINTERS, VOID_PTR),
    ROW(VARIANT_PACK, WORKSPACE, VOID_PTR),
    ROW(DEVICEPROP, HANDLE, HANDLE),
    ROW(TENSOR, IS_BY_VALUE, BOOLEAN),
};
enum { SCHEMA_SIZE = sizeof schema / sizeof *schema };

const Attribute *find_attribute(const Node *node, cudnnBackendAttributeName_t name)
{
    for (int i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].name == name)
            return &node->attributes[i];
    return NULL;
}

static cudnnStatus_t status_of(Mishap mishap)
{
    return loss                         ? CUDNN_STATUS_EXECUTION_FAILED
           : mishap == MISHAP_REFUSAL   ? CUDNN_STATUS_NOT_SUPPORTED
           : mishap == MISHAP_NO_MEMORY ? CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED
                                        : CUDNN_STATUS_SUCCESS;
}

static const char *kind_of(const Node *operation)
{
    return !operation ? NULL : operation->type == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR ? "attention" : "conv";
}

size_t cudnnGetVersion(void)
{
    return machine.cudnn;
}

size_t cudnnGetCudartVersion(void)
{
    return 13000;
}

const char *cudnnGetErrorString(cudnnStatus_t status)
{
    return status == CUDNN_STATUS_NOT_SUPPORTED ? "CUDNN_STATUS_NOT_SUPPORTED" : "CUDNN_STATUS_INTERNAL_ERROR";
}

void cudnnGetLastErrorString(char *message, size_t size)
{
    snprintf(message, size, "as a stand-in");
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle)
{
    ENTER;
    REQUIRE(current_gpu >= 0);
    cudnnStatus_t status = status_of(mishap_of(__func__, NULL));
    if (status == CUDNN_STATUS_SUCCESS) {
        *handle = new_object(sizeof **handle);
        (*handle)->gpu = current_gpu;
    }
    return status;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle)
{
    ENTER;
    free_object(handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream)
{
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t *descriptor)
{
    ENTER;
    cudnnStatus_t status = status_of(mishap_of(__func__, NULL));
    if (status == CUDNN_STATUS_SUCCESS)
        ((Node *)(*descriptor = new_object(sizeof(Node))))->type = type;
    return status;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor)
{
    ENTER;
    REQUIRE(!((Node *)descriptor)->running);
    free_object(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

static size_t size_of(cudnnBackendAttributeType_t type)
{
    bool wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_VOID_PTR ||
                type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
    return wide ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void *values)
{
    Node *node = descriptor;
    bool known = false;
    for (int i = 0; i < SCHEMA_SIZE; i++)
        known |= schema[i].owner == node->type && schema[i].name == name && schema[i].type == type;
    REQUIRE(known && !node->finalized && !find_attribute(node, name) && count > 0 && count <= MAX_VALUES);
    Attribute *attribute = &node->attributes[node->attribute_count++];
    *attribute = (Attribute){name, .count = count};
    memcpy(attribute->integers, values, count * size_of(type));
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        const Node *part = attribute->pointers[0];
        REQUIRE(count == 1 && part->finalized);
        node->operation = part->operation;
        node->engine = part->engine;
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor)
{
    ENTER;
    Node *node = descriptor;
    REQUIRE(!node->finalized);
    for (int i = 0; i < SCHEMA_SIZE - 1; i++)
        REQUIRE(schema[i].owner != node->type || find_attribute(node, schema[i].name));
    if (node->type == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR ||
        node->type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        node->operation = node;
    cudnnStatus_t status = status_of(mishap_of(__func__, kind_of(node->operation)));
    if (node->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR && node->engine == ENGINE_BROKEN && !status)
        status = CUDNN_STATUS_NOT_SUPPORTED;
    node->finalized = status == CUDNN_STATUS_SUCCESS;
    return status;
}

/* The caller has to make the descriptors that a query fills in. */
static void fill(Node *node, cudnnBackendDescriptorType_t type, const Node *source, int64_t engine)
{
    REQUIRE(node->type == type && !node->finalized);
    *node = (Node){type, .finalized = true, .operation = source->operation, .engine = engine};
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room, int64_t *count, void *values)
{
    static const char json[] = "{\"deviceName\":\"Emulated GPU\"}";
    const Node *node = descriptor;
    REQUIRE(node->finalized && (room ? values != NULL : name == CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION));
    *count = 1;
    if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS && type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        for (*count = 0; *count < room && *count < ENGINE_COUNT; ++*count)
            fill(((Node **)values)[*count], CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, node, *count);
    } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE && type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        fill(*(Node **)values, CUDNN_BACKEND_ENGINE_DESCRIPTOR, node, node->engine);
    } else if (name == CUDNN_ATTR_ENGINE_GLOBAL_INDEX && type == CUDNN_TYPE_INT64) {
        *(int64_t *)values = node->engine;
    } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE && type == CUDNN_TYPE_NUMERICAL_NOTE) {
        *(cudnnBackendNumericalNote_t *)values = node->engine == ENGINE_NONDETERMINISTIC
                                                     ? CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC
                                                     : CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    } else if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE && type == CUDNN_TYPE_INT64) {
        *(int64_t *)values = node->engine == ENGINE_GREEDY ? (int64_t)1 << 32 : ENGINE_WORKSPACE;
    } else {
        REQUIRE(name == CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION && type == CUDNN_TYPE_CHAR);
        *count = sizeof json - 1;
        if (room >= *count)
            memcpy(values, json, *count);
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan_descriptor,
                                  cudnnBackendDescriptor_t pack_descriptor)
{
    ENTER;
    Node *plan = plan_descriptor, *pack = pack_descriptor;
    REQUIRE(plan->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR && plan->finalized && pack->finalized);
    REQUIRE(handle->gpu == current_gpu && plan->engine >= FIRST_SOUND_ENGINE);
    REQUIRE(on_device(find_attribute(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE)->pointers[0], ENGINE_WORKSPACE));
    Mishap mishap = mishap_of(__func__, kind_of(plan->operation));
    if (status_of(mishap) == CUDNN_STATUS_SUCCESS)
        enqueue_graph(handle->stream, plan, pack, mishap);
    return status_of(mishap);
}

/* The module is linked with --wrap for these two. Exporting cuDNN's names instead would capture the calls that the real
 * one makes to itself, in a process that has both. */
void *real_dlopen(const char *name, int flags) __asm__("__real_dlopen");
void *wrapped_dlopen(const char *name, int flags) __asm__("__wrap_dlopen");
void *wrapped_dlsym(void *library, const char *name) __asm__("__wrap_dlsym");

void *wrapped_dlopen(const char *name, int flags)
{
    bool nvrtc = !strcmp(name, "libnvrtc.so.13");
    REQUIRE(nvrtc || !strcmp(name, "libcudnn.so.9"));
    bool present = nvrtc ? !machine.lacks_nvrtc : machine.cudnn != 0;
    return real_dlopen(present ? NULL : "libabsent.so", flags);
}

void *wrapped_dlsym(void *library, const char *name)
{
#define OFFER(function)                                                                                                \
    if (!strcmp(name, #function))                                                                                      \
    return (void *)(function)
    (void)library;
    OFFER(cudnnGetVersion);
    OFFER(cudnnGetCudartVersion);
    OFFER(cudnnGetErrorString);
    OFFER(cudnnGetLastErrorString);
    OFFER(cudnnCreate);
    OFFER(cudnnDestroy);
    OFFER(cudnnSetStream);
    OFFER(cudnnBackendCreateDescriptor);
    OFFER(cudnnBackendDestroyDescriptor);
    OFFER(cudnnBackendSetAttribute);
    OFFER(cudnnBackendGetAttribute);
    OFFER(cudnnBackendFinalize);
    OFFER(cudnnBackendExecute);
    broken_rule(__func__, "a function that it has");
}
