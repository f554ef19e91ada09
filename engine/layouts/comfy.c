#include "layouts/comfy.h"

#include "checkpoint/config.h"
#include "layouts/nvfp4_order.h"
#include "runtime/error.h"

enum { MAX_DECLARATION_BYTES = 64 << 10 };

static const struct {
    const char *name;
    Encoding encoding;
} formats[] = {
    {"nvfp4", ENCODING_NVFP4},        {"int8_tensorwise", ENCODING_INT8}, {"convrot_w4a4", ENCODING_INT4},
    {"float8_e4m3fn", ENCODING_E4M3}, {"float8_e5m2", ENCODING_E5M2},
};

/* The header's declarations, by layer. ModelOpt can write them too, but keeps to its own layout. */
static JsonObject *header_layers(Layouts *layouts, const TensorFile *file, GError **error)
{
    JsonObject *layers = g_hash_table_lookup(layouts->headers, file);
    if (layers)
        return layers;
    const char *text = g_hash_table_lookup(file->metadata, "_quantization_metadata");
    if (text && !rewritten_by_modelopt(file)) {
        Config header = {.path = g_strconcat("The _quantization_metadata of ", file->path, NULL)};
        header.object = parse_json_object(text, header.path, &header.error);
        JsonObject *section = config_section(&header, "layers").object;
        layers = section ? json_object_ref(section) : NULL;
        if (!config_close(&header, error))
            return NULL;
    }
    layers = layers ? layers : json_object_new();
    g_hash_table_insert(layouts->headers, (gpointer)file, layers);
    return layers;
}

static Config declared_in_header(JsonNode *entry, const char *layer, const TensorFile *file)
{
    Config config = {.path = g_strdup_printf("The declaration of %.200s in %s", layer, file->path)};
    config.object = node_is_object(entry) ? json_node_dup_object(entry) : json_object_new();
    if (node_is_string(entry))
        json_object_set_string_member(config.object, "format", json_node_get_string(entry));
    return config;
}

static Config declared_in_tensor(const StoredTensor *tensor)
{
    Config config = {.path = g_strdup_printf("Tensor %.200s in %s", tensor->name, tensor->file->path)};
    if (!g_str_equal(tensor->dtype, "U8") || tensor->size > MAX_DECLARATION_BYTES) {
        refuse_tensor(&config.error, tensor,
                      "should be up to 64 KiB of U8, with ComfyUI's JSON. Download the file again");
        return config;
    }
    g_autofree char *text = g_malloc0(tensor->size + 1);
    if (stored_read(tensor, 0, text, tensor->size, &config.error))
        config.object = parse_json_object(text, config.path, &config.error);
    return config;
}

static int read_rotation(Config *config, gboolean always)
{
    Config params = config_section(config, "params");
    if (!always && !config_flag(config, "convrot", config_flag(&params, "convrot", FALSE)))
        return 0;
    int size = config_int(config, "convrot_groupsize", config_int(&params, "convrot_groupsize", 256, 1, G_MAXINT), 1,
                          G_MAXINT);
    config_require(config, "convrot_groupsize", size == 4 || size == 16 || size == 64 || size == MAX_ROTATION,
                   "4, 16, 64 or 256");
    return size;
}

static void apply_declaration(Config *config, StoredLayer *layer)
{
    const char *format = config_string(config, "format", NULL);
    config_require(config, "format", format != NULL, "the name of a format");
    Weight *weight = &layer->weight;
    for (gsize i = 0; format && i < G_N_ELEMENTS(formats); i++)
        if (g_str_equal(format, formats[i].name)) {
            layer->format = formats[i].name;
            weight->encoding = formats[i].encoding;
        }
    if (!layer->format && !config->error)
        fail(&config->error, NVFP4_ERROR_BAD_MODEL,
             "%s names the format \"%.80s\", which is not supported. Use weights in " SUPPORTED_FORMATS ".",
             config->path, format);

    layer->scales = ".weight_scale";
    if (weight->encoding == ENCODING_NVFP4) {
        layer->global_scale = ".weight_scale_2";
        weight->high_nibble_first = weight->swizzled = TRUE;
        weight->fp4_activations = !config_flag(config, "full_precision_matrix_mult", FALSE);
    } else if (weight->encoding == ENCODING_INT8 || weight->encoding == ENCODING_INT4) {
        weight->rotation = read_rotation(config, weight->encoding == ENCODING_INT4);
    }
}

gboolean comfy_read(Layouts *layouts, StoredLayer *layer, GError **error)
{
    const StoredTensor *codes = layer_tensor(layouts, layer, ".weight");
    const StoredTensor *tensor = layer_tensor(layouts, layer, ".comfy_quant");
    JsonObject *layers = codes ? header_layers(layouts, codes->file, error) : NULL;
    if (codes && !layers)
        return FALSE;
    JsonNode *entry = layers ? json_object_get_member(layers, layer->name) : NULL;
    if (!entry && !tensor)
        return TRUE;
    Config config = entry ? declared_in_header(entry, layer->name, codes->file) : declared_in_tensor(tensor);
    apply_declaration(&config, layer);
    return config_close(&config, error);
}
