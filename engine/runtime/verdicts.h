/* The results of a GPU's checks, in a file under the user's cache folder. Without a usable file they are only
 * remembered, and the next process checks again. Any thread may use the cache. */
#pragma once

#include "cuda/module.h"

/* `identity` must name everything on which the results depend. */
VerdictCache *verdicts_open(const char *identity);
void verdicts_close(VerdictCache *cache);
