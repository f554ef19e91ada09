/* Cuts a clip into windows, and holds in host memory the pictures that go into and come out of each. */
#pragma once

#include "models/cosmos/tracks.h"
#include "models/cosmos3/clip.h"

G_STATIC_ASSERT((int)MAX_CONTROLS <= MAX_TRACKS);

typedef struct {
    const Clip *clip;
    Window window;
    Lead lead;
    Tracks controls;
    guint8 *preview; /* room for one */
} Feed;

/* All that a feed allocates, and what it leaves in a chain. */
guint64 feed_memory(const Clip *clip);

Feed feed_open(Exec *exec, const Clip *clip);
void feed_close(Feed *feed);

/* Pulls what the next window needs. FALSE when the clip is complete or the run has failed. */
gboolean feed_next_window(Exec *exec, Feed *feed);
