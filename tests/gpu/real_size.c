#include "real_size.h"

#include <unistd.h>

#include "tensor.h"

#define WEIGHTS "diffusion_pytorch_model.safetensors"

enum { KEY_WIDTH = 8 * 128, HEAD_WIDTH = 128, VOCABULARY = 151936, LATENT_CHANNELS = 48, PATCH_WIDTH = 192 };

const RealSize real_nano = {"Nano", 4096, 36, 12288, 32}, real_super = {"Super", 5120, 64, 25600, 64};

typedef struct {
    GString *json;
    char scope[64];
    gint64 size;
} Header;

#define SCOPE(header, ...) g_snprintf((header)->scope, sizeof(header)->scope, __VA_ARGS__)

static void add(Header *header, const char *name, const char *suffix, const char *dtype, int rank, const int64_t *shape)
{
    gint64 size = g_str_equal(dtype, "BF16") ? 2 : g_str_equal(dtype, "F32") ? 4 : 1;
    g_string_append_printf(header->json, "%c\"%s%s%s\":{\"dtype\":\"%s\",\"shape\":", header->json->len ? ',' : '{',
                           header->scope, name, suffix, dtype);
    for (int axis = 0; axis < rank; axis++) {
        g_string_append_printf(header->json, "%c%d", axis ? ',' : '[', (int)shape[axis]);
        size *= shape[axis];
    }
    g_string_append_printf(header->json, "],\"data_offsets\":[%" G_GINT64_FORMAT ",%" G_GINT64_FORMAT "]}",
                           header->size, header->size + size);
    header->size += size;
}

static void add_vector(Header *header, const char *name, int length)
{
    add(header, name, "", "BF16", SHAPE(length));
}

static void add_plain(Header *header, const char *name, int rank, const int64_t *shape)
{
    add(header, name, ".weight", "BF16", rank, shape);
    add(header, name, ".bias", "BF16", 1, shape);
}

static void add_nvfp4(Header *header, const char *name, int rows, int columns)
{
    add(header, name, ".weight", "U8", SHAPE(rows, columns / 2));
    add(header, name, ".weight_quantizer._scale", "F8_E4M3", SHAPE(rows, columns / 16));
    add(header, name, ".weight_quantizer._double_scale", "F32", SHAPE(1));
    add(header, name, ".input_quantizer._pre_quant_scale", "BF16", SHAPE(columns));
}

static void save(Header *header, const char *folder, const char *file)
{
    guint64 length = g_string_append_c(header->json, '}')->len;
    g_string_prepend_len(header->json, (const char *)&length, sizeof length);
    write_in(folder, file, header->json->str, (gssize)header->json->len);
    g_autofree char *path = g_build_filename(folder, file, NULL);
    g_assert_no_errno(truncate(path, (off_t)header->json->len + header->size));
    g_string_free(header->json, TRUE);
}

static void add_tower(Header *header, const RealSize *size, int layer, gboolean video)
{
    SCOPE(header, "layers.%d.", layer);
    add_vector(header, video ? "input_layernorm_moe_gen.weight" : "input_layernorm.weight", size->width);
    add_vector(header, video ? "post_attention_layernorm_moe_gen.weight" : "post_attention_layernorm.weight",
               size->width);
    SCOPE(header, "layers.%d.self_attn.", layer);
    add_nvfp4(header, video ? "add_q_proj" : "to_q", size->heads * HEAD_WIDTH, size->width);
    add_nvfp4(header, video ? "add_k_proj" : "to_k", KEY_WIDTH, size->width);
    add_nvfp4(header, video ? "add_v_proj" : "to_v", KEY_WIDTH, size->width);
    add_nvfp4(header, video ? "to_add_out" : "to_out", size->width, size->heads * HEAD_WIDTH);
    add_vector(header, video ? "norm_added_q.weight" : "norm_q.weight", HEAD_WIDTH);
    add_vector(header, video ? "norm_added_k.weight" : "norm_k.weight", HEAD_WIDTH);
    SCOPE(header, "layers.%d.%s.", layer, video ? "mlp_moe_gen" : "mlp");
    add_nvfp4(header, "gate_proj", size->mlp_width, size->width);
    add_nvfp4(header, "up_proj", size->mlp_width, size->width);
    add_nvfp4(header, "down_proj", size->width, size->mlp_width);
}

static void write_transformer(const char *folder, const RealSize *size)
{
    g_autofree char *config = g_strdup_printf(
        "{\"hidden_size\": %d, \"num_hidden_layers\": %d, \"intermediate_size\": %d, \"num_attention_heads\": %d}",
        size->width, size->layers, size->mlp_width, size->heads);
    write_in(folder, "transformer/config.json", config, -1);
    Header header = {.json = g_string_new(NULL)};
    add(&header, "embed_tokens", ".weight", "BF16", SHAPE(VOCABULARY, size->width));
    add_plain(&header, "time_embedder.linear_1", SHAPE(size->width, 256));
    add_plain(&header, "time_embedder.linear_2", SHAPE(size->width, size->width));
    add_plain(&header, "proj_in", SHAPE(size->width, PATCH_WIDTH));
    add_plain(&header, "proj_out", SHAPE(PATCH_WIDTH, size->width));
    add_vector(&header, "norm_moe_gen.weight", size->width);
    for (int i = 0; i < 2 * size->layers; i++)
        add_tower(&header, size, i / 2, i % 2);
    save(&header, folder, "transformer/" WEIGHTS);
}

static void add_block(Header *header, int outputs, int inputs)
{
    add_vector(header, "norm1.gamma", inputs);
    add_plain(header, "conv1", SHAPE(outputs, inputs, 3, 3, 3));
    add_vector(header, "norm2.gamma", outputs);
    add_plain(header, "conv2", SHAPE(outputs, outputs, 3, 3, 3));
    if (outputs != inputs)
        add_plain(header, "conv_shortcut", SHAPE(outputs, inputs, 1, 1, 1));
}

/* The decoder of Wan 2.2. */
static void write_vae(const char *folder)
{
    static const int widths[] = {1024, 1024, 512, 256};
    edit_json(folder, "vae/config.json", "decoder_base_dim", "256");
    edit_json(folder, "vae/config.json", "num_res_blocks", "2");
    Header header = {.json = g_string_new(NULL)};
    add_plain(&header, "post_quant_conv", SHAPE(LATENT_CHANNELS, LATENT_CHANNELS, 1, 1, 1));
    add_plain(&header, "decoder.conv_in", SHAPE(widths[0], LATENT_CHANNELS, 3, 3, 3));
    add_vector(&header, "decoder.norm_out.gamma", widths[3]);
    add_plain(&header, "decoder.conv_out", SHAPE(12, widths[3], 3, 3, 3));
    SCOPE(&header, "decoder.mid_block.attentions.0.");
    add_vector(&header, "norm.gamma", widths[0]);
    add_plain(&header, "to_qkv", SHAPE(3L * widths[0], widths[0], 1, 1));
    add_plain(&header, "proj", SHAPE(widths[0], widths[0], 1, 1));
    for (int i = 0; i < 2; i++) {
        SCOPE(&header, "decoder.mid_block.resnets.%d.", i);
        add_block(&header, widths[0], widths[0]);
    }
    for (int level = 0; level < 4; level++) {
        int width = widths[level];
        for (int i = 0; i < 3; i++) {
            SCOPE(&header, "decoder.up_blocks.%d.resnets.%d.", level, i);
            add_block(&header, width, i || !level ? width : widths[level - 1]);
        }
        SCOPE(&header, "decoder.up_blocks.%d.upsampler.", level);
        if (level < 2)
            add_plain(&header, "time_conv", SHAPE(2L * width, width, 3, 1, 1));
        if (level < 3)
            add_plain(&header, "resample.1", SHAPE(width, width, 3, 3));
    }
    save(&header, folder, "vae/" WEIGHTS);
}

char *write_real_size(Nvfp4Request *request, const RealSize *size)
{
    char *folder = copy_model("nano");
    write_transformer(folder, size);
    write_vae(folder);
    g_autofree char *prompt = g_strnfill(4000, '7'); /* each digit is a token */
    nvfp4_request_set_prompt(request, prompt);
    nvfp4_request_set_negative_prompt(request, prompt);
    nvfp4_request_set_size(request, 1280, 720);
    nvfp4_request_set_frames(request, 189);
    nvfp4_request_set_steps(request, 35);
    return folder;
}
