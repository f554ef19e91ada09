#pragma once

#include <gst/gst.h>

#define GST_TYPE_NVFP4_GEN (gst_nvfp4_gen_get_type())
G_DECLARE_FINAL_TYPE(GstNvfp4Gen, gst_nvfp4_gen, GST, NVFP4_GEN, GstElement)

GST_ELEMENT_REGISTER_DECLARE(nvfp4gen);
