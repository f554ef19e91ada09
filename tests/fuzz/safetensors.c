/* The input is a config.json, a safetensors header and the start of its data. Its layers go to the layout readers. */
#include "checkpoint/json.h"
#include "harness.h"
#include "layouts/binder.h"

enum { FILLER_BYTES = 32 << 10, FILLER = 0x38 /* finite and positive in every type */, SMALL_TENSOR = 256 };
enum { MOST_LAYERS = 2, MAX_SIDE = 1 << 16 };

static char *layer_of(const StoredTensor *tensor)
{
    gboolean is_matrix = g_str_has_suffix(tensor->name, ".weight") && tensor->rank == 2 && tensor->size &&
                         tensor->shape[0] <= MAX_SIDE && tensor->shape[1] <= MAX_SIDE;
    return is_matrix ? g_strndup(tensor->name, strlen(tensor->name) - strlen(".weight")) : NULL;
}

static void try_table(const Checkpoint *checkpoint, const char *name, gint64 rows, gint64 columns)
{
    Table table = {0};
    Binder binder = binder_start(checkpoint);
    bind_table(&binder, &table, name, rows, columns);
    g_autofree float *row = g_new(float, columns);
    g_assert_true(binder.error || table_read_row(&table, rows - 1, row, NULL));
    binder_finish(&binder, NULL);
}

static gboolean try_layer(const Checkpoint *checkpoint, const char *name, gint64 rows, gint64 columns)
{
    g_autoptr(GError) error = NULL;
    WeightGroup group = {0};
    Weight weight = {0};
    Binder binder = binder_start(checkpoint);
    binder.group = &group;
    bind_linear(&binder, &weight, name, rows, columns, FALSE);
    gboolean bound = !binder.error, finished = binder_finish(&binder, &error);
    check_outcome(finished, error);
    weight_group_clear(&group);
    if (bound)
        try_table(checkpoint, name, rows, columns);
    return bound;
}

static gboolean try_layers(const Checkpoint *checkpoint)
{
    const TensorFile *file = checkpoint->files->pdata[0];
    gboolean bound = FALSE;
    check_tensors(file);
    for (guint i = 0, layers = 0; i < file->tensors->len && layers < MOST_LAYERS; i++) {
        const StoredTensor *tensor = &g_array_index(file->tensors, StoredTensor, i);
        g_autofree char *name = layer_of(tensor);
        layers += name != NULL;
        /* A byte may hold two weights. */
        if (name)
            bound |= try_layer(checkpoint, name, tensor->shape[0], 2 * tensor->shape[1]) ||
                     try_layer(checkpoint, name, tensor->shape[0], tensor->shape[1]);
    }
    return bound;
}

gboolean target_try(const char *input, gsize size)
{
    Part rest = {input, size}, config = next_part(&rest), header = next_part(&rest);
    guint64 length = GUINT64_TO_LE(header.size);
    gsize filler = sizeof length + header.size + rest.size;
    g_autofree char *bytes = g_malloc(filler + FILLER_BYTES);
    memcpy(mempcpy(mempcpy(bytes, &length, sizeof length), header.bytes, header.size), rest.bytes, rest.size);
    memset(bytes + filler, FILLER, FILLER_BYTES);
    harness_put("config.json", config, NULL);
    harness_put("a.safetensors", (Part){bytes, filler + FILLER_BYTES}, NULL);

    g_autofree char *path = g_build_filename(harness_folder(), "a.safetensors", NULL);
    g_autoptr(GError) error = NULL;
    FileCache cache;
    file_cache_init(&cache);
    Checkpoint *checkpoint = checkpoint_open(&cache, path, &error);
    gboolean bound = check_outcome(checkpoint != NULL, error) && checkpoint && try_layers(checkpoint);
    g_clear_pointer(&checkpoint, checkpoint_free);
    file_cache_clear(&cache);
    return bound;
}

static void add_entry(GString *header, const StoredTensor *tensor, gsize offset)
{
    g_string_append_printf(header, ",\"%s\":{\"dtype\":\"%s\",\"shape\":[", tensor->name, tensor->dtype);
    for (int axis = 0; axis < tensor->rank; axis++)
        g_string_append_printf(header, "%s%" G_GINT64_FORMAT, axis ? "," : "", tensor->shape[axis]);
    g_string_append_printf(header, "],\"data_offsets\":[%zu,%zu]}", offset, offset + (gsize)tensor->size);
}

/* One layer, and what the file says of all of them. Its large tensors lie in the filler. */
static GBytes *cut_out_layer(const Checkpoint *checkpoint, const char *layer)
{
    const TensorFile *file = checkpoint->files->pdata[0];
    g_autoptr(JsonNode) metadata = json_from_string("{}", NULL);
    GHashTableIter iter;
    gpointer key, value;
    for (g_hash_table_iter_init(&iter, file->metadata); g_hash_table_iter_next(&iter, &key, &value);)
        json_object_set_string_member(json_node_get_object(metadata), key, value);
    g_autofree char *metadata_text = json_to_string(metadata, FALSE), *prefix = g_strconcat(layer, ".", NULL);

    GString *example = g_string_new(NULL);
    g_autoptr(GString) data = g_string_new(NULL);
    append_file(example, checkpoint->folder, "config.json");
    g_string_append_printf(example, SEPARATOR "{\"__metadata__\":%s", metadata_text);
    for (guint i = 0; i < file->tensors->len; i++) {
        const StoredTensor *tensor = &g_array_index(file->tensors, StoredTensor, i);
        char bytes[SMALL_TENSOR];
        if (!g_str_has_prefix(tensor->name, prefix) && strchr(tensor->name, '.'))
            continue;
        add_entry(example, tensor, tensor->size <= SMALL_TENSOR ? data->len : 8 * SMALL_TENSOR);
        if (tensor->size <= SMALL_TENSOR && stored_read(tensor, 0, bytes, tensor->size, NULL))
            g_string_append_len(data, bytes, (gssize)tensor->size);
    }
    g_string_append_len(g_string_append(example, "}" SEPARATOR), data->str, (gssize)data->len);
    return g_string_free_to_bytes(example);
}

void target_add_examples(GPtrArray *examples)
{
    FileCache cache;
    file_cache_init(&cache);
    g_autoptr(GDir) dir = g_dir_open(FIXTURES "/layouts", 0, NULL);
    g_autoptr(GList) names = NULL;
    g_autoptr(GStringChunk) kept = g_string_chunk_new(256);
    for (const char *name; (name = g_dir_read_name(dir));)
        names = g_list_insert_sorted(names, g_string_chunk_insert(kept, name), (GCompareFunc)strcmp);
    for (const GList *name = names; name; name = name->next) {
        g_autofree char *folder = g_build_filename(FIXTURES, "layouts", name->data, NULL);
        g_autoptr(Checkpoint) checkpoint = checkpoint_open(&cache, folder, NULL);
        const TensorFile *file = checkpoint ? checkpoint->files->pdata[0] : NULL;
        for (guint i = 0; file && i < file->tensors->len; i++) {
            g_autofree char *layer = layer_of(&g_array_index(file->tensors, StoredTensor, i));
            if (layer)
                g_ptr_array_add(examples, cut_out_layer(checkpoint, layer));
        }
    }
    file_cache_clear(&cache);
}
