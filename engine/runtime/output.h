#pragma once

#include "runtime/exec.h"

/* Hands the caller frame `index`, from a dense [height, width, 3] picture in [-1, 1]. */
void output_frame(Exec *exec, int index, Tensor picture);
