/* Checks every CPU variant of every operation against its reference, as TAP; or with --bench, times them. */
#include <glib.h>

#include "check/check.h"
#include "cpu/cpu.h"

static gboolean bench, best_only;
static int bench_threads = 1;
static gint64 seed = 1;
static char *pattern;

static gboolean selected(const CheckCase *check)
{
    return !pattern || g_pattern_match_simple(pattern, check->name);
}

static void check_device(Device *device, const char *variant, int *count, int *failures)
{
    for (const CheckCase *check = check_cases; check->name; check++) {
        if (!selected(check))
            continue;
        Verdict verdict = check_case(device, check, seed);
        g_print("%s %d %s %s\n", verdict.passed ? "ok" : "not ok", ++*count, variant, check->name);
        if (!verdict.passed)
            g_print("# error %.2g, allowed %.2g; %s; seed %" G_GINT64_FORMAT "\n", verdict.error, verdict.allowed,
                    verdict.problem ? verdict.problem : "no other fault", seed);
        *failures += !verdict.passed;
    }
}

static int check_all(Pool *pool)
{
    int count = 0, failures = 0;
    for (Isa isa = ISA_PORTABLE; isa <= isa_detect(); isa++)
        for (int threads = 1; threads <= 3; threads += 2) {
            Device *device = cpu_open(pool, threads, isa);
            g_autofree char *variant = g_strdup_printf("%s/%d-thread", isa_name(isa), threads);
            check_device(device, variant, &count, &failures);
            device->close(device);
        }
    g_print("1..%d\n", count);
    return failures > 0;
}

static int time_all(Pool *pool)
{
    for (const CheckCase *timing = timing_cases; timing->name; timing++)
        for (Isa isa = best_only ? isa_detect() : ISA_PORTABLE; selected(timing) && isa <= isa_detect(); isa++) {
            Device *device = cpu_open(pool, bench_threads, isa);
            Timing result = time_case(device, timing, 0.5);
            g_print("%-36s %-8s %10.3f ms", timing->name, isa_name(isa), result.seconds * 1e3);
            if (result.flops > 0)
                g_print(" %7.1f GFLOP/s", result.flops / result.seconds * 1e-9);
            g_print("\n");
            device->close(device);
        }
    return 0;
}

int main(int argc, char **argv)
{
    const GOptionEntry entries[] = {
        {"bench", 0, 0, G_OPTION_ARG_NONE, &bench, "Time large cases instead", NULL},
        {"best", 0, 0, G_OPTION_ARG_NONE, &best_only, "Time only the variant that this processor would use", NULL},
        {"threads", 0, 0, G_OPTION_ARG_INT, &bench_threads, "Threads for timing", "N"},
        {"seed", 0, 0, G_OPTION_ARG_INT64, &seed, "Seed of the operands", "N"},
        {"only", 0, 0, G_OPTION_ARG_STRING, &pattern, "Cases to run, such as 'conv/*'", "PATTERN"},
        {0},
    };
    g_autoptr(GOptionContext) options = g_option_context_new(NULL);
    g_autoptr(GError) error = NULL;
    g_option_context_add_main_entries(options, entries, NULL);
    if (!g_option_context_parse(options, &argc, &argv, &error)) {
        g_printerr("%s\n", error->message);
        return 2;
    }
    bench_threads = CLAMP(bench_threads, 1, MAX_THREADS);
    Pool *pool = pool_new();
    int status = bench ? time_all(pool) : check_all(pool);
    pool_free(pool);
    return status;
}
