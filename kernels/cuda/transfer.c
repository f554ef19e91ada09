/* Copies between the host and the GPU. Uploads have a stream of their own and two pinned buffers, so that reading a
 * file, copying and computing all overlap. */
#include <stdlib.h>
#include <string.h>

#include "cuda/backend.h"

void *cuda_stage(Device *device)
{
    Cuda *cuda = (Cuda *)device;
    VISIT(cuda->gpu);
    const Stage *stage = &cuda->stages[cuda->uploads % STAGE_COUNT];
    bool empty = cuda_enter(cuda, &visit) && cuda_check(cuda, cudaEventSynchronize(stage->emptied), "finish a copy");
    return empty ? stage->buffer : NULL;
}

/* The host has already waited for every operation that is no longer in the queue. */
static bool await_operation(Cuda *cuda, int64_t index)
{
    if (index < max64(0, cuda->issued - QUEUE_DEPTH))
        return true;
    return cuda_check(cuda, cudaStreamWaitEvent(cuda->copies, cuda->done[index % QUEUE_DEPTH], cudaEventWaitDefault),
                      "order a copy");
}

void cuda_upload(Device *device, uintptr_t address, size_t size, int64_t unaffected)
{
    Cuda *cuda = (Cuda *)device;
    VISIT(cuda->gpu);
    const Stage *stage = &cuda->stages[cuda->uploads % STAGE_COUNT];
    if (cuda_enter(cuda, &visit) && await_operation(cuda, cuda->issued - unaffected - 1) &&
        cuda_check(cuda, cudaMemcpyAsync((void *)address, stage->buffer, size, cudaMemcpyHostToDevice, cuda->copies),
                   "take a copy") &&
        cuda_check(cuda, cudaEventRecord(stage->emptied, cuda->copies), "record an event"))
        cuda->uploads++;
}

bool cuda_await_uploads(Cuda *cuda)
{
    if (cuda->uploads_awaited == cuda->uploads || !cuda_works(cuda))
        return cuda_works(cuda);
    cuda->uploads_awaited = cuda->uploads;
    cudaEvent_t last = cuda->stages[(cuda->uploads - 1) % STAGE_COUNT].emptied;
    return cuda_check(cuda, cudaStreamWaitEvent(cuda->gpu->stream, last, cudaEventWaitDefault), "wait for a copy");
}

bool cuda_download(Cuda *cuda, void *host, uintptr_t address, size_t size, int64_t rows, int64_t pitch)
{
    cudaError_t status = cudaSuccess;
    if (rows > 1 && pitch >= (int64_t)size && pitch <= INT32_MAX)
        status =
            cudaMemcpy2DAsync(host, size, (void *)address, pitch, size, rows, cudaMemcpyDeviceToHost, cuda->copies);
    else
        for (int64_t row = 0; row < rows && status == cudaSuccess; row++)
            status = cudaMemcpyAsync((char *)host + row * size, (void *)(address + row * pitch), size,
                                     cudaMemcpyDeviceToHost, cuda->copies);
    /* After a failure too, since the caller may then free what an earlier row is still bound for. */
    cudaError_t finished = cudaStreamSynchronize(cuda->copies);
    return cuda_check(cuda, status, "give a copy") && cuda_check(cuda, finished, "finish a copy");
}

static size_t byte_count(Tensor dense)
{
    return (size_t)tensor_count(dense) * type_size(dense.type);
}

/* It only grows, so repeated work allocates nothing. */
static bool grow_mapping(Cuda *cuda, size_t size)
{
    if (size > cuda->mapping_size) {
        free(cuda->mapping);
        cuda->mapping = malloc(size);
        cuda->mapping_size = cuda->mapping ? size : 0;
    }
    return size <= cuda->mapping_size ||
           cuda_fail(cuda, DEVICE_OUT_OF_MEMORY, "The host has no memory for a copy of a tensor");
}

void *cuda_map(Device *device, Tensor tensor, bool write)
{
    Cuda *cuda = (Cuda *)device;
    VISIT(cuda->gpu);
    size_t size = byte_count(tensor);
    if (!cuda_enter(cuda, &visit) || !grow_mapping(cuda, size))
        return NULL;
    bool ready = write || (cuda_finish(cuda) && cuda_download(cuda, cuda->mapping, tensor.address, size, 1, 0));
    return ready ? cuda->mapping : NULL;
}

void cuda_unmap(Device *device, Tensor tensor, bool write)
{
    const char *bytes = ((Cuda *)device)->mapping;
    for (int64_t first = 0, size = (int64_t)byte_count(tensor); write && first < size; first += STAGE_SIZE) {
        void *buffer = cuda_stage(device);
        if (!buffer)
            return;
        size_t part = min64(STAGE_SIZE, size - first);
        memcpy(buffer, bytes + first, part);
        cuda_upload(device, tensor.address + first, part, 0);
    }
}
