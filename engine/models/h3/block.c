#include "models/h3/block.h"

#include "runtime/layers.h"

enum { QUERIES, KEYS, VALUES };
enum { ATTENTION_HALF = 0, MLP_HALF = H3_HALF_VECTORS };

void h3_block_bind(Binder *binder, H3Block *block, const H3Config *config)
{
    static const char *const separate[] = {"attn.to_q", "attn.to_k", "attn.to_v"};
    const H3Names *names = &h3_names[config->naming];
    int64_t width = config->width, inner = h3_inner_width(config);
    binder->group = &block->group;
    bind_vector(binder, &block->attention_norm, "norm1.weight", width);
    if (config->naming == H3_ORIGINAL)
        bind_linear(binder, &block->qkv[0], H3_FUSED_QKV, 3 * inner, width, FALSE);
    else
        for (int part = 0; part < 3; part++)
            bind_linear(binder, &block->qkv[part], separate[part], inner, width, FALSE);
    bind_vector(binder, &block->query_norm, names->query_norm, config->head_width);
    bind_vector(binder, &block->key_norm, names->key_norm, config->head_width);
    bind_linear(binder, &block->attention_out, names->attention_out, width, inner, FALSE);
    bind_vector(binder, &block->mlp_norm, "norm2.weight", width);
    bind_linear(binder, &block->mlp_in, names->mlp_in, 2 * (int64_t)config->mlp_width, width, FALSE);
    bind_linear(binder, &block->mlp_out, names->mlp_out, width, config->mlp_width, FALSE);
    binder_skip(binder, "attn.to_gate_compress"); /* only sparse attention has a use for it */
}

static H3Pass chunk_pass(const Exec *exec, H3Pass pass, int64_t first)
{
    pass.rope = (Rope){chunk_of(exec, pass.rope.cos, first), chunk_of(exec, pass.rope.sin, first)};
    pass.classes = chunk_of(exec, pass.classes, first);
    pass.attention = attention_style_slice(pass.attention, first, pass.rope.cos.shape[0]);
    return pass;
}

static RowVectors modulation(const H3Pass *pass, int64_t vector)
{
    int64_t width = pass->config->width;
    return pass->modulation.rank ? (RowVectors){tensor_slice(pass->modulation, 1, vector * width, width), pass->classes}
                                 : (RowVectors){0};
}

static Tensor normalized(Exec *exec, const H3Pass *pass, int half, Vector weight, Tensor x)
{
    Tensor out = exec_activations(exec, x.rank, x.shape);
    RUN(exec, norm, x, out, weight, pass->config->epsilon, .scale = modulation(pass, half + H3_SCALE),
        .shift = modulation(pass, half + H3_SHIFT));
    return out;
}

/* [rows, heads, head_width] out of qkv[rows, 3 * heads * head_width]. */
static Tensor heads_of(const H3Pass *pass, Tensor qkv, int64_t part)
{
    int64_t heads = pass->config->heads;
    Tensor all = tensor_split(qkv, 3 * heads);
    return pass->order == H3_QKV_INTERLEAVED ? tensor_every(all, 1, part, 3, heads)
                                             : tensor_slice(all, 1, part * heads, heads);
}

static void project(Exec *exec, const H3Block *block, const H3Pass *pass, Tensor x, Tensor qkv)
{
    guint64 mark = exec_mark(exec);
    LinearOp linear = {normalized(exec, pass, ATTENTION_HALF, block->attention_norm, x), .quantize = exec->quantize};
    int64_t each = block->qkv[0].rows;
    for (int64_t i = 0; i < qkv.shape[1] / each; i++)
        linear.projections[i] = (Projection){&block->qkv[i], .out = tensor_slice(qkv, 1, i * each, each)};
    exec_run(exec, &(Op){OP_LINEAR, .linear = linear});
    exec_release(exec, mark);
    for (int part = QUERIES; part <= KEYS; part++)
        RUN(exec, rope, heads_of(pass, qkv, part), heads_of(pass, qkv, part),
            part == QUERIES ? block->query_norm : block->key_norm, pass->config->head_epsilon, pass->rope.cos,
            pass->rope.sin, .pairing = PAIRING_HALVES);
}

static void add_attention(Exec *exec, const H3Block *block, const H3Pass *pass, Tensor x, Tensor queries, Segment all)
{
    guint64 mark = exec_mark(exec);
    Tensor attended = exec_activations(exec, SHAPE(x.shape[0], h3_inner_width(pass->config)));
    exec_attend(exec, pass->attention,
                (AttentionOp){queries, tensor_split(attended, pass->config->heads), .segments = {all}});
    RUN(exec, linear, attended, {{&block->attention_out, x, x, modulation(pass, ATTENTION_HALF + H3_GATE)}},
        exec->quantize);
    exec_release(exec, mark);
}

static void add_mlp(Exec *exec, const H3Block *block, const H3Pass *pass, Tensor x)
{
    int64_t width = pass->config->mlp_width;
    gboolean gate_first = pass->config->naming == H3_ORIGINAL;
    guint64 mark = exec_mark(exec);
    Tensor halves = exec_activations(exec, SHAPE(x.shape[0], 2 * width));
    Tensor gate = tensor_slice(halves, 1, gate_first ? 0 : width, width);
    Tensor values = tensor_slice(halves, 1, gate_first ? width : 0, width);
    guint64 after_halves = exec_mark(exec);
    RUN(exec, linear, normalized(exec, pass, MLP_HALF, block->mlp_norm, x), {{&block->mlp_in, .out = halves}},
        exec->quantize);
    exec_release(exec, after_halves);
    RUN(exec, activate, .in = gate, .factor = values, .out = values, ACTIVATION_SILU);
    RUN(exec, linear, values, {{&block->mlp_out, x, x, modulation(pass, MLP_HALF + H3_GATE)}}, exec->quantize);
    exec_release(exec, mark);
}

/* Only queries, keys and values exist for all rows at once. The rest goes by chunks, which bounds the memory. */
void h3_block_run(Exec *exec, H3Block *block, const H3Pass *pass, Tensor x, WeightsFuture future)
{
    int64_t rows = x.shape[0], step = exec->device->chunk_rows;
    guint64 mark = exec_mark(exec);
    exec_use_weights(exec, &block->group);
    Tensor qkv = exec_activations(exec, SHAPE(rows, 3 * h3_inner_width(pass->config)));
    for (int64_t first = 0; first < rows && exec_ok(exec); first += step) {
        H3Pass chunk = chunk_pass(exec, *pass, first);
        project(exec, block, &chunk, chunk_of(exec, x, first), chunk_of(exec, qkv, first));
    }
    for (int64_t first = 0; first < rows && exec_ok(exec); first += step) {
        H3Pass chunk = chunk_pass(exec, *pass, first);
        add_attention(exec, block, &chunk, chunk_of(exec, x, first),
                      heads_of(pass, chunk_of(exec, qkv, first), QUERIES),
                      (Segment){heads_of(pass, qkv, KEYS), heads_of(pass, qkv, VALUES)});
    }
    exec_release(exec, mark);
    for (int64_t first = 0; first < rows && exec_ok(exec); first += step) {
        H3Pass chunk = chunk_pass(exec, *pass, first);
        add_mlp(exec, block, &chunk, chunk_of(exec, x, first));
    }
    exec_leave_weights(exec, &block->group, future);
}
