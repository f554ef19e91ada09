/* Mage-Flow's starting noise, which is a watermark ("Gaussian Shading"): a key decides its signs, and the seed only its
 * magnitudes. */
#pragma once

#include "models/mage/pcg.h"
#include "runtime/exec.h"

typedef struct {
    guint32 pool[PCG_POOL];
    gboolean custom;
} WatermarkKey;

/* The key that the reference would take: from $MAGEFLOW_GS_KEY, else from its key file, else the published one. */
gboolean watermark_key_find(WatermarkKey *key, GError **error);

/* Fills F32 latents of [tokens, channels]. */
void watermark_fill(Exec *exec, const WatermarkKey *key, guint64 seed, Tensor latents);
