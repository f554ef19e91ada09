/* What the stand-ins share. All of it is under one lock, which each of their entry points takes with ENTER. */
#pragma once

#include <cuda_runtime_api.h>
#include <stdint.h>

#include "stand_in.h"

#define REQUIRE(condition) ((condition) ? (void)0 : broken_rule(__func__, #condition))
_Noreturn void broken_rule(const char *function, const char *rule);

/* For the calls that would spoil a graph that another thread is capturing. */
#define REQUIRE_NO_CAPTURE() REQUIRE(!machine.capturing || stand_in_is_relaxed())

#define ENTER __attribute__((cleanup(leave), unused)) int entered = enter()
int enter(void);
void leave(const int *entered);

extern Machine machine;
extern Counts counts;
extern cudaError_t loss;
/* NO_CONTEXT until the thread chooses, where the real runtime would take the first GPU. */
extern _Thread_local int current_gpu;

/* What is to befall this call. Only MISHAP_LOSS and MISHAP_EARLY_CRASH take effect by themselves, and then `loss` is
 * set. */
Mishap mishap_of(const char *name, const char *kind);
/* Likewise, as the runtime's result. */
cudaError_t runtime_status(const char *name);

/* Ends the context, as a bad kernel does. */
void crash(void);

void *new_object(size_t size);
void free_object(void *object);

/* In several partial sums, which is quick, and as little like the reference's order as a GPU's. */
static inline float dot(const float *a, const float *b, int64_t count)
{
    enum { LANES = 8 };
    float sums[LANES] = {0}, total = 0;
    int64_t whole = count - count % LANES;
    for (int64_t i = 0; i < whole; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    for (int lane = 0; lane < LANES; lane++)
        total += sums[lane] + (whole + lane < count ? a[whole + lane] * b[whole + lane] : 0);
    return total;
}

/* What MISHAP_WRONG makes of a value. */
static inline float spoil(float value)
{
    return 1 - value;
}

/* memory.c */

bool on_device(const void *address, size_t size);
/* Device memory is out of the host's reach except between these. */
void open_device_memory(void);
void close_device_memory(void);

/* streams.c */

/* Runs later, and frees `data`. If `cancelled`, it only does that. */
typedef void (*Work)(void *data, bool cancelled);
void enqueue(cudaStream_t stream, Work work, void *data, Mishap mishap);
void finish_stream(cudaStream_t stream);
void finish_all_streams(void);
/* Follows the enqueuing of an upload. */
void hurry_sometimes(cudaStream_t stream);
