/* Between exec.c, run.c and weights.c, which are behind exec.h. */
#pragma once

#include "runtime/exec.h"

/* Call it whenever the arena or the weights have grown. */
void exec_count_usage(Exec *exec);
/* Fails the run unless `planned`. */
gboolean exec_require_planned(Exec *exec, gboolean planned);

/* Ends a phase's use of weights. */
void exec_drop_kept_weights(Exec *exec);
/* Lets AddressSanitizer see the tensors in an arena, if that is in host memory. */
void arena_set_usable(const Device *device, uintptr_t address, guint64 size, gboolean usable);
