/* What the readers of the containers share: the limits, and the way into a file's table. */
#pragma once

#include "checkpoint/tensor_file.h"

enum { HEADER_MAX_BYTES = 16 << 20, HEADER_MAX_TENSORS = 1 << 16 };
/* The most memory that one takes in a table, with the longest name that a pickle may give it. */
enum { HEADER_BYTES_A_TENSOR = 2048 };

/* The part of a file that describes its tensors, with a terminator. */
char *header_read(const TensorFile *file, guint64 offset, guint64 size, GError **error);
guint64 header_load_le64(const char *bytes);
/* Sets the tensor's size from its shape. Returns FALSE if the axes that are not empty would overflow it. */
gboolean header_measure(StoredTensor *tensor, int element_size);
gboolean header_add(TensorFile *file, const char *name, StoredTensor tensor, GError **error);
gboolean header_fail_too_many(const TensorFile *file, GError **error);
