/* checkasm [SEED]                        checks every CPU variant of every operation against its reference, as TAP
 * checkasm --bench [PATTERN [THREADS]]   times them on large cases, such as 'conv*' */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "check/check.h"
#include "cpu/cpu.h"

static bool check_one(Device *device, const CheckCase *check, uint64_t seed, int number, Isa isa, int threads)
{
    Verdict verdict = check_case(device, check, seed);
    printf("%s %d %s/%d-thread %s\n", verdict.passed ? "ok" : "not ok", number, isa_name(isa), threads, check->name);
    if (!verdict.passed)
        printf("# error %.2g, allowed %.2g; %s; seed %llu\n", verdict.error, verdict.allowed,
               verdict.problem ? verdict.problem : "no other fault", (unsigned long long)seed);
    return verdict.passed;
}

static bool check_all(Pool *pool, uint64_t seed)
{
    int count = 0;
    bool passed = true;
    for (Isa isa = ISA_PORTABLE; isa <= isa_detect(); isa++)
        for (int threads = 1; threads <= 3; threads += 2) {
            Device *device = cpu_open(pool, threads, isa);
            for (const CheckCase *check = check_cases; check->name; check++)
                passed &= check_one(device, check, seed, ++count, isa, threads);
            device->close(device);
        }
    printf("1..%d\n", count);
    return passed;
}

static void time_all(Pool *pool, const char *pattern, int threads)
{
    for (const CheckCase *timing = timing_cases; timing->name; timing++)
        for (Isa isa = ISA_PORTABLE; fnmatch(pattern, timing->name, 0) == 0 && isa <= isa_detect(); isa++) {
            Device *device = cpu_open(pool, threads, isa);
            Timing result = time_case(device, timing, 0.5);
            printf("%-36s %-8s %10.3f ms", timing->name, isa_name(isa), result.seconds * 1e3);
            if (result.flops > 0)
                printf(" %7.1f GFLOP/s", result.flops / result.seconds * 1e-9);
            printf("\n");
            device->close(device);
        }
}

int main(int argc, char **argv)
{
    Pool *pool = pool_new();
    bool passed = true;
    if (argc > 1 && strcmp(argv[1], "--bench") == 0)
        time_all(pool, argc > 2 ? argv[2] : "*",
                 argc > 3 ? (int)max64(1, min64(strtol(argv[3], NULL, 10), MAX_THREADS)) : 1);
    else
        passed = check_all(pool, argc > 1 ? strtoull(argv[1], NULL, 10) : 1);
    pool_free(pool);
    return !passed;
}
