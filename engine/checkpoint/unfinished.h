/* Signs that a download has not finished, other than a file that is too short. */
#pragma once

#include "checkpoint/tensor_file.h"

/* Whether browsers and downloaders name files so while they are at work. */
gboolean unfinished_is_name(const char *name);
/* Fails if such a file stands for `path`: in its place, or for aria2, which writes under the final name, beside it. */
gboolean unfinished_check_marker(const char *path, GError **error);
/* Fails if the file was given its full size first, and still has zeros where weights should be. */
gboolean unfinished_check_zeros(const TensorFile *file, GError **error);
