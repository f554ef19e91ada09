/* With it, the headers would rename mmap() to mmap64(). */
#undef _FILE_OFFSET_BITS

#include "allocations.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* dlsym() itself may allocate, so these are called by their other names. */
#ifdef __SANITIZE_ADDRESS__
#define REAL_NAME(name) "__interceptor_" name
#else
#define REAL_NAME(name) "__libc_" name
#endif
void *real_malloc(size_t size) __asm__(REAL_NAME("malloc"));
void *real_calloc(size_t count, size_t size) __asm__(REAL_NAME("calloc"));
void *real_realloc(void *memory, size_t size) __asm__(REAL_NAME("realloc"));
void *real_memalign(size_t alignment, size_t size) __asm__(REAL_NAME("memalign"));

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))
/* The dynamic linker calls these before the sanitizer is ready. */
#define EARLY __attribute__((no_sanitize("address", "undefined")))

enum { WHOLE_STACK = 128 /* frames */ };

typedef enum { MEMORY, THREAD } Resource;

static atomic_bool armed;
static atomic_uint count, first_failure, last_failure;
static _Thread_local size_t headroom; /* what is left of the last that this thread has checked for */

void allocations_fail(guint first, guint last)
{
    void *frame;

    backtrace(&frame, 1); /* the first call loads a library */
    count = 0;
    first_failure = first;
    last_failure = last;
    armed = TRUE;
}

guint allocations_restore(void)
{
    armed = FALSE;
    return count;
}

#ifdef __SANITIZE_ADDRESS__
/* LeakSanitizer spares the dynamic linker's blocks only if the linker is the allocator's caller, and here we are. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:ld-linux";
}
#endif

static gboolean is_container(const char *function)
{
    static const char *const prefixes[] = {"g_array_", "g_ptr_array_", "g_hash_table_", "g_string_", "json_parser_"};

    for (gsize i = 0; function && i < G_N_ELEMENTS(prefixes); i++) {
        if (g_str_has_prefix(function, prefixes[i]))
            return TRUE;
    }
    return FALSE;
}

/* A base class allocates for an element without any of its code on the stack, but always within a push. */
static gboolean may_fail(size_t size, Resource resource)
{
    void *frames[WHOLE_STACK];
    Dl_info place;

    int depth = backtrace(frames, WHOLE_STACK);
    for (int i = 0; i < depth && dladdr(frames[i], &place); i++) {
        if (resource == THREAD && strstr(place.dli_fname, "/libgstreamer-1.0.so")) /* a task's, not one of ours */
            return FALSE;
        if (is_container(place.dli_sname) && size <= headroom) {
            headroom -= size;
            return FALSE;
        }
        if (g_str_has_suffix(place.dli_fname, "/libgstnvfp4.so") || strstr(place.dli_fname, "/libnvfp4.so") ||
            g_strcmp0(place.dli_sname, "gst_pad_push") == 0)
            return TRUE;
    }
    return FALSE;
}

EARLY static gboolean fails(size_t size, Resource resource)
{
    if (size < LARGE_ALLOCATION || !armed || !may_fail(size, resource))
        return FALSE;
    guint number = count++;
    if (number < first_failure || number > last_failure)
        return FALSE;
    errno = ENOMEM;
    return TRUE;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved */

EARLY void *malloc(size_t size)
{
    return fails(size, MEMORY) ? NULL : real_malloc(size);
}

EARLY void *calloc(size_t items, size_t size)
{
    return fails(items * size, MEMORY) ? NULL : real_calloc(items, size);
}

EARLY void *realloc(void *memory, size_t size)
{
    return fails(size, MEMORY) ? NULL : real_realloc(memory, size);
}

EARLY void *aligned_alloc(size_t alignment, size_t size)
{
    return fails(size, MEMORY) ? NULL : real_memalign(alignment, size);
}

EARLY int posix_memalign(void **memory, size_t alignment, size_t size)
{
    *memory = aligned_alloc(alignment, size);
    return *memory ? 0 : ENOMEM;
}

void *mmap64(void *address, size_t size, int protection, int flags, int file, off64_t offset)
{
    if (fails(size, MEMORY))
        return MAP_FAILED;
    if (armed && (flags & MAP_NORESERVE)) /* as only headroom_check() maps */
        headroom = size;
    return NEXT(mmap64)(address, size, protection, flags, file, offset);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *data)
{
    return fails(LARGE_ALLOCATION, THREAD) ? EAGAIN : NEXT(pthread_create)(thread, attributes, run, data);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
