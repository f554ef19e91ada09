#pragma once

#include "control/pass.h"

/* A bilateral filter at 1 / `filter_divisor` of the size, then a trip down to 1 / `detail_divisor` of it and back. */
void blur_picture(Pass *pass, const Picture *in, const Picture *out, int filter_divisor, int detail_divisor);
