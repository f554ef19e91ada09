#include "runtime/exec.h"

#include <sanitizer/asan_interface.h>

#include "internal/size_text.h"
#include "runtime/devices.h"
#include "runtime/error.h"
#include "runtime/eta.h"
#include "runtime/exec_internal.h"
#include "runtime/low_rank.h"
#include "runtime/profile.h"

gboolean exec_ok(Exec *exec)
{
    return !exec->error && device_ok(exec->device, &exec->error) &&
           !g_cancellable_set_error_if_cancelled(exec->cancellable, &exec->error);
}

gboolean exec_running(Exec *exec)
{
    return !exec->dry && exec_ok(exec);
}

/* A device with memory of its own has one block for the whole job. Each phase lays it out once, as the arena and then
 * the weights, so there the peaks of the two add up even if they come at different times. */
void exec_count_usage(Exec *exec)
{
    Usage *usage = &exec->usage;
    Nvfp4Phase phase = exec->phase;
    exec->touched = MAX(exec->touched, exec->top);
    usage->arena[phase] = MAX(usage->arena[phase], exec->top);
    if (exec->device->upload)
        usage->peak[phase] =
            usage->arena[phase] + usage->resident[phase] + usage->slots[phase] * usage->slot_size[phase];
    else
        usage->peak[phase] = MAX(usage->peak[phase], exec->touched + exec->weights);
}

gboolean exec_require_planned(Exec *exec, gboolean planned)
{
    return planned ||
           fail(&exec->error, NVFP4_ERROR_OUT_OF_MEMORY, "The job outgrew its memory plan. Please report this bug.");
}

void arena_set_usable(const Device *device, uintptr_t address, guint64 size, gboolean usable)
{
    if (device->upload)
        return;
    if (usable) /* NOLINT(bugprone-branch-clone): without the sanitizer, both are empty */
        ASAN_UNPOISON_MEMORY_REGION((void *)address, size);
    else
        ASAN_POISON_MEMORY_REGION((void *)address, size);
}

static uintptr_t push(Exec *exec, guint64 size)
{
    uintptr_t address = exec->base + exec->top;
    exec->top += round_up((int64_t)size, DEVICE_ALIGNMENT);
    exec_count_usage(exec);
    if (exec_running(exec) && exec_require_planned(exec, exec->top <= exec->plan->usage.arena[exec->phase]))
        arena_set_usable(exec->device, address, size, TRUE);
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
    if (exec_running(exec))
        arena_set_usable(exec->device, exec->base + mark, exec->top - mark, FALSE);
    exec->top = mark;
}

void *exec_allocate(Exec *exec, gsize size)
{
    if (!size || !exec_running(exec))
        return NULL;
    void *memory = g_try_malloc(size);
    if (!memory) {
        g_autofree char *amount = memory_size_text(size);
        fail(&exec->error, NVFP4_ERROR_OUT_OF_MEMORY,
             "Cannot allocate %s more of the host's memory. Close other programs, or use smaller or fewer pictures.",
             amount);
    }
    return memory;
}

void *exec_write(Exec *exec, Tensor tensor)
{
    return exec_running(exec) ? exec->device->map(exec->device, tensor, true) : NULL;
}

void exec_write_done(Exec *exec, Tensor tensor)
{
    exec->device->unmap(exec->device, tensor, true);
}

const void *exec_read(Exec *exec, Tensor tensor)
{
    return exec_running(exec) ? exec->device->map(exec->device, tensor, false) : NULL;
}

void exec_read_done(Exec *exec, Tensor tensor)
{
    exec->device->unmap(exec->device, tensor, false);
}

static void enter_phase(Exec *exec, Nvfp4Phase phase)
{
    exec_drop_kept_weights(exec);
    if (exec_running(exec))
        exec->device->discard(exec->device, exec->base + exec->top, exec->touched - exec->top);
    exec->touched = exec->top;
    exec->phase = phase;
    exec->operations = 0;
    exec_count_usage(exec);
}

void exec_phase_within(Exec *exec, Nvfp4Phase planned, Nvfp4Phase phase, gint64 total)
{
    if (exec->phase != planned)
        enter_phase(exec, planned);
    if (!exec->dry)
        profile_enter(exec->request->profile, (int)phase);
    exec->reported_phase = phase;
    exec->phase_total = total;
    exec->phase_started = g_get_monotonic_time();
    exec_progress(exec, 0);
}

void exec_phase(Exec *exec, Nvfp4Phase phase, gint64 total)
{
    enter_phase(exec, phase);
    exec_phase_within(exec, phase, phase, total);
}

void exec_progress(Exec *exec, gint64 done)
{
    if (!exec_running(exec) || !exec->request->progress)
        return;
    double eta = eta_seconds(exec->phase_started, (double)done, (double)exec->phase_total);
    exec->request->progress(exec->reported_phase, done, exec->phase_total, eta, exec->request->progress_data);
}

void exec_run(Exec *exec, const Op *op)
{
    guint64 mark = exec_mark(exec);
    uintptr_t workspace = push(exec, exec->device->workspace(exec->device, op));
    if (exec_running(exec)) {
        if (exec->request->profile)
            profile_run(exec->request->profile, exec->device, op, workspace);
        else
            exec->device->run(exec->device, op, workspace);
    }
    exec->operations++;
    exec_release(exec, mark);
    if (op->kind == OP_LINEAR)
        low_rank_add(exec, &op->linear);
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
