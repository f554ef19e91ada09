/* With a trained model, the frames must show what the inputs asked for. */
#include <math.h>

#include "sources.h"

#define DEMO FIXTURES "/../../engine/demo/model"

enum { SIDE = 128, FRAME = SIDE * SIDE * 3, RED = 1, GREEN = 2, BLUE = 4, RADIUS = 20 };

typedef struct {
    double area, x, y; /* of the pixels with a channel over half, in the clip's pixels */
    int colour;        /* the channels that are over half on average there */
} Blob;

static Blob find_blob(const guint8 *pixels, int side)
{
    double zoom = (double)SIDE / side, count = 0, x = 0, y = 0, sums[3] = {0};
    for (int row = 0; row < side; row++)
        for (int column = 0; column < side; column++, pixels += 3) {
            if (MAX(MAX(pixels[0], pixels[1]), pixels[2]) < 128)
                continue;
            count++;
            x += column + 0.5;
            y += row + 0.5;
            for (int c = 0; c < 3; c++)
                sums[c] += pixels[c];
        }
    g_assert_cmpfloat(count, >, 0);
    Blob blob = {count * zoom * zoom, x / count * zoom, y / count * zoom, 0};
    for (int c = 0; c < 3; c++)
        blob.colour |= (sums[c] / count > 127) << c;
    return blob;
}

static Blob blob_at(const Result *result, int frame)
{
    g_assert_cmpuint(result->frames->len, >, (gsize)frame * FRAME);
    return find_blob(result->frames->data + (gsize)frame * FRAME, SIDE);
}

static double distance(Blob blob, double x, double y)
{
    return hypot(blob.x - x, blob.y - y);
}

/* Where the drawn discs are: they swing to and fro on a slant. */
static double path_x(int frame)
{
    return 64 - 28 * cos(frame / 24.0);
}

static double path_y(int frame)
{
    return 64 + 12 * cos(frame / 24.0);
}

static Source *draw_discs(int count, int colour, double inner_radius)
{
    guint8 *pixels = g_malloc0((gsize)count * FRAME), *pixel = pixels;
    for (int frame = 0; frame < count; frame++)
        for (int y = 0; y < SIDE; y++)
            for (int x = 0; x < SIDE; x++, pixel += 3) {
                double radius = hypot(x + 0.5 - path_x(frame), y + 0.5 - path_y(frame));
                for (int c = 0; c < 3 && radius >= inner_radius && radius < RADIUS; c++)
                    pixel[c] = colour >> c & 1 ? 255 : 0;
            }
    Source *source = g_new0(Source, 1);
    source->count = count;
    source->width = source->height = SIDE;
    source->pixels = pixels;
    g_test_queue_free(pixels);
    g_test_queue_free(source);
    return source;
}

static Nvfp4Request *demo_request(const char *prompt)
{
    Nvfp4Request *request = nvfp4_request_new();
    g_test_queue_destroy((GDestroyNotify)nvfp4_request_free, request);
    nvfp4_request_set_prompt(request, prompt);
    nvfp4_request_set_seed(request, 1);
    nvfp4_request_set_threads(request, 1);
    nvfp4_request_set_device(request, test_device());
    return request;
}

static void test_first_frame(void)
{
    Source *image = draw_discs(1, GREEN | BLUE, 0);
    Nvfp4Request *request = demo_request("a circle moving right");
    add_source(request, NVFP4_ROLE_INIT, image);
    const Result *result = run_ok(DEMO, request, FALSE);
    g_assert_cmpfloat(worst_db(result->frames->data, image->pixels, FRAME, FRAME), >, 25);
    g_assert_cmpint(blob_at(result, 32).colour, ==, GREEN | BLUE);
    g_assert_cmpfloat(blob_at(result, 32).x, >, path_x(0) + 16);
}

static void test_transfer(void)
{
    enum { FRAMES = 70 }; /* three windows */
    Nvfp4Request *request = demo_request("magenta");
    add_control(request, "edge", draw_discs(FRAMES, RED | GREEN | BLUE, RADIUS - 1));
    const Result *result = run_ok(DEMO, request, FALSE);
    g_assert_cmpuint(result->frames->len, ==, (gsize)FRAMES * FRAME);
    double farthest = 0;
    for (int frame = 0; frame < FRAMES; frame++) {
        Blob blob = blob_at(result, frame);
        g_assert_cmpint(blob.colour, ==, RED | BLUE);
        g_assert_cmpfloat_with_epsilon(blob.area / (G_PI * RADIUS * RADIUS), 1, 0.25);
        farthest = MAX(farthest, distance(blob, path_x(frame), path_y(frame)));
    }
    g_test_message("at most %.1f pixels from the control", farthest);
    g_assert_cmpfloat(farthest, <, RADIUS / 5.0);
}

static void test_chain(void)
{
    g_autoptr(Nvfp4Chain) chain = nvfp4_chain_new();
    Nvfp4Request *request = demo_request("a blue square moving right");
    nvfp4_request_set_chain(request, chain);
    Blob end = blob_at(run_ok(DEMO, request, FALSE), 32);
    nvfp4_request_set_frames(request, 28);
    Blob start = blob_at(run_ok(DEMO, request, FALSE), 0);
    g_test_message("%.1f pixels between the clips", distance(start, end.x, end.y));
    g_assert_cmpfloat(distance(start, end.x, end.y), <, RADIUS / 5.0);
    g_assert_cmpint(start.colour, ==, BLUE);
}

static void keep_preview(const Nvfp4Preview *preview, gpointer blobs)
{
    g_assert_cmpint(preview->pictures, ==, 9);
    g_assert_cmpuint(preview->stride, ==, 3 * (gsize)preview->width);
    for (int p = 0; p < preview->pictures && preview->step == preview->steps - 2; p++)
        ((Blob *)blobs)[p] = find_blob(preview->pixels + preview->stride * preview->height * p, preview->width);
}

/* Before the last steps, a preview has the colour and the motion of the clip. */
static void test_previews(void)
{
    static const char *const prompts[] = {"a red circle moving left", "a green square moving down",
                                          "a blue circle moving up", "a yellow square moving right"};
    for (gsize i = 0; i < G_N_ELEMENTS(prompts); i++) {
        Blob blobs[9] = {0};
        Nvfp4Request *request = demo_request(prompts[i]);
        nvfp4_request_set_preview_func(request, keep_preview, blobs);
        const Result *result = run_ok(DEMO, request, FALSE);
        double farthest = 0;
        for (int p = 0; p < 9; p++) {
            Blob shown = blob_at(result, MAX(4 * p - 1, 0));
            g_assert_cmpint(blobs[p].colour, ==, shown.colour);
            farthest = MAX(farthest, distance(blobs[p], shown.x, shown.y));
        }
        g_test_message("at most %.1f pixels from the clip", farthest);
        g_assert_cmpfloat(farthest, <, RADIUS / 2.0);
        g_assert_cmpfloat(distance(blobs[8], blobs[0].x, blobs[0].y), >, RADIUS);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/first-frame", test_first_frame);
    if (!test_sanitized()) {
        g_test_add_func("/transfer", test_transfer);
        g_test_add_func("/chain", test_chain);
        g_test_add_func("/previews", test_previews);
    }
    return g_test_run();
}
