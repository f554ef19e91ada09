/* Finding, choosing and opening devices, and the ledger of their memory. */
#pragma once

#include "device.h"
#include "runtime/context.h"
#include "runtime/request.h"

typedef struct {
    char *name;        /* as a request spells it; "cuda" stands for the GPUs if there are none */
    char *description; /* lines for a bug report, or why it cannot be used */
    gboolean usable;
} DeviceInfo;

/* The CPU and then each GPU, as DeviceInfo. The array frees them. */
GPtrArray *devices_list(Nvfp4Context *context);

/* Only its form. */
gboolean device_check_name(const Nvfp4Request *request, GError **error);
/* Opens the device that the request names. A GPU comes with the paths that have passed the self-check.
 * The context and the request, which gets the device's warnings, must outlive it. */
Device *device_open(Nvfp4Context *context, const Nvfp4Request *request, GError **error);
/* Likewise, for callers that check the device themselves: there is no self-check, and no cached verdict counts. */
Device *device_open_unchecked(Nvfp4Context *context, const Nvfp4Request *request, GError **error);

/* Turns a device's fault, if it has one, into an error. */
gboolean device_ok(const Device *device, GError **error);

/* The memory that one more job on the device can count on. */
guint64 device_free_memory(Nvfp4Context *context, const Device *device);
/* Counts a job's planned peak against that. A negative amount gives it back. */
void device_reserve(Nvfp4Context *context, const Device *device, gint64 bytes);
