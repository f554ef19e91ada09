/* The mean and deviation of each latent channel, by which an autoencoder's latents are normalized. */
#pragma once

#include "checkpoint/config.h"
#include "runtime/exec.h"

enum { MAX_LATENT_CHANNELS = 256 };

typedef struct {
    int channels;
    double mean[MAX_LATENT_CHANNELS], deviation[MAX_LATENT_CHANNELS];
} Statistics;

/* Whether they are tensors, as in ComfyUI's files, which need no config. */
gboolean statistics_are_stored(const Checkpoint *checkpoint);
/* From the tensors if there are any, and otherwise from the config. Faults go to the one that was read. */
void statistics_read(Statistics *statistics, int channels, Binder *binder, Config *config);

/* These take [rows, channels], and may work in place. */
void statistics_normalize(Exec *exec, const Statistics *statistics, Tensor in, Tensor out);
void statistics_restore(Exec *exec, const Statistics *statistics, Tensor in, Tensor out);

/* For sampling a posterior. Works in place on dense F32, whose values are first clamped to that range. */
void log_variances_to_deviations(Exec *exec, Tensor dense, float least, float most);
