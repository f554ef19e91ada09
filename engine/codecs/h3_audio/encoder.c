/* The convolutions take the sound in pieces, with margins that absorb the error from the cut ends. A causal attention
 * layer then narrows all the tokens of a channel to the latents. */
#include "codecs/h3_audio/vae.h"
#include "runtime/layers.h"

enum { UNITS = 3, TAPS = 7, LAST_TAPS = 3, PIECE_TOKENS = 128 };

#define EPSILON 1e-5f

/* The first has only its convolution, and the last has no units. */
typedef struct {
    SoundUnit units[UNITS];
    Snake snake;
    SoundConv conv;
    int stride;
    WeightGroup group;
} Stage;

typedef struct {
    Affine attention_norm, skip_norm, mlp_norms[2];
    Weight qkv, out, skip, gate, up, down, mean;
    Vector qkv_biases[3];
    WeightGroup group;
} Head;

struct H3AudioEncoder {
    Stage stages[H3_MAX_SOUND_LEVELS + 2];
    int count, margin; /* in tokens */
    Head head;
};

/* Returns the reach of its units. */
static int bind_level(Binder *binder, Stage *stage, int index, int width)
{
    static const int dilations[UNITS] = {1, 3, 9};
    int reach = 0;
    for (int i = 0; i < UNITS; i++) {
        SoundUnit *unit = &stage->units[i];
        binder_scope(binder, "encoder.block.%d.block.%d.block.", index, i);
        binder->group = &unit->group;
        unit->dilation = dilations[i];
        bind_vector(binder, &unit->snake1.alpha, "0.alpha", width);
        sound_conv_bind(binder, &unit->conv1, "1", width, width, TAPS, TRUE);
        bind_vector(binder, &unit->snake2.alpha, "2.alpha", width);
        sound_conv_bind(binder, &unit->conv2, "3", width, width, 1, TRUE);
        reach += sound_unit_reach(unit);
    }
    binder_scope(binder, "encoder.block.%d.block.", index);
    binder->group = &stage->group;
    bind_vector(binder, &stage->snake.alpha, "3.alpha", width);
    sound_conv_bind(binder, &stage->conv, "4", 2 * width, width, 2 * stage->stride, TRUE);
    return reach;
}

static void bind_head(Binder *binder, Head *head, int64_t width, int64_t channels)
{
    static const char *const biases[] = {"attn.q_bias", "attn.zero_k_bias", "attn.v_bias"};
    binder_scope(binder, "%s", "");
    binder_skip(binder, "logs_proj.");
    binder->group = &head->group;
    bind_conv(binder, &head->mean, "mean_proj", SHAPE(channels, channels, 1));
    binder_scope(binder, "pre_block.");
    bind_affine(binder, &head->attention_norm, "norm1", width);
    bind_linear(binder, &head->qkv, "attn.qkv", 3 * width, width, FALSE);
    for (int i = 0; i < 3; i++)
        bind_vector(binder, &head->qkv_biases[i], biases[i], width);
    bind_linear(binder, &head->out, "attn.proj", channels, channels, TRUE);
    bind_affine(binder, &head->skip_norm, "norm3", width);
    bind_linear(binder, &head->skip, "proj", channels, width, TRUE);
    bind_affine(binder, &head->mlp_norms[0], "norm2", channels);
    bind_affine(binder, &head->mlp_norms[1], "mlp.norm", channels);
    bind_linear(binder, &head->gate, "mlp.w0", 2 * channels, channels, TRUE);
    bind_linear(binder, &head->up, "mlp.w1", 2 * channels, channels, TRUE);
    bind_linear(binder, &head->down, "mlp.w2", channels, 2 * channels, TRUE);
}

H3AudioEncoder *h3_audio_encoder_new(Binder *binder, const H3AudioConfig *config)
{
    H3AudioEncoder *encoder = g_try_new0(H3AudioEncoder, 1);
    if (!encoder)
        return NULL;
    int levels = config->encoder_strides.count, channels = config->statistics.channels;
    Stage *first = &encoder->stages[0], *last = &encoder->stages[levels + 1];
    encoder->count = levels + 2;
    first->stride = last->stride = 1;
    binder_scope(binder, "%s", "");
    int width = binder_likely_size(binder, "encoder.block.0.bias", 0, H3_MAX_SOUND_WIDTH), reach = TAPS / 2;
    /* Rounded up, so that binding refuses heads that cannot be pooled evenly. */
    int features = (int)round_up(binder_likely_size(binder, "pre_block.norm1.bias", 0, H3_MAX_SOUND_WIDTH),
                                 (int64_t)config->heads * channels);
    binder->group = &first->group;
    sound_conv_bind(binder, &first->conv, "encoder.block.0", width, 1, TAPS, TRUE);
    for (int level = 1; level <= levels; level++, width *= 2) {
        Stage *stage = &encoder->stages[level];
        stage->stride = config->encoder_strides.values[level - 1];
        reach = (int)divide_up(reach + bind_level(binder, stage, level, width), stage->stride) + 1;
    }
    encoder->margin = reach + LAST_TAPS / 2;
    binder->group = &last->group;
    binder_scope(binder, "encoder.block.%d.", levels + 1);
    bind_vector(binder, &last->snake.alpha, "alpha", width);
    binder_scope(binder, "encoder.block.%d", levels + 2);
    sound_conv_bind(binder, &last->conv, "", features, width, LAST_TAPS, TRUE);
    bind_head(binder, &encoder->head, features, channels);
    return encoder;
}

void h3_audio_encoder_free(H3AudioEncoder *encoder)
{
    for (Stage *stage = encoder->stages; stage < encoder->stages + encoder->count; stage++) {
        weight_group_clear(&stage->group);
        for (int i = 0; i < UNITS; i++)
            weight_group_clear(&stage->units[i].group);
    }
    weight_group_clear(&encoder->head.group);
    g_free(encoder);
}

typedef struct {
    const float *samples;
    int64_t count;
    int channel;
} Sound;

static Tensor load_tokens(Exec *exec, Sound sound, int64_t start, int64_t stop)
{
    Tensor x = signal_new(exec, (stop - start) * H3_SOUND_HOP, 1);
    float *out = exec_write(exec, x);
    if (out) {
        for (int64_t i = start * H3_SOUND_HOP; i < stop * H3_SOUND_HOP; i++)
            *out++ = i < sound.count ? sound.samples[i * H3_SOUND_CHANNELS + sound.channel] : 0;
        exec_write_done(exec, x);
    }
    return x;
}

static Tensor run_stage(Exec *exec, Stage *stage, Tensor x)
{
    Tensor out = signal_new(exec, x.shape[0] / stage->stride, stage->conv.weight.rows);
    for (int i = 0; stage->stride > 1 && i < UNITS; i++)
        sound_unit(exec, &stage->units[i], x, WEIGHTS_NEEDED_AGAIN);
    exec_use_weights(exec, &stage->group);
    if (stage->snake.alpha.length)
        snake_apply(exec, &stage->snake, x, x);
    sound_conv(exec, &stage->conv, x, out);
    exec_leave_weights(exec, &stage->group, WEIGHTS_NEEDED_AGAIN);
    return out;
}

static void convolve(Exec *exec, H3AudioEncoder *encoder, Sound sound, Tensor features)
{
    int64_t tokens = features.shape[0], pieces = divide_up(tokens, PIECE_TOKENS);
    for (int64_t i = 0; i < pieces && exec_ok(exec); i++) {
        guint64 mark = exec_mark(exec);
        int64_t first = tokens * i / pieces, count = tokens * (i + 1) / pieces - first;
        int64_t start = MAX(first - encoder->margin, 0);
        Tensor x = load_tokens(exec, sound, start, MIN(first + count + encoder->margin, tokens));
        for (int stage = 0; stage < encoder->count; stage++)
            x = run_stage(exec, &encoder->stages[stage], x);
        exec_copy(exec, tensor_slice(features, 0, first, count), tensor_slice(x, 0, first - start, count));
        exec_release(exec, mark);
    }
}

/* out[rows, width] = the mean of in[rows, count, width] */
static void average(Exec *exec, Tensor in, Tensor out)
{
    Tensor slices = tensor_move_axis_last(tensor_move_axis_last(in, 0), 1);
    float share = 1 / (float)slices.shape[0];
    for (int64_t i = 0; i < slices.shape[0]; i++)
        RUN(exec, combine, out, {{share, tensor_at(slices, i)}, {1, i ? out : (Tensor){0}}});
}

/* Returns the mean over the heads, and over neighbours within a head. */
static Tensor attend(Exec *exec, const Head *head, int heads, Tensor x)
{
    int64_t tokens = x.shape[0], width = x.shape[1], channels = head->out.rows;
    Tensor normed = layer_normalized(exec, &head->attention_norm, EPSILON, x),
           qkv = signal_new(exec, tokens, 3 * width), parts[3];
    Tensor bias = signal_new(exec, 1, 3 * width);
    for (int i = 0; i < 3; i++) {
        RUN(exec, vector, head->qkv_biases[i], tensor_slice(bias, 1, i * width, width));
        parts[i] = tensor_split(tensor_slice(qkv, 1, i * width, width), heads);
    }
    RUN(exec, linear, normed, .projections = {{&head->qkv, .out = qkv}});
    RUN(exec, norm, qkv, qkv, .shift.table = bias);
    RUN(exec, attention, parts[0], tensor_split(normed, heads), {{parts[1], parts[2]}}, .causal = true);
    Tensor mean = signal_new(exec, tokens, width / heads), pooled = signal_new(exec, tokens, channels);
    average(exec, tensor_split(normed, heads), mean);
    average(exec, tensor_move_axis_last(tensor_split(mean, channels), 1), pooled);
    return pooled;
}

static void narrow(Exec *exec, Head *head, int heads, Tensor features, Tensor out)
{
    int64_t tokens = out.shape[0], channels = out.shape[1];
    Tensor x = signal_new(exec, tokens, channels);
    Tensor gate = signal_new(exec, tokens, 2 * channels), up = signal_new(exec, tokens, 2 * channels);
    exec_use_weights(exec, &head->group);
    Tensor attended = attend(exec, head, heads, features);
    RUN(exec, linear, layer_normalized(exec, &head->skip_norm, EPSILON, features),
        .projections = {{&head->skip, .out = x}});
    RUN(exec, linear, attended, .projections = {{&head->out, x, .residual = x}});
    Tensor normed =
        layer_normalized(exec, &head->mlp_norms[1], EPSILON, layer_normalized(exec, &head->mlp_norms[0], EPSILON, x));
    RUN(exec, linear, normed, .projections = {{&head->gate, .out = gate}, {&head->up, .out = up}});
    RUN(exec, activate, gate, up, gate, ACTIVATION_GELU_TANH);
    RUN(exec, linear, gate, .projections = {{&head->down, x, .residual = x}});
    RUN(exec, linear, x, .projections = {{&head->mean, .out = out}});
    exec_leave_weights(exec, &head->group, WEIGHTS_NEEDED_AGAIN);
}

void h3_audio_encode(Exec *exec, H3AudioVae *vae, const float *samples, int64_t count, Tensor latents)
{
    for (int c = 0; c < H3_SOUND_CHANNELS; c++) {
        guint64 mark = exec_mark(exec);
        Head *head = &vae->encoder->head;
        Tensor features = signal_new(exec, latents.shape[1], head->qkv.columns), out = tensor_at(latents, c);
        convolve(exec, vae->encoder, (Sound){samples, count, c}, features);
        narrow(exec, head, vae->config.heads, features, out);
        statistics_normalize(exec, &vae->config.statistics, out, out);
        exec_release(exec, mark);
    }
    exec_require_finite(exec, latents, "The sound encoder");
}
