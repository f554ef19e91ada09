/* Gaussian noise, as torch.randn() draws it in F32 from torch.Generator("cpu").manual_seed(seed). */
#pragma once

#include "runtime/exec.h"

typedef struct {
    GRand *twister;
    gboolean has_spare;
    double spare;
} Noise;

/* As in torch, only the low 32 bits of the seed matter. */
Noise noise_start(guint64 seed);
void noise_clear(Noise *noise);
void noise_draw(Noise *noise, float *out, gint64 count);

/* Fills an F32 tensor of [frames, height, width, channels] with what torch draws for channels-first latents. */
void noise_fill_latents(Exec *exec, Noise *noise, Tensor latents);
