/* The recipe: each window of a clip is encoded, denoised and decoded. */
#include "models/cosmos3/recipe.h"

#include "codecs/wan/window.h"
#include "models/cosmos/footage.h"
#include "models/cosmos3/feed.h"
#include "runtime/layers.h"
#include "runtime/output.h"

static Tensor new_latents(Exec *exec, const Clip *clip, const VideoShape *video, int64_t frames)
{
    return exec_tensor(exec, TYPE_F32, SHAPE(frames, video->height, video->width, clip->model->config.latent_channels));
}

static void encode_text(Exec *exec, Clip *clip)
{
    Guidance *guidance = &clip->guidance;
    cosmos3_encode_text(exec, clip->transformer, guidance->prompts, guidance->prompt_count);
    for (int p = 0; p < guidance->prompt_count; p++)
        exec_require_finite(exec, guidance->prompts[p].text, "The transformer");
}

/* Returns the latents of the given pictures, if there are any. */
static Tensor encode_inputs(Exec *exec, const Feed *feed, Sequence *sequence, gint64 progress)
{
    const Clip *clip = feed->clip;
    const Window *window = &feed->window;
    Tensor clean = {0};
    if (window->given) {
        /* Only a pull tells an image from a video, so both get the memory that was planned for a video. */
        clean = new_latents(exec, clip, &sequence->video, clip->actions.count ? 1 : 2);
        Footage given = {window, &feed->lead, .canvas_width = clip->canvas_width, .canvas_height = clip->canvas_height};
        footage_encode(exec, clip->encoder, given, clean, &progress);
        sequence->clean_frames = wan_latent_frames(&clip->model->vae_config, window->given);
        clean = tensor_slice(clean, 0, 0, sequence->clean_frames);
    }
    for (int c = 0; c < sequence->control_count; c++) {
        sequence->controls[c] = new_latents(exec, clip, &sequence->video, sequence->video.frames);
        Footage control = {window, .tracks = &feed->controls, .track = clip->idle_controls + c};
        footage_encode(exec, clip->encoder, control, sequence->controls[c], &progress);
    }
    return clean;
}

static void prepare_tokens(Exec *exec, Clip *clip, const Window *window, Sequence *sequence)
{
    const Cosmos3Config *config = &clip->model->config;
    Guidance *guidance = &clip->guidance;
    for (int p = 0; p < guidance->prompt_count; p++)
        cosmos3_place_tokens(exec, config, sequence, &guidance->prompts[p]);
    for (int b = 0; b < guidance->branch_count; b++)
        cosmos3_begin_branch(exec, sequence, &guidance->branches[b]);
    if (sequence->sound_count)
        sequence->sound_offset = cosmos3_embed_sound_offset(exec, clip->transformer);
    if (sequence->action_count) {
        Tensor values = exec_tensor(exec, TYPE_F32, SHAPE(sequence->action_count, config->action_width));
        int first = window->first_frame - window->repeated + (clip->inherited > 0);
        cosmos3_actions_upload(exec, &clip->actions, first, values);
        sequence->actions = cosmos3_embed_actions(exec, clip->transformer, clip->action_domain, values);
    }
}

static void hold_clean_frames(Exec *exec, Tensor latents, Tensor clean)
{
    if (clean.rank)
        exec_copy(exec, tensor_slice(latents, 0, 0, clean.shape[0]), clean);
}

static Steps begin_steps(Exec *exec, const Clip *clip, const Sequence *sequence)
{
    const Cosmos3Config *config = &clip->model->config;
    Steps steps = steps_begin(clip->schedule.steps, clip->schedule.sigmas);
    for (int b = 0; b < clip->guidance.branch_count; b++) {
        TokenGrid grid = cosmos3_token_grid(config, sequence, clip->guidance.branches[b].dropped_controls);
        steps_add_branch(exec, &steps, &grid, cosmos3_denoised_tokens(config, sequence), config->layer.width);
    }
    return steps;
}

static void denoise(Exec *exec, Clip *clip, const Feed *feed, Sequence *sequence, Tensor clean, Noise *noise)
{
    const Schedule *schedule = &clip->schedule;
    const Guidance *guidance = &clip->guidance;
    const Branch *guided = &guidance->branches[0];
    Solver solver = clip->model->sampling.solver;
    exec_phase(exec, NVFP4_PHASE_DENOISE, schedule->steps);
    prepare_tokens(exec, clip, &feed->window, sequence);
    Tensor times = cosmos3_embed_timesteps(exec, clip->transformer, schedule->timesteps, schedule->steps);
    noise_fill_latents(exec, noise, sequence->latents);
    hold_clean_frames(exec, sequence->latents, clean);
    Sampler video = sampler_begin(exec, solver, schedule, noise, sequence->latents), sound = {0};
    if (sequence->sound_count) {
        noise_fill_latents(exec, noise, sequence->sound);
        sound = sampler_begin(exec, solver, schedule, noise, sequence->sound);
    }
    WanPreview preview = {0};
    if (exec->request->preview)
        preview = wan_preview_begin(exec, &clip->model->vae_config, g_atomic_pointer_get(&clip->model->preview_map));

    for (Steps steps = begin_steps(exec, clip, sequence); steps_next(exec, &steps);) {
        int step = steps.index;
        cosmos3_predict(exec, clip->transformer, &steps, sequence, tensor_slice(times, 0, step, 1), guidance->branches,
                        guidance->branch_count);
        guidance_apply(exec, guidance, steps.mode.unguided);
        if (clean.rank)
            RUN(exec, combine, .out = tensor_slice(guided->velocity, 0, 0, clean.shape[0]));
        if (exec->request->preview)
            wan_window_preview(exec, &preview, &feed->window, schedule, step, sequence->latents, guided->velocity,
                               feed->preview);
        sampler_step(exec, &video, step, guided->velocity);
        hold_clean_frames(exec, sequence->latents, clean);
        if (sequence->sound_count)
            sampler_step(exec, &sound, step, guided->sound_velocity);
        exec_require_finite(exec, sequence->latents, "The transformer");
        exec_progress(exec, step + 1);
    }
}

static void decode_sound(Exec *exec, const Clip *clip, const Window *window, Tensor latents)
{
    const OobleckConfig *config = &clip->sound.config;
    SoundSpan span = sound_span(exec->request, config->rate, config->channels, window->repeated, window->first_frame,
                                window->frames);
    span.fade_in = window->repeated > 0;
    span.fade_out = !window->last || exec->request->chain;
    oobleck_decode(exec, clip->sound.decoder, as_rows(latents), output_sound, &span);
    output_sound_finish(exec, &span);
}

static void decode(Exec *exec, Feed *feed, const Sequence *sequence)
{
    const Clip *clip = feed->clip;
    const Window *window = &feed->window;
    exec_phase(exec, NVFP4_PHASE_DECODE, window->frames);
    if (sequence->sound_count)
        decode_sound(exec, clip, window, sequence->sound);
    wan_window_decode(exec, clip->decoder, window, &feed->lead, sequence->latents);
}

void cosmos3_generate(Exec *exec, void *data)
{
    Clip *clip = data;
    const Cosmos3Config *config = &clip->model->config;
    Feed feed = feed_open(exec, clip);
    const Window *window = &feed.window;
    Noise noise = noise_start(exec->request->seed);
    Sequence sequence = {0};
    guint64 before_text = 0;
    while (feed_next_window(exec, &feed)) {
        int layers = window->index == 0 ? config->layers : 0;
        exec_phase(exec, NVFP4_PHASE_ENCODE,
                   layers + window->given + (gint64)(clip->control_count - clip->idle_controls) * window->pictures);
        if (window->index == 0) { /* later windows have its shape and its text */
            sequence = clip_sequence(clip, window->pictures);
            sequence.latents = new_latents(exec, clip, &sequence.video, sequence.video.frames);
            if (sequence.sound_count)
                sequence.sound = exec_tensor(exec, TYPE_F32, SHAPE(sequence.sound_count, 1, 1, config->sound_channels));
            before_text = exec_mark(exec);
            encode_text(exec, clip);
            if (clip->fits_preview)
                wan_preview_fit(exec, &clip->model->vae_config, clip->encoder, &clip->model->preview_map);
        }
        guint64 after_text = exec_mark(exec);
        Tensor clean = encode_inputs(exec, &feed, &sequence, layers);
        denoise(exec, clip, &feed, &sequence, clean, &noise);
        exec_release(exec, window->last ? before_text : after_text);
        decode(exec, &feed, &sequence);
    }
    lead_hand_on(exec, &feed.lead);
    noise_clear(&noise);
    feed_close(&feed);
}
