/* The solver and the noise levels. */
#pragma once

#include "checkpoint/config.h"
#include "sampling/grids.h"
#include "sampling/sampler.h"

enum { MAX_DISTILLED_STEPS = 64 };

/* How the folder's pipeline runs the transformer. */
typedef struct {
    gboolean system_prompt;
    Solver solver;
    Grids grids;
    int distilled_steps; /* 0 unless the model is distilled */
    double distilled_sigmas[MAX_DISTILLED_STEPS];
} Cosmos3Sampling;

gboolean cosmos3_sampling_read(Cosmos3Sampling *sampling, const char *folder, Config *index, gboolean is_edge,
                               GError **error);
/* Settles the request's schedule and shift, and refuses what a distilled model cannot do. */
gboolean cosmos3_schedule(Schedule *schedule, const Cosmos3Sampling *sampling, Nvfp4Request *request, gboolean transfer,
                          GError **error);
