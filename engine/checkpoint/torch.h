/* The zip archives that torch.save() writes. */
#pragma once

#include "checkpoint/tensor_file.h"

/* Fills the file's table, and checks that each tensor lies within the file. */
gboolean torch_read_header(TensorFile *file, GError **error);
