/* The layers of a sound decoder, on dense F32 signals of [samples, channels]. There are zeros beyond both ends. */
#pragma once

#include "runtime/exec.h"

typedef struct {
    Vector alpha, beta;
} Snake;

/* Weight-normalized: each row of the stored weight counts as if it had its entry in `lengths` for a length. */
typedef struct {
    Weight weight;
    Vector lengths;
    int taps;
} SoundConv;

void snake_bind(Binder *binder, Snake *snake, const char *name, int width);
void sound_conv_bind(Binder *binder, SoundConv *conv, const char *name, int outputs, int inputs, int taps,
                     gboolean bias);
/* A transposed convolution, with twice as many taps as its stride. */
void sound_upsampler_bind(Binder *binder, SoundConv *conv, const char *name, int outputs, int inputs, int stride);

Tensor signal_new(Exec *exec, int64_t samples, int64_t channels);

void snake_apply(Exec *exec, const Snake *snake, Tensor in, Tensor out);
/* Centred, and as long as its input, whose length must be a multiple of the dilation. */
void sound_conv(Exec *exec, const SoundConv *conv, int dilation, Tensor in, Tensor out, Tensor residual);
/* `out` is longer by the stride. This overwrites `in`. */
void sound_upsample(Exec *exec, const SoundConv *conv, Tensor in, Tensor out);
