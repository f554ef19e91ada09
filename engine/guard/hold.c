#include "guard/hold.h"

#include "runtime/chain.h"
#include "runtime/error.h"
#include "runtime/output.h"
#include "sampling/lead.h"

typedef struct {
    Nvfp4Sound unsent;
    float samples[];
} Piece;

struct Hold {
    Stages *stages;
    Device *device;
    const Nvfp4Request *request;
    Nvfp4Request callers; /* a shallow copy from before the swap, which owns only its chain */
    guint64 beside;       /* the family's memory while the stages run */

    GCancellable *cancellable;
    GError *error; /* why a callback has refused */
    GPtrArray *frames;
    GArray *labels; /* Nvfp4Frame, for the index and the view of each */
    GQueue sound;   /* Piece */
    gboolean ended;
    guint altered;
};

/* Without a verdict to wait for, a long clip need not be held whole. */
static guint count_held_frames(const Hold *hold)
{
    guint frames = hold->request->frames;
    return !frames ? HOLD_STRETCH : hold->stages->classifier ? frames : MIN(frames, HOLD_STRETCH);
}

static guint count_held_pictures(const Hold *hold)
{
    return count_held_frames(hold) * MAX(__builtin_popcount(hold->request->views), 1);
}

/* Whether the stages may run in the middle of the job, beside the memory that it holds. */
static gboolean interrupts(const Hold *hold)
{
    return count_held_frames(hold) != hold->request->frames;
}

guint64 hold_host_memory(const Hold *hold, const Nvfp4Description *model)
{
    double samples = hold->request->sound ? model->sound_rate * model->sound_channels / request_fps(hold->request) : 0;
    return count_held_pictures(hold) * picture_size(hold->request) +
           count_held_frames(hold) * (guint64)samples * sizeof(float);
}

/* Giving out */

/* The job's request with the caller's own callbacks. It owns nothing. */
static Nvfp4Request outward_request(const Hold *hold)
{
    Nvfp4Request request = *hold->request;
    const Nvfp4Request *callers = &hold->callers;
    nvfp4_request_set_output(&request, callers->format, callers->lend, callers->take, callers->output_data);
    nvfp4_request_set_sound_func(&request, callers->sound, callers->sound_data);
    return request;
}

/* That of the clip's first `frames` frames, or with -1 all. */
static void release_sound(Exec *exec, Hold *hold, int frames)
{
    for (Piece *piece; exec_running(exec) && (piece = g_queue_peek_head(&hold->sound));) {
        Nvfp4Sound part = piece->unsent;
        guint64 end = frames < 0 ? G_MAXUINT64 : (guint64)sound_span(exec->request, part.rate, 1, 0, 0, frames).count;
        if (part.first >= end)
            return;
        part.count = MIN(part.count, end - part.first);
        if (!exec->request->sound(&part, exec->request->sound_data))
            g_set_error_literal(&exec->error, G_IO_ERROR, G_IO_ERROR_CANCELLED, "The application wants no more sound.");
        piece->unsent.first += part.count;
        piece->unsent.samples += part.count * part.channels;
        if (!(piece->unsent.count -= part.count))
            g_free(g_queue_pop_head(&hold->sound));
    }
}

static void release_frames(Exec *exec, void *data)
{
    Hold *hold = data;
    Tensor picture = exec_tensor(exec, TYPE_F32, SHAPE(exec->request->height, exec->request->width, 3));
    guint count = exec->dry ? 1 : hold->frames->len;
    for (guint i = 0; i < count && exec_ok(exec); i++) {
        Nvfp4Frame label = exec->dry ? (Nvfp4Frame){0} : g_array_index(hold->labels, Nvfp4Frame, i);
        release_sound(exec, hold, hold->ended && i == count - 1 ? -1 : label.index + 1);
        float *values = exec_write(exec, picture);
        if (values) {
            g_autofree guint8 *bytes = g_steal_pointer(&hold->frames->pdata[i]);
            pictures_to_values(values, bytes, picture_size(hold->request));
            exec_write_done(exec, picture);
        }
        output_view(exec, label.view, label.index, picture);
    }
}

static Batch held_batch(Hold *hold)
{
    return (Batch){
        .frames = (guint8 **)hold->frames->pdata,
        .count = hold->frames->len,
        .stride = 3 * (gsize)hold->request->width,
        .check = hold->stages->classifier != NULL,
        .pixelate = hold->stages->detector != NULL,
        .labels = (const Nvfp4Frame *)hold->labels->data,
        .then = release_frames,
        .data = hold,
    };
}

static void drop_frames(Hold *hold)
{
    g_ptr_array_set_size(hold->frames, 0);
    g_array_set_size(hold->labels, 0);
}

static gboolean screen_and_release(Hold *hold)
{
    Nvfp4Request request = outward_request(hold);
    Batch batch = held_batch(hold);
    gboolean passed = stages_run(hold->stages, hold->device, &request, &batch, hold->cancellable, &hold->error);
    hold->altered += batch.altered;
    drop_frames(hold);
    return passed;
}

/* Taking in */

static gboolean refuse_to_hold(Hold *hold)
{
    return fail(&hold->error, NVFP4_ERROR_OUT_OF_MEMORY,
                "There is no memory to hold the clip until its verdict. Ask for a smaller or shorter one.");
}

static gboolean lend_frame(Nvfp4Frame *frame, gpointer data)
{
    Hold *hold = data;
    if (frame->width != hold->request->width || frame->height != hold->request->height)
        return fail(&hold->error, NVFP4_ERROR_BAD_MODEL,
                    "A frame is not of the size that the guardrail has planned for. Please report this bug.");
    if (hold->frames->len == count_held_pictures(hold) && !screen_and_release(hold))
        return FALSE;
    frame->planes[0] = g_try_malloc(picture_size(hold->request));
    frame->strides[0] = 3 * (gsize)frame->width;
    if (!frame->planes[0])
        return refuse_to_hold(hold);
    g_ptr_array_add(hold->frames, frame->planes[0]);
    g_array_append_val(hold->labels, *frame);
    return TRUE;
}

static gboolean take_frame(G_GNUC_UNUSED Nvfp4Frame *frame, G_GNUC_UNUSED gpointer data)
{
    return TRUE;
}

static gboolean take_sound(const Nvfp4Sound *sound, gpointer data)
{
    Hold *hold = data;
    gsize size = sound->count * sound->channels * sizeof(float);
    Piece *piece = g_try_malloc(sizeof *piece + size);
    if (!piece)
        return refuse_to_hold(hold);
    piece->unsent = *sound;
    piece->unsent.samples = memcpy(piece->samples, sound->samples, size);
    g_queue_push_tail(&hold->sound, piece);
    return TRUE;
}

Hold *hold_new(Stages *stages, Device *device, Nvfp4Request *request)
{
    Hold *hold = g_new(Hold, 1);
    *hold = (Hold){stages, device, request, *request, .frames = g_ptr_array_new_with_free_func(g_free)};
    hold->labels = g_array_new(FALSE, FALSE, sizeof(Nvfp4Frame));
    if (request->lend && request->take)
        nvfp4_request_set_output(request, NVFP4_FORMAT_RGB, lend_frame, take_frame, hold);
    if (request->sound)
        nvfp4_request_set_sound_func(request, take_sound, hold);
    if (request->chain) {
        request->chain = nvfp4_chain_new();
        chain_set_ending(request->chain, chain_get_ending(hold->callers.chain));
    }
    return hold;
}

void hold_free(Hold *hold)
{
    g_clear_pointer(&hold->callers.chain, nvfp4_chain_unref);
    g_ptr_array_unref(hold->frames);
    g_array_unref(hold->labels);
    g_free(hold);
}

static gboolean plan_stages(Hold *hold, guint64 limit, GCancellable *cancellable, GError **error)
{
    Nvfp4Request request = outward_request(hold);
    Batch batch = held_batch(hold);
    return stages_plan(hold->stages, hold->device, &request, &batch, limit, cancellable, error);
}

/* Where the two share the memory, the family's weights come first. */
gboolean hold_plan(Hold *hold, const Run *run, guint64 limit, Plan *plan, GCancellable *cancellable, GError **error)
{
    if (!plan_stages(hold, 0, cancellable, error))
        return FALSE;
    guint64 least = interrupts(hold) ? usage_peak(&hold->stages->plan.usage) : 0;
    if (!run_plan(run, limit - MIN(limit, least), plan, cancellable, error))
        return FALSE;
    hold->beside = interrupts(hold) ? usage_peak(&plan->usage) : 0;
    return plan_stages(hold, limit - MIN(limit, hold->beside), cancellable, error);
}

guint64 hold_peak(const Hold *hold, gboolean measured)
{
    guint64 own = usage_peak(measured ? &hold->stages->measured : &hold->stages->plan.usage);
    return own ? hold->beside + own : 0;
}

gboolean hold_execute(Hold *hold, const Run *run, const Plan *plan, Usage *measured, GCancellable *cancellable,
                      GError **error)
{
    g_autoptr(GError) failure = NULL;
    hold->cancellable = cancellable;
    hold->altered = 0;
    hold->ended = FALSE;
    hold->ended = run_execute(run, plan, measured, cancellable, &failure);
    gboolean passed = hold->ended && screen_and_release(hold);
    drop_frames(hold);
    g_queue_clear_full(&hold->sound, g_free);
    if (!passed)
        g_propagate_error(error, hold->error ? g_steal_pointer(&hold->error) : g_steal_pointer(&failure));
    else if (hold->callers.chain)
        chain_set_ending(hold->callers.chain, chain_get_ending(hold->request->chain));
    if (passed && hold->altered)
        request_notify(hold->request, NVFP4_NOTICE_INFO, "The guardrail pixelated faces in %u frames.", hold->altered);
    return passed;
}

guint hold_altered_frames(const Hold *hold)
{
    return hold->altered;
}
