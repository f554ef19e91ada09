#include "checkpoint/checkpoint.h"

#include "checkpoint/folder.h"
#include "runtime/error.h"
#include "runtime/headroom.h"

enum { BYTES_A_NAME = 128 }; /* in a hash table that grows */

static gboolean add_file(Checkpoint *checkpoint, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(checkpoint->folder, name, NULL);
    TensorFile *file = file_cache_open(checkpoint->cache, path, error);
    if (!file)
        return FALSE;
    g_ptr_array_add(checkpoint->files, file);
    if (!headroom_check(BYTES_A_NAME * (guint64)(g_hash_table_size(checkpoint->tensors) + file->tensors->len), path,
                        error))
        return FALSE;
    for (guint i = 0; i < file->tensors->len; i++) {
        StoredTensor *tensor = &g_array_index(file->tensors, StoredTensor, i);
        const StoredTensor *twin = g_hash_table_lookup(checkpoint->tensors, tensor->name);
        if (twin)
            return fail(error, NVFP4_ERROR_BAD_MODEL,
                        "Tensor %.200s is in both %s and %s. Keep one set of weights in that folder.", tensor->name,
                        twin->file->path, path);
        g_hash_table_insert(checkpoint->tensors, tensor->name, tensor);
    }
    return TRUE;
}

static GPtrArray *follow_file(const char *folder, const char *path, GError **error)
{
    g_autofree char *name = g_path_get_basename(path);
    if (g_str_has_suffix(name, ".json"))
        return folder_list_shards(folder, name, error);
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(names, g_steal_pointer(&name));
    return names;
}

Checkpoint *checkpoint_open(FileCache *cache, const char *path, GError **error)
{
    gboolean is_folder = g_file_test(path, G_FILE_TEST_IS_DIR);
    g_autofree char *folder = is_folder ? g_strdup(path) : g_path_get_dirname(path);
    g_autoptr(GPtrArray) names = is_folder ? folder_list_weights(folder, error) : follow_file(folder, path, error);
    if (!names)
        return NULL;

    g_autoptr(Checkpoint) checkpoint = g_new0(Checkpoint, 1);
    checkpoint->path = g_strdup(path);
    checkpoint->folder = g_steal_pointer(&folder);
    checkpoint->cache = cache;
    checkpoint->files = g_ptr_array_new();
    checkpoint->tensors = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < names->len; i++)
        if (!add_file(checkpoint, names->pdata[i], error))
            return NULL;
    return g_steal_pointer(&checkpoint);
}

void checkpoint_free(Checkpoint *checkpoint)
{
    g_hash_table_unref(checkpoint->tensors);
    for (guint i = 0; i < checkpoint->files->len; i++)
        file_cache_close(checkpoint->cache, checkpoint->files->pdata[i]);
    g_ptr_array_unref(checkpoint->files);
    g_free(checkpoint->inferred);
    g_free(checkpoint->folder);
    g_free(checkpoint->path);
    g_free(checkpoint);
}

StoredTensor *checkpoint_find(const Checkpoint *checkpoint, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *name = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return g_hash_table_lookup(checkpoint->tensors, name);
}

const char *checkpoint_metadata(const Checkpoint *checkpoint, const char *key)
{
    const TensorFile *file = checkpoint->files->pdata[0];
    return g_hash_table_lookup(file->metadata, key);
}

char *checkpoint_uuid(const Checkpoint *checkpoint)
{
    g_autofree char *name = g_path_get_basename(checkpoint->path), *folder = g_path_get_basename(checkpoint->folder);
    const char *const places[] = {checkpoint_metadata(checkpoint, "nvfp4.uuid"), name, folder};
    g_autoptr(GRegex) regex =
        g_regex_new("[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}", G_REGEX_RAW, 0, NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autoptr(GMatchInfo) match = NULL;
        if (places[i] && g_regex_match(regex, places[i], 0, &match)) {
            g_autofree char *uuid = g_match_info_fetch(match, 0);
            return g_ascii_strdown(uuid, -1);
        }
    }
    return NULL;
}
