#pragma once

#include <nvfp4/control.h>

#include "cpu/routines.h"

/* For tests, which run every instruction set that the processor has. */
void filter_set_isa(Nvfp4Filter *filter, Isa isa);
