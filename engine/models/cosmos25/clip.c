#include "models/cosmos25/clip.h"

#include "formats.h"
#include "models/cosmos25/lora_rules.h"
#include "runtime/error.h"

enum { MAX_TOKENS = 1 << 20 }; /* seven views of 1280 x 720 x 29 have 201,600 */
enum { MAX_OPTIONS = 32 };

static void take_defaults(Nvfp4Request *request, const Cosmos25Variant *variant)
{
    if (request->defaulted.steps)
        request->steps = variant->steps;
    if (request->defaulted.guidance)
        request->guidance = variant->guidance;
}

Cosmos25Clip *cosmos25_clip_new(Cosmos25Model *model, Nvfp4Request *request, GCancellable *cancellable, GError **error)
{
    const Cosmos25Variant *variant = cosmos25_variant_choose(model, request, error);
    if (!variant)
        return NULL;
    if (request->sound) {
        REFUSE("This model makes only silent video. Ask for no sound.");
        return NULL;
    }
    if (variant != model->variant) /* otherwise they are in place, or a folder's own are */
        take_defaults(request, variant);
    Cosmos25Clip *clip = g_new0(Cosmos25Clip, 1);
    *clip = (Cosmos25Clip){model, request, variant, cancellable, .config = model->config};
    clip->fits_preview = request->preview && !g_atomic_pointer_get(&model->preview_map);
    if (!variant->recipe->prepare(clip, error))
        g_clear_pointer(&clip, cosmos25_clip_free);
    return clip;
}

void cosmos25_clip_free(Cosmos25Clip *clip)
{
    g_clear_pointer(&clip->own, clip->variant->recipe->free_own);
    for (int i = 0; i < clip->prompt_count; i++)
        language_prompt_free(clip->prompts[i]);
    g_clear_pointer(&clip->decoder, wan_decoder_free);
    g_clear_pointer(&clip->encoder, wan_encoder_free);
    g_clear_pointer(&clip->transformer, cosmos25_transformer_free);
    g_clear_pointer(&clip->language, language_free);
    g_clear_pointer(&clip->other_file, checkpoint_free);
    g_free(clip);
}

/* NVIDIA's sampler works in angles, which come to these levels. It takes more steps from a shifted grid. */
static gboolean settle_distilled(Cosmos25Clip *clip, GError **error)
{
    const Nvfp4Request *request = clip->request;
    const char *refused = request->guidance != 0                     ? "guidance"
                          : *request->negative_prompt                ? "negative-prompt"
                          : request->schedule != NVFP4_SCHEDULE_AUTO ? "schedule"
                          : request->shift != 0                      ? "shift"
                                                                     : NULL;
    if (refused)
        return REFUSE("This model is distilled, with its guidance and its noise levels built in, so it cannot use %s. "
                      "Leave that unset.",
                      refused);
    enum { TRAINED_STEPS = 4, SHIFT = 5 };
    int steps = (int)request->steps;
    double levels[MAX_STEPS];
    for (int i = 0; i < steps; i++)
        levels[i] = 1 - (double)i / MAX(steps, TRAINED_STEPS);
    schedule_fixed(&clip->schedule, steps, 1, levels, SHIFT);
    for (int i = 0; i < steps; i++)
        clip->schedule.timesteps[i] = round_to_bf16(clip->schedule.sigmas[i]);
    clip->clean_time = round_to_bf16(clip->clean_time);
    clip->solver = SOLVER_REMIX;
    return TRUE;
}

static gboolean settle_sampling(Cosmos25Clip *clip, GError **error)
{
    Cosmos25Sampling sampling = clip->variant->sampling;
    clip->clean_time = clip->variant->clean_time;
    if (sampling == SAMPLING_DISTILLED)
        return settle_distilled(clip, error);
    Grids grids = {1000,
                   sampling == SAMPLING_KARRAS ? NVFP4_SCHEDULE_KARRAS : NVFP4_SCHEDULE_NATIVE,
                   NVFP4_SCHEDULE_NATIVE,
                   .shift = 5,
                   .sigma_min = 0.01,
                   .sigma_max = 200};
    Schedule *schedule = &clip->schedule;
    if (!grids_choose(sampling == SAMPLING_FOLDER ? &clip->model->grids : &grids, clip->request, schedule, error))
        return FALSE;
    for (int i = 0; i < schedule->steps; i++)
        schedule->timesteps[i] = sampling == SAMPLING_FOLDER ? schedule->sigmas[i] : schedule->timesteps[i] * 0.001f;
    clip->solver = SOLVER_UNIPC;
    return TRUE;
}

static gboolean settle_guidance(Cosmos25Clip *clip, gboolean default_negative, GError **error)
{
    Nvfp4Request *request = clip->request;
    clip->guidance = request->guidance - (clip->variant->guiding == GUIDING_FROM_NEGATIVE);
    gboolean guided = clip->config.dialect == DIALECT_DIFFUSERS ? clip->guidance > 1 : clip->guidance != 0;
    if (!guided && *request->negative_prompt)
        request_notify(request, NVFP4_NOTICE_WARNING, "With guidance=%g, the negative prompt has no effect.",
                       request->guidance);
    if (guided && default_negative && !*request->negative_prompt)
        nvfp4_request_set_negative_prompt(request, clip->variant->negative_prompt);
    clip->branch_count = guided ? 2 : 1;
    for (int b = 0; b < clip->branch_count; b++) {
        int prompt = cosmos25_clip_add_prompt(clip, b ? request->negative_prompt : request->prompt, error);
        if (prompt < 0)
            return FALSE;
        for (int view = 0; view < COSMOS25_MAX_VIEWS; view++)
            clip->branches[b].prompts[view] = prompt;
    }
    return TRUE;
}

gboolean cosmos25_clip_settle(Cosmos25Clip *clip, const Option *options, GError **error)
{
    g_autofree char *variant = NULL; /* which is chosen already */
    gboolean default_negative = TRUE;
    Option known[MAX_OPTIONS] = {{"variant", .text = &variant}, {"default-negative-prompt", .flag = &default_negative}};
    for (int i = 2; i < MAX_OPTIONS - 1 && options->key; i++)
        known[i] = *options++;
    return options_parse(clip->request->options, known, error) && settle_sampling(clip, error) &&
           settle_guidance(clip, default_negative, error);
}

/* The transformer was trained with the template and the padding among its text, and with no mask. */
int cosmos25_clip_add_prompt(Cosmos25Clip *clip, const char *text, GError **error)
{
    const Cosmos25Model *model = clip->model;
    gint32 pad = tokenizer_pad(model->tokenizer);
    if (pad < 0 || tokenizer_find(model->tokenizer, "<|im_start|>") < 0) {
        fail(error, NVFP4_ERROR_BAD_MODEL, "The tokenizer in %s lacks Qwen's special tokens. Use Cosmos-Reason1's.",
             model->tokenizer_path);
        return -1;
    }
    g_autofree char *chat =
        g_strconcat("<|im_start|>system\nYou are a helpful assistant who will provide prompts to an image generator."
                    "<|im_end|>\n<|im_start|>user\n",
                    text, "<|im_end|>\n", NULL);
    g_autoptr(LanguagePrompt) prompt = language_prompt_new(model->tokenizer);
    if (!language_prompt_add_text(prompt, chat, error))
        return -1;
    if (prompt->ids->len > COSMOS25_TEXT_TOKENS)
        request_notify(clip->request, NVFP4_NOTICE_WARNING,
                       "The %s is %u tokens too long for this model, which does not see its end. Shorten it.",
                       text == clip->request->negative_prompt ? "negative prompt" : "prompt",
                       prompt->ids->len - COSMOS25_TEXT_TOKENS);
    while (prompt->ids->len < COSMOS25_TEXT_TOKENS)
        g_array_append_val(prompt->ids, pad);
    g_array_set_size(prompt->ids, COSMOS25_TEXT_TOKENS);
    clip->prompts[clip->prompt_count] = g_steal_pointer(&prompt);
    return clip->prompt_count++;
}

gboolean cosmos25_clip_set_window(Cosmos25Clip *clip, int pictures, int views, GError **error)
{
    const Nvfp4Request *request = clip->request;
    const WanConfig *vae = &clip->model->vae_config;
    int side = clip->config.max_side * vae->space_factor, patch = COSMOS25_PATCH * vae->space_factor;
    int frames = wan_latent_frames(vae, pictures);
    if (MAX(request->width, request->height) > side)
        return REFUSE("This model cannot make the size %dx%d. Use sides of up to %d.", request->width, request->height,
                      side);
    if (frames > clip->config.max_frames)
        return REFUSE("This model cannot make %d frames at once. In options, set a window of up to %d.", pictures,
                      wan_pictures(vae, clip->config.max_frames));
    int64_t per_frame = (int64_t)(request->width / patch) * (request->height / patch),
            tokens = per_frame * views * frames;
    clip->grid = (TokenGrid){tokens, .views = views, .frames = frames, .per_frame = per_frame};
    return tokens <= MAX_TOKENS || REFUSE("A size of %dx%d with %d frames at once makes %" G_GINT64_FORMAT
                                          " tokens, and the limit is %d. Ask for a smaller or shorter clip.",
                                          request->width, request->height, pictures, tokens, MAX_TOKENS);
}

static gboolean open_language(Cosmos25Clip *clip, GError **error)
{
    const Cosmos25Model *model = clip->model;
    if (!(clip->language = language_open(model->files, model->text_encoder_path, (LanguageUse){0}, error)))
        return FALSE;
    const LanguageConfig *config = language_config(clip->language);
    return (int64_t)config->layers * config->layer.width == clip->config.text_inputs ||
           fail(error, NVFP4_ERROR_BAD_MODEL,
                "The text encoder in %s has %d layers of %d values, but the transformer reads %d for each token. Use "
                "Cosmos-Reason1-7B.",
                model->text_encoder_path, config->layers, config->layer.width, clip->config.text_inputs);
}

gboolean cosmos25_clip_bind(Cosmos25Clip *clip, void (*more)(Binder *binder, Cosmos25Clip *clip), GError **error)
{
    const Cosmos25Model *model = clip->model;
    const Checkpoint *file = clip->other_file ? clip->other_file : model->transformer;
    Binder binder = cosmos25_binder_start(&clip->config, file, &clip->request->layout);
    clip->transformer = cosmos25_transformer_bind(&binder, &clip->config);
    if (more)
        more(&binder, clip);
    lora_attach(&binder, clip->request, &cosmos25_lora_naming);
    return binder_finish(&binder, error) && (clip->decoder = wan_decoder_new(&model->vae_config, model->vae, error)) &&
           (clip->encoder = wan_encoder_new(&model->vae_config, model->vae, error)) && open_language(clip, error);
}
