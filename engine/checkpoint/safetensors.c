/* The format: a little-endian 64-bit length, that many bytes of JSON, then the data that the JSON points into. */
#include "checkpoint/safetensors.h"

#include "checkpoint/dtype.h"
#include "checkpoint/file.h"
#include "checkpoint/header.h"
#include "checkpoint/json.h"
#include "runtime/error.h"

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
    JsonNode *type = json_object_get_member(entry, "dtype");
    const Dtype *dtype = node_is_string(type) ? dtype_from_name(json_node_get_string(type)) : NULL;
    if (!dtype)
        return "has an unknown dtype";
    tensor->dtype = dtype->name;
    tensor->rank = read_sizes(json_object_get_member(entry, "shape"), tensor->shape, STORED_MAX_RANK);
    if (tensor->rank < 0)
        return "has an invalid shape";
    if (!header_measure(tensor, dtype->size))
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

gboolean safetensors_is_start(const char *start)
{
    char first = start[SAFETENSORS_LENGTH_BYTES];
    return header_load_le64(start) <= G_MAXUINT32 && (first == '{' || g_ascii_isspace(first));
}

static JsonObject *read_table(const TensorFile *file, guint64 *data_start, GError **error)
{
    char start[SAFETENSORS_LENGTH_BYTES];
    if (file->status.st_size <= SAFETENSORS_LENGTH_BYTES) {
        fail_truncated(file, SAFETENSORS_LENGTH_BYTES + strlen("{}"), error);
        return NULL;
    }
    if (!file_read(file->descriptor, file->path, start, sizeof start, 0, error))
        return NULL;
    *data_start = sizeof start + header_load_le64(start);
    if (*data_start > (guint64)file->status.st_size) {
        fail_truncated(file, *data_start, error);
        return NULL;
    }
    g_autofree char *text = header_read(file, sizeof start, header_load_le64(start), error);
    return text ? parse_json_object(text, file->path, error) : NULL;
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
        if (!header_add(file, name, tensor, error))
            return FALSE;
        end = MAX(end, tensor.offset + tensor.size);
    }
    return end <= (guint64)file->status.st_size || fail_truncated(file, end, error);
}
