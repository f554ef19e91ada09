/* Models by name, and their downloads. */
#pragma once

#include <nvfp4/nvfp4.h>

G_BEGIN_DECLS

/* An offline model takes its files from the cache only. Call it before the model is first used. */
NVFP4_API void nvfp4_model_set_offline(Nvfp4Model *model, gboolean offline);

/* Downloads whatever the model lacks, and returns its path, which lives as long as the model. Progress counts bytes, in
 * NVFP4_PHASE_DOWNLOAD. Describing a model and making a job do this too. */
NVFP4_API const char *nvfp4_model_fetch(Nvfp4Model *model, Nvfp4ProgressFunc progress, gpointer user_data,
                                        GCancellable *cancellable, GError **error);

G_END_DECLS
