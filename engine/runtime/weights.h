/* Between exec.c and weights.c, which brings weights to where the device reads them. */
#pragma once

#include "runtime/exec.h"

/* Call it whenever the arena or the weights have grown. */
void exec_count_usage(Exec *exec);
/* Fails the run unless `planned`. */
gboolean exec_require_planned(Exec *exec, gboolean planned);

/* Ends a phase's use of weights. */
void exec_drop_kept_weights(Exec *exec);
