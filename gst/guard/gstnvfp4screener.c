#include "gstnvfp4screener.h"

#include "../gstnvfp4walk.h"

struct GstNvfp4Screener {
    Nvfp4Screen *screen;
    GstNvfp4ScreenRules rules;
    GstVideoInfo info;
    GPtrArray *frames;
    GstVideoOrientationMethod orientation;
    gsize stride;      /* of an upright frame */
    GPtrArray *pixels; /* of each frame, which owns them; upright until its verdict */
    guint8 *spare;     /* a frame */
};

static GPtrArray *new_frame_list(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)gst_buffer_unref);
}

GstNvfp4Screener *gst_nvfp4_screener_new(Nvfp4Guard *guard, Nvfp4Request *request, const GstNvfp4ScreenRules *rules,
                                         const GstVideoInfo *info, GstVideoOrientationMethod orientation,
                                         GCancellable *cancellable, GError **error)
{
    gboolean turned = gst_nvfp4_is_sideways(orientation);
    int width = turned ? info->height : info->width, height = turned ? info->width : info->height;

    nvfp4_request_set_guardrail(request, rules->stages);
    nvfp4_request_set_size(request, width, height);
    nvfp4_request_set_held_memory(request, ((guint64)rules->window + 1) * info->size);
    Nvfp4Screen *screen = nvfp4_screen_new(guard, request, cancellable, error);
    if (!screen)
        return NULL;

    GstNvfp4Screener *self = g_new(GstNvfp4Screener, 1);
    *self = (GstNvfp4Screener){screen,
                               *rules,
                               *info,
                               new_frame_list(),
                               orientation,
                               3 * (gsize)width,
                               g_ptr_array_new(),
                               g_try_malloc(info->size)};
    if (self->spare)
        return self;
    gst_nvfp4_screener_free(self);
    g_set_error(error, NVFP4_ERROR, NVFP4_ERROR_OUT_OF_MEMORY,
                "There is no memory for a frame of %dx%d. Scale the video down.", width, height);
    return NULL;
}

void gst_nvfp4_screener_free(GstNvfp4Screener *self)
{
    nvfp4_screen_free(self->screen);
    g_ptr_array_unref(self->frames);
    g_ptr_array_unref(self->pixels);
    g_free(self->spare);
    g_free(self);
}

/* Reading fills `upright` from the buffer, and writing the reverse. */
static gboolean turn(const GstNvfp4Screener *self, GstBuffer *buffer, GstMapFlags access, guint8 *upright)
{
    GstVideoFrame frame;

    if (!gst_video_frame_map(&frame, &self->info, buffer, access | GST_VIDEO_FRAME_MAP_FLAG_NO_REF))
        return FALSE;
    GstNvfp4Walk walk = gst_nvfp4_walk_upright(&frame, self->orientation);
    for (int y = 0; y < walk.height; y++) {
        for (int x = 0; x < walk.width; x++, upright += 3) {
            guint8 *stored = walk.corner + x * walk.across + y * walk.down;
            memcpy(access == GST_MAP_READ ? upright : stored, access == GST_MAP_READ ? stored : upright, 3);
        }
    }
    gst_video_frame_unmap(&frame);
    return TRUE;
}

static gboolean drop_memory_meta(G_GNUC_UNUSED GstBuffer *buffer, GstMeta **meta, G_GNUC_UNUSED gpointer user_data)
{
    GType api = (*meta)->info->api;

    if (api == GST_PARENT_BUFFER_META_API_TYPE || gst_meta_api_type_has_tag(api, GST_META_TAG_MEMORY))
        *meta = NULL;
    return TRUE;
}

gboolean gst_nvfp4_screener_add(GstNvfp4Screener *self, GstBuffer *buffer, GError **error)
{
    guint8 *pixels = g_try_malloc0(self->info.size);

    if (!pixels) {
        g_set_error_literal(error, NVFP4_ERROR, NVFP4_ERROR_OUT_OF_MEMORY,
                            "There is no memory to hold one more frame. Use a smaller window.");
        return FALSE;
    }
    g_autoptr(GstBuffer) copy = gst_buffer_new_wrapped(pixels, self->info.size);
    if (!turn(self, buffer, GST_MAP_READ, pixels)) {
        g_set_error_literal(error, GST_STREAM_ERROR, GST_STREAM_ERROR_FORMAT,
                            "A frame cannot be read, or is smaller than its caps say. Check the element before.");
        return FALSE;
    }
    gst_buffer_copy_into(copy, buffer, GST_BUFFER_COPY_METADATA, 0, -1);
    gst_buffer_foreach_meta(copy, drop_memory_meta, NULL);
    g_ptr_array_add(self->frames, g_steal_pointer(&copy));
    g_ptr_array_add(self->pixels, pixels);
    return TRUE;
}

void gst_nvfp4_screener_discard(GstNvfp4Screener *self)
{
    g_ptr_array_set_size(self->frames, 0);
    g_ptr_array_set_size(self->pixels, 0);
}

/* NVIDIA rounds the interval down to whole frames. Where the rate varies, timestamps decide. */
static gboolean is_due(const GstNvfp4Screener *self, guint last, guint index)
{
    GstClockTime then = GST_BUFFER_PTS(self->frames->pdata[last]), now = GST_BUFFER_PTS(self->frames->pdata[index]);
    guint rate = self->rules.sample_rate;

    if (!rate)
        return TRUE;
    if (self->info.fps_n)
        return index - last >= self->info.fps_n / ((guint64)self->info.fps_d * rate);
    return !GST_CLOCK_TIME_IS_VALID(then) || now < then || now - then >= GST_SECOND / rate;
}

static gboolean check(GstNvfp4Screener *self, GCancellable *cancellable, GError **error)
{
    g_autoptr(GPtrArray) samples = g_ptr_array_new();

    for (guint i = 0, last = 0; i < self->frames->len; i++) {
        if (i == 0 || is_due(self, last, i)) {
            g_ptr_array_add(samples, self->pixels->pdata[i]);
            last = i;
        }
    }
    return nvfp4_screen_check_frames(self->screen, (guint8 **)samples->pdata, samples->len, self->stride, cancellable,
                                     error);
}

GstNvfp4Verdict gst_nvfp4_screener_judge(GstNvfp4Screener *self, GCancellable *cancellable)
{
    GstNvfp4Verdict verdict = {.frames = self->frames};
    guint count = self->frames->len;

    if (count && self->rules.stages & NVFP4_GUARDRAIL_VIDEO)
        check(self, cancellable, &verdict.error);
    if (count && self->rules.stages & NVFP4_GUARDRAIL_FACES && !verdict.error)
        nvfp4_screen_pixelate_faces(self->screen, (guint8 **)self->pixels->pdata, count, self->stride, &verdict.altered,
                                    cancellable, &verdict.error);
    for (guint i = 0; i < count; i++) {
        memcpy(self->spare, self->pixels->pdata[i], self->info.size);
        memset(self->pixels->pdata[i], 0, self->info.size);
        if (!verdict.error)
            turn(self, self->frames->pdata[i], GST_MAP_WRITE, self->spare);
    }
    self->frames = new_frame_list();
    g_ptr_array_set_size(self->pixels, 0);
    return verdict;
}

void gst_nvfp4_verdict_clear(GstNvfp4Verdict *verdict)
{
    g_ptr_array_unref(verdict->frames);
    g_clear_error(&verdict->error);
}
