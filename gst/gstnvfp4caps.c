#include "gstnvfp4caps.h"

GstNvfp4Wish gst_nvfp4_wish_of_model(const Nvfp4Description *model)
{
    return (GstNvfp4Wish){
        .size_multiple = model->size_multiple,
        .max_size = model->max_size,
        .width = model->width,
        .height = model->height,
        .fps_n = model->fps,
        .fps_d = 1,
    };
}

void gst_nvfp4_wish_set_size(GstNvfp4Wish *wish, int width, int height)
{
    int multiple = wish->size_multiple;

    wish->width = MAX((width + multiple / 2) / multiple, 1) * multiple;
    wish->height = MAX((height + multiple / 2) / multiple, 1) * multiple;
}

static gboolean narrow_field(GstStructure *structure, const char *field, const GValue *possible)
{
    const GValue *wanted = gst_structure_get_value(structure, field);
    GValue common = G_VALUE_INIT;

    if (!gst_value_intersect(&common, wanted ? wanted : possible, possible))
        return FALSE;
    gst_structure_take_value(structure, field, &common);
    return TRUE;
}

static gboolean fix_label(GstStructure *structure, const char *field, const char *label, GError **error)
{
    g_auto(GValue) value = G_VALUE_INIT;

    g_value_set_static_string(g_value_init(&value, G_TYPE_STRING), label);
    if (narrow_field(structure, field, &value))
        return TRUE;

    g_autofree char *wanted = gst_value_serialize(gst_structure_get_value(structure, field));
    g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_NEGOTIATION,
                "Downstream asks for %s=%s, but %s frames are made with %s=%s. Put videoconvert before those caps.",
                field, wanted, gst_structure_get_string(structure, "format"), field, label);
    return FALSE;
}

static gboolean fix_colour(GstStructure *structure, GError **error)
{
    GstVideoFormat format = gst_video_format_from_string(gst_structure_get_string(structure, "format"));

    if (GST_VIDEO_FORMAT_INFO_IS_RGB(gst_video_format_get_info(format)))
        return fix_label(structure, "colorimetry", GST_VIDEO_COLORIMETRY_SRGB, error);
    return fix_label(structure, "colorimetry", GST_VIDEO_COLORIMETRY_BT709, error) &&
           fix_label(structure, "chroma-site", "mpeg2", error);
}

static int nearest(const GstStructure *structure, const char *field, gint64 target)
{
    g_autoptr(GstStructure) copy = gst_structure_copy(structure);
    int value = 0;

    gst_structure_fixate_field_nearest_int(copy, field, (int)MIN(target, G_MAXINT));
    gst_structure_get_int(copy, field, &value);
    return value;
}

/* The allowed size that is nearest to the wish, in its proportions where a side is free. */
static void nearest_size(const GstStructure *structure, const GstNvfp4Wish *wish, int *width, int *height)
{
    *width = nearest(structure, "width", wish->width);
    gint64 height_in_proportion = (gint64)*width * wish->height / wish->width;
    *height = nearest(structure, "height", height_in_proportion);
    if (ABS(*height - height_in_proportion) > wish->size_multiple / 2)
        *width = nearest(structure, "width", (gint64)*height * wish->width / wish->height);
}

static gboolean fix_size(GstStructure *structure, const GstNvfp4Wish *wish, GError **error)
{
    int multiple = wish->size_multiple;
    g_auto(GValue) sides = G_VALUE_INIT;
    int width, height;

    gst_value_set_int_range_step(g_value_init(&sides, GST_TYPE_INT_RANGE), multiple,
                                 wish->max_size / multiple * multiple, multiple);
    gboolean possible = narrow_field(structure, "width", &sides) && narrow_field(structure, "height", &sides);
    nearest_size(structure, wish, &width, &height);
    if (!possible) {
        g_set_error(error, NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING,
                    "This model cannot make %dx%d: width and height must be multiples of %d, up to %d. "
                    "Change the caps, or put videoscale before them.",
                    width, height, multiple, wish->max_size);
        return FALSE;
    }
    gst_structure_set(structure, "width", G_TYPE_INT, width, "height", G_TYPE_INT, height, NULL);
    return TRUE;
}

static gboolean fix_rate(GstStructure *structure, const GstNvfp4Wish *wish, GError **error)
{
    g_auto(GValue) none = G_VALUE_INIT;
    g_auto(GValue) moving = G_VALUE_INIT;

    gst_value_set_fraction(g_value_init(&none, GST_TYPE_FRACTION), 0, 1);
    if (wish->no_rate && narrow_field(structure, "framerate", &none))
        return TRUE;

    gst_value_set_fraction_range_full(g_value_init(&moving, GST_TYPE_FRACTION_RANGE), 1, G_MAXINT, G_MAXINT, 1);
    if (!narrow_field(structure, "framerate", &moving) && wish->why_not_still) {
        g_set_error(error, NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING,
                    "Downstream asks for a still picture (framerate=0/1), but %s. Change one of the two.",
                    wish->why_not_still);
        return FALSE;
    }
    gst_structure_fixate_field_nearest_fraction(structure, "framerate", wish->fps_n, wish->fps_d);
    return TRUE;
}

/* One structure for each format, in downstream's order, which gst_caps_normalize() does not keep. */
static GstCaps *split_formats(const GstCaps *caps)
{
    GstCaps *split = gst_caps_new_empty();

    for (guint i = 0; i < gst_caps_get_size(caps); i++) {
        const GstStructure *structure = gst_caps_get_structure(caps, i);
        const GValue *formats = gst_structure_get_value(structure, "format");
        gboolean is_list = GST_VALUE_HOLDS_LIST(formats);

        for (guint j = 0; j < (is_list ? gst_value_list_get_size(formats) : 1); j++) {
            GstStructure *copy = gst_structure_copy(structure);
            gst_structure_set_value(copy, "format", is_list ? gst_value_list_get_value(formats, j) : formats);
            gst_caps_append_structure_full(split, copy, gst_caps_features_copy(gst_caps_get_features(caps, i)));
        }
    }
    return split;
}

static GstCaps *validate(GstCaps *caps, GstVideoInfo *info, GError **error)
{
    if (gst_video_info_from_caps(info, caps))
        return caps;

    g_autofree char *text = gst_caps_to_string(caps);
    g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_NEGOTIATION, "These are not valid video caps: %s", text);
    gst_caps_unref(caps);
    return NULL;
}

GstCaps *gst_nvfp4_caps_choose(GstPad *pad, const GstNvfp4Wish *wish, GstVideoInfo *info, GError **error)
{
    /* No filter: elements answer in the filter's order, and the order should be theirs. */
    g_autoptr(GstCaps) wanted = gst_pad_peer_query_caps(pad, NULL);
    g_autoptr(GstCaps) template = gst_pad_get_pad_template_caps(pad);
    g_autoptr(GstCaps) common = gst_caps_intersect_full(wanted, template, GST_CAPS_INTERSECT_FIRST);
    g_autoptr(GstCaps) choices = split_formats(common);
    g_autoptr(GError) colour_problem = NULL;
    g_autoptr(GError) shape_problem = NULL;

    GST_DEBUG_OBJECT(pad, "downstream accepts %" GST_PTR_FORMAT, wanted);
    for (guint i = 0; i < gst_caps_get_size(choices); i++) {
        GstStructure *choice = gst_caps_get_structure(choices, i);
        GError **first_shape_problem = shape_problem ? NULL : &shape_problem;

        if (fix_colour(choice, colour_problem ? NULL : &colour_problem) &&
            fix_size(choice, wish, first_shape_problem) && fix_rate(choice, wish, first_shape_problem))
            return validate(gst_caps_fixate(gst_caps_copy_nth(choices, i)), info, error);
    }

    if (shape_problem || colour_problem) {
        g_propagate_error(error, g_error_copy(shape_problem ? shape_problem : colour_problem));
    } else {
        g_autofree char *text = gst_caps_to_string(wanted);
        g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_NEGOTIATION,
                    "Downstream asks for %s, but frames are progressive I420, NV12, RGB, RGBx or BGRx with square "
                    "pixels. Put videoconvert and videoscale before those caps.",
                    text);
    }
    return NULL;
}

gboolean gst_nvfp4_caps_are_open(GstPad *pad)
{
    g_autoptr(GstCaps) wanted = gst_pad_peer_query_caps(pad, NULL);
    const GstStructure *first = gst_caps_get_size(wanted) > 0 ? gst_caps_get_structure(wanted, 0) : NULL;

    return !first || !gst_structure_has_field_typed(first, "width", G_TYPE_INT) ||
           !gst_structure_has_field_typed(first, "height", G_TYPE_INT) ||
           !gst_structure_has_field_typed(first, "framerate", GST_TYPE_FRACTION);
}

Nvfp4Format gst_nvfp4_caps_get_format(const GstVideoInfo *info)
{
    switch (GST_VIDEO_INFO_FORMAT(info)) {
    case GST_VIDEO_FORMAT_I420:
        return NVFP4_FORMAT_I420;
    case GST_VIDEO_FORMAT_NV12:
        return NVFP4_FORMAT_NV12;
    case GST_VIDEO_FORMAT_RGB:
        return NVFP4_FORMAT_RGB;
    case GST_VIDEO_FORMAT_RGBx:
        return NVFP4_FORMAT_RGBX;
    case GST_VIDEO_FORMAT_BGRx:
        return NVFP4_FORMAT_BGRX;
    default:
        g_return_val_if_reached(NVFP4_FORMAT_I420);
    }
}
