/* The guards' small networks come as bare PyTorch files: with no config, and under whatever keys training left. */
#pragma once

#include "layouts/binder.h"

/* Sets the binder's scope to what comes before the tensor `landmark`, such as "model." or "module.". If there is such a
 * wrapper, whatever lies outside it, such as an optimizer's state, is skipped. */
void saved_find_scope(Binder *binder, const char *landmark);
