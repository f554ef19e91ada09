#include "fine_blocks.h"

#include "sampling/radial.h"
#include "spy.h"

static TokenGrid enlarged(TokenGrid grid)
{
    int scale = MAX(spy.token_scale, 1);
    grid.tokens *= scale;
    grid.first *= scale;
    grid.per_frame *= scale;
    return grid;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
gboolean __real_radial_skips_any(const TokenGrid *grid);
gboolean __wrap_radial_skips_any(const TokenGrid *grid);
Tensor __real_radial_mask(Exec *exec, const TokenGrid *grid);
Tensor __wrap_radial_mask(Exec *exec, const TokenGrid *grid);

gboolean __wrap_radial_skips_any(const TokenGrid *grid)
{
    TokenGrid large = enlarged(*grid);
    return __real_radial_skips_any(&large);
}

Tensor __wrap_radial_mask(Exec *exec, const TokenGrid *grid)
{
    TokenGrid large = enlarged(*grid);
    return __real_radial_mask(exec, &large);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* The tokens whose blocks are seen, in `room`. */
static Tensor gather(float *room, Tensor tokens, const guint8 *seen, int64_t block)
{
    int64_t count = 0, size = tokens.shape[1] * tokens.shape[2];
    g_assert_cmpint(tokens.stride[1], ==, tokens.shape[2]);
    for (int64_t token = 0; token < tokens.shape[0]; token++)
        if (seen[token / block])
            memcpy(room + count++ * size, (const float *)tensor_at(tokens, token).address, size * sizeof *room);
    return tensor_dense((uintptr_t)room, TYPE_F32, SHAPE(count, tokens.shape[1], tokens.shape[2]));
}

/* The planned workspace is the sparse operation's, which can be smaller. */
static void run_unplanned(RunOp run, Device *device, const Op *op)
{
    void *workspace = g_aligned_alloc(1, device->workspace(device, op), DEVICE_ALIGNMENT);
    run(device, op, (uintptr_t)workspace);
    g_aligned_free(workspace);
}

double attend_in_fine_blocks(RunOp run, Device *device, const AttentionOp *op)
{
    int last = segment_count(op) - 1;
    Segment video = op->segments[last];
    int64_t rows = op->queries.shape[0], block = SPARSE_BLOCK / spy.token_scale;
    g_assert_cmpint(rows, ==, video.keys.shape[0]); /* one chunk, so the mask starts at its first row */
    g_autofree float *keys = g_new(float, tensor_count(video.keys));
    g_autofree float *values = g_new(float, tensor_count(video.values));
    double scores = 0;
    for (int64_t row = 0; row < rows; row += block) {
        const guint8 *seen = (const guint8 *)op->visible.address + row / block * op->visible.stride[0];
        AttentionOp part = *op;
        part.queries = tensor_slice(op->queries, 0, row, MIN(block, rows - row));
        part.out = tensor_slice(op->out, 0, row, part.queries.shape[0]);
        part.segments[last] =
            (Segment){gather(keys, video.keys, seen, block), gather(values, video.values, seen, block)};
        part.visible = (Tensor){0};
        run_unplanned(run, device, &(Op){OP_ATTENTION, .attention = part});
        for (int s = 0; s <= last; s++)
            scores += (double)(part.queries.shape[0] * part.segments[s].keys.shape[0]);
    }
    return scores;
}
