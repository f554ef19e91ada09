/* The base of the elements that turn each frame into a control signal with an Nvfp4Filter. */
#pragma once

#include <gst/video/gstvideofilter.h>
#include <nvfp4/control.h>

#define GST_NVFP4_FILTER_CAPS GST_VIDEO_CAPS_MAKE("{ RGB, RGBx, BGRx }")

#define GST_TYPE_NVFP4_FILTER (gst_nvfp4_filter_get_type())
G_DECLARE_DERIVABLE_TYPE(GstNvfp4Filter, gst_nvfp4_filter, GST, NVFP4_FILTER, GstVideoFilter)

typedef Nvfp4Filter *(*GstNvfp4NewFilter)(Nvfp4Context *context, Nvfp4FilterPreset preset);

struct _GstNvfp4FilterClass {
    GstVideoFilterClass parent;

    const char *kind;
    GstNvfp4NewFilter new_filter;
};

/* For a subclass's class_init. `kind` becomes the `control` field of its output caps. */
void gst_nvfp4_filter_class_set_kind(GstNvfp4FilterClass *klass, const char *kind, GstNvfp4NewFilter new_filter);

/* A copy with that `control` field, or none for NULL, within `filter` if there is one. */
GstCaps *gst_nvfp4_filter_label_caps(const GstCaps *caps, const char *kind, GstCaps *filter);

/* A GstBaseTransform that answers an allocation query while it stops can leak the query of its own that it keeps.
 * This makes it refuse them while its sink pad is flushing, as a queue does. */
void gst_nvfp4_refuse_late_allocations(GstBaseTransform *transform);

#define GST_TYPE_NVFP4_FILTER_PRESET (gst_nvfp4_filter_preset_get_type())
GType gst_nvfp4_filter_preset_get_type(void);
