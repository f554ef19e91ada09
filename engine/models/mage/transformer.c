#include "models/mage/transformer.h"

#include "formats.h"
#include "lora/lora.h"
#include "runtime/layers.h"

#define EPSILON 1e-6f
#define THETA 10000

enum { TIME_FEATURES = 256 };
enum { IMAGE, TEXT, STREAMS };
enum { QUERY, KEY, VALUE, PARTS };
/* A stream's modulation, in order. The output's is a scale and then a shift. */
enum { SHIFT, SCALE, GATE, MLP_SHIFT, MLP_SCALE, MLP_GATE, MODULATORS };

typedef struct {
    Weight weight;
    WeightGroup group;
} Modulation;

typedef struct {
    Modulation modulation;
    Weight projections[PARTS]; /* only the first, if they are fused */
    Vector query_norm, key_norm;
    Weight out, up, down;
} Stream;

typedef struct {
    Stream streams[STREAMS];
    WeightGroup group;
} Block;

struct MageTransformer {
    const MageConfig *config;
    Weight time_in, time_out, text_in, image_in, image_out;
    Vector text_norm;
    Modulation out_modulation;
    WeightGroup time_group, text_group, ends_group;
    Block blocks[];
};

static const struct {
    const char *modulation, *fused, *projections[PARTS], *query_norm, *key_norm, *out, *up, *down;
} stream_names[STREAMS] = {
    {"img_mod.1",
     "attn.to_qkv",
     {"attn.to_q", "attn.to_k", "attn.to_v"},
     "attn.norm_q.weight",
     "attn.norm_k.weight",
     "attn.to_out.0",
     "img_mlp.net.0.proj",
     "img_mlp.net.2"},
    {"txt_mod.1",
     "attn.add_qkv_proj",
     {"attn.add_q_proj", "attn.add_k_proj", "attn.add_v_proj"},
     "attn.norm_added_q.weight",
     "attn.norm_added_k.weight",
     "attn.to_add_out",
     "txt_mlp.net.0.proj",
     "txt_mlp.net.2"},
};

/* LoRAs name Q, K and V apart, also for a checkpoint that has them fused. */
static const LoraRule lora_rules[] = {
    {"attn.to_qkv$", .parts = {"attn.to_q", "attn.to_k", "attn.to_v"}},
    {"attn.add_qkv_proj$", .parts = {"attn.add_q_proj", "attn.add_k_proj", "attn.add_v_proj"}},
    {0},
};

static void bind_modulation(Binder *binder, Modulation *modulation, const char *name, int64_t count, int64_t width)
{
    binder->group = &modulation->group;
    bind_linear(binder, &modulation->weight, name, count * width, width, TRUE);
}

static void bind_stream(Binder *binder, const MageConfig *config, Block *block, int kind, gboolean last)
{
    Stream *stream = &block->streams[kind];
    int64_t width = config->width;
    bind_modulation(binder, &stream->modulation, stream_names[kind].modulation, MODULATORS, width);
    binder->group = &block->group;
    if (binder_find(binder, stream_names[kind].fused, ".bias"))
        bind_linear(binder, stream->projections, stream_names[kind].fused, PARTS * width, width, TRUE);
    else
        for (int p = 0; p < PARTS; p++)
            bind_linear(binder, &stream->projections[p], stream_names[kind].projections[p], width, width, TRUE);
    bind_vector(binder, &stream->query_norm, stream_names[kind].query_norm, config->head_width);
    bind_vector(binder, &stream->key_norm, stream_names[kind].key_norm, config->head_width);
    if (last && kind == TEXT) /* nothing reads the text after that */
        binder->group = NULL;
    bind_linear(binder, &stream->out, stream_names[kind].out, width, width, TRUE);
    bind_linear(binder, &stream->up, stream_names[kind].up, config->mlp_width, width, TRUE);
    bind_linear(binder, &stream->down, stream_names[kind].down, width, config->mlp_width, TRUE);
}

MageTransformer *mage_transformer_new(const MageConfig *config, const Checkpoint *checkpoint,
                                      const LayoutOverrides *layout, const Nvfp4Request *request, GError **error)
{
    MageTransformer *t = g_malloc0(sizeof *t + config->depth * sizeof(Block));
    t->config = config;
    int64_t width = config->width;
    Binder binder = binder_start(checkpoint);
    binder.layouts.overrides = *layout;
    binder_scope(&binder, "%s", config->prefix);
    binder.group = &t->time_group;
    bind_linear(&binder, &t->time_in, "time_text_embed.timestep_embedder.linear_1", width, TIME_FEATURES, TRUE);
    bind_linear(&binder, &t->time_out, "time_text_embed.timestep_embedder.linear_2", width, width, TRUE);
    binder.group = &t->text_group;
    bind_vector(&binder, &t->text_norm, "txt_norm.weight", config->text_width);
    bind_linear(&binder, &t->text_in, "txt_in", width, config->text_width, TRUE);
    binder.group = &t->ends_group;
    bind_linear(&binder, &t->image_in, "img_in", width, config->channels, TRUE);
    bind_linear(&binder, &t->image_out, "proj_out", config->channels, width, TRUE);
    bind_modulation(&binder, &t->out_modulation, "norm_out.linear", 2, width);
    for (int i = 0; i < config->depth; i++) {
        binder_scope(&binder, "%stransformer_blocks.%d.", config->prefix, i);
        for (int kind = 0; kind < STREAMS; kind++)
            bind_stream(&binder, config, &t->blocks[i], kind, i == config->depth - 1);
    }
    if (request && !binder.error && layouts_inference(&binder.layouts))
        request_notify(request, NVFP4_NOTICE_INFO, "%s To be certain, run nvfp4 inspect --against the BF16 original.",
                       layouts_inference(&binder.layouts));
    lora_attach(&binder, request, &(LoraNaming){.rules = lora_rules});
    if (!binder_finish(&binder, error))
        g_clear_pointer(&t, mage_transformer_free);
    return t;
}

void mage_transformer_free(MageTransformer *t)
{
    for (Block *block = t->blocks; block < t->blocks + t->config->depth; block++) {
        weight_group_clear(&block->group);
        for (int kind = 0; kind < STREAMS; kind++)
            weight_group_clear(&block->streams[kind].modulation.group);
    }
    weight_group_clear(&t->out_modulation.group);
    weight_group_clear(&t->time_group);
    weight_group_clear(&t->text_group);
    weight_group_clear(&t->ends_group);
    g_free(t);
}

int64_t mage_modulation_width(const MageConfig *config)
{
    return ((int64_t)config->depth * STREAMS * MODULATORS + 2) * config->width;
}

/* The columns of some modulators. The output's come after the last block's. */
static Tensor modulators(const MageConfig *config, Tensor table, int block, int kind, int count)
{
    return tensor_slice(table, 1, ((int64_t)block * STREAMS + kind) * MODULATORS * config->width,
                        (int64_t)count * config->width);
}

static RowVectors modulator(Tensor of_stream, int64_t width, int which)
{
    return (RowVectors){.table = tensor_slice(of_stream, 1, which * width, width)};
}

/* The model was trained with sigma and the frequencies in BF16, and angles reach 1000, so those roundings are a part of
 * it. */
static void write_waves(float *out, const Schedule *schedule)
{
    enum { HALF = TIME_FEATURES / 2 };
    for (int step = 0; step < schedule->steps; step++, out += TIME_FEATURES)
        for (int i = 0; i < HALF; i++) {
            float frequency = round_to_bf16(expf(-logf(THETA) * (float)i / HALF));
            float angle = 1000 * (round_to_bf16(schedule->sigmas[step]) * frequency);
            out[i] = cosf(angle);
            out[HALF + i] = sinf(angle);
        }
}

static Tensor embed_times(Exec *exec, MageTransformer *t, const Schedule *schedule)
{
    Tensor waves = exec_tensor(exec, TYPE_F32, SHAPE(schedule->steps, TIME_FEATURES));
    Tensor out = exec_tensor(exec, TYPE_F32, SHAPE(schedule->steps, t->config->width));
    float *values = exec_write(exec, waves);
    if (values) {
        write_waves(values, schedule);
        exec_write_done(exec, waves);
    }
    exec_use_weights(exec, &t->time_group);
    run_small_mlp(exec, &t->time_in, ACTIVATION_SILU, &t->time_out, waves, out);
    RUN(exec, activate, .in = out, .out = out, ACTIVATION_SILU);
    exec_leave_weights(exec, &t->time_group, WEIGHTS_FINISHED);
    return out;
}

static void run_modulation(Exec *exec, Modulation *modulation, Tensor times, Tensor out)
{
    exec_use_weights(exec, &modulation->group);
    RUN(exec, linear, times, .projections = {{&modulation->weight, .out = out}});
    exec_leave_weights(exec, &modulation->group, WEIGHTS_FINISHED);
}

void mage_modulate(Exec *exec, MageTransformer *t, const Schedule *schedule, Tensor out)
{
    const MageConfig *config = t->config;
    guint64 mark = exec_mark(exec);
    Tensor times = embed_times(exec, t, schedule);
    for (int i = 0; i < config->depth && exec_ok(exec); i++)
        for (int kind = 0; kind < STREAMS; kind++)
            run_modulation(exec, &t->blocks[i].streams[kind].modulation, times,
                           modulators(config, out, i, kind, MODULATORS));
    run_modulation(exec, &t->out_modulation, times, modulators(config, out, config->depth, IMAGE, 2));
    exec_release(exec, mark);
}

void mage_embed_text(Exec *exec, MageTransformer *t, Tensor states, Tensor out, WeightsFuture future)
{
    guint64 mark = exec_mark(exec);
    Tensor in = exec_activations(exec, states.rank, states.shape);
    exec_use_weights(exec, &t->text_group);
    RUN(exec, norm, states, in, t->text_norm, .epsilon = EPSILON);
    RUN(exec, linear, in, {{&t->text_in, .out = out}}, exec->quantize);
    exec_leave_weights(exec, &t->text_group, future);
    exec_release(exec, mark);
}

/* One line of tokens, as [width, (cos, sin), pairs]. Rows and columns count from the middle. */
static void write_angles(float *out, const MageConfig *config, const int64_t *shape, int64_t line)
{
    int pairs = config->head_width / 2, pair = 0;
    for (int axis = 0; axis < MAGE_AXES; axis++)
        for (int i = 0; i < config->axes[axis]; i += 2, pair++) {
            float frequency = 1 / powf(THETA, (float)i / (float)config->axes[axis]);
            for (int64_t x = 0; x < shape[2]; x++) {
                int64_t place[] = {line / shape[1], line % shape[1] - (shape[1] + 1) / 2, x - (shape[2] + 1) / 2};
                float angle = (float)place[axis] * frequency;
                out[2 * x * pairs + pair] = cosf(angle);
                out[(2 * x + 1) * pairs + pair] = sinf(angle);
            }
        }
}

Rope mage_place_tokens(Exec *exec, const MageConfig *config, Tensor latents)
{
    int64_t lines = latents.shape[0] * latents.shape[1], width = latents.shape[2], pairs = config->head_width / 2;
    Tensor both = exec_tensor(exec, TYPE_F32, SHAPE(lines * width, 2 * pairs));
    float *values = exec_write(exec, both);
    if (values) {
        for (int64_t line = 0; line < lines && exec_ok(exec); line++)
            write_angles(values + line * width * 2 * pairs, config, latents.shape, line);
        exec_write_done(exec, both);
    }
    return (Rope){tensor_slice(both, 1, 0, pairs), tensor_slice(both, 1, pairs, pairs)};
}

void mage_keep_blocks(Exec *exec, MageTransformer *t)
{
    for (Block *block = t->blocks; block < t->blocks + t->config->depth && exec_ok(exec); block++) {
        exec_use_weights(exec, &block->group);
        exec_leave_weights(exec, &block->group, WEIGHTS_NEEDED_AGAIN);
    }
}

/* A stream within a block. Only its Q, K and V exist for all rows at once. The rest goes by chunks. */
typedef struct {
    const MageConfig *config;
    const Stream *weights;
    Tensor modulation;
    Tensor x;         /* [rows, width] */
    Tensor projected; /* [rows, PARTS * width] */
    AttentionStyle attention;
} Pass;

static Tensor part_of(Tensor projected, int part)
{
    int64_t width = projected.shape[1] / PARTS;
    return tensor_slice(projected, 1, part * width, width);
}

static Tensor heads_of(const Pass *pass, int part)
{
    return tensor_split(part_of(pass->projected, part), pass->config->heads);
}

static Tensor modulated(Exec *exec, Tensor x, Tensor modulation, int scale, int shift)
{
    Tensor out = exec_activations(exec, x.rank, x.shape);
    RUN(exec, norm, x, out, .epsilon = EPSILON, modulator(modulation, x.shape[1], scale),
        modulator(modulation, x.shape[1], shift), .kind = NORM_LAYER, .scale_offset = 1);
    return out;
}

/* `rope` is zeroed for the text. */
static void project(Exec *exec, const Pass *pass, Rope rope)
{
    const Weight *weights = pass->weights->projections;
    for (int64_t first = 0; first < pass->x.shape[0] && exec_ok(exec); first += exec->device->chunk_rows) {
        guint64 mark = exec_mark(exec);
        Tensor out = chunk_of(exec, pass->projected, first);
        LinearOp op = {modulated(exec, chunk_of(exec, pass->x, first), pass->modulation, SCALE, SHIFT),
                       {{weights, .out = out}},
                       exec->quantize};
        for (int part = 0; part < PARTS && weights[KEY].rows; part++)
            op.projections[part] = (Projection){&weights[part], .out = part_of(out, part)};
        exec_run(exec, &(Op){OP_LINEAR, .linear = op});
        exec_release(exec, mark);
    }
    Tensor queries = heads_of(pass, QUERY), keys = heads_of(pass, KEY);
    RUN(exec, rope, queries, queries, pass->weights->query_norm, EPSILON, rope.cos, rope.sin,
        .pairing = PAIRING_ADJACENT);
    RUN(exec, rope, keys, keys, pass->weights->key_norm, EPSILON, rope.cos, rope.sin, .pairing = PAIRING_ADJACENT);
}

static void add_attention(Exec *exec, const Pass *pass, Tensor x, Tensor queries, const Segment segments[STREAMS])
{
    guint64 mark = exec_mark(exec);
    Tensor out = exec_activations(exec, x.rank, x.shape);
    exec_attend(
        exec, pass->attention,
        (AttentionOp){queries, tensor_split(out, pass->config->heads), .segments = {segments[TEXT], segments[IMAGE]}});
    RUN(exec, linear, out, {{&pass->weights->out, x, x, modulator(pass->modulation, x.shape[1], GATE)}},
        exec->quantize);
    exec_release(exec, mark);
}

static void add_mlp(Exec *exec, const Pass *pass, Tensor x)
{
    guint64 mark = exec_mark(exec);
    Tensor hidden = exec_activations(exec, SHAPE(x.shape[0], pass->config->mlp_width));
    guint64 after_hidden = exec_mark(exec);
    RUN(exec, linear, modulated(exec, x, pass->modulation, MLP_SCALE, MLP_SHIFT), {{&pass->weights->up, .out = hidden}},
        exec->quantize);
    exec_release(exec, after_hidden);
    RUN(exec, activate, .in = hidden, .out = hidden, ACTIVATION_GELU_TANH);
    RUN(exec, linear, hidden, {{&pass->weights->down, x, x, modulator(pass->modulation, x.shape[1], MLP_GATE)}},
        exec->quantize);
    exec_release(exec, mark);
}

static void update(Exec *exec, const Pass *pass, int64_t rows, const Segment segments[STREAMS])
{
    Tensor x = tensor_slice(pass->x, 0, 0, rows), queries = tensor_slice(heads_of(pass, QUERY), 0, 0, rows);
    for (int64_t first = 0; first < rows && exec_ok(exec); first += exec->device->chunk_rows) {
        add_attention(exec, pass, chunk_of(exec, x, first), chunk_of(exec, queries, first), segments);
        add_mlp(exec, pass, chunk_of(exec, x, first));
    }
}

/* The last block updates only the `wanted` rows of the first picture. */
static void run_block(Exec *exec, const MageTransformer *t, int index, const Tensor x[STREAMS], Rope rope,
                      Tensor modulation, int64_t wanted, AttentionStyle attention)
{
    const MageConfig *config = t->config;
    guint64 mark = exec_mark(exec);
    Pass passes[STREAMS];
    Segment segments[STREAMS];
    for (int kind = 0; kind < STREAMS; kind++) {
        passes[kind] = (Pass){config,
                              &t->blocks[index].streams[kind],
                              modulators(config, modulation, index, kind, MODULATORS),
                              x[kind],
                              exec_activations(exec, SHAPE(x[kind].shape[0], PARTS * (int64_t)config->width)),
                              attention};
        project(exec, &passes[kind], kind == IMAGE ? rope : (Rope){0});
        segments[kind] = (Segment){heads_of(&passes[kind], KEY), heads_of(&passes[kind], VALUE)};
    }
    gboolean last = index == config->depth - 1;
    update(exec, &passes[IMAGE], last ? wanted : x[IMAGE].shape[0], segments);
    update(exec, &passes[TEXT], last ? 0 : x[TEXT].shape[0], segments);
    exec_release(exec, mark);
}

static void embed_latents(Exec *exec, MageTransformer *t, Tensor latents, Tensor x)
{
    guint64 mark = exec_mark(exec);
    Tensor in = exec_activations(exec, SHAPE(x.shape[0], t->config->channels));
    exec_copy(exec, in, tensor_reshape(latents, in.rank, in.shape));
    exec_use_weights(exec, &t->ends_group);
    RUN(exec, linear, in, .projections = {{&t->image_in, .out = x}});
    exec_leave_weights(exec, &t->ends_group, WEIGHTS_NEEDED_AGAIN);
    exec_release(exec, mark);
}

static void read_velocity(Exec *exec, MageTransformer *t, Tensor x, Tensor modulation, Tensor velocity)
{
    guint64 mark = exec_mark(exec);
    Tensor scale_and_shift = modulators(t->config, modulation, t->config->depth, IMAGE, 2);
    Tensor in = modulated(exec, x, scale_and_shift, 0, 1);
    exec_use_weights(exec, &t->ends_group);
    RUN(exec, linear, in, .projections = {{&t->image_out, .out = velocity}});
    exec_leave_weights(exec, &t->ends_group, WEIGHTS_NEEDED_AGAIN);
    exec_release(exec, mark);
}

void mage_predict(Exec *exec, MageTransformer *t, Steps *steps, Tensor latents, Rope rope, Tensor modulation,
                  const MageBranch *branches, int count)
{
    guint64 mark = exec_mark(exec);
    Tensor x[MAGE_MAX_BRANCHES][STREAMS], denoised[MAGE_MAX_BRANCHES];
    for (int b = 0; b < count; b++) {
        x[b][IMAGE] = exec_activations(exec, SHAPE(rope.cos.shape[0], t->config->width));
        x[b][TEXT] = exec_activations(exec, branches[b].text.rank, branches[b].text.shape);
        embed_latents(exec, t, latents, x[b][IMAGE]);
        exec_copy(exec, x[b][TEXT], branches[b].text);
        denoised[b] = tensor_slice(x[b][IMAGE], 0, 0, branches[b].velocity.shape[0]);
    }
    for (Blocks blocks = blocks_begin(exec, steps, t->config->depth, denoised, count); blocks_next(exec, &blocks);) {
        int i = blocks.index;
        exec_use_weights(exec, &t->blocks[i].group);
        for (int b = 0; b < count; b++)
            if (blocks.runs[b])
                run_block(exec, t, i, x[b], rope, modulation, denoised[b].shape[0], blocks_attention(&blocks, b));
        exec_leave_weights(exec, &t->blocks[i].group, WEIGHTS_NEEDED_AGAIN);
    }
    for (int b = 0; b < count; b++)
        read_velocity(exec, t, denoised[b], modulation, branches[b].velocity);
    exec_release(exec, mark);
}
