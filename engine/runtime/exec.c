#include "runtime/exec.h"

#include <sanitizer/asan_interface.h>

#include "runtime/error.h"

gboolean exec_ok(Exec *exec)
{
    return !exec->error && !g_cancellable_set_error_if_cancelled(exec->cancellable, &exec->error);
}

static gboolean executing(Exec *exec)
{
    return !exec->dry && exec_ok(exec);
}

static void count_usage(Exec *exec)
{
    exec->touched = MAX(exec->touched, exec->top);
    exec->usage.arena = MAX(exec->usage.arena, exec->top);
    exec->usage.peak[exec->phase] = MAX(exec->usage.peak[exec->phase], exec->touched + exec->weights);
}

static uintptr_t push(Exec *exec, guint64 size)
{
    uintptr_t address = exec->base + exec->top;
    exec->top += round_up((int64_t)size, DEVICE_ALIGNMENT);
    count_usage(exec);
    if (executing(exec) && exec->top > exec->plan->usage.arena)
        fail(&exec->error, NVFP4_ERROR_OUT_OF_MEMORY, "The job outgrew its memory plan. Please report this bug.");
    if (executing(exec))
        ASAN_UNPOISON_MEMORY_REGION((void *)address, size);
    return address;
}

Tensor exec_tensor(Exec *exec, Type type, int rank, const int64_t *shape)
{
    Tensor tensor = tensor_dense(0, type, rank, shape);
    tensor.address = push(exec, tensor_count(tensor) * type_size(type));
    return tensor;
}

Tensor exec_activations(Exec *exec, int rank, const int64_t *shape)
{
    return exec_tensor(exec, exec->device->activation_type, rank, shape);
}

guint64 exec_mark(const Exec *exec)
{
    return exec->top;
}

void exec_release(Exec *exec, guint64 mark)
{
    if (executing(exec))
        ASAN_POISON_MEMORY_REGION((void *)(exec->base + mark), exec->top - mark);
    exec->top = mark;
}

void *exec_write(Exec *exec, Tensor tensor)
{
    return executing(exec) ? exec->device->map(exec->device, tensor, true) : NULL;
}

void exec_write_done(Exec *exec, Tensor tensor)
{
    exec->device->unmap(exec->device, tensor, true);
}

const void *exec_read(Exec *exec, Tensor tensor)
{
    return executing(exec) ? exec->device->map(exec->device, tensor, false) : NULL;
}

void exec_read_done(Exec *exec, Tensor tensor)
{
    exec->device->unmap(exec->device, tensor, false);
}

void exec_use_weights(Exec *exec, WeightGroup *group)
{
    if (group->present)
        return;
    group->present = TRUE;
    exec->weights += group->size;
    count_usage(exec);
    for (guint i = 0; executing(exec) && i < group->bindings->len; i++) {
        const Binding *binding = &g_array_index(group->bindings, Binding, i);
        *binding->pointer = stored_acquire(binding->tensor, &exec->error);
    }
}

static void drop_weights(Exec *exec, WeightGroup *group)
{
    group->present = FALSE;
    exec->weights -= group->size;
    for (guint i = 0; i < group->bindings->len; i++) {
        const Binding *binding = &g_array_index(group->bindings, Binding, i);
        if (*binding->pointer)
            stored_release(binding->tensor);
        *binding->pointer = NULL;
    }
}

void exec_leave_weights(Exec *exec, WeightGroup *group, WeightsFuture future)
{
    if (g_ptr_array_find(exec->kept, group, NULL))
        return;
    if (future == WEIGHTS_NEEDED_AGAIN && group->size <= exec->plan->keep[exec->phase] - exec->kept_weights) {
        exec->kept_weights += group->size;
        g_ptr_array_add(exec->kept, group);
    } else {
        drop_weights(exec, group);
    }
}

static void drop_kept_weights(Exec *exec)
{
    while (exec->kept->len)
        drop_weights(exec, g_ptr_array_steal_index(exec->kept, exec->kept->len - 1));
    exec->kept_weights = 0;
}

void exec_phase(Exec *exec, Nvfp4Phase phase, gint64 total)
{
    drop_kept_weights(exec);
    if (executing(exec))
        exec->device->discard(exec->device, exec->base + exec->top, exec->touched - exec->top);
    exec->touched = exec->top;
    exec->phase = phase;
    exec->phase_total = total;
    exec->phase_started = g_get_monotonic_time();
    count_usage(exec);
    exec_progress(exec, 0);
}

void exec_progress(Exec *exec, gint64 done)
{
    if (!executing(exec) || !exec->request->progress)
        return;
    double seconds = (double)(g_get_monotonic_time() - exec->phase_started) / G_USEC_PER_SEC;
    double eta = done ? seconds / (double)done * (double)(exec->phase_total - done) : -1;
    exec->request->progress(exec->phase, done, exec->phase_total, eta, exec->request->progress_data);
}

void exec_run(Exec *exec, const Op *op)
{
    guint64 mark = exec_mark(exec);
    uintptr_t workspace = push(exec, exec->device->workspace(exec->device, op));
    if (executing(exec))
        exec->device->run(exec->device, op, workspace);
    exec_release(exec, mark);
}

void exec_copy(Exec *exec, Tensor out, Tensor in)
{
    RUN(exec, combine, out, {{1, in}});
}

void exec_require_finite(Exec *exec, Tensor tensor, const char *source)
{
    guint64 mark = exec_mark(exec);
    Tensor flag = exec_tensor(exec, TYPE_I32, SHAPE(1));
    RUN(exec, non_finite, tensor, flag);
    const int32_t *found = exec_read(exec, flag);
    if (found) {
        if (*found)
            fail(&exec->error, NVFP4_ERROR_BAD_MODEL,
                 "%s gave non-finite values (NaN or infinity). Its weights are probably damaged: download them again.",
                 source);
        exec_read_done(exec, flag);
    }
    exec_release(exec, mark);
}

static gboolean run_program(const Run *run, Exec exec, Usage *usage, GError **error)
{
    exec.device = run->device;
    exec.request = run->request;
    exec.quantize = run->request->precision == NVFP4_PRECISION_EXACT ? QUANTIZE_NONE : run->device->quantize;
    exec.kept = g_ptr_array_new();
    run->program(&exec, run->data);
    drop_kept_weights(&exec);
    g_ptr_array_unref(exec.kept);
    *usage = exec.usage;
    if (exec.error)
        g_propagate_error(error, exec.error);
    return !exec.error;
}

guint64 usage_peak(const Usage *usage)
{
    guint64 peak = 0;
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        peak = MAX(peak, usage->peak[phase]);
    return peak;
}

gboolean run_plan(const Run *run, guint64 limit, Plan *plan, GCancellable *cancellable, GError **error)
{
    const Exec dry = {.cancellable = cancellable, .plan = plan, .dry = TRUE};
    Usage least, most;
    *plan = (Plan){0};
    if (!run_program(run, dry, &least, error))
        return FALSE;
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        plan->keep[phase] = G_MAXUINT64;
    if (!run_program(run, dry, &most, error))
        return FALSE;
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        if (most.peak[phase] > limit)
            plan->keep[phase] = limit - MIN(limit, least.peak[phase]);
    return run_program(run, dry, &plan->usage, error);
}

static void interrupt_device(GCancellable *cancellable, gpointer data)
{
    (void)cancellable;
    Device *device = data;
    device->interrupt(device, true);
}

gboolean run_execute(const Run *run, const Plan *plan, Usage *measured, GCancellable *cancellable, GError **error)
{
    Device *device = run->device;
    guint64 size = plan->usage.arena;
    uintptr_t base = device->allocate(device, size);
    if (!base) {
        g_autofree char *amount = g_format_size_full(size, G_FORMAT_SIZE_IEC_UNITS);
        return fail(error, NVFP4_ERROR_OUT_OF_MEMORY,
                    "Cannot allocate %s of working memory. Ask for a smaller or shorter clip.", amount);
    }
    ASAN_POISON_MEMORY_REGION((void *)base, size);
    device->interrupt(device, false);
    gulong handler = cancellable ? g_cancellable_connect(cancellable, G_CALLBACK(interrupt_device), device, NULL) : 0;
    gboolean done = run_program(run, (Exec){.cancellable = cancellable, .plan = plan, .base = base}, measured, error);
    g_cancellable_disconnect(cancellable, handler);
    ASAN_UNPOISON_MEMORY_REGION((void *)base, size);
    device->free(device, base, size);
    return done;
}
