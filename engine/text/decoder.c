#include "text/decoder.h"

#include "runtime/layers.h"

void decoder_bind(Binder *binder, DecoderLayer *layer, const DecoderShape *shape, const DecoderNames *names,
                  gboolean keys_only)
{
    int64_t width = shape->width, queries = (int64_t)shape->heads * shape->head_width;
    int64_t keys = (int64_t)shape->key_heads * shape->head_width;
    gboolean qkv_bias = shape->attention_bias || shape->qkv_bias;
    binder->group = &layer->group;
    bind_vector(binder, &layer->attention_norm, names->attention_norm, width);
    bind_linear(binder, &layer->key, names->key, keys, width, qkv_bias);
    bind_linear(binder, &layer->value, names->value, keys, width, qkv_bias);
    if (names->key_norm)
        bind_vector(binder, &layer->key_norm, names->key_norm, shape->head_width);

    binder->group = keys_only ? NULL : &layer->group;
    bind_linear(binder, &layer->query, names->query, queries, width, qkv_bias);
    if (names->query_norm)
        bind_vector(binder, &layer->query_norm, names->query_norm, shape->head_width);
    bind_linear(binder, &layer->out, names->out, width, queries, shape->attention_bias);
    bind_vector(binder, &layer->mlp_norm, names->mlp_norm, width);
    if (shape->gated_mlp)
        bind_linear(binder, &layer->gate, names->gate, shape->mlp_width, width, FALSE);
    bind_linear(binder, &layer->up, names->up, shape->mlp_width, width, FALSE);
    bind_linear(binder, &layer->down, names->down, width, shape->mlp_width, FALSE);
    binder->group = &layer->group;
}

Segment decoder_new_segment(Exec *exec, const DecoderShape *shape, int64_t rows)
{
    Tensor both = exec_activations(exec, SHAPE(2, rows, shape->key_heads, shape->head_width));
    return (Segment){tensor_at(both, 0), tensor_at(both, 1)};
}

static Tensor normalized(Exec *exec, const DecoderShape *shape, Tensor x, Vector weight)
{
    Tensor out = exec_activations(exec, x.rank, x.shape);
    RUN(exec, norm, x, out, weight, .epsilon = shape->epsilon);
    return out;
}

/* Only keys and values must exist for all rows at once. The rest goes by chunks, which bounds the memory. */
void decoder_project(Exec *exec, const DecoderShape *shape, const DecoderLayer *layer, Tensor x, Segment out)
{
    for (int64_t first = 0; first < x.shape[0] && exec_ok(exec); first += exec->device->chunk_rows) {
        guint64 mark = exec_mark(exec);
        RUN(exec, linear, normalized(exec, shape, chunk_of(exec, x, first), layer->attention_norm),
            {{&layer->key, .out = join_heads(chunk_of(exec, out.keys, first))},
             {&layer->value, .out = join_heads(chunk_of(exec, out.values, first))}},
            exec->quantize);
        exec_release(exec, mark);
    }
}

void decoder_rotate(Exec *exec, const DecoderShape *shape, Vector norm, Rope rope, Tensor in, Tensor out)
{
    RUN(exec, rope, in, out, norm, shape->epsilon, rope.cos, rope.sin, .pairing = PAIRING_HALVES);
}

static void add_attention(Exec *exec, const DecoderShape *shape, const DecoderLayer *layer, Tensor x, Rope rope,
                          AttentionStyle style, AttentionOp attention)
{
    guint64 mark = exec_mark(exec);
    Tensor queries = exec_activations(exec, SHAPE(x.shape[0], shape->heads, shape->head_width));
    guint64 after_queries = exec_mark(exec);
    RUN(exec, linear, normalized(exec, shape, x, layer->attention_norm), {{&layer->query, .out = join_heads(queries)}},
        exec->quantize);
    exec_release(exec, after_queries);
    decoder_rotate(exec, shape, layer->query_norm, rope, queries, queries);

    attention.queries = queries;
    attention.out = exec_activations(exec, queries.rank, queries.shape);
    exec_attend(exec, style, attention);
    RUN(exec, linear, join_heads(attention.out), {{&layer->out, x, .residual = x}}, exec->quantize);
    exec_release(exec, mark);
}

static void add_mlp(Exec *exec, const DecoderShape *shape, const DecoderLayer *layer, Tensor x)
{
    guint64 mark = exec_mark(exec);
    Tensor up = exec_activations(exec, SHAPE(x.shape[0], shape->mlp_width)); /* then the activated values */
    guint64 after_up = exec_mark(exec);
    Tensor in = normalized(exec, shape, x, layer->mlp_norm);
    if (shape->gated_mlp) {
        Tensor gate = exec_activations(exec, up.rank, up.shape);
        RUN(exec, linear, in, {{&layer->gate, .out = gate}, {&layer->up, .out = up}}, exec->quantize);
        RUN(exec, activate, .in = gate, .factor = up, .out = up, shape->activation);
    } else {
        RUN(exec, linear, in, {{&layer->up, .out = up}}, exec->quantize);
        RUN(exec, activate, .in = up, .out = up, shape->activation);
    }
    exec_release(exec, after_up);
    RUN(exec, linear, up, {{&layer->down, x, .residual = x}}, exec->quantize);
    exec_release(exec, mark);
}

void decoder_update(Exec *exec, const DecoderShape *shape, const DecoderLayer *layer, Tensor x, Rope rope,
                    Segment earlier, Segment own, AttentionStyle style)
{
    for (int64_t first = 0; first < x.shape[0] && exec_ok(exec); first += exec->device->chunk_rows) {
        Tensor chunk = chunk_of(exec, x, first);
        int64_t seen = style.causal ? first + chunk.shape[0] : x.shape[0];
        AttentionOp attention = {.segments = {earlier}};
        attention.segments[segment_count(&attention)] =
            (Segment){tensor_slice(own.keys, 0, 0, seen), tensor_slice(own.values, 0, 0, seen)};
        add_attention(exec, shape, layer, chunk, rope_slice(rope, first, chunk.shape[0]),
                      attention_style_slice(style, first, chunk.shape[0]), attention);
        add_mlp(exec, shape, layer, chunk);
    }
}
