/* NVFP4 layers as NVIDIA's ModelOpt writes them. The tensors tell everything, so its pickle is never needed. */
#pragma once

#include "layouts/binder.h"

/* Binds the layer's AWQ vector, if it has one. Then returns FALSE if the layer is not NVFP4, and binds it if it is. */
gboolean modelopt_bind(Binder *binder, Weight *weight, const char *name);
