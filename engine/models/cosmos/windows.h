/* How the Cosmos families go from one window of a clip to the next. */
#pragma once

#include "sampling/lead.h"

enum { MIN_WINDOW = 2, MAX_WINDOW = 4096 }; /* in pictures */

/* Starts the next window, as yet without frames. The one before the first has the index -1. FALSE when the clip is
 * complete or the run has failed. */
gboolean window_advance(Exec *exec, Window *window, int pictures);
/* Gives it the clip's next frames, as far as its first `used` pictures go. Its repeated ones are set already. */
void window_take_frames(Window *window, const Nvfp4Request *request, int used);

/* How many frames of the clip before a clip starts from: all that are wanted, or else only the last. */
static inline int inherited_pictures(const Ending *previous, int wanted)
{
    return previous->frames >= wanted ? wanted : MIN(previous->frames, 1);
}
