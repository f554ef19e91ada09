/* The sound decoder against what diffusers made in F32, which a GPU must match as closely as a CPU. */
#include <math.h>

#include "codecs/oobleck/oobleck.h"
#include "formats.h"
#include "parity.h"
#include "runtime/devices.h"

#define SOUND FIXTURES "/sound"
#define WEIGHTS "diffusion_pytorch_model.safetensors"

typedef struct {
    char *folder;
    OobleckConfig config;
    FileCache files;
    Checkpoint *checkpoint;
    OobleckDecoder *decoder;
    Safetensors cases;
    const void *latents;
    int64_t tokens;
    GArray *sound;
    int parts;
    GCancellable *cancellable;
    gboolean cancels; /* at the first part */
} Case;

/* The name is "MODEL/TOKENS". */
static const void *case_tensor(const Case *c, const char *name, const char *tensor, gsize *size)
{
    g_autofree char *key = g_strconcat(name, "/", tensor, NULL);
    return safetensors_tensor(&c->cases, key, size);
}

static void set_up(Case *c, gconstpointer name)
{
    g_auto(GStrv) words = g_strsplit(name, "/", 2);
    g_autofree char *original = g_build_filename("..", "sound", words[0], NULL);
    gsize size;
    c->folder = copy_model(original);
    c->cases = safetensors_open(SOUND, "cases.safetensors");
    c->latents = case_tensor(c, name, "latents", &size);
    c->tokens = g_ascii_strtoll(words[1], NULL, 10);
    c->sound = g_array_new(FALSE, FALSE, sizeof(float));
    c->cancellable = g_cancellable_new();
    file_cache_init(&c->files);
}

static void unload(Case *c)
{
    g_clear_pointer(&c->decoder, oobleck_decoder_free);
    g_clear_pointer(&c->checkpoint, checkpoint_free);
}

static void tear_down(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    unload(c);
    file_cache_clear(&c->files);
    g_object_unref(c->cancellable);
    g_array_unref(c->sound);
    safetensors_close(&c->cases);
    g_free(c->folder);
}

static gboolean load(Case *c, GError **error)
{
    unload(c);
    return oobleck_config_read(&c->config, c->folder, error) &&
           (c->checkpoint = checkpoint_open(&c->files, c->folder, error)) &&
           (c->decoder = oobleck_decoder_new(&c->config, c->checkpoint, error));
}

static void collect(G_GNUC_UNUSED Exec *exec, int64_t first, int64_t count, const float *samples, void *data)
{
    Case *c = data;
    g_assert_cmpint(first * c->config.channels, ==, c->sound->len);
    g_array_append_vals(c->sound, samples, count * c->config.channels);
    c->parts++;
    if (c->cancels)
        g_cancellable_cancel(c->cancellable);
}

static void decode(Exec *exec, void *data)
{
    Case *c = data;
    exec_phase(exec, NVFP4_PHASE_DECODE, 1);
    oobleck_decode(exec, c->decoder, upload(exec, c->latents, SHAPE(c->tokens, c->config.latent_channels)), collect, c);
}

typedef enum { PLAN_ONLY, KEEP_WEIGHTS, KEEP_NOTHING } Mode;

/* Returns the planned size of the arena. */
static guint64 run(Case *c, Mode mode, GError **error)
{
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Request) request = small_request();
    nvfp4_request_set_threads(request, mode == KEEP_NOTHING ? 3 : 1);
    Run job = {device_open(context, request, NULL), request, decode, c};
    g_assert_nonnull(job.device);
    Plan plan;
    Usage measured;
    g_array_set_size(c->sound, 0);
    g_assert_true(run_plan(&job, mode == KEEP_NOTHING ? 0 : G_MAXUINT64, &plan, NULL, NULL));
    if (mode != PLAN_ONLY)
        run_execute(&job, &plan, &measured, c->cancellable, error);
    job.device->close(job.device);
    return plan.usage.arena[NVFP4_PHASE_DECODE];
}

static void test_parity(Case *c, gconstpointer name)
{
    g_autoptr(GError) error = NULL;
    if (load(c, &error))
        run(c, KEEP_WEIGHTS, &error);
    g_assert_no_error(error);
    gsize size;
    const void *want = case_tensor(c, name, "sound", &size);
    const float *got = &g_array_index(c->sound, float, 0);
    g_assert_cmpuint(c->sound->len, ==, size / sizeof(float));
    g_assert_cmpuint(c->sound->len, ==, c->tokens * c->config.hop * c->config.channels);

    double worst = 0; /* a bad seam is only a few samples long */
    for (guint i = 0; i < c->sound->len; i++)
        worst = fmax(worst, fabsf(got[i] - plain_value(want, ENCODING_F32, i)));
    g_test_message("relative error %.2g, worst sample %.2g", relative_error(got, want, c->sound->len), worst);
    g_assert_cmpfloat(relative_error(got, want, c->sound->len), <, 1e-4);
    g_assert_cmpfloat(worst, <, 1e-5);
}

static void test_threads_and_limits(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    g_assert_true(load(c, NULL));
    run(c, KEEP_WEIGHTS, NULL);
    g_assert_cmpint(c->parts, >, 1);
    g_autoptr(GArray) first = g_array_copy(c->sound);
    run(c, KEEP_NOTHING, NULL);
    g_assert_cmpmem(first->data, first->len * sizeof(float), c->sound->data, c->sound->len * sizeof(float));
}

static void test_flat_memory(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    g_assert_true(load(c, NULL));
    guint64 sizes[2];
    for (int i = 0; i < 2; i++) {
        c->tokens = i ? 400000 : 40000;
        sizes[i] = run(c, PLAN_ONLY, NULL) - c->tokens * c->config.latent_channels * sizeof(float);
    }
    g_assert_cmpuint(sizes[1], <, sizes[0] * 11 / 10);
}

static void test_cancel(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    g_autoptr(GError) error = NULL;
    g_assert_true(load(c, NULL));
    c->cancels = TRUE;
    run(c, KEEP_WEIGHTS, &error);
    g_assert_error(error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
    g_assert_cmpint(c->parts, ==, 1);
}

static void assert_bad_model(const GError *error, const char *pattern)
{
    g_assert_error(error, NVFP4_ERROR, NVFP4_ERROR_BAD_MODEL);
    assert_matches_glob(error->message, pattern);
}

/* Clamping must not turn the infinity into a loud click. */
static void test_damaged_weights(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    Safetensors weights = safetensors_open(c->folder, WEIGHTS);
    gsize size;
    memcpy(safetensors_tensor(&weights, "decoder.conv2.weight_g", &size), &(float){INFINITY}, sizeof(float));
    safetensors_save(&weights, c->folder, WEIGHTS);
    g_autoptr(GError) error = NULL;
    g_assert_true(load(c, NULL));
    run(c, KEEP_WEIGHTS, &error);
    assert_bad_model(error, "The sound decoder gave non-finite values*");
    g_assert_cmpint(c->parts, ==, 0);
}

static void test_config(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    g_assert_true(oobleck_config_read(&c->config, c->folder, NULL));
    g_assert_cmpint(c->config.rate, ==, 22050);

    write_in(c->folder, "config.json", "{}", -1); /* diffusers' defaults, which are the real sizes */
    const OobleckConfig real = {48000, 2, 1920, 64, 5, {8, 6, 5, 4, 2}, {5120, 2560, 1280, 640, 320, 320}};
    g_assert_true(oobleck_config_read(&c->config, c->folder, NULL));
    g_assert_cmpmem(&c->config, sizeof c->config, &real, sizeof real);
}

static void test_bad_configs(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    static const char *const edits[][3] = {
        {"_class_name", "\"AutoencoderOobleck\"", "*\"_class_name\" is*must be \"Cosmos3AVAEAudioTokenizer\"*"},
        {"dec_final_tanh", "true", "*\"dec_final_tanh\" is true, but it must be false*"},
        {"snake_logscale", "false", "*\"snake_logscale\" is false, but it must be true*"},
        {"latent_std", "[1, 2, 3]", "*\"latent_std\" is*must be null*"},
        {"sampling_rate", "0", "*\"sampling_rate\" is 0*"},
        {"hop_size", "7", "*\"hop_size\" is 7, but it must be 6, the product*"},
        {"dec_strides", "[1, 6]", "*\"dec_strides\" is*from 2 to 32*"},
        {"dec_strides", "[2, 3.5]", "*\"dec_strides\" is*whole numbers*"},
        {"dec_strides", "[2, 3, 2]", "*\"dec_c_mults\" is*as long as \"dec_strides\"*"},
        {"dec_strides", "[3, 2]", "Tensor decoder.block.0.conv_t1.weight_v*[6, 4, 6], but should have [6, 4, 4]*"},
        {"dec_out_channels", "2", "Tensor decoder.conv2.weight_v*[1, 2, 7], but should have [2, 2, 7]*"},
    };
    g_autoptr(GBytes) original = read_in(c->folder, "config.json");
    for (gsize i = 0; i < G_N_ELEMENTS(edits); i++) {
        g_autoptr(GError) error = NULL;
        edit_json(c->folder, "config.json", edits[i][0], edits[i][1]);
        g_assert_false(load(c, &error));
        assert_bad_model(error, edits[i][2]);
        write_in(c->folder, "config.json", g_bytes_get_data(original, NULL), (gssize)g_bytes_get_size(original));
    }
}

int main(int argc, char **argv)
{
    static const char *const names[] = {"stereo/1", "stereo/5", "mono/1", "mono/2", "mono/4099", "surround/7"};
    g_test_init(&argc, &argv, NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_strconcat("/parity/", names[i], NULL);
        g_test_add(path, Case, names[i], set_up, test_parity, tear_down);
    }
    g_test_add("/threads-and-limits", Case, "stereo/5", set_up, test_threads_and_limits, tear_down);
    g_test_add("/flat-memory", Case, "mono/1", set_up, test_flat_memory, tear_down);
    g_test_add("/cancel", Case, "stereo/5", set_up, test_cancel, tear_down);
    g_test_add("/damaged-weights", Case, "mono/2", set_up, test_damaged_weights, tear_down);
    g_test_add("/config/values", Case, "mono/1", set_up, test_config, tear_down);
    g_test_add("/config/bad", Case, "mono/1", set_up, test_bad_configs, tear_down);
    return g_test_run();
}
