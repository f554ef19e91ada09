/* Where everything lies in H3's one sequence of rows: the text, then the conditions, then the sound, then the video. */
#pragma once

#include "codecs/h3_audio/h3_audio.h"
#include "codecs/h3_video/h3_video.h"
#include "sampling/radial.h"
#include "text/rope.h"

enum { H3_FPS = 24, H3_PATCH = 2, H3_SIZE_MULTIPLE = H3_PATCH * H3_SPACE_FACTOR, H3_SHORT_SIDE = 768 };
enum { H3_MAX_REFERENCES = 12, H3_MAX_PARTS = 2 * H3_MAX_REFERENCES + 2 };

/* The least count of 17 n + 5 that holds so many. */
int h3_whole_pictures(int pictures);
/* For one picture, or a whole count. */
int h3_latent_frames(int pictures);
/* Of each channel. */
int h3_sound_tokens(int pictures);
/* To the nearest length that a side can have. */
int h3_scale_side(double side, double scale);
/* Changes a size to H3's own for those proportions: that short side, within the area of a picture of 7 to 4. */
void h3_choose_canvas(int short_side, int *width, int *height);

/* Rows of one class share a noise level and a modality, and so their modulation. */
typedef enum {
    H3_ROW_VIDEO, /* also the tokens of pictures within the text */
    H3_ROW_TEXT,
    H3_ROW_SOUND,
    H3_ROW_GIVEN_VIDEO,
    H3_ROW_GIVEN_SOUND,
    H3_ROW_CLASSES,
} H3RowClass;

typedef struct {
    int frames, height, width; /* of latents */
} H3Grid;

typedef struct {
    H3RowClass kind;
    int64_t first, rows;
    H3Grid grid;  /* sound has the two channels at its left and right edges */
    double start; /* in time, which counts tokens of sound */
} H3Part;

typedef struct {
    int64_t text_rows, rows;
    H3Grid grid;  /* of the clip */
    double clock; /* where the next reference starts, or the clip */
    int classes;  /* in use, which are the first ones */
    int part_count;
    H3Part parts[H3_MAX_PARTS];
} H3Layout;

/* Start, add the conditions in their order, and finish. */
H3Layout h3_layout_start(int64_t text_rows, H3Grid grid);
void h3_layout_add_keyframe(H3Layout *layout, gboolean last);
/* An image has one frame, and sound alone has none. */
void h3_layout_add_reference(H3Layout *layout, H3Grid grid, int sound_tokens);
void h3_layout_finish(H3Layout *layout, int sound_tokens);

static inline const H3Part *h3_layout_sound(const H3Layout *layout)
{
    return &layout->parts[layout->part_count - 2];
}

static inline const H3Part *h3_layout_video(const H3Layout *layout)
{
    return &layout->parts[layout->part_count - 1];
}

TokenGrid h3_layout_tokens(const H3Layout *layout);
void h3_layout_locate(const H3Layout *layout, int64_t row, double position[AXIS_COUNT]);
/* Takes the tables from the arena. Each axis has a run of `frequencies` pairs. */
Rope h3_layout_rope(Exec *exec, const H3Layout *layout, int frequencies, double theta);
