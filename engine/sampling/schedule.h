/* Noise levels for flow matching, where x = (1 - sigma) * clean + sigma * noise. */
#pragma once

enum { MAX_STEPS = 1000 };

typedef struct {
    int steps;
    float sigmas[MAX_STEPS + 1]; /* falling, and 0 after the last step */
    float timesteps[MAX_STEPS];  /* what the model is told: sigma times the number of training steps */
} Schedule;

/* The three grids of diffusers' UniPC scheduler, whose timesteps are truncated to whole numbers. */
void schedule_karras(Schedule *schedule, int steps, int train_steps, double sigma_min, double sigma_max);
void schedule_flow(Schedule *schedule, int steps, int train_steps, double shift);
void schedule_native(Schedule *schedule, int steps, int train_steps, double shift);

/* A distilled model's own sigmas, whose timesteps keep their fractions. */
void schedule_fixed(Schedule *schedule, int steps, int train_steps, const double *sigmas, double shift);
