#include "spy.h"

#include <time.h>

#include "cpu/cpu.h"
#include "fine_blocks.h"
#include "reference/reference.h"

Spy spy;

static RunOp run_on_cpu;
static Work *current; /* NULL outside the steps */

static gboolean has_fine_blocks(const Op *op)
{
    return op->kind == OP_ATTENTION && op->attention.visible.rank && spy.token_scale;
}

static double scores_of(const AttentionOp *op)
{
    double scores = 0;
    int64_t rows = op->queries.shape[0];
    if (op->visible.rank) {
        g_assert_cmpint(op->visible.shape[0], ==, divide_up(rows, SPARSE_BLOCK));
        g_assert_cmpint(op->visible.shape[1], ==,
                        divide_up(op->segments[segment_count(op) - 1].keys.shape[0], SPARSE_BLOCK));
    }
    for (const Segment *s = op->segments; s < op->segments + segment_count(op); s++)
        for (int64_t row = 0; row < rows; row += SPARSE_BLOCK)
            for (int64_t key = 0; key < s->keys.shape[0]; key += SPARSE_BLOCK)
                if (!attention_skips(op, s, row, key))
                    scores += (double)(MIN(SPARSE_BLOCK, rows - row) * MIN(SPARSE_BLOCK, s->keys.shape[0] - key));
    return scores;
}

static gboolean is_fp4(const Op *op)
{
    return op->kind == OP_LINEAR && quantize_for(&op->linear, op->linear.projections[0].weight) == QUANTIZE_FP4;
}

static void count(const Op *op, double scores, Work *work)
{
    if (op->kind == OP_ATTENTION) {
        work->attentions++;
        work->quantized_attentions += op->attention.quantized;
        work->sparse_attentions += op->attention.visible.rank > 0;
        work->scores += scores;
    }
    work->fp4_linears += is_fp4(op);
    work->fp4_offers += op->kind == OP_LINEAR && op->linear.quantize >= QUANTIZE_FP4;
}

/* As the reference's, but faster. Adding 2^23 steps rounds to a whole step, with ties to even. */
static void round_block(float *restrict out, const float *restrict x, float global_scale)
{
    float largest = 0;
    for (int i = 0; i < NVFP4_BLOCK; i++)
        largest = MAX(largest, fabsf(x[i]));
    float scale = float_from_e4m3(e4m3_from_float(largest / (E2M1_MAX * global_scale)));
    float factor = scale > 0 ? 1 / (scale * global_scale) : 0;
    for (int i = 0; i < NVFP4_BLOCK; i++) {
        float y = MIN(fabsf(x[i] * factor), E2M1_MAX), offset = 0x1p22f * (float)(1 + (y >= 2) + 2 * (y >= 4));
        out[i] = copysignf(y + offset - offset, x[i]) * scale * global_scale;
    }
}

static void check_block(const float *rounded, const float *x, float global_scale)
{
    Fp4Block block = fp4_quantize_block(x, global_scale);
    for (int i = 0; i < NVFP4_BLOCK; i++)
        g_assert_cmpfloat(rounded[i], ==,
                          0.5f * (float)doubled_e2m1(block.codes, i) * float_from_e4m3(block.scale) * global_scale);
}

/* Rounds the input to NVFP4, and leaves the products to the CPU's exact kernel. */
static void run_in_fp4(Device *device, Op op, uintptr_t workspace)
{
    Tensor in = op.linear.in;
    int64_t count = tensor_count(in);
    const float *x = (const float *)in.address;
    g_autofree float *rounded = g_new(float, count);
    g_assert_true(in.shape[0] <= FP4_GROUP_ROWS && in.shape[1] % NVFP4_BLOCK == 0 && in.stride[0] == in.shape[1]);
    g_assert_cmpint(op.linear.projections[0].weight->input_scale.length, ==, 0);
    float largest = FP4_LEAST_RANGE;
    for (int64_t i = 0; i < count; i++)
        largest = MAX(largest, fabsf(x[i]));
    float global_scale = largest / (E2M1_MAX * E4M3_MAX);
    for (int64_t i = 0; i < count; i += NVFP4_BLOCK) {
        round_block(rounded + i, x + i, global_scale);
        if (i < in.shape[1])
            check_block(rounded + i, x + i, global_scale);
    }
    op.linear.in = tensor_dense((uintptr_t)rounded, TYPE_F32, in.rank, in.shape);
    op.linear.quantize = QUANTIZE_NONE;
    run_on_cpu(device, &op, workspace);
}

static void run(Device *device, const Op *op, uintptr_t workspace)
{
    double scores = op->kind == OP_ATTENTION && !has_fine_blocks(op) ? scores_of(&op->attention) : 0;
    if (is_fp4(op))
        run_in_fp4(device, *op, workspace);
    else if (has_fine_blocks(op))
        scores = attend_in_fine_blocks(run_on_cpu, device, &op->attention);
    else
        run_on_cpu(device, op, workspace);
    if (current) {
        count(op, scores, current);
        count(op, scores, &spy.total);
    }
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
Device *__real_cpu_open(Pool *pool, int threads, Isa isa);
Device *__wrap_cpu_open(Pool *pool, int threads, Isa isa);

Device *__wrap_cpu_open(Pool *pool, int threads, Isa isa)
{
    Device *device = __real_cpu_open(pool, threads, isa);
    run_on_cpu = device->run;
    device->run = run;
    if (spy.has_fp4) {
        device->paths |= PATH_FP4;
        device->quantize = QUANTIZE_FP4;
    }
    if (spy.chunk_rows)
        device->chunk_rows = spy.chunk_rows;
    return device;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void follow(Nvfp4Phase phase, gint64 done, gint64 total, G_GNUC_UNUSED double eta, G_GNUC_UNUSED gpointer data)
{
    if (phase != NVFP4_PHASE_DENOISE)
        return;
    g_assert_cmpint(total, <=, SPY_STEPS);
    current = done < total ? &spy.steps[done] : NULL;
    spy.denoising_seconds += ((done == total) - (done == 0)) * (double)clock() / CLOCKS_PER_SEC;
}

void spy_on(Nvfp4Request *request)
{
    spy = (Spy){spy.has_fp4, spy.chunk_rows, .token_scale = spy.token_scale};
    current = NULL;
    nvfp4_request_set_device(request, "cpu");
    nvfp4_request_set_progress_func(request, follow, NULL);
}
