/* The nibble order and scale layout of NVFP4 layers that carry no declaration. ComfyUI and ModelOpt's exports use the
 * same names, and at real sizes the same shapes, for different bytes. */
#pragma once

#include "layouts/layer.h"

/* Whether ModelOpt's exporter went over the file again, as it does to pad, swizzle or declare layers. */
gboolean rewritten_by_modelopt(const TensorFile *file);

/* Fails if neither the checkpoint nor the overrides settle both. */
gboolean nvfp4_settle_order(Layouts *layouts, StoredLayer *layer, GError **error);
