/* numpy.random.default_rng(): a SeedSequence, which starts a PCG64. */
#pragma once

#include <glib.h>

enum { PCG_POOL = 4 };

__extension__ typedef unsigned __int128 Wide;

typedef struct {
    Wide state, increment;
    guint64 output; /* its halves are handed out in turn, the low one first */
    gboolean half_used;
} Pcg;

/* The seed is a whole number of any size, in guint32 words from the lowest. */
void pcg_fill_pool(guint32 pool[PCG_POOL], const GArray *words);
Pcg pcg_start(const guint32 pool[PCG_POOL]);
guint32 pcg_draw(Pcg *pcg);
