/* NVFP4 weights times 8-bit activations. Each task unpacks its own slice of the weight, straight from the file. */
#include <string.h>

#include "cpu/kernels.h"

enum {
    CHUNK_ROWS = 1024, /* quantized at once */
    BLOCK_COLUMNS = 64,
    BLOCK_GROUPS = 16,
    TILE_COLUMNS = INT8_TILE_PANELS * INT8_PANEL,
    BLOCK_TILES = BLOCK_COLUMNS / TILE_COLUMNS,
};

typedef struct {
    Int8Panel panels[BLOCK_TILES][BLOCK_GROUPS][INT8_TILE_PANELS];
    float sums[][BLOCK_COLUMNS];
} Scratch;

typedef struct {
    Cpu *cpu;
    const Tensor *in;
    const Projection *projection;
    int64_t first_row, rows, groups;
    int64_t block_rows, column_blocks;
    char *scratch;
    const float *input_scale;
    Int8Rows *quantized; /* [tiles][groups] */
} Work;

static int64_t chunk_rows(const Tensor *in)
{
    return round_up(divide_up(in->shape[0], divide_up(in->shape[0], CHUNK_ROWS)), INT8_TILE_ROWS);
}

static size_t scratch_size(const Tensor *in)
{
    return sizeof(Scratch) + chunk_rows(in) * BLOCK_COLUMNS * sizeof(float);
}

size_t linear_int8_workspace(const Cpu *cpu, const Tensor *in)
{
    size_t per_group = INT8_GROUP * sizeof(float) + chunk_rows(in) / INT8_TILE_ROWS * sizeof(Int8Rows);
    return cpu->threads * scratch_size(in) + divide_up(in->shape[1], INT8_GROUP) * per_group;
}

static void quantize_tile(const void *context, int64_t tile, int worker)
{
    (void)worker;
    const Work *work = context;
    const Routines *routines = &work->cpu->routines;
    for (int r = 0; r < INT8_TILE_ROWS; r++) {
        const float *row = row_at(work->in, work->first_row + min64(tile * INT8_TILE_ROWS + r, work->rows - 1));
        for (int64_t g = 0; g < work->groups; g++) {
            float scaled[INT8_GROUP];
            int64_t k = g * INT8_GROUP, count = min64(INT8_GROUP, work->in->shape[1] - k);
            const float *group = row + k;
            if (work->input_scale || count < INT8_GROUP) {
                routines->multiply_add(scaled, group, 1, work->input_scale ? work->input_scale + k : NULL, NULL, count);
                memset(scaled + count, 0, (INT8_GROUP - count) * sizeof(float));
                group = scaled;
            }
            Int8Rows *out = &work->quantized[tile * work->groups + g];
            out->scales[r] = routines->quantize_int8(out->codes[r], group);
        }
    }
}

static void pack_group(const Routines *routines, Int8Panel *panel, const Weight *weight, int64_t row, int64_t k)
{
    const uint8_t *codes = weight->data, *scales = weight->block_scales;
    int64_t first = row * weight->columns + k, count = min64(INT8_GROUP, weight->columns - k);
    if (row + INT8_PANEL <= weight->rows && count == INT8_GROUP) {
        routines->pack_int8(panel, &(Nvfp4Group){codes + first / 2, scales + first / NVFP4_BLOCK, weight->columns / 2,
                                                 weight->columns / NVFP4_BLOCK});
        return;
    }
    uint8_t padded_codes[INT8_PANEL][INT8_GROUP / 2] = {0}, padded_scales[INT8_PANEL][GROUP_BLOCKS] = {0};
    for (int r = 0; r < INT8_PANEL && row + r < weight->rows; r++, first += weight->columns) {
        memcpy(padded_codes[r], codes + first / 2, count / 2);
        memcpy(padded_scales[r], scales + first / NVFP4_BLOCK, count / NVFP4_BLOCK);
    }
    routines->pack_int8(panel,
                        &(Nvfp4Group){(uint8_t *)padded_codes, (uint8_t *)padded_scales, INT8_GROUP / 2, GROUP_BLOCKS});
}

static void multiply_block(const void *context, int64_t task, int worker)
{
    const Work *work = context;
    const Routines *routines = &work->cpu->routines;
    const Weight *weight = work->projection->weight;
    Scratch *scratch = (Scratch *)(work->scratch + worker * scratch_size(work->in));
    int64_t row = task / work->column_blocks * work->block_rows;
    Block block = {work->first_row + row, task % work->column_blocks * BLOCK_COLUMNS, 0, 0};
    block.rows = (int)min64(work->block_rows, work->rows - row);
    block.columns = (int)min64(BLOCK_COLUMNS, weight->rows - block.column);
    int tiles = (int)divide_up(block.columns, TILE_COLUMNS);

    memset(scratch->sums, 0, round_up(block.rows, INT8_TILE_ROWS) * sizeof scratch->sums[0]);
    for (int64_t first = 0; first < work->groups; first += BLOCK_GROUPS) {
        int groups = (int)min64(BLOCK_GROUPS, work->groups - first);
        for (int p = 0; p < tiles * INT8_TILE_PANELS; p++)
            for (int g = 0; g < groups; g++)
                pack_group(routines, &scratch->panels[p / INT8_TILE_PANELS][g][p % INT8_TILE_PANELS], weight,
                           block.column + p * INT8_PANEL, (first + g) * INT8_GROUP);
        for (int r = 0; r < block.rows; r += INT8_TILE_ROWS)
            for (int t = 0; t < tiles; t++)
                routines->tile_int8(&scratch->sums[r][t * TILE_COLUMNS], BLOCK_COLUMNS,
                                    &work->quantized[(row + r) / INT8_TILE_ROWS * work->groups + first],
                                    scratch->panels[t][0], groups);
    }
    finish_projection(routines, work->projection, block, scratch->sums[0], BLOCK_COLUMNS, weight->global_scale);
}

void linear_int8(Cpu *cpu, const Tensor *in, const Projection *const *projections, int count, void *workspace)
{
    Work work = {cpu, in, .groups = divide_up(in->shape[1], INT8_GROUP), .scratch = workspace};
    float *scale = (float *)(work.scratch + cpu->threads * scratch_size(in));
    work.input_scale = decode_vector(&cpu->routines, scale, &projections[0]->weight->input_scale, 0, in->shape[1]);
    work.quantized = (Int8Rows *)(scale + work.groups * INT8_GROUP);

    for (; work.first_row < in->shape[0]; work.first_row += work.rows) {
        work.rows = min64(chunk_rows(in), in->shape[0] - work.first_row);
        cpu_parallel(cpu, quantize_tile, &work, divide_up(work.rows, INT8_TILE_ROWS));
        for (int i = 0; i < count; i++) {
            work.projection = projections[i];
            work.column_blocks = divide_up(projections[i]->weight->rows, BLOCK_COLUMNS);
            work.block_rows = cpu_block_rows(cpu, work.rows, work.column_blocks, 64, CHUNK_ROWS, INT8_TILE_ROWS);
            cpu_parallel(cpu, multiply_block, &work, divide_up(work.rows, work.block_rows) * work.column_blocks);
        }
    }
}
