#include "checkpoint/checkpoint.h"

#include "checkpoint/json.h"
#include "runtime/error.h"

static int compare_names(gconstpointer a, gconstpointer b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Hidden files are passed over: macOS leaves a "._" twin beside each file that it copies to other systems. */
static GPtrArray *list_files(const char *folder, const char *suffix)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    for (const char *name; dir && (name = g_dir_read_name(dir));)
        if (name[0] != '.' && g_str_has_suffix(name, suffix))
            g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_sort(names, compare_names);
    return names;
}

static GPtrArray *list_shards(const char *folder, const char *index_name, GError **error)
{
    g_autofree char *path = g_build_filename(folder, index_name, NULL);
    g_autoptr(JsonObject) index = read_json_object(path, error);
    if (!index)
        return NULL;
    JsonNode *map = json_object_get_member(index, "weight_map");
    g_autoptr(GList) values = node_is_object(map) ? json_object_get_values(json_node_get_object(map)) : NULL;
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    GList *value = values;
    for (; value && node_is_string(value->data) && !strchr(json_node_get_string(value->data), '/'); value = value->next)
        if (g_hash_table_add(seen, (char *)json_node_get_string(value->data)))
            g_ptr_array_add(names, json_node_dup_string(value->data));
    if (value || !values) {
        fail(error, NVFP4_ERROR_BAD_MODEL,
             "In %s, \"weight_map\" must map tensors to files in the same folder. Download it again.", path);
        return NULL;
    }
    return g_steal_pointer(&names);
}

static gboolean any_exists(const char *folder, const GPtrArray *names)
{
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *path = g_build_filename(folder, names->pdata[i], NULL);
        if (g_file_test(path, G_FILE_TEST_EXISTS | G_FILE_TEST_IS_SYMLINK))
            return TRUE;
    }
    return FALSE;
}

static GPtrArray *choose_files(const char *folder, GError **error)
{
    static const char standard[] = "diffusion_pytorch_model.safetensors";
    g_autoptr(GPtrArray) files = list_files(folder, ".safetensors");
    g_autoptr(GPtrArray) indexes = list_files(folder, ".safetensors.index.json");
    if (indexes->len == 1) {
        g_autoptr(GPtrArray) shards = list_shards(folder, indexes->pdata[0], error);
        /* Quantized copies often keep the index of the shards that they replaced. */
        if (!shards || any_exists(folder, shards) || !files->len)
            return g_steal_pointer(&shards);
    }
    /* Variants such as diffusion_pytorch_model.fp16.safetensors give way to the standard file, as in diffusers. */
    if (g_ptr_array_find_with_equal_func(files, standard, g_str_equal, NULL))
        for (guint i = files->len; i-- > 0;)
            if (g_pattern_match_simple("diffusion_pytorch_model.*.safetensors", files->pdata[i]))
                g_ptr_array_remove_index(files, i);
    return g_steal_pointer(&files);
}

static gboolean add_file(Checkpoint *checkpoint, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(checkpoint->folder, name, NULL);
    TensorFile *file = file_cache_open(checkpoint->cache, path, error);
    if (!file)
        return FALSE;
    g_ptr_array_add(checkpoint->files, file);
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
        return list_shards(folder, name, error);
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(names, g_steal_pointer(&name));
    return names;
}

Checkpoint *checkpoint_open(FileCache *cache, const char *path, GError **error)
{
    gboolean is_folder = g_file_test(path, G_FILE_TEST_IS_DIR);
    g_autofree char *folder = is_folder ? g_strdup(path) : g_path_get_dirname(path);
    g_autoptr(GPtrArray) names = is_folder ? choose_files(folder, error) : follow_file(folder, path, error);
    if (!names)
        return NULL;
    if (!names->len) {
        fail(error, NVFP4_ERROR_NOT_FOUND, "%s holds no .safetensors file. Download the weights in that format.",
             folder);
        return NULL;
    }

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
    g_free(checkpoint->folder);
    g_free(checkpoint->path);
    g_free(checkpoint);
}
