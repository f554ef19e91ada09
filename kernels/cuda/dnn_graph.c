#include "cuda/dnn_graph.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const int64_t tensor_ids[MAX_GRAPH_TENSORS] = {1, 2, 3, 4, 5};

Graph *graph_new(const Dnn *dnn)
{
    Graph *graph = calloc(1, sizeof *graph);
    if (graph)
        graph->dnn = dnn;
    return graph;
}

void graph_free(void *data)
{
    Graph *graph = data;
    while (graph->descriptor_count)
        graph->dnn->destroy(graph->descriptors[--graph->descriptor_count]);
    free(graph);
}

static bool is_good(const Graph *graph)
{
    return graph->status == CUDNN_STATUS_SUCCESS;
}

static void give_reason(const Dnn *dnn, cudnnStatus_t status, char why[MESSAGE_SIZE])
{
    char details[NAME_SIZE] = "";
    dnn->last_error(details, sizeof details);
    explain(why, "%s%s%.*s", dnn->error_name(status), *details ? ": " : "", NAME_SIZE - 1, details);
}

static void note(Graph *graph, cudnnStatus_t status)
{
    graph->status = status;
    if (!is_good(graph))
        give_reason(graph->dnn, status, graph->reason);
}

static Outcome outcome_of(cudnnStatus_t status)
{
    bool no_memory = status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                     status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    return status == CUDNN_STATUS_SUCCESS ? OUTCOME_DONE : no_memory ? OUTCOME_NO_MEMORY : OUTCOME_REFUSED;
}

Descriptor graph_create(Graph *graph, cudnnBackendDescriptorType_t type)
{
    Descriptor descriptor = NULL;
    if (is_good(graph))
        note(graph, graph->dnn->create(type, &descriptor));
    return is_good(graph) ? graph->descriptors[graph->descriptor_count++] = descriptor : NULL;
}

void graph_set(Graph *graph, Descriptor descriptor, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
               int64_t count, const void *values)
{
    if (is_good(graph))
        note(graph, graph->dnn->set(descriptor, name, type, count, values));
}

void graph_link(Graph *graph, Descriptor descriptor, cudnnBackendAttributeName_t name, Descriptor other)
{
    graph_set(graph, descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &other);
}

void graph_finalize(Graph *graph, Descriptor descriptor)
{
    if (is_good(graph))
        note(graph, graph->dnn->finalize(descriptor));
}

/* Returns how many values it got. */
static int64_t graph_get(Graph *graph, Descriptor descriptor, cudnnBackendAttributeName_t name,
                         cudnnBackendAttributeType_t type, int64_t room, void *values)
{
    int64_t count = 0;
    if (is_good(graph))
        note(graph, graph->dnn->get(descriptor, name, type, room, &count, values));
    return is_good(graph) ? min64(count, room) : 0;
}

static Descriptor add_tensor(Graph *graph, cudnnDataType_t type, bool on_host, int rank, const int64_t *shape,
                             const int64_t *strides)
{
    Descriptor tensor = graph_create(graph, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    graph_set(graph, tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &tensor_ids[graph->tensor_count++]);
    graph_set(graph, tensor, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type);
    graph_set(graph, tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, rank, shape);
    graph_set(graph, tensor, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, rank, strides);
    graph_set(graph, tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &(int64_t){DNN_ALIGNMENT});
    if (on_host)
        graph_set(graph, tensor, CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, 1, &on_host);
    graph_finalize(graph, tensor);
    return tensor;
}

Descriptor graph_tensor(Graph *graph, int rank, const int64_t *shape, const int64_t *strides)
{
    return add_tensor(graph, CUDNN_DATA_BFLOAT16, false, rank, shape, strides);
}

Descriptor graph_scalar(Graph *graph)
{
    static const int64_t ones[] = {1, 1, 1, 1};
    return add_tensor(graph, CUDNN_DATA_FLOAT, true, 4, ones, ones);
}

/* Also names the engine. */
static bool is_sound(Graph *graph, Descriptor config, char name[NAME_SIZE])
{
    Descriptor engine = graph_create(graph, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    graph_get(graph, config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engine);
    int64_t index = 0;
    graph_get(graph, engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &index);
    snprintf(name, NAME_SIZE, "engine %" PRId64, index);
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count = graph_get(graph, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                              CUDNN_NUMERICAL_NOTE_TYPE_COUNT, notes);
    for (int64_t i = 0; i < count; i++)
        if (notes[i] == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC || notes[i] == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
            notes[i] == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION)
            return false;
    return is_good(graph);
}

/* Returns NULL if the engine does not build, or wants more workspace than there is. */
static Descriptor build_plan(Graph *graph, Descriptor config)
{
    Descriptor plan = graph_create(graph, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    graph_set(graph, plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &graph->dnn->handle);
    graph_link(graph, plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
    graph_finalize(graph, plan);
    int64_t size = 0;
    graph_get(graph, plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &size);
    return is_good(graph) && size <= LIBRARY_WORKSPACE_SIZE ? plan : NULL;
}

/* Heuristics suggest engines that then do not build, so a refusal here only moves the search on. */
static bool can_go_on(Graph *graph)
{
    if (outcome_of(graph->status) == OUTCOME_REFUSED)
        graph->status = CUDNN_STATUS_SUCCESS;
    return is_good(graph) && !graph->plan;
}

static void search(Graph *graph, Descriptor operations, cudnnBackendHeurMode_t mode, int *rank, char name[NAME_SIZE])
{
    Descriptor heuristic = graph_create(graph, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR), configs[MAX_ENGINES];
    graph_link(graph, heuristic, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, operations);
    graph_set(graph, heuristic, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode);
    graph_finalize(graph, heuristic);
    for (int i = 0; i < MAX_ENGINES; i++)
        configs[i] = graph_create(graph, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    int64_t count =
        graph_get(graph, heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, MAX_ENGINES, configs);
    for (int64_t i = 0; i < count && can_go_on(graph); i++) {
        Descriptor plan = is_sound(graph, configs[i], name) ? build_plan(graph, configs[i]) : NULL;
        if (plan && (*rank)-- == 0)
            graph->plan = plan;
    }
}

Outcome graph_plan(Graph *graph, Descriptor operation, int rank, char name[NAME_SIZE], char why[MESSAGE_SIZE])
{
    Descriptor operations = graph_create(graph, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph_set(graph, operations, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &graph->dnn->handle);
    graph_link(graph, operations, CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
    graph_finalize(graph, operations);
    if (is_good(graph)) {
        search(graph, operations, CUDNN_HEUR_MODE_A, &rank, name);
        if (can_go_on(graph))
            search(graph, operations, CUDNN_HEUR_MODE_FALLBACK, &rank, name);
    }
    if (graph->plan)
        return OUTCOME_DONE;
    explain(why, "%s", *graph->reason ? graph->reason : "it has no suitable engine");
    return is_good(graph) ? OUTCOME_REFUSED : outcome_of(graph->status);
}

Outcome graph_execute(const Graph *graph, void *const *pointers, void *workspace, char why[MESSAGE_SIZE])
{
    Graph call = {.dnn = graph->dnn};
    Descriptor pack = graph_create(&call, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    graph_set(&call, pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, graph->tensor_count, pointers);
    graph_set(&call, pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, graph->tensor_count, tensor_ids);
    graph_set(&call, pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace);
    graph_finalize(&call, pack);
    if (is_good(&call))
        note(&call, call.dnn->execute(call.dnn->handle, graph->plan, pack));
    if (pack)
        call.dnn->destroy(pack);
    explain(why, "%s", call.reason);
    return outcome_of(call.status);
}
