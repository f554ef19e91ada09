/* Quantizes a model's transformer to 4 bits, on the CPU.
 *
 *     g_autoptr(Nvfp4ConvertOptions) options = nvfp4_convert_options_new();
 *     if (!nvfp4_convert(context, "Cosmos3-Nano", "Cosmos3-Nano-NVFP4", options, cancellable, &error))
 *         report(error);
 */
#pragma once

#include <nvfp4/nvfp4.h>

G_BEGIN_DECLS

typedef struct Nvfp4ConvertOptions Nvfp4ConvertOptions;

typedef enum { NVFP4_ALGORITHM_NVFP4, NVFP4_ALGORITHM_CONVROT_W4A4 } Nvfp4Algorithm;

typedef enum {
    NVFP4_LAYOUT_COMFY,
    NVFP4_LAYOUT_MODELOPT, /* its Hugging Face export, weight-only; for NVFP4 alone */
} Nvfp4Layout;

/* The library allocates it, and later versions may add members at its end. */
typedef struct {
    const char *component; /* such as "transformer" in a whole model, else NULL */
    const char *name;
    gint64 rows, columns;
    double error; /* the norm of what quantizing changed, over the norm of the weight */
} Nvfp4ConvertedLayer;

typedef void (*Nvfp4ConvertedLayerFunc)(const Nvfp4ConvertedLayer *layer, gpointer user_data);

/* The first algorithm and layout, on the layers that suit the model's family. nvfp4_convert() judges the options. */
NVFP4_API Nvfp4ConvertOptions *nvfp4_convert_options_new(void);
NVFP4_API void nvfp4_convert_options_free(Nvfp4ConvertOptions *options);
NVFP4_API void nvfp4_convert_options_set_algorithm(Nvfp4ConvertOptions *options, Nvfp4Algorithm algorithm);
NVFP4_API void nvfp4_convert_options_set_layout(Nvfp4ConvertOptions *options, Nvfp4Layout layout);
/* Marks ComfyUI's NVFP4 layers as ones whose inputs are not to be quantized. */
NVFP4_API void nvfp4_convert_options_set_full_precision_matmul(Nvfp4ConvertOptions *options, gboolean full_precision);
/* Each call adds a pattern of whole layer names, with * and ?. An excluded layer is kept, even if it is included. */
NVFP4_API void nvfp4_convert_options_include(Nvfp4ConvertOptions *options, const char *pattern);
NVFP4_API void nvfp4_convert_options_exclude(Nvfp4ConvertOptions *options, const char *pattern);
/* Takes a named source from the cache only. */
NVFP4_API void nvfp4_convert_options_set_offline(Nvfp4ConvertOptions *options, gboolean offline);
/* 0: one for each processor. The result does not depend on it. */
NVFP4_API void nvfp4_convert_options_set_threads(Nvfp4ConvertOptions *options, guint threads);
/* Counts bytes of the source: in NVFP4_PHASE_DOWNLOAD if it must be fetched, and then in NVFP4_PHASE_LOAD. */
NVFP4_API void nvfp4_convert_options_set_progress_func(Nvfp4ConvertOptions *options, Nvfp4ProgressFunc func,
                                                       gpointer user_data);
NVFP4_API void nvfp4_convert_options_set_layer_func(Nvfp4ConvertOptions *options, Nvfp4ConvertedLayerFunc func,
                                                    gpointer user_data);
NVFP4_API void nvfp4_convert_options_set_notice_func(Nvfp4ConvertOptions *options, Nvfp4NoticeFunc func,
                                                     gpointer user_data);

/* The source is a file of tensors, a folder of shards or a whole model, by any name that nvfp4_fetch() takes. The
 * destination is one file if the source is, or if its name ends in ".safetensors", and otherwise a folder. It appears
 * whole or not at all. A file is replaced; a folder that holds anything gives G_IO_ERROR_EXISTS. Calls with one
 * destination take turns, across processes too. Other failures to write are G_IO_ERRORs as well. */
NVFP4_API gboolean nvfp4_convert(Nvfp4Context *context, const char *source, const char *destination,
                                 const Nvfp4ConvertOptions *options, GCancellable *cancellable, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Nvfp4ConvertOptions, nvfp4_convert_options_free)

G_END_DECLS
