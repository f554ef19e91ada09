/* Reads a moving shape off decoded frames. */
#pragma once

#include <glib.h>

/* Each is a word of the demo's prompts, or "unclear". */
typedef struct {
    const char *colour, *shape, *direction;
} Reading;

/* These end with NULL. */
extern const char *const colours[], *const shapes[], *const directions[];

/* The frames are RGBx without padding, and the background is dark. */
Reading measure_clip(const guint8 *frames, int count, int width, int height);
