/* A context's GPUs. The CUDA module is loaded, and each GPU started, when first asked for. */
#pragma once

#include <glib.h>

#include "cuda/module.h"

typedef struct {
    const CudaModule *module;
    Gpu *gpu;
    int ordinal;
    GpuInfo info;
    VerdictCache *verdicts;
    GMutex checking;          /* held during its self-check */
    _Atomic guint64 reserved; /* bytes of its own memory that living jobs have planned to use */
} OpenGpu;

typedef struct {
    GMutex lock;
    const CudaModule *module;
    char *build;     /* tells this module's file from others */
    GPtrArray *open; /* OpenGpu, which stay until the end */
} Gpus;

void gpus_init(Gpus *gpus);
void gpus_clear(Gpus *gpus);

/* Sets the error if it returns 0. */
int gpus_count(Gpus *gpus, GError **error);
/* Whether there is such a GPU, of a kind that the module supports. It may still fail to open. */
gboolean gpus_have(Gpus *gpus, int ordinal, GError **error);
OpenGpu *gpus_open(Gpus *gpus, int ordinal, GError **error);
/* NULL unless it is open. */
OpenGpu *gpus_find(Gpus *gpus, int ordinal);

/* With all of the GPU's paths. `verdicts` may be NULL. */
Device *gpu_open_device(OpenGpu *gpu, VerdictCache *verdicts, GError **error);
