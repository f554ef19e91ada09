/* MiniMax H3's autoencoders against what diffusers made in F32. Only the video decoder may do worse on a GPU. */
#include <math.h>

#include "checkpoint/json.h"
#include "codecs/h3_audio/h3_audio.h"
#include "codecs/h3_video/h3_video.h"
#include "formats.h"
#include "parity.h"
#include "runtime/devices.h"
#include "sampling/noise.h"
#include "tables.h"

static JsonObject *cases;

typedef struct {
    FileCache files;
    H3VideoVae *video;
    H3AudioVae *audio;
    int64_t sizes[4]; /* latent frames, rows, columns and pictures; or tokens and samples */
    GArray *result;
    int calls;
    guint8 *pixels;
    GCancellable *cancellable; /* which the first call cancels */
} Case;

static void set_up(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    file_cache_init(&c->files);
    c->result = g_array_new(FALSE, FALSE, sizeof(float));
}

static void unload(Case *c)
{
    g_clear_pointer(&c->video, h3_video_vae_free);
    g_clear_pointer(&c->audio, h3_audio_vae_free);
}

static void tear_down(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    unload(c);
    g_clear_object(&c->cancellable);
    g_free(c->pixels);
    g_array_unref(c->result);
    file_cache_clear(&c->files);
}

static gboolean open_path(Case *c, gboolean video, const char *path, GError **error)
{
    unload(c);
    if (video)
        c->video = h3_video_vae_open(&c->files, path, error);
    else
        c->audio = h3_audio_vae_open(&c->files, path, error);
    return c->video || c->audio;
}

/* ComfyUI's files lie beside other models' configs. */
static void load(Case *c, const char *model)
{
    g_autofree char *folder = expand_model(model, NULL, NULL), *file = g_build_filename(folder, WEIGHTS, NULL);
    gboolean single = g_str_has_suffix(model, "comfy") || g_str_has_suffix(model, "int8");
    if (single)
        write_in(folder, "config.json", "{\"_class_name\": \"AutoencoderKLWan\"}", -1);
    g_autoptr(GError) error = NULL;
    open_path(c, strstr(model, "video") != NULL, single ? file : folder, &error);
    g_assert_no_error(error);
}

static Tensor new_latents(Exec *exec, const Case *c)
{
    const int64_t *sizes = c->sizes;
    exec_phase(exec, NVFP4_PHASE_DECODE, 1);
    return c->video ? exec_tensor(exec, TYPE_F32, SHAPE(sizes[0], sizes[1], sizes[2], h3_video_vae_channels(c->video)))
                    : exec_tensor(exec, TYPE_F32, SHAPE(2, sizes[0], h3_audio_vae_channels(c->audio)));
}

static void count_call(Case *c)
{
    c->calls++;
    g_cancellable_cancel(c->cancellable);
}

static void take_picture(Exec *exec, int index, Tensor picture, void *data)
{
    Case *c = data;
    guint64 mark = exec_mark(exec);
    download(exec, picture, c->result);
    exec_release(exec, mark);
    if (exec->dry)
        return;
    g_assert_cmpint(index, ==, c->calls);
    count_call(c);
}

static void take_samples(G_GNUC_UNUSED Exec *exec, int64_t first, int64_t count, const float *samples, void *data)
{
    Case *c = data;
    g_assert_cmpint(2 * first, ==, c->result->len);
    g_array_append_vals(c->result, samples, 2 * count);
    count_call(c);
}

static void decode(Exec *exec, void *data)
{
    Case *c = data;
    Tensor latents = new_latents(exec, c);
    float *memory = exec_write(exec, latents);
    if (memory) {
        g_autofree float *values = draw("latents", tensor_count(latents), 0, -5);
        memcpy(memory, values, tensor_count(latents) * sizeof(float));
        exec_write_done(exec, latents);
    }
    if (c->video)
        h3_video_decode(exec, c->video, latents, (int)c->sizes[3], take_picture, c);
    else
        h3_audio_decode(exec, c->audio, latents, take_samples, c);
}

static const guint8 *give_pixels(G_GNUC_UNUSED Exec *exec, int index, void *data)
{
    Case *c = data;
    int64_t size = c->sizes[1] * c->sizes[2] * H3_SPACE_FACTOR * H3_SPACE_FACTOR * 3;
    g_assert_cmpint(index, ==, c->calls);
    g_assert_cmpint(index, <, c->sizes[3]);
    if (!c->pixels) {
        g_autofree float *values = draw("pixels", c->sizes[3] * size, 64, 1);
        c->pixels = g_malloc(c->sizes[3] * size);
        for (int64_t i = 0; i < c->sizes[3] * size; i++)
            c->pixels[i] = (guint8)values[i];
    }
    count_call(c);
    return c->pixels + index * size;
}

static void encode(Exec *exec, void *data)
{
    Case *c = data;
    Tensor latents = new_latents(exec, c);
    if (c->video) {
        Noise noise = noise_start(42);
        noise_fill_latents(exec, &noise, latents);
        noise_clear(&noise);
        h3_video_encode(exec, c->video, give_pixels, c, latents);
    } else {
        g_autofree float *samples = exec->dry ? NULL : draw("samples", 2 * c->sizes[1], 0, -6);
        h3_audio_encode(exec, c->audio, samples, c->sizes[1], latents);
    }
    download(exec, latents, c->result);
}

/* The name is "MODEL/DIRECTION/CASE". */
static Program load_case(Case *c, const char *name)
{
    g_auto(GStrv) words = g_strsplit(name, "/", 3);
    JsonArray *sizes = json_object_get_array_member(json_object_get_object_member(cases, name), "sizes");
    for (guint i = 0; i < json_array_get_length(sizes); i++)
        c->sizes[i] = json_array_get_int_element(sizes, i);
    load(c, words[0]);
    return g_str_equal(words[1], "decode") ? decode : encode;
}

static void test_parity(Case *c, gconstpointer name)
{
    JsonObject *settings = json_object_get_object_member(cases, name);
    Program program = load_case(c, name);
    run_on_device(program, c);
    g_assert_cmpint(c->result->len, ==, json_object_get_int_member(settings, "count"));

    Safetensors expected = safetensors_open(H3_CODECS, "expected.safetensors");
    gsize size, step = json_object_get_int_member(settings, "step");
    const void *want = safetensors_tensor(&expected, name, &size);
    float *got = &g_array_index(c->result, float, 0);
    double worst = 0, range = 1;
    for (gsize i = 0; i < size / sizeof(float); i++) {
        got[i] = got[i * step];
        range = fmax(range, fabsf(plain_value(want, ENCODING_F32, (int64_t)i)));
        worst = fmax(worst, fabsf(got[i] - plain_value(want, ENCODING_F32, (int64_t)i)));
    }
    double error = relative_error(got, want, size / sizeof(float));
    gboolean in_bf16 = json_object_has_member(settings, "bf16_error") && !on_cpu();
    g_test_message("relative error %.2g, worst value %.2g", error, worst);
    g_assert_cmpfloat(error, <, in_bf16 ? 2 * json_object_get_double_member(settings, "bf16_error") : 1e-4);
    if (c->audio) /* a bad seam is only a few samples long */
        g_assert_cmpfloat(worst, <, 1e-5 * range);
    safetensors_close(&expected);
}

typedef enum { PLAN_ONLY, KEEP_WEIGHTS, KEEP_NOTHING } Mode;

/* Returns the planned peak. */
static guint64 run(Case *c, Program program, Mode mode, GError **error)
{
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Request) request = small_request();
    nvfp4_request_set_threads(request, mode == KEEP_NOTHING ? 3 : 1);
    Run job = {device_open(context, request, NULL), request, program, c};
    g_assert_nonnull(job.device);
    Plan plan;
    Usage measured;
    c->calls = 0;
    g_array_set_size(c->result, 0);
    g_assert_true(run_plan(&job, mode == KEEP_WEIGHTS ? G_MAXUINT64 : 0, &plan, NULL, NULL));
    if (mode != PLAN_ONLY && run_execute(&job, &plan, &measured, c->cancellable, error))
        g_assert_cmpuint(usage_peak(&measured), ==, usage_peak(&plan.usage));
    job.device->close(job.device);
    return usage_peak(&plan.usage);
}

static void test_threads_and_limits(Case *c, gconstpointer name)
{
    Program program = load_case(c, name);
    run(c, program, KEEP_WEIGHTS, NULL);
    g_autoptr(GArray) first = g_array_copy(c->result);
    g_assert_cmpuint(first->len, >, 0);
    run(c, program, KEEP_NOTHING, NULL);
    g_assert_cmpmem(first->data, first->len * sizeof(float), c->result->data, c->result->len * sizeof(float));
}

static void test_cancel(Case *c, gconstpointer name)
{
    g_autoptr(GError) error = NULL;
    c->cancellable = g_cancellable_new();
    run(c, load_case(c, name), KEEP_WEIGHTS, &error);
    g_assert_error(error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
    g_assert_cmpint(c->calls, ==, 1);
}

/* 1344 x 768, or its sound, for 22 pictures and for 15 seconds. */
static void test_real_size(Case *c, gconstpointer model)
{
    load(c, model);
    if (!strstr(model, "comfy"))
        return;
    const int64_t video[][4] = {{7, 48, 84, 22}, {17, 48, 84, 56}}, audio[][4] = {{207, 165600}, {600, 480000}};
    for (int encodes = 0; encodes < 2; encodes++) {
        guint64 peaks[2];
        for (int i = 0; i < 2; i++) {
            memcpy(c->sizes, c->video ? video[i] : audio[i], sizeof c->sizes);
            peaks[i] = run(c, encodes ? encode : decode, PLAN_ONLY, NULL) >> 20;
        }
        g_test_message("%s in %d and %d MiB", encodes ? "encodes" : "decodes", (int)peaks[0], (int)peaks[1]);
        if (on_cpu()) /* a GPU's workspaces grow with the card */
            g_assert_cmpuint(peaks[1], <, c->video ? 2048 : 256);
        g_assert_cmpuint(peaks[1], <, peaks[0] * 3 / 2);
    }
}

static void assert_bad_model(Case *c, gboolean video, const char *path, const char *pattern)
{
    g_autoptr(GError) error = NULL;
    g_assert_false(open_path(c, video, path, &error));
    g_assert_error(error, NVFP4_ERROR, NVFP4_ERROR_BAD_MODEL);
    assert_matches_glob(error->message, pattern);
}

static void test_bad_tensors(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    static const char *const edits[][4] = {
        {"real-video-comfy", "transformer_blocks", "blocks", "* is the windowed Sol-H3-VAE*"},
        {"real-video-comfy", "^encoder.down.2.block.1.*", "", "* lacks encoder.down.2.block.1.*LightVAE*"},
        {"real-video-comfy", "^.*blocks.3\\d.*", "", "* is a reduced decoder, such as LightVAE's*"},
        {"real-video-comfy", "^encoder.*", "", "* is a reduced decoder*"},
        {"real-video-comfy", "^decoder.*", "", "* or only its encoder*"},
        {"real-video-comfy", "3072", "768", "* is a VAE for single images*"},
        {"real-video-comfy", "^latents_.*", "", "* has no latents_mean tensor, and no config.json*"},
        {"real-video-comfy", "latents_std F16 128", "latents_std F16 0", "Tensor latents_std *should have values*"},
        {"real-video-comfy", "^.*\\.7.ff.w2.bias.*", "", "Tensor decoder.transformer_blocks.7.ff.w2.bias is missing*"},
        {"real-video-comfy", "mask_token", "extra", "Tensor decoder.extra *has no place*"},
        {"real-audio-comfy", "^dec_in.*", "", "* is not MiniMax H3's audio VAE*"},
        {"real-audio-comfy", "1024 512 9", "1024 512 8", "Tensor decoder.ups.0.0.weight *[1024, 512, 8]*"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(edits); i++) {
        g_autofree char *folder = expand_model(edits[i][0], edits[i][1], edits[i][2]);
        assert_bad_model(c, strstr(edits[i][0], "video") != NULL, folder, edits[i][3]);
    }
    g_autofree char *audio = expand_model("real-audio-comfy", NULL, NULL);
    assert_bad_model(c, TRUE, audio, "* is the audio VAE, which belongs in audio-vae*");
}

static void test_bad_configs(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    static const char *const edits[][5] = {
        {"video-diffusers", "config.json", "clip_length", "9", "*\"clip_length\" is 9*"},
        {"video-diffusers", "config.json", "latents_std", "[1, 1]", "*\"latents_std\"*a list of 5 numbers*"},
        {"video-diffusers", "config.json", "spatial_downsample_factors", "[2, 2, 2]", "*whose product is 16*"},
        {"video-diffusers", "config.json", "norm_num_groups", "4", "Tensor encoder.down_blocks.1.*"},
        {"video-diffusers", "config.json", "decoder_attention_head_dim", "24", "Tensor decoder.*[48, 5]*"},
        {"video-diffusers", "config.json", "decoder_rope_dim_ratio", "0.5", "*a multiple of 6*"},
        {"video-official", "config.json", "vae_tile_overlap_min", "64", "*\"vae_tile_overlap_min\" is 64*"},
        {"video-official", "source/config.json", "causal_decoder", "true", "*\"causal_decoder\" is true*"},
        {"audio-diffusers", "config.json", "decoder_rates", "[5, 5, 8]", "*whose product is 800*"},
        {"audio-diffusers", "config.json", "resblock_dilation_sizes", "[[1], []]", "*up to 4 lists*"},
        {"audio-diffusers", "config.json", "num_attention_heads", "3", "Tensor encoder.block.7.*"},
        {"audio-official", "config.json", "sample_rate", "16000", "*\"sample_rate\" is 16000*"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(edits); i++) {
        g_autofree char *folder = expand_model(edits[i][0], NULL, NULL);
        edit_json(folder, edits[i][1], edits[i][2], edits[i][3]);
        assert_bad_model(c, strstr(edits[i][0], "video") != NULL, folder, edits[i][4]);
    }
}

static void test_official_file(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    g_autofree char *folder = expand_model("video-official", NULL, NULL);
    g_autofree char *file = g_build_filename(folder, "source", WEIGHTS, NULL);
    g_assert_true(open_path(c, TRUE, file, NULL));
}

static void add_test(const char *group, const char *name, void (*test)(Case *, gconstpointer))
{
    g_autofree char *path = g_strconcat("/", group, "/", name, NULL);
    g_test_add(path, Case, name, set_up, test, tear_down);
}

int main(int argc, char **argv)
{
    static const char *const quick[] = {"video-diffusers/decode/chunks", "video-diffusers/encode/image",
                                        "audio-diffusers/decode/token"};
    static const char *const real[] = {"real-video-diffusers", "real-video-official",  "real-video-comfy",
                                       "real-video-int8",      "real-audio-diffusers", "real-audio-official",
                                       "real-audio-comfy"};
    g_test_init(&argc, &argv, NULL);
    g_autoptr(JsonObject) owned = cases = read_json_object(H3_CODECS "/cases.json", NULL);
    g_autoptr(GList) names = json_object_get_members(owned);
    for (const GList *name = names; name; name = name->next)
        if (!test_sanitized() ||
            !g_regex_match_simple("diffusers/...ode/tiles|official/.*/(tiles|pieces)|encode/pieces", name->data, 0, 0))
            add_test("parity", name->data, test_parity);
    for (gsize i = 0; i < G_N_ELEMENTS(quick); i++) {
        add_test("threads-and-limits", quick[i], test_threads_and_limits);
        add_test("cancel", quick[i], test_cancel);
    }
    for (gsize i = 0; i < G_N_ELEMENTS(real); i++)
        add_test("sparse", real[i], test_real_size);
    add_test("files", "official", test_official_file);
    add_test("files", "bad-tensors", test_bad_tensors);
    add_test("files", "bad-configs", test_bad_configs);
    return g_test_run();
}
