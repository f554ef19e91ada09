#include "check/check.h"

#include "runtime/devices.h"
#include "runtime/error.h"
#include "runtime/host.h"

typedef struct {
    Nvfp4ReportFunc report;
    gpointer data;
    GCancellable *cancellable;
    int failures;
} Report;

G_GNUC_PRINTF(2, 3) static void say(const Report *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    report->report(line, report->data);
}

/* A device warns when a faster path was refused or wrong. Its fallback may still pass, but the report must not. */
static void count_warning(Nvfp4Notice level, const char *text, gpointer data)
{
    Report *report = data;
    say(report, "  %s %s", level == NVFP4_NOTICE_WARNING ? "FAILED" : "note  ", text);
    report->failures += level == NVFP4_NOTICE_WARNING;
}

static char *paths_text(unsigned paths)
{
    GString *text = g_string_new(NULL);
    for (unsigned path = 1; path & ALL_PATHS; path <<= 1)
        if (paths & path)
            g_string_append_printf(text, " [%s]", path_name(path));
    return g_string_free(text, FALSE);
}

static void check_once(Report *report, Device *device, const CheckCase *check)
{
    Verdict verdict = check_case(device, check, 1);
    g_autofree char *paths = paths_text(device->paths_taken);
    say(report, "  %s %-36s error %.1e, allowed %.1e%s%s%s", verdict.passed ? "ok    " : "FAILED", check->name,
        verdict.error, verdict.allowed, paths, verdict.problem ? ": " : "", verdict.problem ? verdict.problem : "");
    report->failures += !verdict.passed;
}

static void time_once(Report *report, Device *device, const CheckCase *timing)
{
    Timing result = time_case(device, timing, 0.3);
    g_autofree char *paths = paths_text(device->paths_taken);
    if (result.seconds < 0)
        say(report, "  time   %-36s not run", timing->name);
    else if (result.flops > 0)
        say(report, "  time   %-36s %9.3f ms %9.0f GFLOP/s%s", timing->name, result.seconds * 1e3,
            result.flops / result.seconds * 1e-9, paths);
    else
        say(report, "  time   %-36s %9.3f ms", timing->name, result.seconds * 1e3);
}

/* A case that takes a faster path runs again without it, so that each fallback is seen too. */
static void run_cases(Report *report, Device *device, const CheckCase *cases,
                      void (*run)(Report *, Device *, const CheckCase *))
{
    for (; cases->name && device->state == DEVICE_WORKING && !g_cancellable_is_cancelled(report->cancellable);
         cases++) {
        unsigned paths = device->paths;
        do {
            device->paths_taken = 0;
            run(report, device, cases);
            device->paths &= ~device->paths_taken;
        } while (device->paths_taken && device->state == DEVICE_WORKING);
        device->paths = paths;
    }
}

static gboolean check_device(Report *report, Nvfp4Context *context, const char *name, Nvfp4CheckFlags flags,
                             GError **error)
{
    g_autoptr(Nvfp4Request) request = nvfp4_request_new();
    nvfp4_request_set_device(request, name);
    nvfp4_request_set_threads(request, host_threads());
    nvfp4_request_set_notice_func(request, count_warning, report);
    Device *device = device_open_unchecked(context, request, error);
    if (!device)
        return FALSE;
    say(report, "\nChecking %s", device->name);
    if (flags & NVFP4_CHECK_KERNELS)
        run_cases(report, device, check_cases, check_once);
    if (flags & NVFP4_CHECK_TIMINGS)
        run_cases(report, device, g_str_equal(device->name, "cpu") ? timing_cases : gpu_timing_cases, time_once);
    gboolean working = device_ok(device, error);
    device->close(device);
    return working && !g_cancellable_set_error_if_cancelled(report->cancellable, error);
}

gboolean nvfp4_check(Nvfp4Context *context, const char *device, Nvfp4CheckFlags flags, Nvfp4ReportFunc func,
                     gpointer user_data, GCancellable *cancellable, GError **error)
{
    g_return_val_if_fail(context && func, FALSE);
    Report report = {func, user_data, cancellable, 0};
    g_autoptr(GPtrArray) devices = devices_list(context);
    say(&report, "nvfp4 %s", NVFP4_VERSION);
    for (guint i = 0; i < devices->len; i++) {
        const DeviceInfo *info = devices->pdata[i];
        say(&report, "%s: %s", info->name, info->description);
    }
    if (device && !check_device(&report, context, device, flags, error))
        return FALSE;
    for (guint i = 0; !device && i < devices->len; i++) {
        const DeviceInfo *info = devices->pdata[i];
        if (info->usable && !check_device(&report, context, info->name, flags, error))
            return FALSE;
    }
    return !report.failures || fail(error, NVFP4_ERROR_NOT_FOUND,
                                    "%d checks failed. Please send this whole report to the project.", report.failures);
}
