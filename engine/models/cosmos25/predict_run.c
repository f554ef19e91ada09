/* Makes a prediction, window by window. */
#include "codecs/wan/window.h"
#include "models/cosmos/footage.h"
#include "models/cosmos/windows.h"
#include "models/cosmos25/predict.h"
#include "models/cosmos25/stages.h"
#include "runtime/error.h"
#include "runtime/input.h"

enum { MAX_INIT_PICTURES = 1 << 20 }; /* ten hours, after which an input is taken for endless */

static int lead_capacity(const Cosmos25Clip *clip)
{
    const Cosmos25Prediction *self = clip->own;
    return self->init || clip->request->chain || self->several ? cosmos25_init_frames(clip->model) : 0;
}

static gsize preview_size(const Cosmos25Clip *clip)
{
    return wan_window_preview_size(&clip->model->vae_config, clip->request,
                                   ((const Cosmos25Prediction *)clip->own)->window);
}

guint64 cosmos25_predict_host_memory(const Cosmos25Clip *clip)
{
    return lead_memory(clip->request, lead_capacity(clip)) + preview_size(clip);
}

/* Leaves the input's last pictures in the lead, and returns how many are given. Actions take its first. */
static int pull_init(Exec *exec, const Cosmos25Clip *clip, Lead *lead)
{
    const Cosmos25Prediction *self = clip->own;
    Fit fit = self->actions.count ? FIT_LANCZOS : clip->config.dialect == DIALECT_NVIDIA ? FIT_COVER : FIT_STRETCH;
    int most = lead->capacity, limit = self->actions.count ? 1 : MAX_INIT_PICTURES, count = 0;
    gboolean has_room = MIN(self->chunk, (int)clip->request->frames) > most;
    if (exec->dry)
        return has_room ? most : 1;
    for (Nvfp4Picture picture; count < limit && input_pull(exec, self->init, count, &picture); count++)
        lead_set(exec, lead, count % most, &picture, fit);
    if (count == MAX_INIT_PICTURES && exec_ok(exec))
        fail(
            &exec->error, NVFP4_ERROR_BAD_SETTING,
            "This model continues the end of the init video, which has not come after %d pictures. Give a shorter one.",
            count);
    if (!exec_ok(exec))
        return 0;
    int given = count >= most && has_room ? most : 1;
    if (given == 1 && count > 1)
        request_notify(clip->request, NVFP4_NOTICE_WARNING,
                       "Continuing a video's motion takes %d of its frames, and a clip of more than that. This one "
                       "starts from the init video's last frame alone.",
                       most);
    lead_rotate(exec, lead, (count - given) % most);
    return given;
}

/* FALSE when the clip is complete or the run has failed. */
static gboolean next_window(Exec *exec, const Cosmos25Clip *clip, Window *window, Lead *lead)
{
    const Cosmos25Prediction *self = clip->own;
    if (!window_advance(exec, window, self->window))
        return FALSE;
    if (window->index > 0) {
        window->given = window->repeated = self->overlap;
        lead_advance(exec, lead, window->given);
        lead_truncate(exec, lead, window->given);
    } else if (self->init) {
        window->given = pull_init(exec, clip, lead);
    } else {
        window->given = window->repeated = self->inherited;
        lead_inherit(exec, lead, &self->previous, self->inherited);
    }
    window_take_frames(window, exec->request, self->chunk);
    return exec_ok(exec);
}

static void remember_prompts(Exec *exec, Cosmos25Clip *clip)
{
    const Cosmos25Config *config = &clip->config;
    Cosmos25Transformer *t = clip->transformer;
    cosmos25_transformer_begin(exec, t, clip->prompt_count, 1);
    guint64 mark = exec_mark(exec);
    Cosmos25Contexts contexts = {
        .texts = exec_activations(exec, SHAPE(clip->prompt_count, COSMOS25_TEXT_TOKENS, config->text_width))};
    cosmos25_stem_embed_texts(exec, &t->stem, cosmos25_encode_prompts(exec, clip), contexts.texts);
    if (config->image_inputs) {
        contexts.images = exec_activations(exec, SHAPE(1, config->image_tokens, config->width));
        cosmos25_stem_embed_images(exec, &t->stem, (Tensor){0}, contexts.images);
    }
    cosmos25_transformer_remember(exec, t, &contexts);
    exec_release(exec, mark);
}

/* Only a pull tells an image from a video, so both get the memory that was planned for a video. */
static Tensor encode_given(Exec *exec, Cosmos25Clip *clip, const Window *window, const Lead *lead, gint64 progress)
{
    if (!window->given)
        return (Tensor){0};
    Tensor clean = cosmos25_new_latents(exec, clip, lead->capacity, 1);
    footage_encode(exec, clip->encoder, (Footage){window, .lead = lead}, clean, &progress);
    return clean;
}

/* As NVIDIA's, each window has a seed of its own: by its number, or by that of its first action. */
static void denoise(Exec *exec, Cosmos25Clip *clip, Cosmos25Denoising denoising)
{
    const Cosmos25Prediction *self = clip->own;
    int index = denoising.window->index, first_action = index * (self->chunk - self->overlap);
    int given = denoising.window->given;
    exec_phase(exec, NVFP4_PHASE_DENOISE, clip->schedule.steps);
    Cosmos25Pass pass = cosmos25_pass_begin(exec, &clip->config, denoising.latents, 1,
                                            given ? wan_latent_frames(&clip->model->vae_config, given) : 0);
    if (self->actions.count) {
        Tensor actions = exec_tensor(exec, TYPE_F32, SHAPE(pass.frames - 1, clip->config.action_inputs));
        cosmos25_actions_upload(exec, &self->actions, first_action, actions);
        cosmos25_embed_actions(exec, clip->transformer, &pass, actions);
    }
    Noise noise = cosmos25_noise_start(clip, clip->request->seed + (self->actions.count ? first_action : index));
    noise_fill_latents(exec, &noise, denoising.latents);
    noise_clear(&noise);
    denoising.pass = &pass;
    cosmos25_denoise(exec, clip, &denoising);
}

void cosmos25_predict_generate(Exec *exec, Cosmos25Clip *clip)
{
    const Cosmos25Prediction *self = clip->own;
    Lead lead = lead_open(exec, lead_capacity(clip));
    g_autofree guint8 *preview = exec_allocate(exec, preview_size(clip));
    Tensor latents = {0};
    guint64 before_text = 0;
    for (Window window = {.index = -1}; next_window(exec, clip, &window, &lead);) {
        int layers = window.index == 0 ? cosmos25_text_layers(clip) : 0;
        exec_phase(exec, NVFP4_PHASE_ENCODE, layers + window.given);
        if (window.index == 0) {
            latents = cosmos25_new_latents(exec, clip, self->window, 1);
            before_text = exec_mark(exec);
            remember_prompts(exec, clip);
            cosmos25_fit_preview(exec, clip);
        }
        guint64 after_text = exec_mark(exec);
        Tensor clean = encode_given(exec, clip, &window, &lead, layers);
        denoise(exec, clip, (Cosmos25Denoising){&window, .latents = latents, .clean = clean, .preview = preview});
        exec_release(exec, window.last ? before_text : after_text);
        exec_phase(exec, NVFP4_PHASE_DECODE, window.frames);
        wan_window_decode(exec, clip->decoder, &window, &lead, latents);
    }
    lead_hand_on(exec, &lead);
    lead_close(&lead);
}
