#pragma once

#include "gstnvfp4filter.h"

#define GST_TYPE_NVFP4_EDGE (gst_nvfp4_edge_get_type())
G_DECLARE_FINAL_TYPE(GstNvfp4Edge, gst_nvfp4_edge, GST, NVFP4_EDGE, GstNvfp4Filter)

GST_ELEMENT_REGISTER_DECLARE(nvfp4edge)
