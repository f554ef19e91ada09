/* Fallbacks are the defaults of diffusers' classes. */
#include "models/cosmos3/config.h"

#include "models/cosmos/windows.h"
#include "runtime/error.h"

enum { MAX_WIDTH = 1 << 17 };

static void read_layer(DecoderShape *layer, Config *config)
{
    layer->width = config_int(config, "hidden_size", 4096, 1, MAX_WIDTH);
    layer->mlp_width = config_int(config, "intermediate_size", 12288, 1, MAX_WIDTH);
    layer->heads = config_int(config, "num_attention_heads", 32, 1, 1024);
    layer->key_heads = config_int(config, "num_key_value_heads", 8, 1, 1024);
    layer->head_width = config_int(config, "head_dim", 128, 2, 1024);
    layer->epsilon = (float)config_number(config, "rms_norm_eps", 1e-6, 0, 1);
    layer->attention_bias = config_flag(config, "attention_bias", FALSE);
    const char *activation = config_string(config, "hidden_act", "silu");
    layer->gated_mlp = g_str_equal(activation, "silu");
    layer->activation = layer->gated_mlp ? ACTIVATION_SILU : ACTIVATION_RELU_SQUARED;
    config_require(config, "hidden_act", layer->gated_mlp || g_str_equal(activation, "relu2"), "\"silu\" or \"relu2\"");
    config_require(config, "head_dim", layer->head_width % 2 == 0, "even");
    config_require(config, "num_key_value_heads", layer->heads % layer->key_heads == 0,
                   "a divisor of \"num_attention_heads\" (%d)", layer->heads);
}

static void read_sections(RopeShape *rope, Config *config, const char *key)
{
    double sections[AXIS_COUNT];
    int count = config_numbers(config, key, sections, AXIS_COUNT, 0, 1024);
    config_require(config, key, count == 0 || count == AXIS_COUNT, "a list of three numbers");
    for (int axis = 0; axis < count; axis++)
        rope->sections[axis] = (int)sections[axis];
}

gboolean cosmos3_config_read(Cosmos3Config *cosmos, const char *transformer_folder, GError **error)
{
    Config config = config_open(transformer_folder, "config.json"), scaling = config_section(&config, "rope_scaling");
    config_expect_string(&config, "_class_name", "Cosmos3OmniTransformer", "Cosmos3OmniTransformer");
    config_expect_flag(&config, "video_temporal_causal", FALSE, FALSE);
    read_layer(&cosmos->layer, &config);
    cosmos->layers = config_int(&config, "num_hidden_layers", 36, 1, 1024);
    cosmos->vocabulary = config_int(&config, "vocab_size", 151936, 1, 1 << 24);
    cosmos->latent_channels = config_int(&config, "latent_channel", 48, 1, 1024);
    cosmos->patch = config_int(&config, "latent_patch_size", 2, 1, 16);
    int patch_width = cosmos->patch * cosmos->patch * cosmos->latent_channels;
    config_require(&config, "patch_latent_dim", config_int(&config, "patch_latent_dim", 192, 1, 1 << 18) == patch_width,
                   "%d, the values in one patch of latents", patch_width);
    cosmos->is_edge = !cosmos->layer.gated_mlp;
    cosmos->text_qk_norm = config_flag(&config, "qk_norm_for_text", TRUE); /* "qk_norm" means nothing */
    cosmos->shared_key_norm = config_flag(&config, "use_und_k_norm_for_gen", FALSE) && !cosmos->text_qk_norm;

    cosmos->rope = (RopeShape){cosmos->layer.head_width / 2, config_number(&config, "rope_theta", 5e6, 1, 1e15),
                               .sections = {24, 20, 20}};
    read_sections(&cosmos->rope, &scaling, "mrope_section");
    read_sections(&cosmos->rope, &config, "rope_axes_dim");
    cosmos->time_follows_fps = config_flag(&config, "enable_fps_modulation", TRUE);
    cosmos->space_starts_at_zero = config_flag(&config, "unified_3d_mrope_reset_spatial_ids", TRUE);
    cosmos->modality_margin = config_int(&config, "unified_3d_mrope_temporal_modality_margin", 15000, 0, 1 << 22);
    cosmos->base_fps = config_number(&config, "base_fps", 24, 1, 1000);
    cosmos->timestep_scale = config_number(&config, "timestep_scale", 0.001, 1e-9, 1000);
    if (config_flag(&config, "sound_gen", FALSE)) {
        cosmos->sound_channels = config_int(&config, "sound_dim", 0, 1, 1024);
        cosmos->sound_fps = config_number(&config, "sound_latent_fps", 25, 1e-3, 1e6);
    }
    if (config_flag(&config, "action_gen", FALSE)) {
        cosmos->action_width = config_int(&config, "action_dim", 0, 1, 1024);
        cosmos->action_domains = config_int(&config, "num_embodiment_domains", 32, 1, 1024);
    }
    return config_close(&config, error);
}

gboolean cosmos3_defaults_read(Cosmos3Defaults *defaults, const char *folder, GError **error)
{
    Config config = config_open_optional(folder, "nvfp4.json"), section = config_section(&config, "defaults");
    defaults->window = config_int(&section, "window", 0, MIN_WINDOW, MAX_WINDOW);
    defaults->control_guidance = config_number(&section, "control_guidance", -1, 0, MAX_CONTROL_GUIDANCE);
    defaults->has_guidance = config_number(&section, "guidance", -1, -G_MAXDOUBLE, G_MAXDOUBLE) >= 0;
    return config_close(&config, error);
}

static void read_unipc(Cosmos3Sampling *sampling, Config *config, gboolean native, gboolean is_edge)
{
    sampling->solver = SOLVER_UNIPC;
    sampling->grids.shifted_schedule = native ? NVFP4_SCHEDULE_NATIVE : NVFP4_SCHEDULE_FLOW;
    sampling->grids.shift = is_edge ? 3 : 10; /* NVIDIA's values */
    grids_read_unipc(&sampling->grids, config);
}

static void read_distilled(Cosmos3Sampling *sampling, Config *config, Config *modular)
{
    config_expect_flag(config, "use_karras_sigmas", FALSE, FALSE);
    config_expect_flag(config, "invert_sigmas", FALSE, FALSE);
    sampling->solver = config_flag(config, "stochastic_sampling", FALSE) ? SOLVER_RENOISE : SOLVER_EULER;
    sampling->grids.shift = config_number(config, "shift", 1, 0.01, 100);

    /* Diffusers reads the sigmas from the modular index, and NVIDIA's converter writes them beside the scheduler. */
    Config fixed = config_section(config, "fixed_step_sampler_config");
    double *sigmas = sampling->distilled_sigmas;
    int steps = config_numbers(modular, "distilled_sigmas", sigmas, MAX_DISTILLED_STEPS, 1e-6, 1);
    if (!steps)
        steps = config_numbers(&fixed, "t_list", sigmas, MAX_DISTILLED_STEPS, 0, 1);
    sampling->distilled_steps = steps && sigmas[steps - 1] == 0 ? steps - 1 : steps;
    config_require(config, "fixed_step_sampler_config", sampling->distilled_steps > 0,
                   "an object with a \"t_list\" of sigmas, unless modular_model_index.json has \"distilled_sigmas\"");
}

gboolean cosmos3_sampling_read(Cosmos3Sampling *sampling, const char *folder, Config *index, gboolean is_edge,
                               GError **error)
{
    Config config = config_open(folder, "scheduler/scheduler_config.json"), modular = {0};
    sampling->system_prompt = config_flag(index, "default_use_system_prompt", TRUE);
    grids_read_common(&sampling->grids, &config);
    if (g_str_equal(config_string(&config, "_class_name", ""), "FlowMatchEulerDiscreteScheduler")) {
        /* Only diffusers' modular pipeline runs distilled models, and it has an index of its own. */
        modular = config_open_optional(folder, "modular_model_index.json");
        sampling->system_prompt = config_flag(&modular, "default_use_system_prompt", sampling->system_prompt);
        read_distilled(sampling, &config, &modular);
    } else {
        read_unipc(sampling, &config, config_flag(index, "use_native_flow_schedule", FALSE), is_edge);
    }
    gboolean modular_read = config_close(&modular, error);
    return config_close(&config, modular_read ? error : NULL) && modular_read;
}

static gboolean distilled_schedule(Schedule *schedule, const Cosmos3Sampling *sampling, const Nvfp4Request *request,
                                   GError **error)
{
    const char *refused = request->steps != (guint)sampling->distilled_steps ? "steps"
                          : request->guidance != 1                           ? "guidance"
                          : *request->negative_prompt                        ? "negative-prompt"
                          : request->schedule != NVFP4_SCHEDULE_AUTO         ? "schedule"
                          : request->shift != 0                              ? "shift"
                                                                             : NULL;
    if (refused)
        return fail(error, NVFP4_ERROR_BAD_SETTING,
                    "This model is distilled to %d fixed steps with its guidance built in, so it cannot use %s. Leave "
                    "that unset.",
                    sampling->distilled_steps, refused);
    schedule_fixed(schedule, sampling->distilled_steps, sampling->grids.train_steps, sampling->distilled_sigmas,
                   sampling->grids.shift);
    return TRUE;
}

gboolean cosmos3_schedule(Schedule *schedule, const Cosmos3Sampling *sampling, Nvfp4Request *request, gboolean transfer,
                          GError **error)
{
    if (sampling->distilled_steps)
        return distilled_schedule(schedule, sampling, request, error);
    Grids grids = sampling->grids;
    if (transfer) { /* the reference's never takes the native grid */
        grids.shifted_schedule = NVFP4_SCHEDULE_FLOW;
        grids.schedule = grids.schedule == NVFP4_SCHEDULE_NATIVE ? NVFP4_SCHEDULE_FLOW : grids.schedule;
    }
    return grids_choose(&grids, request, schedule, error);
}
