#include "runtime/headroom.h"

#include <sys/mman.h>

#include "runtime/error.h"

/* The C library maps 128 MiB to extend a thread's heap. Where it cannot, each block takes a page, however small. */
enum { NEGLIGIBLE_BYTES = 64 << 10, HEAP_STEP_BYTES = 128 << 20, BLOCKS_IN_A_PAGE = 64 };

gboolean headroom_check(guint64 bytes, const char *subject, GError **error)
{
    if (bytes < NEGLIGIBLE_BYTES)
        return TRUE;
    gsize size = bytes + MIN(bytes * BLOCKS_IN_A_PAGE, HEAP_STEP_BYTES);
    void *probe = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (probe == MAP_FAILED)
        return fail_without_memory(subject, error);
    munmap(probe, size);
    return TRUE;
}

gboolean headroom_check_doubling(guint count, guint bytes_each, const char *subject, GError **error)
{
    return (count & (count - 1)) != 0 || headroom_check((guint64)count * bytes_each, subject, error);
}

gboolean fail_without_memory(const char *subject, GError **error)
{
    return fail(error, NVFP4_ERROR_OUT_OF_MEMORY,
                "There is no memory to read %s. Close other programs, or raise this one's limit.", subject);
}
