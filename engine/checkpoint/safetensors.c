/* The format: a little-endian 64-bit length, that many bytes of JSON, then the data that the JSON points into. */
#include "checkpoint/safetensors.h"

#include "checkpoint/file.h"
#include "checkpoint/json.h"
#include "runtime/error.h"

enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 16 << 20 };

/* Returns the bytes of one element, or 0. */
static int find_dtype(JsonNode *node, const char **dtype)
{
    static const struct {
        const char *name;
        int size;
    } dtypes[] = {{"BOOL", 1}, {"U8", 1},  {"I8", 1},  {"F8_E4M3", 1}, {"F8_E5M2", 1}, {"F8_E8M0", 1},
                  {"U16", 2},  {"I16", 2}, {"F16", 2}, {"BF16", 2},    {"U32", 4},     {"I32", 4},
                  {"F32", 4},  {"U64", 8}, {"I64", 8}, {"F64", 8}};
    for (gsize i = 0; node_is_string(node) && i < G_N_ELEMENTS(dtypes); i++)
        if (g_str_equal(json_node_get_string(node), dtypes[i].name)) {
            *dtype = dtypes[i].name;
            return dtypes[i].size;
        }
    return 0;
}

/* Returns how many there are, or -1. */
static int read_sizes(JsonNode *node, gint64 *sizes, guint capacity)
{
    JsonArray *array = node_is_array(node) ? json_node_get_array(node) : NULL;
    if (!array || json_array_get_length(array) > capacity)
        return -1;
    for (guint i = 0; i < json_array_get_length(array); i++) {
        JsonNode *size = json_array_get_element(array, i);
        if (!node_is_integer(size) || (sizes[i] = json_node_get_int(size)) < 0)
            return -1;
    }
    return (int)json_array_get_length(array);
}

/* Returns what is wrong with the entry, or NULL. */
static const char *read_entry(JsonNode *node, guint64 data_start, StoredTensor *tensor)
{
    if (!node_is_object(node))
        return "is not an object";
    JsonObject *entry = json_node_get_object(node);
    tensor->size = find_dtype(json_object_get_member(entry, "dtype"), &tensor->dtype);
    if (!tensor->size)
        return "has an unknown dtype";
    tensor->rank = read_sizes(json_object_get_member(entry, "shape"), tensor->shape, STORED_MAX_RANK);
    if (tensor->rank < 0)
        return "has an invalid shape";
    for (int axis = 0; axis < tensor->rank; axis++)
        if (!g_uint64_checked_mul(&tensor->size, tensor->size, tensor->shape[axis]))
            return "has an impossible shape";
    gint64 range[2] = {0};
    if (read_sizes(json_object_get_member(entry, "data_offsets"), range, 2) != 2 || range[1] < range[0] ||
        (guint64)(range[1] - range[0]) != tensor->size)
        return "has offsets that do not fit its shape";
    tensor->offset = data_start + range[0];
    return NULL;
}

static gboolean fail_truncated(const TensorFile *file, guint64 needed, GError **error)
{
    return fail(error, NVFP4_ERROR_BAD_MODEL,
                "%s is truncated: it has %" G_GUINT64_FORMAT " bytes, and needs %" G_GUINT64_FORMAT
                ". Download it again.",
                file->path, (guint64)file->status.st_size, needed);
}

static gboolean fail_foreign(const TensorFile *file, const char *start, GError **error)
{
    const char *kind = g_str_has_prefix(start, "version ") ? "a Git LFS pointer. Run 'git lfs pull' in its folder"
                       : g_str_has_prefix(start, "<")      ? "a web page. Download the raw file"
                                                           : "not a safetensors file with a header under 16 MiB. "
                                                             "Download it again";
    return fail(error, NVFP4_ERROR_BAD_MODEL, "%s is %s.", file->path, kind);
}

static JsonObject *read_table(const TensorFile *file, guint64 *data_start, GError **error)
{
    char start[LENGTH_BYTES + 1] = {0};
    guint64 length;
    if (file->status.st_size < LENGTH_BYTES) {
        fail_truncated(file, LENGTH_BYTES, error);
        return NULL;
    }
    if (!file_read(file->descriptor, file->path, start, LENGTH_BYTES, 0, error))
        return NULL;
    memcpy(&length, start, LENGTH_BYTES);
    length = GUINT64_FROM_LE(length);
    if (length > MAX_HEADER_BYTES) {
        fail_foreign(file, start, error);
        return NULL;
    }
    *data_start = LENGTH_BYTES + length;
    if (*data_start > (guint64)file->status.st_size) {
        fail_truncated(file, *data_start, error);
        return NULL;
    }
    g_autofree char *text = g_malloc0(length + 1);
    if (!file_read(file->descriptor, file->path, text, length, LENGTH_BYTES, error))
        return NULL;
    return parse_json_object(text, file->path, error);
}

/* The format allows only strings, but some writers put the JSON itself where its text belongs. */
static void keep_metadata(G_GNUC_UNUSED JsonObject *object, const char *name, JsonNode *node, gpointer metadata)
{
    char *text = node_is_string(node) ? json_node_dup_string(node) : json_to_string(node, FALSE);
    g_hash_table_insert(metadata, g_strdup(name), text);
}

gboolean safetensors_read_header(TensorFile *file, GError **error)
{
    guint64 data_start = 0, end = 0;
    g_autoptr(JsonObject) table = read_table(file, &data_start, error);
    if (!table)
        return FALSE;
    JsonObjectIter iter;
    const char *name;
    JsonNode *node;
    for (json_object_iter_init_ordered(&iter, table); json_object_iter_next_ordered(&iter, &name, &node);) {
        if (g_str_equal(name, "__metadata__")) {
            if (node_is_object(node))
                json_object_foreach_member(json_node_get_object(node), keep_metadata, file->metadata);
            continue;
        }
        StoredTensor tensor = {.file = file};
        const char *problem = read_entry(node, data_start, &tensor);
        if (problem)
            return fail(error, NVFP4_ERROR_BAD_MODEL, "%s is damaged: tensor %.200s %s. Download it again.", file->path,
                        name, problem);
        tensor.name = g_strdup(name);
        g_array_append_val(file->tensors, tensor);
        end = MAX(end, tensor.offset + tensor.size);
    }
    return end <= (guint64)file->status.st_size || fail_truncated(file, end, error);
}
