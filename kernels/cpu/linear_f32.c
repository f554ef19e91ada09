/* Any weight times F32 activations. Each task expands its own slice of the weight, so no expanded copy is kept. */
#include "cpu/kernels.h"

enum { BLOCK_ROWS = 1026, BLOCK_COLUMNS = MAX_BLOCK_COLUMNS, BLOCK_DEPTH = 512 };

typedef struct {
    Cpu *cpu;
    const Tensor *in;
    const Projection *projection;
    float *workspace;
    int64_t block_rows, column_blocks;
} Work;

static int64_t worker_floats(const Tensor *in)
{
    return (min64(in->shape[1], BLOCK_DEPTH) + min64(in->shape[0], BLOCK_ROWS)) * BLOCK_COLUMNS;
}

size_t linear_f32_workspace(const Cpu *cpu, const Tensor *in)
{
    return cpu->threads * worker_floats(in) * sizeof(float);
}

static void multiply_block(const void *context, int64_t task, int worker)
{
    const Work *work = context;
    const Routines *routines = &work->cpu->routines;
    const Weight *weight = work->projection->weight;
    Block block = {task / work->column_blocks * work->block_rows, task % work->column_blocks * BLOCK_COLUMNS, 0, 0};
    block.rows = (int)min64(work->block_rows, work->in->shape[0] - block.row);
    block.columns = (int)min64(BLOCK_COLUMNS, weight->rows - block.column);
    float *panels = work->workspace + worker * worker_floats(work->in);
    float *sums = panels + min64(weight->columns, BLOCK_DEPTH) * BLOCK_COLUMNS;
    int width = routines->panel_width;

    for (int64_t k = 0; k < weight->columns; k += BLOCK_DEPTH) {
        const float *rows[TILE_ROWS];
        Tile tile = {.rows = rows, .spans = 1, .out_stride = BLOCK_COLUMNS, .accumulate = k > 0};
        tile.depth = (int)min64(BLOCK_DEPTH, weight->columns - k);
        for (int c = 0; c < block.columns; c += width)
            pack_panel(routines, panels + c * tile.depth, weight, block.column + c,
                       (int)min64(width, block.columns - c), (ColumnRange){.first = k, .count = tile.depth});
        for (int r = 0; r < block.rows; r += TILE_ROWS) {
            tile.row_count = (int)min64(TILE_ROWS, block.rows - r);
            point_rows(rows, row_at(work->in, block.row + r) + k, work->in->stride[0], tile.row_count);
            for (int c = 0; c < block.columns; c += width) {
                tile.panel = panels + c * tile.depth;
                tile.out = sums + r * BLOCK_COLUMNS + c;
                tile.column_count = (int)min64(width, block.columns - c);
                routines->tile(&tile);
            }
        }
    }
    finish_projection(routines, work->projection, block, sums, BLOCK_COLUMNS, 1);
}

void linear_f32(Cpu *cpu, const Tensor *in, const Projection *projection, void *workspace)
{
    Work work = {cpu, in, projection, workspace, .column_blocks = divide_up(projection->weight->rows, BLOCK_COLUMNS)};
    work.block_rows = cpu_block_rows(cpu, in->shape[0], work.column_blocks, 96, BLOCK_ROWS, TILE_ROWS);
    cpu_parallel(cpu, multiply_block, &work, divide_up(in->shape[0], work.block_rows) * work.column_blocks);
}
