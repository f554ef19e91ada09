/* Device memory, pinned memory, and copies. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "internal.h"

enum { MAX_BLOCKS = 128, ALIGNMENT = 256, MAX_SOILED = 32 << 20 };

typedef struct {
    char *start, *mapping; /* a page that is never accessible follows the mapping */
    size_t size, mapped;
    int gpu; /* -1 if pinned */
} Block;

static Block blocks[MAX_BLOCKS];
static int block_count;

static Block *find_block(const void *address, size_t size, int gpu)
{
    const char *first = address;
    for (Block *block = blocks; block < blocks + block_count; block++)
        if (block->gpu == gpu && first >= block->start && first + size <= block->start + block->size)
            return block;
    return NULL;
}

bool on_device(const void *address, size_t size)
{
    return current_gpu >= 0 && find_block(address, size, current_gpu);
}

static void protect_device_memory(int protection)
{
    for (const Block *block = blocks; block < blocks + block_count; block++)
        if (block->gpu >= 0)
            mprotect(block->mapping, block->mapped, protection);
}

void open_device_memory(void)
{
    protect_device_memory(PROT_READ | PROT_WRITE);
}

void close_device_memory(void)
{
    protect_device_memory(PROT_NONE);
}

static size_t round_to(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static void *allocate(size_t size, int gpu)
{
    REQUIRE_NO_CAPTURE();
    REQUIRE(size && block_count < MAX_BLOCKS);
    size_t page = sysconf(_SC_PAGESIZE), mapped = round_to(size, page);
    char *mapping = mmap(NULL, mapped + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(mapping != MAP_FAILED);
    mprotect(mapping, mapped, PROT_READ | PROT_WRITE);
    if (gpu >= 0 && size <= MAX_SOILED)
        memset(mapping, 0xff, mapped); /* NaN in every type */
    blocks[block_count] = (Block){mapping + mapped - round_to(size, ALIGNMENT), mapping, size, mapped, gpu};
    counts.objects++;
    counts.allocations++;
    return blocks[block_count++].start;
}

/* As the real calls do, this waits for everything. Returns the size. */
static size_t release(void *address, int gpu)
{
    REQUIRE_NO_CAPTURE();
    finish_all_streams();
    Block *block = find_block(address, 1, gpu);
    REQUIRE(block && block->start == address);
    size_t size = block->size;
    munmap(block->mapping, block->mapped + sysconf(_SC_PAGESIZE));
    *block = blocks[--block_count];
    counts.objects--;
    return size;
}

static size_t free_bytes(void)
{
    REQUIRE(current_gpu >= 0);
    size_t taken = 0;
    for (const Block *block = blocks; block < blocks + block_count; block++)
        taken += block->gpu == current_gpu ? block->size : 0;
    return machine.memory > taken ? machine.memory - taken : 0;
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total)
{
    ENTER;
    *available = free_bytes();
    *total = machine.memory;
    return loss;
}

cudaError_t cudaMalloc(void **address, size_t size)
{
    ENTER;
    cudaError_t status = size > free_bytes() ? cudaErrorMemoryAllocation : runtime_status(__func__);
    if (status != cudaSuccess)
        return status;
    *address = allocate(size, current_gpu);
    close_device_memory();
    counts.bytes += size;
    if (counts.bytes > counts.peak_bytes)
        counts.peak_bytes = counts.bytes;
    return cudaSuccess;
}

cudaError_t cudaFree(void *address)
{
    ENTER;
    if (address)
        counts.bytes -= release(address, current_gpu);
    return loss;
}

cudaError_t cudaHostAlloc(void **address, size_t size, unsigned flags)
{
    ENTER;
    REQUIRE(flags == cudaHostAllocDefault && current_gpu >= 0);
    cudaError_t status = runtime_status(__func__);
    if (status == cudaSuccess)
        *address = allocate(size, -1);
    return status;
}

cudaError_t cudaFreeHost(void *address)
{
    ENTER;
    release(address, -1);
    return loss;
}

typedef struct {
    char *to;
    const char *from;
    size_t to_pitch, from_pitch, width, height;
    bool to_host;
} Copy;

static void run_copy(void *data, bool cancelled)
{
    Copy *copy = data;
    for (size_t row = 0; !cancelled && row < copy->height; row++)
        memcpy(copy->to + row * copy->to_pitch, copy->from + row * copy->from_pitch, copy->width);
    for (size_t row = 0; machine.idle && copy->to_host && row < copy->height; row++)
        memset(copy->to + row * copy->to_pitch, 0, copy->width);
    free(copy);
}

static cudaError_t enqueue_copy(const char *name, Copy copy, enum cudaMemcpyKind kind, cudaStream_t stream)
{
    REQUIRE(copy.width && copy.height && copy.width <= copy.to_pitch && copy.width <= copy.from_pitch);
    size_t written = (copy.height - 1) * copy.to_pitch + copy.width;
    size_t read = (copy.height - 1) * copy.from_pitch + copy.width;
    REQUIRE(copy.to + written <= copy.from || copy.from + read <= copy.to);
    REQUIRE(kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice);
    REQUIRE(on_device(copy.to, written) == (kind != cudaMemcpyDeviceToHost));
    /* An upload from pageable memory is legal, but would not overlap anything. */
    REQUIRE(kind == cudaMemcpyHostToDevice ? find_block(copy.from, read, -1) != NULL : on_device(copy.from, read));
    cudaError_t status = runtime_status(name);
    if (status != cudaSuccess)
        return status;
    copy.to_host = kind == cudaMemcpyDeviceToHost;
    enqueue(stream, run_copy, memcpy(malloc(sizeof copy), &copy, sizeof copy), MISHAP_NONE);
    if (kind == cudaMemcpyHostToDevice)
        hurry_sometimes(stream);
    counts.downloads += copy.to_host;
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind, cudaStream_t stream)
{
    ENTER;
    return enqueue_copy(__func__, (Copy){to, from, size, size, size, .height = 1}, kind, stream);
}

cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                              size_t height, enum cudaMemcpyKind kind, cudaStream_t stream)
{
    ENTER;
    REQUIRE(to_pitch <= INT32_MAX && from_pitch <= INT32_MAX);
    return enqueue_copy(__func__, (Copy){to, from, to_pitch, from_pitch, width, .height = height}, kind, stream);
}
