/* Cosmos-Predict2.5 against diffusers, and against NVIDIA's own code, both in F32. */
#include "api/settings.h"
#include "models.h"
#include "models/cosmos25/actions.h"
#include "models/cosmos25/stages.h"
#include "parity.h"

static JsonObject *cases;

typedef struct {
    JsonObject *settings;
    Safetensors expected, parts;
    Nvfp4Model *model;
    Nvfp4Request *request;
    Source *init;
    Cosmos25Clip *clip;
    GArray *results[2];
} Case;

static int number(const Case *c, const char *key)
{
    return (int)json_object_get_int_member(c->settings, key);
}

static const char *text(const Case *c, const char *key)
{
    return json_object_get_string_member_with_default(c->settings, key, "");
}

static const void *part(const Case *c, const char *name)
{
    gsize size;
    return safetensors_tensor(&c->parts, name, &size);
}

static void set_up(Case *c, gconstpointer name)
{
    g_autofree char *file = g_strconcat(name, ".safetensors", NULL);
    c->settings = json_object_get_object_member(json_object_get_object_member(cases, "clips"), name);
    c->expected = safetensors_open(COSMOS25 "/cases", file);
    c->parts = safetensors_open(COSMOS25, "parts.safetensors");
    /* The models of actions are known by their tensors. */
    gboolean arm = g_str_equal(text(c, "variant"), "action"), humanoid = g_str_equal(text(c, "variant"), "action-gr1");
    c->model = cosmos25_model(arm                   ? COSMOS25 "/action.pt"
                              : humanoid            ? COSMOS25 "/action-gr1.pt"
                              : *text(c, "variant") ? COSMOS25 "/base.pt"
                                                    : COSMOS25 "/predict");
    nvfp4_model_ref(c->model); /* the clip needs it until the fixture is torn down */
    c->request = cosmos25_request(arm        ? "actions=" COSMOS25 "/arm.json"
                                  : humanoid ? "actions=" COSMOS25 "/action-gr1.json"
                                             : text(c, "options"));
    nvfp4_request_set_prompt(c->request, text(c, "prompt"));
    nvfp4_request_set_negative_prompt(c->request, text(c, "negative_prompt"));
    nvfp4_request_set_seed(c->request, number(c, "seed"));
    nvfp4_request_set_size(c->request, number(c, "width"), number(c, "height"));
    nvfp4_request_set_frames(c->request, arm || humanoid ? 0 : number(c, "frames"));
    nvfp4_request_set_steps(c->request, number(c, "steps"));
    nvfp4_request_set_guidance(c->request, number(c, "guidance"));
    nvfp4_request_set_precision(c->request, NVFP4_PRECISION_EXACT);
    c->init = g_new(Source, 1);
    *c->init = (Source){number(c, "init"), 40, 24, .pixels = part(c, "init")};
    if (c->init->count)
        add_source(c->request, NVFP4_ROLE_INIT, c->init);
    for (gsize i = 0; i < G_N_ELEMENTS(c->results); i++)
        c->results[i] = g_array_new(FALSE, FALSE, sizeof(float));
}

static void tear_down(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    for (gsize i = 0; i < G_N_ELEMENTS(c->results); i++)
        g_array_unref(c->results[i]);
    g_clear_pointer(&c->clip, cosmos25_clip_free);
    nvfp4_model_unref(c->model);
    g_free(c->init);
    nvfp4_request_free(c->request);
    safetensors_close(&c->parts);
    safetensors_close(&c->expected);
}

/* A CPU is held to a tenth of the usual error, which would hide the rounding of RoPE's exponents. A GPU may be
 * off by twice what upstream itself loses in BF16. */
static void assert_matches(const GArray *got, const Safetensors *file, JsonObject *errors, const char *name)
{
    gsize size;
    const void *want = safetensors_tensor(file, name, &size);
    g_autofree char *key = g_strdup_printf("bf16_%s_error", name);
    g_assert_cmpuint(got->len, ==, size / sizeof(float));
    double error = relative_error((float *)got->data, want, got->len);
    g_test_message("%s: relative error %.2g", name, error);
    g_assert_cmpfloat(error, <, on_cpu() ? 1e-5 : 2 * json_object_get_double_member(errors, key));
}

static void assert_part_matches(const Case *c, int result, const char *name)
{
    assert_matches(c->results[result], &c->parts, json_object_get_object_member(cases, "parts"), name);
}

static void prepare_clip(Case *c)
{
    g_autoptr(GError) error = NULL;
    if (nvfp4_model_describe(c->model, NULL, &error) && settings_resolve(c->request, c->model, &error) &&
        model_load(c->model, &c->request->layout, NULL, &error))
        c->clip = cosmos25_clip_new(c->model->state, c->request, NULL, &error);
    g_assert_no_error(error);
}

static void test_frames(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    const Result *result = run_model(c->model, c->request, FALSE);
    g_assert_no_error(result->error);
    gsize size;
    const guint8 *want = safetensors_tensor(&c->expected, "frames", &size);
    g_assert_cmpuint(result->frames->len, ==, size);
    /* At the usual 50 dB, a wrong time for the given frames would pass. */
    double least = on_cpu() ? 65 : json_object_get_double_member(c->settings, "bf16_frames_db") - 6;
    g_assert_cmpfloat(worst_db(result->frames->data, want, size, size / number(c, "frames")), >=, least);
    assert_as_planned(result);
    assert_matches_glob(result->warnings->str, strlen(text(c, "prompt")) > 1000 ? "*The prompt is * too long*" : "");
}

static void run_stages(Exec *exec, void *data)
{
    enum { SAMPLED_EVERY = 37 };
    Case *c = data;
    Cosmos25Clip *clip = c->clip;
    Tensor features = cosmos25_encode_prompts(exec, clip);
    download(exec,
             tensor_every(tensor_at(features, 0), 0, 0, SAMPLED_EVERY, divide_up(COSMOS25_TEXT_TOKENS, SAMPLED_EVERY)),
             c->results[0]);

    Cosmos25Contexts contexts = {
        .texts = exec_activations(exec, SHAPE(clip->prompt_count, COSMOS25_TEXT_TOKENS, clip->config.text_width))};
    cosmos25_stem_embed_texts(exec, &clip->transformer->stem, features, contexts.texts);
    cosmos25_transformer_begin(exec, clip->transformer, clip->prompt_count, 0);
    cosmos25_transformer_remember(exec, clip->transformer, &contexts);
    Tensor latents = cosmos25_new_latents(exec, clip, number(c, "frames"), 1);
    Cosmos25Pass pass = cosmos25_pass_begin(exec, &clip->config, latents, 1, 0);
    Noise noise = cosmos25_noise_start(clip, clip->request->seed);
    noise_fill_latents(exec, &noise, latents);
    noise_clear(&noise);
    cosmos25_denoise(exec, clip, &(Cosmos25Denoising){.pass = &pass, .latents = latents});
    download(exec, latents, c->results[1]);
}

/* Frames are too coarse to show an epsilon, the rounding of a time, or UniPC's corrector. The last latents do. */
static void test_stages(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    prepare_clip(c);
    run_on_device(run_stages, c);
    assert_matches(c->results[0], &c->expected, c->settings, "features");
    assert_matches(c->results[1], &c->expected, c->settings, "latents");
}

/* Rows in chunks that start within frames, as at real sizes. */
static void run_in_small_chunks(Exec *exec, void *data)
{
    int64_t usual = exec->device->chunk_rows;
    exec->device->chunk_rows = 5;
    run_stages(exec, data);
    exec->device->chunk_rows = usual;
}

static void test_chunks(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    prepare_clip(c);
    run_on_device(run_in_small_chunks, c);
    assert_matches(c->results[1], &c->expected, c->settings, "latents");
}

static void keep_picture(Exec *exec, G_GNUC_UNUSED int index, Tensor picture, void *pictures)
{
    download(exec, picture, pictures);
}

static void run_vae(Exec *exec, void *data)
{
    enum { PICTURES = 5, HEIGHT = 24, WIDTH = 40, SIZE = HEIGHT * WIDTH * 3 };
    Case *c = data;
    Tensor draws = upload(exec, part(c, "draws"), SHAPE(2, HEIGHT / 8, WIDTH / 8, 16));
    Tensor latents = exec_tensor(exec, TYPE_F32, draws.rank, draws.shape);
    wan_encoder_begin(exec, c->clip->encoder, HEIGHT, WIDTH, latents);
    if (c->clip->config.dialect == DIALECT_DIFFUSERS)
        wan_encoder_sample(c->clip->encoder, draws);
    for (int i = 0; i < PICTURES; i++) {
        float values[SIZE];
        pictures_to_values(values, c->init->pixels + i * SIZE, SIZE);
        wan_encoder_push(exec, c->clip->encoder, upload(exec, values, SHAPE(HEIGHT, WIDTH, 3)));
    }
    wan_encoder_finish(exec, c->clip->encoder);
    download(exec, latents, c->results[0]);

    wan_decode(exec, c->clip->decoder, draws, PICTURES, keep_picture, c->results[1]);
}

static void test_original_vae(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    prepare_clip(c);
    run_on_device(run_vae, c);
    assert_part_matches(c, 0, "encoded");
    assert_part_matches(c, 1, "decoded");
}

static void test_posterior(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    prepare_clip(c);
    run_on_device(run_vae, c);
    assert_part_matches(c, 0, "sampled");
}

static void assert_floats(const Case *c, const float *got, gsize count, const char *name, double tolerance)
{
    gsize size;
    const void *bytes = safetensors_tensor(&c->parts, name, &size);
    g_autofree float *want = g_memdup2(bytes, size);
    g_assert_cmpuint(count, ==, size / sizeof(float));
    for (gsize i = 0; i < count; i++)
        g_assert_cmpfloat_with_epsilon(got[i], want[i], tolerance);
}

static void test_default_schedule(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    nvfp4_request_set_steps(c->request, 0);
    prepare_clip(c);
    const Schedule *schedule = &c->clip->schedule;
    g_autofree char *sigmas = g_strconcat(text(c, "variant"), ".sigmas", NULL);
    g_autofree char *times = g_strconcat(text(c, "variant"), ".times", NULL);
    assert_floats(c, schedule->sigmas, schedule->steps + 1, sigmas, 2e-7);
    assert_floats(c, schedule->timesteps, schedule->steps, times, 2e-7);
}

static void test_noise(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    float values[101];
    Noise noise = noise_start_numpy(2025);
    noise_draw(&noise, values, G_N_ELEMENTS(values));
    noise_clear(&noise);
    assert_floats(c, values, G_N_ELEMENTS(values), "noise", 1e-7);
}

static void test_arm_states(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    Actions actions = {0};
    g_assert_true(cosmos25_actions_read(&actions, COSMOS25 "/arm.json", 7, NULL));
    assert_floats(c, actions.values, (gsize)actions.count * actions.width, "actions", 1e-5);
    actions_clear(&actions);
}

static void add_test(const char *clip, const char *stage, void (*run)(Case *c, gconstpointer name))
{
    g_autofree char *path = g_strdup_printf("/%s/%s", clip, stage);
    g_test_add(path, Case, clip, set_up, run, tear_down);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    cases = read_json_object(COSMOS25 "/cases.json", NULL);
    JsonObject *clips = json_object_get_object_member(cases, "clips");
    g_autoptr(GList) names = json_object_get_members(clips);
    for (const GList *name = names; name; name = name->next) {
        add_test(name->data, "frames", test_frames);
        if (json_object_has_member(json_object_get_object_member(clips, name->data), "waypoints"))
            add_test(name->data, "stages", test_stages);
    }
    add_test("pre-trained-short", "chunks", test_chunks);
    add_test("pre-trained-short", "vae", test_original_vae);
    add_test("pre-trained-short", "noise", test_noise);
    add_test("pre-trained-short", "schedule", test_default_schedule);
    add_test("post-trained-image", "schedule", test_default_schedule);
    add_test("diffusers-text", "posterior", test_posterior);
    add_test("action", "states", test_arm_states);
    int status = g_test_run();
    json_object_unref(cases);
    return status;
}
