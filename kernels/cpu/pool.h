/* Threads that help callers with parallel loops. Several callers may use one pool at once. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

typedef struct Pool Pool;

enum { MAX_THREADS = 256 };

/* `worker` is below the loop's thread count, and no two tasks that run at once have the same. */
typedef void (*TaskFunc)(const void *context, int64_t task, int worker);

Pool *pool_new(void);
void pool_free(Pool *pool);

/* Runs tasks 0 to count - 1, on the caller and up to threads - 1 helpers. None starts once `stop` is set. */
void pool_run(Pool *pool, int threads, const atomic_bool *stop, TaskFunc func, const void *context, int64_t count);
