/* The family: where a model's parts are, and what it can do. */
#include "models/h3/h3.h"

#include "models/h3/components.h"
#include "models/h3/recipe.h"

enum { DEFAULT_STEPS = 20, MAX_SHIFT = 100 };

static gboolean claims(const char *class_name)
{
    return g_str_equal(class_name, "MiniMaxH3Pipeline") || g_str_equal(class_name, "MiniMaxH3ModularPipeline");
}

static void close_model(void *data)
{
    H3Model *model = data;
    H3Paths *paths = &model->paths;
    g_clear_pointer(&model->tokenizer, tokenizer_free);
    g_free(paths->transformer);
    g_free(paths->reference_transformer);
    g_free(paths->text_encoder);
    g_free(paths->tokenizer);
    g_free(paths->video_vae);
    g_free(paths->audio_vae);
    g_free(model);
}

static gboolean read_shift(double *shift, const char *folder, const char *name, GError **error)
{
    g_autofree char *scheduler = g_build_filename(folder, name, NULL);
    Config config = config_open_optional(scheduler, "scheduler_config.json");
    *shift = config_number(&config, "shift", *shift, 1.0 / MAX_SHIFT, MAX_SHIFT);
    config_expect_flag(&config, "stochastic_sampling", FALSE, FALSE);
    return config_close(&config, error);
}

/* MiniMax's layout has a folder for each variant, with its shifts in the index. diffusers' has both variants in one. */
static gboolean read_folder(H3Model *model, const ModelSource *source, GError **error)
{
    gboolean official = g_str_equal(config_string(source->index, "_class_name", ""), "MiniMaxH3Pipeline");
    model->paths = (H3Paths){
        .transformer = g_build_filename(source->path, "transformer", NULL),
        .reference_transformer = official ? NULL : g_build_filename(source->path, "transformer_ref", NULL),
        .text_encoder = source_component(source, NVFP4_COMPONENT_TEXT_ENCODER, "text_encoder"),
        .tokenizer = source_component(source, NVFP4_COMPONENT_TOKENIZER, "tokenizer"),
        .video_vae = source_component(source, NVFP4_COMPONENT_VAE, official ? "video_vae" : "vae"),
        .audio_vae = source_component(source, NVFP4_COMPONENT_AUDIO_VAE, "audio_vae"),
    };
    Config own = config_section(source->index, "_minimax_h3"), shifts = config_section(&own, "sigma_shift_scales");
    model->video_shift = config_number(&shifts, "video", model->video_shift, 1.0 / MAX_SHIFT, MAX_SHIFT);
    model->sound_shift = config_number(&shifts, "audio", model->sound_shift, 1.0 / MAX_SHIFT, MAX_SHIFT);
    return read_shift(&model->video_shift, source->path, "scheduler", error) &&
           read_shift(&model->sound_shift, source->path, "audio_scheduler", error);
}

/* A transformer from the hub gets Comfy-Org's smallest networks, and one on this machine has them around it. There, the
 * audio VAE is looked for only by a clip that needs it. */
static gboolean name_components(const ModelSource *source, char **names, GError **error)
{
    if (!names[NVFP4_COMPONENT_TOKENIZER])
        names[NVFP4_COMPONENT_TOKENIZER] = g_strdup("hf://MiniMaxAI/MiniMax-H3/tokenizer");
    static const Nvfp4Component networks[] = {NVFP4_COMPONENT_TEXT_ENCODER, NVFP4_COMPONENT_VAE,
                                              NVFP4_COMPONENT_AUDIO_VAE};
    for (gsize i = 0; i < G_N_ELEMENTS(networks); i++) {
        char **name = &names[networks[i]];
        if (!*name && source->address)
            *name = g_strdup(h3_component_address(networks[i]));
        if (!*name && networks[i] != NVFP4_COMPONENT_AUDIO_VAE &&
            !(*name = h3_find_component(source->files, source->path, networks[i], error)))
            return FALSE;
    }
    return TRUE;
}

static H3Paths single_paths(const ModelSource *source)
{
    return (H3Paths){
        .transformer = g_strdup(source->path),
        .text_encoder = g_strdup(source->components[NVFP4_COMPONENT_TEXT_ENCODER]),
        .tokenizer = g_strdup(source->components[NVFP4_COMPONENT_TOKENIZER]),
        .video_vae = g_strdup(source->components[NVFP4_COMPONENT_VAE]),
        .audio_vae = g_strdup(source->components[NVFP4_COMPONENT_AUDIO_VAE]),
    };
}

/* The processor's folder lies beside the text encoder's. A single file goes with the published processor. */
static gboolean read_areas(H3Model *model, GError **error)
{
    g_autofree char *processor = g_file_test(model->paths.text_encoder, G_FILE_TEST_IS_DIR)
                                     ? g_build_filename(model->paths.text_encoder, "..", "processor", NULL)
                                     : NULL;
    return vision_area_read(&model->image_area, processor, FALSE, error) &&
           vision_area_read(&model->video_area, processor, TRUE, error);
}

static void *open_model(const ModelSource *source, ModelInfo *info, GError **error)
{
    H3Model *model = g_new(H3Model, 1);
    *model = (H3Model){.video_shift = 12, .sound_shift = 3, .files = source->files};
    if (!source->index)
        model->paths = single_paths(source);
    if ((source->index && !read_folder(model, source, error)) || !read_areas(model, error)) {
        close_model(model);
        return NULL;
    }
    *info = (ModelInfo){
        .public = {.width = 1344,
                   .height = H3_SHORT_SIDE,
                   .fps = H3_FPS,
                   .frames = 124,
                   .size_multiple = H3_SIZE_MULTIPLE,
                   .roles = 1 << NVFP4_ROLE_INIT | 1 << NVFP4_ROLE_LAST | 1 << NVFP4_ROLE_REFERENCE,
                   .init_frames = 1,
                   .sound_rate = H3_SOUND_RATE,
                   .sound_channels = H3_SOUND_CHANNELS},
        .steps = DEFAULT_STEPS,
        .guidance = 1,
    };
    return model;
}

/* The networks are opened for each clip, which reads only their headers: which of them it needs depends on its inputs.
 */
static gboolean load_model(void *data, G_GNUC_UNUSED const LayoutOverrides *layout, GCancellable *cancellable,
                           GError **error)
{
    H3Model *model = data;
    return model->tokenizer || (model->tokenizer = tokenizer_load(model->paths.tokenizer, cancellable, error));
}

static void *prepare_clip(void *model, Nvfp4Request *request, G_GNUC_UNUSED GCancellable *cancellable, GError **error)
{
    return h3_clip_new(model, request, error);
}

static Denoising describe_denoising(const void *data)
{
    return (Denoising){.grid = h3_layout_tokens(&((const H3Clip *)data)->layout)};
}

static void record_clip(const void *data, JsonObject *settings)
{
    const H3Clip *clip = data;
    json_object_set_string_member(settings, "variant", h3_variant_names[clip->identity.variant - 1]);
    if (clip->config.naming == H3_ORIGINAL)
        json_object_set_string_member(settings, "qkv-order", h3_qkv_order_names[clip->identity.order - 1]);
    json_object_set_double_member(settings, "audio-shift", clip->schedule.sound_shift);
    if (h3_repeated_pictures(clip))
        json_object_set_boolean_member(settings, "continues", TRUE);
}

static guint64 host_memory(const void *data)
{
    const H3Clip *clip = data;
    return h3_conditions_memory(&clip->conditions) + h3_prompt_memory(&clip->prompt);
}

static void free_clip(void *clip)
{
    h3_clip_free(clip);
}

const Family h3_family = {
    .name = "minimax-h3",
    .components = (1 << COMPONENT_COUNT) - 1,
    .claims = claims,
    .name_components = name_components,
    .open = open_model,
    .load = load_model,
    .close = close_model,
    .prepare = prepare_clip,
    .denoising = describe_denoising,
    .record = record_clip,
    .host_memory = host_memory,
    .generate = h3_generate,
    .free_clip = free_clip,
};
