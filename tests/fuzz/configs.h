/* Inputs that stand for the configs of a model. Those that are left empty stay as they are in a fixture. */
#pragma once

#include <nvfp4/nvfp4.h>

#include "harness.h"

Nvfp4Model *configs_open_model(Nvfp4Context *context, const char *input, gsize size);
