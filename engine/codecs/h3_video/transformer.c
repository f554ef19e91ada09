#include "codecs/h3_video/transformer.h"

#include <math.h>

enum { MAX_LAYERS = 256, MAX_REGISTERS = 64, AXES = 3 };

typedef struct {
    Vector attention_norm, attention_scale, mlp_norm, mlp_scale;
    Weight qkv[3]; /* the official files have one, whose rows are [head, 3, head_width] */
    Weight out, up, down;
    WeightGroup group;
} Layer;

struct H3VideoDecoder {
    const H3VideoConfig *config;
    int64_t width, registers;
    Weight unquantize, embed, project;
    Vector register_values;
    Affine norm;
    WeightGroup head_group, tail_group;
    int layer_count;
    Layer layers[];
};

typedef struct {
    Tensor cos, sin;
} Angles;

static void bind_layer(Binder *binder, Layer *layer, int64_t width, gboolean official)
{
    static const char *const parts[] = {"attn.to_q", "attn.to_k", "attn.to_v"};
    int64_t hidden =
        MAX(binder_likely_size(binder, official ? "ff.w1.bias" : "ff.net.0.proj.bias", 0, H3_MAX_WIDTH) / 2, 1);
    binder->group = &layer->group;
    bind_vector(binder, &layer->attention_norm, "norm1.weight", width);
    for (int i = 0; i < (official ? 1 : 3); i++)
        bind_linear(binder, &layer->qkv[i], official ? "attn.to_qkv" : parts[i], official ? 3 * width : width, width,
                    TRUE);
    bind_linear(binder, &layer->out, official ? "attn.to_out" : "attn.to_out.0", width, width, TRUE);
    bind_vector(binder, &layer->attention_scale, "scale1", width);
    bind_vector(binder, &layer->mlp_norm, "norm2.weight", width);
    bind_linear(binder, &layer->up, official ? "ff.w1" : "ff.net.0.proj", 2 * hidden, width, TRUE);
    bind_linear(binder, &layer->down, official ? "ff.w2" : "ff.net.2", width, hidden, TRUE);
    bind_vector(binder, &layer->mlp_scale, "scale2", width);
}

static int count_layers(Binder *binder)
{
    int count = 0;
    do
        binder_scope(binder, "decoder.transformer_blocks.%d.", ++count);
    while (count < MAX_LAYERS && binder_find(binder, "scale1", ""));
    return count;
}

H3VideoDecoder *h3_video_decoder_new(Binder *binder, const H3VideoConfig *config)
{
    int layers = count_layers(binder), channels = config->statistics.channels;
    H3VideoDecoder *decoder = g_malloc0(sizeof *decoder + layers * sizeof(Layer));
    decoder->config = config;
    decoder->layer_count = layers;
    binder_scope(binder, "%s", "");
    binder->group = &decoder->head_group;
    bind_conv(binder, &decoder->unquantize, "post_quant_conv", SHAPE(channels, channels, 1, 1, 1));

    binder_scope(binder, "decoder.");
    binder_skip(binder, "mask_token");
    int64_t width = decoder->width =
        round_up(binder_likely_size(binder, "norm_out.bias", 0, H3_MAX_WIDTH), config->head_width);
    decoder->registers = binder_likely_size(binder, "register_tokens", 1, MAX_REGISTERS);
    bind_linear(binder, &decoder->embed, config->official ? "x_embedder" : "proj_in", width, channels, TRUE);
    Vector *registers = &decoder->register_values;
    StoredTensor *stored = binder_claim(binder, "register_tokens", "", NULL, SHAPE(1, decoder->registers, width));
    registers->length = decoder->registers * width;
    if (stored && plain_encoding(stored, &registers->encoding))
        binder_attach(binder, stored, &registers->data);

    binder->group = &decoder->tail_group;
    bind_affine(binder, &decoder->norm, "norm_out", width);
    bind_linear(binder, &decoder->project, "proj_out", H3_PATCH_VALUES, width, TRUE);
    for (int i = 0; i < layers; i++) {
        binder_scope(binder, "decoder.transformer_blocks.%d.", i);
        bind_layer(binder, &decoder->layers[i], width, config->official);
    }
    return decoder;
}

void h3_video_decoder_free(H3VideoDecoder *decoder)
{
    for (int i = 0; i < decoder->layer_count; i++)
        weight_group_clear(&decoder->layers[i].group);
    weight_group_clear(&decoder->head_group);
    weight_group_clear(&decoder->tail_group);
    g_free(decoder);
}

/* Each axis runs from -1 to 1 within the tile. The tokens after its pixels are at 0. */
static void fill_angles(Exec *exec, const H3VideoConfig *config, Tensor table, const int64_t sides[AXES],
                        double (*function)(double))
{
    float *out = exec_write(exec, table);
    if (!out)
        return;
    int64_t frequencies = table.shape[1] / AXES, pixels = sides[0] * sides[1] * sides[2];
    for (int64_t token = 0; token < table.shape[0]; token++) {
        const int64_t place[] = {token / sides[2] / sides[1], token / sides[2] % sides[1], token % sides[2]};
        for (int axis = 0; axis < AXES; axis++) {
            double position = token < pixels ? (double)(2 * place[axis] + 1) / (double)sides[axis] - 1 : 0;
            for (int64_t k = 0; k < frequencies; k++)
                *out++ = (float)function(2 * G_PI * position * pow(config->theta, -(double)k / (double)frequencies));
        }
    }
    exec_write_done(exec, table);
}

static void embed(Exec *exec, H3VideoDecoder *decoder, Tensor latents, Tensor x)
{
    guint64 mark = exec_mark(exec);
    int64_t tiles = x.shape[0], pixels = latents.shape[0] / tiles;
    Tensor restored = exec_tensor(exec, TYPE_F32, 2, latents.shape), z = exec_tensor(exec, TYPE_F32, 2, latents.shape);
    statistics_restore(exec, &decoder->config->statistics, latents, restored);
    RUN(exec, combine, .out = x); /* the last token stays zero */
    exec_use_weights(exec, &decoder->head_group);
    RUN(exec, linear, restored, .projections = {{&decoder->unquantize, .out = z}});
    for (int64_t i = 0; i < tiles; i++) {
        Tensor tokens = tensor_at(x, i), registers = tensor_slice(tokens, 0, pixels, decoder->registers);
        RUN(exec, linear, tensor_slice(z, 0, i * pixels, pixels),
            .projections = {{&decoder->embed, .out = tensor_slice(tokens, 0, 0, pixels)}});
        RUN(exec, vector, decoder->register_values, registers);
    }
    exec_leave_weights(exec, &decoder->head_group, WEIGHTS_NEEDED_AGAIN);
    exec_release(exec, mark);
}

static void attend(Exec *exec, const H3VideoConfig *config, const Layer *layer, Angles angles, Tensor x)
{
    guint64 mark = exec_mark(exec);
    int64_t rows = x.shape[0], width = x.shape[1], heads = width / config->head_width;
    Tensor normed = exec_activations(exec, 2, x.shape), qkv = exec_activations(exec, SHAPE(3, rows, width)), parts[3];
    RUN(exec, norm, x, normed, layer->attention_norm, .epsilon = config->epsilon);
    LinearOp linear = {normed, .quantize = exec->quantize};
    Tensor fused = tensor_reshape(qkv, SHAPE(rows, 3 * width));
    for (int i = 0; i < 3; i++) {
        if (layer->qkv[i].rows)
            linear.projections[i] = (Projection){&layer->qkv[i], .out = config->official ? fused : tensor_at(qkv, i)};
        parts[i] = config->official ? tensor_slice(tensor_split(fused, heads), 2, (int64_t)i * config->head_width,
                                                   config->head_width)
                                    : tensor_split(tensor_at(qkv, i), heads);
    }
    exec_run(exec, &(Op){OP_LINEAR, .linear = linear});
    for (int i = 0; i < 2; i++)
        RUN(exec, rope, parts[i], parts[i], .epsilon = config->epsilon, .cos = angles.cos, .sin = angles.sin,
            .normalize = true);
    RUN(exec, attention, parts[0], tensor_split(normed, heads), .segments = {{parts[1], parts[2]}});
    add_scaled_branch(exec, &layer->out, layer->attention_scale, normed, x);
    exec_release(exec, mark);
}

static void feed_forward(Exec *exec, const H3VideoConfig *config, const Layer *layer, Tensor x)
{
    guint64 mark = exec_mark(exec);
    int64_t width = layer->down.columns;
    Tensor normed = exec_activations(exec, 2, x.shape), both = exec_activations(exec, SHAPE(x.shape[0], 2 * width));
    Tensor hidden = exec_activations(exec, SHAPE(x.shape[0], width));
    Tensor first = tensor_slice(both, 1, 0, width), second = tensor_slice(both, 1, width, width);
    RUN(exec, norm, x, normed, layer->mlp_norm, .epsilon = config->epsilon);
    RUN(exec, linear, normed, {{&layer->up, .out = both}}, exec->quantize);
    RUN(exec, activate, config->official ? first : second, config->official ? second : first, hidden, ACTIVATION_SILU);
    add_scaled_branch(exec, &layer->down, layer->mlp_scale, hidden, x);
    exec_release(exec, mark);
}

Tensor h3_video_transform(Exec *exec, H3VideoDecoder *decoder, Tensor latents, int64_t tiles)
{
    const H3VideoConfig *config = decoder->config;
    const int64_t sides[AXES] = {latents.shape[0] / tiles, latents.shape[1], latents.shape[2]};
    int64_t tokens = sides[0] * sides[1] * sides[2] + decoder->registers + 1;
    Tensor x = exec_tensor(exec, TYPE_F32, SHAPE(tiles, tokens, decoder->width));
    guint64 mark = exec_mark(exec);
    Angles angles;
    angles.cos = exec_tensor(exec, TYPE_F32, SHAPE(tokens, config->rotated_width / 2));
    angles.sin = exec_tensor(exec, TYPE_F32, 2, angles.cos.shape);
    fill_angles(exec, config, angles.cos, sides, cos);
    fill_angles(exec, config, angles.sin, sides, sin);
    embed(exec, decoder, as_rows(latents), x);
    for (Layer *layer = decoder->layers; layer < decoder->layers + decoder->layer_count && exec_ok(exec); layer++) {
        exec_use_weights(exec, &layer->group);
        for (int64_t i = 0; i < tiles; i++) {
            attend(exec, config, layer, angles, tensor_at(x, i));
            feed_forward(exec, config, layer, tensor_at(x, i));
        }
        exec_leave_weights(exec, &layer->group, WEIGHTS_NEEDED_AGAIN);
    }
    exec_release(exec, mark);
    return x;
}

void h3_video_patches(Exec *exec, H3VideoDecoder *decoder, Tensor tokens, Tensor patches)
{
    guint64 mark = exec_mark(exec);
    Tensor normed = exec_activations(exec, SHAPE(patches.shape[0], decoder->width));
    exec_use_weights(exec, &decoder->tail_group);
    RUN(exec, norm, tensor_slice(tokens, 0, 0, patches.shape[0]), normed, decoder->norm.weight,
        decoder->config->epsilon, .bias = decoder->norm.bias, .kind = NORM_LAYER);
    RUN(exec, linear, normed, {{&decoder->project, .out = patches}}, exec->quantize);
    exec_leave_weights(exec, &decoder->tail_group, WEIGHTS_NEEDED_AGAIN);
    exec_release(exec, mark);
}
