/* The module runs on the application's threads, which may use CUDA themselves. So each entry point makes our GPU
 * current only for a visit, and leaves the thread as it found it. */
#pragma once

#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

/* The runtime can neither name nor restore a context that is not a GPU's primary one. */
typedef struct {
    PFN_cuCtxGetCurrent_v4000 get_context;
    PFN_cuCtxSetCurrent_v4000 set_context;
} Driver;

typedef struct {
    cudaError_t status; /* of making the GPU current */
    Driver driver;
    CUcontext context;                       /* the caller's; may be NULL */
    enum cudaStreamCaptureMode capture_mode; /* the caller's, if the status is good */
} Visit;

cudaError_t find_driver(Driver *driver);
Visit begin_visit(Driver driver, int ordinal);
void end_visit(Visit *visit);

/* Declares `visit`, which lasts to the end of the block. */
#define VISIT(gpu) __attribute__((cleanup(end_visit), unused)) Visit visit = begin_visit((gpu)->driver, (gpu)->ordinal)
