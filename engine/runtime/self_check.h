/* Before a GPU's first job, runs every operation on it and compares with the reference. Verdicts are cached. */
#pragma once

#include "runtime/gpus.h"
#include "runtime/request.h"

/* Fails if the GPU is wrong without any of its paths. Otherwise clears each of `paths` that is, with a warning. */
gboolean self_check(OpenGpu *gpu, const Nvfp4Request *request, unsigned *paths, GError **error);
