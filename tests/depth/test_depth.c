/* The depth models against tests/oracle/depth_fixtures.py, and their public interface. */
#include <nvfp4/depth.h>

#include "depth/estimator.h"
#include "formats.h"
#include "parity.h"
#include "runtime/context.h"

#define DEPTH FIXTURES "/depth"
#define VIDEO DEPTH "/video.pth"
#define IMAGE DEPTH "/image.pth"

typedef struct {
    const char *name, *model;
    int pictures, width, height, size;
    guint window;
} Case;

static const Case cases[] = {
    {"three-windows", VIDEO, 58, 22, 13, 42, 0}, {"one-window", VIDEO, 24, 22, 13, 42, 0},
    {"faded-end", VIDEO, 27, 22, 13, 42, 0},     {"wide", VIDEO, 1, 90, 30, 70, 0},
    {"stream", VIDEO, 45, 22, 13, 42, 7},        {"portrait", IMAGE, 1, 61, 97, 40, 0},
    {"square", IMAGE, 1, 20, 20, 56, 0},         {"transformers", DEPTH "/transformers", 1, 61, 97, 40, 0},
};
static const Case *const faded_end = &cases[2], *const stream = &cases[4];
static const Case stills = {"stills", IMAGE, 6, 300, 200, 14, 0};

static Safetensors expected;
static Nvfp4Context *context;

/* Its lines are padded. Free its pixels. */
static Nvfp4Picture draw(int t, int width, int height)
{
    gsize stride = 3 * (gsize)width + 5;
    guint8 *pixels = g_malloc(stride * height);
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            for (int c = 0; c < 3; c++) {
                int stripes = abs((x * (5 + 3 * c) + y * (11 - 4 * c) + t * (9 + 2 * c)) % 256 - 128);
                int grain = (x * x * 7 + y * y * 13 + x * y * 5 + t * t * 3 + c * 17) % 48;
                pixels[y * stride + 3 * (gsize)x + c] = (guint8)(stripes + grain + abs(t * 7 % 160 - 80));
            }
    return (Nvfp4Picture){t, width, height, pixels, stride};
}

static const float *expected_values(const char *name, gsize *count)
{
    const void *values = safetensors_tensor(&expected, name, count);
    *count /= sizeof(float);
    return values;
}

static double tolerance(const char *name)
{
    g_autofree char *key = g_strconcat(name, ".bf16-error", NULL);
    return on_cpu() ? 1e-4 : 2.0 * *expected_values(key, &(gsize){0});
}

/* Part by part, so that one wrong frame cannot hide in a clip. BF16's error is known only for the whole. */
static void assert_matches(const char *name, const GArray *got, int parts)
{
    gsize count;
    const float *want = expected_values(name, &count);
    g_assert_cmpuint(got->len, ==, count);
    gsize size = on_cpu() ? count / parts : count;
    double worst = 0;
    for (gsize first = 0; first < count; first += size) {
        double error = relative_error(&g_array_index(got, float, first), want + first, size);
        g_assert_cmpfloat(error, <, tolerance(name));
        worst = MAX(worst, error);
    }
    g_test_message("%s: error %.1e of %.1e", name, worst, tolerance(name));
}

typedef struct {
    const Case *clip;
    Estimator estimator;
    GArray *values;
} Estimate;

static void append_map(G_GNUC_UNUSED Exec *exec, const float *map, void *data)
{
    Estimate *estimate = data;
    g_array_append_vals(estimate->values, map, estimate->clip->width * estimate->clip->height);
}

static void estimate_clip(Exec *exec, void *data)
{
    Estimate *estimate = data;
    if (exec->dry) {
        estimator_rehearse(exec, &estimate->estimator);
        return;
    }
    estimator_start(exec, &estimate->estimator);
    for (int t = 0; t < estimate->clip->pictures; t++) {
        Nvfp4Picture picture = draw(t, estimate->clip->width, estimate->clip->height);
        estimator_push(exec, &estimate->estimator, &picture);
        g_free((void *)picture.pixels);
    }
    estimator_finish(exec, &estimate->estimator);
}

static void test_parity(gconstpointer data)
{
    const Case *clip = data;
    if (test_sanitized() && clip->pictures > 1 && clip != stream) {
        g_test_skip("too slow under the sanitizers, where /greys/clip runs the windows");
        return;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(DepthNetwork) network = depth_network_open(&context->files, clip->model, &error);
    g_assert_no_error(error);
    g_autoptr(GArray) values = g_array_new(FALSE, FALSE, sizeof(float));
    Estimate estimate = {clip, .values = values};
    estimate.estimator = (Estimator){network,
                                     clip->width,
                                     clip->height,
                                     patch_grid(clip->width, clip->height, clip->size, network->temporal),
                                     network->temporal && !clip->window,
                                     stitcher_new((gsize)clip->width * clip->height),
                                     .take = append_map,
                                     .data = &estimate};
    run_on_device(estimate_clip, &estimate);
    stitcher_free(estimate.estimator.stitcher);
    assert_matches(clip->name, values, clip->pictures);
}

static void test_grids(void)
{
    gsize count;
    const gint32 *row = (const void *)expected_values("grids", &count);
    g_assert_cmpuint(count, >, 0);
    for (const gint32 *end = row + count; row < end; row += 6)
        for (int i = 0; i < 2; i++) {
            PatchGrid grid = patch_grid(row[0], row[1], 518, i == 0);
            g_assert_cmpint(grid.columns * PATCH, ==, row[2 + 2 * i]);
            g_assert_cmpint(grid.rows * PATCH, ==, row[3 + 2 * i]);
        }
}

typedef struct {
    Dinov2 dino;
    GArray *values;
} Backbone;

static void find_features(Exec *exec, void *data)
{
    Backbone *backbone = data;
    Dinov2 *dino = &backbone->dino;
    Nvfp4Picture picture = draw(0, 320, 180);
    PatchGrid grid = patch_grid(picture.width, picture.height, 224, FALSE);
    Tensor positions = dinov2_positions(exec, dino, grid);
    Tensor x = dinov2_embed(exec, dino, picture_patches(exec, &picture, grid), positions);
    Tensor features = dinov2_advance(exec, dino, x, 0, dino->layer_count);
    download(exec, tensor_every(features, 0, 0, 16, divide_up(x.shape[0], 16)), backbone->values);
    g_free((void *)picture.pixels);
}

static void test_real_backbone(void)
{
    const char *folder = g_getenv("NVFP4_TEST_DINOV2");
    if (!folder) {
        g_test_skip("NVFP4_TEST_DINOV2 does not name a copy of facebook/dinov2-small");
        return;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(Checkpoint) checkpoint = checkpoint_open(&context->files, folder, &error);
    g_assert_no_error(error);
    g_autoptr(GArray) values = g_array_new(FALSE, FALSE, sizeof(float));
    Backbone backbone = {.values = values};
    Binder binder = binder_start(checkpoint);
    dinov2_bind(&binder, &backbone.dino, "", NAMING_TRANSFORMERS);
    binder_finish(&binder, &error);
    g_assert_no_error(error);
    run_on_device(find_features, &backbone);
    assert_matches("dinov2-small", values, 1);
    dinov2_clear(&backbone.dino);
}

static Nvfp4Depth *new_depth(const Case *clip, Nvfp4Request *request)
{
    g_autoptr(Nvfp4Request) plain = small_request();
    Nvfp4Depth *depth = nvfp4_depth_new(context, clip->model, request ? request : plain);
    nvfp4_depth_set_size(depth, clip->size);
    nvfp4_depth_set_window(depth, clip->window);
    return depth;
}

static gboolean push(Nvfp4Depth *depth, const Case *clip, int t, GCancellable *cancellable, GError **error)
{
    Nvfp4Picture picture = draw(t, clip->width, clip->height);
    gboolean pushed = nvfp4_depth_push(depth, &picture, cancellable, error);
    g_free((void *)picture.pixels);
    return pushed;
}

/* Returns how many maps it has appended. */
static int pull_all(Nvfp4Depth *depth, const Case *clip, GByteArray *greys)
{
    gsize stride = clip->width + 3;
    g_autofree guint8 *map = g_malloc(stride * clip->height);
    int count = 0;
    for (; nvfp4_depth_pull(depth, map, stride); count++)
        for (int y = 0; y < clip->height; y++)
            g_byte_array_append(greys, map + y * stride, clip->width);
    return count;
}

/* `early` is how many maps must come before the end. */
static GByteArray *run_clip(Nvfp4Depth *depth, const Case *clip, int early)
{
    g_autoptr(GError) error = NULL;
    GByteArray *greys = g_byte_array_new();
    int count = 0;
    for (int t = 0; t < clip->pictures && push(depth, clip, t, NULL, &error); t++)
        count += pull_all(depth, clip, greys);
    g_assert_no_error(error);
    g_assert_cmpint(count, ==, early);
    nvfp4_depth_finish(depth, NULL, &error);
    g_assert_no_error(error);
    g_assert_cmpint(count + pull_all(depth, clip, greys), ==, clip->pictures);
    return greys;
}

/* Cosmos's scaling, of upstream's maps. */
static void test_greys(gconstpointer data)
{
    const Case *clip = data;
    g_autoptr(Nvfp4Depth) depth = new_depth(clip, NULL);
    g_autoptr(GByteArray) greys = run_clip(depth, clip, clip->window ? clip->pictures : 0);
    gsize count, pixels = (gsize)clip->width * clip->height;
    const float *maps = expected_values(clip->name, &count);
    double squares = 0;
    for (int t = 0; t < clip->pictures; t++) {
        double low = INFINITY, high = -INFINITY;
        gsize end = clip->window ? (t + 1) * pixels : count;
        for (gsize i = clip->window ? end - MIN(end, clip->window * pixels) : 0; i < end; i++)
            low = MIN(low, maps[i]), high = MAX(high, maps[i]);
        for (gsize i = t * pixels; i < (t + 1) * pixels; i++) {
            double miss = greys->data[i] - (maps[i] - low) / (high - low) * 255;
            squares += miss * miss;
            g_assert_true(!on_cpu() || fabs(miss) < 0.52);
        }
    }
    g_assert_cmpfloat(sqrt(squares / (double)count), <, 0.5 + 255 * tolerance(clip->name));
}

static void assert_same(const GByteArray *a, const GByteArray *b)
{
    g_assert_cmpmem(a->data, a->len, b->data, b->len);
}

static void test_starts_afresh(void)
{
    const Case clip = {"short", VIDEO, 3, 22, 13, 14, 2};
    g_autoptr(Nvfp4Request) request = small_request();
    nvfp4_request_set_threads(request, 3);
    g_autoptr(Nvfp4Depth) depth = new_depth(&clip, request);
    nvfp4_request_set_threads(request, 1);
    g_autoptr(Nvfp4Depth) other = new_depth(&clip, request);
    g_autoptr(GByteArray) first = run_clip(other, &clip, 3);

    g_autoptr(GError) error = NULL;
    g_autoptr(GCancellable) cancelled = g_cancellable_new();
    g_cancellable_cancel(cancelled);
    g_assert_true(push(depth, &clip, 9, NULL, NULL));
    g_assert_false(push(depth, &clip, 10, cancelled, &error));
    g_assert_error(error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
    g_autoptr(GByteArray) kept = g_byte_array_new();
    g_assert_cmpint(pull_all(depth, &clip, kept), ==, 1);
    g_autoptr(GByteArray) after_cancel = run_clip(depth, &clip, 3);
    assert_same(after_cancel, first);

    g_assert_true(push(depth, &clip, 11, NULL, NULL));
    nvfp4_depth_reset(depth);
    g_autoptr(GByteArray) after_reset = run_clip(depth, &clip, 3);
    assert_same(after_reset, first);
    g_assert_cmpuint(context->reserved, ==, 0);
}

static void append_notice(G_GNUC_UNUSED Nvfp4Notice level, const char *text, gpointer notices)
{
    g_string_append(notices, text);
}

static gboolean fits_in(Nvfp4Request *request, guint64 bytes)
{
    g_autofree char *limit = g_strdup_printf("%" G_GUINT64_FORMAT, bytes);
    g_autoptr(GError) error = NULL;
    nvfp4_request_set_memory_limit(request, limit);
    g_autoptr(Nvfp4Depth) depth = new_depth(&stills, request);
    if (push(depth, &stills, 0, NULL, &error))
        return TRUE;
    g_assert_error(error, NVFP4_ERROR, NVFP4_ERROR_OUT_OF_MEMORY);
    g_assert_true(g_pattern_match_simple("The depth of 300x200 needs * memory-limit *", error->message));
    return FALSE;
}

/* At the least limit that works, weights are fetched for each use, and a CPU has room to hold only one map. */
static void test_memory_limit(void)
{
    g_autoptr(Nvfp4Request) request = small_request();
    g_autoptr(GString) notices = g_string_new(NULL);
    nvfp4_request_set_notice_func(request, append_notice, notices);
    g_autoptr(Nvfp4Depth) unlimited = new_depth(&stills, request);
    g_autoptr(GByteArray) whole = run_clip(unlimited, &stills, 0);
    g_assert_cmpstr(notices->str, ==, "");

    guint64 limit = 100000;
    while (!fits_in(request, limit))
        limit += 100000;
    g_autoptr(Nvfp4Depth) limited = new_depth(&stills, request);
    g_autoptr(GByteArray) parts = run_clip(limited, &stills, on_cpu() ? stills.pictures - 1 : 0);
    g_assert_true(
        g_pattern_match_simple(on_cpu() ? "The depth of only 1 frames*in parts*more memory." : "", notices->str));
    guint last = parts->len - stills.width * stills.height; /* by which the range is that of the whole clip */
    g_assert_cmpmem(parts->data + last, parts->len - last, whole->data + last, whole->len - last);
}

static void assert_fails(Case clip, Nvfp4Error code, const char *pattern)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Nvfp4Depth) depth = new_depth(&clip, NULL);
    g_assert_false(push(depth, &clip, 0, NULL, &error));
    g_assert_error(error, NVFP4_ERROR, (int)code);
    assert_matches_glob(error->message, pattern);
}

static void assert_bad_model(const char *model, Nvfp4Error code, const char *pattern)
{
    assert_fails((Case){"", model, 1, 20, 20, 14, 0}, code, pattern);
}

static void test_wrong_settings(void)
{
    assert_fails((Case){"", IMAGE, 1, 8193, 1, 14, 0}, NVFP4_ERROR_BAD_SETTING, "*8192 pixels*8193x1*");
    assert_fails((Case){"", IMAGE, 1, 20, 20, 13, 0}, NVFP4_ERROR_BAD_SETTING, "size=13 *");
    assert_fails((Case){"", IMAGE, 1, 4000, 2, 0, 0}, NVFP4_ERROR_BAD_SETTING, "*patches*Lower size*");

    g_autoptr(GError) error = NULL;
    g_autoptr(Nvfp4Depth) depth = new_depth(&stills, NULL);
    g_assert_true(push(depth, &stills, 0, NULL, NULL));
    g_assert_false(push(depth, faded_end, 1, NULL, &error));
    g_assert_error(error, NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING);
    g_assert_true(push(depth, &(Case){.width = 1, .height = 1}, 0, NULL, NULL));
}

static void test_wrong_models(void)
{
    assert_bad_model(NULL, NVFP4_ERROR_NOT_FOUND, "*Video-Depth-Anything-Small*offline*");
    assert_bad_model("depth-anything-v2-small", NVFP4_ERROR_NOT_FOUND, "*Depth-Anything-V2-Small*offline*");
    assert_bad_model(DEPTH "/absent.pth", NVFP4_ERROR_NOT_FOUND, "*absent.pth*");
    assert_bad_model(DEPTH "/expected.safetensors", NVFP4_ERROR_BAD_MODEL, "*is neither Video Depth Anything*");

    g_autofree char *folder = copy_model("../depth/transformers");
    g_autofree char *metric = g_build_filename(folder, "metric_video_depth_anything_vits.pth", NULL);
    edit_json(folder, "config.json", "depth_estimation_type", "\"metric\"");
    assert_bad_model(folder, NVFP4_ERROR_BAD_MODEL, "*depth_estimation_type*relative*");
    remove_in(folder, "config.json");
    assert_bad_model(folder, NVFP4_ERROR_NOT_FOUND, "*config.json*");
    g_autoptr(GBytes) video = read_in(DEPTH, "video.pth");
    write_in(folder, "metric_video_depth_anything_vits.pth", g_bytes_get_data(video, NULL),
             (gssize)g_bytes_get_size(video));
    assert_bad_model(metric, NVFP4_ERROR_BAD_MODEL, "*is a metric model*");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_setenv("HF_HUB_OFFLINE", "1", TRUE);
    g_setenv("HF_HUB_CACHE", DEPTH "/no-cache", TRUE);
    expected = safetensors_open(DEPTH, "expected.safetensors");
    context = nvfp4_context_new();
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/parity/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], test_parity);
    }
    g_test_add_func("/parity/grids", test_grids);
    g_test_add_func("/real/dinov2-small", test_real_backbone);
    g_test_add_data_func("/greys/clip", faded_end, test_greys);
    g_test_add_data_func("/greys/window", stream, test_greys);
    g_test_add_func("/starts-afresh", test_starts_afresh);
    g_test_add_func("/memory-limit", test_memory_limit);
    g_test_add_func("/wrong/settings", test_wrong_settings);
    g_test_add_func("/wrong/models", test_wrong_models);
    int status = g_test_run();
    nvfp4_context_unref(context);
    safetensors_close(&expected);
    return status;
}
