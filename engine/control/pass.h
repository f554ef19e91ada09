/* What the stages of a filter share: pictures, threads and working memory. */
#pragma once

#include <stddef.h>

#include "control/rows.h"
#include "cpu/pool.h"

/* 8-bit RGB. A pixel's fourth byte, if it has one, is ignored when read and 255 when written. */
typedef struct {
    uint8_t *data;
    size_t stride;
    int width, height;
    int pixel_size; /* 3 or 4 */
    bool is_bgr;
} Picture;

static inline uint8_t *picture_row(const Picture *picture, int y)
{
    return picture->data + (size_t)y * picture->stride;
}

static inline uint8_t to_byte(float value)
{
    int rounded = (int)(value + 0.5f); // NOLINT(bugprone-incorrect-roundings): what is negative becomes 0 anyway
    return rounded < 0 ? 0 : rounded > 255 ? 255 : rounded;
}

/* One frame's trip through a filter. The same code first runs dry, without memory, to learn how much it takes. */
typedef struct {
    ControlRows rows;
    Pool *pool;
    int threads;
    const atomic_bool *stop;
    uint8_t *memory; /* NULL in the dry run */
    size_t used;
} Pass;

/* Uninitialized memory that starts on a cache line, and lasts to the end of the pass. */
static inline void *pass_take(Pass *pass, size_t size)
{
    size_t start = pass->used;
    pass->used += (size + 63) / 64 * 64;
    return pass->memory ? pass->memory + start : NULL;
}

static inline bool pass_is_running(const Pass *pass)
{
    return pass->memory && !atomic_load(pass->stop);
}

static inline void pass_run(const Pass *pass, TaskFunc func, const void *context, int count)
{
    if (pass_is_running(pass))
        pool_run(pass->pool, pass->threads, pass->stop, func, context, count);
}

/* Row lengths in whole vectors, with one to spare for reading past the end. */
static inline size_t padded_width(int width)
{
    return ((size_t)width + 2 * ROW_SLACK - 1) / ROW_SLACK * ROW_SLACK;
}
