/* cuDNN's graphs of one operation: building one, finding an engine for it, and running it. */
#pragma once

#include <cudnn.h>

#include "cuda/dnn.h"

struct Dnn {
    cudnnHandle_t handle;
    __typeof__(cudnnGetVersion) *version;
    __typeof__(cudnnGetCudartVersion) *cuda_version;
    __typeof__(cudnnGetErrorString) *error_name;
    __typeof__(cudnnGetLastErrorString) *last_error;
    __typeof__(cudnnCreate) *create_handle;
    __typeof__(cudnnDestroy) *destroy_handle;
    __typeof__(cudnnSetStream) *set_stream;
    __typeof__(cudnnBackendCreateDescriptor) *create;
    __typeof__(cudnnBackendDestroyDescriptor) *destroy;
    __typeof__(cudnnBackendSetAttribute) *set;
    __typeof__(cudnnBackendGetAttribute) *get;
    __typeof__(cudnnBackendFinalize) *finalize;
    __typeof__(cudnnBackendExecute) *execute;
};

typedef cudnnBackendDescriptor_t Descriptor;

enum { MAX_GRAPH_TENSORS = 5, MAX_ENGINES = 16, MAX_DESCRIPTORS = 16 + 2 * 3 * MAX_ENGINES };

/* The first failure is kept, and turns later calls into nothing. */
typedef struct {
    const Dnn *dnn;
    cudnnStatus_t status;
    char reason[MESSAGE_SIZE];
    Descriptor descriptors[MAX_DESCRIPTORS]; /* they refer to each other, so they all go together */
    int descriptor_count, tensor_count;
    Descriptor plan;
} Graph;

/* Returns NULL if there is no memory. */
Graph *graph_new(const Dnn *dnn);
void graph_free(void *data);

Descriptor graph_create(Graph *graph, cudnnBackendDescriptorType_t type);
void graph_set(Graph *graph, Descriptor descriptor, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
               int64_t count, const void *values);
void graph_link(Graph *graph, Descriptor descriptor, cudnnBackendAttributeName_t name, Descriptor other);
void graph_finalize(Graph *graph, Descriptor descriptor);

/* A BF16 tensor on the device, and a float on the host. */
Descriptor graph_tensor(Graph *graph, int rank, const int64_t *shape, const int64_t *strides);
Descriptor graph_scalar(Graph *graph);

/* Takes the best engine but `rank` that is deterministic, keeps its precision and fits the workspace. */
Outcome graph_plan(Graph *graph, Descriptor operation, int rank, char name[NAME_SIZE], char why[MESSAGE_SIZE]);
/* The pointers are in the order in which the tensors were made. */
Outcome graph_execute(const Graph *graph, void *const *pointers, void *workspace, char why[MESSAGE_SIZE]);
