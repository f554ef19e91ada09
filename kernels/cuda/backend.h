/* One job's device on a GPU. */
#pragma once

#include "cuda/gpu.h"

enum {
    /* How many operations the host may be ahead. More would delay a cancel, and fewer would leave too little work to
     * hide the upload of the next block's weights. */
    QUEUE_DEPTH = 48,
    STAGE_COUNT = 2,
};

typedef struct {
    void *buffer;        /* pinned */
    cudaEvent_t emptied; /* follows its last upload */
} Stage;

typedef struct {
    Device device;
    char name[16];
    Gpu *gpu;
    VerdictCache *verdicts;

    int64_t issued;                /* operations so far */
    cudaEvent_t done[QUEUE_DEPTH]; /* operation i is followed by done[i % QUEUE_DEPTH] */
    cudaEvent_t idle;

    cudaStream_t copies;
    int64_t uploads, uploads_awaited; /* so far; and how many of them the compute stream has been told to wait for */
    Stage stages[STAGE_COUNT];        /* upload i goes through stages[i % STAGE_COUNT] */
    void *mapping;
    size_t mapping_size;

    unsigned warned;            /* about which paths */
    char warning[MESSAGE_SIZE]; /* held until the lock and the visit end, since the listener may do anything */
} Cuda;

Device *cuda_open(Gpu *gpu, VerdictCache *verdicts);

/* fault.c */

/* Formats a message, and returns false. */
bool explain(char message[MESSAGE_SIZE], const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Starts an entry point. Returns false if the device has a fault, as all of these do. */
bool cuda_enter(Cuda *cuda, const Visit *visit);
/* Takes the result of a runtime call. `action` completes "The GPU refused to ...". */
bool cuda_check(Cuda *cuda, cudaError_t status, const char *action);
/* Sleeps until the compute stream is empty. */
bool cuda_finish(Cuda *cuda);
/* `problem` is a sentence without its full stop. */
bool cuda_fail(Cuda *cuda, DeviceState state, const char *problem);

static inline bool cuda_works(const Cuda *cuda)
{
    return cuda->device.state == DEVICE_WORKING;
}

/* Calls a launcher, unless there is a fault. */
#define LAUNCH(cuda, name, ...)                                                                                        \
    cuda_check(cuda, cuda_works(cuda) ? launch_##name(__VA_ARGS__, (cuda)->gpu->stream) : cudaSuccess, "launch " #name)

/* transfer.c */

void *cuda_stage(Device *device);
void cuda_upload(Device *device, uintptr_t address, size_t size, int64_t unaffected);
/* Makes the compute stream wait for the uploads so far. */
bool cuda_await_uploads(Cuda *cuda);
void *cuda_map(Device *device, Tensor tensor, bool write);
void cuda_unmap(Device *device, Tensor tensor, bool write);
/* Copies rows of `size` bytes, `pitch` apart, to dense host memory. Call cuda_finish() first. */
bool cuda_download(Cuda *cuda, void *host, uintptr_t address, size_t size, int64_t rows, int64_t pitch);

/* The operations that need a workspace. Its size must not depend on the paths, which can change after planning. */

size_t cuda_linear_workspace(const LinearOp *op);
void cuda_linear(Cuda *cuda, const LinearOp *op, uintptr_t workspace);
size_t cuda_attention_workspace(const AttentionOp *op);
void cuda_attention(Cuda *cuda, const AttentionOp *op, uintptr_t workspace);
size_t cuda_conv_workspace(const Gpu *gpu, const ConvOp *op);
void cuda_conv(Cuda *cuda, const ConvOp *op, uintptr_t workspace);

/* Takes the next part of a workspace. */
static inline uintptr_t carve(uintptr_t *next, int64_t size)
{
    uintptr_t address = *next;
    *next += round_up(size, DEVICE_ALIGNMENT);
    return address;
}
