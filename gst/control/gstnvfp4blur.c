/**
 * SECTION:element-nvfp4blur
 * @title: nvfp4blur
 *
 * Blurs each frame as Cosmos Transfer does, which keeps its colours and layout but not its textures.
 * Its caps have the field `control=blur`, which tells nvfp4gen what they carry.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 videotestsrc ! nvfp4blur preset=low ! videoconvert ! autovideosink
 * ]|
 */

#include "gstnvfp4blur.h"

struct _GstNvfp4Blur {
    GstNvfp4Filter parent;
};

G_DEFINE_TYPE(GstNvfp4Blur, gst_nvfp4_blur, GST_TYPE_NVFP4_FILTER)
GST_ELEMENT_REGISTER_DEFINE(nvfp4blur, "nvfp4blur", GST_RANK_NONE, GST_TYPE_NVFP4_BLUR)

static void gst_nvfp4_blur_class_init(GstNvfp4BlurClass *klass)
{
    gst_nvfp4_filter_class_set_kind(GST_NVFP4_FILTER_CLASS(klass), "blur", nvfp4_filter_new_blur);
    gst_element_class_set_static_metadata(GST_ELEMENT_CLASS(klass), "NVFP4 blur control", "Filter/Effect/Video",
                                          "Turns video into a blur that guides a generator", "The gst-nvfp4 authors");
}

static void gst_nvfp4_blur_init(G_GNUC_UNUSED GstNvfp4Blur *self)
{
}
