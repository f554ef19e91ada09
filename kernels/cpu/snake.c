/* With filters, a task keeps the even and the odd fine rows apart, each dense. Every tap is then one pass over a
 * flat array, however narrow the rows are. */
#include <string.h>

#include "cpu/kernels.h"
#include "formats.h"

enum { TASK_ELEMENTS = 1 << 12, LEAST_ROWS = 48, PHASE_TAPS = SNAKE_TAPS / 2, REACH = PHASE_TAPS / 2 };

typedef struct {
    const Routines *routines;
    const SnakeOp *op;
    float *frequency, *height, *scratch;
    float up[2][PHASE_TAPS], down[2][PHASE_TAPS]; /* for the even and the odd fine rows, from the earliest row on */
} Work;

static int64_t task_rows(const SnakeOp *op)
{
    return max64(LEAST_ROWS, TASK_ELEMENTS / op->in.shape[1]);
}

/* Of each of a worker's three arrays. */
static int64_t array_floats(const SnakeOp *op)
{
    return op->up.length ? (task_rows(op) + 4 * REACH) * op->in.shape[1] : 0;
}

size_t cpu_snake_workspace(const Cpu *cpu, const SnakeOp *op)
{
    return (2 * op->in.shape[1] + 3 * array_floats(op) * cpu->threads) * sizeof(float);
}

static void run_plain(const void *context, int64_t task, int worker)
{
    (void)worker;
    const Work *work = context;
    const SnakeOp *op = work->op;
    for (int64_t row = task * task_rows(op); row < min64(op->in.shape[0], (task + 1) * task_rows(op)); row++)
        work->routines->snake(row_at(&op->out, row), row_at(&op->in, row), work->frequency, work->height,
                              op->in.shape[1]);
}

static void filter(const Work *work, float *out, const float *in, const float *taps, int64_t rows, bool adds)
{
    int64_t width = work->op->in.shape[1];
    for (int i = 0; i < PHASE_TAPS; i++)
        work->routines->multiply_add(out, in + i * width, taps[i], NULL, i || adds ? out : NULL, rows * width);
}

static void run_filtered(const void *context, int64_t task, int worker)
{
    const Work *work = context;
    const SnakeOp *op = work->op;
    int64_t total = op->in.shape[0], width = op->in.shape[1], first = task * task_rows(op);
    int64_t rows = min64(task_rows(op), total - first), fine_rows = rows + 2 * REACH;
    size_t row_size = width * sizeof(float);
    float *coarse = work->scratch + 3 * array_floats(op) * worker;
    float *fine[2] = {coarse + array_floats(op), coarse + 2 * array_floats(op)}; /* from row first - REACH */

    for (int64_t i = 0; i < rows + 4 * REACH; i++)
        memcpy(coarse + i * width, row_at(&op->in, max64(0, min64(first - 2 * REACH + i, total - 1))), row_size);
    for (int odd = 0; odd < 2; odd++) {
        filter(work, fine[odd], coarse + odd * width, work->up[odd], fine_rows, false);
        for (float *row = fine[odd]; row < fine[odd] + fine_rows * width; row += width)
            work->routines->snake(row, row, work->frequency, work->height, width);
    }
    int64_t top = REACH - first, bottom = top + total - 1; /* where the whole starts and ends */
    for (int odd = 0; odd < 2; odd++) {
        for (int64_t i = 0; i < top; i++)
            memcpy(fine[odd] + i * width, fine[0] + top * width, row_size);
        for (int64_t i = bottom + 1; i < fine_rows; i++)
            memcpy(fine[odd] + i * width, fine[1] + bottom * width, row_size);
    }
    filter(work, coarse, fine[0] + width, work->down[0], rows, false);
    filter(work, coarse, fine[1], work->down[1], rows, true);
    for (int64_t i = 0; i < rows; i++)
        memcpy(row_at(&op->out, first + i), coarse + i * width, row_size);
}

void cpu_snake(Cpu *cpu, const SnakeOp *op, void *workspace)
{
    int64_t width = op->in.shape[1];
    float *floats = workspace;
    Work work = {&cpu->routines, op, floats, floats + width, .scratch = floats + 2 * width};
    for (int64_t i = 0; i < width; i++) {
        float alpha = vector_value(&op->alpha, i, 0);
        work.frequency[i] = (float)((op->beta.length ? exp((double)alpha) : alpha) / M_PI);
        work.height[i] = 1 / ((op->beta.length ? expf(vector_value(&op->beta, i, 0)) : alpha) + SNAKE_EPSILON);
    }
    for (int odd = 0; odd < 2; odd++)
        for (int i = 0; i < PHASE_TAPS; i++) {
            work.up[odd][i] = 2 * vector_value(&op->up, SNAKE_TAPS - 1 - odd - 2 * i, 0);
            work.down[odd][i] = vector_value(&op->down, 2 * i + 1 - odd, 0);
        }
    cpu_parallel(cpu, op->up.length ? run_filtered : run_plain, &work, divide_up(op->in.shape[0], task_rows(op)));
}
