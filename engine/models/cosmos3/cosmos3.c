/* The recipe: from a folder and a request to frames. */
#include "models/cosmos3/cosmos3.h"

#include "codecs/wan.h"
#include "models/cosmos3/prompt.h"
#include "models/cosmos3/transformer.h"
#include "runtime/error.h"
#include "runtime/options.h"
#include "runtime/output.h"

enum { MAX_VIDEO_TOKENS = 1 << 20 }; /* 1280 x 720 x 189 has 44,160 */

typedef struct {
    char *transformer_folder, *vae_folder, *tokenizer_folder;
    Cosmos3Config config;
    Cosmos3Sampling sampling;
    WanConfig vae_config;
    Checkpoint *transformer, *vae;
    Tokenizer *tokenizer;
} Model;

typedef struct {
    const Model *model;
    Cosmos3Transformer *transformer;
    WanDecoder *decoder;
    VideoShape video;
    Schedule schedule;
    Branch branches[MAX_BRANCHES]; /* the prompt's, then the negative prompt's */
    int branch_count;
} Clip;

static gboolean claims(const char *class_name)
{
    return g_str_has_prefix(class_name, "Cosmos3");
}

static void unload_model(Model *model)
{
    g_clear_pointer(&model->tokenizer, tokenizer_free);
    g_clear_pointer(&model->vae, checkpoint_free);
    g_clear_pointer(&model->transformer, checkpoint_free);
}

static void close_model(void *data)
{
    Model *model = data;
    unload_model(model);
    g_free(model->tokenizer_folder);
    g_free(model->vae_folder);
    g_free(model->transformer_folder);
    g_free(model);
}

static char *component_folder(const ModelSource *source, Nvfp4Component component, const char *name)
{
    const char *other = source->components[component];
    return other ? g_strdup(other) : g_build_filename(source->folder, name, NULL);
}

/* Some published copies have transformer/transformer/. */
static char *transformer_folder(const char *folder)
{
    g_autofree char *outer = g_build_filename(folder, "transformer", NULL);
    g_autofree char *nested = g_build_filename(outer, "transformer", NULL);
    return g_file_test(nested, G_FILE_TEST_IS_DIR) ? g_steal_pointer(&nested) : g_steal_pointer(&outer);
}

static gboolean read_configs(Model *model, const ModelSource *source, GError **error)
{
    if (!cosmos3_config_read(&model->config, model->transformer_folder, error) ||
        !cosmos3_sampling_read(&model->sampling, source->folder, source->index, model->config.is_edge, error) ||
        !wan_config_read(&model->vae_config, model->vae_folder, error))
        return FALSE;
    return model->config.latent_channels == model->vae_config.latent_channels ||
           fail(error, NVFP4_ERROR_BAD_MODEL,
                "The VAE in %s has a z_dim of %d, but the transformer's latent_channel is %d. Use the model's own VAE.",
                model->vae_folder, model->vae_config.latent_channels, model->config.latent_channels);
}

static void *open_model(const ModelSource *source, ModelInfo *info, GError **error)
{
    Model *model = g_new0(Model, 1);
    model->transformer_folder = transformer_folder(source->folder);
    model->vae_folder = component_folder(source, NVFP4_COMPONENT_VAE, "vae");
    model->tokenizer_folder = component_folder(source, NVFP4_COMPONENT_TOKENIZER, "text_tokenizer");
    if (!read_configs(model, source, error)) {
        close_model(model);
        return NULL;
    }
    gboolean edge = model->config.is_edge;
    int distilled_steps = model->sampling.distilled_steps;
    *info = (ModelInfo){
        .public = {.family = "cosmos3",
                   .width = edge ? 832 : 1280,
                   .height = edge ? 480 : 720,
                   .fps = (int)model->config.base_fps,
                   .frames = edge ? 121 : 189,
                   .size_multiple = MAX(2, model->vae_config.space_factor)},
        .steps = distilled_steps ? distilled_steps : 35,
        .guidance = distilled_steps ? 1 : 6,
    };
    return model;
}

static void free_clip(void *data)
{
    Clip *clip = data;
    for (int b = 0; b < MAX_BRANCHES; b++)
        g_clear_pointer(&clip->branches[b].ids, g_array_unref);
    g_clear_pointer(&clip->decoder, wan_decoder_free);
    g_clear_pointer(&clip->transformer, cosmos3_transformer_free);
    g_free(clip);
}

static gboolean bind_weights(Clip *clip, const LayoutOverrides *layout, GError **error)
{
    const Model *model = clip->model;
    return (clip->transformer = cosmos3_transformer_new(&model->config, model->transformer, layout, error)) &&
           (clip->decoder = wan_decoder_new(&model->vae_config, model->vae, error));
}

static Clip *new_clip(const Model *model)
{
    Clip *clip = g_new0(Clip, 1);
    clip->model = model;
    return clip;
}

static gboolean load_model(void *data, FileCache *files, const LayoutOverrides *layout, GCancellable *cancellable,
                           GError **error)
{
    Model *model = data;
    if (model->tokenizer)
        return TRUE;
    /* A trial binding reports bad weights at once, since a real tokenizer takes a second or two to read. */
    Clip *trial = new_clip(model);
    gboolean loaded = (model->transformer = checkpoint_open(files, model->transformer_folder, error)) &&
                      (model->vae = checkpoint_open(files, model->vae_folder, error)) &&
                      bind_weights(trial, layout, error) &&
                      (model->tokenizer = tokenizer_load(model->tokenizer_folder, cancellable, error));
    free_clip(trial);
    if (!loaded)
        unload_model(model);
    return loaded;
}

static gboolean shape_video(Clip *clip, const Nvfp4Request *request, GError **error)
{
    const WanConfig *vae = &clip->model->vae_config;
    clip->video = (VideoShape){wan_latent_frames(vae, (int)request->frames), request->height / vae->space_factor,
                               request->width / vae->space_factor, vae->time_factor, request_fps(request)};
    int64_t tokens = cosmos3_token_count(&clip->model->config, &clip->video);
    return tokens <= MAX_VIDEO_TOKENS ||
           fail(error, NVFP4_ERROR_BAD_SETTING,
                "A size of %dx%d with num-frames=%u makes %" G_GINT64_FORMAT
                " tokens, and the limit is %d. Ask for a smaller or shorter clip.",
                request->width, request->height, request->frames, tokens, MAX_VIDEO_TOKENS);
}

static gboolean tokenize_prompts(Clip *clip, const Nvfp4Request *request, GError **error)
{
    const Model *model = clip->model;
    PromptStyle style = {
        .width = request->width,
        .height = request->height,
        .frames = (int)(clip->video.frames - 1) * clip->video.time_factor + 1,
        .fps = clip->video.fps,
        .is_edge = model->config.is_edge,
        .system_prompt = model->sampling.system_prompt,
        .clip_sentences = TRUE,
    };
    const Option options[] = {
        {"system-prompt", .flag = &style.system_prompt}, {"clip-sentences", .flag = &style.clip_sentences}, {0}};
    if (!options_parse(request->options, options, error))
        return FALSE;
    clip->branch_count = request->guidance == 1 ? 1 : 2;
    if (clip->branch_count == 1 && *request->negative_prompt)
        request_notify(request, NVFP4_NOTICE_WARNING, "With guidance=1, the negative prompt has no effect.");
    for (int b = 0; b < clip->branch_count; b++) {
        clip->branches[b].ids = cosmos3_tokenize(model->tokenizer, model->config.vocabulary, &style,
                                                 b ? request->negative_prompt : request->prompt, b, error);
        if (!clip->branches[b].ids)
            return FALSE;
    }
    return TRUE;
}

static void *prepare_clip(const void *data, Nvfp4Request *request, GError **error)
{
    const Model *model = data;
    Clip *clip = new_clip(model);
    if (!shape_video(clip, request, error) || !cosmos3_schedule(&clip->schedule, &model->sampling, request, error) ||
        !tokenize_prompts(clip, request, error) || !bind_weights(clip, &request->layout, error))
        g_clear_pointer(&clip, free_clip);
    return clip;
}

static void denoise(Exec *exec, Clip *clip, Tensor latents)
{
    const Schedule *schedule = &clip->schedule;
    Branch *branches = clip->branches;
    exec_phase(exec, NVFP4_PHASE_DENOISE, schedule->steps);
    for (int b = 0; b < clip->branch_count; b++)
        cosmos3_place_video(exec, &clip->model->config, &clip->video, &branches[b]);
    Tensor times = cosmos3_embed_timesteps(exec, clip->transformer, schedule->timesteps, schedule->steps);
    Noise noise = noise_start(exec->request->seed);
    noise_fill_latents(exec, &noise, latents);
    Sampler sampler = sampler_begin(exec, clip->model->sampling.solver, schedule, &noise, latents);

    /* From the second on, all steps use memory alike. */
    int steps = exec->dry ? MIN(schedule->steps, 2) : schedule->steps;
    for (int step = 0; step < steps && exec_ok(exec); step++) {
        cosmos3_predict(exec, clip->transformer, latents, tensor_slice(times, 0, step, 1), branches,
                        clip->branch_count);
        if (clip->branch_count == 2)
            guide(exec, branches[0].velocity, branches[1].velocity, exec->request->guidance);
        sampler_step(exec, &sampler, step, branches[0].velocity);
        exec_require_finite(exec, latents, "The transformer");
        exec_progress(exec, step + 1);
    }
    noise_clear(&noise);
}

static void generate(Exec *exec, void *data)
{
    Clip *clip = data;
    const Cosmos3Config *config = &clip->model->config;
    const VideoShape *video = &clip->video;

    exec_phase(exec, NVFP4_PHASE_ENCODE, config->layers);
    Tensor latents =
        exec_tensor(exec, TYPE_F32, SHAPE(video->frames, video->height, video->width, config->latent_channels));
    guint64 mark = exec_mark(exec);
    cosmos3_encode_text(exec, clip->transformer, clip->branches, clip->branch_count);
    for (int b = 0; b < clip->branch_count; b++)
        exec_require_finite(exec, clip->branches[b].text, "The transformer");
    denoise(exec, clip, latents);
    exec_release(exec, mark);

    exec_phase(exec, NVFP4_PHASE_DECODE, exec->request->frames);
    wan_decoder_begin(exec, clip->decoder, video->height, video->width, (int)exec->request->frames, output_frame);
    for (int64_t frame = 0; frame < video->frames && exec_ok(exec); frame++)
        wan_decoder_push(exec, clip->decoder, tensor_at(latents, frame));
    wan_decoder_finish(exec, clip->decoder);
}

const Family cosmos3_family = {claims, open_model, load_model, close_model, prepare_clip, generate, free_clip};
