/* What one clip hands to the next. */
#pragma once

#include <nvfp4/nvfp4.h>

/* The last frames of a clip. */
typedef struct {
    int width, height, frames;
    GBytes *pixels; /* packed RGB; NULL if no clip has ended yet */
} Ending;

/* The caller gets a reference to the pixels. */
Ending chain_get_ending(Nvfp4Chain *chain);
/* Takes over the caller's reference. */
void chain_set_ending(Nvfp4Chain *chain, Ending ending);
