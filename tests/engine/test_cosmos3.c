/* Each stage of Cosmos3, and the whole, against what diffusers made in F32. */
#include "codecs/wan/wan.h"
#include "models/cosmos3/prompt.h"
#include "models/cosmos3/transformer.h"
#include "parity.h"
#include "sampling/noise.h"
#include "sources.h"

static JsonObject *cases;

typedef struct {
    JsonObject *settings;
    Safetensors waypoints;
    char *folder;
    Cosmos3Config config;
    WanConfig vae;
    VideoShape video;
    FileCache files;
    Checkpoint *checkpoint;
    Cosmos3Transformer *transformer;
    WanDecoder *decoder;
    GArray *result;
} Case;

static int number(const Case *c, const char *key)
{
    return (int)json_object_get_int_member(c->settings, key);
}

static const char *text(const Case *c, const char *key)
{
    return json_object_get_string_member(c->settings, key);
}

static const void *waypoint(const Case *c, const char *name)
{
    gsize size;
    return safetensors_tensor(&c->waypoints, name, &size);
}

static char *subfolder(const Case *c, const char *name)
{
    g_autofree char *nested = g_build_filename(c->folder, name, name, NULL);
    return g_file_test(nested, G_FILE_TEST_IS_DIR) ? g_steal_pointer(&nested) : g_path_get_dirname(nested);
}

static void set_up(Case *c, gconstpointer name)
{
    g_autofree char *file = g_strconcat(name, ".safetensors", NULL);
    c->settings = json_object_get_object_member(cases, name);
    c->waypoints = safetensors_open(COSMOS3 "/cases", file);
    c->folder = g_build_filename(COSMOS3, text(c, "model"), NULL);
    g_autofree char *transformer = subfolder(c, "transformer"), *vae = subfolder(c, "vae");
    g_assert_true(cosmos3_config_read(&c->config, transformer, NULL));
    g_assert_true(wan_config_read(&c->vae, vae, NULL));
    c->video = (VideoShape){wan_latent_frames(&c->vae, number(c, "frames")), number(c, "height") / c->vae.space_factor,
                            number(c, "width") / c->vae.space_factor, c->vae.time_factor, number(c, "fps")};
    file_cache_init(&c->files);
    c->result = g_array_new(FALSE, FALSE, sizeof(float));
}

static void tear_down(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    g_array_unref(c->result);
    g_clear_pointer(&c->decoder, wan_decoder_free);
    g_clear_pointer(&c->transformer, cosmos3_transformer_free);
    g_clear_pointer(&c->checkpoint, checkpoint_free);
    file_cache_clear(&c->files);
    g_free(c->folder);
    safetensors_close(&c->waypoints);
}

/* A GPU may be off by twice what upstream itself loses in BF16. */
static void assert_matches(const Case *c, const char *name, const char *bf16_key)
{
    gsize size;
    const void *want = safetensors_tensor(&c->waypoints, name, &size);
    g_assert_cmpuint(c->result->len, ==, size / sizeof(float));
    double error = relative_error((float *)c->result->data, want, c->result->len);
    g_test_message("relative error %.2g", error);
    g_assert_cmpfloat(error, <, on_cpu() ? 1e-4 : 2 * json_object_get_double_member(c->settings, bf16_key));
}

static void test_prompt(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    g_autofree char *folder = subfolder(c, "text_tokenizer");
    g_autoptr(Tokenizer) tokenizer = tokenizer_load(folder, NULL, NULL);
    const char *options = text(c, "options");
    PromptStyle style = {number(c, "width"),
                         number(c, "height"),
                         number(c, "frames"),
                         c->video.fps,
                         c->config.is_edge,
                         .system_prompt = strstr(options, "system-prompt") ? !!strstr(options, "system-prompt=true")
                                                                           : !c->config.is_edge,
                         .clip_sentences = !strstr(options, "clip-sentences=false")};
    for (int negative = 0; negative <= json_object_has_member(c->waypoints.header, "negative_ids"); negative++) {
        g_autoptr(GArray) ids = cosmos3_tokenize(tokenizer, c->config.vocabulary, &style,
                                                 text(c, negative ? "negative_prompt" : "prompt"), negative, NULL);
        gsize size;
        const void *want = safetensors_tensor(&c->waypoints, negative ? "negative_ids" : "ids", &size);
        g_assert_cmpmem(ids->data, ids->len * sizeof(gint32), want, size);
    }
}

static Tensor upload_latents(Exec *exec, const Case *c, const char *name)
{
    return upload(exec, waypoint(c, name),
                  SHAPE(c->video.frames, c->video.height, c->video.width, c->config.latent_channels));
}

static Tensor predict(Exec *exec, Case *c, Tensor latents)
{
    gsize size;
    const void *ids = safetensors_tensor(&c->waypoints, "ids", &size);
    Prompt prompt = {.ids = g_array_append_vals(g_array_new(FALSE, FALSE, 4), ids, size / 4)};
    Sequence sequence = {c->video, .latents = latents};
    Branch branch = {.prompt = &prompt};
    cosmos3_encode_text(exec, c->transformer, &prompt, 1);
    cosmos3_place_tokens(exec, &c->config, &sequence, &prompt);
    cosmos3_begin_branch(exec, &sequence, &branch);
    Tensor time = cosmos3_embed_timesteps(exec, c->transformer, waypoint(c, "timestep"), 1);
    cosmos3_predict(exec, c->transformer, &(Steps){0}, &sequence, time, &branch, 1);
    g_array_unref(prompt.ids);
    return branch.velocity;
}

static void first_pass(Exec *exec, void *data)
{
    Case *c = data;
    download(exec, predict(exec, c, upload_latents(exec, c, "noise")), c->result);
}

static void sampled_pass(Exec *exec, void *data)
{
    Case *c = data;
    Tensor latents = exec_tensor(exec, TYPE_F32, SHAPE(c->video.frames, c->video.height, c->video.width, 48));
    Noise noise = noise_start(0);
    noise_fill_latents(exec, &noise, latents);
    noise_clear(&noise);
    download(exec, tensor_every(tensor_every(predict(exec, c, latents), 1, 1, 7, 9), 2, 1, 7, 9), c->result);
}

static void check_transformer(Case *c, Program pass)
{
    g_autofree char *folder = subfolder(c, "transformer");
    c->checkpoint = checkpoint_open(&c->files, folder, NULL);
    c->transformer = cosmos3_transformer_new(&c->config, c->checkpoint, &(LayoutOverrides){0}, NULL, 0, NULL);
    run_on_device(pass, c);
    assert_matches(c, "velocity", "bf16_velocity_error");
}

static void test_transformer(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    check_transformer(c, first_pass);
}

static void test_many_tokens(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    safetensors_close(&c->waypoints);
    c->waypoints = safetensors_open(COSMOS3 "/cases", "many-tokens.safetensors");
    c->video.frames = 5;
    c->video.height = c->video.width = 58;
    check_transformer(c, sampled_pass);
}

static void keep_picture(Exec *exec, G_GNUC_UNUSED int index, Tensor picture, void *pictures)
{
    download(exec, picture, pictures);
}

static void decode(Exec *exec, void *data)
{
    Case *c = data;
    Tensor latents = upload_latents(exec, c, "latents");
    wan_decode(exec, c->decoder, latents, number(c, "frames"), keep_picture, c->result);
}

static void test_vae(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    g_autofree char *folder = subfolder(c, "vae");
    c->checkpoint = checkpoint_open(&c->files, folder, NULL);
    c->decoder = wan_decoder_new(&c->vae, c->checkpoint, NULL);
    GArray *pictures = c->result;
    run_on_device(decode, c);
    for (guint i = 0; i < pictures->len; i++)
        g_array_index(pictures, float, i) = CLAMP(g_array_index(pictures, float, i), -1, 1);
    assert_matches(c, "pictures", "bf16_pictures_error");
}

static double worst_frame_db(const Case *c, Nvfp4Precision precision)
{
    g_autoptr(Nvfp4Request) request = small_request();
    nvfp4_request_set_prompt(request, text(c, "prompt"));
    nvfp4_request_set_negative_prompt(request, text(c, "negative_prompt"));
    nvfp4_request_set_seed(request, number(c, "seed"));
    nvfp4_request_set_size(request, number(c, "width"), number(c, "height"));
    nvfp4_request_set_rate(request, number(c, "fps"), 1);
    nvfp4_request_set_frames(request, number(c, "frames"));
    nvfp4_request_set_steps(request, number(c, "steps"));
    nvfp4_request_set_guidance(request, json_object_get_double_member(c->settings, "guidance"));
    nvfp4_request_set_shift(request, json_object_get_double_member(c->settings, "shift"));
    nvfp4_request_set_schedule(request, g_str_equal(text(c, "schedule"), "native") ? NVFP4_SCHEDULE_NATIVE
                                                                                   : NVFP4_SCHEDULE_AUTO);
    nvfp4_request_set_options(request, text(c, "options"));
    nvfp4_request_set_precision(request, precision);
    g_autoptr(GBytes) frames = generate_ok(c->folder, request);

    gsize size;
    const guint8 *want = safetensors_tensor(&c->waypoints, "frames", &size), *got = g_bytes_get_data(frames, NULL);
    g_assert_cmpuint(g_bytes_get_size(frames), ==, size);
    return worst_db(got, want, size, size / number(c, "frames"));
}

static void test_pipeline(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    double bf16_db = json_object_get_double_member(c->settings, "bf16_frames_db");
    g_assert_cmpfloat(worst_frame_db(c, NVFP4_PRECISION_EXACT), >=, on_cpu() ? 50 : bf16_db - 6);
    if (on_cpu())
        g_assert_cmpfloat(worst_frame_db(c, NVFP4_PRECISION_AUTO), >=, MIN(32, bf16_db - 12));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(Case *c, gconstpointer name);
    } stages[] = {
        {"prompt", test_prompt}, {"transformer", test_transformer}, {"vae", test_vae}, {"pipeline", test_pipeline}};
    g_test_init(&argc, &argv, NULL);
    cases = read_json_object(COSMOS3 "/cases.json", NULL);
    g_autoptr(GList) names = json_object_get_members(cases);
    for (GList *name = names; name; name = name->next)
        for (gsize i = 0; i < G_N_ELEMENTS(stages); i++) {
            g_autofree char *path = g_strdup_printf("/%s/%s", (char *)name->data, stages[i].name);
            if (!test_sanitized() || !strstr(path, "long-prompt"))
                g_test_add(path, Case, name->data, set_up, stages[i].run, tear_down);
        }
    if (!test_sanitized())
        g_test_add("/many-tokens/transformer", Case, "nano-video", set_up, test_many_tokens, tear_down);
    int status = g_test_run();
    json_object_unref(cases);
    return status;
}
