#pragma once

#include "control/pass.h"

/* OpenCV's bilateralFilter() with a diameter of 30, a colour sigma of 150 and a space sigma of 100. */
void filter_bilateral(Pass *pass, const Picture *in, const Picture *out);
