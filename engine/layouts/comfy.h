/* ComfyUI declares each layer's format in JSON: in the file's header, or else in a tensor P.comfy_quant. */
#pragma once

#include "layouts/layer.h"

/* Fills in a layer that is declared, and leaves any other alone. */
gboolean comfy_read(Layouts *layouts, StoredLayer *layer, GError **error);
