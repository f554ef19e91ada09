#include "models/cosmos3/feed.h"

#include "codecs/wan/window.h"
#include "runtime/input.h"

enum { DARK = 64 }; /* a segmentation that never reaches this is probably class numbers */

static int lead_capacity(const Clip *clip)
{
    return clip->init || clip->request->chain || clip->windows.several ? cosmos3_init_frames(clip->model) : 0;
}

static gsize controls_size(const Clip *clip)
{
    return picture_size(clip->request) * clip->control_count * clip->windows.pictures;
}

static gsize preview_size(const Clip *clip)
{
    return wan_window_preview_size(&clip->model->vae_config, clip->request, clip->windows.pictures);
}

guint64 feed_memory(const Clip *clip)
{
    return lead_memory(clip->request, lead_capacity(clip)) + controls_size(clip) + preview_size(clip);
}

Feed feed_open(Exec *exec, const Clip *clip)
{
    Feed feed = {clip, .window.index = -1, .lead = lead_open(exec, lead_capacity(clip))};
    feed.controls = exec_allocate(exec, controls_size(clip));
    feed.preview = exec_allocate(exec, preview_size(clip));
    return feed;
}

void feed_close(Feed *feed)
{
    g_free(feed->preview);
    g_free(feed->controls);
    lead_close(&feed->lead);
}

static guint8 *control_at(const Feed *feed, int control, int index)
{
    return feed->controls + ((gsize)control * feed->clip->windows.pictures + index) * picture_size(feed->clip->request);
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

/* One picture of each control, for place `slot` of the window. FALSE if any has ended. */
static gboolean pull_controls(Exec *exec, Feed *feed, int frame, int slot)
{
    const Clip *clip = feed->clip;
    const Nvfp4Request *request = clip->request;
    const Nvfp4Input *ended = NULL, *going = NULL;
    for (int c = 0; c < clip->control_count; c++) {
        Nvfp4Picture picture;
        gboolean pulled = input_pull(exec, clip->controls[c], frame, &picture);
        *(pulled ? &going : &ended) = clip->controls[c];
        if (pulled)
            fit_picture(exec, &picture, FIT_STRETCH, control_at(feed, c, slot), request->width, request->height);
    }
    if (!exec_ok(exec))
        return FALSE;
    if (ended)
        input_warn_of_end(request, ended, going, frame);
    return !ended;
}

static void check_brightness(const Feed *feed, int control)
{
    const guint8 *values = control_at(feed, control, feed->window.repeated);
    for (gsize i = 0, count = feed->window.frames * picture_size(feed->clip->request); i < count; i++)
        if (values[i] >= DARK)
            return;
    request_notify(feed->clip->request, NVFP4_NOTICE_WARNING,
                   "The seg control is nearly black, so it will hardly guide the clip. If its pixels are class "
                   "numbers, give each object a distinct, bright colour instead.");
}

/* Shortens the window if a control ends in it. */
static void fill_controls(Exec *exec, Feed *feed)
{
    const Clip *clip = feed->clip;
    Window *window = &feed->window;
    for (int c = 0; c < clip->control_count && window->index > 0; c++)
        memcpy(control_at(feed, c, 0), control_at(feed, c, window->pictures - 1), picture_size(clip->request));
    int count = 0;
    while (count < window->frames && pull_controls(exec, feed, window->first_frame + count, window->repeated + count))
        count++;
    window->last |= count < window->frames;
    window->frames = count;
    if (window->index > 0 || !exec_ok(exec))
        return;

    for (int c = 0; c < clip->control_count; c++) {
        if (window->repeated) /* the previous clip's control is gone */
            memcpy(control_at(feed, c, 0), control_at(feed, c, 1), picture_size(clip->request));
        if (g_str_equal(clip->controls[c]->kind, "seg"))
            check_brightness(feed, c);
    }
    const WanConfig *vae = &clip->model->vae_config;
    int span = window->repeated + count;
    if (!clip->windows.padded || span == 1)
        window->pictures = wan_pictures(vae, wan_latent_frames(vae, span));
    window->given = MIN(window->given, window->pictures);
}

gboolean feed_next_window(Exec *exec, Feed *feed)
{
    const Clip *clip = feed->clip;
    Window *window = &feed->window;
    /* From the second on, all windows use memory alike. */
    if (window->last || (exec->dry && window->index == 1) || !exec_ok(exec))
        return FALSE;
    *window = (Window){window->index + 1, clip->windows.pictures, .first_frame = window->first_frame + window->frames};
    if (window->index > 0) {
        window->given = window->repeated = clip->windows.overlap;
    } else if (clip->init) {
        window->given = pull_init(exec, feed);
    } else {
        window->given = window->repeated = clip->inherited;
        lead_inherit(exec, &feed->lead, &clip->previous, clip->inherited);
    }
    int left = (clip->request->frames ? (int)clip->request->frames : G_MAXINT) - window->first_frame;
    window->frames = MIN(window->pictures - window->repeated, left);
    window->last = window->frames == left;
    if (clip->control_count && exec_running(exec))
        fill_controls(exec, feed);
    if (!window->frames) /* the last window's ending stays whole, for the chain */
        return FALSE;
    if (window->index > 0)
        lead_advance(exec, &feed->lead, window->given);
    return exec_ok(exec);
}

void feed_upload_control(Exec *exec, const Feed *feed, int control, int index, Tensor picture)
{
    float *out = exec_write(exec, picture);
    if (!out)
        return;
    int source = window_mirrored_index(index, feed->window.repeated + feed->window.frames);
    pictures_to_values(out, control_at(feed, control, source), picture_size(feed->clip->request));
    exec_write_done(exec, picture);
}
