/* Only the keys and values of self-attention must exist for all tokens at once. The rest goes by chunks of rows. */
#include "models/cosmos25/block.h"

#include "runtime/layers.h"

#define EPSILON 1e-6f

enum { SELF, CROSS, MLP };
enum { SHIFT, SCALE, GATE };

void cosmos25_modulation_bind(Binder *binder, Cosmos25Modulation *modulation, const Cosmos25Config *config,
                              const char *const names[2], int parts)
{
    bind_linear(binder, &modulation->down, names[0], config->modulation_rank, config->width, FALSE);
    bind_linear(binder, &modulation->up, names[1], (int64_t)parts * config->width, config->modulation_rank, FALSE);
}

Tensor cosmos25_modulation_run(Exec *exec, const Cosmos25Modulation *modulation, const Cosmos25Pass *pass)
{
    int64_t frames = pass->time.shape[0];
    Tensor table = exec_tensor(exec, TYPE_F32, SHAPE(frames, modulation->up.rows));
    guint64 mark = exec_mark(exec);
    Tensor narrow = exec_tensor(exec, TYPE_F32, SHAPE(frames, modulation->down.rows));
    RUN(exec, linear, pass->time, .projections = {{&modulation->down, .out = narrow}});
    RUN(exec, linear, narrow,
        .projections = {{&modulation->up, table, .residual = tensor_slice(pass->offset, 1, 0, table.shape[1])}});
    exec_release(exec, mark);
    return table;
}

static RowVectors part_for(const Cosmos25Pass *pass, Tensor table, int part, Tensor rows, int64_t first)
{
    return (RowVectors){tensor_slice(table, 1, part * rows.shape[1], rows.shape[1]),
                        tensor_slice(pass->frame_of_token, 0, first, rows.shape[0])};
}

Tensor cosmos25_modulated(Exec *exec, const Cosmos25Pass *pass, Tensor table, Tensor rows, int64_t first)
{
    Tensor out = exec_activations(exec, rows.rank, rows.shape);
    RUN(exec, norm, rows, out, .epsilon = EPSILON, .scale = part_for(pass, table, SCALE, rows, first),
        .shift = part_for(pass, table, SHIFT, rows, first), .kind = NORM_LAYER, .scale_offset = 1);
    return out;
}

typedef struct {
    const char *query, *key, *value, *query_norm, *key_norm;
} AttentionNames;

/* What makes keys and values goes into `context_group`. */
static void bind_attention(Binder *binder, Cosmos25Block *block, Cosmos25Attention *attention, AttentionNames names,
                           int64_t inputs, WeightGroup *context_group)
{
    const Cosmos25Config *config = block->config;
    binder->group = context_group;
    bind_linear(binder, &attention->key, names.key, config->width, inputs, FALSE);
    bind_linear(binder, &attention->value, names.value, config->width, inputs, FALSE);
    bind_vector(binder, &attention->key_norm, names.key_norm, config->head_width);
    binder->group = &block->group;
    bind_linear(binder, &attention->query, names.query, config->width, config->width, FALSE);
    bind_vector(binder, &attention->query_norm, names.query_norm, config->head_width);
}

void cosmos25_block_bind(Binder *binder, Cosmos25Block *block, const Cosmos25Config *config)
{
    const Cosmos25Names *names = config->names;
    const AttentionNames plain = {names->query, names->key, names->value, names->query_norm, names->key_norm};
    const AttentionNames image = {"q_img", "k_img", "v_img", "q_img_norm.weight", "k_img_norm.weight"};
    int64_t width = config->width;
    g_autofree char *scope = g_strdup(binder->scope);
    block->config = config;
    binder_scope(binder, "%s%s.", scope, names->attentions[SELF]);
    bind_attention(binder, block, &block->self, plain, width, &block->group);
    bind_linear(binder, &block->self_out, names->out, width, width, FALSE);
    binder_scope(binder, "%s%s.", scope, names->attentions[CROSS]);
    bind_attention(binder, block, &block->text, plain, config->text_width, &block->context_group);
    if (config->image_inputs)
        bind_attention(binder, block, &block->image, image, width, &block->context_group);
    bind_linear(binder, &block->cross_out, names->out, width, width, FALSE);
    binder_scope(binder, "%s", scope);
    bind_linear(binder, &block->mlp_in, names->mlp[0], config->mlp_width, width, FALSE);
    bind_linear(binder, &block->mlp_out, names->mlp[1], width, config->mlp_width, FALSE);
    if (config->parts & HAS_CAMERA)
        bind_linear(binder, &block->camera, "cam_encoder", width, COSMOS25_RAY_WIDTH, FALSE);
    for (int i = SELF; i <= MLP; i++)
        cosmos25_modulation_bind(binder, &block->modulations[i], config, names->modulations[i], 3);
}

void cosmos25_block_clear(Cosmos25Block *block)
{
    weight_group_clear(&block->group);
    weight_group_clear(&block->context_group);
}

static Tensor new_memory(Exec *exec, const Cosmos25Config *config, int64_t count, int64_t tokens)
{
    return exec_activations(exec, SHAPE(2 * count, tokens, config->heads, config->head_width));
}

static Segment segment_at(Tensor memory, int64_t index)
{
    return (Segment){tensor_at(memory, 2 * index), tensor_at(memory, 2 * index + 1)};
}

/* In place. Without tables, nothing is rotated. The image's norms have NVIDIA's epsilon in diffusers too. */
static void finish_heads(Exec *exec, const Cosmos25Block *block, const Cosmos25Attention *attention, Tensor heads,
                         Vector weight, Rope rope)
{
    float epsilon = attention == &block->image ? EPSILON : block->config->head_epsilon;
    RUN(exec, rope, heads, heads, weight, epsilon, rope.cos, rope.sin, .pairing = PAIRING_HALVES);
}

static void make_keys(Exec *exec, const Cosmos25Block *block, const Cosmos25Attention *attention, Tensor in, Rope rope,
                      Segment out)
{
    RUN(exec, linear, in,
        {{&attention->key, .out = join_heads(out.keys)}, {&attention->value, .out = join_heads(out.values)}},
        exec->quantize);
    finish_heads(exec, block, attention, out.keys, attention->key_norm, rope);
}

static Tensor make_queries(Exec *exec, const Cosmos25Block *block, const Cosmos25Attention *attention, Tensor in,
                           Rope rope)
{
    Tensor queries = exec_activations(exec, SHAPE(in.shape[0], block->config->heads, block->config->head_width));
    RUN(exec, linear, in, {{&attention->query, .out = join_heads(queries)}}, exec->quantize);
    finish_heads(exec, block, attention, queries, attention->query_norm, rope);
    return queries;
}

void cosmos25_block_begin(Exec *exec, Cosmos25Block *block, int prompts, int images)
{
    block->text.memory = new_memory(exec, block->config, prompts, COSMOS25_TEXT_TOKENS);
    if (block->config->image_inputs)
        block->image.memory = new_memory(exec, block->config, images, block->config->image_tokens);
}

void cosmos25_block_remember(Exec *exec, Cosmos25Block *block, const Cosmos25Contexts *contexts)
{
    exec_use_weights(exec, &block->context_group);
    for (int64_t i = 0; i < contexts->texts.shape[0]; i++)
        make_keys(exec, block, &block->text, tensor_at(contexts->texts, i), (Rope){0},
                  segment_at(block->text.memory, i));
    for (int64_t i = 0; block->config->image_inputs && i < contexts->images.shape[0]; i++)
        make_keys(exec, block, &block->image, tensor_at(contexts->images, i), (Rope){0},
                  segment_at(block->image.memory, i));
    exec_leave_weights(exec, &block->context_group, WEIGHTS_FINISHED);
}

/* Some of a branch's tokens, in a block. */
typedef struct {
    const Cosmos25Block *block;
    const Cosmos25Pass *pass;
    const Tensor *tables; /* the three modulations */
    Tensor rows;
    int64_t first;
} Chunk;

static Tensor rows_of(const Chunk *chunk, Tensor all)
{
    return tensor_slice(all, 0, chunk->first, chunk->rows.shape[0]);
}

static Rope rope_of(const Chunk *chunk)
{
    return rope_slice(chunk->pass->rope, chunk->first, chunk->rows.shape[0]);
}

static Tensor input_of(Exec *exec, const Chunk *chunk, int stage)
{
    Tensor in = cosmos25_modulated(exec, chunk->pass, chunk->tables[stage], chunk->rows, chunk->first);
    if (stage == SELF && chunk->pass->rays.rank)
        RUN(exec, linear, rows_of(chunk, chunk->pass->rays), {{&chunk->block->camera, in, .residual = in}},
            exec->quantize);
    return in;
}

static void add_gated(Exec *exec, const Chunk *chunk, int stage, const Weight *weight, Tensor in)
{
    RowVectors gate = part_for(chunk->pass, chunk->tables[stage], GATE, chunk->rows, chunk->first);
    RUN(exec, linear, in, {{weight, chunk->rows, chunk->rows, gate}}, exec->quantize);
}

static void add_self_attention(Exec *exec, const Chunk *chunk, Segment own, AttentionStyle style)
{
    guint64 mark = exec_mark(exec);
    Tensor in = input_of(exec, chunk, SELF); /* and then the result */
    Tensor queries = make_queries(exec, chunk->block, &chunk->block->self, in, rope_of(chunk));
    exec_attend(exec, attention_style_slice(style, chunk->first, in.shape[0]),
                (AttentionOp){queries, tensor_split(in, queries.shape[1]), .segments = {own}});
    add_gated(exec, chunk, SELF, &chunk->block->self_out, in);
    exec_release(exec, mark);
}

static void attend_to_texts(Exec *exec, const Chunk *chunk, const Cosmos25Branch *branch, Tensor queries, Tensor out)
{
    int64_t per_view = cosmos25_pass_tokens(chunk->pass) / chunk->pass->views;
    for (int64_t row = 0, count; row < queries.shape[0]; row += count) {
        int64_t view = (chunk->first + row) / per_view;
        count = MIN(queries.shape[0], (view + 1) * per_view - chunk->first) - row;
        RUN(exec, attention, tensor_slice(queries, 0, row, count), tensor_slice(out, 0, row, count),
            .segments = {segment_at(chunk->block->text.memory, branch->prompts[view])});
    }
}

static void add_cross_attention(Exec *exec, const Chunk *chunk, const Cosmos25Branch *branch)
{
    const Cosmos25Block *block = chunk->block;
    guint64 mark = exec_mark(exec);
    Tensor in = input_of(exec, chunk, CROSS), out = tensor_split(in, block->config->heads);
    Tensor queries = make_queries(exec, block, &block->text, in, (Rope){0}), image_queries = {0};
    if (block->config->image_inputs && block->config->image_tokens > 1)
        image_queries = make_queries(exec, block, &block->image, in, (Rope){0});
    attend_to_texts(exec, chunk, branch, queries, out);
    if (image_queries.rank) {
        RUN(exec, attention, image_queries, .out = queries,
            .segments = {segment_at(block->image.memory, branch->image)});
        RUN(exec, combine, in, {{1, in}, {1, join_heads(queries)}});
    } else if (block->config->image_inputs) { /* every query would give the one token's value */
        Tensor value = join_heads(segment_at(block->image.memory, branch->image).values);
        RUN(exec, combine, in, {{1, in}, {1, tensor_every(value, 0, 0, 0, in.shape[0])}});
    }
    add_gated(exec, chunk, CROSS, &block->cross_out, in);
    exec_release(exec, mark);
}

static void add_mlp(Exec *exec, const Chunk *chunk)
{
    const Cosmos25Block *block = chunk->block;
    guint64 mark = exec_mark(exec);
    Tensor hidden = exec_activations(exec, SHAPE(chunk->rows.shape[0], block->config->mlp_width));
    guint64 after_hidden = exec_mark(exec);
    RUN(exec, linear, input_of(exec, chunk, MLP), {{&block->mlp_in, .out = hidden}}, exec->quantize);
    exec_release(exec, after_hidden);
    RUN(exec, activate, .in = hidden, .out = hidden, ACTIVATION_GELU);
    add_gated(exec, chunk, MLP, &block->mlp_out, hidden);
    exec_release(exec, mark);
}

/* Moves on to the next rows of x. It starts with none. */
static gboolean next_chunk(Exec *exec, Chunk *chunk, Tensor x)
{
    chunk->first += chunk->rows.shape[0];
    chunk->rows = chunk_of(exec, x, chunk->first);
    return chunk->rows.shape[0] > 0 && exec_ok(exec);
}

void cosmos25_block_run(Exec *exec, const Cosmos25Block *block, const Cosmos25Pass *pass,
                        const Cosmos25Branch *branches, const Tensor *x, const Blocks *blocks)
{
    guint64 mark = exec_mark(exec);
    Tensor tables[3];
    for (int i = SELF; i <= MLP; i++)
        tables[i] = cosmos25_modulation_run(exec, &block->modulations[i], pass);
    Segment own = segment_at(new_memory(exec, block->config, 1, cosmos25_pass_tokens(pass)), 0);
    guint64 before_chunk = exec_mark(exec);
    for (int b = 0; b < blocks->branch_count; b++) {
        if (!blocks->runs[b])
            continue;
        for (Chunk chunk = {block, pass, .tables = tables}; next_chunk(exec, &chunk, x[b]);) {
            make_keys(exec, block, &block->self, input_of(exec, &chunk, SELF), rope_of(&chunk),
                      (Segment){rows_of(&chunk, own.keys), rows_of(&chunk, own.values)});
            exec_release(exec, before_chunk);
        }
        for (Chunk chunk = {block, pass, .tables = tables}; next_chunk(exec, &chunk, x[b]);) {
            add_self_attention(exec, &chunk, own, blocks_attention(blocks, b));
            add_cross_attention(exec, &chunk, &branches[b]);
            add_mlp(exec, &chunk);
        }
    }
    exec_release(exec, mark);
}
