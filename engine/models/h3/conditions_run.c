/* Fits the contents of conditions, during a run. */
#include <math.h>

#include "models/h3/conditions.h"
#include "models/h3/resample.h"
#include "runtime/fit.h"
#include "runtime/input.h"

static gsize picture_size(const H3Condition *condition)
{
    return 3 * (gsize)condition->width * condition->height;
}

static gsize sound_size(const H3Condition *condition)
{
    return sizeof(float) * H3_SOUND_CHANNELS * condition->samples;
}

guint64 h3_conditions_memory(const H3Conditions *conditions)
{
    guint64 pictures = 0, sound = 0;
    for (const H3Condition *item = conditions->items; item < conditions->items + conditions->count; item++) {
        pictures += picture_size(item);
        sound = MAX(sound, sound_size(item));
    }
    return pictures + sound;
}

/* The middle of an axis that is scaled to cover the frame. */
static FitSpan middle(int side, double scale, int count)
{
    double resized = MAX(rint(side * scale), count);
    return (FitSpan){resized, floor((resized - count) / 2), count};
}

static Nvfp4Picture packed_picture(GBytes *pixels, int width, int height, gint64 index)
{
    gsize stride = 3 * (gsize)width;
    return (Nvfp4Picture){0, width, height, (const guint8 *)g_bytes_get_data(pixels, NULL) + index * height * stride,
                          stride};
}

/* The reference stretches whichever frame comes first, and crops a second. */
static void pull_frame(Exec *exec, const H3Conditions *conditions, H3Condition *frame)
{
    const Ending *previous = &conditions->previous;
    Nvfp4Picture picture;
    if (!frame->input)
        picture = packed_picture(previous->pixels, previous->width, previous->height, previous->frames - 1);
    else if (!input_pull(exec, frame->input, 0, &picture))
        return;
    double scale = MAX((double)frame->width / picture.width, (double)frame->height / picture.height);
    double squeeze = (double)picture.width * frame->height / ((double)picture.height * frame->width);
    if (frame == conditions->items && MAX(squeeze, 1 / squeeze) > 1.1)
        request_notify(exec->request, NVFP4_NOTICE_WARNING,
                       "A picture of %dx%d is stretched to the clip's %dx%d. Ask for a size with its proportions.",
                       picture.width, picture.height, frame->width, frame->height);
    if (frame == conditions->items)
        fit_picture(exec, &picture, FIT_LANCZOS, frame->pixels, frame->width, frame->height);
    else
        fit_part(exec, &picture, FIT_LANCZOS, frame->pixels, middle(picture.width, scale, frame->width),
                 middle(picture.height, scale, frame->height));
}

void h3_conditions_open(Exec *exec, H3Conditions *conditions)
{
    for (H3Condition *item = conditions->items; item < conditions->items + conditions->count; item++) {
        item->pixels = exec_allocate(exec, picture_size(item));
        item->held = -1;
        if (item->pixels && item->role != NVFP4_ROLE_REFERENCE)
            pull_frame(exec, conditions, item);
    }
}

void h3_conditions_close(H3Conditions *conditions)
{
    for (int i = 0; i < conditions->count; i++)
        g_clear_pointer(&conditions->items[i].pixels, g_free);
}

/* The input's picture i starts at the model's round(i * pace), and lasts until the next starts. */
static gint64 source_of(const H3Condition *video, int index)
{
    gint64 source = MIN((gint64)((index + 1) / video->pace) + 1, video->input->count - 1);
    while (floor((double)source * video->pace + 0.5) > index)
        source--;
    return source;
}

const guint8 *h3_condition_pixels(Exec *exec, int index, void *data)
{
    H3Condition *condition = data;
    if (exec_running(exec) && condition->role == NVFP4_ROLE_REFERENCE) {
        const Nvfp4Input *input = condition->input;
        gint64 source = condition->pictures > 1 ? source_of(condition, MIN(index, condition->pictures - 1)) : 0;
        Nvfp4Picture picture = packed_picture(input->known, input->width, input->height, source);
        if (source != condition->held)
            fit_picture(exec, &picture, FIT_LANCZOS, condition->pixels, condition->width, condition->height);
        condition->held = source;
    }
    return exec_running(exec) ? condition->pixels : NULL;
}

float *h3_condition_samples(Exec *exec, const H3Condition *condition)
{
    const Nvfp4Input *sound = condition->sound;
    float *samples = exec_allocate(exec, sound_size(condition));
    if (samples)
        h3_resample(g_bytes_get_data(sound->known, NULL), condition->sound_taken, sound->channels, sound->sound_rate,
                    samples, condition->samples, exec->cancellable);
    return samples;
}
