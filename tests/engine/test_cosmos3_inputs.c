/* Cosmos3 with pictures, actions and sound, against what diffusers made in F32. */
#include "codecs/wan/wan.h"
#include "models/cosmos3/transformer.h"
#include "parity.h"
#include "runtime/fit.h"
#include "sources.h"

#define INPUTS COSMOS3 "/inputs"

static JsonObject *cases;

typedef struct {
    const char *name;
    JsonObject *settings; /* NULL for the tests of parts */
    Safetensors file;
    char *folder;
    FileCache files;
    Checkpoint *checkpoint;
    Cosmos3Config config;
    Cosmos3Transformer *transformer;
    WanConfig vae;
    WanEncoder *encoder;
    GArray *result, *sound_result;
} Case;

static int number(const Case *c, const char *key)
{
    return (int)json_object_get_int_member(c->settings, key);
}

static double real(const Case *c, const char *key)
{
    return json_object_get_double_member(c->settings, key);
}

static const char *text(const Case *c, const char *key)
{
    return json_object_get_string_member(c->settings, key);
}

static gboolean has(const Case *c, const char *name)
{
    return json_object_has_member(c->file.header, name);
}

static int size_of(const Case *c, const char *name, int axis)
{
    JsonObject *entry = json_object_get_object_member(c->file.header, name);
    return (int)json_array_get_int_element(json_object_get_array_member(entry, "shape"), axis);
}

static const void *values_of(const Case *c, const char *name)
{
    gsize size;
    return safetensors_tensor(&c->file, name, &size);
}

static void open_case(Case *c, const char *file, const char *model)
{
    g_autofree char *name = g_strconcat(file, ".safetensors", NULL);
    c->file = safetensors_open(INPUTS, name);
    c->folder = g_build_filename(COSMOS3, model, NULL);
    file_cache_init(&c->files);
    c->result = g_array_new(FALSE, FALSE, sizeof(float));
    c->sound_result = g_array_new(FALSE, FALSE, sizeof(float));
}

static void set_up(Case *c, gconstpointer name)
{
    c->name = name;
    c->settings = json_object_get_object_member(cases, name);
    open_case(c, name, text(c, "model"));
}

static void tear_down(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    g_array_unref(c->sound_result);
    g_array_unref(c->result);
    g_clear_pointer(&c->encoder, wan_encoder_free);
    g_clear_pointer(&c->transformer, cosmos3_transformer_free);
    g_clear_pointer(&c->checkpoint, checkpoint_free);
    file_cache_clear(&c->files);
    g_free(c->folder);
    safetensors_close(&c->file);
}

/* A GPU may be off by twice what upstream itself loses in BF16. */
static void assert_close(const Case *c, const GArray *got, const char *name, double bf16_error)
{
    gsize size;
    const void *want = safetensors_tensor(&c->file, name, &size);
    g_assert_cmpuint(got->len, >, 0);
    g_assert_cmpuint(got->len, <=, size / sizeof(float));
    double error = relative_error((float *)got->data, want, got->len);
    g_test_message("%s: relative error %.2g", name, error);
    g_assert_cmpfloat(error, <, on_cpu() ? 1e-4 : 2 * bf16_error);
}

/* PIL's arithmetic is exact. Torch sums in F32, so a value that is half way may round the other way. */
static void test_fits(Case *c, G_GNUC_UNUSED gconstpointer data)
{
    open_case(c, "fits", "");
    g_autoptr(GList) names = json_object_get_members(c->file.header);
    int tried = 0;
    for (GList *name = names; name; name = name->next) {
        g_auto(GStrv) parts = g_strsplit(name->data, "/", 2);
        if (!parts[1])
            continue;
        Nvfp4Picture picture = {0, size_of(c, parts[0], 2), size_of(c, parts[0], 1), values_of(c, parts[0]),
                                3 * (gsize)size_of(c, parts[0], 2)};
        Fit fit = g_str_equal(parts[1], "cover") ? FIT_COVER : FIT_STRETCH;
        guint8 got[48 * 32 * 3];
        const guint8 *want = values_of(c, name->data);
        fit_picture(HOST_EXEC, &picture, fit, got, 48, 32);
        int different = 0;
        for (gsize i = 0; i < sizeof got; i++) {
            g_assert_cmpint(abs(got[i] - want[i]), <=, 1);
            different += got[i] != want[i];
        }
        g_test_message("%s: %d values differ", (char *)name->data, different);
        g_assert_cmpint(different, <=, fit == FIT_COVER ? sizeof got / 1000 : 0);
        tried++;
    }
    g_assert_cmpint(tried, ==, 16);
}

static void encode(Exec *exec, void *data)
{
    Case *c = data;
    Tensor pictures = upload(exec, values_of(c, "pictures"), SHAPE(9, 32, 48, 3));
    Tensor latents = exec_tensor(exec, TYPE_F32,
                                 SHAPE(3, 32 / c->vae.space_factor, 48 / c->vae.space_factor, c->vae.latent_channels));
    for (int round = 0; round < 2; round++) { /* nothing of the first may be left in the second */
        wan_encoder_begin(exec, c->encoder, 32, 48, latents);
        for (int i = 0; i < 9; i++)
            wan_encoder_push(exec, c->encoder, tensor_at(pictures, round ? i : 8 - i));
        wan_encoder_finish(exec, c->encoder);
    }
    download(exec, latents, c->result);
}

static void test_encoder(Case *c, gconstpointer model)
{
    open_case(c, "encoders", model);
    g_autofree char *folder = g_build_filename(c->folder, "vae", NULL), *key = g_strconcat(model, "/bf16_error", NULL);
    g_assert_true(wan_config_read(&c->vae, folder, NULL));
    c->checkpoint = checkpoint_open(&c->files, folder, NULL);
    c->encoder = wan_encoder_new(&c->vae, c->checkpoint, NULL);
    run_on_device(encode, c);
    float bf16_error;
    memcpy(&bf16_error, values_of(c, key), sizeof bf16_error);
    assert_close(c, c->result, model, bf16_error);
}

static Tensor upload_latents(Exec *exec, const Case *c, const char *name)
{
    return upload(exec, values_of(c, name),
                  SHAPE(size_of(c, name, 0), size_of(c, name, 1), size_of(c, name, 2), size_of(c, name, 3)));
}

static Sequence upload_sequence(Exec *exec, const Case *c)
{
    Tensor latents = upload_latents(exec, c, "pass/latents");
    int64_t frames = latents.shape[0];
    Sequence sequence = {{frames, latents.shape[1], latents.shape[2], 4, number(c, "fps")},
                         .latents = latents,
                         .clean_frames = frames - size_of(c, "pass/velocity", 0)};
    if (has(c, "pass/controls")) {
        Tensor controls = upload_latents(exec, c, "pass/controls");
        for (int64_t first = 0; first < controls.shape[0]; first += frames)
            sequence.controls[sequence.control_count++] = tensor_slice(controls, 0, first, frames);
    }
    if (has(c, "pass/sound")) {
        sequence.sound_count = size_of(c, "pass/sound", 0);
        sequence.sound =
            upload(exec, values_of(c, "pass/sound"), SHAPE(sequence.sound_count, 1, 1, c->config.sound_channels));
        sequence.sound_offset = cosmos3_embed_sound_offset(exec, c->transformer);
    }
    if (has(c, "pass/actions")) {
        gint32 domain;
        memcpy(&domain, values_of(c, "pass/domain"), sizeof domain);
        sequence.action_count = size_of(c, "pass/actions", 0);
        sequence.actions = cosmos3_embed_actions(
            exec, c->transformer, domain,
            upload(exec, values_of(c, "pass/actions"), SHAPE(sequence.action_count, c->config.action_width)));
    }
    return sequence;
}

static void first_pass(Exec *exec, void *data)
{
    Case *c = data;
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(gint32));
    Prompt prompt = {.ids = g_array_append_vals(ids, values_of(c, "pass/ids"), size_of(c, "pass/ids", 0))};
    Sequence sequence = upload_sequence(exec, c);
    Branch branch = {.prompt = &prompt};
    float timestep;
    memcpy(&timestep, values_of(c, "pass/timestep"), sizeof timestep);
    cosmos3_encode_text(exec, c->transformer, &prompt, 1);
    cosmos3_place_tokens(exec, &c->config, &sequence, &prompt);
    cosmos3_begin_branch(exec, &sequence, &branch);
    Tensor time = cosmos3_embed_timesteps(exec, c->transformer, &timestep, 1);
    cosmos3_predict(exec, c->transformer, &(Steps){0}, &sequence, time, &branch, 1);
    download(exec, tensor_slice(branch.velocity, 0, sequence.clean_frames, size_of(c, "pass/velocity", 0)), c->result);
    if (sequence.sound_count)
        download(exec, branch.sound_velocity, c->sound_result);
}

static void test_transformer(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    gboolean nested = g_str_equal(text(c, "model"), "super");
    g_autofree char *folder = g_build_filename(c->folder, "transformer", nested ? "transformer" : NULL, NULL);
    g_assert_true(cosmos3_config_read(&c->config, folder, NULL));
    c->checkpoint = checkpoint_open(&c->files, folder, NULL);
    Heads heads = (has(c, "pass/sound") ? HEAD_SOUND : 0) | (has(c, "pass/actions") ? HEAD_ACTIONS : 0);
    c->transformer = cosmos3_transformer_new(&c->config, c->checkpoint, &(LayoutOverrides){0}, NULL, heads, NULL);
    run_on_device(first_pass, c);
    assert_close(c, c->result, "pass/velocity", real(c, "bf16_velocity_error"));
    if (has(c, "pass/sound"))
        assert_close(c, c->sound_result, "pass/sound_velocity", real(c, "bf16_sound_velocity_error"));
}

static Source *source_of(const Case *c, const char *name)
{
    Source *source = g_new0(Source, 1);
    g_test_queue_free(source);
    source->count = size_of(c, name, 0);
    source->height = size_of(c, name, 1);
    source->width = size_of(c, name, 2);
    source->pixels = values_of(c, name);
    return source;
}

static Nvfp4Request *request_of(const Case *c)
{
    Nvfp4Request *request = small_request();
    nvfp4_request_set_prompt(request, text(c, "prompt"));
    nvfp4_request_set_negative_prompt(request, text(c, "negative_prompt"));
    nvfp4_request_set_seed(request, number(c, "seed"));
    nvfp4_request_set_size(request, number(c, "width"), number(c, "height"));
    nvfp4_request_set_rate(request, number(c, "fps"), 1);
    nvfp4_request_set_frames(request, number(c, "frames"));
    nvfp4_request_set_steps(request, number(c, "steps"));
    nvfp4_request_set_guidance(request, real(c, "guidance"));
    nvfp4_request_set_shift(request, real(c, "shift"));
    nvfp4_request_set_task(request, g_str_equal(text(c, "task"), "continue") ? NVFP4_TASK_CONTINUE : NVFP4_TASK_AUTO);
    g_autofree char *with_actions = g_strdup_printf("%s,actions=" INPUTS "/%s.json", text(c, "options"), c->name);
    nvfp4_request_set_options(request, has(c, "pass/actions") ? with_actions : text(c, "options"));
    if (has(c, "init"))
        add_source(request, NVFP4_ROLE_INIT, source_of(c, "init"));
    g_autoptr(GList) kinds = json_object_get_members(json_object_get_object_member(c->settings, "controls"));
    for (GList *kind = kinds; kind; kind = kind->next)
        add_control(request, kind->data, source_of(c, kind->data));
    return request;
}

static double compare_frames(const Case *c, const Result *result)
{
    gsize size;
    const guint8 *want = safetensors_tensor(&c->file, "frames", &size);
    g_assert_cmpuint(result->frames->len, ==, size);
    return worst_db(result->frames->data, want, size, size / size_of(c, "frames", 0));
}

static void test_pipeline(Case *c, G_GNUC_UNUSED gconstpointer name)
{
    g_autoptr(Nvfp4Request) request = request_of(c);
    double bf16_db = real(c, "bf16_frames_db");
    nvfp4_request_set_precision(request, NVFP4_PRECISION_EXACT);
    const Result *result = run_ok(c->folder, request, has(c, "sound"));
    /* Stricter than elsewhere, since a window that is padded with the wrong pictures still reaches 50 to 67 dB. */
    g_assert_cmpfloat(compare_frames(c, result), >=, on_cpu() ? 70 : bf16_db - 6);
    if (number(c, "frames") || !has(c, "pass/controls"))
        assert_as_planned(result);
    if (has(c, "sound")) {
        g_assert_cmpuint(result->sound->len, ==, 2 * (size_of(c, "frames", 0) * 48000L / number(c, "fps")));
        assert_close(c, result->sound, "sound", real(c, "bf16_sound_error"));
    }
    if (on_cpu() && !test_sanitized()) {
        nvfp4_request_set_precision(request, NVFP4_PRECISION_AUTO);
        g_assert_cmpfloat(compare_frames(c, run_ok(c->folder, request, has(c, "sound"))), >=, MIN(32, bf16_db - 12));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add("/fits", Case, NULL, NULL, test_fits, tear_down);
    g_test_add("/encoder/nano", Case, "nano", NULL, test_encoder, tear_down);
    g_test_add("/encoder/edge", Case, "edge", NULL, test_encoder, tear_down);
    g_test_add("/encoder/super", Case, "super", NULL, test_encoder, tear_down);
    cases = read_json_object(INPUTS "/cases.json", NULL);
    g_autoptr(GList) names = json_object_get_members(cases);
    for (GList *name = names; name; name = name->next) {
        g_autofree char *pass = g_strdup_printf("/%s/transformer", (char *)name->data);
        g_autofree char *whole = g_strdup_printf("/%s/pipeline", (char *)name->data);
        g_test_add(pass, Case, name->data, set_up, test_transformer, tear_down);
        g_test_add(whole, Case, name->data, set_up, test_pipeline, tear_down);
    }
    int status = g_test_run();
    json_object_unref(cases);
    return status;
}
