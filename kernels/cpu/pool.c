#include "cpu/pool.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>

typedef struct Loop {
    struct Loop *next;
    TaskFunc func;
    const void *context;
    const atomic_bool *stop;
    int64_t count;
    _Atomic int64_t next_task;
    int threads, joined, working; /* under the pool's lock */
} Loop;

struct Pool {
    pthread_mutex_t lock;
    pthread_cond_t work, helper_left;
    Loop *loops;
    bool closing;
    int wanted, started; /* helpers */
    pthread_t helpers[MAX_THREADS];
};

static void run_tasks(Loop *loop, int worker)
{
    for (int64_t task; !atomic_load(loop->stop) && (task = atomic_fetch_add(&loop->next_task, 1)) < loop->count;)
        loop->func(loop->context, task, worker);
}

static void *help(void *argument)
{
    Pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        Loop *loop = pool->loops;
        while (loop && loop->joined == loop->threads)
            loop = loop->next;
        if (!loop) {
            pthread_cond_wait(&pool->work, &pool->lock);
            continue;
        }
        int worker = loop->joined++;
        loop->working++;
        pthread_mutex_unlock(&pool->lock);
        run_tasks(loop, worker);
        pthread_mutex_lock(&pool->lock);
        loop->joined = loop->threads; /* no task is left for another helper */
        if (--loop->working == 0)
            pthread_cond_broadcast(&pool->helper_left);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* If the system refuses a thread, loops make do with fewer. */
static void start_helpers(Pool *pool, int wanted)
{
    sigset_t asynchronous, previous;
    sigfillset(&asynchronous);
    sigdelset(&asynchronous, SIGSEGV);
    sigdelset(&asynchronous, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &asynchronous, &previous);
    while (pool->started < wanted && pthread_create(&pool->helpers[pool->started], NULL, help, pool) == 0)
        pthread_setname_np(pool->helpers[pool->started++], "nvfp4-compute");
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pool->wanted = wanted;
}

Pool *pool_new(void)
{
    Pool *pool = calloc(1, sizeof *pool);
    if (pool) {
        pthread_mutex_init(&pool->lock, NULL);
        pthread_cond_init(&pool->work, NULL);
        pthread_cond_init(&pool->helper_left, NULL);
    }
    return pool;
}

void pool_free(Pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->work);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->started; i++)
        pthread_join(pool->helpers[i], NULL);
    pthread_cond_destroy(&pool->helper_left);
    pthread_cond_destroy(&pool->work);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void pool_run(Pool *pool, int threads, const atomic_bool *stop, TaskFunc func, const void *context, int64_t count)
{
    Loop loop = {.func = func, .context = context, .stop = stop, .count = count, .joined = 1};
    loop.threads = count < threads ? (int)count : threads;
    if (loop.threads <= 1) {
        run_tasks(&loop, 0);
        return;
    }

    pthread_mutex_lock(&pool->lock);
    if (pool->wanted < loop.threads - 1)
        start_helpers(pool, loop.threads - 1);
    loop.next = pool->loops;
    pool->loops = &loop;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->work);

    run_tasks(&loop, 0);

    /* Waiting only for the helpers that joined keeps a short loop from paying for a slow wake-up. */
    pthread_mutex_lock(&pool->lock);
    Loop **link = &pool->loops;
    while (*link != &loop)
        link = &(*link)->next;
    *link = loop.next;
    while (loop.working)
        pthread_cond_wait(&pool->helper_left, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}
