/* decode-sound FOLDER THREADS LATENTS SOUND: our side of compare.py. Both files are raw F32. Prints the seconds that
 * the decoder took, and its planned peak in bytes. */
#include <stdio.h>

#include "codecs/oobleck/oobleck.h"
#include "parity.h"
#include "runtime/devices.h"

typedef struct {
    OobleckConfig config;
    OobleckDecoder *decoder;
    char *latents;
    gsize size;
    GByteArray *sound;
} Work;

static void collect(G_GNUC_UNUSED Exec *exec, G_GNUC_UNUSED int64_t first, int64_t count, const float *samples,
                    void *data)
{
    Work *work = data;
    g_byte_array_append(work->sound, (const guint8 *)samples, count * work->config.channels * sizeof(float));
}

static void decode(Exec *exec, void *data)
{
    Work *work = data;
    int64_t width = work->config.latent_channels, tokens = (int64_t)(work->size / sizeof(float)) / width;
    oobleck_decode(exec, work->decoder, upload(exec, work->latents, SHAPE(tokens, width)), collect, work);
}

int main(int argc, char **argv)
{
    g_assert_cmpint(argc, ==, 5);
    g_autoptr(GError) error = NULL;
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Request) request = small_request();
    nvfp4_request_set_threads(request, (guint)g_ascii_strtoull(argv[2], NULL, 10));
    Work work = {.sound = g_byte_array_new()};
    Run run = {.request = request, .program = decode, .data = &work};
    Checkpoint *checkpoint = NULL;
    Plan plan;
    gboolean ready = g_file_get_contents(argv[3], &work.latents, &work.size, &error) &&
                     oobleck_config_read(&work.config, argv[1], &error) &&
                     (checkpoint = checkpoint_open(&context->files, argv[1], &error)) &&
                     (work.decoder = oobleck_decoder_new(&work.config, checkpoint, &error)) &&
                     (run.device = device_open(context, request, &error)) &&
                     run_plan(&run, G_MAXUINT64, &plan, NULL, &error);
    if (!ready)
        g_error("%s", error->message);

    Usage measured;
    gint64 start = g_get_monotonic_time();
    run_execute(&run, &plan, &measured, NULL, &error);
    g_assert_no_error(error);
    printf("%g %" G_GUINT64_FORMAT "\n", (double)(g_get_monotonic_time() - start) / G_USEC_PER_SEC,
           usage_peak(&plan.usage));
    g_assert_true(g_file_set_contents(argv[4], (const char *)work.sound->data, work.sound->len, NULL));

    run.device->close(run.device);
    oobleck_decoder_free(work.decoder);
    checkpoint_free(checkpoint);
    g_byte_array_unref(work.sound);
    g_free(work.latents);
    return 0;
}
