/* The stages of a window, which the recipes put together. */
#pragma once

#include "models/cosmos25/clip.h"

/* F32, for that many pictures of the request's size in each view. */
Tensor cosmos25_new_latents(Exec *exec, const Cosmos25Clip *clip, int pictures, int views);

/* The progress that cosmos25_encode_prompts() counts, from 0. */
int cosmos25_text_layers(const Cosmos25Clip *clip);
/* Returns [prompts, COSMOS25_TEXT_TOKENS, text_inputs], in the arena, for a stem to embed. */
Tensor cosmos25_encode_prompts(Exec *exec, Cosmos25Clip *clip);
/* Once in a clip's first encode phase. Does nothing unless previews need it. */
void cosmos25_fit_preview(Exec *exec, Cosmos25Clip *clip);

/* NumPy's for NVIDIA's UniPC samplers, and otherwise torch's. */
Noise cosmos25_noise_start(const Cosmos25Clip *clip, guint64 seed);

typedef struct {
    const Window *window;
    const Cosmos25Pass *pass;
    Tensor latents;  /* noise, which becomes the result */
    Tensor clean;    /* starts with pass->clean_frames latent frames for each view, if there are any */
    guint8 *preview; /* of wan_window_preview_size(), for the first view */

    /* Writes the step's velocities. NULL: cosmos25_predict() alone. */
    void (*predict)(Exec *exec, const Cosmos25Step *step, void *data);
    void *data;
} Cosmos25Denoising;

/* Takes all the steps, with progress. The caller has begun the phase, with schedule.steps as its total. */
void cosmos25_denoise(Exec *exec, Cosmos25Clip *clip, const Cosmos25Denoising *denoising);
