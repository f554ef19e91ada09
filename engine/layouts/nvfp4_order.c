#include "layouts/nvfp4_order.h"

#include "checkpoint/config.h"

typedef struct {
    NibbleOrder nibbles;
    ScaleLayout scales;
    gboolean trusted; /* nothing is known, and a plain export is by far the likeliest */
} Origin;

gboolean rewritten_by_modelopt(const TensorFile *file)
{
    const char *config = g_hash_table_lookup(file->metadata, "quantization_config");
    return config && strstr(config, "\"modelopt\"");
}

/* Swizzling pads the scales to whole tiles. ModelOpt may also pad plain ones, to 16 columns. */
static ScaleLayout layout_by_shape(const StoredTensor *codes, const StoredTensor *scales)
{
    if (!codes || !scales || codes->rank != 2 || scales->rank != 2)
        return scales && scales->rank == 1 ? SCALES_SWIZZLED : SCALES_UNSTATED;
    if (scales->shape[0] % SCALE_TILE_ROWS || scales->shape[1] % SCALE_TILE_BLOCKS)
        return SCALES_PLAIN;
    gboolean more_columns = scales->shape[1] > codes->shape[1] / (NVFP4_BLOCK / 2) && scales->shape[1] % 16;
    return scales->shape[0] > codes->shape[0] || more_columns ? SCALES_SWIZZLED : SCALES_UNSTATED;
}

/* An exporter treats all layers alike, so one of an awkward size speaks for the rest. */
static ScaleLayout layout_by_any_shape(const Layouts *layouts, const TensorFile *file)
{
    static const char suffix[] = ".weight_scale_2";
    ScaleLayout layout = SCALES_UNSTATED;
    for (guint i = 0; !layout && i < file->tensors->len; i++) {
        const char *name = g_array_index(file->tensors, StoredTensor, i).name;
        if (!g_str_has_suffix(name, suffix))
            continue;
        g_autofree char *stem = g_strndup(name, strlen(name) - strlen(suffix));
        const StoredLayer layer = {.name = stem};
        if (!layer_tensor(layouts, &layer, ".comfy_quant"))
            layout = layout_by_shape(layer_tensor(layouts, &layer, ".weight"),
                                     layer_tensor(layouts, &layer, ".weight_scale"));
    }
    return layout;
}

static gboolean find_origin(const Layouts *layouts, const TensorFile *file, Origin *origin, GError **error)
{
    const char *folder = layouts->checkpoint->folder;
    Config config = config_open_optional(folder, "config.json"),
           section = config_section(&config, "quantization_config");
    g_autofree char *sidecar = g_build_filename(folder, "hf_quant_config.json", NULL);
    gboolean exported = g_str_equal(config_string(&section, "quant_method", ""), "modelopt") ||
                        g_file_test(sidecar, G_FILE_TEST_EXISTS) ||
                        g_strcmp0(g_hash_table_lookup(file->metadata, "nvfp4.layout"), "modelopt") == 0;
    *origin = (Origin){.scales = layout_by_any_shape(layouts, file)};
    if (exported && !origin->scales && !rewritten_by_modelopt(file))
        origin->scales = SCALES_PLAIN;
    if (exported || rewritten_by_modelopt(file) || origin->scales == SCALES_PLAIN) /* ComfyUI always swizzles */
        origin->nibbles = NIBBLES_LOW_FIRST;
    origin->trusted = config.object && !origin->nibbles && !origin->scales;
    return config_close(&config, error);
}

static const Origin *origin_of(Layouts *layouts, const TensorFile *file, GError **error)
{
    Origin found;
    if (!g_hash_table_contains(layouts->origins, file) && find_origin(layouts, file, &found, error))
        g_hash_table_insert(layouts->origins, (gpointer)file, g_memdup2(&found, sizeof found));
    return g_hash_table_lookup(layouts->origins, file);
}

gboolean nvfp4_settle_order(Layouts *layouts, StoredLayer *layer, GError **error)
{
    const StoredTensor *codes = layer_tensor(layouts, layer, layer->codes);
    const StoredTensor *scales = layer_tensor(layouts, layer, layer->scales);
    /* A missing tensor is the fault to report, and the other names are ModelOpt's alone. */
    if (!codes || !scales || !layer_tensor(layouts, layer, layer->global_scale) ||
        !g_str_equal(layer->scales, ".weight_scale")) {
        layer->weight.swizzled = layout_by_shape(codes, scales) == SCALES_SWIZZLED;
        return TRUE;
    }
    const Origin *origin = origin_of(layouts, codes->file, error);
    if (!origin)
        return FALSE;
    const LayoutOverrides *overrides = &layouts->overrides;
    layer->weight.high_nibble_first = !origin->nibbles && overrides->nibbles == NIBBLES_HIGH_FIRST;
    layer->weight.swizzled = (origin->scales ? (int)origin->scales : overrides->scales) == SCALES_SWIZZLED;
    if (origin->trusted && !overrides->nibbles && !overrides->scales) {
        layout_warn(overrides,
                    "The checkpoint does not say how its NVFP4 layers are laid out, so they are read as ModelOpt "
                    "exports them. To confirm that, set options to nibble-order=low-first,scale-layout=plain. For "
                    "ComfyUI's layout, set nibble-order=high-first,scale-layout=swizzled.");
        return TRUE;
    }
    if (!origin->nibbles && !overrides->nibbles)
        return refuse_tensor(error, codes,
                             "is NVFP4, but the file does not say in which layout, and a wrong one gives "
                             "garbage. Set options to nibble-order=high-first,scale-layout=swizzled for ComfyUI's, or "
                             "to nibble-order=low-first,scale-layout=plain for ModelOpt's");
    return origin->scales || overrides->scales ||
           refuse_tensor(error, scales,
                         "may be swizzled or not, and the file does not say. Set options to "
                         "scale-layout=swizzled if it is ComfyUI's or was exported with ModelOpt's "
                         "enable_swizzle_layout, and otherwise to scale-layout=plain");
}
