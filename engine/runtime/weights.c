/* A CPU reads weights in their files' mappings. A GPU gets copies, after the arena: the groups that stay come first,
 * and then the slots, which the other groups take in turn. The host runs ahead of the GPU, so it fills one slot while
 * the GPU still works from another. */
#include "runtime/exec_internal.h"

static const Binding *binding_at(const WeightGroup *group, guint index)
{
    return &g_array_index(group->bindings, Binding, index);
}

static guint64 padded_size(const StoredTensor *tensor)
{
    return round_up((int64_t)tensor->size, DEVICE_ALIGNMENT);
}

static guint64 size_on_device(const Exec *exec, const WeightGroup *group)
{
    if (!exec->device->upload)
        return group->size;
    guint64 size = 0;
    for (guint i = 0; i < group->bindings->len; i++)
        size += padded_size(binding_at(group, i)->tensor);
    return size;
}

static gboolean is_kept(const Exec *exec, const WeightGroup *group)
{
    return group->kept_in >> exec->phase & 1;
}

/* From the file straight into pinned memory, so that no weights are ever in this process's other pages. */
static void upload_tensor(Exec *exec, const StoredTensor *tensor, uintptr_t address, gint64 free_since)
{
    Device *device = exec->device;
    if (!exec_ok(exec) || !stored_unchanged(tensor, &exec->error))
        return;
    for (guint64 first = 0; first < tensor->size && exec_ok(exec); first += STAGE_SIZE) {
        gsize size = MIN(STAGE_SIZE, tensor->size - first);
        void *buffer = device->stage(device);
        if (buffer && stored_read(tensor, first, buffer, size, &exec->error))
            device->upload(device, address + first, size, exec->operations - free_since);
    }
}

/* The one that has been free for longest, or NULL. */
static Slot *take_slot(Exec *exec, const WeightGroup *group)
{
    Slot *best = NULL;
    for (Slot *slot = exec->slots; slot < exec->slots + MIN(exec->plan->usage.slots[exec->phase], MAX_SLOTS); slot++)
        if (!slot->user && (!best || slot->free_since < best->free_since))
            best = slot;
    if (best)
        best->user = group;
    return best;
}

static void upload_group(Exec *exec, const WeightGroup *group)
{
    const Usage *plan = &exec->plan->usage;
    Nvfp4Phase phase = exec->phase;
    guint64 size = size_on_device(exec, group);
    uintptr_t address = exec->base + plan->arena[phase];
    gint64 free_since = 0;
    if (is_kept(exec, group)) {
        address += exec->placed;
        exec->placed += size;
        exec_require_planned(exec, exec->placed <= plan->resident[phase]);
    } else {
        const Slot *slot = take_slot(exec, group);
        if (!exec_require_planned(exec, slot && size <= plan->slot_size[phase]) || !slot)
            return;
        address += plan->resident[phase] + (slot - exec->slots) * plan->slot_size[phase];
        free_since = slot->free_since;
    }
    for (guint i = 0; i < group->bindings->len; i++) {
        const Binding *binding = binding_at(group, i);
        upload_tensor(exec, binding->tensor, address, free_since);
        *binding->pointer = (const void *)address;
        address += padded_size(binding->tensor);
    }
}

void exec_use_weights(Exec *exec, WeightGroup *group)
{
    if (group->present) {
        /* Touching a mapped file that was cut short would kill the process. */
        for (guint i = 0; !exec->device->upload && i < group->bindings->len && exec_running(exec); i++)
            if (i == 0 || binding_at(group, i)->tensor->file != binding_at(group, i - 1)->tensor->file)
                stored_unchanged(binding_at(group, i)->tensor, &exec->error);
        return;
    }
    group->present = TRUE;
    exec->passing++;
    if (exec->device->upload) {
        if (exec_running(exec))
            upload_group(exec, group);
        return;
    }
    exec->weights += group->size;
    exec_count_usage(exec);
    for (guint i = 0; exec_running(exec) && i < group->bindings->len; i++)
        *binding_at(group, i)->pointer = (exec->request->weight_access == WEIGHT_ACCESS_READ
                                              ? stored_acquire_copy
                                              : stored_acquire)(binding_at(group, i)->tensor, &exec->error);
}

static void drop_weights(Exec *exec, WeightGroup *group)
{
    gboolean mapped = !exec->device->upload;
    group->present = FALSE;
    exec->weights -= mapped ? group->size : 0;
    for (guint i = 0; i < group->bindings->len; i++) {
        const Binding *binding = binding_at(group, i);
        if (mapped && *binding->pointer)
            stored_release(binding->tensor);
        *binding->pointer = NULL;
    }
    for (Slot *slot = exec->slots; slot < exec->slots + MAX_SLOTS; slot++)
        if (slot->user == group)
            *slot = (Slot){.free_since = exec->operations};
}

void exec_leave_weights(Exec *exec, WeightGroup *group, WeightsFuture future)
{
    if (g_ptr_array_find(exec->kept, group, NULL))
        return;
    Usage *usage = &exec->usage;
    Nvfp4Phase phase = exec->phase;
    guint64 size = size_on_device(exec, group);
    if (exec->dry) {
        guint keep = future == WEIGHTS_NEEDED_AGAIN && size <= exec->plan->keep[phase] - exec->kept_weights;
        group->kept_in = (group->kept_in & ~(1u << phase)) | keep << phase;
    }
    if (is_kept(exec, group)) {
        exec->kept_weights += size;
        g_ptr_array_add(exec->kept, group);
        usage->resident[phase] = MAX(usage->resident[phase], exec->kept_weights);
    } else {
        drop_weights(exec, group);
        usage->slot_size[phase] = MAX(usage->slot_size[phase], size);
    }
    /* One slot more than is in use lets the next group come early. */
    usage->slots[phase] = MAX(usage->slots[phase], exec->passing + 1);
    exec->passing--;
    exec_count_usage(exec);
}

void exec_drop_kept_weights(Exec *exec)
{
    while (exec->kept->len)
        drop_weights(exec, g_ptr_array_steal_index(exec->kept, exec->kept->len - 1));
    exec->kept_weights = exec->placed = 0;
    memset(exec->slots, 0, sizeof exec->slots);
}
