/* From a window's pictures in host memory to latents. */
#pragma once

#include "codecs/wan/wan.h"
#include "models/cosmos/tracks.h"

/* The window's given pictures if there is a lead, and otherwise all those of a track. */
typedef struct {
    const Window *window;
    const Lead *lead;
    const Tracks *tracks;
    int track;
    int canvas_width, canvas_height; /* 0, or a size to which a lead's are padded */
    Tensor draws;                    /* none, or as wan_encoder_sample() takes them */
} Footage;

/* Fills dense F32 `latents`, and counts each picture in `progress`. */
void footage_encode(Exec *exec, WanEncoder *encoder, Footage footage, Tensor latents, gint64 *progress);
