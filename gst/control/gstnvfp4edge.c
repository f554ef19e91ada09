/**
 * SECTION:element-nvfp4edge
 * @title: nvfp4edge
 *
 * Finds the edges in each frame as Cosmos Transfer does, and draws them white on black.
 * Its caps have the field `control=edge`, which tells nvfp4gen what they carry.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 videotestsrc ! nvfp4edge preset=low ! videoconvert ! autovideosink
 * ]|
 */

#include "gstnvfp4edge.h"

struct _GstNvfp4Edge {
    GstNvfp4Filter parent;
};

G_DEFINE_TYPE(GstNvfp4Edge, gst_nvfp4_edge, GST_TYPE_NVFP4_FILTER)
GST_ELEMENT_REGISTER_DEFINE(nvfp4edge, "nvfp4edge", GST_RANK_NONE, GST_TYPE_NVFP4_EDGE)

static void gst_nvfp4_edge_class_init(GstNvfp4EdgeClass *klass)
{
    gst_nvfp4_filter_class_set_kind(GST_NVFP4_FILTER_CLASS(klass), "edge", nvfp4_filter_new_edge);
    gst_element_class_set_static_metadata(GST_ELEMENT_CLASS(klass), "NVFP4 edge control", "Filter/Effect/Video",
                                          "Turns video into Canny edges that guide a generator",
                                          "The gst-nvfp4 authors");
}

static void gst_nvfp4_edge_init(G_GNUC_UNUSED GstNvfp4Edge *self)
{
}
