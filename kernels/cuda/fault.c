/* Turning the runtime's errors into a device's fault. */
#include <stdarg.h>
#include <stdio.h>

#include "cuda/backend.h"

bool explain(char message[MESSAGE_SIZE], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, MESSAGE_SIZE, format, arguments);
    va_end(arguments);
    return false;
}

bool cuda_fail(Cuda *cuda, DeviceState state, const char *problem)
{
    static const char *const remedies[] = {
        [DEVICE_OUT_OF_MEMORY] = "Close other programs, or set a lower memory-limit.",
        [DEVICE_UNUSABLE] = "Update the driver and the CUDA libraries, and please report this with the "
                            "output of `nvfp4 check`.",
        [DEVICE_LOST] = "Restart this program. If it happens again, look for Xid errors in the system log.",
    };
    if (!cuda_works(cuda))
        return false;
    cuda->device.state = state;
    return explain(cuda->device.fault, "%s. This is on %s. %s", problem, cuda->gpu->info.identity, remedies[state]);
}

/* Such an error arrives at whichever call comes next, so naming that call would mislead. */
static bool report_loss(Cuda *cuda)
{
    char problem[MESSAGE_SIZE];
    explain(problem, "The GPU was lost (%s)", cudaGetErrorString(cuda->gpu->loss));
    return cuda_fail(cuda, DEVICE_LOST, problem);
}

/* These come from the application's capture of a graph, and end with it. */
static bool is_capture_error(cudaError_t status)
{
    return status >= cudaErrorStreamCaptureUnsupported && status <= cudaErrorStreamCaptureWrongThread;
}

bool cuda_check(Cuda *cuda, cudaError_t status, const char *action)
{
    if (status == cudaSuccess || !cuda_works(cuda))
        return cuda_works(cuda);
    /* A refusal passes, whereas a lost context fails every call from now on. */
    cudaError_t lasting = cudaStreamSynchronize(cuda->gpu->stream);
    if (lasting != cudaSuccess && !is_capture_error(lasting)) {
        cuda->gpu->loss = lasting;
        return report_loss(cuda);
    }
    char problem[MESSAGE_SIZE];
    explain(problem, "The GPU refused to %s (%s)%s", action, cudaGetErrorString(status),
            status == cudaErrorNoKernelImageForDevice ? ", since this build's gpu_targets leave it out" : "");
    return cuda_fail(cuda, status == cudaErrorMemoryAllocation ? DEVICE_OUT_OF_MEMORY : DEVICE_UNUSABLE, problem);
}

bool cuda_enter(Cuda *cuda, const Visit *visit)
{
    if (cuda->gpu->loss != cudaSuccess)
        return report_loss(cuda);
    return cuda_check(cuda, visit->status, "become current");
}

bool cuda_finish(Cuda *cuda)
{
    return cuda_await_uploads(cuda) &&
           cuda_check(cuda, cudaEventRecord(cuda->idle, cuda->gpu->stream), "record an event") &&
           cuda_check(cuda, cudaEventSynchronize(cuda->idle), "finish its work");
}
