/* What a robot arm does from each frame to the next. */
#pragma once

#include "models/cosmos/actions.h"
#include "runtime/exec.h"

/* The file is a JSON list of actions, each of `width` numbers, or an annotation of the Bridge dataset, whose states
 * give them. */
gboolean cosmos25_actions_read(Actions *actions, const char *path, int width, GError **error);

/* Fills dense F32 `out` from action `first` on. Past the file's end there are zeros. */
void cosmos25_actions_upload(Exec *exec, const Actions *actions, int first, Tensor out);
