/* A window of each control video and its mask, in host memory. */
#pragma once

#include "sampling/lead.h"

/* One control of one view. */
typedef struct {
    const Nvfp4Input *control, *mask; /* the second may be NULL */
    Fit fit;
} Track;

enum { MAX_TRACKS = 7 };

typedef struct {
    Track each[MAX_TRACKS];
    int count;
    int pictures;      /* in a window */
    int patch;         /* a token's side, in pixels; only for masks */
    gboolean mirrored; /* a short window is filled with its pictures backwards, and not with its last */

    /* These exist between `open` and `close`, unless the run is dry. */
    guint8 *pixels;   /* [tracks, pictures, height, width, 3] */
    guint8 *coverage; /* [tracks, pictures, 1 + tokens]: whether any pixel is dark, then how many of 4 are white */
    guint8 *fitted;   /* room for one mask */
    int mask_lengths[MAX_TRACKS]; /* 0 until it has ended */
} Tracks;

guint64 tracks_memory(const Tracks *tracks, const Nvfp4Request *request);
void tracks_open(Exec *exec, Tracks *tracks);
void tracks_close(Tracks *tracks);

/* Pulls the pictures of the window's new frames, and shortens it if a control ends. */
void tracks_pull(Exec *exec, Tracks *tracks, Window *window);

/* Whether all its values in the window are below `level`. FALSE in a dry run. */
gboolean track_is_darker(Exec *exec, const Tracks *tracks, int track, const Window *window, int level);
/* Fills an F32 picture. */
void track_upload(Exec *exec, const Tracks *tracks, int track, const Window *window, int index, Tensor picture);

/* Whether a track's weight may differ from token to token, or from that of the same control in another view. */
gboolean tracks_vary(const Tracks *tracks, int views);
/* Fills F32 weights[tracks, latent frames, rows * columns]. */
void tracks_weigh(Exec *exec, const Tracks *tracks, const Window *window, Tensor weights);
