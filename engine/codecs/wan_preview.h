/* Small pictures from latents, through a linear map. The map is fitted to the autoencoder at hand: a synthetic clip is
 * encoded, and its colours are regressed on its latents. */
#pragma once

#include "codecs/wan.h"

/* Returns NULL in a dry run and after a failure. Free the map with g_free(). */
float *wan_preview_fit(Exec *exec, const WanConfig *config, WanEncoder *encoder);

typedef struct {
    int zoom, taps;    /* pixels on a side for each latent, and the latents on a side that they come from */
    Weight weights[2]; /* for a clip's first latent frame, which is coded differently, and for the others */
} WanPreview;

/* Copies the map into the arena. */
WanPreview wan_preview_begin(Exec *exec, const WanConfig *config, const float *map);
/* Takes [frames, height, width, channels] activations. The result is in the arena: the pictures, one below another. */
Tensor wan_preview_render(Exec *exec, const WanPreview *preview, Tensor latents, gboolean from_start);
