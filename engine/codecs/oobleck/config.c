#include "checkpoint/config.h"
#include "codecs/oobleck/oobleck.h"

enum { MAX_STRIDE = 32, MAX_HOP = 1 << 16 };

/* Returns the count. An absent key leaves the five values that are there. */
static int read_whole_numbers(Config *config, const char *key, double values[OOBLECK_MAX_LEVELS], int min, int max)
{
    int count = config_numbers(config, key, values, OOBLECK_MAX_LEVELS, min, max);
    for (int i = 0; i < count; i++)
        config_require(config, key, values[i] == (int)values[i], "a list of whole numbers");
    return count ? count : 5;
}

static void read_levels(OobleckConfig *oobleck, Config *config)
{
    double strides[OOBLECK_MAX_LEVELS] = {2, 4, 5, 6, 8}, multipliers[OOBLECK_MAX_LEVELS] = {1, 2, 4, 8, 16}, hop = 1;
    int base = config_int(config, "dec_dim", 320, 1, 2048);
    int levels = oobleck->levels = read_whole_numbers(config, "dec_strides", strides, 2, MAX_STRIDE);
    config_require(config, "dec_c_mults", read_whole_numbers(config, "dec_c_mults", multipliers, 1, 64) == levels,
                   "as long as \"dec_strides\"");
    for (int level = 0; level < levels; level++) { /* the lists start with the finest */
        oobleck->strides[level] = (int)strides[levels - 1 - level];
        oobleck->widths[level] = base * (int)multipliers[levels - 1 - level];
        hop *= strides[level];
    }
    oobleck->widths[levels] = base;
    config_require(config, "dec_strides", hop <= MAX_HOP, "a list whose product is at most %d", MAX_HOP);
    oobleck->hop = (int)MIN(hop, MAX_HOP);
    config_require(config, "hop_size", config_int(config, "hop_size", oobleck->hop, 1, MAX_HOP) == oobleck->hop,
                   "%d, the product of \"dec_strides\"", oobleck->hop);
}

/* Diffusers implements none of these either. The settings of the encoder do not matter here. */
static void refuse_variants(Config *config)
{
    config_expect_string(config, "_class_name", "Cosmos3AVAEAudioTokenizer", "Cosmos3AVAEAudioTokenizer");
    config_expect_string(config, "model_type", "autoencoder_v2", "autoencoder_v2");
    config_expect_string(config, "bottleneck_type", "vae", "vae");
    config_expect_string(config, "dec_type", "oobleck", "oobleck");
    config_expect_string(config, "activation", "snakebeta", "snakebeta");
    config_expect_flag(config, "dec_use_snake", TRUE, TRUE);
    config_expect_flag(config, "snake_logscale", TRUE, TRUE);
    static const char *const unset[] = {
        "anti_aliasing",        "causal", "dec_anti_aliasing", "dec_final_tanh", "dec_use_nearest_upsample",
        "dec_use_tanh_at_final"};
    for (gsize i = 0; i < G_N_ELEMENTS(unset); i++)
        config_expect_flag(config, unset[i], FALSE, FALSE);
    static const char *const absent[] = {"latent_mean", "latent_std"};
    for (gsize i = 0; config->object && i < G_N_ELEMENTS(absent); i++) {
        JsonNode *node = json_object_get_member(config->object, absent[i]);
        config_require(config, absent[i], !node || JSON_NODE_HOLDS_NULL(node), "null");
    }
}

gboolean oobleck_config_read(OobleckConfig *oobleck, const char *folder, GError **error)
{
    Config config = config_open(folder, "config.json");
    refuse_variants(&config);
    oobleck->rate = config_int(&config, "sampling_rate", 48000, 1, 768000);
    oobleck->channels = config_int(&config, "dec_out_channels", 2, 1, 8);
    oobleck->latent_channels = config_int(&config, "vocoder_input_dim", 64, 1, 4096);
    read_levels(oobleck, &config);
    return config_close(&config, error);
}
