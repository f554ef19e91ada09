#include "inspect/network.h"

#include "layouts/xpo3.h"
#include "runtime/json_text.h"

char *layer_of(const StoredTensor *tensor)
{
    const char *suffix = strrchr(tensor->name, '.');
    gboolean is_matrix =
        suffix && (g_str_equal(suffix, XPO3_CODES) ||
                   (tensor->rank == 2 &&
                    g_strv_contains((const char *const[]){".weight", ".weight_packed", ".qweight", NULL}, suffix)));
    return is_matrix ? g_strndup(tensor->name, suffix - tensor->name) : NULL;
}

static gboolean check_complete(const Layouts *layouts, const StoredLayer *layer, const StoredTensor *codes,
                               GError **error)
{
    const char *const needed[] = {layer->scales, layer->global_scale};
    for (gsize i = 0; i < G_N_ELEMENTS(needed); i++)
        if (needed[i] && !layer_tensor(layouts, layer, needed[i]))
            return refuse_tensor(error, codes, "lacks its %s. Check that every shard is there", needed[i] + 1);
    return TRUE;
}

static JsonObject *inspect_layer(Layouts *layouts, const char *name, const StoredTensor *codes, GError **problem)
{
    JsonObject *report = json_object_new();
    StoredLayer layer;
    json_add_text(report, "name", name);
    GError **error = *problem ? NULL : problem;
    if (!layer_read(layouts, name, &layer, error) || !check_complete(layouts, &layer, codes, error)) {
        json_add_text(report, "format", "unreadable");
        return report;
    }
    const Weight *weight = &layer.weight;
    json_add_text(report, "format", layer.format);
    int64_t rows = codes->shape[0],
            columns = (int64_t)(codes->shape[1] * (encoding_bits(weight->encoding) == 4 ? 2ull : 1ull));
    if (!layer.any_shape || xpo3_measure(layouts, name, &rows, &columns)) {
        json_object_set_int_member(report, "rows", rows);
        json_object_set_int_member(report, "columns", columns);
    }
    if (weight->encoding == ENCODING_NVFP4) {
        json_add_text(report, "nibble-order", weight->high_nibble_first ? "high-first" : "low-first");
        json_add_text(report, "scale-layout", weight->swizzled ? "swizzled" : "plain");
        json_object_set_boolean_member(report, "fp4-activations", weight->fp4_activations);
    }
    if (weight->rotation)
        json_object_set_int_member(report, "rotation", weight->rotation);
    json_object_set_boolean_member(report, "awq", layer.awq_vector != NULL);
    return report;
}

/* What our converter recorded. */
static void add_conversion(JsonObject *report, const TensorFile *file)
{
    static const char *const keys[] = {"format_version", "family", "variant", "uuid", "source", "layout"};
    if (!g_hash_table_contains(file->metadata, "nvfp4.format_version"))
        return;
    JsonObject *conversion = json_object_new();
    for (gsize i = 0; i < G_N_ELEMENTS(keys); i++) {
        g_autofree char *key = g_strconcat("nvfp4.", keys[i], NULL);
        json_add_text(conversion, keys[i], g_hash_table_lookup(file->metadata, key));
    }
    json_object_set_object_member(report, "conversion", conversion);
}

JsonObject *inspect_network(const Checkpoint *checkpoint, const LayoutOverrides *overrides, GError **problem)
{
    g_auto(Layouts) layouts = layouts_start(checkpoint);
    layouts.overrides = *overrides;
    layouts_check_version(checkpoint, problem);
    JsonArray *layers = json_array_new();
    gint64 bytes = 0;
    for (guint f = 0; f < checkpoint->files->len; f++) {
        const TensorFile *file = checkpoint->files->pdata[f];
        bytes += file->status.st_size;
        for (guint i = 0; i < file->tensors->len; i++) {
            const StoredTensor *tensor = &g_array_index(file->tensors, StoredTensor, i);
            g_autofree char *name = layer_of(tensor);
            if (name)
                json_array_add_object_element(layers, inspect_layer(&layouts, name, tensor, problem));
        }
    }
    JsonObject *report = json_object_new();
    json_add_text(report, "path", checkpoint->path);
    json_object_set_int_member(report, "files", checkpoint->files->len);
    json_object_set_int_member(report, "tensors", g_hash_table_size(checkpoint->tensors));
    json_object_set_int_member(report, "bytes", bytes);
    json_add_text(report, "inference", layouts_inference(&layouts));
    add_conversion(report, checkpoint->files->pdata[0]);
    json_object_set_array_member(report, "layers", layers);
    return report;
}
