/* Opening cuDNN. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/dnn_graph.h"

enum { LEAST_VERSION = 91500 }; /* earlier ones can corrupt large 3-D convolutions */

#define REMEDY "Install cuDNN 9.15 or later for CUDA 13."
#define FIND(member, symbol) (dnn->member = (__typeof__(symbol) *)dlsym(library, #symbol))

static bool load(Dnn *dnn, char why[MESSAGE_SIZE])
{
    /* Its own threads and exit handlers make it unsafe to unload. */
    void *library = dlopen("libcudnn.so.9", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    bool complete = library && FIND(version, cudnnGetVersion) && FIND(cuda_version, cudnnGetCudartVersion) &&
                    FIND(error_name, cudnnGetErrorString) && FIND(last_error, cudnnGetLastErrorString) &&
                    FIND(create_handle, cudnnCreate) && FIND(destroy_handle, cudnnDestroy) &&
                    FIND(set_stream, cudnnSetStream) && FIND(create, cudnnBackendCreateDescriptor) &&
                    FIND(destroy, cudnnBackendDestroyDescriptor) && FIND(set, cudnnBackendSetAttribute) &&
                    FIND(get, cudnnBackendGetAttribute) && FIND(finalize, cudnnBackendFinalize) &&
                    FIND(execute, cudnnBackendExecute);
    if (!complete)
        explain(why, "cuDNN does not load (%s). " REMEDY, dlerror());
    if (library)
        dlclose(library);
    return complete;
}

/* cuDNN compiles its attention at run time, and without the compiler would only refuse each shape. */
static bool find_compiler(char why[MESSAGE_SIZE])
{
    void *library = dlopen("libnvrtc.so.13", RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return explain(why,
                       "cuDNN needs NVRTC, which does not load (%s). Install CUDA 13's NVRTC, and put its folder in "
                       "LD_LIBRARY_PATH.",
                       dlerror());
    dlclose(library);
    return true;
}

static bool start(Dnn *dnn, cudaStream_t stream, char why[MESSAGE_SIZE])
{
    size_t version = dnn->version(), cuda = dnn->cuda_version() / 1000;
    if (version < LEAST_VERSION || cuda != CUDART_VERSION / 1000)
        return explain(why, "The cuDNN here is %zu.%zu for CUDA %zu. " REMEDY, version / 10000, version / 100 % 100,
                       cuda);
    cudnnStatus_t status = dnn->create_handle(&dnn->handle);
    if (status == CUDNN_STATUS_SUCCESS && (status = dnn->set_stream(dnn->handle, stream)) != CUDNN_STATUS_SUCCESS)
        dnn->destroy_handle(dnn->handle);
    return status == CUDNN_STATUS_SUCCESS ||
           explain(why, "cuDNN does not start (%s). " REMEDY, dnn->error_name(status));
}

Dnn *dnn_open(cudaStream_t stream, char why[MESSAGE_SIZE])
{
    Dnn *dnn = calloc(1, sizeof *dnn);
    if (dnn && load(dnn, why) && find_compiler(why) && start(dnn, stream, why))
        return dnn;
    if (!dnn)
        explain(why, "There is no memory to start cuDNN. Close other programs.");
    free(dnn);
    return NULL;
}

void dnn_close(Dnn *dnn)
{
    dnn->destroy_handle(dnn->handle);
    free(dnn);
}

size_t dnn_version(const Dnn *dnn)
{
    return dnn->version();
}

void dnn_device_json(Dnn *dnn, char *json, size_t size)
{
    Graph graph = {.dnn = dnn};
    Descriptor properties = graph_create(&graph, CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    graph_set(&graph, properties, CUDNN_ATTR_DEVICEPROP_HANDLE, CUDNN_TYPE_HANDLE, 1, &dnn->handle);
    graph_finalize(&graph, properties);
    const cudnnBackendAttributeName_t name = CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION;
    int64_t length = 0;
    if (graph.status == CUDNN_STATUS_SUCCESS &&
        dnn->get(properties, name, CUDNN_TYPE_CHAR, 0, &length, NULL) == CUDNN_STATUS_SUCCESS && length < (int64_t)size)
        dnn->get(properties, name, CUDNN_TYPE_CHAR, length, &length, memset(json, 0, size));
    if (properties)
        dnn->destroy(properties);
}
