/* Times a guided step of Cosmos3-Nano at its real size, with random weights, on $NVFP4_TEST_DEVICE; and what
 * previews add to a step of the demo, whose steps are the cheapest. */
#include <fcntl.h>
#include <unistd.h>

#include "checkpoint/checkpoint.h"
#include "formats.h"
#include "real_size.h"

enum { STEPS = 3, POOL_BYTES = 4 * 1000003 /* random values, repeated to fill a tensor */ };

/* Zeros would draw less power than real weights, and so run faster. */
static void fill_pool(guint8 *pool, gsize size, const StoredTensor *tensor)
{
    gboolean is_factor = strstr(tensor->name, "norm") || strstr(tensor->name, "pre_quant_scale");
    guint32 bits = 1;
    for (gsize i = 0; i < size; i++) {
        bits = bits * 1664525 + 1013904223;
        if (g_str_equal(tensor->dtype, "BF16") && i % 2 == 0)
            ((guint16 *)pool)[i / 2] = bf16_from_float((is_factor ? 1.0f : 0.0f) + (float)(gint32)bits * 0x1p-37f);
        else if (g_str_equal(tensor->dtype, "F32") && i % 4 == 0)
            ((float *)pool)[i / 4] = 2e-5f;
        else if (g_str_equal(tensor->dtype, "F8_E4M3"))
            pool[i] = 0x68 + (bits >> 28);
        else if (g_str_equal(tensor->dtype, "U8"))
            pool[i] = bits >> 24;
    }
}

static void fill_weights(const char *model, const char *component)
{
    g_autofree char *path = g_build_filename(model, component, "diffusion_pytorch_model.safetensors", NULL);
    g_autofree guint8 *pool = g_malloc(POOL_BYTES);
    FileCache cache;
    file_cache_init(&cache);
    TensorFile *file = file_cache_open(&cache, path, NULL);
    int descriptor = open(path, O_WRONLY);
    for (guint i = 0; i < file->tensors->len; i++) {
        const StoredTensor *tensor = &g_array_index(file->tensors, StoredTensor, i);
        fill_pool(pool, MIN(tensor->size, POOL_BYTES), tensor);
        for (guint64 first = 0; first < tensor->size; first += POOL_BYTES) {
            gsize size = MIN(POOL_BYTES, tensor->size - first);
            gssize written = pwrite(descriptor, pool, size, (off_t)(tensor->offset + first));
            g_assert_cmpint(written, ==, size);
        }
    }
    close(descriptor);
    file_cache_close(&cache, file);
    file_cache_clear(&cache);
}

typedef struct {
    gint64 step_ended[STEPS + 1], finished;
} Times;

static void note_time(Nvfp4Phase phase, gint64 done, G_GNUC_UNUSED gint64 total, G_GNUC_UNUSED double eta,
                      gpointer data)
{
    Times *times = data;
    *(phase == NVFP4_PHASE_DENOISE ? &times->step_ended[done] : &times->finished) = g_get_monotonic_time();
}

static int width = 832, height = 480, frames = 189;

static void time_step(void)
{
    g_autoptr(Nvfp4Request) request = small_request();
    g_autoptr(GByteArray) pixels = g_byte_array_new();
    g_autofree char *folder = write_real_size(request, &real_nano);
    fill_weights(folder, "transformer");
    fill_weights(folder, "vae");
    Times times = {0};
    nvfp4_request_set_prompt(request, "a corgi astronaut");
    nvfp4_request_set_negative_prompt(request, NULL);
    nvfp4_request_set_size(request, width, height);
    nvfp4_request_set_frames(request, frames);
    nvfp4_request_set_steps(request, STEPS);
    nvfp4_request_set_progress_func(request, note_time, &times);
    collect_frames(request, pixels);

    g_autoptr(GError) error = NULL;
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(context, folder);
    g_autoptr(Nvfp4Job) job = nvfp4_job_new(model, request, NULL, &error);
    if (job)
        nvfp4_job_generate(job, NULL, &error);
    g_assert_no_error(error);
    /* The first step also loads the weights and checks each shape. */
    g_print("\n  time   step/nano/%dx%dx%d %.3f ms, peak %.2f GB\n", width, height, frames,
            (double)(times.step_ended[STEPS] - times.step_ended[1]) / (STEPS - 1) / 1e3,
            (double)nvfp4_job_get_measured_memory(job, NVFP4_PHASE_DENOISE) / 1e9);
    g_print("  time   decode/nano/%dx%dx%d %.3f ms, peak %.2f GB\n", width, height, frames,
            (double)(times.finished - times.step_ended[STEPS]) / 1e3,
            (double)nvfp4_job_get_measured_memory(job, NVFP4_PHASE_DECODE) / 1e9);
}

typedef struct {
    gint64 last, fastest;
} Fastest;

static void note_step(Nvfp4Phase phase, gint64 done, G_GNUC_UNUSED gint64 total, G_GNUC_UNUSED double eta,
                      gpointer data)
{
    Fastest *step = data;
    gint64 now = g_get_monotonic_time();
    if (phase == NVFP4_PHASE_DENOISE && done > 1)
        step->fastest = MIN(step->fastest, now - step->last);
    step->last = now;
}

static void ignore_preview(G_GNUC_UNUSED const Nvfp4Preview *preview, G_GNUC_UNUSED gpointer data)
{
}

static gboolean stop(G_GNUC_UNUSED Nvfp4Frame *frame, G_GNUC_UNUSED gpointer data)
{
    return FALSE;
}

static gint64 fastest_step(Nvfp4Model *model, Nvfp4PreviewFunc preview)
{
    Fastest step = {0, G_MAXINT64};
    g_autoptr(Nvfp4Request) request = nvfp4_request_new();
    nvfp4_request_set_device(request, test_device());
    nvfp4_request_set_progress_func(request, note_step, &step);
    nvfp4_request_set_preview_func(request, preview, NULL);
    nvfp4_request_set_output(request, NVFP4_FORMAT_RGB, stop, stop, NULL);
    g_autoptr(Nvfp4Job) job = nvfp4_job_new(model, request, NULL, NULL);
    g_assert_nonnull(job);
    nvfp4_job_generate(job, NULL, NULL);
    return step.fastest;
}

static int compare_ratios(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void time_previews(void)
{
    enum { PAIRS = 21 };
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(context, FIXTURES "/../../engine/demo/model");
    if (!nvfp4_model_describe(model, NULL, NULL)) {
        g_test_skip("the demo is not in its source folder");
        return;
    }
    double ratios[PAIRS];
    for (int i = 0; i < PAIRS; i++) {
        gint64 without = fastest_step(model, NULL);
        ratios[i] = (double)fastest_step(model, ignore_preview) / (double)without;
    }
    qsort(ratios, PAIRS, sizeof *ratios, compare_ratios);
    g_print("\n  previews add %.1f%% to a step of the demo (the median of %d pairs)\n", 100 * (ratios[PAIRS / 2] - 1),
            PAIRS);
}

/* Usage: step [-p /step | -p /previews] [WIDTH HEIGHT FRAMES] */
int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    int *sizes[] = {&width, &height, &frames};
    for (int i = 1; i < MIN(argc, 4); i++)
        *sizes[i - 1] = (int)g_ascii_strtoll(argv[i], NULL, 10);
    g_test_add_func("/step", time_step);
    g_test_add_func("/previews", time_previews);
    return g_test_run();
}
