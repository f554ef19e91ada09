/* Stands in for libcuda.so.1, as far as GStreamer's CUDA pool needs it. Device memory is host memory, with wide rows.
 */
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, OUT_OF_MEMORY = 2, NOT_SUPPORTED = 801, HOST_MEMORY = 1, PITCH = 512 };

/* How many allocations of device memory may still succeed. */
int stand_in_allocations_left = 1 << 30;

/* One side of a CUDA_MEMCPY2D. */
typedef struct {
    size_t x, y;
    int type;
    char *host, *device, *array;
    size_t pitch;
} Side;

typedef struct {
    Side from, to;
    size_t width, height;
} Copy;

static char *row_of(const Side *side, size_t row)
{
    return (side->type == HOST_MEMORY ? side->host : side->device) + (side->y + row) * side->pitch + side->x;
}

int cuMemcpy2DAsync_v2(const Copy *copy)
{
    for (size_t row = 0; row < copy->height; row++)
        memcpy(row_of(&copy->to, row), row_of(&copy->from, row), copy->width);
    return SUCCESS;
}

int cuMemAllocHost_v2(void **memory, size_t size)
{
    return (*memory = calloc(size, 1)) ? SUCCESS : OUT_OF_MEMORY;
}

int cuMemAllocPitch_v2(void **memory, size_t *pitch, size_t width, size_t height)
{
    *pitch = (width + PITCH - 1) / PITCH * PITCH;
    return stand_in_allocations_left-- > 0 ? cuMemAllocHost_v2(memory, *pitch * height) : OUT_OF_MEMORY;
}

int cuMemFree_v2(void *memory)
{
    free(memory);
    return SUCCESS;
}

int cuCtxCreate_v2(void **context)
{
    *context = &stand_in_allocations_left;
    return SUCCESS;
}

int cuDeviceGetCount(int *count)
{
    *count = 1;
    return SUCCESS;
}

int cuDeviceGet(int *answer)
{
    *answer = 0;
    return SUCCESS;
}

int cuGetErrorName(int error, const char **name)
{
    *name = error == OUT_OF_MEMORY ? "out of memory" : "not supported";
    return SUCCESS;
}

static int succeed(void)
{
    return SUCCESS;
}

static int refuse(void)
{
    return NOT_SUPPORTED;
}

/* GStreamer insists on finding all of these. */
#define SAME_AS(function) __attribute__((alias(#function)))
__typeof__(cuMemFree_v2) cuMemFreeHost SAME_AS(cuMemFree_v2);
__typeof__(cuMemcpy2DAsync_v2) cuMemcpy2D_v2 SAME_AS(cuMemcpy2DAsync_v2);
__typeof__(cuGetErrorName) cuGetErrorString SAME_AS(cuGetErrorName);
__typeof__(cuDeviceGet) cuDeviceGetAttribute SAME_AS(cuDeviceGet), cuDriverGetVersion SAME_AS(cuDeviceGet);
SAME_AS(succeed)
__typeof__(succeed) cuInit, cuDeviceGetName, cuDeviceGetUuid, cuCtxDestroy_v2, cuCtxPopCurrent_v2, cuCtxPushCurrent_v2,
    cuCtxSynchronize, cuStreamSynchronize;
SAME_AS(refuse)
__typeof__(refuse) cuCtxEnablePeerAccess, cuCtxDisablePeerAccess, cuCtxGetLimit, cuCtxSetLimit, cuGraphicsMapResources,
    cuGraphicsUnmapResources, cuGraphicsUnregisterResource, cuMemAlloc_v2, cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2,
    cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, cuMemsetD2D8_v2, cuMemsetD2D8Async,
    cuMemsetD2D16_v2, cuMemsetD2D16Async, cuMemsetD2D32_v2, cuMemsetD2D32Async, cuStreamCreate, cuStreamDestroy_v2,
    cuDeviceCanAccessPeer, cuModuleLoadData, cuModuleUnload, cuModuleGetFunction, cuTexObjectCreate, cuTexObjectDestroy,
    cuLaunchKernel, cuEventCreate, cuEventDestroy_v2, cuEventRecord, cuEventSynchronize, cuIpcGetEventHandle,
    cuIpcOpenEventHandle, cuIpcGetMemHandle, cuIpcOpenMemHandle, cuIpcCloseMemHandle, cuGraphicsGLRegisterImage,
    cuGraphicsGLRegisterBuffer, cuGLGetDevices_v2, cuGraphicsResourceSetMapFlags_v2,
    cuGraphicsSubResourceGetMappedArray, cuGraphicsResourceGetMappedPointer_v2;
