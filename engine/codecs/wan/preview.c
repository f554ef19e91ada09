#include "codecs/wan/preview.h"

#include "runtime/layers.h"

enum { SIDE = 16, SAMPLES = SIDE * SIDE }; /* of the synthetic clip, in latents */

static const double ridge = 0.003 * SAMPLES;

typedef struct {
    int channels, zoom, taps;
    int inputs, outputs; /* of the map, which is for each of two frames [outputs, inputs] and then [outputs] biases */
} MapShape;

static MapShape shape_of(const WanConfig *config)
{
    int channels = config->latent_channels, zoom = wan_preview_zoom(config);
    int taps = 9 * channels <= SAMPLES / 3 ? 3 : 1; /* neighbours help, if there are enough samples to weigh them */
    return (MapShape){channels, zoom, taps, channels * taps * taps, 3 * zoom * zoom};
}

static gsize map_size(MapShape shape)
{
    return (gsize)shape.outputs * (shape.inputs + 1);
}

/* Positions and radii are fractions of the side. */
static void paint_disc(float *picture, int side, double x, double y, double radius, const float colour[3])
{
    for (int row = MAX((int)((y - radius) * side), 0); row < MIN((y + radius) * side, side); row++)
        for (int column = MAX((int)((x - radius) * side), 0); column < MIN((x + radius) * side, side); column++) {
            double dx = (column + 0.5) / side - x, dy = (row + 0.5) / side - y;
            if (dx * dx + dy * dy < radius * radius)
                memcpy(picture + 3 * ((gsize)row * side + column), colour, 3 * sizeof(float));
        }
}

/* Three rows of discs in pure colours on black, above a heap of discs in any colour. They all move. */
static void paint_probe(float *picture, int side, double time)
{
    enum { PURE = 12, HEAPED = 60 };
    static const int headings[][2] = {{1, 0}, {0, 1}, {-1, 0}, {0, -1}};
    g_autoptr(GRand) rand = g_rand_new_with_seed(1);
    for (gsize i = 0; i < 3 * (gsize)side * side; i++)
        picture[i] = -1;
    for (int i = 0; i < PURE + HEAPED; i++) {
        gboolean pure = i < PURE;
        int row = i / 4;
        double x = g_rand_double(rand), y = g_rand_double(rand), size = g_rand_double(rand), way = (time - 2) / 128;
        float colour[3];
        for (int c = 0; c < 3; c++)
            colour[c] = pure ? (float)((i % 7 + 1) >> c & 1) * 2 - 1 : (float)g_rand_double_range(rand, -1, 1);
        paint_disc(picture, side, (pure ? (i % 4 + 0.375 + x / 4) / 4 : x) + way * headings[i % 4][0],
                   (pure ? (row + 0.375 + y / 4) / 4 : 0.84 + 0.16 * y) + way * headings[i % 4][1],
                   pure ? 0.055 + 0.04 * size : 0.025 + 0.07 * size, colour);
    }
}

/* One row of the regression: a latent's surroundings in the order of a convolution's weights, 1, and its pixels. */
static void fill_sample(double *sample, MapShape shape, const float *latents, const float *picture, int y, int x)
{
    int reach = shape.taps / 2;
    for (int c = 0; c < shape.channels; c++)
        for (int row = y - reach; row <= y + reach; row++)
            for (int column = x - reach; column <= x + reach; column++) {
                gboolean inside = MIN(row, column) >= 0 && MAX(row, column) < SIDE;
                *sample++ = inside ? latents[(row * SIDE + column) * shape.channels + c] : 0;
            }
    *sample++ = 1;
    for (int dy = 0; dy < shape.zoom; dy++)
        for (int i = 0; i < 3 * shape.zoom; i++)
            *sample++ = picture[3 * shape.zoom * ((y * shape.zoom + dy) * SIDE + x) + i];
}

/* Gauss-Jordan elimination. A positive definite system needs no pivoting. */
static void solve(double *system, int rows, gsize columns)
{
    for (int i = 0; i < rows; i++) {
        double *pivot = system + i * columns, scale = 1 / pivot[i];
        for (gsize c = i; c < columns; c++)
            pivot[c] *= scale;
        for (int r = 0; r < rows; r++) {
            double *row = system + r * columns, factor = row[i];
            for (gsize c = i; c < columns && r != i; c++)
                row[c] -= factor * pivot[c];
        }
    }
}

static void fit_frame(Exec *exec, float *map, MapShape shape, const float *latents, double time)
{
    int unknowns = shape.inputs + 1;
    gsize columns = (gsize)unknowns + shape.outputs;
    g_autofree float *picture = exec_allocate(exec, sizeof(float) * SAMPLES * shape.outputs);
    g_autofree double *sample = g_new0(double, columns),
                      *system = exec_allocate(exec, sizeof(double) * unknowns * columns);
    if (!system)
        return;
    memset(system, 0, sizeof(double) * unknowns * columns);
    paint_probe(picture, SIDE * shape.zoom, time);
    for (int i = 0; i < SAMPLES; i++) {
        fill_sample(sample, shape, latents, picture, i / SIDE, i % SIDE);
        for (int r = 0; r < unknowns; r++)
            for (gsize c = 0; c < columns; c++)
                system[r * columns + c] += sample[r] * sample[c];
    }
    for (int r = 0; r < shape.inputs; r++)
        system[r * columns + r] += ridge;
    solve(system, unknowns, columns);
    for (int output = 0; output < shape.outputs; output++)
        for (int r = 0; r < unknowns; r++)
            map[r < shape.inputs ? output * shape.inputs + r : shape.outputs * shape.inputs + output] =
                (float)system[r * columns + unknowns + output];
}

void wan_preview_fit(Exec *exec, const WanConfig *config, WanEncoder *encoder, float **map)
{
    MapShape shape = shape_of(config);
    int side = SIDE * config->space_factor;
    guint64 mark = exec_mark(exec);
    Tensor picture = exec_tensor(exec, TYPE_F32, SHAPE(side, side, 3));
    Tensor latents = exec_tensor(exec, TYPE_F32, SHAPE(2, SIDE, SIDE, shape.channels));
    wan_encoder_begin(exec, encoder, side, side, latents);
    for (int time = 0; time < wan_pictures(config, 2); time++) {
        float *values = exec_write(exec, picture);
        if (values) {
            paint_probe(values, side, time);
            exec_write_done(exec, picture);
        }
        wan_encoder_push(exec, encoder, picture);
    }
    wan_encoder_finish(exec, encoder);

    g_autofree float *fitted = exec_allocate(exec, 2 * map_size(shape) * sizeof(float));
    const float *values = exec_read(exec, latents);
    if (values) {
        fit_frame(exec, fitted, shape, values, 0);
        fit_frame(exec, fitted + map_size(shape), shape, values + tensor_count(latents) / 2,
                  (config->time_factor + 1) / 2.0);
        exec_read_done(exec, latents);
        if (exec_ok(exec) && g_atomic_pointer_compare_and_exchange(map, NULL, fitted))
            fitted = NULL;
    }
    exec_release(exec, mark);
}

static const void *upload(Exec *exec, const float *map, gsize first, int64_t count)
{
    Tensor tensor = exec_tensor(exec, TYPE_F32, SHAPE(count));
    exec_upload(exec, tensor, map ? map + first : NULL);
    return (const void *)tensor.address;
}

WanPreview wan_preview_begin(Exec *exec, const WanConfig *config, const float *map)
{
    MapShape shape = shape_of(config);
    WanPreview preview = {config, .zoom = shape.zoom, .taps = shape.taps};
    int64_t factors = (int64_t)shape.outputs * shape.inputs;
    for (int i = 0; i < 2; i++) {
        Weight *weight = &preview.weights[i];
        *weight = (Weight){.encoding = ENCODING_F32, .rows = shape.outputs, .columns = shape.inputs};
        weight->data = upload(exec, map, i * map_size(shape), factors);
        weight->bias =
            (Vector){upload(exec, map, i * map_size(shape) + factors, shape.outputs), ENCODING_F32, shape.outputs};
    }
    return preview;
}

/* Each latent has a square of zoom x zoom pixels. */
static void write_bytes(guint8 *out, const float *squares, int64_t rows, int64_t width, int64_t zoom)
{
    for (int64_t line = 0; line < rows * zoom; line++)
        for (int64_t x = 0; x < width; x++) {
            const float *in = squares + ((line / zoom * width + x) * zoom + line % zoom) * zoom * 3;
            for (int64_t i = 0; i < zoom * 3; i++) {
                float value = in[i] * 127.5f + 128, positive = value > 0 ? value : 0;
                *out++ = (guint8)(positive < 255 ? positive : 255);
            }
        }
}

void wan_preview_render(Exec *exec, const WanPreview *preview, Tensor latents, gboolean from_start, guint8 *pixels)
{
    int taps = preview->taps;
    int64_t frames = latents.shape[0], height = latents.shape[1], width = latents.shape[2];
    guint64 mark = exec_mark(exec);
    Tensor squares = exec_tensor(exec, TYPE_F32, SHAPE(frames, height, width, preview->weights[0].rows));
    int64_t starts[] = {0, from_start ? 1 : 0, frames};
    for (int i = 0; i < 2; i++)
        if (starts[i + 1] > starts[i])
            RUN(exec, conv, tensor_slice(latents, 0, starts[i], starts[i + 1] - starts[i]),
                .out = tensor_slice(squares, 0, starts[i], starts[i + 1] - starts[i]), .weight = &preview->weights[i],
                .taps = {1, taps, taps}, .stride = {1, 1, 1}, .padding = {taps / 2, taps / 2});
    const float *values = exec_read(exec, squares);
    if (values) {
        write_bytes(pixels, values, frames * height, width, preview->zoom);
        exec_read_done(exec, squares);
    }
    exec_release(exec, mark);
}
