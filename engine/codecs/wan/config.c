#include "checkpoint/config.h"
#include "codecs/wan/wan.h"
#include "runtime/error.h"

static void read_levels(WanConfig *wan, Config *config)
{
    int encoder_base = config_int(config, "base_dim", 96, 1, 1024);
    int base = config_int(config, "decoder_base_dim", encoder_base, 1, 1024);
    double multipliers[WAN_MAX_LEVELS] = {1, 2, 4, 4}, halves_time[WAN_MAX_LEVELS] = {0, 1, 1};
    int levels = config_numbers(config, "dim_mult", multipliers, WAN_MAX_LEVELS, 1, 16);
    int listed = config_numbers(config, "temperal_downsample", halves_time, WAN_MAX_LEVELS, 0, 1); /* sic */
    wan->levels = levels ? levels : 4;
    config_require(config, "temperal_downsample", (listed ? listed : 3) == wan->levels - 1,
                   "one item shorter than \"dim_mult\"");
    wan->time_factor = 1;
    wan->encoder_widths[0] = encoder_base;
    for (int level = 0; level < wan->levels; level++) {
        int in_encoder = wan->levels - 1 - level;
        wan->widths[level] = base * (int)multipliers[in_encoder];
        wan->encoder_widths[in_encoder + 1] = encoder_base * (int)multipliers[in_encoder];
        wan->doubles_time[level] = in_encoder > 0 && halves_time[in_encoder - 1] != 0;
        wan->time_factor <<= wan->doubles_time[level];
    }
    for (int level = 0; level < wan->levels - 1; level++) {
        int in = wan->widths[MAX(level - 1, 0)], spread = wan->widths[level] * (wan->doubles_time[level] ? 8 : 4);
        config_require(config, "dim_mult", wan->level_shortcuts ? spread % in == 0 : wan->widths[level] > 1,
                       "a list whose widths upsample evenly");
    }
    for (int level = 0; wan->level_shortcuts && level < wan->levels; level++) {
        int gathered = level == wan->levels - 1 ? 1 : halves_time[level] != 0 ? 8 : 4;
        config_require(config, "dim_mult", wan->encoder_widths[level] * gathered % wan->encoder_widths[level + 1] == 0,
                       "a list whose widths downsample evenly");
    }
}

gboolean wan_config_read(WanConfig *wan, const char *folder, GError **error)
{
    Config config = config_open(folder, "config.json");
    config_expect_string(&config, "_class_name", "AutoencoderKLWan", "AutoencoderKLWan");
    wan->latent_channels = wan->statistics.channels = config_int(&config, "z_dim", 16, 1, MAX_LATENT_CHANNELS);
    wan->patch = config_int(&config, "patch_size", 1, 1, 8);
    wan->level_shortcuts = config_flag(&config, "is_residual", FALSE);
    wan->blocks = config_int(&config, "num_res_blocks", 2, 1, WAN_MAX_BLOCKS - 1) + 1;
    read_levels(wan, &config);
    wan->space_factor = wan->patch << (wan->levels - 1);

    int outputs = 3 * wan->patch * wan->patch;
    config_require(&config, "out_channels", config_int(&config, "out_channels", 3, 1, 1024) == outputs,
                   "%d, which is RGB in patches of \"patch_size\"", outputs);
    config_require(&config, "scale_factor_spatial",
                   config_int(&config, "scale_factor_spatial", 8, 1, 1024) == wan->space_factor,
                   "%d, as its levels give", wan->space_factor);
    config_require(&config, "scale_factor_temporal",
                   config_int(&config, "scale_factor_temporal", 4, 1, 1024) == wan->time_factor,
                   "%d, as its levels give", wan->time_factor);
    config_require(&config, "latents_mean",
                   config_numbers(&config, "latents_mean", wan->statistics.mean, MAX_LATENT_CHANNELS, -1e6, 1e6) ==
                       wan->latent_channels,
                   "a list of \"z_dim\" (%d) numbers", wan->latent_channels);
    config_require(&config, "latents_std",
                   config_numbers(&config, "latents_std", wan->statistics.deviation, MAX_LATENT_CHANNELS, 1e-6, 1e6) ==
                       wan->latent_channels,
                   "a list of \"z_dim\" (%d) numbers", wan->latent_channels);
    return config_close(&config, error);
}

/* 0 if there is no such vector, or none of a likely length. */
static int length_of(const StoredTensor *tensor)
{
    return tensor && tensor->rank == 1 && tensor->shape[0] <= 1 << 14 ? (int)tensor->shape[0] : 0;
}

/* All but the widths is fixed, and the statistics are in NVIDIA's code. */
gboolean wan_config_measure(WanConfig *wan, const Checkpoint *checkpoint, GError **error)
{
    enum { LEVELS = 4, BLOCKS = 3, CHANNELS = 16 };
    *wan = (WanConfig){
        .latent_channels = CHANNELS,
        .patch = 1,
        .space_factor = 8,
        .time_factor = 4,
        .original_names = TRUE,
        .levels = LEVELS,
        .blocks = BLOCKS,
        .doubles_time = {TRUE, TRUE},
        .encoder_widths = {length_of(checkpoint_find(checkpoint, "encoder.conv1.bias"))},
        .statistics.channels = CHANNELS,
        .statistics.mean = {-0.7571, -0.7089, -0.9113, 0.1075, -0.1745, 0.9653, -0.1517, 1.5508, 0.4134, -0.0715,
                            0.5517, -0.3632, -0.1922, -0.9497, 0.2503, -0.2921},
        .statistics.deviation = {2.8184, 1.4541, 2.3275, 2.6558, 1.2196, 1.7708, 2.6052, 2.0743, 3.2687, 2.1526, 2.8652,
                                 1.5579, 1.6382, 1.1253, 2.8251, 1.916},
    };
    gboolean found =
        wan->encoder_widths[0] && length_of(checkpoint_find(checkpoint, "conv2.bias")) == wan->latent_channels;
    for (int level = 0; level < LEVELS; level++) {
        wan->widths[level] =
            length_of(checkpoint_find(checkpoint, "decoder.upsamples.%d.residual.2.bias", level * (BLOCKS + 1)));
        wan->encoder_widths[level + 1] =
            length_of(checkpoint_find(checkpoint, "encoder.downsamples.%d.residual.2.bias", level * BLOCKS));
        found &= wan->widths[level] > 1 && wan->encoder_widths[level + 1] > 0;
    }
    return found || fail(error, NVFP4_ERROR_BAD_MODEL,
                         "%s is not the Wan2.1 VAE in its original form. Use tokenizer.pth, or a diffusers folder.",
                         checkpoint->path);
}
