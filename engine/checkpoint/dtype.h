/* The element types that a file of tensors may hold. */
#pragma once

typedef struct {
    const char *name; /* as safetensors spells it */
    int size;         /* bytes */
    const char *torch_dtype, *torch_storage;
} Dtype;

/* These return NULL for an unknown name. */
const Dtype *dtype_from_name(const char *name);
/* Takes the full name of a dtype or of a class of storage, such as "torch.float32" or "torch.FloatStorage". */
const Dtype *dtype_from_torch(const char *name);
