#pragma once

#include "device.h"
#include "runtime/context.h"
#include "runtime/request.h"

/* Opens the device that the request names. */
Device *device_open(Nvfp4Context *context, const Nvfp4Request *request, GError **error);
