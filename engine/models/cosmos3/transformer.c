#include "models/cosmos3/transformer.h"

#include <math.h>

#include "text/embedding.h"

enum { TIME_FEATURES = 256 };

typedef struct {
    DecoderLayer text, video;
    Vector shared_key_norm;
} Layer;

struct Cosmos3Transformer {
    const Cosmos3Config *config;
    Table embedding;
    Weight time_in, time_out, patch_in, patch_out;
    Vector norm_out;
    WeightGroup time_group, in_group, out_group;
    Layer layers[];
};

static const DecoderNames text_names = {
    .attention_norm = "input_layernorm.weight",
    .query = "self_attn.to_q",
    .key = "self_attn.to_k",
    .value = "self_attn.to_v",
    .out = "self_attn.to_out",
    .query_norm = "self_attn.norm_q.weight",
    .key_norm = "self_attn.norm_k.weight",
    .mlp_norm = "post_attention_layernorm.weight",
    .gate = "mlp.gate_proj",
    .up = "mlp.up_proj",
    .down = "mlp.down_proj",
};

static const DecoderNames video_names = {
    .attention_norm = "input_layernorm_moe_gen.weight",
    .query = "self_attn.add_q_proj",
    .key = "self_attn.add_k_proj",
    .value = "self_attn.add_v_proj",
    .out = "self_attn.to_add_out",
    .query_norm = "self_attn.norm_added_q.weight",
    .key_norm = "self_attn.norm_added_k.weight",
    .mlp_norm = "post_attention_layernorm_moe_gen.weight",
    .gate = "mlp_moe_gen.gate_proj",
    .up = "mlp_moe_gen.up_proj",
    .down = "mlp_moe_gen.down_proj",
};

static int64_t patch_width(const Cosmos3Config *config)
{
    return (int64_t)config->patch * config->patch * config->latent_channels;
}

static void bind_layer(Binder *binder, const Cosmos3Config *config, Layer *layer, int index)
{
    DecoderNames names = text_names;
    if (!config->text_qk_norm)
        names.query_norm = names.key_norm = NULL;
    binder_scope(binder, "layers.%d.", index);
    decoder_bind(binder, &layer->text, &config->layer, &names, index == config->layers - 1);
    if (config->shared_key_norm)
        bind_vector(binder, &layer->shared_key_norm, "self_attn.k_norm_und_for_gen.weight", config->layer.head_width);
    decoder_bind(binder, &layer->video, &config->layer, &video_names, FALSE);
}

Cosmos3Transformer *cosmos3_transformer_new(const Cosmos3Config *config, const Checkpoint *checkpoint,
                                            const LayoutOverrides *layout, GError **error)
{
    /* The language model's head, and the sound and action heads, have no part in silent video. */
    static const char *const unused[] = {"lm_head.",         "norm.weight",          "audio_proj_in.",
                                         "audio_proj_out.",  "audio_modality_embed", "action_proj_in.",
                                         "action_proj_out.", "action_modality_embed"};
    Cosmos3Transformer *t = g_malloc0(sizeof *t + config->layers * sizeof(Layer));
    t->config = config;
    int64_t width = config->layer.width;
    Binder binder = binder_start(checkpoint);
    binder.layouts.overrides = *layout;
    for (gsize i = 0; i < G_N_ELEMENTS(unused); i++)
        binder_skip(&binder, unused[i]);
    bind_table(&binder, &t->embedding, "embed_tokens", config->vocabulary, width);
    binder.group = &t->time_group;
    bind_linear(&binder, &t->time_in, "time_embedder.linear_1", width, TIME_FEATURES, TRUE);
    bind_linear(&binder, &t->time_out, "time_embedder.linear_2", width, width, TRUE);
    binder.group = &t->in_group;
    bind_linear(&binder, &t->patch_in, "proj_in", width, patch_width(config), TRUE);
    binder.group = &t->out_group;
    bind_vector(&binder, &t->norm_out, "norm_moe_gen.weight", width);
    bind_linear(&binder, &t->patch_out, "proj_out", patch_width(config), width, TRUE);
    for (int i = 0; i < config->layers; i++)
        bind_layer(&binder, config, &t->layers[i], i);
    if (!binder_finish(&binder, error))
        g_clear_pointer(&t, cosmos3_transformer_free);
    return t;
}

void cosmos3_transformer_free(Cosmos3Transformer *t)
{
    for (int i = 0; i < t->config->layers; i++) {
        weight_group_clear(&t->layers[i].text.group);
        weight_group_clear(&t->layers[i].video.group);
    }
    weight_group_clear(&t->time_group);
    weight_group_clear(&t->in_group);
    weight_group_clear(&t->out_group);
    g_free(t);
}

static Segment text_of_layer(const Branch *branch, int64_t layer)
{
    return (Segment){tensor_at(branch->text, 2 * layer), tensor_at(branch->text, 2 * layer + 1)};
}

static void run_text_layer(Exec *exec, const Cosmos3Transformer *t, int index, Tensor x, Rope rope, Segment shared)
{
    const DecoderShape *shape = &t->config->layer;
    const Layer *layer = &t->layers[index];
    guint64 mark = exec_mark(exec);
    Segment own = shared;
    if (t->config->shared_key_norm)
        own.keys = exec_activations(exec, shared.keys.rank, shared.keys.shape);
    decoder_project(exec, shape, &layer->text, x, own);
    if (t->config->shared_key_norm)
        decoder_rotate(exec, shape, layer->shared_key_norm, rope, own.keys, shared.keys);
    decoder_rotate(exec, shape, layer->text.key_norm, rope, own.keys, own.keys);
    if (index < t->config->layers - 1)
        decoder_update(exec, shape, &layer->text, x, rope, (Segment){0}, own, TRUE);
    exec_release(exec, mark);
}

void cosmos3_encode_text(Exec *exec, Cosmos3Transformer *t, Branch *branches, int count)
{
    const Cosmos3Config *config = t->config;
    for (Branch *branch = branches; branch < branches + count; branch++)
        branch->text = exec_activations(exec, SHAPE(2 * (int64_t)config->layers, branch->ids->len,
                                                    config->layer.key_heads, config->layer.head_width));

    guint64 mark = exec_mark(exec);
    Tensor x[MAX_BRANCHES]; /* [tokens, width] */
    Rope rope[MAX_BRANCHES];
    for (int b = 0; b < count; b++) {
        x[b] = exec_activations(exec, SHAPE(branches[b].ids->len, config->layer.width));
        rope[b] = rope_new(exec, &config->rope, branches[b].ids->len, NULL, NULL);
        embed_tokens(exec, &t->embedding, branches[b].ids, x[b]);
    }
    for (int i = 0; i < config->layers && exec_ok(exec); i++) {
        exec_use_weights(exec, &t->layers[i].text.group);
        for (int b = 0; b < count; b++)
            run_text_layer(exec, t, i, x[b], rope[b], text_of_layer(&branches[b], i));
        exec_leave_weights(exec, &t->layers[i].text.group, WEIGHTS_FINISHED);
        exec_progress(exec, i + 1);
    }
    exec_release(exec, mark);
}

int64_t cosmos3_token_count(const Cosmos3Config *config, const VideoShape *video)
{
    return video->frames * divide_up(video->height, config->patch) * divide_up(video->width, config->patch);
}

typedef struct {
    int64_t rows, columns;
    float latent_fps, base_latent_fps; /* time runs as if the clip had the base rate */
    float time_start, space_start;
} Grid;

static void locate_video_token(const void *data, int64_t token, float position[AXIS_COUNT])
{
    const Grid *grid = data;
    int64_t frame = token / grid->columns / grid->rows, row = token / grid->columns % grid->rows;
    position[AXIS_TIME] = (float)frame / grid->latent_fps * grid->base_latent_fps + grid->time_start;
    position[AXIS_ROW] = (float)row + grid->space_start;
    position[AXIS_COLUMN] = (float)(token % grid->columns) + grid->space_start;
}

void cosmos3_place_video(Exec *exec, const Cosmos3Config *config, const VideoShape *video, Branch *branch)
{
    float start = (float)(branch->ids->len + config->modality_margin);
    Grid grid = {
        .rows = divide_up(video->height, config->patch),
        .columns = divide_up(video->width, config->patch),
        .latent_fps = config->time_follows_fps ? (float)(video->fps / video->time_factor) : 1,
        .base_latent_fps = config->time_follows_fps ? (float)(config->base_fps / video->time_factor) : 1,
        .time_start = start,
        .space_start = config->space_starts_at_zero ? 0 : start,
    };
    branch->rope = rope_new(exec, &config->rope, cosmos3_token_count(config, video), locate_video_token, &grid);
    branch->velocity =
        exec_tensor(exec, TYPE_F32, SHAPE(video->frames, video->height, video->width, config->latent_channels));
}

Tensor cosmos3_embed_timesteps(Exec *exec, Cosmos3Transformer *t, const float *timesteps, int count)
{
    enum { HALF = TIME_FEATURES / 2 };
    Tensor out = exec_tensor(exec, TYPE_F32, SHAPE(count, t->config->layer.width));
    guint64 mark = exec_mark(exec);
    Tensor waves = exec_tensor(exec, TYPE_F32, SHAPE(count, TIME_FEATURES));
    Tensor hidden = exec_tensor(exec, TYPE_F32, out.rank, out.shape);
    float *values = exec_write(exec, waves);
    if (values) {
        for (int step = 0; step < count; step++, values += TIME_FEATURES)
            for (int i = 0; i < HALF; i++) {
                double angle = timesteps[step] * t->config->timestep_scale * pow(10000, -(double)i / HALF);
                values[i] = (float)cos(angle);
                values[HALF + i] = (float)sin(angle);
            }
        exec_write_done(exec, waves);
    }
    exec_use_weights(exec, &t->time_group);
    RUN(exec, linear, waves, .projections = {{&t->time_in, .out = hidden}});
    RUN(exec, activate, .in = hidden, .out = hidden, ACTIVATION_SILU);
    RUN(exec, linear, hidden, .projections = {{&t->time_out, .out = out}});
    exec_leave_weights(exec, &t->time_group, WEIGHTS_FINISHED);
    exec_release(exec, mark);
    return out;
}

typedef enum { INTO_PATCHES, OUT_OF_PATCHES } Direction;

/* Between latents and patches[tokens, (dy, dx, channel)]. Patches may hang over the bottom and right edges. */
static void move_patches(Exec *exec, int side, Tensor latents, Tensor patches, Direction direction)
{
    int64_t height = latents.shape[1], width = latents.shape[2], channels = latents.shape[3];
    patches = tensor_reshape(
        patches, SHAPE(latents.shape[0], divide_up(height, side), divide_up(width, side), patches.shape[1]));
    for (int64_t dy = 0; dy < MIN(side, height); dy++)
        for (int64_t dx = 0; dx < MIN(side, width); dx++) {
            int64_t rows = divide_up(height - dy, side), columns = divide_up(width - dx, side);
            Tensor points = tensor_every(tensor_every(latents, 1, dy, side, rows), 2, dx, side, columns);
            Tensor slots = tensor_slice(tensor_slice(patches, 1, 0, rows), 2, 0, columns);
            slots = tensor_slice(slots, 3, (dy * side + dx) * channels, channels);
            exec_copy(exec, direction == INTO_PATCHES ? slots : points, direction == INTO_PATCHES ? points : slots);
        }
}

static void embed_latents(Exec *exec, Cosmos3Transformer *t, Tensor latents, Tensor time, Tensor x)
{
    guint64 mark = exec_mark(exec);
    Tensor patches = exec_activations(exec, SHAPE(x.shape[0], patch_width(t->config)));
    RUN(exec, combine, .out = patches);
    move_patches(exec, t->config->patch, latents, patches, INTO_PATCHES);
    exec_use_weights(exec, &t->in_group);
    RUN(exec, linear, patches, .projections = {{&t->patch_in, x, .residual = tensor_every(time, 0, 0, 0, x.shape[0])}});
    exec_leave_weights(exec, &t->in_group, WEIGHTS_NEEDED_AGAIN);
    exec_release(exec, mark);
}

static void read_velocity(Exec *exec, Cosmos3Transformer *t, Tensor x, Tensor velocity)
{
    guint64 mark = exec_mark(exec);
    Tensor patches = exec_activations(exec, SHAPE(x.shape[0], patch_width(t->config)));
    exec_use_weights(exec, &t->out_group);
    RUN(exec, norm, x, x, t->norm_out, .epsilon = t->config->layer.epsilon);
    RUN(exec, linear, x, .projections = {{&t->patch_out, .out = patches}});
    exec_leave_weights(exec, &t->out_group, WEIGHTS_NEEDED_AGAIN);
    move_patches(exec, t->config->patch, velocity, patches, OUT_OF_PATCHES);
    exec_release(exec, mark);
}

void cosmos3_predict(Exec *exec, Cosmos3Transformer *t, Tensor latents, Tensor time, const Branch *branches, int count)
{
    const DecoderShape *shape = &t->config->layer;
    int64_t tokens = branches[0].rope.cos.shape[0];
    guint64 mark = exec_mark(exec);
    Tensor x = exec_activations(exec, SHAPE(count, tokens, shape->width));
    embed_latents(exec, t, latents, time, tensor_at(x, 0));
    for (int b = 1; b < count; b++)
        exec_copy(exec, tensor_at(x, b), tensor_at(x, 0));

    Segment own = decoder_new_segment(exec, shape, tokens);
    for (int i = 0; i < t->config->layers && exec_ok(exec); i++) {
        DecoderLayer *layer = &t->layers[i].video;
        exec_use_weights(exec, &layer->group);
        for (int b = 0; b < count; b++) {
            decoder_project(exec, shape, layer, tensor_at(x, b), own);
            decoder_rotate(exec, shape, layer->key_norm, branches[b].rope, own.keys, own.keys);
            decoder_update(exec, shape, layer, tensor_at(x, b), branches[b].rope, text_of_layer(&branches[b], i), own,
                           FALSE);
        }
        exec_leave_weights(exec, &layer->group, WEIGHTS_NEEDED_AGAIN);
    }
    for (int b = 0; b < count; b++)
        read_velocity(exec, t, tensor_at(x, b), branches[b].velocity);
    exec_release(exec, mark);
}
