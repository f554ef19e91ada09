/* The record of a job's settings, from which its clip can be made again. */
#pragma once

#include "api/model.h"

char *settings_to_json(const Nvfp4Request *request, const Nvfp4Model *model, const void *clip, const char *device);
