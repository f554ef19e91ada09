#include "api/loras.h"
#include "api/settings.h"
#include "guard/stages.h"
#include "lora/lora.h"
#include "runtime/devices.h"
#include "runtime/error.h"
#include "runtime/host.h"

enum { MAX_SIDE = 16384 };

struct Nvfp4Screen {
    Nvfp4Guard *guard;
    Nvfp4Request *request;
    Budget budget;
    Stages stages;
};

static Nvfp4Screen *new_screen(Nvfp4Guard *guard, const Nvfp4Request *request)
{
    Nvfp4Screen *screen = g_new0(Nvfp4Screen, 1);
    screen->guard = nvfp4_guard_ref(guard);
    screen->request = request_copy(request);
    screen->request->threads = request->threads ? MIN(request->threads, MAX_THREADS) : host_threads();
    screen->budget.context = guard_context(guard);
    return screen;
}

static gboolean check_size(const Nvfp4Request *request, GError **error)
{
    if (request->guardrail & GUARDRAIL_FRAMES &&
        (MIN(request->width, request->height) < 1 || MAX(request->width, request->height) > MAX_SIDE))
        return fail(error, NVFP4_ERROR_BAD_SETTING,
                    "Frames of %dx%d cannot be screened. Use a width and a height from 1 to %d.", request->width,
                    request->height, MAX_SIDE);
    return TRUE;
}

static gboolean load(Nvfp4Screen *screen, GCancellable *cancellable, GError **error)
{
    Budget *budget = &screen->budget;
    return settings_memory_limit(screen->request, &budget->limit, error) &&
           (budget->device = device_open(budget->context, screen->request, error)) &&
           stages_load(&screen->stages, screen->guard, screen->request, cancellable, error);
}

static gboolean plan(void *data, guint64 room, guint64 *peak, GCancellable *cancellable, GError **error)
{
    Nvfp4Screen *screen = data;
    gboolean planned =
        stages_plan(&screen->stages, screen->budget.device, screen->request, &(Batch){0}, room, cancellable, error);
    *peak = usage_peak(&screen->stages.plan.usage);
    return planned;
}

Nvfp4Screen *nvfp4_screen_new(Nvfp4Guard *guard, const Nvfp4Request *request, GCancellable *cancellable, GError **error)
{
    g_return_val_if_fail(guard && request, NULL);
    g_autoptr(Nvfp4Screen) screen = new_screen(guard, request);
    g_autofree char *subject = g_strdup_printf("Screening frames of %dx%d", request->width, request->height);
    const Demand demand = {subject, "Scale them down, hold fewer at a time", request->held_memory, plan, screen};
    gboolean ready = settings_resolve_guardrail(screen->request, GUARDRAIL_ALL, error) &&
                     check_size(screen->request, error) && load(screen, cancellable, error) &&
                     budget_reserve(&screen->budget, &demand, cancellable, error);
    return ready ? g_steal_pointer(&screen) : NULL;
}

void nvfp4_screen_free(Nvfp4Screen *screen)
{
    if (!screen)
        return;
    stages_clear(&screen->stages);
    budget_release(&screen->budget);
    if (screen->budget.device)
        screen->budget.device->close(screen->budget.device);
    nvfp4_request_free(screen->request);
    nvfp4_guard_unref(screen->guard);
    g_free(screen);
}

static gboolean require_stage(const Nvfp4Screen *screen, Nvfp4Guardrail stage, GError **error)
{
    g_autofree char *name = guardrail_to_string(stage);
    return screen->request->guardrail & stage ||
           fail(error, NVFP4_ERROR_BAD_SETTING, "This screen lacks the stage \"%s\". Add it to the guardrail.", name);
}

static gboolean judge(Nvfp4Screen *screen, const char *what, const char *text, GCancellable *cancellable,
                      GError **error)
{
    return settings_check_prompt(text, what, error) &&
           guard_check_prompt(screen->guard, &screen->budget, screen->request, what, text, cancellable, error);
}

gboolean nvfp4_screen_check_prompt(Nvfp4Screen *screen, const char *prompt, GCancellable *cancellable, GError **error)
{
    g_return_val_if_fail(screen && prompt, FALSE);
    return require_stage(screen, NVFP4_GUARDRAIL_PROMPT, error) && judge(screen, "prompt", prompt, cancellable, error);
}

/* What the job would refuse for less than the guardrail costs. */
static gboolean check_settings(Nvfp4Model *model, const Nvfp4Request *request, GCancellable *cancellable,
                               GError **error)
{
    Nvfp4Request scratch = *request;
    gboolean good = settings_check(request, error) && nvfp4_model_describe(model, cancellable, error) &&
                    settings_check_for(&scratch, model, error) &&
                    (!scratch.guardrail || loras_open(&scratch, model, cancellable, error));
    g_clear_pointer(&scratch.loras, lora_list_free);
    return good;
}

gboolean nvfp4_model_check_guardrail(Nvfp4Model *model, const Nvfp4Request *request, GCancellable *cancellable,
                                     GError **error)
{
    g_return_val_if_fail(model && request, FALSE);
    g_autoptr(Nvfp4Screen) screen = new_screen(model->guard, request);
    if (!check_settings(model, request, cancellable, error) ||
        !settings_resolve_guardrail(screen->request, model->info.guardrail, error) ||
        (screen->request->guardrail && !load(screen, cancellable, error)))
        return FALSE;
    const char *prompt = request->prompt, *negative = request->negative_prompt;
    return !(screen->request->guardrail & NVFP4_GUARDRAIL_PROMPT) ||
           ((!*prompt || judge(screen, "prompt", prompt, cancellable, error)) &&
            (!*negative || judge(screen, "negative prompt", negative, cancellable, error)));
}

static gboolean run(Nvfp4Screen *screen, Nvfp4Guardrail stage, Batch *batch, GCancellable *cancellable, GError **error)
{
    gsize row_size = 3 * (gsize)screen->request->width;
    if (batch->stride < row_size)
        return fail(error, NVFP4_ERROR_BAD_SETTING, "These frames need a stride of %zu or more.", row_size);
    return require_stage(screen, stage, error) &&
           stages_run(&screen->stages, screen->budget.device, screen->request, batch, cancellable, error);
}

gboolean nvfp4_screen_check_frames(Nvfp4Screen *screen, guint8 *const *frames, guint count, gsize stride,
                                   GCancellable *cancellable, GError **error)
{
    g_return_val_if_fail(screen && (frames || !count), FALSE);
    return run(screen, NVFP4_GUARDRAIL_VIDEO, &(Batch){frames, count, stride, .check = TRUE}, cancellable, error);
}

gboolean nvfp4_screen_pixelate_faces(Nvfp4Screen *screen, guint8 *const *frames, guint count, gsize stride,
                                     guint *altered, GCancellable *cancellable, GError **error)
{
    g_return_val_if_fail(screen && (frames || !count), FALSE);
    Batch batch = {frames, count, stride, .pixelate = TRUE};
    gboolean done = run(screen, NVFP4_GUARDRAIL_FACES, &batch, cancellable, error);
    if (altered)
        *altered = batch.altered;
    return done;
}
