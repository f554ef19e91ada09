/* What the engine needs of a back end. A Device serves one job, and runs its operations in order. */
#pragma once

#include "ops.h"

typedef struct Device Device;

enum { DEVICE_ALIGNMENT = 256 };

struct Device {
    const char *name;
    Type activation_type;
    Quantize quantize; /* what this device does to activations when it is allowed to */

    void (*close)(Device *device);
    /* May be called from any thread. The running operation, and all later ones, may then end unfinished. */
    void (*interrupt)(Device *device, bool interrupted);

    /* Returns 0 if there is not enough memory. */
    uintptr_t (*allocate)(Device *device, size_t size);
    void (*free)(Device *device, uintptr_t address, size_t size);
    /* Gives back the pages behind a part of an allocation. Its contents are lost, and it stays usable. */
    void (*discard)(Device *device, uintptr_t address, size_t size);

    /* Lends the host a dense tensor, one at a time: to fill, or to read once all earlier operations are done. */
    void *(*map)(Device *device, Tensor tensor, bool write);
    void (*unmap)(Device *device, Tensor tensor, bool write);

    /* The scratch bytes that `run` needs, which depend on shapes and not on addresses. */
    size_t (*workspace)(Device *device, const Op *op);
    void (*run)(Device *device, const Op *op, uintptr_t workspace);
};
