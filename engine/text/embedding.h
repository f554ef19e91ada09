#pragma once

#include "runtime/exec.h"

/* out[tokens, width] = the table's rows for `ids` (gint32), which must be within it.
 * They are read from the file, since a prompt needs a few megabytes of a table of a gigabyte or more. */
void embed_tokens(Exec *exec, const Table *table, const GArray *ids, Tensor out);
