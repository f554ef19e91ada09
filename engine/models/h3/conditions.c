#include "models/h3/conditions.h"

#include <math.h>

#include "runtime/error.h"

enum { MAX_IMAGES = 9, MAX_VIDEOS = 3, MAX_SOUNDS = 3, MAX_ASPECT = 4 };

void h3_conditions_add_frames(H3Conditions *conditions, const Nvfp4Request *request)
{
    const Nvfp4Input *first = request_find_input(request, NVFP4_ROLE_INIT);
    const Nvfp4Input *last = request_find_input(request, NVFP4_ROLE_LAST);
    if (request->chain && !first)
        conditions->previous = chain_get_ending(request->chain);
    if (first || conditions->previous.pixels)
        conditions->items[conditions->count++] =
            (H3Condition){NVFP4_ROLE_INIT, first, NULL, request->width, request->height, .pictures = 1};
    if (last)
        conditions->items[conditions->count++] =
            (H3Condition){NVFP4_ROLE_LAST, last, NULL, request->width, request->height, .pictures = 1};
}

static gboolean measure_video(H3Condition *video, const Nvfp4Request *request, int most, int side, GError **error)
{
    const Nvfp4Input *input = video->input;
    double fps = input->rate_numerator ? (double)input->rate_numerator / input->rate_denominator : request_fps(request);
    video->pace = H3_FPS / fps;
    double pictures = floor((double)input->count * video->pace + 0.5);
    video->pictures = (int)MIN(pictures, most);
    h3_choose_canvas(side, &video->width, &video->height);
    if (pictures > most)
        request_notify(request, NVFP4_NOTICE_INFO, "Reference %u is longer than the clip, and only its start is used.",
                       input->number);
    return video->pictures > H3_GLANCE ||
           REFUSE("Reference %u is a video of only %.2f seconds. Give one of %.2f or more, or a single picture.",
                  input->number, (double)input->count / fps, (H3_GLANCE + 1.0) / H3_FPS);
}

static gboolean measure_pictures(H3Condition *condition, const Nvfp4Request *request, int most, H3ReferenceSizes sizes,
                                 GError **error)
{
    const Nvfp4Input *input = condition->input;
    int width = condition->width = input->width, height = condition->height = input->height;
    if (MAX(width, height) > MAX_ASPECT * MIN(width, height))
        return REFUSE("Reference %u is %dx%d. Crop it so that no side is over %d times the other.", input->number,
                      width, height, MAX_ASPECT);
    if (input->count > 1)
        return measure_video(condition, request, most, sizes.video, error);
    double scale = (double)sizes.image / MIN(width, height);
    condition->width = h3_scale_side(width, scale);
    condition->height = h3_scale_side(height, scale);
    condition->pictures = 1;
    return TRUE;
}

static gboolean measure_sound(H3Condition *condition, int pictures, GError **error)
{
    const Nvfp4Input *sound = condition->sound;
    if (condition->pictures == 1)
        return REFUSE("Reference %u is both an image and a sound, but only a video has a sound of its own. Give the "
                      "sound another number.",
                      sound->number);
    if (sound->channels > H3_SOUND_CHANNELS)
        return REFUSE("Reference %u has %d channels of sound. Mix it down to mono or stereo.", sound->number,
                      sound->channels);
    condition->sound_taken = CLAMP((int64_t)((double)pictures / H3_FPS * sound->sound_rate), 1, sound->count);
    condition->samples = divide_up(condition->sound_taken * H3_SOUND_RATE, sound->sound_rate);
    const float *samples = g_bytes_get_data(sound->known, NULL);
    for (int64_t i = 0; i < condition->sound_taken * sound->channels; i++)
        if (!isfinite(samples[i]))
            return REFUSE("Reference %u has samples that are NaN or infinite. Check its source.", sound->number);
    return TRUE;
}

static gboolean check_counts(const H3Conditions *conditions, GError **error)
{
    int images = 0, videos = 0;
    for (const H3Condition *item = conditions->items; item < conditions->items + conditions->count; item++) {
        images += item->pictures == 1;
        videos += item->pictures > 1;
    }
    int sounds = conditions->count - images - videos;
    if (images > MAX_IMAGES || videos > MAX_VIDEOS || sounds > MAX_SOUNDS)
        return REFUSE("The references are %d images, %d videos and %d sounds. Use up to %d, %d and %d.", images, videos,
                      sounds, MAX_IMAGES, MAX_VIDEOS, MAX_SOUNDS);
    return !sounds || images || videos ||
           REFUSE("MiniMax H3 takes no sound as its only reference. Add an image or a video.");
}

static guint number_of(const H3Condition *condition)
{
    return (condition->input ? condition->input : condition->sound)->number;
}

/* The one with that number, or a new one in its place among the others. NULL if there is no room. */
static H3Condition *reference_numbered(H3Conditions *conditions, guint number)
{
    H3Condition *place = conditions->items, *end = place + conditions->count;
    while (place < end && number_of(place) < number)
        place++;
    if (place < end && number_of(place) == number)
        return place;
    if (conditions->count == H3_MAX_REFERENCES)
        return NULL;
    memmove(place + 1, place, (end - place) * sizeof *place);
    conditions->count++;
    *place = (H3Condition){.role = NVFP4_ROLE_REFERENCE};
    return place;
}

gboolean h3_conditions_add_references(H3Conditions *conditions, const Nvfp4Request *request, int pictures,
                                      H3ReferenceSizes sizes, GError **error)
{
    if (!request_find_input(request, NVFP4_ROLE_REFERENCE))
        return TRUE;
    for (guint i = 0; i < request->inputs->len; i++) {
        const Nvfp4Input *input = request->inputs->pdata[i];
        H3Condition *reference = reference_numbered(conditions, input->number);
        if (!reference)
            return REFUSE("There are too many references. Use up to %d.", H3_MAX_REFERENCES);
        *(input->channels ? &reference->sound : &reference->input) = input;
    }
    for (H3Condition *item = conditions->items; item < conditions->items + conditions->count; item++)
        if ((item->input && !measure_pictures(item, request, pictures, sizes, error)) ||
            (item->sound && !measure_sound(item, pictures, error)))
            return FALSE;
    return check_counts(conditions, error);
}

void h3_conditions_clear(H3Conditions *conditions)
{
    g_clear_pointer(&conditions->previous.pixels, g_bytes_unref);
}

/* A video is cut to whole chunks. One that is shorter than the first is filled up if it reaches beyond 17. */
H3Grid h3_condition_grid(const H3Condition *condition)
{
    int pictures = condition->pictures;
    if (pictures > H3_CHUNK_PICTURES)
        pictures = MAX(pictures - H3_TAIL_PICTURES, H3_CHUNK_PICTURES);
    else if (pictures > 1)
        pictures = H3_TAIL_PICTURES;
    return (H3Grid){pictures ? h3_latent_frames(pictures) : 0, condition->height / H3_SPACE_FACTOR,
                    condition->width / H3_SPACE_FACTOR};
}
