/* A whole program: its dry runs and its plan, its block of memory, and its run on the device. */
#include "internal/size_text.h"
#include "runtime/devices.h"
#include "runtime/error.h"
#include "runtime/exec_internal.h"
#include "runtime/profile.h"

static Exec exec_for(const Run *run, const Plan *plan)
{
    gboolean exact = run->request->precision == NVFP4_PRECISION_EXACT;
    return (Exec){run->device, run->request, .plan = plan,
                  .quantize = exact ? QUANTIZE_NONE : device_quantize(run->device), .kept = g_ptr_array_new()};
}

static void clear_exec(Exec *exec)
{
    exec_drop_kept_weights(exec);
    g_ptr_array_unref(exec->kept);
    g_clear_error(&exec->error);
}

static gboolean report(const Exec *exec, GError **error)
{
    if (exec->error)
        g_propagate_error(error, g_error_copy(exec->error));
    return !exec->error;
}

static gboolean run_dry(const Run *run, const Plan *plan, Usage *usage, GCancellable *cancellable, GError **error)
{
    Exec exec = exec_for(run, plan);
    exec.dry = TRUE;
    exec.cancellable = cancellable;
    run->program(&exec, run->data);
    gboolean done = report(&exec, error);
    *usage = exec.usage;
    clear_exec(&exec);
    return done;
}

static guint64 largest(const guint64 amounts[PHASE_COUNT])
{
    guint64 most = 0;
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        most = MAX(most, amounts[phase]);
    return most;
}

guint64 usage_peak(const Usage *usage)
{
    return largest(usage->peak);
}

gboolean run_plan(const Run *run, guint64 limit, Plan *plan, GCancellable *cancellable, GError **error)
{
    Usage least, most;
    *plan = (Plan){0};
    if (!run_dry(run, plan, &least, cancellable, error))
        return FALSE;
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        plan->keep[phase] = G_MAXUINT64;
    if (!run_dry(run, plan, &most, cancellable, error))
        return FALSE;
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        if (most.peak[phase] > limit)
            plan->keep[phase] = limit - MIN(limit, least.peak[phase]);
    return run_dry(run, plan, &plan->usage, cancellable, error);
}

static void interrupt_device(GCancellable *cancellable, gpointer data)
{
    (void)cancellable;
    Device *device = data;
    device->interrupt(device, true);
}

static guint64 block_size(const Device *device, const Plan *plan)
{
    return largest(device->upload ? plan->usage.peak : plan->usage.arena);
}

gboolean run_open(const Run *run, const Plan *plan, Exec *exec, GError **error)
{
    Device *device = run->device;
    guint64 size = block_size(device, plan);
    uintptr_t base = device->allocate(device, size);
    if (!base) {
        g_autofree char *amount = memory_size_text(size);
        if (device_ok(device, error))
            fail(error, NVFP4_ERROR_OUT_OF_MEMORY,
                 "Cannot allocate %s of working memory on %s. Close other programs, set a lower memory-limit, or "
                 "ask for a smaller or shorter clip.",
                 amount, device->name);
        return FALSE;
    }
    arena_set_usable(device, base, size, FALSE);
    *exec = exec_for(run, plan);
    exec->base = base;
    return TRUE;
}

gboolean run_continue(Exec *exec, Program program, void *data, GCancellable *cancellable, GError **error)
{
    Device *device = exec->device;
    device->interrupt(device, false);
    gulong handler = cancellable ? g_cancellable_connect(cancellable, G_CALLBACK(interrupt_device), device, NULL) : 0;
    exec->cancellable = cancellable;
    int outer_phase = profile_enter(exec->request->profile, NVFP4_PHASE_LOAD);
    program(exec, data);
    if (!exec->error) {
        device->wait(device);
        device_ok(device, &exec->error);
    }
    profile_enter(exec->request->profile, outer_phase);
    exec->cancellable = NULL;
    g_cancellable_disconnect(cancellable, handler);
    return report(exec, error);
}

void run_close(Exec *exec)
{
    guint64 size = block_size(exec->device, exec->plan);
    clear_exec(exec);
    arena_set_usable(exec->device, exec->base, size, TRUE);
    exec->device->free(exec->device, exec->base, size);
}

gboolean run_execute(const Run *run, const Plan *plan, Usage *measured, GCancellable *cancellable, GError **error)
{
    Exec exec = {0};
    if (!run_open(run, plan, &exec, error))
        return FALSE;
    gboolean done = run_continue(&exec, run->program, run->data, cancellable, error);
    *measured = exec.usage;
    run_close(&exec);
    return done;
}
