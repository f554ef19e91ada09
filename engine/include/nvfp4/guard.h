/* Guardrails: NVIDIA's screens for prompts, for video and for faces.
 *
 * A job runs the stages of its request by itself. For prompts and frames from elsewhere:
 *
 *     g_autoptr(Nvfp4Guard) guard = nvfp4_guard_new(context);
 *     nvfp4_request_set_guardrail(request, NVFP4_GUARDRAIL_VIDEO);
 *     nvfp4_request_set_size(request, width, height);
 *     g_autoptr(Nvfp4Screen) screen = nvfp4_screen_new(guard, request, cancellable, &error);
 *     if (!screen || !nvfp4_screen_check_frames(screen, frames, count, stride, cancellable, &error))
 *         report(error);
 *
 * Whatever is unsafe gives NVFP4_ERROR_BLOCKED, with the reason as its message. A stage that cannot run gives another
 * error, and never passes anything. */
#pragma once

#include <nvfp4/nvfp4.h>

G_BEGIN_DECLS

typedef enum {
    NVFP4_GUARDRAIL_NONE = 0,
    NVFP4_GUARDRAIL_PROMPT = 1 << 0, /* word lists, and then a language model, may block the prompt */
    NVFP4_GUARDRAIL_VIDEO = 1 << 1,  /* a classifier may block the clip */
    NVFP4_GUARDRAIL_FACES = 1 << 2,  /* faces are pixelated */
    NVFP4_GUARDRAIL_AUTO = 1 << 16,  /* the stages that the model comes with */
} Nvfp4Guardrail;

/* The default is NVFP4_GUARDRAIL_AUTO. nvfp4_job_new() judges the prompts. With the other two stages, there are no
 * previews, and frames and sound come only after the clip's verdict. */
NVFP4_API void nvfp4_request_set_guardrail(Nvfp4Request *request, Nvfp4Guardrail stages);
/* Loads the request's stages and judges those of its prompts that are set, so that a caller with long work to do before
 * it can make the job hears of a refusal first. Before that, it checks the settings that all families share. The job
 * checks all the same, and has the verdicts at no cost. */
NVFP4_API gboolean nvfp4_model_check_guardrail(Nvfp4Model *model, const Nvfp4Request *request,
                                               GCancellable *cancellable, GError **error);
/* In how many frames the last generate call pixelated a face. */
NVFP4_API guint nvfp4_job_get_altered_frames(const Nvfp4Job *job);

/* A guard stands for the stages' files, and fetches each when it is first needed. It may be shared between threads. */

typedef struct Nvfp4Guard Nvfp4Guard;

typedef enum {
    NVFP4_GUARD_FILTERS,        /* nvidia/Cosmos-Guardrail1: the word lists, the classifier and the face detector */
    NVFP4_GUARD_LANGUAGE_MODEL, /* Qwen/Qwen3Guard-Gen-0.6B; or meta-llama/Llama-Guard-3-8B */
    NVFP4_GUARD_VISION_MODEL,   /* google/siglip-so400m-patch14-384 */
} Nvfp4GuardPart;

/* Touches no file. */
NVFP4_API Nvfp4Guard *nvfp4_guard_new(Nvfp4Context *context);
NVFP4_API Nvfp4Guard *nvfp4_guard_ref(Nvfp4Guard *guard);
NVFP4_API void nvfp4_guard_unref(Nvfp4Guard *guard);
/* The one that the model's jobs use. It lives as long as the model, and is offline if that is. */
NVFP4_API Nvfp4Guard *nvfp4_model_get_guard(Nvfp4Model *model);
/* Call these two before the guard is first used. `name` is a folder or a name as in hub.h; NULL for the default. */
NVFP4_API void nvfp4_guard_set_part(Nvfp4Guard *guard, Nvfp4GuardPart part, const char *name);
NVFP4_API void nvfp4_guard_set_offline(Nvfp4Guard *guard, gboolean offline);

/* A screen is some stages, loaded and with their memory planned. It belongs to one thread at a time. */

typedef struct Nvfp4Screen Nvfp4Screen;

/* Of the request, it copies the guardrail (where `auto` is every stage), device, precision, threads, memory limit, held
 * memory, and progress and notice functions. Stages for frames need its size too, of up to 16384 pixels a side. */
NVFP4_API Nvfp4Screen *nvfp4_screen_new(Nvfp4Guard *guard, const Nvfp4Request *request, GCancellable *cancellable,
                                        GError **error);
NVFP4_API void nvfp4_screen_free(Nvfp4Screen *screen);

/* Each of these three fails if the screen lacks its stage. Frames are packed RGB in full range, with `stride` bytes
 * from one row to the next. */

NVFP4_API gboolean nvfp4_screen_check_prompt(Nvfp4Screen *screen, const char *prompt, GCancellable *cancellable,
                                             GError **error);
/* Blocks the frames if more than a tenth of them look unsafe. */
NVFP4_API gboolean nvfp4_screen_check_frames(Nvfp4Screen *screen, guint8 *const *frames, guint count, gsize stride,
                                             GCancellable *cancellable, GError **error);
/* In place. `altered`, which may be NULL, gets the count of frames that had a face. */
NVFP4_API gboolean nvfp4_screen_pixelate_faces(Nvfp4Screen *screen, guint8 *const *frames, guint count, gsize stride,
                                               guint *altered, GCancellable *cancellable, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Nvfp4Guard, nvfp4_guard_unref)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Nvfp4Screen, nvfp4_screen_free)

G_END_DECLS
