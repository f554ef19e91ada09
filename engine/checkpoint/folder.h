/* Which files make up a checkpoint. These return names within `folder`, at least one, or fail. */
#pragma once

#include <glib.h>

/* The files in an index's "weight_map". */
GPtrArray *folder_list_shards(const char *folder, const char *index_name, GError **error);

/* The first of these that the folder has: the shards of its safetensors index; all its *.safetensors; the shards of its
 * PyTorch index; its one PyTorch file. Only an index is opened. */
GPtrArray *folder_list_weights(const char *folder, GError **error);
