#include "api/settings.h"

#include <math.h>

#include "guard/guard.h"
#include "runtime/devices.h"
#include "runtime/error.h"
#include "runtime/host.h"
#include "runtime/input.h"
#include "runtime/options.h"
#include "sampling/schedule.h"

static void fill_defaults(Nvfp4Request *request, const ModelInfo *info)
{
    if (!request->width)
        request->width = info->public.width;
    if (!request->height)
        request->height = info->public.height;
    if (!request->rate_numerator)
        nvfp4_request_set_rate(request, info->public.fps, 1);
    request->defaulted.negative_prompt = !*request->negative_prompt;
    request->defaulted.frames = !request->frames;
    request->defaulted.steps = !request->steps;
    request->defaulted.guidance = request->guidance == -1;
    gboolean edits = info->public.edits && request_find_input(request, NVFP4_ROLE_INIT);
    if (!request->frames && !edits && !request_find_input(request, NVFP4_ROLE_CONTROL))
        request->frames = info->public.frames;
    if (!request->steps)
        request->steps = info->steps;
    if (request->guidance == -1)
        request->guidance = info->guidance;
    if (!request->threads)
        request->threads = host_threads();
    /* 32 bits are all that the noise uses, and any JSON reader takes them whole. */
    if (!request->has_seed)
        nvfp4_request_set_seed(request, g_random_int());
}

gboolean settings_check_prompt(const char *prompt, const char *role, GError **error)
{
    if (strlen(prompt) > MAX_PROMPT_BYTES)
        return REFUSE("The %s is too long: it has %zu bytes, and the limit is %d. Shorten it.", role, strlen(prompt),
                      MAX_PROMPT_BYTES);
    return g_utf8_validate(prompt, -1, NULL) || REFUSE("The %s is not valid UTF-8. Convert it.", role);
}

static gboolean check_size(const Nvfp4Request *request, int multiple, GError **error)
{
    if (MIN(request->width, request->height) < 0 || MAX(request->width, request->height) > MAX_SIZE ||
        request->width % multiple || request->height % multiple)
        return REFUSE(
            "This model cannot make the size %dx%d. Use a width and a height that are multiples of %d, up to %d.",
            request->width, request->height, multiple, MAX_SIZE);
    return TRUE;
}

static gboolean check_length(const Nvfp4Request *request, GError **error)
{
    if (request->rate_numerator &&
        (request->rate_denominator <= 0 || request_fps(request) < 1.0 / MAX_FPS || request_fps(request) > MAX_FPS))
        return REFUSE("The framerate %d/%d is out of range. Use one from 1/%d to %d/1.", request->rate_numerator,
                      request->rate_denominator, MAX_FPS, MAX_FPS);
    return request->frames <= MAX_FRAMES ||
           REFUSE("num-frames=%u is out of range. Use up to %d.", request->frames, MAX_FRAMES);
}

static gboolean check_sampling(const Nvfp4Request *request, GError **error)
{
    if (request->steps > MAX_STEPS)
        return REFUSE("steps=%u is out of range. Use up to %d.", request->steps, MAX_STEPS);
    if (request->guidance != -1 && !(request->guidance >= 0 && request->guidance <= MAX_GUIDANCE))
        return REFUSE("guidance=%g is out of range. Use 0 to %d, or -1 for the model's default.", request->guidance,
                      MAX_GUIDANCE);
    if (request->shift != 0 && !(request->shift >= 1.0 / MAX_SHIFT && request->shift <= MAX_SHIFT))
        return REFUSE("shift=%g is out of range. Use 0.01 to %d, or 0 for the model's default.", request->shift,
                      MAX_SHIFT);
    if (request->threads > MAX_THREADS)
        return REFUSE("threads=%u is out of range. Use up to %d.", request->threads, MAX_THREADS);
    return ((guint)request->schedule <= NVFP4_SCHEDULE_NATIVE && (guint)request->precision <= NVFP4_PRECISION_FAST &&
            (guint)request->format <= NVFP4_FORMAT_BGRX && (guint)request->task <= NVFP4_TASK_EDIT) ||
           REFUSE("The schedule, precision, task or format is unknown to version %s of the library.", NVFP4_VERSION);
}

gboolean settings_resolve_guardrail(Nvfp4Request *request, Nvfp4Guardrail defaults, GError **error)
{
    if (request->guardrail & NVFP4_GUARDRAIL_AUTO)
        request->guardrail = (request->guardrail & ~NVFP4_GUARDRAIL_AUTO) | defaults;
    return !(request->guardrail & ~GUARDRAIL_ALL) ||
           REFUSE("A stage of the guardrail is unknown to version %s of the library.", NVFP4_VERSION);
}

static gboolean check_preview(const Nvfp4Request *request, GError **error)
{
    return !(request->preview && request->guardrail & GUARDRAIL_FRAMES) ||
           REFUSE("A preview would show the clip before the guardrail has screened it. Do without the preview, or "
                  "without the stages video and faces.");
}

static gboolean check_views(const Nvfp4Request *request, int views, GError **error)
{
    if (!request->views)
        return REFUSE("No view is asked for. Ask for one at least.");
    int last = g_bit_nth_msf(request->views, -1);
    return last < views || REFUSE("This model has no view %d. It makes %d, numbered from 0.", last, views);
}

gboolean settings_check(const Nvfp4Request *request, GError **error)
{
    Nvfp4Request scratch = *request;
    guint64 limit;
    return options_parse_shared(&scratch, error) && settings_check_prompt(request->prompt, "prompt", error) &&
           settings_check_prompt(request->negative_prompt, "negative prompt", error) && check_length(request, error) &&
           check_sampling(request, error) && settings_memory_limit(request, &limit, error) &&
           device_check_name(request, error);
}

gboolean settings_check_for(Nvfp4Request *request, const Nvfp4Model *model, GError **error)
{
    const Nvfp4Description *description = &model->info.public;
    return settings_check(request, error) && check_size(request, description->size_multiple, error) &&
           settings_resolve_guardrail(request, model->info.guardrail, error) && check_preview(request, error) &&
           check_views(request, description->views, error) && inputs_check(request, description, error);
}

gboolean settings_resolve(Nvfp4Request *request, const Nvfp4Model *model, GError **error)
{
    fill_defaults(request, &model->info);
    return settings_check_for(request, model, error);
}

gboolean settings_memory_limit(const Nvfp4Request *request, guint64 *limit, GError **error)
{
    *limit = G_MAXUINT64;
    if (!request->memory_limit || !*request->memory_limit)
        return TRUE;
    g_autofree char *text = g_ascii_strup(request->memory_limit, -1);
    if (!g_regex_match_simple("^ *[0-9]{1,15}(\\.[0-9]+)? *([KMGT]I?)?B? *$", text, 0, 0))
        return REFUSE("memory-limit=\"%.80s\" is not an amount. Write one such as 14G or 900M.", request->memory_limit);
    static const char units[] = "KMGT";
    const char *unit = strpbrk(text, units);
    double bytes = ldexp(g_ascii_strtod(text, NULL), unit ? 10 * (int)(strchr(units, *unit) - units + 1) : 0);
    *limit = (guint64)MIN(bytes, 0x1p62);
    return TRUE;
}
