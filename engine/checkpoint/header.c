#include "checkpoint/header.h"

#include "checkpoint/file.h"
#include "runtime/error.h"
#include "runtime/headroom.h"

char *header_read(const TensorFile *file, guint64 offset, guint64 size, GError **error)
{
    if (size > HEADER_MAX_BYTES) {
        fail(error, NVFP4_ERROR_BAD_MODEL,
             "%s has a header of %" G_GUINT64_FORMAT " bytes, and the limit is 16 MiB. Download it again, or save only "
             "the weights, in shards.",
             file->path, size);
        return NULL;
    }
    g_autofree char *bytes = g_try_malloc0(size + 1);
    if (!bytes) {
        fail_without_memory(file->path, error);
        return NULL;
    }
    return file_read(file->descriptor, file->path, bytes, size, offset, error) ? g_steal_pointer(&bytes) : NULL;
}

guint64 header_load_le64(const char *bytes)
{
    guint64 number;
    memcpy(&number, bytes, sizeof number);
    return GUINT64_FROM_LE(number);
}

gboolean header_measure(StoredTensor *tensor, int element_size)
{
    guint64 size = element_size;
    gboolean empty = FALSE;
    for (int axis = 0; axis < tensor->rank; axis++) {
        empty |= !tensor->shape[axis];
        if (!g_uint64_checked_mul(&size, size, MAX(tensor->shape[axis], 1)) || size > G_MAXINT64)
            return FALSE;
    }
    tensor->size = empty ? 0 : size;
    return TRUE;
}

gboolean header_add(TensorFile *file, const char *name, StoredTensor tensor, GError **error)
{
    if (file->tensors->len == HEADER_MAX_TENSORS)
        return header_fail_too_many(file, error);
    if (!headroom_check_doubling(file->tensors->len, HEADER_BYTES_A_TENSOR, file->path, error))
        return FALSE;
    tensor.name = g_strdup(name);
    g_array_append_val(file->tensors, tensor);
    return TRUE;
}

gboolean header_fail_too_many(const TensorFile *file, GError **error)
{
    return fail(error, NVFP4_ERROR_BAD_MODEL,
                "%s holds more than %d tensors, which is the limit for one file. Save the weights in shards.",
                file->path, HEADER_MAX_TENSORS);
}
