/* Fallbacks are the defaults of diffusers' classes. */
#include "models/cosmos3/config.h"

#include "models/cosmos/windows.h"

enum { MAX_WIDTH = 1 << 17 };

static void read_layer(DecoderShape *layer, Config *config)
{
    layer->width = config_int(config, "hidden_size", 4096, 1, MAX_WIDTH);
    layer->mlp_width = config_int(config, "intermediate_size", 12288, 1, MAX_WIDTH);
    layer->heads = config_int(config, "num_attention_heads", 32, 1, 1024);
    layer->key_heads = config_int(config, "num_key_value_heads", 8, 1, 1024);
    layer->head_width = config_int(config, "head_dim", 128, 2, 1024);
    layer->epsilon = (float)config_number(config, "rms_norm_eps", 1e-6, 0, 1);
    layer->attention_bias = config_flag(config, "attention_bias", FALSE);
    const char *activation = config_string(config, "hidden_act", "silu");
    layer->gated_mlp = g_str_equal(activation, "silu");
    layer->activation = layer->gated_mlp ? ACTIVATION_SILU : ACTIVATION_RELU_SQUARED;
    config_require(config, "hidden_act", layer->gated_mlp || g_str_equal(activation, "relu2"), "\"silu\" or \"relu2\"");
    config_require(config, "head_dim", layer->head_width % 2 == 0, "even");
    config_require(config, "num_key_value_heads", layer->heads % layer->key_heads == 0,
                   "a divisor of \"num_attention_heads\" (%d)", layer->heads);
}

static void read_sections(RopeShape *rope, Config *config, const char *key)
{
    double sections[AXIS_COUNT];
    int count = config_numbers(config, key, sections, AXIS_COUNT, 0, 1024);
    config_require(config, key, count == 0 || count == AXIS_COUNT, "a list of three numbers");
    for (int axis = 0; axis < count; axis++)
        rope->sections[axis] = (int)sections[axis];
}

gboolean cosmos3_config_read(Cosmos3Config *cosmos, const char *transformer_folder, GError **error)
{
    Config config = config_open(transformer_folder, "config.json"), scaling = config_section(&config, "rope_scaling");
    config_expect_string(&config, "_class_name", "Cosmos3OmniTransformer", "Cosmos3OmniTransformer");
    config_expect_flag(&config, "video_temporal_causal", FALSE, FALSE);
    read_layer(&cosmos->layer, &config);
    cosmos->layers = config_int(&config, "num_hidden_layers", 36, 1, 1024);
    cosmos->vocabulary = config_int(&config, "vocab_size", 151936, 1, 1 << 24);
    cosmos->latent_channels = config_int(&config, "latent_channel", 48, 1, 1024);
    cosmos->patch = config_int(&config, "latent_patch_size", 2, 1, 16);
    int patch_width = cosmos->patch * cosmos->patch * cosmos->latent_channels;
    config_require(&config, "patch_latent_dim", config_int(&config, "patch_latent_dim", 192, 1, 1 << 18) == patch_width,
                   "%d, the values in one patch of latents", patch_width);
    cosmos->is_edge = !cosmos->layer.gated_mlp;
    cosmos->text_qk_norm = config_flag(&config, "qk_norm_for_text", TRUE); /* "qk_norm" means nothing */
    cosmos->shared_key_norm = config_flag(&config, "use_und_k_norm_for_gen", FALSE) && !cosmos->text_qk_norm;

    cosmos->rope = (RopeShape){cosmos->layer.head_width / 2, config_number(&config, "rope_theta", 5e6, 1, 1e15),
                               .sections = {24, 20, 20}};
    read_sections(&cosmos->rope, &scaling, "mrope_section");
    read_sections(&cosmos->rope, &config, "rope_axes_dim");
    cosmos->time_follows_fps = config_flag(&config, "enable_fps_modulation", TRUE);
    cosmos->space_starts_at_zero = config_flag(&config, "unified_3d_mrope_reset_spatial_ids", TRUE);
    cosmos->modality_margin = config_int(&config, "unified_3d_mrope_temporal_modality_margin", 15000, 0, 1 << 22);
    cosmos->base_fps = config_number(&config, "base_fps", 24, 1, 1000);
    cosmos->timestep_scale = config_number(&config, "timestep_scale", 0.001, 1e-9, 1000);
    if (config_flag(&config, "sound_gen", FALSE)) {
        cosmos->sound_channels = config_int(&config, "sound_dim", 0, 1, 1024);
        cosmos->sound_fps = config_number(&config, "sound_latent_fps", 25, 1e-3, 1e6);
    }
    if (config_flag(&config, "action_gen", FALSE)) {
        cosmos->action_width = config_int(&config, "action_dim", 0, 1, 1024);
        cosmos->action_domains = config_int(&config, "num_embodiment_domains", 32, 1, 1024);
    }
    return config_close(&config, error);
}

gboolean cosmos3_defaults_read(Cosmos3Defaults *defaults, const char *folder, GError **error)
{
    Config config = config_open_optional(folder, "nvfp4.json"), section = config_section(&config, "defaults");
    defaults->window = config_int(&section, "window", 0, MIN_WINDOW, MAX_WINDOW);
    defaults->control_guidance = config_number(&section, "control_guidance", -1, 0, MAX_CONTROL_GUIDANCE);
    defaults->has_guidance = config_number(&section, "guidance", -1, -G_MAXDOUBLE, G_MAXDOUBLE) >= 0;
    return config_close(&config, error);
}
