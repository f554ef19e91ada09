/* Reads a tensor whose elements are not in order in its file, such as a transposed one, as if they were. */
#pragma once

#include "checkpoint/tensor_file.h"

/* As stored_read(). */
gboolean gather_read(const StoredTensor *tensor, guint64 offset, void *buffer, gsize size, GError **error);
