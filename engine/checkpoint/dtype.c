#include "checkpoint/dtype.h"

#include <glib.h>

static const Dtype dtypes[] = {
    {"BOOL", 1, "torch.bool", "torch.BoolStorage"},
    {"U8", 1, "torch.uint8", "torch.ByteStorage"},
    {"I8", 1, "torch.int8", "torch.CharStorage"},
    {"F8_E4M3", 1, "torch.float8_e4m3fn", NULL},
    {"F8_E5M2", 1, "torch.float8_e5m2", NULL},
    {"F8_E8M0", 1, "torch.float8_e8m0fnu", NULL},
    {"U16", 2, "torch.uint16", NULL},
    {"I16", 2, "torch.int16", "torch.ShortStorage"},
    {"F16", 2, "torch.float16", "torch.HalfStorage"},
    {"BF16", 2, "torch.bfloat16", "torch.BFloat16Storage"},
    {"U32", 4, "torch.uint32", NULL},
    {"I32", 4, "torch.int32", "torch.IntStorage"},
    {"F32", 4, "torch.float32", "torch.FloatStorage"},
    {"U64", 8, "torch.uint64", NULL},
    {"I64", 8, "torch.int64", "torch.LongStorage"},
    {"F64", 8, "torch.float64", "torch.DoubleStorage"},
};

const Dtype *dtype_from_name(const char *name)
{
    for (gsize i = 0; i < G_N_ELEMENTS(dtypes); i++)
        if (g_str_equal(name, dtypes[i].name))
            return &dtypes[i];
    return NULL;
}

const Dtype *dtype_from_torch(const char *name)
{
    for (gsize i = 0; i < G_N_ELEMENTS(dtypes); i++)
        if (g_str_equal(name, dtypes[i].torch_dtype) || g_strcmp0(name, dtypes[i].torch_storage) == 0)
            return &dtypes[i];
    return NULL;
}
