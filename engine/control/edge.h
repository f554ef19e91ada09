#pragma once

#include "control/pass.h"

/* Canny's detector, as OpenCV runs it on three channels by default. A peak of the gradient is an edge if its norm is
 * over `high`, or if it is over `low` and touches an edge. */
void detect_edges(Pass *pass, const Picture *in, const Picture *out, int low, int high);
