#include "models/cosmos/tracks.h"

#include "runtime/input.h"

static gsize coverage_size(const Tracks *tracks, const Nvfp4Request *request)
{
    return 1 + (gsize)(request->width / tracks->patch) * (request->height / tracks->patch);
}

static gboolean has_masks(const Tracks *tracks)
{
    for (int t = 0; t < tracks->count; t++)
        if (tracks->each[t].mask)
            return TRUE;
    return FALSE;
}

guint64 tracks_memory(const Tracks *tracks, const Nvfp4Request *request)
{
    gsize slots = (gsize)tracks->count * tracks->pictures;
    return slots * picture_size(request) +
           (has_masks(tracks) ? slots * coverage_size(tracks, request) + picture_size(request) : 0);
}

void tracks_open(Exec *exec, Tracks *tracks)
{
    gsize slots = (gsize)tracks->count * tracks->pictures;
    tracks->pixels = exec_allocate(exec, slots * picture_size(exec->request));
    if (has_masks(tracks)) {
        tracks->coverage = exec_allocate(exec, slots * coverage_size(tracks, exec->request));
        tracks->fitted = exec_allocate(exec, picture_size(exec->request));
    }
    memset(tracks->mask_lengths, 0, sizeof tracks->mask_lengths);
}

void tracks_close(Tracks *tracks)
{
    g_clear_pointer(&tracks->fitted, g_free);
    g_clear_pointer(&tracks->coverage, g_free);
    g_clear_pointer(&tracks->pixels, g_free);
}

static guint8 *pixels_at(const Exec *exec, const Tracks *tracks, int track, int slot)
{
    return tracks->pixels + ((gsize)track * tracks->pictures + slot) * picture_size(exec->request);
}

static guint8 *coverage_at(const Exec *exec, const Tracks *tracks, int track, int slot)
{
    return tracks->coverage + ((gsize)track * tracks->pictures + slot) * coverage_size(tracks, exec->request);
}

static void copy_slot(Exec *exec, Tracks *tracks, int to, int from)
{
    for (int t = 0; t < tracks->count; t++) {
        memmove(pixels_at(exec, tracks, t, to), pixels_at(exec, tracks, t, from), picture_size(exec->request));
        if (tracks->each[t].mask)
            memmove(coverage_at(exec, tracks, t, to), coverage_at(exec, tracks, t, from),
                    coverage_size(tracks, exec->request));
    }
}

static int is_white(const guint8 *pixel)
{
    return pixel[0] > 127;
}

/* The reference shrinks a mask without a filter, so only the four pixels in the middle of each token count. */
static void measure_mask(Exec *exec, Tracks *tracks, const Nvfp4Picture *picture, guint8 *coverage)
{
    gsize width = exec->request->width, height = exec->request->height, patch = tracks->patch;
    fit_picture(exec, picture, FIT_OPENCV_LINEAR, tracks->fitted, (int)width, (int)height);
    if (!exec_ok(exec))
        return;
    gboolean dark = FALSE;
    for (gsize i = 0; i < width * height && !dark; i++)
        dark = !is_white(tracks->fitted + 3 * i);
    *coverage++ = (guint8)dark;
    for (gsize y = patch / 2 - 1; y < height; y += patch)
        for (gsize x = patch / 2 - 1; x < width; x += patch) {
            const guint8 *upper = tracks->fitted + 3 * (y * width + x), *lower = upper + 3 * width;
            *coverage++ = (guint8)(is_white(upper) + is_white(upper + 3) + is_white(lower) + is_white(lower + 3));
        }
}

/* A mask that has ended stays as it was, so that one image can serve a whole clip. */
static void pull_mask(Exec *exec, Tracks *tracks, int track, int frame, int slot)
{
    const Nvfp4Input *mask = tracks->each[track].mask;
    guint8 *coverage = coverage_at(exec, tracks, track, slot);
    Nvfp4Picture picture;
    if (!tracks->mask_lengths[track] && input_pull(exec, mask, frame, &picture)) {
        measure_mask(exec, tracks, &picture, coverage);
        return;
    }
    if (!exec_ok(exec))
        return;
    if (!tracks->mask_lengths[track] && frame > 1)
        request_notify(exec->request, NVFP4_NOTICE_WARNING,
                       "Mask %u ends after %d frames, before its control. Its last picture serves from there on.",
                       mask->number, frame);
    tracks->mask_lengths[track] = frame;
    int before = (slot + tracks->pictures - 1) % tracks->pictures;
    memmove(coverage, coverage_at(exec, tracks, track, before), coverage_size(tracks, exec->request));
}

/* FALSE if any control has ended. */
static gboolean pull_slot(Exec *exec, Tracks *tracks, int frame, int slot)
{
    const Nvfp4Request *request = exec->request;
    const Nvfp4Input *ended = NULL, *going = NULL;
    for (int t = 0; t < tracks->count; t++) {
        const Track *track = &tracks->each[t];
        Nvfp4Picture picture;
        gboolean pulled = input_pull(exec, track->control, frame, &picture);
        *(pulled ? &going : &ended) = track->control;
        if (pulled)
            fit_picture(exec, &picture, track->fit, pixels_at(exec, tracks, t, slot), request->width, request->height);
    }
    for (int t = 0; t < tracks->count && !ended; t++)
        if (tracks->each[t].mask)
            pull_mask(exec, tracks, t, frame, slot);
    if (!exec_ok(exec))
        return FALSE;
    if (ended)
        input_warn_of_end(request, ended, going, frame);
    return !ended;
}

void tracks_pull(Exec *exec, Tracks *tracks, Window *window)
{
    if (!exec_running(exec))
        return;
    for (int slot = 0; slot < window->repeated && window->index > 0; slot++)
        copy_slot(exec, tracks, slot, tracks->pictures - window->repeated + slot);
    int count = 0;
    while (count < window->frames && pull_slot(exec, tracks, window->first_frame + count, window->repeated + count))
        count++;
    window->last |= count < window->frames;
    window->frames = count;
    for (int slot = 0; slot < window->repeated && window->index == 0 && count > 0; slot++)
        copy_slot(exec, tracks, slot, window->repeated); /* the previous clip's control is gone */
}

gboolean track_is_darker(Exec *exec, const Tracks *tracks, int track, const Window *window, int level)
{
    if (!exec_running(exec))
        return FALSE;
    const guint8 *values = pixels_at(exec, tracks, track, 0);
    for (gsize i = 0, count = (window->repeated + window->frames) * picture_size(exec->request); i < count; i++)
        if (values[i] >= level)
            return FALSE;
    return TRUE;
}

static int slot_of(const Tracks *tracks, const Window *window, int index)
{
    int count = window->repeated + window->frames;
    return tracks->mirrored ? window_mirrored_index(index, count) : MIN(index, count - 1);
}

void track_upload(Exec *exec, const Tracks *tracks, int track, const Window *window, int index, Tensor picture)
{
    float *out = exec_write(exec, picture);
    if (!out)
        return;
    pictures_to_values(out, pixels_at(exec, tracks, track, slot_of(tracks, window, index)),
                       picture_size(exec->request));
    exec_write_done(exec, picture);
}

gboolean tracks_vary(const Tracks *tracks, int views)
{
    for (int t = 0; t < tracks->count; t++)
        if (tracks->each[t].control->weight != tracks->each[t - t % views].control->weight)
            return TRUE;
    return has_masks(tracks);
}

static gboolean any_mask_is_dark(Exec *exec, const Tracks *tracks, const Window *window)
{
    for (int t = 0; t < tracks->count; t++)
        for (int slot = 0; slot < window->repeated + window->frames && tracks->each[t].mask; slot++)
            if (*coverage_at(exec, tracks, t, slot))
                return TRUE;
    return FALSE;
}

/* As in space, only the two pictures in the middle of a latent frame's four count. */
static float covered_share(Exec *exec, const Tracks *tracks, int track, const Window *window, int frame, int64_t token)
{
    int white = 0;
    for (int i = 1; i <= 2; i++)
        white += coverage_at(exec, tracks, track, slot_of(tracks, window, MAX(4 * frame - i, 0)))[1 + token];
    return (float)white / 8;
}

/* As the reference, it keeps each token's sum of weights within 1 only while a mask hides something. */
void tracks_weigh(Exec *exec, const Tracks *tracks, const Window *window, Tensor weights)
{
    float *out = exec_write(exec, weights);
    if (!out)
        return;
    gboolean capped = any_mask_is_dark(exec, tracks, window);
    int64_t area = weights.shape[2], tokens = weights.shape[1] * area;
    for (int64_t i = 0; i < tokens; i++) {
        float sum = 0;
        for (int t = 0; t < tracks->count; t++) {
            float share = tracks->each[t].mask ? covered_share(exec, tracks, t, window, (int)(i / area), i % area) : 1;
            sum += out[t * tokens + i] = share * (float)tracks->each[t].control->weight;
        }
        for (int t = 0; t < tracks->count && capped && sum > 1; t++)
            out[t * tokens + i] /= sum;
    }
    exec_write_done(exec, weights);
}
