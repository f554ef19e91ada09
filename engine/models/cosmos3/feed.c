#include "models/cosmos3/feed.h"

#include "codecs/wan_preview.h"
#include "runtime/error.h"
#include "runtime/fit.h"
#include "runtime/input.h"

enum { DARK = 64 }; /* a segmentation that never reaches this is probably class numbers */

static gsize picture_size(const Clip *clip)
{
    return 3 * (gsize)clip->request->width * clip->request->height;
}

static gsize lead_values(const Clip *clip)
{
    gboolean needed = clip->init || clip->request->chain || clip->windows.several;
    return needed ? cosmos3_init_frames(clip->model) * picture_size(clip) : 0;
}

static gsize fitted_size(const Clip *clip)
{
    return clip->init || clip->previous.pixels ? picture_size(clip) : 0;
}

static gsize controls_size(const Clip *clip)
{
    return picture_size(clip) * clip->control_count * clip->windows.pictures;
}

static gsize preview_size(const Clip *clip)
{
    VideoShape video = clip_sequence(clip, clip->windows.pictures).video;
    gsize zoom = wan_preview_zoom(&clip->model->vae_config);
    return clip->request->preview ? 3 * zoom * zoom * video.frames * video.height * video.width : 0;
}

guint64 feed_memory(const Clip *clip)
{
    return lead_values(clip) * (sizeof(float) + (clip->request->chain != NULL)) + fitted_size(clip) +
           controls_size(clip) + preview_size(clip);
}

static void *allocate(Exec *exec, gsize size)
{
    if (!size || !exec_running(exec))
        return NULL;
    void *memory = g_try_malloc(size);
    if (!memory)
        fail(&exec->error, NVFP4_ERROR_OUT_OF_MEMORY,
             "The host has no memory for the clip's pictures. Close other programs, or ask for a smaller clip.");
    return memory;
}

Feed feed_open(Exec *exec, const Clip *clip)
{
    Feed feed = {clip, .window.index = -1};
    feed.lead = allocate(exec, lead_values(clip) * sizeof(float));
    feed.fitted = allocate(exec, fitted_size(clip));
    feed.controls = allocate(exec, controls_size(clip));
    feed.preview = allocate(exec, preview_size(clip));
    return feed;
}

void feed_close(Feed *feed)
{
    g_free(feed->preview);
    g_free(feed->controls);
    g_free(feed->fitted);
    g_free(feed->lead);
}

static void bytes_to_values(float *out, const guint8 *in, gsize count)
{
    for (gsize i = 0; i < count; i++)
        out[i] = (float)in[i] / 127.5f - 1;
}

static float *lead_at(const Feed *feed, int index)
{
    return feed->lead + index * picture_size(feed->clip);
}

static guint8 *control_at(const Feed *feed, int control, int index)
{
    return feed->controls + ((gsize)control * feed->clip->windows.pictures + index) * picture_size(feed->clip);
}

static void set_lead(Exec *exec, Feed *feed, int index, const Nvfp4Picture *picture, Fit fit)
{
    const Nvfp4Request *request = feed->clip->request;
    fit_picture(picture, fit, feed->fitted, request->width, request->height, exec->cancellable);
    if (exec_ok(exec))
        bytes_to_values(lead_at(feed, index), feed->fitted, picture_size(feed->clip));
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
        set_lead(exec, feed, count, &picture, FIT_STRETCH);
        if (count == 0 && may_be_image)
            set_lead(exec, feed, most - 1, &picture, FIT_COVER);
    }
    if (!exec_ok(exec))
        return 0;
    gsize size = picture_size(clip) * sizeof(float);
    if (count == 1 && may_be_image) {
        memmove(lead_at(feed, 0), lead_at(feed, most - 1), size);
        return 1;
    }
    if (clip->control_count) /* only whole latent frames count */
        return count < most ? 1 : count;
    for (int i = count; i < most; i++)
        memcpy(lead_at(feed, i), lead_at(feed, count - 1), size);
    if (clip->request->frames <= (guint)most)
        request_notify(clip->request, NVFP4_NOTICE_WARNING,
                       "The clip's first %d frames are those of the init video, so with num-frames=%u none is new.",
                       most, clip->request->frames);
    return most;
}

static int take_previous(Exec *exec, Feed *feed)
{
    const Ending *ending = &feed->clip->previous;
    for (int i = 0; i < feed->clip->inherited && exec_running(exec); i++) {
        Nvfp4Picture picture = {.width = ending->width, .height = ending->height, .stride = 3 * (gsize)ending->width};
        picture.pixels = (const guint8 *)g_bytes_get_data(ending->pixels, NULL) +
                         picture.stride * picture.height * (ending->frames - feed->clip->inherited + i);
        set_lead(exec, feed, i, &picture, FIT_STRETCH);
    }
    return feed->clip->inherited;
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
            fit_picture(&picture, FIT_STRETCH, control_at(feed, c, slot), request->width, request->height,
                        exec->cancellable);
    }
    if (!exec_ok(exec))
        return FALSE;
    if (ended && going)
        request_notify(request, NVFP4_NOTICE_WARNING,
                       "The controls differ in length: %s ends after %d frames, and %s goes on. The clip ends there.",
                       ended->kind, frame, going->kind);
    else if (ended && request->frames)
        request_notify(request, NVFP4_NOTICE_WARNING,
                       "The %s control ends after %d frames, and so does the clip, although num-frames is %u.",
                       ended->kind, frame, request->frames);
    return !ended;
}

static void check_brightness(const Feed *feed, int control)
{
    const guint8 *values = control_at(feed, control, feed->window.repeated);
    for (gsize i = 0, count = feed->window.frames * picture_size(feed->clip); i < count; i++)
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
        memcpy(control_at(feed, c, 0), control_at(feed, c, window->pictures - 1), picture_size(clip));
    int count = 0;
    while (count < window->frames && pull_controls(exec, feed, window->first_frame + count, window->repeated + count))
        count++;
    window->last |= count < window->frames;
    window->frames = count;
    if (window->index > 0 || !exec_ok(exec))
        return;

    for (int c = 0; c < clip->control_count; c++) {
        if (window->repeated) /* the previous clip's control is gone */
            memcpy(control_at(feed, c, 0), control_at(feed, c, 1), picture_size(clip));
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
        window->given = window->repeated = take_previous(exec, feed);
    }
    int left = (clip->request->frames ? (int)clip->request->frames : G_MAXINT) - window->first_frame;
    window->frames = MIN(window->pictures - window->repeated, left);
    window->last = window->frames == left;
    if (clip->control_count && exec_running(exec))
        fill_controls(exec, feed);
    if (!window->frames) /* the last window's ending stays whole, for the chain */
        return FALSE;
    if (window->index > 0 && exec_running(exec))
        memmove(lead_at(feed, 0), lead_at(feed, feed->lead_count - window->given),
                window->given * picture_size(clip) * sizeof(float));
    return exec_ok(exec);
}

/* As torch pads: by reflection if the picture is large enough for that, and otherwise with its last pixel. */
static int64_t padded_index(int64_t index, int64_t size, gboolean reflect)
{
    return index < size ? index : reflect ? 2 * (size - 1) - index : size - 1;
}

void feed_upload_given(Exec *exec, const Feed *feed, int index, Tensor picture)
{
    float *out = exec_write(exec, picture);
    if (!out)
        return;
    int64_t width = feed->clip->request->width, height = feed->clip->request->height;
    gboolean reflect = picture.shape[0] < 2 * height && picture.shape[1] < 2 * width;
    for (int64_t y = 0; y < picture.shape[0]; y++) {
        const float *row = lead_at(feed, index) + 3 * width * padded_index(y, height, reflect);
        for (int64_t x = 0; x < picture.shape[1]; x++, out += 3)
            memcpy(out, row + 3 * padded_index(x, width, reflect), 3 * sizeof(float));
    }
    exec_write_done(exec, picture);
}

/* The reference fills a window by appending all that it has so far backwards, less one picture, again and again. */
static int mirrored_index(int index, int count)
{
    while (index >= count && count > 1) {
        int length = count;
        while (2 * length - 1 <= index)
            length = 2 * length - 1;
        index = 2 * length - 1 - index;
    }
    return MIN(index, count - 1);
}

void feed_upload_control(Exec *exec, const Feed *feed, int control, int index, Tensor picture)
{
    float *out = exec_write(exec, picture);
    if (!out)
        return;
    int source = mirrored_index(index, feed->window.repeated + feed->window.frames);
    bytes_to_values(out, control_at(feed, control, source), picture_size(feed->clip));
    exec_write_done(exec, picture);
}

void feed_keep(Exec *exec, Feed *feed, int index, Tensor picture)
{
    const Window *window = &feed->window;
    int decoded = window->repeated + window->frames, kept = MIN(decoded, cosmos3_init_frames(feed->clip->model));
    if (index < decoded - kept || (window->last && !feed->clip->request->chain))
        return;
    feed->lead_count = kept;
    guint64 mark = exec_mark(exec);
    Tensor copy = exec_tensor(exec, TYPE_F32, picture.rank, picture.shape);
    exec_copy(exec, copy, picture);
    const float *in = exec_read(exec, copy);
    if (in) {
        float *out = lead_at(feed, index - (decoded - kept));
        for (gsize i = 0, count = picture_size(feed->clip); i < count; i++)
            out[i] = in[i] > 1 ? 1 : in[i] > -1 ? in[i] : -1;
        exec_read_done(exec, copy);
    }
    exec_release(exec, mark);
}

void feed_hand_on(Exec *exec, const Feed *feed)
{
    const Nvfp4Request *request = feed->clip->request;
    gsize size = feed->lead_count * picture_size(feed->clip);
    guint8 *bytes = request->chain ? allocate(exec, size) : NULL;
    if (!bytes)
        return;
    for (gsize i = 0; i < size; i++)
        bytes[i] = (guint8)(255 * (feed->lead[i] / 2 + 0.5f) + 0.5f);
    chain_set_ending(request->chain, (Ending){request->width, request->height, feed->lead_count,
                                              .pixels = g_bytes_new_take(bytes, size)});
}
