#include <nvfp4/depth.h>
#include <nvfp4/hub.h>

#include "api/settings.h"
#include "depth/estimator.h"
#include "depth/greys.h"
#include "runtime/budget.h"
#include "runtime/devices.h"
#include "runtime/error.h"
#include "runtime/host.h"

enum { TRAINED_SIZE = 518, MAX_PATCHES = 1 << 15 };

/* From its first picture to its end. */
typedef struct {
    Estimator estimator;
    Run rehearsal;
    Plan plan;
    Budget budget;
    Exec exec;
    guint64 room; /* bytes for held maps */
    gboolean warned;
} Clip;

struct Nvfp4Depth {
    Nvfp4Context *context;
    Nvfp4Request *request;
    char *model;
    gboolean offline;
    guint size, window;

    DepthNetwork *network;
    Device *device;
    Clip *clip;
    const Nvfp4Picture *picture; /* during a push */
    Greys greys;
};

Nvfp4Depth *nvfp4_depth_new(Nvfp4Context *context, const char *model, const Nvfp4Request *request)
{
    g_return_val_if_fail(context && request, NULL);
    Nvfp4Depth *depth = g_new0(Nvfp4Depth, 1);
    depth->context = nvfp4_context_ref(context);
    depth->request = request_copy(request);
    depth->model = g_strdup(model && *model ? model : "video-depth-anything-small");
    if (!depth->request->threads)
        depth->request->threads = host_threads();
    return depth;
}

void nvfp4_depth_set_offline(Nvfp4Depth *depth, gboolean offline)
{
    g_return_if_fail(depth && !depth->clip);
    depth->offline = offline;
}

void nvfp4_depth_set_size(Nvfp4Depth *depth, guint size)
{
    g_return_if_fail(depth && !depth->clip);
    depth->size = size;
}

void nvfp4_depth_set_window(Nvfp4Depth *depth, guint pictures)
{
    g_return_if_fail(depth && !depth->clip);
    depth->window = pictures;
}

static void close_clip(Nvfp4Depth *depth)
{
    g_autofree Clip *clip = g_steal_pointer(&depth->clip);
    greys_end_clip(&depth->greys);
    if (clip) {
        if (clip->exec.base)
            run_close(&clip->exec);
        budget_release(&clip->budget);
        stitcher_free(clip->estimator.stitcher);
    }
    if (depth->device)
        depth->device->close(depth->device);
    depth->device = NULL;
}

void nvfp4_depth_reset(Nvfp4Depth *depth)
{
    g_return_if_fail(depth);
    close_clip(depth);
    greys_clear(&depth->greys);
}

void nvfp4_depth_free(Nvfp4Depth *depth)
{
    if (!depth)
        return;
    nvfp4_depth_reset(depth);
    depth_network_free(depth->network);
    g_free(depth->model);
    nvfp4_request_free(depth->request);
    nvfp4_context_unref(depth->context);
    g_free(depth);
}

static gboolean refuse_host_memory(GError **error)
{
    return fail(error, NVFP4_ERROR_OUT_OF_MEMORY,
                "There is no memory left for maps of depth. Scale the video down, or close other programs.");
}

static void take_map(Exec *exec, const float *map, void *data)
{
    Nvfp4Depth *depth = data;
    Clip *clip = depth->clip;
    int width = clip->estimator.width, height = clip->estimator.height;
    if (depth->greys.held_size + greys_map_size(width, height) > clip->room) {
        if (!clip->warned)
            request_notify(depth->request, NVFP4_NOTICE_WARNING,
                           "The depth of only %u frames fits in memory, so this clip is scaled in parts, whose "
                           "brightness may differ. Scale the video down, or allow more memory.",
                           depth->greys.held.length);
        clip->warned = TRUE;
        greys_release(&depth->greys, G_MAXUINT);
    }
    if (!greys_hold(&depth->greys, map, width, height))
        refuse_host_memory(&exec->error);
    else if (depth->window)
        greys_release(&depth->greys, depth->window);
}

static gboolean load(Nvfp4Depth *depth, GCancellable *cancellable, GError **error)
{
    const Nvfp4Request *request = depth->request;
    g_autofree char *path = nvfp4_fetch(depth->model, depth->offline ? NVFP4_FETCH_OFFLINE : 0, request->progress,
                                        request->progress_data, cancellable, error);
    return path && (depth->network = depth_network_open(&depth->context->files, path, error));
}

static gboolean check_settings(const Nvfp4Depth *depth, const Nvfp4Picture *picture, GError **error)
{
    if (picture->width < 1 || picture->height < 1 || picture->width > MAX_SIZE || picture->height > MAX_SIZE)
        return fail(error, NVFP4_ERROR_BAD_SETTING,
                    "Depth takes 1 to %d pixels a side, not %dx%d. Scale the video first.", MAX_SIZE, picture->width,
                    picture->height);
    if (!picture->pixels || picture->stride < 3 * (gsize)picture->width)
        return fail(error, NVFP4_ERROR_BAD_SETTING, "The picture lacks its pixels, or a stride of 3 bytes for each.");
    if (depth->size && (depth->size < PATCH || depth->size > MAX_SIZE))
        return fail(error, NVFP4_ERROR_BAD_SETTING, "size=%u is out of range. Use %d to %d, or 0.", depth->size, PATCH,
                    MAX_SIZE);
    if (depth->request->threads > MAX_THREADS)
        return fail(error, NVFP4_ERROR_BAD_SETTING, "threads=%u is out of range. Use up to %d.",
                    depth->request->threads, MAX_THREADS);
    const Estimator *running = depth->clip ? &depth->clip->estimator : NULL;
    if (running && (picture->width != running->width || picture->height != running->height))
        return fail(error, NVFP4_ERROR_BAD_SETTING,
                    "A picture of %dx%d came in a clip of %dx%d. Call nvfp4_depth_finish() before the size changes.",
                    picture->width, picture->height, running->width, running->height);
    return TRUE;
}

static gboolean plan(void *data, guint64 room, guint64 *peak, GCancellable *cancellable, GError **error)
{
    Clip *clip = data;
    gboolean planned = run_plan(&clip->rehearsal, room, &clip->plan, cancellable, error);
    *peak = usage_peak(&clip->plan.usage);
    return planned;
}

static gboolean reserve_memory(Nvfp4Depth *depth, gboolean stitched, GCancellable *cancellable, GError **error)
{
    Clip *clip = depth->clip;
    int width = clip->estimator.width, height = clip->estimator.height;
    guint64 map_size = greys_map_size(width, height);
    g_autofree char *subject = g_strdup_printf("The depth of %dx%d", width, height);
    const Demand demand = {subject, "Lower size, scale the video down",
                           map_size + (stitched ? stitcher_size((gsize)width * height) : 0), plan, clip};
    Budget *budget = &clip->budget;
    *budget = (Budget){depth->context, .device = depth->device};
    if (!settings_memory_limit(depth->request, &budget->limit, error) ||
        !budget_reserve(budget, &demand, cancellable, error))
        return FALSE;
    clip->room = map_size + MIN(budget->host_spare / 2, depth->device->upload ? G_MAXUINT64 : budget->device_spare);
    return TRUE;
}

static void start_program(Exec *exec, void *clip)
{
    estimator_start(exec, &((Clip *)clip)->estimator);
}

static void push_program(Exec *exec, void *data)
{
    Nvfp4Depth *depth = data;
    estimator_push(exec, &depth->clip->estimator, depth->picture);
    exec_ok(exec); /* a cancel may have cut the last operation short */
}

static void finish_program(Exec *exec, void *clip)
{
    estimator_finish(exec, &((Clip *)clip)->estimator);
}

static gboolean open_clip(Nvfp4Depth *depth, int width, int height, GCancellable *cancellable, GError **error)
{
    if (!(depth->device = device_open(depth->context, depth->request, error)) ||
        (!depth->network && !load(depth, cancellable, error)))
        return FALSE;
    Clip *clip = depth->clip = g_new0(Clip, 1);
    PatchGrid grid = patch_grid(width, height, depth->size ? (int)depth->size : TRAINED_SIZE, depth->network->temporal);
    if (grid.rows * grid.columns > MAX_PATCHES)
        return fail(error, NVFP4_ERROR_BAD_SETTING,
                    "The depth model would see %dx%d as %" G_GINT64_FORMAT " patches, and takes up to %d. Lower size, "
                    "or crop the video.",
                    width, height, grid.rows * grid.columns, MAX_PATCHES);

    gboolean windowed = depth->network->temporal && !depth->window;
    clip->estimator = (Estimator){depth->network, width, height, grid, windowed, .take = take_map, .data = depth};
    clip->rehearsal = (Run){depth->device, depth->request, estimator_rehearse, &clip->estimator};
    if (!reserve_memory(depth, windowed, cancellable, error))
        return FALSE;
    if (windowed && !(clip->estimator.stitcher = stitcher_new((gsize)width * height)))
        return refuse_host_memory(error);
    return run_open(&clip->rehearsal, &clip->plan, &clip->exec, error) &&
           run_continue(&clip->exec, start_program, clip, cancellable, error);
}

gboolean nvfp4_depth_push(Nvfp4Depth *depth, const Nvfp4Picture *picture, GCancellable *cancellable, GError **error)
{
    g_return_val_if_fail(depth && picture, FALSE);
    gboolean ready = check_settings(depth, picture, error) &&
                     (depth->clip || open_clip(depth, picture->width, picture->height, cancellable, error));
    depth->picture = picture;
    if (ready && run_continue(&depth->clip->exec, push_program, depth, cancellable, error))
        return TRUE;
    close_clip(depth);
    return FALSE;
}

gboolean nvfp4_depth_finish(Nvfp4Depth *depth, GCancellable *cancellable, GError **error)
{
    g_return_val_if_fail(depth, FALSE);
    gboolean done = !depth->clip || run_continue(&depth->clip->exec, finish_program, depth->clip, cancellable, error);
    if (done)
        greys_release(&depth->greys, G_MAXUINT);
    close_clip(depth);
    return done;
}

gboolean nvfp4_depth_pull(Nvfp4Depth *depth, guint8 *greys, gsize stride)
{
    g_return_val_if_fail(depth && greys, FALSE);
    return greys_pull(&depth->greys, greys, stride);
}
