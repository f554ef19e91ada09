/* The library's edge and blur filters, against what OpenCV and torchvision gave for the same pictures. */

#include <math.h>

#include "control/filter.h"
#include "support.h"

#define FOLDER FIXTURES "/control"

enum { PRESETS = NVFP4_FILTER_VERY_HIGH + 1, GAP = 5, UNTOUCHED = 0x5a };

typedef Nvfp4Filter *(*NewFilter)(Nvfp4Context *context, Nvfp4FilterPreset preset);

typedef struct {
    char *file;
    const guint8 *pixels;
    int width, height;
} Image;

static Nvfp4Context *context;

static Image read_image(const char *name, const char *suffix)
{
    g_autofree char *path = g_strconcat(FOLDER "/", name, suffix, NULL);
    Image image = {0};

    g_assert_true(g_file_get_contents(path, &image.file, NULL, NULL));
    char *end = image.file + strlen("P6");
    image.width = (int)strtol(end, &end, 10);
    image.height = (int)strtol(end, &end, 10);
    image.pixels = (guint8 *)end + strlen(" 255\n");
    return image;
}

/* Filters the image in `format`, and returns it as RGB. The buffers end with the last pixel, for the sanitizer. */
static guint8 *apply(Nvfp4Filter *filter, const Image *image, Nvfp4Format format, gboolean in_place)
{
    int width = image->width, height = image->height, pixel_size = format == NVFP4_FORMAT_RGB ? 3 : 4;
    gsize row = (gsize)width * pixel_size, in_stride = row + GAP, out_stride = in_place ? in_stride : row + 2 * GAP;
    gsize in_size = in_stride * (height - 1) + row, out_size = out_stride * (height - 1) + row;
    g_autofree guint8 *in = memset(g_malloc(in_size), UNTOUCHED, in_size);
    g_autofree guint8 *separate = memset(g_malloc(out_size), UNTOUCHED, out_size);
    guint8 *out = in_place ? in : separate, *rgb = g_malloc((gsize)width * height * 3);
    int red = format == NVFP4_FORMAT_BGRX ? 2 : 0;
    g_autoptr(GError) error = NULL;

    for (int i = 0; i < width * height * 3; i++)
        in[i / 3 / width * in_stride + i / 3 % width * pixel_size + abs(red - i % 3)] = image->pixels[i];
    nvfp4_filter_apply(filter, format, width, height, in, in_stride, out, out_stride, NULL, &error);
    g_assert_no_error(error);
    for (int i = 0; i < width * height * 3; i++)
        rgb[i] = out[i / 3 / width * out_stride + i / 3 % width * pixel_size + abs(red - i % 3)];

    for (gsize i = 0; i < out_size; i++) {
        if (i % out_stride >= row)
            g_assert_cmpint(out[i], ==, UNTOUCHED);
        else if (i % out_stride % pixel_size == 3)
            g_assert_cmpint(out[i], ==, 255);
    }
    return rgb;
}

/* Instruction sets, threads, formats and working in place must all give the same pixels. */
static guint8 *apply_every_way(NewFilter new_filter, Nvfp4FilterPreset preset, const Image *image)
{
    g_autoptr(Nvfp4Filter) filter = new_filter(context, preset);
    gsize size = (gsize)image->width * image->height * 3;
    guint8 *first = apply(filter, image, NVFP4_FORMAT_RGB, FALSE);

    nvfp4_filter_set_threads(filter, 3);
    g_autofree guint8 *padded = apply(filter, image, NVFP4_FORMAT_BGRX, TRUE);
    g_assert_cmpmem(padded, size, first, size);

    nvfp4_filter_set_threads(filter, 1);
    filter_set_isa(filter, ISA_PORTABLE);
    g_autofree guint8 *portable = apply(filter, image, preset % 2 ? NVFP4_FORMAT_RGBX : NVFP4_FORMAT_RGB, FALSE);
    g_assert_cmpmem(portable, size, first, size);
    return first;
}

static void test_edge(gconstpointer name)
{
    Image image = read_image(name, ".ppm"), expected = read_image(name, ".edge.pgm");
    int count = image.width * image.height;

    g_assert_cmpint(expected.height, ==, PRESETS * image.height);
    for (int preset = 0; preset < PRESETS; preset++) {
        g_autofree guint8 *edges = apply_every_way(nvfp4_filter_new_edge, preset, &image);
        for (int i = 0; i < count * 3; i++)
            if (edges[i] != expected.pixels[preset * count + i / 3])
                g_error("preset %d differs at %d, %d", preset, i / 3 % image.width, i / 3 / image.width);
    }
    g_free(image.file);
    g_free(expected.file);
}

static void test_blur(gconstpointer name)
{
    Image image = read_image(name, ".ppm"), expected = read_image(name, ".blur.ppm");
    int count = image.width * image.height * 3;

    g_assert_cmpint(expected.height, ==, PRESETS * image.height);
    for (int preset = 0; preset < PRESETS; preset++) {
        g_autofree guint8 *blurred = apply_every_way(nvfp4_filter_new_blur, preset, &image);
        double sum = 0;
        for (int i = 0; i < count; i++)
            sum += pow(blurred[i] - expected.pixels[preset * count + i], 2);

        double decibels = sum > 0 ? 10 * log10(255.0 * 255.0 * count / sum) : INFINITY;
        g_test_message("preset %d: %.1f dB", preset, decibels);
        g_assert_cmpfloat(decibels, >=, 45);
    }
    g_free(image.file);
    g_free(expected.file);
}

static const NewFilter both[] = {nvfp4_filter_new_edge, nvfp4_filter_new_blur};

static void test_sizes_change(void)
{
    static const char *const names[] = {"noise-17x49", "scene-80x64", "noise-1x1", "ties-65x51"};

    for (gsize kind = 0; kind < G_N_ELEMENTS(both); kind++) {
        g_autoptr(Nvfp4Filter) kept = both[kind](context, NVFP4_FILTER_LOW);
        for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
            g_autoptr(Nvfp4Filter) fresh = both[kind](context, NVFP4_FILTER_LOW);
            Image image = read_image(names[i], ".ppm");
            gsize size = (gsize)image.width * image.height * 3;
            g_autofree guint8 *result = apply(kept, &image, NVFP4_FORMAT_RGB, FALSE);
            g_autofree guint8 *expected = apply(fresh, &image, NVFP4_FORMAT_RGB, FALSE);

            g_assert_cmpmem(result, size, expected, size);
            g_free(image.file);
        }
    }
}

static void test_refusals(void)
{
    static const struct {
        int preset, threads, format, width, height, in_stride, out_stride;
        const char *pattern;
    } cases[] = {
        {PRESETS, 0, NVFP4_FORMAT_RGB, 1, 1, 3, 3, "*preset 5*"},
        {-1, 0, NVFP4_FORMAT_RGB, 1, 1, 3, 3, "*preset -1*"},
        {0, 257, NVFP4_FORMAT_RGB, 1, 1, 3, 3, "threads=257*256*"},
        {0, 0, NVFP4_FORMAT_I420, 1, 1, 4, 4, "*format*RGB*"},
        {0, 0, NVFP4_FORMAT_RGB, 0, 1, 3, 3, "*0x1*"},
        {0, 0, NVFP4_FORMAT_RGB, 1, -1, 3, 3, "*1x-1*"},
        {0, 0, NVFP4_FORMAT_RGB, 1, 16385, 3, 3, "*1x16385*16384*"},
        {0, 0, NVFP4_FORMAT_RGB, G_MAXINT, 1, 3, 3, "*16384*"},
        {0, 0, NVFP4_FORMAT_RGBX, 2, 1, 6, 8, "*stride of 6*8*"},
        {0, 0, NVFP4_FORMAT_RGB, 2, 1, 6, 5, "*stride of 5*6*"},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Nvfp4Filter) filter = both[i % 2](context, cases[i].preset);
        g_autoptr(GError) error = NULL;
        guint8 pixels[8] = {0};

        nvfp4_filter_set_threads(filter, cases[i].threads);
        g_assert_false(nvfp4_filter_apply(filter, cases[i].format, cases[i].width, cases[i].height, pixels,
                                          cases[i].in_stride, pixels, cases[i].out_stride, NULL, &error));
        g_assert_error(error, NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING);
        g_test_message("%s", error->message);
        g_assert_true(g_pattern_match_simple(cases[i].pattern, error->message));
    }
}

static void test_cancel(void)
{
    for (gsize kind = 0; kind < G_N_ELEMENTS(both); kind++) {
        g_autoptr(Nvfp4Filter) filter = both[kind](context, NVFP4_FILTER_MEDIUM);
        g_autoptr(GCancellable) cancellable = g_cancellable_new();
        g_autoptr(GError) error = NULL;
        guint8 in[3] = {0}, out[3] = {UNTOUCHED};

        g_cancellable_cancel(cancellable);
        g_assert_false(nvfp4_filter_apply(filter, NVFP4_FORMAT_RGB, 1, 1, in, 3, out, 3, cancellable, &error));
        g_assert_error(error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
        g_assert_cmpint(out[0], ==, UNTOUCHED);

        g_cancellable_reset(cancellable);
        g_assert_true(nvfp4_filter_apply(filter, NVFP4_FORMAT_RGB, 1, 1, in, 3, out, 3, cancellable, NULL));
        g_assert_cmpint(out[0], ==, 0);
    }
}

static void add_pictures(void)
{
    g_autoptr(GDir) folder = g_dir_open(FOLDER, 0, NULL);

    for (const char *file; (file = g_dir_read_name(folder));) {
        if (!g_str_has_suffix(file, ".edge.pgm"))
            continue;
        g_autofree char *name = g_strndup(file, strcspn(file, "."));
        g_autofree char *edge = g_strconcat("/edge/", name, NULL), *blur = g_strconcat("/blur/", name, NULL);
        g_test_add_data_func_full(edge, g_strdup(name), test_edge, g_free);
        /* The small pictures have the awkward sizes, which are what the sanitizers are for. */
        if (!test_sanitized() || g_str_has_prefix(name, "noise") || g_str_has_prefix(name, "extremes"))
            g_test_add_data_func_full(blur, g_strdup(name), test_blur, g_free);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_pictures();
    g_test_add_func("/filter/sizes-change", test_sizes_change);
    g_test_add_func("/filter/refusals", test_refusals);
    g_test_add_func("/filter/cancel", test_cancel);

    context = nvfp4_context_new();
    int status = g_test_run();
    nvfp4_context_unref(context);
    return status;
}
