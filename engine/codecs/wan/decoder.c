/* Where a level doubles the frames, each of the two goes through all the finer levels before the other starts. So only
 * one frame of each size exists at a time, and pictures come out one by one. */
#include "codecs/wan/layers.h"

typedef struct {
    WanBlock blocks[WAN_MAX_BLOCKS];
    WanConv time_conv, upsample;
    WeightGroup time_group, upsample_group;
} Level;

struct WanDecoder {
    const WanConfig *config;
    WanConv unquantize, conv_in, conv_out;
    Vector norm_out;
    WeightGroup head_group, tail_group;
    WanMiddle middle;
    Level levels[WAN_MAX_LEVELS];

    int pictures, emitted;
    PictureFunc emit;
    void *emit_data;
};

/* Returns the width of what the level hands on. */
static int bind_level(Binder *binder, WanDecoder *decoder, int index, int inputs)
{
    const WanConfig *config = decoder->config;
    Level *level = &decoder->levels[index];
    int width = config->widths[index], outputs = config->level_shortcuts ? width : width / 2;
    int first = index * (config->blocks + 1); /* the original has one flat list */
    for (int i = 0; i < config->blocks; i++) {
        if (config->original_names)
            binder_scope(binder, "decoder.upsamples.%d.", first + i);
        else
            binder_scope(binder, "decoder.up_blocks.%d.resnets.%d.", index, i);
        wan_block_bind(binder, wan_names(config), &level->blocks[i], width, i ? width : inputs);
    }
    if (index == config->levels - 1)
        return width;
    if (config->original_names)
        binder_scope(binder, "decoder.upsamples.%d.", first + config->blocks);
    else
        binder_scope(binder, "decoder.up_blocks.%d.%s.", index, config->level_shortcuts ? "upsampler" : "upsamplers.0");
    binder->group = &level->time_group;
    if (config->doubles_time[index])
        wan_conv_bind(binder, &level->time_conv, "time_conv", 2 * width, width, 3, 1);
    binder->group = &level->upsample_group;
    wan_conv_bind(binder, &level->upsample, "resample.1", outputs, width, 0, 3);
    return outputs;
}

WanDecoder *wan_decoder_new(const WanConfig *config, const Checkpoint *checkpoint, GError **error)
{
    WanDecoder *decoder = g_new0(WanDecoder, 1);
    decoder->config = config;
    int channels = config->latent_channels, width = config->widths[0];
    const WanNames *names = wan_names(config);
    Binder binder = binder_start(checkpoint);
    binder_skip(&binder, "encoder.");
    binder_skip(&binder, names->quantize);
    binder.group = &decoder->head_group;
    wan_conv_bind(&binder, &decoder->unquantize, names->unquantize, channels, channels, 1, 1);
    binder_scope(&binder, "decoder.");
    wan_conv_bind(&binder, &decoder->conv_in, names->in, width, channels, 3, 3);
    wan_middle_bind(&binder, names, &decoder->middle, "decoder", width);
    for (int level = 0; level < config->levels; level++)
        width = bind_level(&binder, decoder, level, width);
    binder_scope(&binder, "decoder.");
    binder.group = &decoder->tail_group;
    bind_vector(&binder, &decoder->norm_out, names->norm_out, width);
    wan_conv_bind(&binder, &decoder->conv_out, names->out, 3 * config->patch * config->patch, width, 3, 3);
    if (!binder_finish(&binder, error))
        g_clear_pointer(&decoder, wan_decoder_free);
    return decoder;
}

void wan_decoder_free(WanDecoder *decoder)
{
    for (Level *level = decoder->levels; level < decoder->levels + WAN_MAX_LEVELS; level++) {
        for (int i = 0; i < WAN_MAX_BLOCKS; i++)
            weight_group_clear(&level->blocks[i].group);
        weight_group_clear(&level->time_group);
        weight_group_clear(&level->upsample_group);
    }
    wan_middle_clear(&decoder->middle);
    weight_group_clear(&decoder->head_group);
    weight_group_clear(&decoder->tail_group);
    g_free(decoder);
}

/* Makes room for what the causal convolutions remember. */
static void begin(Exec *exec, WanDecoder *decoder, int64_t height, int64_t width)
{
    const WanConfig *config = decoder->config;
    WanStream stream = {height, width, .several = decoder->pictures > 1};
    wan_conv_begin(exec, &decoder->conv_in, stream);
    wan_middle_begin(exec, &decoder->middle, stream);
    for (int level = 0; level < config->levels; level++) {
        stream = (WanStream){height << level, width << level, stream.several};
        for (int i = 0; i < config->blocks; i++)
            wan_block_begin(exec, &decoder->levels[level].blocks[i], stream);
        if (config->doubles_time[level])
            wan_conv_begin(exec, &decoder->levels[level].time_conv, stream);
    }
    wan_conv_begin(exec, &decoder->conv_out, stream);
}

static void emit_picture(Exec *exec, WanDecoder *decoder, Tensor x)
{
    int patch = decoder->config->patch;
    Tensor patches = wan_new_frame(exec, x, decoder->conv_out.weight.rows);
    exec_use_weights(exec, &decoder->tail_group);
    wan_norm(exec, decoder->norm_out, ACTIVATION_SILU, x, x);
    wan_conv(exec, &decoder->conv_out, x, patches, (Tensor){0});
    exec_leave_weights(exec, &decoder->tail_group, WEIGHTS_NEEDED_AGAIN);

    Tensor picture = exec_activations(exec, SHAPE(x.shape[1] * patch, x.shape[2] * patch, 3));
    for (int i = 0; i < patch * patch; i++) /* the channels of a patch are [colour, dx, dy] */
        exec_copy(exec, wan_phase(picture, patch, i % patch, i / patch),
                  tensor_every(tensor_at(patches, 0), 2, i, (int64_t)patch * patch, 3));
    decoder->emit(exec, decoder->emitted++, picture, decoder->emit_data);
}

/* The 2.2 shortcut: repeats each input channel, and reads the result as [outputs, frames, 2, 2]. This gives one of
 * those frames. Channels that are a period apart on one side are so on the other, which makes strided copies of it. */
static void spread_channels(Exec *exec, Tensor in, Tensor out, int frames, int frame)
{
    int64_t inputs = in.shape[2], outputs = out.shape[2], factor = 4 * (int64_t)frames;
    int64_t repeats = outputs * factor / inputs, periods = wan_common_divisor(inputs, outputs);
    for (int64_t first = 0; first < outputs / periods; first++)
        for (int i = 0; i < 4; i++)
            exec_copy(
                exec, tensor_every(wan_phase(out, 2, i / 2, i % 2), 2, first, outputs / periods, periods),
                tensor_every(in, 2, (first * factor + 4 * (int64_t)frame + i) / repeats, inputs / periods, periods));
}

static void run_level(Exec *exec, WanDecoder *decoder, int index, Tensor x)
{
    const WanConfig *config = decoder->config;
    Level *level = &decoder->levels[index];
    gboolean last = index == config->levels - 1;
    Tensor skipped = x;
    if (config->level_shortcuts && !last && x.shape[3] == config->widths[index]) {
        skipped = wan_new_frame(exec, x, x.shape[3]); /* the blocks will work in place */
        exec_copy(exec, tensor_at(skipped, 0), tensor_at(x, 0));
    }
    for (int i = 0; i < config->blocks; i++)
        x = wan_block(exec, &level->blocks[i], x);
    if (last) {
        emit_picture(exec, decoder, x);
        return;
    }

    /* The very first frame is not doubled, and stands for the later of a pair. */
    int frames = config->doubles_time[index] ? 2 : 1, first = decoder->emitted ? 0 : frames - 1;
    int64_t width = x.shape[3];
    if (frames - first == 2) {
        Tensor pair = wan_new_frame(exec, x, 2 * width);
        exec_use_weights(exec, &level->time_group);
        wan_conv(exec, &level->time_conv, x, pair, (Tensor){0});
        exec_leave_weights(exec, &level->time_group, WEIGHTS_NEEDED_AGAIN);
        x = pair;
    }
    for (int frame = first; frame < frames && decoder->emitted < decoder->pictures && exec_ok(exec); frame++) {
        guint64 mark = exec_mark(exec);
        Tensor finer = exec_activations(exec, SHAPE(1, 2 * x.shape[1], 2 * x.shape[2], level->upsample.weight.rows));
        if (config->level_shortcuts)
            spread_channels(exec, tensor_at(skipped, 0), tensor_at(finer, 0), frames, frame);
        exec_use_weights(exec, &level->upsample_group);
        wan_conv(exec, &level->upsample, tensor_slice(x, 3, (frame - first) * width, width), finer,
                 config->level_shortcuts ? finer : (Tensor){0});
        exec_leave_weights(exec, &level->upsample_group, WEIGHTS_NEEDED_AGAIN);
        run_level(exec, decoder, index + 1, finer);
        exec_release(exec, mark);
    }
}

static void decode_frame(Exec *exec, WanDecoder *decoder, Tensor latent)
{
    guint64 mark = exec_mark(exec);
    Tensor z = wan_new_frame(exec, latent, latent.shape[3]), mixed = wan_new_frame(exec, latent, latent.shape[3]);
    Tensor x = wan_new_frame(exec, latent, decoder->config->widths[0]);
    statistics_restore(exec, &decoder->config->statistics, as_rows(latent), as_rows(z));
    exec_use_weights(exec, &decoder->head_group);
    wan_conv(exec, &decoder->unquantize, z, mixed, (Tensor){0});
    wan_conv(exec, &decoder->conv_in, mixed, x, (Tensor){0});
    exec_leave_weights(exec, &decoder->head_group, WEIGHTS_NEEDED_AGAIN);

    wan_middle(exec, &decoder->middle, x);
    run_level(exec, decoder, 0, x);
    exec_release(exec, mark);
}

void wan_decode(Exec *exec, WanDecoder *decoder, Tensor latents, int pictures, PictureFunc emit, void *data)
{
    guint64 mark = exec_mark(exec);
    decoder->pictures = pictures;
    decoder->emitted = 0;
    decoder->emit = emit;
    decoder->emit_data = data;
    begin(exec, decoder, latents.shape[1], latents.shape[2]);
    for (int frame = 0; frame < wan_latent_frames(decoder->config, pictures) && exec_ok(exec); frame++)
        decode_frame(exec, decoder, tensor_slice(latents, 0, frame, 1));
    exec_release(exec, mark);
}
