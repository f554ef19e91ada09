/* Frames as CUDAMemory, where GStreamer has it. They reach it through host memory: beside the time that a frame takes
 * to make, that costs nothing, and it works whichever device made them. */
#pragma once

#include <gst/video/video.h>

#include "gstnvfp4.h"

#ifdef HAVE_GST_CUDA

#define GST_NVFP4_CUDA_CAPS(formats, fields) "; " GST_VIDEO_CAPS_MAKE_WITH_FEATURES("memory:CUDAMemory", formats) fields

/* For CUDAMemory caps, sets `pool` to an active one in the pipeline's CUDA context. For other caps, does nothing. */
gboolean gst_nvfp4_cuda_make_pool(GstPad *pad, GstCaps *caps, GstBufferPool **pool, GError **error);

#else

#define GST_NVFP4_CUDA_CAPS(formats, fields) ""
#define gst_nvfp4_cuda_make_pool(pad, caps, pool, error) TRUE

#endif
