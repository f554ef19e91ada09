#pragma once

#include "convert/network.h"

/* Marks the layers to quantize, by each network's policy and the user's patterns, and checks their shapes. */
gboolean select_layers(const GPtrArray *networks, const Nvfp4ConvertOptions *options, GError **error);
