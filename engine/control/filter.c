#include "control/filter.h"

#include "control/blur.h"
#include "control/edge.h"
#include "internal/size_text.h"
#include "runtime/context.h"
#include "runtime/error.h"
#include "runtime/host.h"

enum { MAX_SIDE = 16384, PRESETS = NVFP4_FILTER_VERY_HIGH + 1 };

typedef void (*Recipe)(Pass *pass, const Picture *in, const Picture *out, Nvfp4FilterPreset preset);

struct Nvfp4Filter {
    Nvfp4Context *context;
    Recipe recipe;
    Nvfp4FilterPreset preset;
    guint threads;
    Isa isa;
    void *memory;
    size_t capacity;
};

static void edge_recipe(Pass *pass, const Picture *in, const Picture *out, Nvfp4FilterPreset preset)
{
    static const int thresholds[PRESETS][2] = {{20, 50}, {50, 100}, {100, 200}, {200, 300}, {300, 400}};
    detect_edges(pass, in, out, thresholds[preset][0], thresholds[preset][1]);
}

static void blur_recipe(Pass *pass, const Picture *in, const Picture *out, Nvfp4FilterPreset preset)
{
    static const int divisors[PRESETS][2] = {{1, 4}, {4, 4}, {2, 10}, {1, 16}, {4, 16}};
    blur_picture(pass, in, out, divisors[preset][0], divisors[preset][1]);
}

static Nvfp4Filter *filter_new(Nvfp4Context *context, Recipe recipe, Nvfp4FilterPreset preset)
{
    Nvfp4Filter *filter = g_new(Nvfp4Filter, 1);
    *filter = (Nvfp4Filter){nvfp4_context_ref(context), recipe, preset, .isa = isa_detect()};
    return filter;
}

Nvfp4Filter *nvfp4_filter_new_edge(Nvfp4Context *context, Nvfp4FilterPreset preset)
{
    return filter_new(context, edge_recipe, preset);
}

Nvfp4Filter *nvfp4_filter_new_blur(Nvfp4Context *context, Nvfp4FilterPreset preset)
{
    return filter_new(context, blur_recipe, preset);
}

void nvfp4_filter_free(Nvfp4Filter *filter)
{
    if (!filter)
        return;
    nvfp4_context_unref(filter->context);
    free(filter->memory);
    g_free(filter);
}

void nvfp4_filter_set_threads(Nvfp4Filter *filter, guint threads)
{
    filter->threads = threads;
}

void filter_set_isa(Nvfp4Filter *filter, Isa isa)
{
    filter->isa = isa;
}

static gboolean check_settings(const Nvfp4Filter *filter, Nvfp4Format format, GError **error)
{
    if ((guint)filter->preset >= PRESETS)
        return REFUSE("The preset %d is unknown. Use a value of Nvfp4FilterPreset.", (int)filter->preset);
    if (filter->threads > MAX_THREADS)
        return REFUSE("threads=%u is out of range. Use up to %d.", filter->threads, MAX_THREADS);
    if (format != NVFP4_FORMAT_RGB && format != NVFP4_FORMAT_RGBX && format != NVFP4_FORMAT_BGRX)
        return REFUSE("A control filter cannot read this pixel format. Convert the frame to RGB, RGBX or BGRX.");
    return TRUE;
}

static gboolean check_picture(const Picture *picture, GError **error)
{
    if (picture->width < 1 || picture->height < 1 || picture->width > MAX_SIDE || picture->height > MAX_SIDE)
        return REFUSE("A control filter cannot take a frame of %dx%d. Scale it to between 1 and %d pixels a side.",
                      picture->width, picture->height, MAX_SIDE);
    if (picture->stride < (size_t)picture->width * picture->pixel_size)
        return REFUSE("A stride of %zu bytes is too short for %d pixels. Use at least %d.", picture->stride,
                      picture->width, picture->width * picture->pixel_size);
    return TRUE;
}

static gboolean reserve(Nvfp4Filter *filter, size_t size, GError **error)
{
    if (size > filter->capacity) {
        free(filter->memory);
        filter->memory = aligned_alloc(64, size);
        filter->capacity = filter->memory ? size : 0;
    }
    if (filter->memory && filter->context->pool)
        return TRUE;

    g_autofree char *amount = file_size_text(size);
    return fail(error, NVFP4_ERROR_OUT_OF_MEMORY, "A control filter could not get %s of memory. Use smaller frames.",
                amount);
}

static void raise_flag(G_GNUC_UNUSED GCancellable *cancellable, gpointer flag)
{
    atomic_store((atomic_bool *)flag, true);
}

gboolean nvfp4_filter_apply(Nvfp4Filter *filter, Nvfp4Format format, int width, int height, const guint8 *in,
                            gsize in_stride, guint8 *out, gsize out_stride, GCancellable *cancellable, GError **error)
{
    int pixel_size = format == NVFP4_FORMAT_RGB ? 3 : 4;
    Picture source = {(guint8 *)in, in_stride, width, height, pixel_size, format == NVFP4_FORMAT_BGRX};
    Picture result = source;

    result.data = out;
    result.stride = out_stride;
    if (!check_settings(filter, format, error) || !check_picture(&source, error) || !check_picture(&result, error))
        return FALSE;

    atomic_bool stop = false;
    Pass pass = {.pool = filter->context->pool, .stop = &stop};
    pass.threads = (int)(filter->threads ? filter->threads : host_threads());
    control_rows_init(&pass.rows, filter->isa);

    filter->recipe(&pass, &source, &result, filter->preset);
    if (!reserve(filter, pass.used, error))
        return FALSE;
    pass.memory = filter->memory;
    pass.used = 0;

    gulong handler = cancellable ? g_cancellable_connect(cancellable, G_CALLBACK(raise_flag), &stop, NULL) : 0;
    filter->recipe(&pass, &source, &result, filter->preset);
    g_cancellable_disconnect(cancellable, handler);
    if (stop)
        g_set_error_literal(error, G_IO_ERROR, G_IO_ERROR_CANCELLED, "The control filter was cancelled.");
    return !stop;
}
