/* Between cuDNN's descriptors and the arithmetic of their graphs. */
#pragma once

#include <cudnn.h>

#include "internal.h"

enum { MAX_VALUES = 8, MAX_ATTRIBUTES = 8, ENGINE_WORKSPACE = 1 << 20 };

typedef struct {
    cudnnBackendAttributeName_t name;
    int64_t count;
    union {
        int64_t integers[MAX_VALUES];
        void *pointers[MAX_VALUES];
        int enumerator;
        float real;
    };
} Attribute;

/* A descriptor. */
typedef struct Node {
    cudnnBackendDescriptorType_t type;
    bool finalized;
    Attribute attributes[MAX_ATTRIBUTES];
    int attribute_count;
    const struct Node *operation; /* the one that it is or comes from */
    int64_t engine;
    int running; /* how many of a plan's executions are unfinished */
} Node;

/* NULL if it is not set. */
const Attribute *find_attribute(const Node *node, cudnnBackendAttributeName_t name);

void enqueue_graph(cudaStream_t stream, Node *plan, const Node *pack, Mishap mishap);
