/* Brings a picture to a clip's size, with the antialiased bilinear filter of the reference pipelines. */
#pragma once

#include <nvfp4/nvfp4.h>

typedef enum {
    FIT_STRETCH, /* as PIL's resize(), which diffusers uses for video */
    FIT_COVER,   /* keeps the proportions and crops the middle, after torch's interpolate() */
} Fit;

/* `out` is packed RGB of [height, width, 3]. A cancel leaves it unfinished. */
void fit_picture(const Nvfp4Picture *picture, Fit fit, guint8 *out, int width, int height, GCancellable *cancellable);
