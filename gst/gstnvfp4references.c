#include "gstnvfp4references.h"

#include <gst/audio/audio.h>

#include "gstnvfp4graph.h"
#include "gstnvfp4memory.h"
#include "gstnvfp4picture.h"

#define MAX_PICTURES 1800
#define MAX_SECONDS 600
#define MAX_GIB 4

typedef struct {
    GstNvfp4Input *input;
    GstNvfp4PictureReader *reader;

    guint8 *data;
    gsize size, capacity;
    guint flushes;
    int width, height, fps_n, fps_d; /* of pictures */
    int channels, rate;              /* of sound */
    GstClockTime first_time, last_time;

    GBytes *whole; /* takes over `data` at the end */
} Reference;

struct GstNvfp4References {
    GstElement *element;
    guint count;
    Reference entries[];
};

GstNvfp4References *gst_nvfp4_references_new(GstElement *element, const GPtrArray *pads)
{
    GstNvfp4References *self = g_malloc0(sizeof *self + pads->len * sizeof(Reference));

    self->element = element;
    self->count = pads->len;
    for (guint i = 0; i < pads->len; i++) {
        self->entries[i].input = pads->pdata[i];
        self->entries[i].reader = gst_nvfp4_picture_reader_new(element, pads->pdata[i]);
    }
    return self;
}

void gst_nvfp4_references_free(GstNvfp4References *self)
{
    for (Reference *reference = self->entries; reference < self->entries + self->count; reference++) {
        gst_nvfp4_picture_reader_free(reference->reader);
        g_clear_pointer(&reference->whole, g_bytes_unref);
        g_free(reference->data);
    }
    g_free(self);
}

static gboolean refuse(const Reference *reference, const char *problem, GError **error)
{
    g_set_error(error, GST_STREAM_ERROR, GST_STREAM_ERROR_FAILED, "The %s pad's input %s",
                GST_PAD_NAME(reference->input), problem);
    return FALSE;
}

/* In pictures, or in samples of each channel. */
static gsize length_of(const Reference *reference)
{
    gsize unit =
        reference->channels ? reference->channels * sizeof(float) : (gsize)reference->width * reference->height * 3;

    return reference->size ? reference->size / unit : 0;
}

/* Returns room for `size` more bytes. */
static guint8 *grow(Reference *reference, gsize size, GError **error)
{
    gsize limit = reference->channels ? (gsize)MAX_SECONDS * reference->rate : MAX_PICTURES;
    gsize needed = reference->size + size, most = (gsize)MAX_GIB << 30;

    if (length_of(reference) >= limit || needed > most) {
        refuse(reference,
               "is too long. A reference must end within " G_STRINGIFY(MAX_PICTURES) " pictures, " G_STRINGIFY(
                   MAX_SECONDS) " seconds of sound and " G_STRINGIFY(MAX_GIB) " GiB. Cut it, or scale it down.",
               error);
        return NULL;
    }
    if (needed > reference->capacity) {
        gsize capacity = CLAMP(reference->capacity * 3 / 2, needed, most);
        guint8 *data = g_try_realloc(reference->data, capacity);
        if (!data) {
            g_set_error(error, NVFP4_ERROR, NVFP4_ERROR_OUT_OF_MEMORY,
                        "There is no memory to keep the %s pad's input. Cut it, or scale it down.",
                        GST_PAD_NAME(reference->input));
            return NULL;
        }
        reference->data = data;
        reference->capacity = capacity;
    }
    reference->size = needed;
    return reference->data + needed - size;
}

static gboolean add_sound(Reference *reference, const GstNvfp4Sample *sample, GError **error)
{
    GstAudioInfo info;
    gsize size = gst_buffer_get_size(sample->buffer);

    if (!gst_audio_info_from_caps(&info, sample->caps))
        return refuse(reference, "has caps that are not valid for sound. Put audioconvert before the pad.", error);
    if (reference->size && (info.channels != reference->channels || info.rate != reference->rate))
        return refuse(reference, "changes its format. Put audioconvert, audioresample and fixed caps before the pad.",
                      error);
    reference->channels = info.channels;
    reference->rate = info.rate;
    guint8 *room = size ? grow(reference, size, error) : NULL;
    if (!room)
        return size == 0;
    return gst_nvfp4_buffer_read(sample->buffer, room) ||
           refuse(reference, "cannot be read. Put audioconvert before the pad.", error);
}

static gboolean add_picture(Reference *reference, const GstNvfp4Sample *sample, GError **error)
{
    GstVideoInfo info;
    Nvfp4Picture picture;
    int width, height;

    if (!gst_nvfp4_picture_measure(reference->reader, sample, &info, &width, &height, error) ||
        !gst_nvfp4_picture_read(reference->reader, sample, &picture, error))
        return FALSE;
    if (reference->size && (reference->channels || width != reference->width || height != reference->height))
        return refuse(reference, "changes its size. Put videoscale and fixed caps before the pad.", error);
    reference->last_time = GST_BUFFER_PTS(sample->buffer);
    if (!reference->size) {
        reference->first_time = reference->last_time;
        reference->channels = 0;
        reference->width = width;
        reference->height = height;
        reference->fps_n = info.fps_n;
        reference->fps_d = info.fps_d;
    }
    guint8 *room = grow(reference, picture.stride * height, error);
    if (room)
        memcpy(room, picture.pixels, picture.stride * height);
    return room != NULL;
}

static gboolean has_other_stream(G_GNUC_UNUSED GstElement *element, GstPad *pad, gpointer stream)
{
    g_autofree char *own = gst_pad_get_stream_id(pad);

    return GST_IS_NVFP4_REFERENCE_PAD(pad) || g_strcmp0(own, stream) != 0;
}

/* Another kind of pad on the same tee would stop it as soon as its queue is full. */
static gboolean can_reach_end(const GstNvfp4References *self, const Reference *reference, GError **error)
{
    g_autofree char *stream = gst_pad_get_stream_id(GST_PAD(reference->input));

    return !gst_nvfp4_is_behind_tee(GST_PAD(reference->input)) ||
           gst_element_foreach_sink_pad(self->element, has_other_stream, stream) ||
           refuse(
               reference,
               "must be read to its end, but another pad is waiting at the start of the same stream. Give each pad a "
               "source of its own.",
               error);
}

static gboolean take_sample(const GstNvfp4References *self, Reference *reference, const GstNvfp4Sample *sample,
                            GError **error)
{
    if (sample->flushes != reference->flushes)
        reference->size = 0;
    reference->flushes = sample->flushes;
    if (sample->caps && gst_structure_has_name(gst_caps_get_structure(sample->caps, 0), "audio/x-raw"))
        return add_sound(reference, sample, error);
    return add_picture(reference, sample, error) &&
           (length_of(reference) != 2 || can_reach_end(self, reference, error));
}

static gboolean finish(Reference *reference, GError **error)
{
    gsize length = length_of(reference);
    GstClockTime first = reference->first_time, last = reference->last_time;

    if (length == 0)
        return refuse(reference, "ended without a picture or a sound. Check its source.", error);
    /* A variable rate counts as its mean. */
    if (!reference->channels && reference->fps_n == 0 && GST_CLOCK_TIME_IS_VALID(last) && last > first)
        gst_util_double_to_fraction((double)(length - 1) * GST_SECOND / (double)(last - first), &reference->fps_n,
                                    &reference->fps_d);
    reference->whole = g_bytes_new_take(g_steal_pointer(&reference->data), reference->size);
    reference->capacity = 0;
    gst_nvfp4_input_close(reference->input);
    return TRUE;
}

static gboolean is_present(const Reference *reference)
{
    return !gst_nvfp4_input_get_state(reference->input).released;
}

/* All at once, since a video and its sound may come from one demuxer. */
static gboolean collect(GstNvfp4References *self, GCancellable *cancellable, GError **error)
{
    g_autoptr(GPtrArray) open = g_ptr_array_new();

    do {
        g_ptr_array_set_size(open, 0);
        for (Reference *reference = self->entries; reference < self->entries + self->count; reference++) {
            if (reference->whole || !is_present(reference))
                continue;
            gboolean ended = gst_nvfp4_input_get_state(reference->input).ended;
            g_autoptr(GstNvfp4Sample) sample = gst_nvfp4_input_pop(reference->input);
            /* The application's EOS cancels us and then closes the pads, which is not the input's own end. */
            if (g_cancellable_set_error_if_cancelled(sample ? NULL : cancellable, error) ||
                (sample ? !take_sample(self, reference, sample, error) : ended && !finish(reference, error)))
                return FALSE;
            if (!reference->whole)
                g_ptr_array_add(open, reference->input);
        }
    } while (open->len > 0 && gst_nvfp4_input_wait_for_any(open, cancellable, error));
    return open->len == 0;
}

static gboolean has_video(const GstNvfp4References *self, guint number)
{
    for (const Reference *other = self->entries; other < self->entries + self->count; other++) {
        if (gst_nvfp4_input_get_number(other->input) == number)
            return is_present(other) && !other->channels && length_of(other) > 1;
    }
    return FALSE;
}

static gboolean attach(const GstNvfp4References *self, const Reference *reference, Nvfp4Request *request,
                       GError **error)
{
    int video = gst_nvfp4_reference_pad_get_soundtrack_of(GST_NVFP4_REFERENCE_PAD(reference->input));
    Nvfp4Input *input;

    if (video != -1 && (!reference->channels || video < 0 || !has_video(self, video))) {
        g_set_error(error, NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING,
                    "%s::soundtrack-of is %d, but %s. Set it on a pad that gets sound, to the number of one that gets "
                    "a video.",
                    GST_PAD_NAME(reference->input), video,
                    reference->channels ? "no reference pad of that number has a video" : "that pad has pictures");
        return FALSE;
    }
    if (reference->channels) {
        input = nvfp4_request_add_sound(request, g_bytes_get_data(reference->whole, NULL), length_of(reference),
                                        reference->channels, reference->rate);
    } else {
        input = nvfp4_request_add_pictures(request, NVFP4_ROLE_REFERENCE, reference->whole, (int)length_of(reference),
                                           reference->width, reference->height);
        if (reference->fps_n > 0 && length_of(reference) > 1)
            nvfp4_input_set_rate(input, reference->fps_n, reference->fps_d);
    }
    nvfp4_input_set_number(input, video >= 0 ? (guint)video : gst_nvfp4_input_get_number(reference->input));
    return TRUE;
}

gboolean gst_nvfp4_references_attach(GstNvfp4References *self, Nvfp4Request *request, guint64 *held_bytes,
                                     GCancellable *cancellable, GError **error)
{
    if (!collect(self, cancellable, error))
        return FALSE;
    for (const Reference *reference = self->entries; reference < self->entries + self->count; reference++) {
        if (reference->whole && is_present(reference) && !attach(self, reference, request, error))
            return FALSE;
        *held_bytes += reference->size;
    }
    return TRUE;
}
