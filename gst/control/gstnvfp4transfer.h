#pragma once

#include <gst/gst.h>

#define GST_TYPE_NVFP4_TRANSFER (gst_nvfp4_transfer_get_type())
G_DECLARE_FINAL_TYPE(GstNvfp4Transfer, gst_nvfp4_transfer, GST, NVFP4_TRANSFER, GstBin)

GST_ELEMENT_REGISTER_DECLARE(nvfp4transfer)
