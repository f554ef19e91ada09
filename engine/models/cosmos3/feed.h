/* Cuts a clip into windows, and holds in host memory the pictures that go into and come out of each. */
#pragma once

#include "models/cosmos3/clip.h"

typedef struct {
    int index;
    int pictures;            /* that the model makes, */
    int given;               /* of which these first ones are known, */
    int repeated;            /* and these first ones have come out before */
    int first_frame, frames; /* of the clip, which follow those. Any further pictures are padding */
    gboolean last;
} Window;

typedef struct {
    const Clip *clip;
    Window window;
    float *lead; /* [pictures, height, width, 3]: the given pictures, and later the last that were decoded */
    int lead_count;
    guint8 *fitted;   /* room for one picture, as bytes */
    guint8 *controls; /* [controls, pictures, height, width, 3] */
    guint8 *preview;  /* room for one */
} Feed;

/* All that a feed allocates, and what it leaves in a chain. */
guint64 feed_memory(const Clip *clip);

Feed feed_open(Exec *exec, const Clip *clip);
void feed_close(Feed *feed);

/* Pulls what the next window needs. FALSE when the clip is complete or the run has failed. */
gboolean feed_next_window(Exec *exec, Feed *feed);

/* These fill an F32 picture of the canvas' size. */
void feed_upload_given(Exec *exec, const Feed *feed, int index, Tensor picture);
void feed_upload_control(Exec *exec, const Feed *feed, int control, int index, Tensor picture);

/* Takes each decoded picture of the window, and keeps those that another window or clip will start from. */
void feed_keep(Exec *exec, Feed *feed, int index, Tensor picture);
/* Leaves the complete clip's ending in the request's chain. */
void feed_hand_on(Exec *exec, const Feed *feed);
