#pragma once

#include <nvfp4/nvfp4.h>

#include "checkpoint/tensor_file.h"
#include "cpu/pool.h"
#include "runtime/gpus.h"

struct Nvfp4Context {
    Pool *pool;
    FileCache files;
    Gpus gpus;
    _Atomic guint64 reserved; /* bytes of host memory that living jobs have planned to use */
    GMutex planning;          /* from asking how much is free until reserving it; also over the next member */
    guint64 free_without_jobs;
};

/* The host memory that one more job can count on. */
guint64 context_free_memory(Nvfp4Context *context);
