/* Rotary position tables, with Qwen3-VL's interleaving of time, row and column over the frequencies. */
#pragma once

#include "runtime/exec.h"

typedef enum { AXIS_TIME, AXIS_ROW, AXIS_COLUMN, AXIS_COUNT } Axis;

/* Llama 3 slows the pairs that turn under `least_turns` times in its first context, and eases off up to `most_turns`.
 */
typedef struct {
    double factor; /* 0: no scaling */
    double least_turns, most_turns, context;
} RopeScaling;

typedef struct {
    int pairs;
    double theta;
    int sections[AXIS_COUNT]; /* how many pairs follow each axis */
    int even_axes; /* instead, the last so many axes each take an equal run of pairs, with all the frequencies */
    RopeScaling scaling;
} RopeShape;

typedef struct {
    Tensor cos, sin; /* [rows, pairs], F32 */
} Rope;

typedef void (*PositionFunc)(const void *data, int64_t row, float position[AXIS_COUNT]);

/* Takes the tables from the arena. Without `locate`, row i is at (i, i, i), as text is. */
Rope rope_new(Exec *exec, const RopeShape *shape, int64_t rows, PositionFunc locate, const void *data);
/* A zeroed Rope stays so. */
Rope rope_slice(Rope rope, int64_t first, int64_t count);
