#include "models/cosmos3/transformer.h"

#include "lora/lora.h"
#include "runtime/error.h"
#include "runtime/layers.h"
#include "text/embedding.h"

enum { TIME_FEATURES = 256 };

typedef struct {
    DecoderLayer text, video;
    Vector shared_key_norm;
} Layer;

/* What each token of a modality has added to it. */
typedef struct {
    Vector vector;
    WeightGroup group;
} Offset;

struct Cosmos3Transformer {
    const Cosmos3Config *config;
    Table embedding;
    Weight time_in, time_out, patch_in, patch_out;
    Vector norm_out;
    WeightGroup time_group, in_group, out_group;
    Weight sound_in, sound_out;
    Table action_in, action_bias; /* a row for each domain */
    Offset sound_offset, action_offset;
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

static void bind_offset(Binder *binder, Offset *offset, const char *name, int64_t width, const char *use)
{
    /* Some converters drop a head and leave the config as it was. */
    if (!binder->error && !binder_find(binder, name, ""))
        fail(&binder->error, NVFP4_ERROR_BAD_SETTING,
             "This checkpoint cannot be used with %s, as its tensor %s was left out. Use a complete one.", use, name);
    binder->group = &offset->group;
    bind_vector(binder, &offset->vector, name, width);
}

static void bind_heads(Binder *binder, Cosmos3Transformer *t, Heads heads)
{
    const Cosmos3Config *config = t->config;
    int64_t width = config->layer.width;
    if (heads & HEAD_SOUND) {
        bind_offset(binder, &t->sound_offset, "audio_modality_embed", width, "sound");
        binder->group = &t->in_group;
        bind_linear(binder, &t->sound_in, "audio_proj_in", width, config->sound_channels, TRUE);
        binder->group = &t->out_group;
        bind_linear(binder, &t->sound_out, "audio_proj_out", config->sound_channels, width, TRUE);
    }
    if (heads & HEAD_ACTIONS) {
        bind_offset(binder, &t->action_offset, "action_modality_embed", width, "actions");
        bind_table(binder, &t->action_in, "action_proj_in.fc", config->action_domains, config->action_width * width);
        bind_table(binder, &t->action_bias, "action_proj_in.bias", config->action_domains, width);
    }
}

Cosmos3Transformer *cosmos3_transformer_new(const Cosmos3Config *config, const Checkpoint *checkpoint,
                                            const LayoutOverrides *layout, const Nvfp4Request *request, Heads heads,
                                            GError **error)
{
    /* The language model's head has no part in video, and the others only in some clips. */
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
    bind_heads(&binder, t, heads);
    for (int i = 0; i < config->layers; i++)
        bind_layer(&binder, config, &t->layers[i], i);
    lora_attach(&binder, request, &(LoraNaming){0});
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
    weight_group_clear(&t->sound_offset.group);
    weight_group_clear(&t->action_offset.group);
    g_free(t);
}

static Segment text_of_layer(const Prompt *prompt, int64_t layer)
{
    return (Segment){tensor_at(prompt->text, 2 * layer), tensor_at(prompt->text, 2 * layer + 1)};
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
        decoder_update(exec, shape, &layer->text, x, rope, (Segment){0}, own, (AttentionStyle){.causal = true});
    exec_release(exec, mark);
}

void cosmos3_encode_text(Exec *exec, Cosmos3Transformer *t, Prompt *prompts, int count)
{
    const Cosmos3Config *config = t->config;
    for (Prompt *prompt = prompts; prompt < prompts + count; prompt++)
        prompt->text = exec_activations(exec, SHAPE(2 * (int64_t)config->layers, prompt->ids->len,
                                                    config->layer.key_heads, config->layer.head_width));

    guint64 mark = exec_mark(exec);
    Tensor x[MAX_PROMPTS]; /* [tokens, width] */
    Rope rope[MAX_PROMPTS];
    for (int p = 0; p < count; p++) {
        x[p] = exec_activations(exec, SHAPE(prompts[p].ids->len, config->layer.width));
        rope[p] = rope_new(exec, &config->rope, prompts[p].ids->len, NULL, NULL);
        embed_tokens(exec, &t->embedding, prompts[p].ids, x[p]);
    }
    for (int i = 0; i < config->layers && exec_ok(exec); i++) {
        exec_use_weights(exec, &t->layers[i].text.group);
        for (int p = 0; p < count; p++)
            run_text_layer(exec, t, i, x[p], rope[p], text_of_layer(&prompts[p], i));
        exec_leave_weights(exec, &t->layers[i].text.group, WEIGHTS_FINISHED);
        exec_progress(exec, i + 1);
    }
    exec_release(exec, mark);
}

void cosmos3_begin_branch(Exec *exec, const Sequence *sequence, Branch *branch)
{
    branch->velocity = exec_tensor(exec, TYPE_F32, sequence->latents.rank, sequence->latents.shape);
    if (sequence->sound_count)
        branch->sound_velocity = exec_tensor(exec, TYPE_F32, sequence->sound.rank, sequence->sound.shape);
}

Tensor cosmos3_embed_timesteps(Exec *exec, Cosmos3Transformer *t, const float *timesteps, int count)
{
    Tensor out = exec_tensor(exec, TYPE_F32, SHAPE(count, t->config->layer.width));
    guint64 mark = exec_mark(exec);
    Tensor waves = exec_tensor(exec, TYPE_F32, SHAPE(count, TIME_FEATURES));
    float *values = exec_write(exec, waves);
    if (values) {
        for (int step = 0; step < count; step++, values += TIME_FEATURES)
            write_time_waves(values, TIME_FEATURES, timesteps[step] * t->config->timestep_scale);
        exec_write_done(exec, waves);
    }
    exec_use_weights(exec, &t->time_group);
    run_small_mlp(exec, &t->time_in, ACTIVATION_SILU, &t->time_out, waves, out);
    exec_leave_weights(exec, &t->time_group, WEIGHTS_FINISHED);
    exec_release(exec, mark);
    return out;
}

static Tensor embed_offset(Exec *exec, Offset *offset)
{
    Tensor out = exec_tensor(exec, TYPE_F32, SHAPE(1, offset->vector.length));
    exec_use_weights(exec, &offset->group);
    RUN(exec, vector, offset->vector, out);
    exec_leave_weights(exec, &offset->group, WEIGHTS_FINISHED);
    return out;
}

Tensor cosmos3_embed_sound_offset(Exec *exec, Cosmos3Transformer *t)
{
    return embed_offset(exec, &t->sound_offset);
}

static Tensor repeat_row(Tensor row, int64_t count)
{
    return tensor_every(row, 0, 0, 0, count);
}

Tensor cosmos3_embed_actions(Exec *exec, Cosmos3Transformer *t, int domain, Tensor actions)
{
    int64_t width = t->config->layer.width, inputs = actions.shape[1];
    Tensor out = exec_tensor(exec, TYPE_F32, SHAPE(actions.shape[0], width));
    guint64 mark = exec_mark(exec);
    g_autoptr(GArray) row = g_array_append_vals(g_array_new(FALSE, FALSE, sizeof domain), &domain, 1);
    Tensor stored = exec_tensor(exec, TYPE_F32, SHAPE(1, inputs * width)); /* as [inputs, width] */
    Tensor matrix = exec_tensor(exec, TYPE_F32, SHAPE(width, inputs));
    Tensor bias = exec_tensor(exec, TYPE_F32, SHAPE(1, width)), offset = embed_offset(exec, &t->action_offset);
    embed_tokens(exec, &t->action_in, row, stored);
    embed_tokens(exec, &t->action_bias, row, bias);
    exec_copy(exec, matrix, tensor_move_axis_last(tensor_reshape(stored, SHAPE(inputs, width)), 0));
    RUN(exec, combine, bias, {{1, bias}, {1, offset}});
    Weight weight = {.data = (const void *)matrix.address, .encoding = ENCODING_F32, .rows = width, .columns = inputs};
    RUN(exec, linear, actions, .projections = {{&weight, out, .residual = repeat_row(bias, out.shape[0])}});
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

/* `time` is no tensor for clean latents. */
static void embed_latents(Exec *exec, const Cosmos3Transformer *t, Tensor latents, Tensor time, Tensor x)
{
    if (!x.shape[0])
        return;
    guint64 mark = exec_mark(exec);
    Tensor patches = exec_activations(exec, SHAPE(x.shape[0], patch_width(t->config)));
    RUN(exec, combine, .out = patches);
    move_patches(exec, t->config->patch, latents, patches, INTO_PATCHES);
    RUN(exec, linear, patches,
        .projections = {{&t->patch_in, x, .residual = time.rank ? repeat_row(time, x.shape[0]) : time}});
    exec_release(exec, mark);
}

static void embed_sound(Exec *exec, const Cosmos3Transformer *t, const Sequence *sequence, Tensor time, Tensor x)
{
    guint64 mark = exec_mark(exec);
    Tensor in = exec_activations(exec, SHAPE(x.shape[0], t->config->sound_channels));
    Tensor added = exec_tensor(exec, TYPE_F32, time.rank, time.shape);
    exec_copy(exec, in, as_rows(sequence->sound));
    RUN(exec, combine, added, {{1, time}, {1, sequence->sound_offset}});
    RUN(exec, linear, in, .projections = {{&t->sound_in, x, .residual = repeat_row(added, x.shape[0])}});
    exec_release(exec, mark);
}

/* Takes `count` rows off the front. */
static Tensor next_rows(Tensor *rest, int64_t count)
{
    Tensor rows = tensor_slice(*rest, 0, 0, count);
    *rest = tensor_slice(*rest, 0, count, rest->shape[0] - count);
    return rows;
}

static Tensor last_rows(Tensor tensor, int64_t count)
{
    return tensor_slice(tensor, 0, tensor.shape[0] - count, count);
}

static void embed_sequence(Exec *exec, Cosmos3Transformer *t, const Sequence *sequence, Tensor time, Tensor x)
{
    int64_t tokens = cosmos3_video_tokens(t->config, &sequence->video), frames = sequence->video.frames;
    int64_t clean_tokens = tokens / frames * sequence->clean_frames;
    exec_use_weights(exec, &t->in_group);
    for (int c = 0; c < sequence->control_count; c++)
        embed_latents(exec, t, sequence->controls[c], (Tensor){0}, next_rows(&x, tokens));
    Tensor noisy = sequence->latents, clean = next_rows(&noisy, sequence->clean_frames);
    embed_latents(exec, t, clean, (Tensor){0}, next_rows(&x, clean_tokens));
    embed_latents(exec, t, noisy, time, next_rows(&x, tokens - clean_tokens));
    if (sequence->sound_count)
        embed_sound(exec, t, sequence, time, next_rows(&x, sequence->sound_count));
    if (sequence->action_count)
        exec_copy(exec, x, sequence->actions);
    exec_leave_weights(exec, &t->in_group, WEIGHTS_NEEDED_AGAIN);
}

static Tensor project_out(Exec *exec, const Cosmos3Transformer *t, const Weight *weight, Tensor x)
{
    Tensor out = exec_activations(exec, SHAPE(x.shape[0], weight->rows));
    RUN(exec, norm, x, x, t->norm_out, .epsilon = t->config->layer.epsilon);
    RUN(exec, linear, x, .projections = {{weight, .out = out}});
    return out;
}

/* x has the denoised tokens alone. */
static void read_velocities(Exec *exec, Cosmos3Transformer *t, const Sequence *sequence, Tensor x, const Branch *branch)
{
    int64_t tokens = cosmos3_video_tokens(t->config, &sequence->video);
    guint64 mark = exec_mark(exec);
    exec_use_weights(exec, &t->out_group);
    move_patches(exec, t->config->patch, branch->velocity, project_out(exec, t, &t->patch_out, next_rows(&x, tokens)),
                 OUT_OF_PATCHES);
    if (sequence->sound_count)
        exec_copy(exec, as_rows(branch->sound_velocity),
                  project_out(exec, t, &t->sound_out, next_rows(&x, sequence->sound_count)));
    exec_leave_weights(exec, &t->out_group, WEIGHTS_NEEDED_AGAIN);
    exec_release(exec, mark);
}

/* `room` has space for the keys and values of the longest branch. */
static void run_video_layer(Exec *exec, const Cosmos3Transformer *t, int index, const Prompt *prompt, Tensor x,
                            Segment room, AttentionStyle style)
{
    const DecoderShape *shape = &t->config->layer;
    const DecoderLayer *layer = &t->layers[index].video;
    int64_t rows = x.shape[0];
    Rope rope = {last_rows(prompt->rope.cos, rows), last_rows(prompt->rope.sin, rows)};
    Segment own = {tensor_slice(room.keys, 0, 0, rows), tensor_slice(room.values, 0, 0, rows)};
    decoder_project(exec, shape, layer, x, own);
    decoder_rotate(exec, shape, layer->key_norm, rope, own.keys, own.keys);
    decoder_update(exec, shape, layer, x, rope, text_of_layer(prompt, index), own, style);
}

void cosmos3_predict(Exec *exec, Cosmos3Transformer *t, Steps *steps, const Sequence *sequence, Tensor time,
                     const Branch *branches, int count)
{
    const Cosmos3Config *config = t->config;
    int64_t tokens = cosmos3_token_count(config, sequence);
    guint64 mark = exec_mark(exec);
    Tensor x[MAX_BRANCHES] = {0}, denoised[MAX_BRANCHES] = {0};
    for (int b = 0; b < count; b++) {
        if (branches[b].negative && steps->mode.unguided)
            continue;
        TokenGrid grid = cosmos3_token_grid(config, sequence, branches[b].dropped_controls);
        x[b] = exec_activations(exec, SHAPE(grid.tokens, config->layer.width));
        denoised[b] = tensor_slice(x[b], 0, grid.first, cosmos3_denoised_tokens(config, sequence));
    }
    embed_sequence(exec, t, sequence, time, x[0]);
    for (int b = 1; b < count; b++)
        if (x[b].rank)
            exec_copy(exec, x[b], last_rows(x[0], x[b].shape[0]));

    Segment room = decoder_new_segment(exec, &config->layer, tokens);
    for (Blocks blocks = blocks_begin(exec, steps, config->layers, denoised, count); blocks_next(exec, &blocks);) {
        int i = blocks.index;
        exec_use_weights(exec, &t->layers[i].video.group);
        for (int b = 0; b < count; b++)
            if (blocks.runs[b])
                run_video_layer(exec, t, i, branches[b].prompt, x[b], room, blocks_attention(&blocks, b));
        exec_leave_weights(exec, &t->layers[i].video.group, WEIGHTS_NEEDED_AGAIN);
    }
    for (int b = 0; b < count; b++)
        if (x[b].rank)
            read_velocities(exec, t, sequence, denoised[b], &branches[b]);
    exec_release(exec, mark);
}
