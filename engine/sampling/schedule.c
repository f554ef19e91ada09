/* Truncation makes the last bit matter, so the arithmetic here follows NumPy's order. */
#include "sampling/schedule.h"

#include <math.h>

static void set_step(Schedule *schedule, int step, int train_steps, double sigma)
{
    schedule->steps = step + 1;
    schedule->sigmas[step] = (float)sigma;
    schedule->sigmas[step + 1] = 0;
    schedule->timesteps[step] = (float)trunc(sigma * train_steps);
}

void schedule_karras(Schedule *schedule, int steps, int train_steps, double sigma_min, double sigma_max)
{
    const double rho = 7, first = pow(sigma_max, 1 / rho), last = pow(sigma_min, 1 / rho);
    for (int i = 0; i < steps; i++) {
        double ramp = i == 0 ? 0 : i == steps - 1 ? 1 : i * (1.0 / (steps - 1));
        double noise_to_signal = pow(first + ramp * (last - first), rho);
        set_step(schedule, i, train_steps, noise_to_signal / (noise_to_signal + 1));
    }
}

static double shifted(double sigma, double shift)
{
    return shift * sigma / (1 + (shift - 1) * sigma);
}

static void set_shifted_grid(Schedule *schedule, int steps, int train_steps, double shift, double first, double end)
{
    const double margin = 1e-6; /* at exactly 1, the solver would take the logarithm of 0 */
    for (int i = 0; i < steps; i++) {
        double sigma = shifted(i * ((end - first) / steps) + first, shift);
        set_step(schedule, i, train_steps, i == 0 && fabs(sigma - 1) < margin ? sigma - margin : sigma);
    }
}

void schedule_flow(Schedule *schedule, int steps, int train_steps, double shift)
{
    set_shifted_grid(schedule, steps, train_steps, shift, 1, 1.0 / train_steps);
}

void schedule_native(Schedule *schedule, int steps, int train_steps, double shift)
{
    set_shifted_grid(schedule, steps, train_steps, shift, 1 - 1.0 / train_steps, 0);
}

void schedule_fixed(Schedule *schedule, int steps, int train_steps, const double *sigmas, double shift)
{
    for (int i = 0; i < steps; i++) {
        set_step(schedule, i, train_steps, shifted(sigmas[i], shift));
        schedule->timesteps[i] = schedule->sigmas[i] * (float)train_steps;
    }
}
