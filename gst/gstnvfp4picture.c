#include "gstnvfp4picture.h"

#include "gstnvfp4memory.h"
#include "gstnvfp4messages.h"
#include "gstnvfp4walk.h"

#define MAX_SIDE 32768
#define MAX_PIXELS (1 << 27)

/* From 16-bit components to RGB from 0 to 255. GstVideoConverter unpacks and scales for us, but its own matrices are
 * off by up to three levels, which would build up when one clip starts from another. */
typedef struct {
    float gain[3], bias[3];
    float matrix[3][3];
} Colours;

struct GstNvfp4PictureReader {
    GstElement *element;
    GstPad *pad;

    /* For the caps of the last sample. */
    GstCaps *caps;
    GstVideoInfo from, to;
    Colours colours;
    GstVideoConverter *converter;
    GstBuffer *wide;
    guint8 *rgb;
};

GstNvfp4PictureReader *gst_nvfp4_picture_reader_new(GstElement *element, GstPad *pad)
{
    GstNvfp4PictureReader *self = g_new0(GstNvfp4PictureReader, 1);

    self->element = element;
    self->pad = pad;
    return self;
}

static void forget_caps(GstNvfp4PictureReader *self)
{
    gst_clear_caps(&self->caps);
    g_clear_pointer(&self->converter, gst_video_converter_free);
    gst_clear_buffer(&self->wide);
    g_clear_pointer(&self->rgb, g_free);
}

void gst_nvfp4_picture_reader_free(GstNvfp4PictureReader *self)
{
    forget_caps(self);
    g_free(self);
}

gboolean gst_nvfp4_picture_square_size(const GstVideoInfo *info, int *width, int *height)
{
    int across = MAX(info->par_n, 1), down = MAX(info->par_d, 1);
    guint64 square_width = gst_util_uint64_scale_int_round(info->width, MAX(across, down), down);
    guint64 square_height = gst_util_uint64_scale_int_round(info->height, MAX(across, down), across);

    *width = (int)MIN(square_width, MAX_SIDE);
    *height = (int)MIN(square_height, MAX_SIDE);
    return MAX(square_width, square_height) <= MAX_SIDE && square_width * square_height <= MAX_PIXELS;
}

static gboolean read_caps(GstNvfp4PictureReader *self, const GstCaps *caps, GstVideoInfo *info, int *width, int *height,
                          GError **error)
{
    if (!caps || !gst_video_info_from_caps(info, caps)) {
        g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_NEGOTIATION,
                    "The %s pad got data that is not raw video. Put decodebin and videoconvert before it.",
                    GST_PAD_NAME(self->pad));
        return FALSE;
    }
    if (gst_nvfp4_picture_square_size(info, width, height))
        return TRUE;
    g_set_error(error, GST_STREAM_ERROR, GST_STREAM_ERROR_FORMAT,
                "The pictures on the %s pad are too large: they may have %d pixels on a side and %d in all. "
                "Put videoscale before the pad.",
                GST_PAD_NAME(self->pad), MAX_SIDE, MAX_PIXELS);
    return FALSE;
}

static void turn_size(const GstNvfp4Sample *sample, int *width, int *height)
{
    int stored_width = *width;

    if (gst_nvfp4_is_sideways(sample->orientation)) {
        *width = *height;
        *height = stored_width;
    }
}

gboolean gst_nvfp4_picture_measure(GstNvfp4PictureReader *self, const GstNvfp4Sample *sample, GstVideoInfo *info,
                                   int *width, int *height, GError **error)
{
    if (!read_caps(self, sample->caps, info, width, height, error))
        return FALSE;
    turn_size(sample, width, height);
    return TRUE;
}

static Colours colours_of(const GstVideoInfo *info)
{
    Colours colours = {.gain = {1 / 257.0f, 1 / 257.0f, 1 / 257.0f}, .matrix = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
    int offsets[GST_VIDEO_MAX_COMPONENTS], scales[GST_VIDEO_MAX_COMPONENTS];
    double kr, kb;

    if (GST_VIDEO_INFO_IS_RGB(info))
        return colours;

    if (!gst_video_color_matrix_get_Kr_Kb(info->colorimetry.matrix, &kr, &kb))
        gst_video_color_matrix_get_Kr_Kb(GST_VIDEO_COLOR_MATRIX_BT601, &kr, &kb);
    double kg = 1 - kr - kb;
    colours = (Colours){
        .matrix = {{1, 0, 2 * (1 - kr)}, {1, -2 * kb * (1 - kb) / kg, -2 * kr * (1 - kr) / kg}, {1, 2 * (1 - kb), 0}}};
    gst_video_color_range_offsets(info->colorimetry.range, info->finfo, offsets, scales);
    for (int c = 0; c < (GST_VIDEO_INFO_IS_GRAY(info) ? 1 : 3); c++) {
        colours.gain[c] = 255.0 * ((1 << GST_VIDEO_INFO_COMP_DEPTH(info, c)) - 1) / G_MAXUINT16 / scales[c];
        colours.bias[c] = -255.0 * offsets[c] / scales[c];
    }
    return colours;
}

static gboolean adopt_caps(GstNvfp4PictureReader *self, GstCaps *caps, GError **error)
{
    int width, height;

    forget_caps(self);
    if (!read_caps(self, caps, &self->from, &width, &height, error))
        return FALSE;

    GstVideoFormat format = GST_VIDEO_INFO_IS_RGB(&self->from) ? GST_VIDEO_FORMAT_ARGB64 : GST_VIDEO_FORMAT_AYUV64;
    gst_video_info_set_interlaced_format(&self->to, format, self->from.interlace_mode, width, height);
    if (format == GST_VIDEO_FORMAT_AYUV64)
        self->to.colorimetry = self->from.colorimetry;
    self->colours = colours_of(&self->from);
    self->to.fps_n = self->from.fps_n;
    self->to.fps_d = self->from.fps_d;
    self->wide = gst_nvfp4_buffer_new(self->to.size, NULL);
    self->rgb = g_try_malloc((gsize)width * height * 3);
    self->converter = gst_video_converter_new(&self->from, &self->to, NULL);
    if (!self->wide || !self->rgb || !self->converter) {
        g_set_error(error, NVFP4_ERROR, NVFP4_ERROR_OUT_OF_MEMORY,
                    "There is no memory to convert the %dx%d pictures on the %s pad. Put videoscale before it.", width,
                    height, GST_PAD_NAME(self->pad));
        return FALSE;
    }

    GstVideoTransferFunction transfer = self->from.colorimetry.transfer;
    if (transfer == GST_VIDEO_TRANSFER_SMPTE2084 || transfer == GST_VIDEO_TRANSFER_ARIB_STD_B67)
        gst_nvfp4_post_notice(self->element, NVFP4_NOTICE_WARNING,
                              "The %s pad gets HDR video, which is read as if it were SDR, so it will look pale. "
                              "Tone-map it first.",
                              GST_PAD_NAME(self->pad));
    self->caps = gst_caps_ref(caps);
    return TRUE;
}

/* Transparent pixels become black. */
static void put_pixel(const Colours *colours, const guint16 *pixel, guint8 *rgb)
{
    float opacity = pixel[0] / (float)G_MAXUINT16, parts[3];

    for (int c = 0; c < 3; c++)
        parts[c] = pixel[c + 1] * colours->gain[c] + colours->bias[c];
    for (int c = 0; c < 3; c++) {
        float level =
            colours->matrix[c][0] * parts[0] + colours->matrix[c][1] * parts[1] + colours->matrix[c][2] * parts[2];
        rgb[c] = (guint8)(CLAMP(level, 0, 255) * opacity + 0.5f);
    }
}

static void copy_upright(GstNvfp4Walk wide, const Colours *colours, guint8 *rgb)
{
    for (int y = 0; y < wide.height; y++)
        for (int x = 0; x < wide.width; x++, rgb += 3)
            put_pixel(colours, (const guint16 *)(wide.corner + x * wide.across + y * wide.down), rgb);
}

gboolean gst_nvfp4_picture_read(GstNvfp4PictureReader *self, const GstNvfp4Sample *sample, Nvfp4Picture *picture,
                                GError **error)
{
    GstVideoFrame stored, wide;

    if ((!self->caps || self->caps != sample->caps) && !adopt_caps(self, sample->caps, error))
        return FALSE;
    if (!gst_video_frame_map(&stored, &self->from, sample->buffer, GST_MAP_READ)) {
        g_set_error(error, GST_STREAM_ERROR, GST_STREAM_ERROR_FORMAT,
                    "A buffer on the %s pad is not a whole frame of its caps. For a raw file, use rawvideoparse.",
                    GST_PAD_NAME(self->pad));
        return FALSE;
    }

    picture->width = self->to.width;
    picture->height = self->to.height;
    turn_size(sample, &picture->width, &picture->height);
    picture->pixels = self->rgb;
    picture->stride = (gsize)picture->width * 3;

    gst_video_frame_map(&wide, &self->to, self->wide, GST_MAP_READWRITE | GST_VIDEO_FRAME_MAP_FLAG_NO_REF);
    gst_video_converter_frame(self->converter, &stored, &wide);
    copy_upright(gst_nvfp4_walk_upright(&wide, sample->orientation), &self->colours, self->rgb);
    gst_video_frame_unmap(&wide);
    gst_video_frame_unmap(&stored);
    return TRUE;
}
