/* A case is built several times over, each time with the same sequence of operands: to measure them, to fill them on
 * the host, and to point at their copy on the device. */
#include "check/check.h"

#include <stdlib.h>
#include <time.h>

#include "check/trial.h"
#include "reference/reference.h"

typedef struct {
    Trial host, device;
    Op on_host, on_device;
    size_t allocated;
    uintptr_t workspace;
} Setup;

static Tensor device_bytes(const Setup *setup)
{
    return tensor_dense(setup->device.base, TYPE_U8, SHAPE((int64_t)setup->device.size));
}

static void tear_down(Setup *setup)
{
    if (setup->device.base)
        setup->device.device->free(setup->device.device, setup->device.base, setup->allocated);
    free((void *)setup->host.base);
}

static bool set_up(Setup *setup, Device *device, const CheckCase *check, uint64_t seed)
{
    Trial measure = {.device = device};
    Op op = check->build(&measure, check->sizes);
    setup->allocated = measure.size + device->workspace(device, &op);
    setup->host = (Trial){device, (uintptr_t)malloc(measure.size), .filling = true, .random = seed};
    setup->device = (Trial){device, .base = device->allocate(device, setup->allocated)};
    if (!setup->host.base || !setup->device.base)
        return false;
    memset((void *)setup->host.base, 0xff, measure.size); /* NaN in every type, so that a stray read shows too */
    setup->on_host = check->build(&setup->host, check->sizes);
    setup->on_device = check->build(&setup->device, check->sizes);
    setup->workspace = setup->device.base + measure.size;
    void *memory = device->map(device, device_bytes(setup), true);
    if (!memory)
        return false;
    memcpy(memory, (void *)setup->host.base, measure.size);
    device->unmap(device, device_bytes(setup), true);
    return true;
}

static double element(const Tensor *tensor, int64_t offset)
{
    return tensor->type == TYPE_U8    ? ((const uint8_t *)tensor->address)[offset]
           : tensor->type == TYPE_I32 ? (double)((const int32_t *)tensor->address)[offset]
                                      : load(tensor, offset);
}

/* Judges each row, so that one wrong value cannot hide among many right ones. Then takes over the device's values,
 * which leaves only stray writes as differences. */
static void compare(Verdict *verdict, const Tensor *want, uintptr_t got_address)
{
    Tensor got = *want;
    got.address = got_address;
    int64_t count = tensor_count(*want), width = want->shape[want->rank - 1], size = type_size(want->type);
    double signal = 0, worst = 0;
    for (int64_t first = 0; first < count; first += width) {
        double noise = 0;
        bool want_finite = true, got_finite = true;
        int64_t row = element_offset(want, first);
        for (int64_t at = row; at < row + width; at++) {
            double a = element(want, at), b = element(&got, at);
            want_finite &= isfinite(a) != 0;
            got_finite &= isfinite(b) != 0;
            signal += isfinite(a) ? a * a : 0;
            noise += (a - b) * (a - b);
        }
        if (want_finite != got_finite)
            verdict->problem = want_finite ? "it gave non-finite values" : "it hid a non-finite input";
        else if (want_finite)
            worst = fmax(worst, noise / (double)width);
        memcpy((char *)want->address + row * size, (char *)got.address + row * size, width * size);
    }
    verdict->error = fmax(verdict->error, worst > 0 ? sqrt(worst / (signal / (double)count)) : 0);
}

/* In the worst row, which has several times a typical one's. The shares are in E4M3, in BF16, or on a CPU in bytes. */
static double quantized_attention_error(const Device *device)
{
    return device->paths_taken & PATH_FP8_ATTENTION ? 0.15 : device->activation_type == TYPE_BF16 ? 0.05 : 0.1;
}

Verdict check_case(Device *device, const CheckCase *check, uint64_t seed)
{
    /* The worst row of a device that rounds operands to BF16, or of one that sums in F32. */
    Verdict verdict = {.allowed = device->activation_type == TYPE_BF16 ? 2e-2 : 2e-5};
    Setup setup;
    const void *got = NULL;
    if (set_up(&setup, device, check, seed)) {
        if (setup.host.outputs[0].type == TYPE_U8) /* a byte may round the other way */
            verdict.allowed = 2e-3;
        reference_run(&setup.on_host);
        device->run(device, &setup.on_device, setup.workspace);
        if (setup.on_host.kind == OP_ATTENTION && setup.on_host.attention.quantized)
            verdict.allowed = quantized_attention_error(device);
        got = device->map(device, device_bytes(&setup), false);
    }
    if (got) {
        for (const Tensor *want = setup.host.outputs; want < setup.host.outputs + setup.host.output_count; want++)
            compare(&verdict, want, (uintptr_t)got + (want->address - setup.host.base));
        if (memcmp(got, (void *)setup.host.base, setup.host.size) != 0)
            verdict.problem = "it wrote outside its output";
        device->unmap(device, device_bytes(&setup), false);
    } else {
        verdict.problem = "it could not be run";
    }
    tear_down(&setup);
    verdict.passed = !verdict.problem && verdict.error <= verdict.allowed;
    return verdict;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

struct Timer {
    Setup setup;
};

Timer *timer_new(Device *device, const CheckCase *timing)
{
    Timer *timer = malloc(sizeof *timer);
    if (!timer || set_up(&timer->setup, device, timing, 1))
        return timer;
    timer_free(timer);
    return NULL;
}

void timer_free(Timer *timer)
{
    tear_down(&timer->setup);
    free(timer);
}

Timing timer_run(Timer *timer)
{
    const Setup *setup = &timer->setup;
    Device *device = setup->device.device;
    Tensor byte = tensor_slice(device_bytes(setup), 0, 0, 1);
    double start = now();
    device->run(device, &setup->on_device, setup->workspace);
    if (device->map(device, byte, false)) /* waits for the device */
        device->unmap(device, byte, false);
    return (Timing){now() - start, op_flops(&setup->on_host)};
}

Timing time_case(Device *device, const CheckCase *timing, double seconds)
{
    Timer *timer = timer_new(device, timing);
    if (!timer)
        return (Timing){.seconds = -1};
    timer_run(timer);
    double end = now() + seconds;
    Timing best = timer_run(timer);
    while (now() < end)
        best.seconds = fmin(best.seconds, timer_run(timer).seconds);
    timer_free(timer);
    return best;
}
