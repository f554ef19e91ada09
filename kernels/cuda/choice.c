#include "cuda/choice.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_CANDIDATES = 4,
    MAX_CHOICES = 256, /* a job has under 100 shapes, but each length of prompt brings new ones */
};

/* How calls of one shape are run. */
struct Choice {
    Choice *next;
    const Routine *routine;
    char shape[MESSAGE_SIZE];
    int rank; /* of the candidate; MAX_CANDIDATES once none is left */
    Candidate candidate;
    bool planned, trusted;
    char problem[MESSAGE_SIZE]; /* the first */
};

static void drop_candidate(Choice *choice)
{
    if (choice->candidate.state)
        choice->routine->free(choice->candidate.state);
    choice->candidate = (Candidate){0};
    choice->planned = choice->trusted = false;
}

static void free_choices(Choice **link)
{
    while (*link) {
        Choice *choice = *link;
        *link = choice->next;
        drop_candidate(choice);
        free(choice);
    }
}

void forget_choices(Gpu *gpu)
{
    free_choices(&gpu->choices);
}

static Choice *find_choice(Cuda *cuda, const Call *call)
{
    Choice **link = &cuda->gpu->choices, *choice;
    for (int count = 1; (choice = *link); count++, link = &choice->next) {
        if (choice->routine == call->routine && !strcmp(choice->shape, call->shape)) {
            *link = choice->next;
            break;
        }
        if (count == MAX_CHOICES - 1 && choice->next && cuda_finish(cuda)) /* a plan must outlive its kernels */
            free_choices(&choice->next);
    }
    if (!choice && (choice = calloc(1, sizeof *choice))) {
        choice->routine = call->routine;
        explain(choice->shape, "%s", call->shape);
    }
    if (!choice) {
        cuda_fail(cuda, DEVICE_OUT_OF_MEMORY, "The host has no memory for a plan");
        return NULL;
    }
    choice->next = cuda->gpu->choices;
    return cuda->gpu->choices = choice;
}

static void reject(Choice *choice, const char *deed, const char *why)
{
    if (!*choice->problem)
        explain(choice->problem, "%s %s %s (%s)", choice->routine->provider, deed, choice->shape, why);
    choice->rank = choice->planned ? choice->rank + 1 : MAX_CANDIDATES;
    drop_candidate(choice);
}

/* A library also fails when the device is lost or full, which is no fault of the candidate. */
static bool accept(Cuda *cuda, Choice *choice, Outcome outcome, const char *why)
{
    if (outcome == OUTCOME_DONE)
        return true;
    if (cuda_finish(cuda) && outcome == OUTCOME_REFUSED) {
        reject(choice, "refused", why);
        return false;
    }
    char problem[MESSAGE_SIZE];
    explain(problem, "%s ran out of memory for %s (%s)", choice->routine->provider, choice->shape, why);
    drop_candidate(choice);
    return cuda_fail(cuda, DEVICE_OUT_OF_MEMORY, problem);
}

static void name_verdict(const Choice *choice, char key[MESSAGE_SIZE])
{
    explain(key, "%s, candidate %d (%s), on %s", choice->routine->provider, choice->rank, choice->candidate.name,
            choice->shape);
}

static void record(Cuda *cuda, const char *key, CachedVerdict verdict)
{
    if (cuda->verdicts)
        cuda->verdicts->record(cuda->verdicts, key, verdict);
}

static bool plan(Cuda *cuda, Choice *choice, const Call *call)
{
    char why[MESSAGE_SIZE], key[MESSAGE_SIZE];
    Outcome outcome = call->routine->plan(cuda->gpu, call->arguments, choice->rank, &choice->candidate, why);
    if (!accept(cuda, choice, outcome, why))
        return false;
    name_verdict(choice, key);
    CachedVerdict verdict = cuda->verdicts ? cuda->verdicts->recall(cuda->verdicts, key) : VERDICT_UNKNOWN;
    choice->planned = true;
    choice->trusted = verdict == VERDICT_PASSED;
    if (verdict == VERDICT_FAILED)
        reject(choice, "failed an earlier check of", choice->candidate.name);
    return choice->planned;
}

static bool execute(Cuda *cuda, Choice *choice, const Call *call)
{
    char why[MESSAGE_SIZE];
    return accept(cuda, choice, call->routine->execute(cuda->gpu, choice->candidate.state, call->arguments, why), why);
}

static bool copy(Cuda *cuda, uintptr_t to, uintptr_t from, size_t size)
{
    return !size ||
           cuda_check(cuda,
                      cudaMemcpyAsync((void *)to, (void *)from, size, cudaMemcpyDeviceToDevice, cuda->gpu->stream),
                      "copy memory");
}

/* As opposed to the errors of a GPU that has gone, overheated or timed out. */
static bool is_program_error(cudaError_t status)
{
    return status == cudaErrorIllegalAddress || status == cudaErrorMisalignedAddress ||
           status == cudaErrorIllegalInstruction || status == cudaErrorInvalidAddressSpace ||
           status == cudaErrorInvalidPc || status == cudaErrorHardwareStackError || status == cudaErrorAssert ||
           status == cudaErrorLaunchFailure || status == cudaErrorTensorMemoryLeak;
}

static bool run_trial(Cuda *cuda, Choice *choice, const Call *call)
{
    /* With the stream empty and the lock held, whatever happens next is this candidate's doing. */
    if (!copy(cuda, call->backup, call->overwritten, call->overwritten_size) || !cuda_finish(cuda))
        return false;
    char key[MESSAGE_SIZE];
    name_verdict(choice, key); /* now, since a failure drops the candidate */
    if (!execute(cuda, choice, call) || !cuda_finish(cuda)) {
        if (is_program_error(cuda->gpu->loss))
            record(cuda, key, VERDICT_FAILED);
        return false;
    }
    double error = call->routine->measure(cuda, call->arguments);
    if (!cuda_works(cuda) || isnan(error))
        return cuda_works(cuda);
    choice->trusted = error <= call->routine->tolerance;
    record(cuda, key, choice->trusted ? VERDICT_PASSED : VERDICT_FAILED);
    if (choice->trusted)
        return true;
    char why[MESSAGE_SIZE];
    explain(why, "%s has a relative error of %.2g, and %.2g is allowed", choice->candidate.name, error,
            call->routine->tolerance);
    reject(choice, "gave wrong results for", why);
    copy(cuda, call->overwritten, call->backup, call->overwritten_size);
    return false;
}

/* Once for each path and job, since a bad library is usually bad at many shapes. */
static void warn(Cuda *cuda, const Choice *choice, const char *replacement)
{
    unsigned topic = choice->routine->path ? choice->routine->path : ALL_PATHS + 1;
    if (cuda->warned & topic || *cuda->warning)
        return;
    cuda->warned |= topic;
    explain(cuda->warning,
            "%s. Using %s instead, which may be slower. This is on %s. Update the CUDA libraries, and please report "
            "this with the output of `nvfp4 check`.",
            choice->problem, replacement, cuda->gpu->info.identity);
}

bool run_call(Cuda *cuda, const Call *call)
{
    Choice *choice = cuda_works(cuda) ? find_choice(cuda, call) : NULL;
    bool done = false;
    while (choice && !done && choice->rank < MAX_CANDIDATES && cuda_works(cuda))
        if (choice->planned || plan(cuda, choice, call))
            done = choice->trusted ? execute(cuda, choice, call) : run_trial(cuda, choice, call);
    if (!choice || !cuda_works(cuda))
        return false;
    const char *fallback = call->routine->path ? call->routine->fallback : call->fallback;
    if (!done && !fallback)
        return cuda_fail(cuda, DEVICE_UNUSABLE, choice->problem);
    if (*choice->problem)
        warn(cuda, choice, done ? "another of its kernels" : fallback);
    if (done)
        cuda->device.paths_taken |= call->routine->path;
    return done;
}
