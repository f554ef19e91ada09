#include "models/cosmos3/feed.h"

#include "codecs/wan/window.h"
#include "models/cosmos/windows.h"
#include "runtime/input.h"

enum { DARK = 64 }; /* a segmentation that never reaches this is probably class numbers */

static int lead_capacity(const Clip *clip)
{
    return clip->init || clip->request->chain || clip->windows.several ? cosmos3_init_frames(clip->model) : 0;
}

static Tracks control_tracks(const Clip *clip)
{
    Tracks tracks = {.count = clip->control_count, .pictures = clip->windows.pictures, .mirrored = TRUE};
    for (int c = 0; c < clip->control_count; c++)
        tracks.each[c] = (Track){clip->controls[c], .fit = FIT_STRETCH};
    return tracks;
}

static gsize preview_size(const Clip *clip)
{
    return wan_window_preview_size(&clip->model->vae_config, clip->request, clip->windows.pictures);
}

guint64 feed_memory(const Clip *clip)
{
    Tracks controls = control_tracks(clip);
    return lead_memory(clip->request, lead_capacity(clip)) + tracks_memory(&controls, clip->request) +
           preview_size(clip);
}

Feed feed_open(Exec *exec, const Clip *clip)
{
    Feed feed = {clip, .window.index = -1, .lead = lead_open(exec, lead_capacity(clip)), control_tracks(clip)};
    tracks_open(exec, &feed.controls);
    feed.preview = exec_allocate(exec, preview_size(clip));
    return feed;
}

void feed_close(Feed *feed)
{
    g_free(feed->preview);
    tracks_close(&feed->controls);
    lead_close(&feed->lead);
}

/* Returns how many pictures are given. The reference crops an image and stretches a video, and only the second pull
 * tells which of the two this is. Beside a control, both are stretched as that is. */
static int pull_init(Exec *exec, Feed *feed)
{
    const Clip *clip = feed->clip;
    int most = clip->actions.count ? 1 : MIN(cosmos3_init_frames(clip->model), clip->windows.pictures);
    gboolean may_be_image = clip->request->task == NVFP4_TASK_AUTO && !clip->control_count;
    if (exec->dry)
        return most;
    Nvfp4Picture picture;
    int count = 0;
    for (; count < most && input_pull(exec, clip->init, count, &picture); count++) {
        lead_set(exec, &feed->lead, count, &picture, FIT_STRETCH);
        if (count == 0 && may_be_image)
            lead_set(exec, &feed->lead, most - 1, &picture, FIT_COVER);
    }
    if (!exec_ok(exec))
        return 0;
    if (count == 1 && may_be_image) {
        lead_copy(exec, &feed->lead, 0, most - 1);
        return 1;
    }
    if (clip->control_count) /* only whole latent frames count */
        return count < most ? 1 : count;
    for (int i = count; i < most; i++)
        lead_copy(exec, &feed->lead, i, count - 1);
    if (clip->request->frames <= (guint)most)
        request_notify(clip->request, NVFP4_NOTICE_WARNING,
                       "The clip's first %d frames are those of the init video, so with num-frames=%u none is new.",
                       most, clip->request->frames);
    return most;
}

/* Shortens the window if a control ends in it. */
static void fill_controls(Exec *exec, Feed *feed)
{
    const Clip *clip = feed->clip;
    Window *window = &feed->window;
    tracks_pull(exec, &feed->controls, window);
    if (window->index > 0 || !exec_ok(exec))
        return;

    for (int c = 0; c < clip->control_count; c++)
        if (g_str_equal(clip->controls[c]->kind, "seg") && track_is_darker(exec, &feed->controls, c, window, DARK))
            request_notify(clip->request, NVFP4_NOTICE_WARNING,
                           "The seg control is nearly black, so it will hardly guide the clip. If its pixels are class "
                           "numbers, give each object a distinct, bright colour instead.");
    int span = window->repeated + window->frames;
    if (!clip->windows.padded || span == 1)
        window->pictures = wan_whole_pictures(&clip->model->vae_config, span);
    window->given = MIN(window->given, window->pictures);
}

gboolean feed_next_window(Exec *exec, Feed *feed)
{
    const Clip *clip = feed->clip;
    Window *window = &feed->window;
    if (!window_advance(exec, window, clip->windows.pictures))
        return FALSE;
    if (window->index > 0) {
        window->given = window->repeated = clip->windows.overlap;
    } else if (clip->init) {
        window->given = pull_init(exec, feed);
    } else {
        window->given = window->repeated = clip->inherited;
        lead_inherit(exec, &feed->lead, &clip->previous, clip->inherited);
    }
    window_take_frames(window, exec->request, window->pictures);
    if (clip->control_count && exec_running(exec))
        fill_controls(exec, feed);
    if (!window->frames) /* the last window's ending stays whole, for the chain */
        return FALSE;
    if (window->index > 0)
        lead_advance(exec, &feed->lead, window->given);
    return exec_ok(exec);
}
