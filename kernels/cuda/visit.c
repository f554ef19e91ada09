#include "cuda/visit.h"

enum { CONTEXT_API_VERSION = 4000 }; /* as in the names of the Driver's types */

static cudaError_t find_function(const char *name, void **function)
{
    cudaError_t status = cudaGetDriverEntryPointByVersion(name, function, CONTEXT_API_VERSION, cudaEnableDefault, NULL);
    return status == cudaSuccess && !*function ? cudaErrorSymbolNotFound : status;
}

cudaError_t find_driver(Driver *driver)
{
    void *get = NULL, *set = NULL;
    cudaError_t status = find_function("cuCtxGetCurrent", &get);
    if (status == cudaSuccess)
        status = find_function("cuCtxSetCurrent", &set);
    *driver = (Driver){(PFN_cuCtxGetCurrent_v4000)get, (PFN_cuCtxSetCurrent_v4000)set};
    return status;
}

Visit begin_visit(Driver driver, int ordinal)
{
    Visit visit = {.driver = driver, .capture_mode = cudaStreamCaptureModeRelaxed};
    driver.get_context(&visit.context);
    visit.status = cudaSetDevice(ordinal);
    /* In the default mode, allocating or waiting while any thread captures a graph fails, and spoils that graph. */
    if (visit.status == cudaSuccess)
        visit.status = cudaThreadExchangeStreamCaptureMode(&visit.capture_mode);
    return visit;
}

void end_visit(Visit *visit)
{
    if (visit->status == cudaSuccess)
        cudaThreadExchangeStreamCaptureMode(&visit->capture_mode);
    visit->driver.set_context(visit->context);
}
