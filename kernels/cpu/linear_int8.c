/* NVFP4 and integer weights times 8-bit activations. Each task unpacks its own slice of the weight, straight from the
 * file. */
#include <string.h>

#include "cpu/kernels.h"
#include "cpu/simd.h"
#include "formats.h"

enum {
    CHUNK_ROWS = 1024, /* quantized at once */
    BLOCK_COLUMNS = 64,
    BLOCK_GROUPS = 16,
    TILE_COLUMNS = INT8_TILE_PANELS * INT8_PANEL,
    BLOCK_TILES = BLOCK_COLUMNS / TILE_COLUMNS,
};

typedef struct {
    union {
        Int8Panel panels[BLOCK_TILES][BLOCK_GROUPS][INT8_TILE_PANELS];
        WidePanel wide_panels[BLOCK_TILES][BLOCK_GROUPS][INT8_TILE_PANELS];
    };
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
    bool wide;
    void *quantized; /* [tiles][groups] of WideRows or Int8Rows */
} Work;

static int64_t chunk_rows(const Tensor *in)
{
    return round_up(divide_up(in->shape[0], divide_up(in->shape[0], CHUNK_ROWS)), INT8_TILE_ROWS);
}

static size_t scratch_size(const Tensor *in)
{
    return sizeof(Scratch) + chunk_rows(in) * BLOCK_COLUMNS * sizeof(float);
}

size_t linear_int8_workspace(const Cpu *cpu, const Tensor *in, const Weight *weight)
{
    size_t tile_size = weight->encoding == ENCODING_INT8 ? sizeof(WideRows) : sizeof(Int8Rows);
    size_t per_group = INT8_GROUP * sizeof(float) + chunk_rows(in) / INT8_TILE_ROWS * tile_size;
    return cpu->threads * scratch_size(in) + divide_up(in->shape[1], INT8_GROUP) * per_group;
}

static void quantize_group(const Work *work, int64_t index, int r, const float *group)
{
    const Routines *routines = &work->cpu->routines;
    if (!work->wide) {
        Int8Rows *out = (Int8Rows *)work->quantized + index;
        out->scales[r] = routines->quantize_int8(out->codes[r], group);
        return;
    }
    WideRows *out = (WideRows *)work->quantized + index;
    uint8_t codes[INT8_GROUP];
    out->scales[r] = routines->quantize_int8(codes, group);
    for (int i = 0; i < INT8_GROUP; i++)
        out->codes[r][i] = (int16_t)(codes[i] - 128);
}

static void quantize_tile(const void *context, int64_t tile, int worker)
{
    (void)worker;
    const Work *work = context;
    const Routines *routines = &work->cpu->routines;
    int rotation = work->projection->weight->rotation;
    for (int r = 0; r < INT8_TILE_ROWS; r++) {
        const float *row = row_at(work->in, work->first_row + min64(tile * INT8_TILE_ROWS + r, work->rows - 1));
        for (int64_t k = 0; k < work->in->shape[1]; k += MAX_ROTATION) {
            float prepared[MAX_ROTATION];
            int64_t count = min64(MAX_ROTATION, work->in->shape[1] - k);
            const float *run = row + k;
            if (work->input_scale || rotation || count % INT8_GROUP) {
                routines->multiply_add(prepared, run, 1, work->input_scale ? work->input_scale + k : NULL, NULL, count);
                hadamard_rotate(prepared, count, rotation);
                memset(prepared + count, 0, (MAX_ROTATION - count) * sizeof(float));
                run = prepared;
            }
            for (int64_t i = 0; i < count; i += INT8_GROUP)
                quantize_group(work, tile * work->groups + (k + i) / INT8_GROUP, r, run + i);
        }
    }
}

/* The elements of a panel, in the file if they are all there, and otherwise in `padded`. */
static const uint8_t *panel_bytes(const Weight *weight, int64_t row, int64_t k, uint8_t padded[INT8_PANEL][INT8_GROUP],
                                  int64_t *stride)
{
    int64_t bits = encoding_bits(weight->encoding), count = min64(INT8_GROUP, weight_row_length(weight) - k);
    *stride = weight_row_length(weight) * bits / 8;
    if (row + INT8_PANEL <= weight->rows && count == INT8_GROUP)
        return weight_bytes(weight, row, k);
    *stride = sizeof padded[0];
    memset(padded, 0, INT8_PANEL * sizeof padded[0]);
    for (int r = 0; r < INT8_PANEL && row + r < weight->rows; r++)
        memcpy(padded[r], weight_bytes(weight, row + r, k), count * bits / 8);
    return (const uint8_t *)padded;
}

static void pack_nvfp4(const Routines *routines, Int8Panel *panel, const Weight *weight, int64_t row, int64_t k)
{
    static const int8_t values[] = {E2M1_DOUBLED};
    const uint8_t *scales = weight->block_scales;
    uint8_t codes[INT8_PANEL][INT8_GROUP], padded[INT8_PANEL][GROUP_BLOCKS] = {0};
    NibbleGroup group = {.scales = (uint8_t *)padded,
                         .scales_stride = GROUP_BLOCKS,
                         .scales_jump = SCALE_TILE_BLOCKS,
                         values,
                         weight->high_nibble_first};
    group.codes = panel_bytes(weight, row, k, codes, &group.codes_stride);
    if (row + INT8_PANEL <= weight->rows && k + INT8_GROUP <= weight->columns) {
        group.scales = scales + block_scale_index(weight, row, k);
        group.scales_stride = scales + block_scale_index(weight, row + 1, k) - group.scales;
        group.scales_jump = scales_jump(weight);
    } else {
        for (int r = 0; r < INT8_PANEL && row + r < weight->rows; r++)
            for (int i = 0; i < INT8_GROUP && k + i < weight->columns; i += NVFP4_BLOCK)
                padded[r][i / NVFP4_BLOCK] = scales[block_scale_index(weight, row + r, k + i)];
    }
    routines->pack_int8(panel, &group);
}

static void pack_int4(const Routines *routines, Int8Panel *panel, const Weight *weight, int64_t row, int64_t k)
{
    static const int8_t values[] = {INT4_DOUBLED};
    static const uint8_t ones[SCALE_TILE_BLOCKS] = {0x38, 0x38, 0x38, 0x38};
    uint8_t codes[INT8_PANEL][INT8_GROUP];
    NibbleGroup group = {.scales = ones, .values = values};
    group.codes = panel_bytes(weight, row, k, codes, &group.codes_stride);
    routines->pack_int8(panel, &group);
}

static void pack_int8(const Routines *routines, WidePanel *panel, const Weight *weight, int64_t row, int64_t k)
{
    uint8_t padded[INT8_PANEL][INT8_GROUP];
    int64_t stride;
    const uint8_t *bytes = panel_bytes(weight, row, k, padded, &stride);
    routines->pack_wide(panel, (const int8_t *)bytes, stride);
}

/* A panel's rows are read a cache line at a time, in turn, which is no pattern that processors foresee.
 * GCC drops calls to a function that only prefetches, so this is inlined. */
ALWAYS_INLINE void prefetch_row(const Weight *weight, int64_t row, int64_t k, int64_t count)
{
    if (row >= weight->rows)
        return;
    const uint8_t *bytes = weight_bytes(weight, row, k);
    for (int64_t i = 0; i < count * encoding_bits(weight->encoding) / 8; i += 64)
        __builtin_prefetch(bytes + i, 0, 2);
    for (int64_t i = 0; weight->encoding == ENCODING_NVFP4 && i < count; i += 64 * NVFP4_BLOCK)
        __builtin_prefetch((const uint8_t *)weight->block_scales + block_scale_index(weight, row, k + i), 0, 2);
}

/* Panel `p` of the block, for some groups. An integer weight's scales are for whole rows. */
static void pack_groups(const Routines *routines, Scratch *scratch, const Weight *weight, int64_t row, int p,
                        int64_t first, int groups)
{
    float scales[INT8_PANEL] = {0};
    for (int r = 0; weight->encoding != ENCODING_NVFP4 && r < INT8_PANEL && row + r < weight->rows; r++)
        scales[r] = weight_scale(weight, row + r, 0);
    for (int g = 0; g < groups; g++) {
        Int8Panel *panel = &scratch->panels[p / INT8_TILE_PANELS][g][p % INT8_TILE_PANELS];
        WidePanel *wide_panel = &scratch->wide_panels[p / INT8_TILE_PANELS][g][p % INT8_TILE_PANELS];
        int64_t k = (first + g) * INT8_GROUP;
        for (int r = g; r < INT8_PANEL; r += groups)
            prefetch_row(weight, row + INT8_PANEL + r, first * INT8_GROUP, groups * INT8_GROUP);
        if (weight->encoding == ENCODING_NVFP4) {
            pack_nvfp4(routines, panel, weight, row, k);
        } else if (weight->encoding == ENCODING_INT4) {
            pack_int4(routines, panel, weight, row, k);
            routines->multiply_add(panel->units, panel->units, 1, scales, NULL, INT8_PANEL);
        } else {
            pack_int8(routines, wide_panel, weight, row, k);
            memcpy(wide_panel->units, scales, sizeof scales);
        }
    }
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
            pack_groups(routines, scratch, weight, block.column + p * INT8_PANEL, p, first, groups);
        for (int r = 0; r < block.rows; r += INT8_TILE_ROWS)
            for (int t = 0; t < tiles; t++) {
                float *sums = &scratch->sums[r][t * TILE_COLUMNS];
                int64_t index = (row + r) / INT8_TILE_ROWS * work->groups + first;
                if (work->wide)
                    routines->tile_wide(sums, BLOCK_COLUMNS, (WideRows *)work->quantized + index,
                                        scratch->wide_panels[t][0], groups);
                else
                    routines->tile_int8(sums, BLOCK_COLUMNS, (Int8Rows *)work->quantized + index, scratch->panels[t][0],
                                        groups);
            }
    }
    finish_projection(routines, work->projection, block, scratch->sums[0], BLOCK_COLUMNS,
                      weight->encoding == ENCODING_NVFP4 ? weight->global_scale : 1);
}

void linear_int8(Cpu *cpu, const Tensor *in, const Projection *const *projections, int count, void *workspace)
{
    Work work = {cpu, in, projections[0], .groups = divide_up(in->shape[1], INT8_GROUP), .scratch = workspace};
    float *scale = (float *)(work.scratch + cpu->threads * scratch_size(in));
    work.input_scale = decode_vector(&cpu->routines, scale, &projections[0]->weight->input_scale, 0, in->shape[1]);
    work.wide = projections[0]->weight->encoding == ENCODING_INT8;
    work.quantized = scale + work.groups * INT8_GROUP;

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
