#include "models/h3/layout.h"

#include <math.h>

enum { SPACE_SPAN = 32 /* of the positions along a side of a square picture */ };

static const double tokens_per_picture = (double)H3_SOUND_RATE / H3_SOUND_HOP / H3_FPS;

int h3_whole_pictures(int pictures)
{
    return (int)round_up(MAX(pictures - H3_TAIL_PICTURES, 0), H3_CHUNK_PICTURES) + H3_TAIL_PICTURES;
}

int h3_latent_frames(int pictures)
{
    return pictures == 1 ? 1 : pictures / H3_CHUNK_PICTURES * H3_CHUNK_LATENTS + H3_TAIL_LATENTS;
}

int h3_sound_tokens(int pictures)
{
    return (int)lrint(pictures * tokens_per_picture);
}

int h3_scale_side(double side, double scale)
{
    return H3_SIZE_MULTIPLE * MAX((int)lrint(side * scale / H3_SIZE_MULTIPLE), 1);
}

void h3_choose_canvas(int short_side, int *width, int *height)
{
    double ratio = (double)*width / *height, most = 1.75 * short_side * short_side;
    double across = ratio >= 1 ? short_side * ratio : short_side, down = ratio >= 1 ? short_side : short_side / ratio;
    double scale = MIN(sqrt(most / (across * down)), 1);
    *width = h3_scale_side(across, scale);
    *height = h3_scale_side(down, scale);
}

/* In each chunk, the first latent frame stands for one picture and the others for four. */
static double time_of_frame(int64_t frame)
{
    int64_t pictures = frame / H3_CHUNK_LATENTS * H3_CHUNK_PICTURES + MAX(4 * (frame % H3_CHUNK_LATENTS) - 3, 0);
    return (double)pictures * tokens_per_picture;
}

static void add_part(H3Layout *layout, H3RowClass kind, int64_t rows, H3Grid grid, double start)
{
    if (!rows)
        return;
    layout->parts[layout->part_count++] = (H3Part){kind, layout->rows, rows, grid, start};
    layout->rows += rows;
    layout->classes = MAX(layout->classes, (int)kind + 1);
}

static int64_t patches_in(H3Grid grid)
{
    return (int64_t)grid.frames * (grid.height / H3_PATCH) * (grid.width / H3_PATCH);
}

H3Layout h3_layout_start(int64_t text_rows, H3Grid grid)
{
    return (H3Layout){text_rows, text_rows, grid, .clock = (double)text_rows};
}

void h3_layout_add_keyframe(H3Layout *layout, gboolean last)
{
    H3Grid grid = {1, layout->grid.height, layout->grid.width};
    double start = layout->clock + (last ? time_of_frame(layout->grid.frames) - tokens_per_picture : 0);
    add_part(layout, H3_ROW_GIVEN_VIDEO, patches_in(grid), grid, start);
}

void h3_layout_add_reference(H3Layout *layout, H3Grid grid, int sound_tokens)
{
    add_part(layout, H3_ROW_GIVEN_SOUND, (int64_t)H3_SOUND_CHANNELS * sound_tokens, grid.frames ? grid : layout->grid,
             layout->clock);
    add_part(layout, H3_ROW_GIVEN_VIDEO, patches_in(grid), grid, layout->clock);
    layout->clock += MAX(grid.frames == 1 ? 1 : time_of_frame(grid.frames), sound_tokens);
}

void h3_layout_finish(H3Layout *layout, int sound_tokens)
{
    add_part(layout, H3_ROW_SOUND, (int64_t)H3_SOUND_CHANNELS * sound_tokens, layout->grid, layout->clock);
    add_part(layout, H3_ROW_VIDEO, patches_in(layout->grid), layout->grid, layout->clock);
}

TokenGrid h3_layout_tokens(const H3Layout *layout)
{
    const H3Part *video = h3_layout_video(layout);
    return (TokenGrid){layout->rows, video->first, 1, video->grid.frames,
                       .per_frame = video->rows / video->grid.frames};
}

/* Pictures of all sizes cover the same area, around the same centre. */
static double place_patch(H3Grid grid, int side, int64_t index)
{
    double share = side / sqrt((double)grid.height * grid.width);
    return SPACE_SPAN * ((1 - share) / 2 + (double)index * share * H3_PATCH / side);
}

void h3_layout_locate(const H3Layout *layout, int64_t row, double position[AXIS_COUNT])
{
    position[AXIS_TIME] = (double)row;
    position[AXIS_ROW] = position[AXIS_COLUMN] = 0;
    if (row < layout->text_rows)
        return;
    const H3Part *part = layout->parts;
    while (row >= part->first + part->rows)
        part++;
    H3Grid grid = part->grid;
    int64_t index = row - part->first, down = grid.height / H3_PATCH, across = grid.width / H3_PATCH;
    if (part->kind == H3_ROW_SOUND || part->kind == H3_ROW_GIVEN_SOUND) {
        int64_t tokens = part->rows / H3_SOUND_CHANNELS;
        position[AXIS_TIME] = part->start + (double)(index % tokens);
        position[AXIS_COLUMN] = place_patch(grid, grid.width, index < tokens ? 0 : across - 1);
    } else {
        position[AXIS_TIME] = part->start + time_of_frame(index / across / down);
        position[AXIS_ROW] = place_patch(grid, grid.height, index / across % down);
        position[AXIS_COLUMN] = place_patch(grid, grid.width, index % across);
    }
}

static void locate_row(const void *layout, int64_t row, float position[AXIS_COUNT])
{
    double exact[AXIS_COUNT];
    h3_layout_locate(layout, row, exact);
    for (int axis = 0; axis < AXIS_COUNT; axis++)
        position[axis] = (float)exact[axis];
}

Rope h3_layout_rope(Exec *exec, const H3Layout *layout, int frequencies, double theta)
{
    const RopeShape shape = {AXIS_COUNT * frequencies, theta, .even_axes = AXIS_COUNT};
    return rope_new(exec, &shape, layout->rows, locate_row, layout);
}
