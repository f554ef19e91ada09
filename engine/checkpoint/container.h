/* Tells what a file of weights is from its first bytes, whatever its name, and has that format's reader read it. */
#pragma once

#include "checkpoint/tensor_file.h"

/* Fills the file's table. */
gboolean container_read_header(TensorFile *file, GError **error);
