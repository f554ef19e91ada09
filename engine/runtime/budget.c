#include "runtime/budget.h"

#include "internal/size_text.h"
#include "runtime/devices.h"
#include "runtime/error.h"
#include "runtime/host.h"

guint64 room_to_plan(const Device *device, guint64 allowed)
{
    return device->upload ? allowed : allowed - MIN(allowed, CPU_HEADROOM);
}

guint64 budget_held_on_device(const Budget *budget)
{
    return budget->device->upload ? 0 : budget->held;
}

static gboolean refuse(const Demand *demand, const char *device, guint64 needed, guint64 held, guint64 limit,
                       guint64 available, GError **error)
{
    g_autofree char *total = memory_size_text(needed);
    g_autofree char *pictures = memory_size_text(held);
    g_autofree char *part = held ? g_strdup_printf(" (%s of it for input and queued frames)", pictures) : g_strdup("");
    Bound bound = bound_find(MIN(limit, available), limit, device);
    g_autofree char *reason = bound_explain(bound, MIN(limit, available));
    return fail(error, NVFP4_ERROR_OUT_OF_MEMORY, "%s needs %s of memory on %s%s, but %s. %s, or %s.", demand->subject,
                total, device, part, reason, demand->remedy,
                bound == BOUND_FREE ? "close other programs" : "raise the limit");
}

gboolean budget_reserve(Budget *budget, const Demand *demand, GCancellable *cancellable, GError **error)
{
    Nvfp4Context *context = budget->context;
    const Device *device = budget->device;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&context->planning);
    guint64 host_free = context_free_memory(context);
    if (demand->held > host_free)
        return refuse(demand, "the host", demand->held, demand->held, G_MAXUINT64, host_free, error);
    budget->held = demand->held;
    context->reserved += budget->held; /* before the device is asked, since it may share the host's memory */

    guint64 held = budget_held_on_device(budget), available = held ? host_free : device_free_memory(context, device);
    guint64 allowed = MIN(budget->limit, available), peak;
    if (!demand->plan(demand->data, room_to_plan(device, allowed - MIN(allowed, held)), &peak, cancellable, error))
        return FALSE;
    if (peak + held > allowed)
        return refuse(demand, device->name, peak + held, held, budget->limit, available, error);
    budget->peak = peak;
    budget->host_spare = host_free - budget->held;
    budget->device_spare = allowed - held - peak;
    device_reserve(context, device, (gint64)peak);
    return TRUE;
}

void budget_release(Budget *budget)
{
    if (budget->peak)
        device_reserve(budget->context, budget->device, -(gint64)budget->peak);
    if (budget->held)
        budget->context->reserved -= budget->held;
    budget->held = budget->peak = 0;
}

guint64 budget_idle_memory(const Budget *budget)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&budget->context->planning);
    guint64 available = device_free_memory(budget->context, budget->device) + budget->peak;
    return MIN(budget->limit, available);
}
