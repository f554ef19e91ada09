/* The Wan video autoencoder, in its 2.1 form and its 2.2 form (patches, and a shortcut around each level). */
#pragma once

#include "codecs/emit.h"
#include "codecs/statistics.h"

enum { WAN_MAX_LEVELS = 6, WAN_MAX_BLOCKS = 9 };

typedef struct {
    int latent_channels, patch;
    int space_factor, time_factor;
    gboolean level_shortcuts;
    gboolean original_names;                /* those of Wan's own files, and not diffusers' */
    int levels, blocks;                     /* the decoder's, and its residual blocks in each level */
    int widths[WAN_MAX_LEVELS];             /* from the coarsest level to the finest, */
    gboolean doubles_time[WAN_MAX_LEVELS];  /* as is this */
    int encoder_widths[WAN_MAX_LEVELS + 1]; /* before its finest level, and after each */
    Statistics statistics;
} WanConfig;

gboolean wan_config_read(WanConfig *wan, const char *folder, GError **error);
/* For a file with the original 2.1 names, such as NVIDIA's tokenizer.pth, which has no config. */
gboolean wan_config_measure(WanConfig *wan, const Checkpoint *checkpoint, GError **error);

/* The first latent frame gives one picture, and each later one gives time_factor. */
static inline int wan_latent_frames(const WanConfig *config, int pictures)
{
    return (int)divide_up(pictures - 1, config->time_factor) + 1;
}

static inline int wan_pictures(const WanConfig *config, int64_t latent_frames)
{
    return (int)(latent_frames - 1) * config->time_factor + 1;
}

/* Rounds up to a count that fills its latent frames. */
static inline int wan_whole_pictures(const WanConfig *config, int64_t pictures)
{
    return wan_pictures(config, wan_latent_frames(config, (int)pictures));
}

typedef struct WanEncoder WanEncoder;

/* The config and the checkpoint must outlive the encoder. */
WanEncoder *wan_encoder_new(const WanConfig *config, const Checkpoint *checkpoint, GError **error);
void wan_encoder_free(WanEncoder *encoder);

/* Fills dense F32 `latents` of [frames, rows, columns, channels] with the normalized means of the [height, width, 3]
 * pictures that are pushed. If it has fewer rows or columns than those give, the bottom and the right are left out. */
void wan_encoder_begin(Exec *exec, WanEncoder *encoder, int64_t height, int64_t width, Tensor latents);
/* After `begin`: gives samples of the posterior in place of its means. `draws` are F32 Gaussians, for at least the
 * frames of the latents, or no tensor. */
void wan_encoder_sample(WanEncoder *encoder, Tensor draws);
void wan_encoder_push(Exec *exec, WanEncoder *encoder, Tensor picture);
void wan_encoder_finish(Exec *exec, WanEncoder *encoder);

typedef struct WanDecoder WanDecoder;

/* The config and the checkpoint must outlive the decoder. */
WanDecoder *wan_decoder_new(const WanConfig *config, const Checkpoint *checkpoint, GError **error);
void wan_decoder_free(WanDecoder *decoder);

/* Emits the first `pictures` pictures of normalized F32 latents of [frames, height, width, channels]. */
void wan_decode(Exec *exec, WanDecoder *decoder, Tensor latents, int pictures, PictureFunc emit, void *data);
