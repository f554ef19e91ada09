/* A chunk takes its own 5 latent frames and the next 2, and makes 17 + 5 pictures. Those last 5 fade into the first of
 * the next chunk. */
#include "codecs/h3_video/transformer.h"

enum {
    LATENTS = H3_CHUNK_LATENTS + H3_TAIL_LATENTS,
    PICTURES = H3_CHUNK_PICTURES + H3_TAIL_PICTURES,
    PADDING = H3_CHUNK_LATENTS * H3_TIME_FACTOR - H3_CHUNK_PICTURES, /* frames before every 17 that are no pictures */
};

/* Returns a chunk's latents for one row of tiles, as [tiles * LATENTS, rows, columns, channels]. */
static Tensor gather_tiles(Exec *exec, Tensor latents, int64_t first, Span down, Tiling across)
{
    Tensor tiles = exec_tensor(exec, TYPE_F32, SHAPE(across.count * LATENTS, down.size, across.size, latents.shape[3]));
    for (int64_t i = 0; i < tiles.shape[0]; i++)
        exec_copy(exec, tensor_at(tiles, i),
                  tensor_at(tile_view(latents, down, tiling_span(across, i / LATENTS, 1)),
                            MIN(first + i % LATENTS, latents.shape[0] - 1)));
    return tiles;
}

static void unpatch(Exec *exec, Tensor patches, Tensor tile)
{
    const int64_t side = H3_SPACE_FACTOR, rows = tile.shape[1] / side, columns = tile.shape[2] / side;
    patches = tensor_reshape(patches, SHAPE(LATENTS, rows, columns, H3_PATCH_VALUES));
    for (int64_t picture = 0; picture < tile.shape[0]; picture++) {
        int64_t frame = picture + PADDING * (1 + picture / H3_CHUNK_PICTURES);
        for (int64_t colour = 0; colour < 3; colour++) {
            Tensor from = tensor_slice(tensor_at(patches, frame / H3_TIME_FACTOR), 2,
                                       (colour * H3_TIME_FACTOR + frame % H3_TIME_FACTOR) * side * side, side * side);
            Tensor to = tensor_reshape(tensor_at(tile, picture), SHAPE(rows, side, columns, side * 3));
            from = tensor_move_axis_last(tensor_move_axis_last(tensor_split(from, side), 1), 2);
            exec_copy(exec, tensor_every(to, 3, colour, 3, side), from); /* [rows, y, columns, x] */
        }
    }
}

static void decode_row(Exec *exec, H3VideoVae *vae, Tensor latents, int64_t first, int64_t row, Tensor canvas)
{
    guint64 mark = exec_mark(exec);
    Tiling down = h3_tiling(&vae->config, latents.shape[1]), across = h3_tiling(&vae->config, latents.shape[2]);
    Tensor gathered = gather_tiles(exec, latents, first, tiling_span(down, row, 1), across);
    Tensor tokens = h3_video_transform(exec, vae->decoder, gathered, across.count), tiles[2];
    Tensor patches = exec_tensor(exec, TYPE_F32, SHAPE(LATENTS * down.size * across.size, H3_PATCH_VALUES));
    for (int i = 0; i < 2; i++)
        tiles[i] = exec_tensor(exec, TYPE_F32,
                               SHAPE(canvas.shape[0], down.size * H3_SPACE_FACTOR, across.size * H3_SPACE_FACTOR, 3));
    for (int64_t i = 0; i < across.count && exec_ok(exec); i++) {
        h3_video_patches(exec, vae->decoder, tensor_at(tokens, i), patches);
        unpatch(exec, patches, tiles[i % 2]);
        tile_blend(exec, canvas, tiling_span(down, row, H3_SPACE_FACTOR), tiling_span(across, i, H3_SPACE_FACTOR),
                   tiles[i % 2], tiles[1 - i % 2]);
    }
    exec_release(exec, mark);
}

/* The scale and the shift that take a line of pixels to [-1, 1]. */
static Tensor colour_table(Exec *exec, int64_t width)
{
    Tensor table = exec_tensor(exec, TYPE_F32, SHAPE(2, 3 * width));
    float *values = exec_write(exec, table);
    if (values) {
        for (int64_t i = 0; i < 3 * width; i++) {
            values[i] = 2 * h3_pixel_deviation[i % 3];
            values[3 * width + i] = 2 * h3_pixel_mean[i % 3] - 1;
        }
        exec_write_done(exec, table);
    }
    return table;
}

void h3_video_decode(Exec *exec, H3VideoVae *vae, Tensor latents, int pictures, PictureFunc emit, void *data)
{
    guint64 mark = exec_mark(exec);
    int64_t height = latents.shape[1] * H3_SPACE_FACTOR, width = latents.shape[2] * H3_SPACE_FACTOR;
    int64_t chunks = MAX(divide_up(latents.shape[0] - H3_TAIL_LATENTS, H3_CHUNK_LATENTS), 1);
    Tensor canvas = exec_tensor(exec, TYPE_F32, SHAPE(MIN(pictures, PICTURES), height, width, 3));
    Tensor held = exec_tensor(exec, TYPE_F32, SHAPE(chunks > 1 ? H3_TAIL_PICTURES : 1, height, width, 3));
    Tensor colours = colour_table(exec, width);
    for (int chunk = 0, done = 0; chunk < chunks && done < pictures && exec_ok(exec); chunk++) {
        Tensor made = tensor_slice(canvas, 0, 0, MIN(pictures - done, PICTURES));
        /* No later chunk needs more memory than the first two, and a plan must not take long to refuse. */
        int64_t rows = exec->dry && chunk >= 2 ? 0 : h3_tiling(&vae->config, latents.shape[1]).count;
        for (int64_t row = 0; row < rows && exec_ok(exec); row++)
            decode_row(exec, vae, latents, (int64_t)chunk * H3_CHUNK_LATENTS, row, made);
        for (int i = 0; i < made.shape[0] && exec_ok(exec); i++) {
            Tensor picture = tensor_at(made, i), lines = tensor_reshape(picture, SHAPE(height, 3 * width));
            if (i >= H3_CHUNK_PICTURES && chunk + 1 < chunks) {
                exec_copy(exec, tensor_at(held, i - H3_CHUNK_PICTURES), picture);
                continue;
            }
            if (chunk > 0 && i < H3_TAIL_PICTURES)
                cross_fade(exec, picture, tensor_at(held, i), picture, i, H3_TAIL_PICTURES);
            RUN(exec, norm, lines, lines, .scale.table = tensor_slice(colours, 0, 0, 1),
                .shift.table = tensor_slice(colours, 0, 1, 1));
            emit(exec, done++, picture, data);
        }
    }
    exec_release(exec, mark);
}
