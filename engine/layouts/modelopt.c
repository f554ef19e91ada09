#include "layouts/modelopt.h"

static const struct {
    const char *codes, *block_scales, *global_scale;
} namings[] = {
    {".weight", ".weight_quantizer._scale", ".weight_quantizer._double_scale"}, /* a state dict */
    {".weight", ".weight_scale", ".weight_scale_2"},                            /* a Hugging Face export */
    {".weight_packed", ".weight_block_scale", ".weight_global_scale"},          /* the "Blockwise" repositories */
};

static void bind_input_scale(Binder *binder, Weight *weight, const char *name)
{
    static const char *const vectors[] = {".input_quantizer._pre_quant_scale", ".pre_quant_scale"};
    for (gsize i = 0; i < G_N_ELEMENTS(vectors) && !weight->input_scale.length; i++)
        if (binder_find(binder, name, vectors[i]))
            binder_vector(binder, &weight->input_scale, name, vectors[i], weight->columns);
}

/* Calibration results that the stored scales already express. Other quantizer keys may change the arithmetic, and are
 * refused as left over. */
static void skip_calibration(Binder *binder, const char *name)
{
    static const char *const suffixes[] = {".weight_quantizer._amax", ".weight_quantizer._global_amax",
                                           ".input_quantizer._amax", ".output_quantizer._amax", ".input_scale"};
    for (gsize i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        StoredTensor *tensor = binder_find(binder, name, suffixes[i]);
        if (tensor)
            g_hash_table_add(binder->claimed, tensor);
    }
}

/* The naming of which the layer has the most tensors, so that a missing one is reported by its own name; or -1. */
static int find_naming(Binder *binder, const char *name)
{
    int best = -1, best_count = 0;
    for (int i = 0; i < (int)G_N_ELEMENTS(namings); i++) {
        const StoredTensor *codes = binder_find(binder, name, namings[i].codes);
        if (codes && !g_str_equal(codes->dtype, "U8"))
            continue;
        int count = (codes != NULL) + (binder_find(binder, name, namings[i].block_scales) != NULL) +
                    (binder_find(binder, name, namings[i].global_scale) != NULL);
        if (count > best_count)
            best = i, best_count = count;
    }
    return best;
}

gboolean modelopt_bind(Binder *binder, Weight *weight, const char *name)
{
    bind_input_scale(binder, weight, name);
    skip_calibration(binder, name);
    int naming = find_naming(binder, name);
    if (naming < 0)
        return FALSE;

    const StoredTensor *comfy = binder_find(binder, name, ".comfy_quant");
    if (comfy)
        binder_refuse(binder, comfy, "marks ComfyUI's layout, which is not supported. Use ModelOpt's NVFP4 files");
    const StoredTensor *scales = binder_find(binder, name, namings[naming].block_scales);
    if (scales && scales->rank == 1)
        binder_refuse(binder, scales,
                      "is swizzled for TensorRT-LLM, which is not supported. Quantize without TensorRT-LLM installed");

    StoredTensor *codes =
        binder_claim(binder, name, namings[naming].codes, "U8", SHAPE(weight->rows, weight->columns / 2));
    if (codes && weight->columns % NVFP4_BLOCK)
        binder_refuse(binder, codes, "has rows that are not whole blocks of 16. Leave this layer unquantized");
    weight->encoding = ENCODING_NVFP4;
    /* Only W4A4 exports have this calibration. Its value goes unused, since we scale each input by its own range. */
    weight->fp4_activations = binder_find(binder, name, ".input_scale") != NULL;
    binder_attach(binder, codes, &weight->data);
    binder_attach(binder,
                  binder_claim(binder, name, namings[naming].block_scales, "F8_E4M3",
                               SHAPE(weight->rows, weight->columns / NVFP4_BLOCK)),
                  &weight->block_scales);
    weight->global_scale = binder_scalar(binder, name, namings[naming].global_scale);
    return TRUE;
}
