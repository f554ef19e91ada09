/* Control signals from ordinary video, made as NVIDIA's Cosmos Transfer makes them.
 *
 *     g_autoptr(Nvfp4Filter) filter = nvfp4_filter_new_edge(context, NVFP4_FILTER_MEDIUM);
 *     while (read_frame(in))
 *         if (!nvfp4_filter_apply(filter, NVFP4_FORMAT_RGB, width, height, in, stride, out, stride, NULL, &error))
 *             report(error);
 *
 * Scale the video to the size of the clip first: edges are one pixel wide, and fade when they are shrunk. */
#pragma once

#include <nvfp4/nvfp4.h>

G_BEGIN_DECLS

/* A filter runs on the CPU, and keeps its working memory between frames. It belongs to one thread at a time. */
typedef struct Nvfp4Filter Nvfp4Filter;

/* Cosmos's presets. A higher one keeps less of the picture: fewer edges, or more blur. */
typedef enum {
    NVFP4_FILTER_VERY_LOW,
    NVFP4_FILTER_LOW,
    NVFP4_FILTER_MEDIUM,
    NVFP4_FILTER_HIGH,
    NVFP4_FILTER_VERY_HIGH,
} Nvfp4FilterPreset;

/* Canny's edges, white on black. */
NVFP4_API Nvfp4Filter *nvfp4_filter_new_edge(Nvfp4Context *context, Nvfp4FilterPreset preset);
/* Colours and layout without texture. */
NVFP4_API Nvfp4Filter *nvfp4_filter_new_blur(Nvfp4Context *context, Nvfp4FilterPreset preset);
NVFP4_API void nvfp4_filter_free(Nvfp4Filter *filter);
/* 0, the default: one for each processor. The result does not depend on it. */
NVFP4_API void nvfp4_filter_set_threads(Nvfp4Filter *filter, guint threads);
/* Filters one frame of RGB, RGBX or BGRX, of up to 16384 pixels a side. Strides are in bytes. `out` may be `in`. */
NVFP4_API gboolean nvfp4_filter_apply(Nvfp4Filter *filter, Nvfp4Format format, int width, int height, const guint8 *in,
                                      gsize in_stride, guint8 *out, gsize out_stride, GCancellable *cancellable,
                                      GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Nvfp4Filter, nvfp4_filter_free)

G_END_DECLS
