#pragma once

#include "gstnvfp4filter.h"

#define GST_TYPE_NVFP4_BLUR (gst_nvfp4_blur_get_type())
G_DECLARE_FINAL_TYPE(GstNvfp4Blur, gst_nvfp4_blur, GST, NVFP4_BLUR, GstNvfp4Filter)

GST_ELEMENT_REGISTER_DECLARE(nvfp4blur)
