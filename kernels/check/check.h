/* Checks a device's operations against the reference, and times them. */
#pragma once

#include "device.h"

typedef struct Trial Trial;

typedef struct {
    const char *name;
    /* Describes the operation, taking its operands from the trial. It must do the same each time. */
    Op (*build)(Trial *trial, const int *sizes);
    int sizes[10];
} CheckCase;

/* Small and awkward cases of every operation; and large ones at real models' sizes, which are only for timing. Each
 * list ends with a NULL name. */
extern const CheckCase check_cases[], timing_cases[], gpu_timing_cases[];

typedef struct {
    bool passed;
    double error, allowed; /* RMS, relative to the reference's */
    const char *problem;   /* a fault that is no matter of degree, or NULL */
} Verdict;

Verdict check_case(Device *device, const CheckCase *check, uint64_t seed);

typedef struct {
    double seconds; /* the best run; negative if there was no memory */
    double flops;   /* two for each multiply-add of a matrix product; 0 for other operations */
} Timing;

/* Runs the case once to warm up, and then at least once and for at least `seconds`. */
Timing time_case(Device *device, const CheckCase *timing, double seconds);

/* The parts of time_case(), for taking turns with a peer. timer_new() returns NULL if there is no memory. */
typedef struct Timer Timer;
Timer *timer_new(Device *device, const CheckCase *timing);
Timing timer_run(Timer *timer);
void timer_free(Timer *timer);
