/* Each stage cuts its input into pieces, and each piece goes through all the later stages before the next starts. So
 * memory does not grow with the sound, and the coarse stages, which hold most of the weights, run only once or twice.
 *
 * A piece comes with margins as wide as the later convolutions reach. They absorb the error from its cut ends. */
#include "codecs/oobleck/layers.h"
#include "codecs/oobleck/oobleck.h"

enum { UNITS = 3, TAPS = 7, PIECE_SAMPLES = 4096 /* of a stage's output, without the margins */ };

static const int dilations[UNITS] = {1, 3, 9};

typedef struct {
    Snake snake1, snake2;
    SoundConv conv1, conv2;
    WeightGroup group;
} Unit;

/* The first stage is only a convolution, and the last has a Snake before that. The levels between have it all. */
typedef struct {
    Snake snake;
    SoundConv conv;
    WeightGroup group;
    Unit units[UNITS];
    int outputs, stride;
    int margin; /* in samples of its input */
} Stage;

struct OobleckDecoder {
    Stage stages[OOBLECK_MAX_LEVELS + 2];
    int last;
    float *samples; /* [PIECE_SAMPLES, channels] */
    SamplesFunc emit;
    void *emit_data;
};

/* A part of a stage's whole input. */
typedef struct {
    Tensor signal;
    int64_t start;      /* where `signal` starts in the whole, */
    int64_t first, end; /* where it is without its margins, */
    int64_t total;      /* and the length of the whole */
} Piece;

static void bind_level(Binder *binder, Stage *stage, const OobleckConfig *config, int level)
{
    int inputs = config->widths[level], width = config->widths[level + 1];
    *stage = (Stage){.outputs = width, .stride = config->strides[level]};
    binder_scope(binder, "decoder.block.%d.", level);
    binder->group = &stage->group;
    snake_bind(binder, &stage->snake, "snake1", inputs);
    sound_upsampler_bind(binder, &stage->conv, "conv_t1", width, inputs, stage->stride);
    for (int i = 0; i < UNITS; i++) {
        Unit *unit = &stage->units[i];
        binder_scope(binder, "decoder.block.%d.res_unit%d.", level, i + 1);
        binder->group = &unit->group;
        snake_bind(binder, &unit->snake1, "snake1", width);
        sound_conv_bind(binder, &unit->conv1, "conv1", width, width, TAPS, TRUE);
        snake_bind(binder, &unit->snake2, "snake2", width);
        sound_conv_bind(binder, &unit->conv2, "conv2", width, width, 1, TRUE);
    }
}

static void set_margins(OobleckDecoder *decoder)
{
    Stage *stages = decoder->stages;
    stages[decoder->last].margin = TAPS / 2;
    for (int index = decoder->last - 1; index > 0; index--) {
        int reach = stages[index + 1].margin;
        for (int i = 0; i < UNITS; i++)
            reach += TAPS / 2 * dilations[i];
        stages[index].margin = (int)divide_up(reach, stages[index].stride) + 1;
    }
    stages[0].margin = stages[1].margin + TAPS / 2;
}

OobleckDecoder *oobleck_decoder_new(const OobleckConfig *config, const Checkpoint *checkpoint, GError **error)
{
    OobleckDecoder *decoder = g_new0(OobleckDecoder, 1);
    decoder->last = config->levels + 1;
    decoder->samples = g_new(float, (gsize)PIECE_SAMPLES * config->channels);
    Stage *head = &decoder->stages[0], *tail = &decoder->stages[decoder->last];
    *head = (Stage){.outputs = config->widths[0], .stride = 1};
    *tail = (Stage){.outputs = config->channels, .stride = 1};

    Binder binder = binder_start(checkpoint);
    binder_skip(&binder, "encoder.");
    binder.group = &head->group;
    sound_conv_bind(&binder, &head->conv, "decoder.conv1", head->outputs, config->latent_channels, TAPS, TRUE);
    for (int level = 0; level < config->levels; level++)
        bind_level(&binder, &decoder->stages[level + 1], config, level);
    binder_scope(&binder, "decoder.");
    binder.group = &tail->group;
    snake_bind(&binder, &tail->snake, "snake1", config->widths[config->levels]);
    sound_conv_bind(&binder, &tail->conv, "conv2", tail->outputs, config->widths[config->levels], TAPS, FALSE);
    set_margins(decoder);
    if (!binder_finish(&binder, error))
        g_clear_pointer(&decoder, oobleck_decoder_free);
    return decoder;
}

void oobleck_decoder_free(OobleckDecoder *decoder)
{
    for (Stage *stage = decoder->stages; stage <= decoder->stages + decoder->last; stage++) {
        weight_group_clear(&stage->group);
        for (int i = 0; i < UNITS; i++)
            weight_group_clear(&stage->units[i].group);
    }
    g_free(decoder->samples);
    g_free(decoder);
}

static void run_unit(Exec *exec, Unit *unit, int dilation, Tensor x, WeightsFuture future)
{
    guint64 mark = exec_mark(exec);
    int64_t samples = x.shape[0], padded = round_up(samples, dilation);
    Tensor in = signal_new(exec, padded, x.shape[1]), out = signal_new(exec, padded, x.shape[1]);
    Tensor hidden = tensor_slice(out, 0, 0, samples);
    exec_use_weights(exec, &unit->group);
    snake_apply(exec, &unit->snake1, x, tensor_slice(in, 0, 0, samples));
    if (padded > samples)
        RUN(exec, combine, .out = tensor_slice(in, 0, samples, padded - samples));
    sound_conv(exec, &unit->conv1, dilation, in, out, (Tensor){0});
    snake_apply(exec, &unit->snake2, hidden, hidden);
    sound_conv(exec, &unit->conv2, 1, hidden, x, x);
    exec_leave_weights(exec, &unit->group, future);
    exec_release(exec, mark);
}

static Tensor run_stage(Exec *exec, Stage *stage, Tensor in, WeightsFuture future)
{
    Tensor out = signal_new(exec, in.shape[0] * stage->stride, stage->outputs);
    guint64 mark = exec_mark(exec);
    exec_use_weights(exec, &stage->group);
    if (stage->snake.alpha.length) { /* not in place, since the next piece shares the margin */
        Tensor activated = signal_new(exec, in.shape[0], in.shape[1]);
        snake_apply(exec, &stage->snake, in, activated);
        in = activated;
    }
    if (stage->stride > 1)
        sound_upsample(exec, &stage->conv, in, out);
    else
        sound_conv(exec, &stage->conv, 1, in, out, (Tensor){0});
    exec_leave_weights(exec, &stage->group, future);
    exec_release(exec, mark);
    for (int i = 0; stage->stride > 1 && i < UNITS; i++)
        run_unit(exec, &stage->units[i], dilations[i], out, future);
    return out;
}

static void emit_samples(Exec *exec, OobleckDecoder *decoder, Piece piece)
{
    Tensor sound = tensor_slice(piece.signal, 0, piece.first - piece.start, piece.end - piece.first);
    exec_require_finite(exec, sound, "The sound decoder");
    const float *values = exec_read(exec, sound);
    if (!values)
        return;
    for (int64_t i = 0, count = tensor_count(sound); i < count; i++)
        decoder->samples[i] = CLAMP(values[i], -1, 1);
    exec_read_done(exec, sound);
    decoder->emit(exec, piece.first, sound.shape[0], decoder->samples, decoder->emit_data);
}

static void run_from(Exec *exec, OobleckDecoder *decoder, int index, Piece in)
{
    Stage *stage = &decoder->stages[index];
    int64_t length = in.end - in.first, stride = stage->stride, pieces = divide_up(length, PIECE_SAMPLES / stride);
    for (int64_t i = 0; i < pieces && exec_ok(exec); i++) {
        guint64 mark = exec_mark(exec);
        int64_t first = in.first + length * i / pieces, end = in.first + length * (i + 1) / pieces;
        int64_t start = MAX(first - stage->margin, 0), stop = MIN(end + stage->margin, in.total);
        Tensor signal = run_stage(exec, stage, tensor_slice(in.signal, 0, start - in.start, stop - start),
                                  end < in.total ? WEIGHTS_NEEDED_AGAIN : WEIGHTS_FINISHED);
        Piece out = {signal, start * stride, first * stride, end * stride, in.total * stride};
        if (index < decoder->last)
            run_from(exec, decoder, index + 1, out);
        else
            emit_samples(exec, decoder, out);
        exec_release(exec, mark);
    }
}

void oobleck_decode(Exec *exec, OobleckDecoder *decoder, Tensor latents, SamplesFunc emit, void *data)
{
    decoder->emit = emit;
    decoder->emit_data = data;
    run_from(exec, decoder, 0, (Piece){latents, .end = latents.shape[0], .total = latents.shape[0]});
}
