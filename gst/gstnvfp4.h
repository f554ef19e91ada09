/* What every file of the plugin shares. */
#pragma once

#include <gst/gst.h>
#include <nvfp4/nvfp4.h>

GST_DEBUG_CATEGORY_EXTERN(gst_nvfp4_debug);
#define GST_CAT_DEFAULT gst_nvfp4_debug
