/* The report on one network's tensors. */
#pragma once

#include "checkpoint/json.h"
#include "layouts/layer.h"

/* A layer that cannot be read is listed as such. The first one's reason becomes `problem`. */
JsonObject *inspect_network(const Checkpoint *checkpoint, const LayoutOverrides *overrides, GError **problem);

/* The name of the layer whose matrix this is, or NULL. */
char *layer_of(const StoredTensor *tensor);
