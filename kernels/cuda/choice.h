/* Libraries pick a kernel for each shape, and some of their kernels are wrong. So the first call of each shape is a
 * trial: the host computes some of its results again, and if they differ, the library's next candidate gets a turn. */
#pragma once

#include "cuda/backend.h"

enum { NAME_SIZE = 200 };

typedef enum { OUTCOME_DONE, OUTCOME_REFUSED, OUTCOME_NO_MEMORY } Outcome;

typedef struct {
    void *state;
    char name[NAME_SIZE]; /* the library's for the kernel */
} Candidate;

/* One kind of call. Those that return an Outcome explain a bad one in `why`. */
typedef struct {
    const char *provider;
    Path path;            /* 0 if nothing can stand in for it, so that its failure is the device's */
    const char *fallback; /* what does, otherwise */
    double tolerance;

    /* Prepares the provider's best kernel but `rank`. It may leave a state to free even if it fails. */
    Outcome (*plan)(Gpu *gpu, const void *arguments, int rank, Candidate *candidate, char why[MESSAGE_SIZE]);
    Outcome (*execute)(Gpu *gpu, void *state, const void *arguments, char why[MESSAGE_SIZE]);
    void (*free)(void *state);
    /* The relative error of a finished call, or NaN if its inputs prove nothing. */
    double (*measure)(Cuda *cuda, const void *arguments);
} Routine;

typedef struct {
    const Routine *routine;
    const void *arguments;
    char shape[MESSAGE_SIZE]; /* in words; calls that agree on it must be able to share a plan */
    /* If the call overwrites an input, a trial first copies that many bytes to `backup`. */
    uintptr_t overwritten, backup;
    size_t overwritten_size;
    const char *fallback; /* what can stand in for this call, though its routine has no path; or NULL */
} Call;

/* Returns false if the device has a fault, or if the caller has to fall back. */
bool run_call(Cuda *cuda, const Call *call);

void forget_choices(Gpu *gpu);
