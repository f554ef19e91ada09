/* Streams run as late as they may: only when the host or another stream waits for them. Some uploads instead run as
 * early as they may. So a missing wait, in either direction, gives wrong results. */
#include <stdlib.h>

#include "internal.h"

enum { MAX_STREAMS = 64 };

/* The moment when that many of a stream's tasks are done. */
typedef struct {
    cudaStream_t stream;
    long tasks;
} Moment;

typedef struct Task {
    struct Task *next;
    Moment awaited;
    Work work;
    void *data;
    Mishap mishap;
    bool is_event;
} Task;

/* Streams are reused with their counts, so that a moment stays meaningful. */
struct CUstream_st {
    bool alive;
    int gpu;
    Task *first, *last;
    long queued, done, events;
};

struct CUevent_st {
    int gpu;
    Moment moment;
};

static struct CUstream_st streams[MAX_STREAMS];

/* NOLINTNEXTLINE(misc-no-recursion): through the streams that wait for each other */
static void run_until(Moment moment)
{
    cudaStream_t stream = moment.stream;
    while (stream && stream->done < moment.tasks) {
        Task *task = stream->first;
        run_until(task->awaited);
        if (task->mishap == MISHAP_CRASH)
            crash();
        else if (task->mishap == MISHAP_LATE_LOSS)
            loss = cudaErrorECCUncorrectable;
        if (task->work)
            task->work(task->data, loss || machine.idle);
        stream->first = task->next;
        stream->events -= task->is_event;
        stream->done++;
        free(task);
    }
}

static void reach(Moment moment)
{
    if (!moment.stream || moment.stream->done >= moment.tasks)
        return;
    open_device_memory();
    run_until(moment);
    close_device_memory();
}

/* The default stream is not allowed, since it would wait for the host application's work. */
static void require_usable(cudaStream_t stream)
{
    REQUIRE(stream >= streams && stream < streams + MAX_STREAMS && stream->alive);
    REQUIRE(stream->gpu == current_gpu);
}

static void append(cudaStream_t stream, Task task)
{
    require_usable(stream);
    Task *copy = malloc(sizeof *copy);
    *copy = task;
    *(stream->first ? &stream->last->next : &stream->first) = copy;
    stream->last = copy;
    stream->queued++;
}

void enqueue(cudaStream_t stream, Work work, void *data, Mishap mishap)
{
    append(stream, (Task){.work = work, .data = data, .mishap = mishap});
}

void finish_stream(cudaStream_t stream)
{
    reach((Moment){stream, stream->queued});
}

void finish_all_streams(void)
{
    for (cudaStream_t stream = streams; stream < streams + MAX_STREAMS; stream++)
        finish_stream(stream);
}

void hurry_sometimes(cudaStream_t stream)
{
    static uint32_t random;
    random = random * 1664525 + 1013904223;
    if (random >> 31)
        return;
    finish_stream(stream);
    for (cudaStream_t other = streams; other < streams + MAX_STREAMS; other++)
        counts.overlapped_copies += other->events > 0;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *result, unsigned flags)
{
    ENTER;
    REQUIRE(flags == cudaStreamNonBlocking && current_gpu >= 0);
    cudaError_t status = runtime_status(__func__);
    if (status != cudaSuccess)
        return status;
    cudaStream_t stream = streams;
    while (stream->alive) {
        stream++;
        REQUIRE(stream < streams + MAX_STREAMS);
    }
    stream->alive = true;
    stream->gpu = current_gpu;
    counts.objects++;
    *result = stream;
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    ENTER;
    require_usable(stream);
    finish_stream(stream);
    stream->alive = false;
    counts.objects--;
    return loss;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    ENTER;
    require_usable(stream);
    REQUIRE_NO_CAPTURE();
    finish_stream(stream);
    return loss ? loss : (cudaError_t)machine.wait_error;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    ENTER;
    REQUIRE(flags == cudaEventWaitDefault && event->moment.stream);
    cudaError_t status = runtime_status(__func__);
    if (status == cudaSuccess)
        append(stream, (Task){.awaited = event->moment});
    return status;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    ENTER;
    REQUIRE(!(flags & ~(cudaEventBlockingSync | cudaEventDisableTiming)) && current_gpu >= 0);
    cudaError_t status = runtime_status(__func__);
    if (status == cudaSuccess) {
        *event = new_object(sizeof **event);
        (*event)->gpu = current_gpu;
    }
    return status;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    ENTER;
    free_object(event);
    return loss;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    ENTER;
    cudaError_t status = runtime_status(__func__);
    if (status != cudaSuccess)
        return status;
    append(stream, (Task){.is_event = true});
    REQUIRE(event->gpu == stream->gpu);
    event->moment = (Moment){stream, stream->queued};
    if (++stream->events > counts.longest_queue)
        counts.longest_queue = stream->events;
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    ENTER;
    REQUIRE_NO_CAPTURE();
    reach(event->moment);
    return runtime_status(__func__);
}
