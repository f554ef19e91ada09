#include "models/cosmos25/stages.h"

#include <math.h>

#include "codecs/wan/window.h"

Tensor cosmos25_new_latents(Exec *exec, const Cosmos25Clip *clip, int pictures, int views)
{
    const WanConfig *vae = &clip->model->vae_config;
    return exec_tensor(exec, TYPE_F32,
                       SHAPE((int64_t)views * wan_latent_frames(vae, pictures),
                             clip->request->height / vae->space_factor, clip->request->width / vae->space_factor,
                             vae->latent_channels));
}

int cosmos25_text_layers(const Cosmos25Clip *clip)
{
    return language_config(clip->language)->layers;
}

typedef struct {
    LanguagePass passes[COSMOS25_MAX_PROMPTS];
    Tensor features;
    Tensor correction; /* F32 [1, width] */
} Gathering;

/* Each layer's output is standardized, and laid beside the others. */
static void gather_layer(Exec *exec, int layer, void *data)
{
    const Gathering *gathering = data;
    int64_t width = gathering->correction.shape[1];
    for (int64_t p = 0; p < gathering->features.shape[0]; p++)
        RUN(exec, norm, gathering->passes[p].state,
            tensor_slice(tensor_at(gathering->features, p), 1, layer * width, width), .epsilon = 1e-16f,
            .scale.table = gathering->correction, .kind = NORM_LAYER);
    exec_progress(exec, layer + 1);
}

Tensor cosmos25_encode_prompts(Exec *exec, Cosmos25Clip *clip)
{
    int64_t width = language_config(clip->language)->layer.width;
    Gathering gathering = {
        .features = exec_activations(exec, SHAPE(clip->prompt_count, COSMOS25_TEXT_TOKENS, clip->config.text_inputs))};
    guint64 mark = exec_mark(exec);
    gathering.correction = exec_tensor(exec, TYPE_F32, SHAPE(1, width));
    float *factors = exec_write(exec, gathering.correction);
    if (factors) { /* the reference's variance has the divisor n - 1, and a layer norm's n */
        for (int64_t i = 0; i < width; i++)
            factors[i] = (float)sqrt(1 - 1 / (double)width);
        exec_write_done(exec, gathering.correction);
    }
    for (int p = 0; p < clip->prompt_count; p++)
        gathering.passes[p] =
            (LanguagePass){clip->prompts[p], exec_activations(exec, SHAPE(COSMOS25_TEXT_TOKENS, width))};
    language_encode(exec, clip->language, gathering.passes, clip->prompt_count, gather_layer, &gathering);
    exec_require_finite(exec, gathering.features, "The text encoder");
    exec_release(exec, mark);
    return gathering.features;
}

void cosmos25_fit_preview(Exec *exec, Cosmos25Clip *clip)
{
    if (clip->fits_preview)
        wan_preview_fit(exec, &clip->model->vae_config, clip->encoder, &clip->model->preview_map);
}

Noise cosmos25_noise_start(const Cosmos25Clip *clip, guint64 seed)
{
    gboolean numpy = clip->config.dialect == DIALECT_NVIDIA && clip->solver == SOLVER_UNIPC;
    return numpy ? noise_start_numpy(seed) : noise_start(seed);
}

/* Sets the clean frames of each view; with no tensor, to zeros. */
static void set_clean_frames(Exec *exec, const Cosmos25Pass *pass, Tensor latents, Tensor clean)
{
    int64_t count = pass->clean_frames;
    for (int64_t view = 0; view < pass->views && count; view++)
        RUN(exec, combine, tensor_slice(latents, 0, view * pass->frames, count),
            {{1, clean.rank ? tensor_slice(clean, 0, view * count, count) : clean}});
}

/* The references hide the solver's clean frames from the transformer, and move them at a velocity of noise - clean. As
 * that starts from pure noise at a sigma below 1, they end with a trace of it. */
static Tensor clean_frames_at_end(Exec *exec, const Cosmos25Denoising *denoising, float first_sigma)
{
    const Cosmos25Pass *pass = denoising->pass;
    int64_t count = pass->clean_frames;
    Tensor clean = denoising->clean, end = count ? exec_tensor(exec, TYPE_F32, clean.rank, clean.shape) : clean;
    for (int64_t view = 0; view < pass->views && count; view++)
        RUN(exec, combine, tensor_slice(end, 0, view * count, count),
            {{first_sigma, tensor_slice(clean, 0, view * count, count)},
             {1 - first_sigma, tensor_slice(denoising->latents, 0, view * pass->frames, count)}});
    return end;
}

static Steps begin_steps(Exec *exec, const Cosmos25Clip *clip, const Cosmos25Pass *pass)
{
    TokenGrid grid = clip->grid;
    grid.given_frames = pass->clean_frames;
    Steps steps = steps_begin(clip->schedule.steps, clip->schedule.sigmas);
    for (int b = 0; b < clip->branch_count; b++)
        steps_add_branch(exec, &steps, &grid, grid.tokens, clip->config.width);
    return steps;
}

void cosmos25_denoise(Exec *exec, Cosmos25Clip *clip, const Cosmos25Denoising *denoising)
{
    const Schedule *schedule = &clip->schedule;
    const Cosmos25Pass *pass = denoising->pass;
    Tensor latents = denoising->latents;
    guint64 mark = exec_mark(exec);
    Steps steps = begin_steps(exec, clip, pass);
    Cosmos25Step step = {pass, &steps, .latents = latents, .branches = clip->branches};
    for (int b = 0; b < clip->branch_count; b++)
        step.velocities[b] = exec_tensor(exec, TYPE_F32, latents.rank, latents.shape);
    Tensor guided = step.velocities[0];
    Sampler sampler = sampler_begin(exec, clip->solver, schedule, NULL, latents);
    WanPreview preview = {0};
    if (exec->request->preview)
        preview = wan_preview_begin(exec, &clip->model->vae_config, g_atomic_pointer_get(&clip->model->preview_map));
    Tensor clean_at_end = clean_frames_at_end(exec, denoising, schedule->sigmas[0]);
    set_clean_frames(exec, pass, latents, denoising->clean);

    while (steps_next(exec, &steps)) {
        float time = schedule->timesteps[steps.index], guidance = (float)clip->guidance;
        step.branch_count = steps.mode.unguided ? 1 : clip->branch_count;
        step.times = (Cosmos25Times){time, clip->clean_time > 0 ? clip->clean_time : time};
        if (denoising->predict)
            denoising->predict(exec, &step, denoising->data);
        else
            cosmos25_predict(exec, clip->transformer, &step, NULL, NULL);
        if (step.branch_count > 1)
            RUN(exec, combine, guided, {{1 + guidance, guided}, {-guidance, step.velocities[1]}});
        set_clean_frames(exec, pass, guided, (Tensor){0});
        if (exec->request->preview)
            wan_window_preview(exec, &preview, denoising->window, schedule, steps.index, latents, guided,
                               denoising->preview);
        sampler_step(exec, &sampler, steps.index, guided);
        set_clean_frames(exec, pass, latents, denoising->clean);
        exec_require_finite(exec, latents, "The transformer");
        exec_progress(exec, steps.index + 1);
    }
    set_clean_frames(exec, pass, latents, clean_at_end);
    exec_release(exec, mark);
}
