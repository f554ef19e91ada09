#include "models/h3/transformer.h"

#include "models/h3/lora_rules.h"
#include "runtime/layers.h"

struct H3Transformer {
    const H3Config *config;
    H3QkvOrder order;
    H3Modulator modulator;
    Weight text_in, video_in, sound_in, video_out, sound_out;
    Vector refiner_norm, final_norm;
    WeightGroup text_group, refiner_norm_group, in_group, out_group;
    H3Block blocks[]; /* the refiner's come last */
};

static int64_t patch_width(const H3Config *config)
{
    return (int64_t)H3_PATCH * H3_PATCH * config->video_channels;
}

static void bind_ends(Binder *binder, H3Transformer *t, int text_width)
{
    const H3Config *config = t->config;
    const H3Names *names = &h3_names[config->naming];
    int64_t width = config->width;
    binder_scope(binder, "%s", config->prefix);
    binder_skip(binder, "rope.inv_freq"); /* some files have rounded it */
    const StoredTensor *text_in = binder_find(binder, names->text_in, ".weight");
    Encoding encoding;
    if (text_in && text_in->rank == 2 && plain_encoding(text_in, &encoding) && text_in->shape[1] != text_width)
        refuse_tensor(&binder->error, text_in,
                      "takes text that is %" G_GINT64_FORMAT
                      " wide, but the text encoder's is %d. Set text-encoder to H3's own, a Qwen3-VL-32B",
                      text_in->shape[1], text_width);
    binder->group = &t->text_group;
    bind_linear(binder, &t->text_in, names->text_in, width, text_width, TRUE);
    binder->group = &t->refiner_norm_group;
    bind_vector(binder, &t->refiner_norm, "token_refiner.final_norm.weight", width);
    binder->group = &t->in_group;
    bind_linear(binder, &t->video_in, names->video_in, width, patch_width(config), TRUE);
    bind_linear(binder, &t->sound_in, names->sound_in, width, config->sound_channels, TRUE);
    binder->group = &t->out_group;
    bind_vector(binder, &t->final_norm, names->final_norm, width);
    bind_linear(binder, &t->video_out, names->video_out, patch_width(config), width, TRUE);
    bind_linear(binder, &t->sound_out, names->sound_out, config->sound_channels, width, TRUE);
}

H3Transformer *h3_transformer_new(const H3Config *config, const Checkpoint *checkpoint, const Nvfp4Request *request,
                                  H3QkvOrder order, int text_width, GError **error)
{
    const H3Names *names = &h3_names[config->naming];
    int count = config->layers + config->refiner_layers;
    H3Transformer *t = g_malloc0(sizeof *t + count * sizeof(H3Block));
    t->config = config;
    t->order = order;
    Binder binder = binder_start(checkpoint);
    binder.layouts.overrides = request->layout;
    bind_ends(&binder, t, text_width);
    h3_modulator_bind(&binder, &t->modulator, config);
    for (int i = 0; i < count; i++) {
        gboolean refines = i >= config->layers;
        binder_scope(&binder, "%s%s.%d.", config->prefix, refines ? names->refiner_blocks : names->blocks,
                     refines ? i - config->layers : i);
        h3_block_bind(&binder, &t->blocks[i], config);
    }
    LoraNaming naming = h3_lora_naming(config->head_width, order == H3_QKV_INTERLEAVED, config->time_table_rows > 0);
    lora_attach(&binder, request, &naming);
    if (!binder_finish(&binder, error))
        g_clear_pointer(&t, h3_transformer_free);
    return t;
}

void h3_transformer_free(H3Transformer *t)
{
    for (int i = 0; i < t->config->layers + t->config->refiner_layers; i++)
        weight_group_clear(&t->blocks[i].group);
    weight_group_clear(&t->text_group);
    weight_group_clear(&t->refiner_norm_group);
    weight_group_clear(&t->in_group);
    weight_group_clear(&t->out_group);
    h3_modulator_clear(&t->modulator);
    g_free(t);
}

H3Modulator *h3_transformer_modulator(H3Transformer *t)
{
    return &t->modulator;
}

void h3_embed_text(Exec *exec, H3Transformer *t, Tensor states, Tensor out)
{
    const H3Config *config = t->config;
    exec_use_weights(exec, &t->text_group);
    RUN(exec, linear, states, .projections = {{&t->text_in, .out = out}});
    exec_leave_weights(exec, &t->text_group, WEIGHTS_FINISHED);
    for (int i = 0; i < config->refiner_layers; i++)
        h3_block_run(exec, &t->blocks[config->layers + i], &(H3Pass){config, .order = t->order}, out, WEIGHTS_FINISHED);
    exec_use_weights(exec, &t->refiner_norm_group);
    RUN(exec, norm, out, out, t->refiner_norm, .epsilon = config->final_epsilon);
    exec_leave_weights(exec, &t->refiner_norm_group, WEIGHTS_FINISHED);
}

typedef enum { INTO_PATCHES, OUT_OF_PATCHES } Direction;

/* Between latents and patches[rows, (channel, dy, dx)]. */
static void move_patches(Exec *exec, Tensor latents, Tensor patches, Direction direction)
{
    enum { AREA = H3_PATCH * H3_PATCH };
    int64_t down = latents.shape[1] / H3_PATCH, across = latents.shape[2] / H3_PATCH;
    patches = tensor_reshape(patches, SHAPE(latents.shape[0], down, across, patches.shape[1]));
    for (int i = 0; i < AREA; i++) {
        Tensor points =
            tensor_every(tensor_every(latents, 1, i / H3_PATCH, H3_PATCH, down), 2, i % H3_PATCH, H3_PATCH, across);
        Tensor slots = tensor_every(patches, 3, i, AREA, latents.shape[3]);
        exec_copy(exec, direction == INTO_PATCHES ? slots : points, direction == INTO_PATCHES ? points : slots);
    }
}

void h3_embed_latents(Exec *exec, H3Transformer *t, Tensor latents, Tensor out, WeightsFuture future)
{
    gboolean video = latents.rank == 4;
    guint64 mark = exec_mark(exec);
    Tensor in = video ? exec_tensor(exec, TYPE_F32, SHAPE(out.shape[0], patch_width(t->config))) : as_rows(latents);
    if (video)
        move_patches(exec, latents, in, INTO_PATCHES);
    exec_use_weights(exec, &t->in_group);
    RUN(exec, linear, in, .projections = {{video ? &t->video_in : &t->sound_in, .out = out}});
    exec_leave_weights(exec, &t->in_group, future);
    exec_release(exec, mark);
}

static Tensor rows_of(Tensor x, const H3Part *part)
{
    return tensor_slice(x, 0, part->first, part->rows);
}

/* The heads work in F32. */
static void read_out(Exec *exec, const H3Transformer *t, const Weight *head, Tensor modulation, const H3Part *part,
                     Tensor x, Tensor out)
{
    int64_t width = t->config->width;
    Tensor own = tensor_slice(modulation, 0, part->kind, 1);
    for (int64_t first = 0; first < part->rows && exec_ok(exec); first += exec->device->chunk_rows) {
        int64_t rows = MIN(exec->device->chunk_rows, part->rows - first);
        guint64 mark = exec_mark(exec);
        Tensor in = exec_tensor(exec, TYPE_F32, SHAPE(rows, width));
        exec_copy(exec, in, tensor_slice(x, 0, part->first + first, rows));
        RUN(exec, norm, in, in, t->final_norm, t->config->final_epsilon,
            .scale.table = tensor_slice(own, 1, H3_SCALE * width, width),
            .shift.table = tensor_slice(own, 1, H3_SHIFT * width, width));
        RUN(exec, linear, in, .projections = {{head, .out = tensor_slice(out, 0, first, rows)}});
        exec_release(exec, mark);
    }
}

void h3_predict(Exec *exec, H3Transformer *t, const H3Sequence *sequence, Steps *steps, H3Latents latents,
                H3Latents velocities)
{
    const H3Config *config = t->config;
    const H3Part *sound = h3_layout_sound(sequence->layout), *video = h3_layout_video(sequence->layout);
    H3Modulation modulation = h3_modulation_at(exec, &t->modulator, &sequence->modulation, steps->index);
    guint64 mark = exec_mark(exec);
    Tensor x = exec_activations(exec, SHAPE(sequence->layout->rows, config->width));
    exec_copy(exec, tensor_slice(x, 0, 0, sound->first), sequence->given);
    h3_embed_latents(exec, t, latents.sound, rows_of(x, sound), WEIGHTS_NEEDED_AGAIN);
    h3_embed_latents(exec, t, latents.video, rows_of(x, video), WEIGHTS_NEEDED_AGAIN);

    Tensor denoised = tensor_slice(x, 0, sound->first, sound->rows + video->rows);
    for (Blocks blocks = blocks_begin(exec, steps, config->layers, &denoised, 1); blocks_next(exec, &blocks);) {
        H3Pass pass = {config,
                       t->order,
                       sequence->rope,
                       sequence->classes,
                       tensor_at(modulation.blocks, blocks.index),
                       blocks_attention(&blocks, 0)};
        h3_block_run(exec, &t->blocks[blocks.index], &pass, x, WEIGHTS_NEEDED_AGAIN);
    }

    Tensor patches = exec_tensor(exec, TYPE_F32, SHAPE(video->rows, patch_width(config)));
    exec_use_weights(exec, &t->out_group);
    read_out(exec, t, &t->sound_out, modulation.final, sound, x, as_rows(velocities.sound));
    read_out(exec, t, &t->video_out, modulation.final, video, x, patches);
    exec_leave_weights(exec, &t->out_group, WEIGHTS_NEEDED_AGAIN);
    move_patches(exec, velocities.video, patches, OUT_OF_PATCHES);
    exec_release(exec, mark);
}
