/* Each chunk of 17 pictures is encoded by itself. The reference fills up the last one, and then drops the frames that
 * this adds. They have no effect on the earlier ones, so here they are never made. */
#include <math.h>

#include "codecs/h3_video/convolutions.h"

static void load_picture(Exec *exec, const guint8 *pixels, Tensor picture)
{
    float *out = pixels ? exec_write(exec, picture) : NULL;
    if (!out)
        return;
    for (int64_t i = 0, count = tensor_count(picture); i < count; i++)
        out[i] = ((float)pixels[i] / 255 - h3_pixel_mean[i % 3]) / h3_pixel_deviation[i % 3];
    exec_write_done(exec, picture);
}

static void encode_tiles(Exec *exec, H3VideoVae *vae, Tensor pictures, Tensor moments)
{
    Tiling down = h3_tiling(&vae->config, moments.shape[1]), across = h3_tiling(&vae->config, moments.shape[2]);
    Tensor tiles[2];
    for (int i = 0; i < 2; i++)
        tiles[i] = exec_tensor(exec, TYPE_F32, SHAPE(moments.shape[0], down.size, across.size, moments.shape[3]));
    for (int64_t i = 0; i < down.count * across.count && exec_ok(exec); i++) {
        int64_t y = i / across.count, x = i % across.count;
        h3_video_convolve(
            exec, vae->encoder,
            tile_view(pictures, tiling_span(down, y, H3_SPACE_FACTOR), tiling_span(across, x, H3_SPACE_FACTOR)),
            tiles[i % 2]);
        tile_blend(exec, moments, tiling_span(down, y, 1), tiling_span(across, x, 1), tiles[i % 2], tiles[1 - i % 2]);
    }
}

static float round_as_f16(float x)
{
    enum { MANTISSA_BITS = 10, LEAST_EXPONENT = -14 };
    float step = ldexpf(1, MAX(ilogbf(x), LEAST_EXPONENT) - MANTISSA_BITS);
    return nearbyintf(x / step) * step;
}

/* Both are matrices, and the second has the noise at first. */
static void sample(Exec *exec, Tensor moments, Tensor latents)
{
    int64_t count = tensor_count(latents), channels = latents.shape[1];
    g_autofree float *values = exec_allocate(exec, count * sizeof(float));
    const float *in = exec_read(exec, latents);
    if (!in)
        return;
    memcpy(values, in, count * sizeof(float));
    exec_read_done(exec, latents);
    if (!(in = exec_read(exec, moments)))
        return;
    for (int64_t i = 0; i < count; i++) {
        const float *mean = in + i / channels * 2 * channels + i % channels;
        values[i] = round_as_f16(*mean + expf(CLAMP(mean[channels], -30, 20) / 2) * values[i]);
    }
    exec_read_done(exec, moments);
    exec_upload(exec, latents, values);
}

void h3_video_encode(Exec *exec, H3VideoVae *vae, PixelsFunc pull, void *data, Tensor latents)
{
    const int64_t *shape = latents.shape;
    for (int64_t first = 0; first < shape[0] && exec_ok(exec); first += H3_CHUNK_LATENTS) {
        guint64 mark = exec_mark(exec);
        int64_t frames = MIN(shape[0] - first, H3_CHUNK_LATENTS), count = (frames - 1) * H3_TIME_FACTOR + 1;
        Tensor pictures =
            exec_tensor(exec, TYPE_F32, SHAPE(count, shape[1] * H3_SPACE_FACTOR, shape[2] * H3_SPACE_FACTOR, 3));
        Tensor moments = exec_tensor(exec, TYPE_F32, SHAPE(frames, shape[1], shape[2], 2 * shape[3]));
        Tensor rows = as_rows(tensor_slice(latents, 0, first, frames));
        for (int i = 0; i < count && exec_running(exec); i++)
            load_picture(exec, pull(exec, (int)(first / H3_CHUNK_LATENTS) * H3_CHUNK_PICTURES + i, data),
                         tensor_at(pictures, i));
        encode_tiles(exec, vae, pictures, moments);
        exec_require_finite(exec, moments, "The video encoder");
        sample(exec, as_rows(moments), rows);
        statistics_normalize(exec, &vae->config.statistics, rows, rows);
        exec_release(exec, mark);
    }
}
