#include "api/approximations.h"
#include "api/loras.h"
#include "api/record.h"
#include "api/settings.h"
#include "guard/hold.h"
#include "lora/lora.h"
#include "runtime/devices.h"
#include "runtime/error.h"
#include "runtime/options.h"
#include "runtime/profile.h"

struct Nvfp4Job {
    Nvfp4Model *model;
    Nvfp4Request *request;
    char *settings;
    Run run;
    Plan plan;
    Usage measured;
    Budget budget;
    const char *layout_warning;
    Stages stages;
    Hold *hold; /* NULL unless frames are screened */
};

static gboolean has_known_word(const char *prompt, char **known_words)
{
    g_auto(GStrv) words = g_str_tokenize_and_fold(prompt, NULL, NULL);
    for (char **word = words; *word; word++)
        if (g_strv_contains((const char *const *)known_words, *word))
            return TRUE;
    return FALSE;
}

static void explain_model(const Nvfp4Model *model, const Nvfp4Request *request)
{
    if (!model->name)
        request_notify(request, NVFP4_NOTICE_INFO,
                       "No model is set, so this is the bundled demo, a toy that draws moving shapes. For real video, "
                       "set model=cosmos3-nano-nvfp4, which downloads 18 GB, or model=FOLDER, or NVFP4_MODEL. "
                       "nvfp4 models lists the other names.");
    if (*model->known_words && !has_known_word(request->prompt, model->known_words)) {
        g_autofree char *words = g_strjoinv(", ", model->known_words);
        request_notify(
            request, NVFP4_NOTICE_WARNING,
            "This clip will show some moving shape, because this toy model knows none of the prompt's words. "
            "It knows only: %s. For anything else, set model to a real checkpoint.",
            words);
    }
}

static void explain_licence(const Nvfp4Model *model, const Nvfp4Request *request)
{
    Nvfp4Guardrail missing = model->info.guardrail & ~request->guardrail;
    g_autofree char *stages = guardrail_to_string(missing);
    if (missing && model->info.guardrail_licence)
        request_notify(request, NVFP4_NOTICE_WARNING,
                       "The guardrail's stages %s are off. This model's licence (%s) ends your rights to it if its "
                       "guardrails are disabled and no similar ones take their place.",
                       stages, model->info.guardrail_licence);
}

/* The first step reports nothing until it ends, which could pass for a hang. */
static void explain_slowness(const Nvfp4Job *job)
{
    const Nvfp4Request *request = job->request;
    gboolean large_model = job->plan.usage.peak[NVFP4_PHASE_DENOISE] > 1 << 30;
    gboolean large_clip = (guint64)request->width * request->height * (request->frames ? request->frames : MAX_FRAMES) >
                          (guint64)832 * 480 * 17;
    if (large_model && large_clip && !job->model->info.public.edits && g_str_equal(job->run.device->name, "cpu"))
        request_notify(request, NVFP4_NOTICE_INFO,
                       "On a CPU, a clip of %dx%d with num-frames=%u takes hours or days. For a first try, ask for "
                       "video/x-raw,width=320,height=192 and num-frames=17.",
                       request->width, request->height, request->frames);
}

static void report_loading(const Nvfp4Request *request, int done)
{
    profile_enter(request->profile, done ? PROFILE_IDLE : NVFP4_PHASE_LOAD);
    if (request->progress)
        request->progress(NVFP4_PHASE_LOAD, done, 1, done ? 0 : -1, request->progress_data);
}

static gboolean plan(void *data, guint64 room, guint64 *peak, GCancellable *cancellable, GError **error)
{
    Nvfp4Job *job = data;
    gboolean planned = job->hold ? hold_plan(job->hold, &job->run, room, &job->plan, cancellable, error)
                                 : run_plan(&job->run, room, &job->plan, cancellable, error);
    *peak = MAX(usage_peak(&job->plan.usage), job->hold ? hold_peak(job->hold, FALSE) : 0);
    return planned;
}

static gboolean reserve_memory(Nvfp4Job *job, GCancellable *cancellable, GError **error)
{
    const Nvfp4Request *request = job->request;
    g_autofree char *subject =
        g_strdup_printf("A size of %dx%d with num-frames=%u", request->width, request->height, request->frames);
    guint64 pictures = request->held_memory + job->model->family->host_memory(job->run.data);
    pictures += job->hold ? hold_host_memory(job->hold, &job->model->info.public) : 0;
    const Demand demand = {subject, "Ask for a smaller or shorter clip", pictures, plan, job};
    return budget_reserve(&job->budget, &demand, cancellable, error);
}

static gboolean load_guardrail(Nvfp4Job *job, GCancellable *cancellable, GError **error)
{
    if (!stages_load(&job->stages, job->model->guard, job->request, cancellable, error))
        return FALSE;
    if (job->request->guardrail & GUARDRAIL_FRAMES)
        job->hold = hold_new(&job->stages, job->run.device, job->request);
    return TRUE;
}

/* Quantizing takes minutes, so it follows whatever can be refused without it. */
static Nvfp4Model *choose_weights(Nvfp4Job *job, GCancellable *cancellable, GError **error)
{
    Nvfp4Model *chosen = model_for_request(job->model, job->request, cancellable, error);
    return chosen && nvfp4_model_describe(chosen, cancellable, error) ? chosen : NULL;
}

static gboolean prepare(Nvfp4Job *job, GCancellable *cancellable, GError **error)
{
    Nvfp4Model *model = job->model;
    Nvfp4Request *request = job->request;
    guint64 limit;
    request->offline = model->offline;
    request->layout.warning = &job->layout_warning;
    approximations_preset(request);
    if (!options_parse_shared(request, error) || !nvfp4_model_fetch_for(model, request, cancellable, error))
        return FALSE;
    if (request->sound && !model_fetch_sound(model, request->progress, request->progress_data, cancellable, error))
        return FALSE;
    report_loading(request, 0);
    if (!nvfp4_model_describe(model, cancellable, error) || !settings_resolve(request, model, error) ||
        !settings_memory_limit(request, &limit, error) || !loras_open(request, model, cancellable, error))
        return FALSE;
    job->run = (Run){device_open(model->context, request, error), request, .program = model->family->generate};
    job->budget = (Budget){model->context, job->run.device, .limit = limit};
    if (!job->run.device || !load_guardrail(job, cancellable, error) ||
        !(model = choose_weights(job, cancellable, error)) ||
        !model_load(model, &request->layout, cancellable, error) ||
        !(job->run.data = model->family->prepare(model->state, request, cancellable, error)) ||
        !loras_check_attached(request, model, error))
        return FALSE;
    Denoising denoising = model->family->denoising(job->run.data);
    if (!approximations_settle(request, &denoising, job->run.device, error) ||
        !reserve_memory(job, cancellable, error) ||
        !guard_check_request(model->guard, &job->budget, request, cancellable, error))
        return FALSE;
    job->settings = settings_to_json(request, model, job->run.data, job->run.device->name);
    explain_model(model, request);
    explain_licence(model, request);
    explain_slowness(job);
    if (job->layout_warning)
        request_notify(request, NVFP4_NOTICE_WARNING, "%s", job->layout_warning);
    report_loading(request, 1);
    return TRUE;
}

Nvfp4Job *nvfp4_job_new(Nvfp4Model *model, const Nvfp4Request *request, GCancellable *cancellable, GError **error)
{
    g_return_val_if_fail(model && request, NULL);
    g_autoptr(Nvfp4Job) job = g_new0(Nvfp4Job, 1);
    job->model = nvfp4_model_ref(model);
    job->request = request_copy(request);
    job->request->profile = profile_new();
    return prepare(job, cancellable, error) ? g_steal_pointer(&job) : NULL;
}

void nvfp4_job_free(Nvfp4Job *job)
{
    if (!job)
        return;
    if (job->run.data)
        job->model->family->free_clip(job->run.data);
    g_clear_pointer(&job->hold, hold_free);
    stages_clear(&job->stages);
    budget_release(&job->budget);
    if (job->run.device)
        job->run.device->close(job->run.device);
    g_free(job->settings);
    g_clear_pointer(&job->request->loras, lora_list_free);
    profile_free(job->request->profile);
    nvfp4_request_free(job->request);
    nvfp4_model_unref(job->model);
    g_free(job);
}

guint64 nvfp4_job_get_seed(const Nvfp4Job *job)
{
    return job->request->seed;
}

guint nvfp4_job_get_frames(const Nvfp4Job *job)
{
    return job->request->frames;
}

const char *nvfp4_job_get_settings(const Nvfp4Job *job)
{
    return job->settings;
}

static guint64 peak_in(const Nvfp4Job *job, const Usage *usage, Nvfp4Phase phase)
{
    guint64 peak = (guint)phase < PHASE_COUNT ? usage->peak[phase] : 0;
    if (phase == NVFP4_PHASE_SCREEN && job->hold)
        peak = hold_peak(job->hold, usage == &job->measured);
    return peak ? peak + budget_held_on_device(&job->budget) : 0;
}

guint64 nvfp4_job_get_planned_memory(const Nvfp4Job *job, Nvfp4Phase phase)
{
    return peak_in(job, &job->plan.usage, phase);
}

guint64 nvfp4_job_get_measured_memory(const Nvfp4Job *job, Nvfp4Phase phase)
{
    return peak_in(job, &job->measured, phase);
}

gboolean nvfp4_job_generate(Nvfp4Job *job, GCancellable *cancellable, GError **error)
{
    g_return_val_if_fail(job, FALSE);
    if (!job->request->lend || !job->request->take)
        return fail(error, NVFP4_ERROR_BAD_SETTING, "The request has no output. Call nvfp4_request_set_output().");
    gboolean done = job->hold ? hold_execute(job->hold, &job->run, &job->plan, &job->measured, cancellable, error)
                              : run_execute(&job->run, &job->plan, &job->measured, cancellable, error);
    profile_report(job->request->profile, job->run.device->name);
    return done;
}

guint nvfp4_job_get_altered_frames(const Nvfp4Job *job)
{
    return job->hold ? hold_altered_frames(job->hold) : 0;
}
