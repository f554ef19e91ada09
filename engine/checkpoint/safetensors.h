#pragma once

#include "checkpoint/tensor_file.h"

enum { SAFETENSORS_LENGTH_BYTES = 8 };

/* Looks at the length, and at one byte more. */
gboolean safetensors_is_start(const char *start);
/* Fills the file's table, and checks that each tensor lies within the file. */
gboolean safetensors_read_header(TensorFile *file, GError **error);
