/* The recipe: the text and the conditions are encoded, video and sound are denoised together, and both are decoded. */
#include "models/h3/recipe.h"

#include "runtime/output.h"

enum { POSTERIOR_SEED = 42 }; /* the reference samples each picture's latents afresh from it */

static Tensor new_video(Exec *exec, const H3Clip *clip, H3Grid grid)
{
    return exec_tensor(exec, TYPE_F32, SHAPE(grid.frames, grid.height, grid.width, clip->config.video_channels));
}

static Tensor new_sound(Exec *exec, const H3Clip *clip, const H3Part *part)
{
    return exec_tensor(exec, TYPE_F32,
                       SHAPE(H3_SOUND_CHANNELS, part->rows / H3_SOUND_CHANNELS, clip->config.sound_channels));
}

H3Latents h3_latents_new(Exec *exec, const H3Clip *clip)
{
    Tensor video = new_video(exec, clip, clip->layout.grid);
    return (H3Latents){video, new_sound(exec, clip, h3_layout_sound(&clip->layout))};
}

static void report_layer(Exec *exec, G_GNUC_UNUSED int layer, void *progress)
{
    exec_progress(exec, ++*(gint64 *)progress);
}

static void encode_text(Exec *exec, H3Clip *clip, Tensor out, gint64 *progress)
{
    guint64 mark = exec_mark(exec);
    Tensor states = exec_activations(exec, SHAPE(out.shape[0], language_config(clip->language)->layer.width));
    guint8 *pictures = h3_prompt_paint(exec, &clip->prompt);
    language_encode(exec, clip->language, &(LanguagePass){clip->prompt.tokens, states}, 1, report_layer, progress);
    g_free(pictures);
    h3_embed_text(exec, clip->transformer, states, out);
    exec_release(exec, mark);
}

static Tensor encode_pictures(Exec *exec, H3Clip *clip, H3Condition *condition, H3Grid grid, Noise *noise)
{
    Tensor latents = new_video(exec, clip, grid);
    Noise posterior = noise_start(POSTERIOR_SEED);
    noise_fill_latents(exec, &posterior, latents);
    noise_clear(&posterior);
    h3_video_encode(exec, clip->video_vae, h3_condition_pixels, condition, latents);
    exec_require_finite(exec, latents, "The video encoder");
    Tensor mixed_in = new_video(exec, clip, grid);
    noise_fill_latents(exec, noise, mixed_in);
    RUN(exec, combine, latents, {{H3_GIVEN_SHARE, latents}, {1 - H3_GIVEN_SHARE, mixed_in}});
    return latents;
}

static Tensor encode_sound(Exec *exec, H3Clip *clip, const H3Condition *condition, const H3Part *part)
{
    Tensor latents = new_sound(exec, clip, part);
    g_autofree float *samples = h3_condition_samples(exec, condition);
    h3_audio_encode(exec, clip->audio_vae, samples, condition->samples, latents);
    return latents;
}

static void encode_conditions(Exec *exec, H3Clip *clip, Tensor given, Noise *noise, gint64 *progress)
{
    H3Condition *condition = clip->conditions.items;
    for (const H3Part *part = clip->layout.parts; part < h3_layout_sound(&clip->layout) && exec_ok(exec); part++) {
        gboolean sound = part->kind == H3_ROW_GIVEN_SOUND;
        guint64 mark = exec_mark(exec);
        Tensor latents = sound ? encode_sound(exec, clip, condition, part)
                               : encode_pictures(exec, clip, condition, part->grid, noise);
        h3_embed_latents(exec, clip->transformer, latents, tensor_slice(given, 0, part->first, part->rows),
                         WEIGHTS_FINISHED);
        exec_release(exec, mark);
        exec_progress(exec, ++*progress);
        condition += !sound || !condition->pictures; /* a soundtrack comes before its video */
    }
}

/* The layers of the text encoder, the conditions, and the blocks whose modulation is worked out ahead. */
static gint64 encoding_units(const H3Clip *clip)
{
    return H3_TEXT_LAYERS + (h3_layout_sound(&clip->layout) - clip->layout.parts) +
           (clip->config.time_table_rows ? 0 : clip->config.layers);
}

H3Sequence h3_encode(Exec *exec, H3Clip *clip, Noise *noise)
{
    const H3Config *config = &clip->config;
    const H3Layout *layout = &clip->layout;
    const H3Part *own = h3_layout_sound(layout);
    gint64 progress = 0;
    H3Sequence sequence = {layout, .given = exec_activations(exec, SHAPE(own->first, config->width))};
    h3_conditions_open(exec, &clip->conditions);
    encode_text(exec, clip, tensor_slice(sequence.given, 0, 0, layout->text_rows), &progress);
    encode_conditions(exec, clip, sequence.given, noise, &progress);
    h3_conditions_close(&clip->conditions);
    sequence.classes = h3_prompt_classes(exec, &clip->prompt, layout);
    sequence.rope = h3_layout_rope(exec, layout, config->rope_frequencies, config->rope_theta);
    sequence.modulation = h3_modulation_begin(exec, h3_transformer_modulator(clip->transformer), &clip->schedule,
                                              layout->classes, &progress);
    return sequence;
}

static void take_step(Exec *exec, const H3Schedule *schedule, H3RowClass kind, int step, Tensor x, Tensor velocity)
{
    RUN(exec, combine, x, {{1, x}, {h3_sigma(schedule, kind, step) - h3_sigma(schedule, kind, step + 1), velocity}});
    exec_require_finite(exec, x, "The transformer");
}

void h3_denoise(Exec *exec, H3Clip *clip, const H3Sequence *sequence, Noise *noise, H3Latents latents)
{
    const H3Schedule *schedule = &clip->schedule;
    exec_phase(exec, NVFP4_PHASE_DENOISE, schedule->steps);
    noise_fill_latents(exec, noise, latents.video);
    noise_fill_latents(exec, noise, tensor_reshape(latents.sound, SHAPE(1, 1, tensor_count(latents.sound), 1)));
    H3Latents velocities = h3_latents_new(exec, clip);
    TokenGrid grid = h3_layout_tokens(&clip->layout);
    Steps steps = steps_begin(schedule->steps, NULL);
    steps_add_branch(exec, &steps, &grid, grid.tokens - h3_layout_sound(&clip->layout)->first, clip->config.width);
    while (steps_next(exec, &steps)) {
        int step = steps.index;
        h3_predict(exec, clip->transformer, sequence, &steps, latents, velocities);
        take_step(exec, schedule, H3_ROW_VIDEO, step, latents.video, velocities.video);
        take_step(exec, schedule, H3_ROW_SOUND, step, latents.sound, velocities.sound);
        exec_progress(exec, step + 1);
    }
}

static void decode_sound(Exec *exec, const H3Clip *clip, Tensor latents)
{
    const Nvfp4Request *request = clip->request;
    int repeated = h3_repeated_pictures(clip);
    SoundSpan span = sound_span(request, H3_SOUND_RATE, H3_SOUND_CHANNELS, repeated, 0, (int)request->frames);
    span.fade_in = repeated > 0;
    span.fade_out = request->chain != NULL;
    h3_audio_decode(exec, clip->audio_vae, latents, output_sound, &span);
    output_sound_finish(exec, &span);
}

static void hand_on(Exec *exec, Nvfp4Chain *chain, Tensor picture)
{
    guint64 mark = exec_mark(exec);
    Tensor bytes = exec_tensor(exec, TYPE_U8, SHAPE(picture.shape[0], 3 * picture.shape[1]));
    exec_run(exec, &(Op){OP_PIXELS, .pixels = {picture, {bytes}, PIXELS_RGB}});
    gsize size = tensor_count(bytes);
    g_autofree guint8 *copy = exec_allocate(exec, size);
    const guint8 *pixels = exec_read(exec, bytes);
    if (pixels) {
        memcpy(copy, pixels, size);
        chain_set_ending(chain, (Ending){(int)picture.shape[1], (int)picture.shape[0], 1,
                                         g_bytes_new_take(g_steal_pointer(&copy), size)});
        exec_read_done(exec, bytes);
    }
    exec_release(exec, mark);
}

static void take_picture(Exec *exec, int index, Tensor picture, void *data)
{
    const H3Clip *clip = data;
    int frame = index - h3_repeated_pictures(clip);
    if (frame < 0)
        return;
    output_frame(exec, frame, picture);
    exec_progress(exec, frame + 1);
    if (clip->request->chain && frame + 1 == (int)clip->request->frames)
        hand_on(exec, clip->request->chain, picture);
}

void h3_generate(Exec *exec, void *data)
{
    H3Clip *clip = data;
    int frames = (int)clip->request->frames;
    Noise noise = noise_start(clip->request->seed);
    exec_phase(exec, NVFP4_PHASE_ENCODE, encoding_units(clip));
    H3Latents latents = h3_latents_new(exec, clip);
    guint64 mark = exec_mark(exec);
    H3Sequence sequence = h3_encode(exec, clip, &noise);
    h3_denoise(exec, clip, &sequence, &noise, latents);
    noise_clear(&noise);
    exec_release(exec, mark);

    exec_phase(exec, NVFP4_PHASE_DECODE, frames);
    if (clip->request->sound)
        decode_sound(exec, clip, latents.sound);
    h3_video_decode(exec, clip->video_vae, latents.video, frames + h3_repeated_pictures(clip), take_picture, clip);
}
