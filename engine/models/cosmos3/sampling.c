#include "models/cosmos3/sampling.h"

#include "runtime/error.h"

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
