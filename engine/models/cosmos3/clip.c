#include "models/cosmos3/clip.h"

#include "models/cosmos/windows.h"
#include "models/cosmos3/prompt.h"
#include "runtime/error.h"
#include "runtime/options.h"

enum { MAX_TOKENS = 1 << 20 }; /* 1280 x 720 x 189 has 44,160 */

typedef struct {
    gboolean system_prompt, clip_sentences;
    double window, control_guidance; /* negative unless they are given */
    ActionOptions actions;
} Options;

void clip_free(Clip *clip)
{
    guidance_clear(&clip->guidance);
    actions_clear(&clip->actions);
    g_bytes_unref(clip->previous.pixels);
    g_clear_pointer(&clip->sound.decoder, oobleck_decoder_free);
    g_clear_pointer(&clip->sound.checkpoint, checkpoint_free);
    g_clear_pointer(&clip->decoder, wan_decoder_free);
    g_clear_pointer(&clip->encoder, wan_encoder_free);
    g_clear_pointer(&clip->transformer, cosmos3_transformer_free);
    g_free(clip);
}

static int compare_controls(gconstpointer a, gconstpointer b, G_GNUC_UNUSED gpointer data)
{
    const Nvfp4Input *first = *(const Nvfp4Input *const *)a, *second = *(const Nvfp4Input *const *)b;
    return first->weight != second->weight ? (first->weight > second->weight ? 1 : -1)
                                           : control_rank(first->kind) - control_rank(second->kind);
}

static gboolean find_inputs(Clip *clip, GError **error)
{
    const Nvfp4Request *request = clip->request;
    for (guint i = 0; i < request->inputs->len; i++) {
        const Nvfp4Input *input = request->inputs->pdata[i];
        if (input->role != NVFP4_ROLE_CONTROL)
            continue;
        if (clip->control_count == MAX_CONTROLS)
            return REFUSE("There are too many controls. Use up to %d.", MAX_CONTROLS);
        clip->controls[clip->control_count++] = input;
        clip->idle_controls += input->weight == 0;
    }
    g_qsort_with_data((const void *)clip->controls, clip->control_count, sizeof(gpointer), compare_controls, NULL);
    clip->init = request_find_input(request, NVFP4_ROLE_INIT);
    if (request->chain && !clip->init)
        clip->previous = chain_get_ending(request->chain);

    if (request->task == NVFP4_TASK_EDIT)
        return REFUSE("This model cannot do task=edit. It can use: auto, continue. To restyle a video, make a control "
                      "of it.");
    if (request->task == NVFP4_TASK_CONTINUE && !clip->init && !request->chain)
        return REFUSE("task=continue needs a video as the init input. Give one, or leave task unset.");
    return !clip->init || clip->control_count || request->frames > 1 ||
           REFUSE("The init input would be the only frame, since this model cannot edit images. Ask for more frames.");
}

static gboolean read_options(const Clip *clip, Options *options, GError **error)
{
    gboolean transfer = clip->control_count > 0;
    *options = (Options){transfer || clip->model->sampling.system_prompt, -1, .window = -1, .control_guidance = -1};
    const Option known[] = {
        {"system-prompt", .flag = &options->system_prompt},
        {"clip-sentences", .flag = &options->clip_sentences},
        {"window", .number = &options->window, MIN_WINDOW, MAX_WINDOW},
        {"control-guidance", .number = &options->control_guidance, 0, MAX_CONTROL_GUIDANCE},
        ACTION_OPTIONS(&options->actions),
        {0},
    };
    if (!options_parse(clip->request->options, known, error))
        return FALSE;
    if (options->clip_sentences < 0)
        options->clip_sentences = !transfer && !options->actions.path;
    if (options->window != (int)options->window)
        return REFUSE("In options, window is not a whole number. Give a count of frames.");
    return transfer || options->control_guidance < 0 ||
           REFUSE("In options, control-guidance needs a control input. Give one, or leave that unset.");
}

/* The canvas, and the defaults that NVIDIA gives for forward dynamics. */
static gboolean take_actions(Clip *clip, Nvfp4Request *request, const ActionOptions *options, GError **error)
{
    if (!cosmos3_actions_read(&clip->actions, &clip->action_domain, options, &clip->model->config, error))
        return FALSE;
    if (!clip->actions.count)
        return TRUE;
    if (clip->control_count || clip->model->sampling.distilled_steps)
        return REFUSE("Actions cannot be used with a %s. Leave them out.",
                      clip->control_count ? "control" : "distilled model");
    if ((!clip->init && !clip->previous.pixels) || request->task == NVFP4_TASK_CONTINUE)
        return REFUSE("Actions start from one picture. Give it as the init input, and leave task unset.");
    actions_settle_frames(&clip->actions, request, "the last one is repeated");
    if (request->defaulted.steps)
        request->steps = 30;
    if (request->defaulted.guidance)
        request->guidance = 1;
    return cosmos3_actions_choose_canvas(options, request, &clip->canvas_width, &clip->canvas_height, error);
}

static gboolean open_sound(Clip *clip, GError **error)
{
    const Cosmos3Model *model = clip->model;
    Sound *sound = &clip->sound;
    if (!model->config.sound_channels || model->sampling.distilled_steps)
        return REFUSE("This model makes only silent video. Ask for no sound, or use a model such as Cosmos3-Nano.");
    if (!g_file_test(model->sound_folder, G_FILE_TEST_IS_DIR))
        return fail(error, NVFP4_ERROR_NOT_FOUND,
                    "Sound needs the folder %s, which does not exist. Download it with the model, or ask for no sound.",
                    model->sound_folder);
    if (!oobleck_config_read(&sound->config, model->sound_folder, error))
        return FALSE;
    if (sound->config.latent_channels != model->config.sound_channels)
        return fail(error, NVFP4_ERROR_BAD_MODEL,
                    "The sound decoder in %s takes %d channels, but the transformer's sound_dim is %d. Use the model's "
                    "own.",
                    model->sound_folder, sound->config.latent_channels, model->config.sound_channels);
    if (clip->control_count)
        request_notify(clip->request, NVFP4_NOTICE_WARNING,
                       "The reference pipeline never makes sound together with a control, so both may be poor.");
    return (sound->checkpoint = checkpoint_open(model->files, model->sound_folder, error)) &&
           (sound->decoder = oobleck_decoder_new(&sound->config, sound->checkpoint, error));
}

/* NVIDIA's limits for the three tiers of size, and its chunks for controls. */
static int default_window(const Clip *clip)
{
    int pixels = clip->request->width * clip->request->height;
    if (clip->control_count)
        return clip->control_count == 1 && g_str_equal(clip->controls[0]->kind, "wsm") ? 101 : 93;
    return pixels <= 320 * 256 ? 400 : pixels <= 640 * 640 ? 300 : 200;
}

static gboolean choose_windows(Clip *clip, int asked, GError **error)
{
    const WanConfig *vae = &clip->model->vae_config;
    Windows *windows = &clip->windows;
    windows->overlap = clip->control_count || clip->actions.count ? 1 : cosmos3_init_frames(clip->model);
    clip->inherited = inherited_pictures(&clip->previous, windows->overlap);

    int declared = asked > 0 ? asked : clip->model->defaults.window;
    int limit = wan_whole_pictures(vae, declared ? declared : default_window(clip));
    int frames = (int)clip->request->frames, span = frames + clip->inherited;
    if (limit <= windows->overlap)
        return REFUSE(
            "A window of %d frames has no room for new ones, as it starts with the last %d of the one before. "
            "Set a larger window in options.",
            limit, windows->overlap);
    windows->several = !frames || span > limit;
    windows->padded = declared && clip->control_count;
    windows->pictures = windows->several || (windows->padded && span > 1) ? limit : wan_whole_pictures(vae, span);
    if (windows->several && !declared && !clip->control_count) { /* no more windows, and as short as can be */
        int64_t fresh = span - windows->overlap, count = divide_up(fresh, limit - windows->overlap);
        windows->pictures = wan_whole_pictures(vae, divide_up(fresh, count) + windows->overlap);
    }
    return TRUE;
}

Sequence clip_sequence(const Clip *clip, int pictures)
{
    const Nvfp4Request *request = clip->request;
    const WanConfig *vae = &clip->model->vae_config;
    Sequence sequence = {
        .video = {wan_latent_frames(vae, pictures), request->height / vae->space_factor,
                  request->width / vae->space_factor, vae->time_factor, request_fps(request)},
        .control_count = clip->control_count - clip->idle_controls,
        .action_count = clip->actions.count ? pictures - 1 : 0,
    };
    if (clip->sound.decoder) {
        int64_t samples = (int64_t)(pictures / request_fps(request) * clip->sound.config.rate);
        sequence.sound_count = divide_up(MAX(samples, 1), clip->sound.config.hop);
    }
    return sequence;
}

static gboolean check_tokens(const Clip *clip, GError **error)
{
    Sequence sequence = clip_sequence(clip, clip->windows.pictures);
    int64_t tokens = cosmos3_token_count(&clip->model->config, &sequence);
    return tokens <= MAX_TOKENS ||
           REFUSE("A size of %dx%d with %d frames at once makes %" G_GINT64_FORMAT
                  " tokens, and the limit is %d. Ask for a smaller or shorter clip.",
                  clip->request->width, clip->request->height, clip->windows.pictures, tokens, MAX_TOKENS);
}

static gboolean tokenize_prompts(Clip *clip, const Options *options, GError **error)
{
    const Nvfp4Request *request = clip->request;
    const Cosmos3Model *model = clip->model;
    PromptStyle style = {
        .width = clip->canvas_width,
        .height = clip->canvas_height,
        .frames = clip->windows.pictures,
        .fps = request_fps(request),
        .is_edge = model->config.is_edge,
        .system_prompt = options->system_prompt,
        .clip_sentences = options->clip_sentences,
        .transfer = clip->control_count > 0,
    };
    g_autofree char *caption =
        clip->actions.count ? cosmos3_actions_caption(&options->actions, &style, request->prompt) : NULL;
    const char *const texts[] = {caption ? caption : request->prompt, request->negative_prompt};
    for (int p = 0; p < clip->guidance.prompt_count && p < MAX_PROMPTS; p++)
        if (!(clip->guidance.prompts[p].ids =
                  cosmos3_tokenize(model->tokenizer, model->config.vocabulary, &style, texts[p], p, error)))
            return FALSE;
    return TRUE;
}

static gboolean bind_weights(Clip *clip, const LayoutOverrides *layout, GError **error)
{
    const Cosmos3Model *model = clip->model;
    Heads heads = (clip->sound.decoder ? HEAD_SOUND : 0) | (clip->actions.count ? HEAD_ACTIONS : 0);
    gboolean encodes =
        clip->init || clip->control_count || clip->previous.pixels || clip->windows.several || clip->fits_preview;
    return (clip->transformer =
                cosmos3_transformer_new(&model->config, model->transformer, layout, clip->request, heads, error)) &&
           (clip->decoder = wan_decoder_new(&model->vae_config, model->vae, error)) &&
           (!encodes || (clip->encoder = wan_encoder_new(&model->vae_config, model->vae, error)));
}

gboolean clip_try_weights(Cosmos3Model *model, const LayoutOverrides *layout, GError **error)
{
    Clip *trial = g_new0(Clip, 1);
    trial->model = model;
    gboolean bound = bind_weights(trial, layout, error);
    clip_free(trial);
    return bound;
}

static gboolean work_out(Clip *clip, Nvfp4Request *request, Options *options, GError **error)
{
    const Cosmos3Model *model = clip->model;
    if (!find_inputs(clip, error) || !read_options(clip, options, error) ||
        !take_actions(clip, request, &options->actions, error) || (request->sound && !open_sound(clip, error)) ||
        !choose_windows(clip, (int)options->window, error) || !check_tokens(clip, error))
        return FALSE;
    guidance_init(&clip->guidance, request, &model->defaults, clip->controls, clip->control_count,
                  options->control_guidance);
    if (!cosmos3_schedule(&clip->schedule, &model->sampling, request, clip->control_count > 0, error))
        return FALSE;
    if (clip->guidance.prompt_count == 1 && *request->negative_prompt)
        request_notify(request, NVFP4_NOTICE_WARNING, "With guidance=1, the negative prompt has no effect.");
    return tokenize_prompts(clip, options, error) && bind_weights(clip, &request->layout, error);
}

Clip *clip_new(Cosmos3Model *model, Nvfp4Request *request, GError **error)
{
    Clip *clip = g_new0(Clip, 1);
    clip->model = model;
    clip->request = request;
    clip->canvas_width = request->width;
    clip->canvas_height = request->height;
    clip->fits_preview = request->preview && !g_atomic_pointer_get(&model->preview_map);
    Options options = {0};
    if (!work_out(clip, request, &options, error))
        g_clear_pointer(&clip, clip_free);
    g_free(options.actions.path);
    return clip;
}
