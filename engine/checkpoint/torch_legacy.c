/* Five pickles come first. After them, each storage is a 64-bit count and its elements, always little-endian. */
#include "checkpoint/torch_legacy.h"

#include "checkpoint/dtype.h"
#include "checkpoint/header.h"
#include "checkpoint/pickle.h"
#include "checkpoint/state_dict.h"
#include "runtime/error.h"
#include "runtime/headroom.h"

enum { MAGIC_NUMBER, FORMAT_VERSION, MACHINE, CONTENTS, STORAGE_ORDER, PICKLES };

typedef struct {
    const TensorFile *file;
    GHashTable *extents; /* by key; the offset is 0 until the storage has been placed */
} Storages;

gboolean torch_legacy_is_start(const char *start)
{
    return g_str_has_prefix(start, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.");
}

static gboolean refuse(const Storages *storages, const char *problem, GError **error)
{
    return fail(error, NVFP4_ERROR_BAD_MODEL, "%s %s. Download it again.", storages->file->path, problem);
}

/* A storage's id is ("storage", class, key, device, length, view). A view is part of another, and went in PyTorch 1.0.
 */
static gboolean measure_storages(Storages *storages, const Pickle *contents, GError **error)
{
    for (guint i = 0; i < contents->values->len; i++) {
        const PickleValue *value = contents->values->pdata[i];
        if (!pickle_is(value, PICKLE_PERSISTENT))
            continue;
        const PickleValue *id = value->argument, *type = pickle_item(id, 1), *key = pickle_item(id, 2);
        const PickleValue *length = pickle_item(id, 4);
        const Dtype *dtype = pickle_is(type, PICKLE_GLOBAL) ? dtype_from_torch(type->name) : NULL;
        Extent extent = {0};
        if (!dtype || !pickle_is(key, PICKLE_STRING) || key->length > STATE_DICT_MAX_NAME ||
            !pickle_is(length, PICKLE_INTEGER) || pickle_count(pickle_item(id, 5)) ||
            !g_uint64_checked_mul(&extent.size, length->integer, dtype->size))
            return refuse(storages, "has a storage that is damaged, or is not of plain numbers", error);
        if (!headroom_check_doubling(g_hash_table_size(storages->extents), HEADER_BYTES_A_TENSOR, storages->file->path,
                                     error))
            return FALSE;
        g_hash_table_insert(storages->extents, g_strndup(key->text, key->length), g_memdup2(&extent, sizeof extent));
    }
    return TRUE;
}

static gboolean place_storages(Storages *storages, const PickleValue *order, guint64 offset, GError **error)
{
    guint64 end = storages->file->status.st_size;
    for (guint i = 0; i < pickle_count(order); i++) {
        const PickleValue *key = pickle_item(order, i);
        g_autofree char *name = pickle_is(key, PICKLE_STRING) ? g_strndup(key->text, key->length) : g_strdup("");
        Extent *extent = g_hash_table_lookup(storages->extents, name);
        if (!extent || extent->offset)
            return refuse(storages, "has a damaged list of storages", error);
        extent->offset = offset + sizeof(guint64);
        if (extent->offset > end || extent->size > end - extent->offset)
            return refuse(storages, "is truncated", error);
        offset = extent->offset + extent->size;
    }
    return TRUE;
}

static gboolean locate_storage(const char *key, Extent *extent, gpointer data, GError **error)
{
    const Storages *storages = data;
    const Extent *found = g_hash_table_lookup(storages->extents, key);
    if (!found || !found->offset)
        return refuse(storages, "lacks a storage", error);
    *extent = *found;
    return TRUE;
}

gboolean torch_legacy_read_header(TensorFile *file, GError **error)
{
    gsize size = MIN(file->status.st_size, HEADER_MAX_BYTES), starts[PICKLES + 1] = {0};
    g_autofree char *bytes = header_read(file, 0, size, error);
    if (!bytes)
        return FALSE;
    g_autoptr(GHashTable) extents = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    Storages storages = {file, extents};
    for (int i = 0; i < PICKLES; i++) {
        g_autoptr(Pickle) pickle =
            pickle_read(bytes + starts[i], size - starts[i], state_dict_allows, file->path, error);
        if (!pickle)
            return FALSE;
        starts[i + 1] = starts[i] + pickle->size;
        if ((i == CONTENTS && !measure_storages(&storages, pickle, error)) ||
            (i == STORAGE_ORDER && !place_storages(&storages, pickle->root, starts[PICKLES], error)))
            return FALSE;
    }
    return state_dict_read(file, bytes + starts[CONTENTS], size - starts[CONTENTS], locate_storage, &storages, error);
}
