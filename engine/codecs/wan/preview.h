/* Small pictures from latents, through a linear map. The map is fitted to the autoencoder at hand: a synthetic clip is
 * encoded, and its colours are regressed on its latents. */
#pragma once

#include "codecs/wan/wan.h"

/* Pixels on a side for each latent. */
static inline int wan_preview_zoom(const WanConfig *config)
{
    return MAX(config->space_factor / 8, 1);
}

/* Sets a model's `map` atomically, unless another job was faster. Free it with g_free(). */
void wan_preview_fit(Exec *exec, const WanConfig *config, WanEncoder *encoder, float **map);

typedef struct {
    const WanConfig *config;
    int zoom, taps;    /* the pixels of a latent come from taps x taps latents */
    Weight weights[2]; /* for a clip's first latent frame, which is coded differently, and for the others */
} WanPreview;

/* Copies the map into the arena. */
WanPreview wan_preview_begin(Exec *exec, const WanConfig *config, const float *map);
/* From F32 [frames, height, width, channels] to packed RGB pictures in host memory, one below another. */
void wan_preview_render(Exec *exec, const WanPreview *preview, Tensor latents, gboolean from_start, guint8 *pixels);
