/* Pictures go in one by one. Where a level halves the frames, the first of each pair stops there. */

#include "codecs/wan/layers.h"

typedef struct {
    WanBlock blocks[WAN_MAX_BLOCKS];
    WanConv downsample, time_conv;
    WeightGroup downsample_group;
    gboolean halves_space, halves_time;
    int width;
    Tensor shortcut; /* [height, width, channels] of the level's output, F32 */
    int64_t frames_seen;
} Level;

struct WanEncoder {
    const WanConfig *config;
    WanConv conv_in, conv_out, quantize;
    Vector norm_out;
    WeightGroup head_group, tail_group;
    Level levels[WAN_MAX_LEVELS]; /* from the finest to the coarsest */
    WanMiddle middle;

    guint64 mark;
    Tensor latents, draws;
    int64_t finished;
};

static int block_count(const WanConfig *config)
{
    return config->blocks - 1;
}

static void bind_level(Binder *binder, WanEncoder *encoder, int index, int inputs)
{
    const WanConfig *config = encoder->config;
    const WanNames *names = wan_names(config);
    Level *level = &encoder->levels[index];
    int blocks = block_count(config), first = index * (blocks + 1); /* the 2.1 form has one flat list */
    level->width = config->encoder_widths[index + 1];
    level->halves_space = index < config->levels - 1;
    level->halves_time = level->halves_space && config->doubles_time[config->levels - 2 - index];
    for (int i = 0; i < blocks; i++) {
        if (config->level_shortcuts)
            binder_scope(binder, "encoder.down_blocks.%d.resnets.%d.", index, i);
        else
            binder_scope(binder, "encoder.%s.%d.", names->down_blocks, first + i);
        wan_block_bind(binder, names, &level->blocks[i], level->width, i ? level->width : inputs);
    }
    if (config->level_shortcuts)
        binder_scope(binder, "encoder.down_blocks.%d.downsampler.", index);
    else
        binder_scope(binder, "encoder.%s.%d.", names->down_blocks, first + blocks);
    binder->group = &level->downsample_group;
    if (level->halves_space)
        wan_conv_bind(binder, &level->downsample, "resample.1", level->width, level->width, 0, 3);
    if (level->halves_time)
        wan_conv_bind(binder, &level->time_conv, "time_conv", level->width, level->width, 3, 1);
}

WanEncoder *wan_encoder_new(const WanConfig *config, const Checkpoint *checkpoint, GError **error)
{
    WanEncoder *encoder = g_new0(WanEncoder, 1);
    encoder->config = config;
    int moments = 2 * config->latent_channels, width = config->encoder_widths[config->levels];
    const WanNames *names = wan_names(config);
    Binder binder = binder_start(checkpoint);
    binder_skip(&binder, "decoder.");
    binder_skip(&binder, names->unquantize);
    binder.group = &encoder->tail_group;
    wan_conv_bind(&binder, &encoder->quantize, names->quantize, moments, moments, 1, 1);
    binder_scope(&binder, "encoder.");
    bind_vector(&binder, &encoder->norm_out, names->norm_out, width);
    wan_conv_bind(&binder, &encoder->conv_out, names->out, moments, width, 3, 3);
    binder.group = &encoder->head_group;
    wan_conv_bind(&binder, &encoder->conv_in, names->in, config->encoder_widths[0], 3 * config->patch * config->patch,
                  3, 3);
    for (int level = 0; level < config->levels; level++)
        bind_level(&binder, encoder, level, config->encoder_widths[level]);
    wan_middle_bind(&binder, names, &encoder->middle, "encoder", width);
    if (!binder_finish(&binder, error))
        g_clear_pointer(&encoder, wan_encoder_free);
    return encoder;
}

void wan_encoder_free(WanEncoder *encoder)
{
    for (Level *level = encoder->levels; level < encoder->levels + WAN_MAX_LEVELS; level++) {
        for (int i = 0; i < WAN_MAX_BLOCKS; i++)
            weight_group_clear(&level->blocks[i].group);
        weight_group_clear(&level->downsample_group);
    }
    wan_middle_clear(&encoder->middle);
    weight_group_clear(&encoder->head_group);
    weight_group_clear(&encoder->tail_group);
    g_free(encoder);
}

void wan_encoder_begin(Exec *exec, WanEncoder *encoder, int64_t height, int64_t width, Tensor latents)
{
    const WanConfig *config = encoder->config;
    encoder->mark = exec_mark(exec);
    encoder->latents = latents;
    encoder->draws = (Tensor){0};
    encoder->finished = 0;

    WanStream stream = {height / config->patch, width / config->patch, .several = latents.shape[0] > 1};
    wan_conv_begin(exec, &encoder->conv_in, stream);
    for (Level *level = encoder->levels; level < encoder->levels + config->levels; level++) {
        level->frames_seen = 0;
        for (int i = 0; i < block_count(config); i++)
            wan_block_begin(exec, &level->blocks[i], stream);
        stream.height >>= level->halves_space;
        stream.width >>= level->halves_space;
        if (level->halves_time)
            wan_conv_begin(exec, &level->time_conv, stream);
        if (config->level_shortcuts)
            level->shortcut = exec_tensor(exec, TYPE_F32, SHAPE(stream.height, stream.width, level->width));
    }
    wan_middle_begin(exec, &encoder->middle, stream);
    wan_conv_begin(exec, &encoder->conv_out, stream);
}

void wan_encoder_sample(WanEncoder *encoder, Tensor draws)
{
    encoder->draws = draws;
}

/* The 2.2 shortcut: reads its input as [channels, frames, side, side], and averages runs of that. This adds one of
 * those frames. Channels that are a period apart on one side are so on the other, which makes strided sums of it. */
static void gather_channels(Exec *exec, Tensor in, Tensor out, int frames, int frame)
{
    int side = (int)(in.shape[0] / out.shape[0]);
    int64_t inputs = in.shape[2], outputs = out.shape[2], area = (int64_t)side * side;
    int64_t run = inputs * frames * area / outputs, periods = wan_common_divisor(inputs, outputs);
    for (int64_t first = 0; first < inputs / periods; first++)
        for (int i = 0; i < area; i++) {
            Tensor sum = tensor_every(out, 2, ((first * frames + frame) * area + i) / run, outputs / periods, periods);
            Tensor part = tensor_every(wan_phase(in, side, i / side, i % side), 2, first, inputs / periods, periods);
            RUN(exec, combine, sum, {{1, sum}, {1 / (float)run, part}});
        }
}

static Tensor downsample(Exec *exec, Level *level, Tensor x, gboolean completes)
{
    Tensor smaller = exec_activations(exec, SHAPE(1, x.shape[1] / 2, x.shape[2] / 2, x.shape[3]));
    Tensor merged = level->halves_time ? wan_new_frame(exec, smaller, x.shape[3]) : smaller;
    exec_use_weights(exec, &level->downsample_group);
    wan_conv(exec, &level->downsample, x, smaller, (Tensor){0});
    gboolean merges = level->halves_time && completes && level->frames_seen > 0;
    if (merges)
        wan_conv(exec, &level->time_conv, smaller, merged, (Tensor){0});
    else
        wan_conv_remember(exec, &level->time_conv, smaller);
    exec_leave_weights(exec, &level->downsample_group, WEIGHTS_NEEDED_AGAIN);
    return merges ? merged : smaller;
}

/* Returns no tensor for the first frame of a pair. The very first frame stands for the later of a pair. */
static Tensor run_level(Exec *exec, const WanConfig *config, Level *level, Tensor x)
{
    int frames = level->halves_time ? 2 : 1, frame = (int)((level->frames_seen + 1) % frames);
    gboolean completes = frame == frames - 1;
    if (config->level_shortcuts) {
        if (frame == 0 || level->frames_seen == 0)
            RUN(exec, combine, .out = level->shortcut);
        gather_channels(exec, tensor_at(x, 0), level->shortcut, frames, frame);
    }
    for (int i = 0; i < block_count(config); i++)
        x = wan_block(exec, &level->blocks[i], x);
    if (level->halves_space)
        x = downsample(exec, level, x, completes);
    if (config->level_shortcuts && completes)
        RUN(exec, combine, tensor_at(x, 0), {{1, tensor_at(x, 0)}, {1, level->shortcut}});
    level->frames_seen++;
    return completes ? x : (Tensor){0};
}

static void add_spread(Exec *exec, Tensor latent, Tensor log_variances, Tensor draws)
{
    Tensor spread = exec_tensor(exec, TYPE_F32, latent.rank, latent.shape);
    exec_copy(exec, spread, log_variances);
    log_variances_to_deviations(exec, spread, -30, 20);
    RUN(exec, activate, .in = as_rows(spread), .factor = as_rows(draws), .out = as_rows(spread));
    RUN(exec, combine, latent, {{1, latent}, {1, spread}});
}

static void finish_latent(Exec *exec, WanEncoder *encoder, Tensor x)
{
    int64_t channels = encoder->config->latent_channels;
    wan_middle(exec, &encoder->middle, x);
    Tensor hidden = wan_new_frame(exec, x, 2 * channels), moments = wan_new_frame(exec, x, 2 * channels);
    exec_use_weights(exec, &encoder->tail_group);
    wan_norm(exec, encoder->norm_out, ACTIVATION_SILU, x, x);
    wan_conv(exec, &encoder->conv_out, x, hidden, (Tensor){0});
    wan_conv(exec, &encoder->quantize, hidden, moments, (Tensor){0});
    exec_leave_weights(exec, &encoder->tail_group, WEIGHTS_NEEDED_AGAIN);

    Tensor latent = tensor_slice(encoder->latents, 0, encoder->finished, 1);
    Tensor means = tensor_slice(tensor_slice(moments, 1, 0, latent.shape[1]), 2, 0, latent.shape[2]);
    exec_copy(exec, latent, tensor_slice(means, 3, 0, channels));
    if (encoder->draws.rank)
        add_spread(exec, latent, tensor_slice(means, 3, channels, channels),
                   tensor_slice(encoder->draws, 0, encoder->finished, 1));
    encoder->finished++;
    statistics_normalize(exec, &encoder->config->statistics, as_rows(latent), as_rows(latent));
    exec_require_finite(exec, latent, "The video encoder");
}

void wan_encoder_push(Exec *exec, WanEncoder *encoder, Tensor picture)
{
    const WanConfig *config = encoder->config;
    int patch = config->patch, area = patch * patch;
    guint64 mark = exec_mark(exec);
    Tensor patches =
        exec_activations(exec, SHAPE(1, picture.shape[0] / patch, picture.shape[1] / patch, 3 * (int64_t)area));
    for (int i = 0; i < area; i++) /* the channels of a patch are [colour, dx, dy] */
        exec_copy(exec, tensor_every(tensor_at(patches, 0), 2, i, area, 3),
                  wan_phase(picture, patch, i % patch, i / patch));
    Tensor x = wan_new_frame(exec, patches, config->encoder_widths[0]);
    exec_use_weights(exec, &encoder->head_group);
    wan_conv(exec, &encoder->conv_in, patches, x, (Tensor){0});
    exec_leave_weights(exec, &encoder->head_group, WEIGHTS_NEEDED_AGAIN);
    for (int level = 0; level < config->levels && x.rank; level++)
        x = run_level(exec, config, &encoder->levels[level], x);
    if (x.rank)
        finish_latent(exec, encoder, x);
    exec_release(exec, mark);
}

void wan_encoder_finish(Exec *exec, WanEncoder *encoder)
{
    exec_release(exec, encoder->mark);
}
