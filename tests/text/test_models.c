/* Language and vision models, and their preprocessing, against what tests/oracle/text_fixtures.py recorded. */
#include "formats.h"
#include "helpers.h"
#include "runtime/devices.h"
#include "runtime/fit.h"
#include "text/language.h"
#include "text/siglip.h"

enum { TEXT_TOKENS = 60, REPLY_TOKENS = 12 };

static JsonObject *expected;
static Safetensors results;

static const guint8 *recorded(const char *name, const char *suffix, gsize *size)
{
    g_autofree char *full = g_strconcat(name, suffix, NULL);
    return safetensors_tensor(&results, full, size);
}

static void assert_matches(const GArray *values, const char *name)
{
    gsize size;
    double limit = on_cpu() ? 1e-4 : 2 * plain_value(recorded(name, ".bf16", &size), ENCODING_F32, 0);
    const void *want = recorded(name, "", &size);
    g_assert_cmpuint(values->len * sizeof(float), ==, size);
    double error = relative_error((const float *)values->data, want, values->len);
    g_test_message("%s: error %.2g, limit %.2g", name, error, limit);
    g_assert_cmpfloat(error, <, limit);
}

static GArray *new_floats(void)
{
    return g_array_new(FALSE, FALSE, sizeof(float));
}

static LanguageModel *open_language(const char *path, LanguageUse use)
{
    g_autoptr(GError) error = NULL;
    LanguageModel *model = language_open(test_files(), path, use, &error);
    g_assert_no_error(error);
    return model;
}

static void add_ids(LanguagePrompt *prompt, int count)
{
    for (int i = 0; i < count; i++)
        g_array_append_vals(prompt->ids, &(gint32){(7 * i * i + 3 * i + count) % TEXT_TOKENS}, 1);
}

typedef struct {
    LanguageModel *model;
    LanguagePass passes[2];
    int count;
    gboolean tapped;
    GArray *values;
} Batch;

static void download_states(Exec *exec, G_GNUC_UNUSED int layer, void *data)
{
    Batch *batch = data;
    guint64 mark = exec_mark(exec);
    for (int i = 0; i < batch->count; i++)
        download(exec, batch->passes[i].state, batch->values);
    exec_release(exec, mark);
}

static void encode(Exec *exec, void *data)
{
    Batch *batch = data;
    if (on_cpu())
        exec->device->chunk_rows = 13; /* so that small inputs take several */
    int width = language_config(batch->model)->layer.width;
    for (LanguagePass *pass = batch->passes; pass < batch->passes + batch->count; pass++)
        pass->state = exec_activations(exec, SHAPE(pass->prompt->ids->len, width));
    language_encode(exec, batch->model, batch->passes, batch->count, batch->tapped ? download_states : NULL, data);
    g_assert_cmpuint(exec->weights, ==, 0);
    if (!batch->tapped)
        download_states(exec, 0, data);
}

static void assert_taps(const char *path, const char *name)
{
    g_autoptr(LanguageModel) model = open_language(path, (LanguageUse){0});
    g_autoptr(LanguagePrompt) first = language_prompt_new(NULL), second = language_prompt_new(NULL);
    g_autoptr(GArray) values = new_floats();
    add_ids(first, 19);
    add_ids(second, 1);
    run_on_device(encode, &(Batch){model, {{.prompt = first}, {.prompt = second}}, 2, TRUE, values});
    assert_matches(values, name);
}

static void test_taps(gconstpointer name)
{
    g_autofree char *folder = g_build_filename(TEXT, name, NULL);
    assert_taps(folder, name);
}

static void test_taps_from_files(void)
{
    assert_taps(TEXT "/comfy-qwen2.5-vl.safetensors", "comfy-qwen2.5-vl");
    assert_taps(TEXT "/qwen3/model.safetensors", "qwen3");
}

typedef struct {
    LanguageModel *model;
    const GArray *prompt;
    int limit;
    GArray *ids;
} Reply;

static gboolean take_token(gint32 id, void *data)
{
    g_array_append_val(((Reply *)data)->ids, id);
    return TRUE;
}

static void reply(Exec *exec, void *data)
{
    const Reply *asked = data;
    language_reply(exec, asked->model, asked->prompt, asked->limit, take_token, data);
}

static void test_reply(gconstpointer name)
{
    g_autofree char *folder = g_build_filename(TEXT, name, NULL);
    g_autoptr(LanguageModel) model = open_language(folder, (LanguageUse){.head = TRUE});
    g_autoptr(LanguagePrompt) prompt = language_prompt_new(NULL);
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(gint32));
    add_ids(prompt, 19);
    run_on_device(reply, &(Reply){model, prompt->ids, REPLY_TOKENS, ids});
    g_assert_cmpuint(ids->len, ==, REPLY_TOKENS);
    gsize size;
    const void *want = recorded(name, ".reply", &size);
    for (guint i = 0; i < ids->len; i++)
        g_assert_cmpint(g_array_index(ids, gint32, i), ==, (int)plain_value(want, ENCODING_F32, i));
}

/* Against tests/oracle/smollm2_reply.py. */
static void test_real_reply(void)
{
    const char *folder = g_getenv("NVFP4_TEST_SMOLLM2");
    if (!folder) {
        g_test_skip("NVFP4_TEST_SMOLLM2 does not name a copy of HuggingFaceTB/SmolLM2-135M-Instruct");
        return;
    }
    g_autoptr(JsonObject) want = read_json_object(FIXTURES "/smollm2-reply.json", NULL);
    g_autoptr(LanguageModel) model = open_language(folder, (LanguageUse){.head = TRUE});
    g_autoptr(Tokenizer) tokenizer = tokenizer_load(folder, NULL, NULL);
    g_autoptr(GArray) prompt = tokenizer_encode(tokenizer, json_object_get_string_member(want, "prompt"), NULL);
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(gint32));
    run_on_device(reply, &(Reply){model, prompt, 50, ids});
    assert_ids(ids, json_object_get_array_member(want, "ids"));
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < ids->len; i++)
        tokenizer_decode(tokenizer, g_array_index(ids, gint32, i), text);
    g_assert_cmpstr(text->str, ==, json_object_get_string_member(want, "text"));
}

static void add_picture(LanguagePrompt *prompt, const LanguageModel *model, int width, int height, int seed,
                        gboolean video)
{
    PromptPicture picture = {
        width, height, {test_picture(width, height, seed), test_picture(width, height, seed + video)}, .video = video};
    g_assert_true(language_prompt_add_picture(prompt, &language_config(model)->vision, picture, NULL));
}

/* Another prompt goes first, so that this one finds its pictures after others. */
static void assert_pictures(const char *path, int layers, gboolean plain, const char *name)
{
    g_autoptr(LanguageModel) model = open_language(path, (LanguageUse){layers, .vision = TRUE});
    g_autoptr(Tokenizer) tokenizer = tokenizer_load(TEXT "/qwen3-vl", NULL, NULL);
    g_autoptr(LanguagePrompt) other = language_prompt_new(tokenizer), prompt = language_prompt_new(tokenizer);
    add_picture(other, model, 4, 8, 9, FALSE);
    prompt->plain_positions = plain;
    add_ids(prompt, 3);
    add_picture(prompt, model, 16, 8, 1, FALSE);
    add_ids(prompt, 2);
    add_picture(prompt, model, 8, 12, 2, TRUE);
    add_picture(prompt, model, 4, 4, 4, FALSE);
    add_ids(prompt, 4);
    g_autoptr(GArray) values = new_floats();
    run_on_device(encode, &(Batch){model, {{.prompt = other}, {.prompt = prompt}}, 2, FALSE, values});
    assert_matches(g_array_remove_range(values, 0, other->ids->len * language_config(model)->layer.width), name);
}

static void test_pictures(void)
{
    assert_pictures(TEXT "/qwen3-vl", 0, FALSE, "pictures");
    assert_pictures(TEXT "/qwen3-vl", 0, TRUE, "pictures-plain");
    assert_pictures(TEXT "/qwen3-vl", 3, FALSE, "pictures-early");
}

static void encode_and_keep(Exec *exec, void *data)
{
    Batch *batch = data;
    batch->passes->state =
        exec_activations(exec, SHAPE(batch->passes->prompt->ids->len, language_config(batch->model)->layer.width));
    language_set_future(batch->model, WEIGHTS_NEEDED_AGAIN);
    language_encode(exec, batch->model, batch->passes, 1, NULL, NULL);
    /* 4 layers and the norm; the tower's patches, 3 blocks and 3 mergers */
    if (!exec->dry)
        g_assert_cmpuint(exec->kept->len, ==, 12);
}

static void test_kept_weights(void)
{
    g_autoptr(LanguageModel) model = open_language(TEXT "/qwen3-vl", (LanguageUse){.vision = TRUE});
    g_autoptr(Tokenizer) tokenizer = tokenizer_load(TEXT "/qwen3-vl", NULL, NULL);
    g_autoptr(LanguagePrompt) prompt = language_prompt_new(tokenizer);
    add_picture(prompt, model, 4, 4, 1, FALSE);
    run_on_device(encode_and_keep, &(Batch){model, .passes = {{.prompt = prompt}}});
}

static void append_tensor(Safetensors *file, const char *name, JsonNode *shape, gsize first)
{
    gsize size, count = 1, start = file->data->len;
    const guint8 *noise = recorded("tower-noise", "", &size);
    for (guint axis = 0; axis < json_array_get_length(json_node_get_array(shape)); axis++)
        count *= json_array_get_int_element(json_node_get_array(shape), axis);
    for (gsize i = 0; i < count; i++)
        g_byte_array_append(file->data, noise + 2 * (first + i) % size, 2);
    g_autofree char *sizes = json_to_string(shape, FALSE);
    g_autofree char *entry =
        g_strdup_printf("{\"dtype\":\"BF16\",\"shape\":%s,\"data_offsets\":[%zu,%u]}", sizes, start, file->data->len);
    json_object_set_member(file->header, name, json_from_string(entry, NULL));
}

/* NVFP4 with AWQ, FP8 and INT8, with no config, last layer, final norm or head. */
static void test_comfy_file(void)
{
    g_autofree char *folder = copy_folder(TEXT "/llama"), *path = g_build_filename(folder, "encoder.safetensors", NULL);
    Safetensors file = safetensors_open(TEXT, "comfy-qwen3-vl.safetensors");
    JsonObjectIter shapes;
    const char *name;
    JsonNode *shape;
    json_object_iter_init_ordered(&shapes, json_object_get_object_member(expected, "tower"));
    for (gsize index = 0; json_object_iter_next_ordered(&shapes, &name, &shape); index++)
        append_tensor(&file, name, shape, 97 * index);
    safetensors_save(&file, folder, "encoder.safetensors");
    assert_pictures(path, 4, FALSE, "comfy-qwen3-vl");
}

static void assert_open_refused(const char *path, LanguageUse use, const char *pattern)
{
    GError *error = NULL;
    g_assert_null(language_open(test_files(), path, use, &error));
    assert_failure(error, NVFP4_ERROR_BAD_MODEL, pattern);
}

static void test_wrong_models(void)
{
    static const char cut[] = TEXT "/comfy-qwen3-vl.safetensors";
    assert_open_refused(cut, (LanguageUse){.layers = 50}, "*has 4 layers*needs 50*");
    assert_open_refused(cut, (LanguageUse){.layers = 4, .vision = TRUE}, "*no Qwen3-VL vision tower*");
    assert_open_refused(cut, (LanguageUse){0}, "*model.norm.weight is missing*");
    assert_open_refused(TEXT "/qwen2.5-vl", (LanguageUse){.vision = TRUE}, "*no Qwen3-VL vision tower*");
    assert_open_refused(TEXT "/dinov2-layer.safetensors", (LanguageUse){0},
                        "*is not a Qwen3-VL or Qwen2.5-VL text encoder*");
    assert_open_refused(TEXT "/siglip", (LanguageUse){0}, "*\"model_type\" is \"siglip\"*");
}

static void test_wrong_configs(void)
{
    static const char *const edits[][4] = {
        {TEXT "/llama", "rope_scaling", "{\"rope_type\": \"yarn\"}", "*\"rope_type\" is \"yarn\"*"},
        {TEXT "/llama", "num_hidden_layers", "1", "*layers.1.*has no place*"},
        {TEXT "/llama", "hidden_size", "null", "*\"hidden_size\" is not set*"},
        {TEXT "/llama", "num_key_value_heads", "3", "*a divisor*"},
        {TEXT "/qwen3", "use_sliding_window", "true", "*\"use_sliding_window\" is true*"},
        {TEXT "/qwen3", "tie_word_embeddings", "false", "*lm_head.weight is missing*"},
        {TEXT "/qwen3-vl", "vision_config", "{\"spatial_merge_size\": 3}", "*\"spatial_merge_size\" is 3*"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(edits); i++) {
        g_autofree char *folder = copy_folder(edits[i][0]);
        edit_json(folder, "config.json", edits[i][1], edits[i][2]);
        assert_open_refused(folder, (LanguageUse){.head = TRUE}, edits[i][3]);
    }
}

static void assert_encoding_fails(const char *folder, const LanguagePrompt *prompt, Nvfp4Error code,
                                  const char *pattern)
{
    g_autoptr(LanguageModel) model = open_language(folder, (LanguageUse){0});
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Request) request = small_request();
    nvfp4_request_set_threads(request, 2);
    g_autoptr(GArray) values = new_floats();
    Run run = {device_open(context, request, NULL), request, encode,
               &(Batch){model, {{.prompt = prompt}}, 1, FALSE, values}};
    GError *error = NULL;
    Plan plan;
    g_assert_false(run_plan(&run, G_MAXUINT64, &plan, NULL, &error) &&
                   run_execute(&run, &plan, &(Usage){0}, NULL, &error));
    assert_failure(error, code, pattern);
    run.device->close(run.device);
}

static void test_failed_encodings(void)
{
    g_autofree char *folder = copy_folder(TEXT "/qwen3");
    g_autoptr(LanguagePrompt) prompt = language_prompt_new(NULL);
    add_ids(prompt, 9);
    spoil_tensor(folder, "model.layers.0.mlp.up_proj.weight");
    assert_encoding_fails(folder, prompt, NVFP4_ERROR_BAD_MODEL, "The text encoder gave non-finite values*");
    g_array_index(prompt->ids, gint32, 8) = 64;
    assert_encoding_fails(folder, prompt, NVFP4_ERROR_BAD_MODEL, "*gave the id 64*has 64 tokens*");
    edit_json(folder, "config.json", "max_position_embeddings", "8");
    assert_encoding_fails(folder, prompt, NVFP4_ERROR_BAD_SETTING, "*comes to 9 tokens*takes 8*");
}

typedef struct {
    Siglip *siglip;
    Nvfp4Picture picture;
    GArray *values;
} Viewing;

static void view(Exec *exec, void *data)
{
    const Viewing *viewing = data;
    int patches = siglip_patches(viewing->siglip);
    Tensor both = exec_activations(exec, SHAPE(patches + 1, siglip_width(viewing->siglip)));
    siglip_encode(exec, viewing->siglip, exec->dry ? NULL : &viewing->picture, tensor_slice(both, 0, 0, patches),
                  tensor_slice(both, 0, patches, 1), WEIGHTS_NEEDED_AGAIN);
    download(exec, both, viewing->values);
}

static void test_siglip(gconstpointer name)
{
    static const int sizes[][2] = {{50, 31}, {9, 70}};
    g_autofree char *folder = g_build_filename(TEXT, name, NULL);
    g_autoptr(GError) error = NULL;
    g_autoptr(Siglip) siglip = siglip_open(test_files(), folder, &error);
    g_assert_no_error(error);
    for (gsize i = 0; i < G_N_ELEMENTS(sizes); i++) {
        int width = sizes[i][0], height = sizes[i][1];
        g_autoptr(GArray) values = new_floats();
        g_autofree char *result = g_strdup_printf("%s-%d", (const char *)name, width);
        run_on_device(view,
                      &(Viewing){siglip, {0, width, height, test_picture(width, height, 5), 3 * (gsize)width}, values});
        assert_matches(values, result);
    }
}

typedef struct {
    VitShape shape;
    VitLayer layer;
    GArray *values;
} Layer;

static void update_two_images(Exec *exec, void *data)
{
    enum { TOKENS = 7, ROWS = 2 * TOKENS };
    Layer *layer = data;
    gsize size;
    Tensor x = exec_activations(exec, SHAPE(ROWS, layer->shape.width));
    exec_copy(exec, x, upload(exec, recorded("dinov2-input", "", &size), x.rank, x.shape));
    for (int64_t first = 0; first < x.shape[0]; first += TOKENS)
        vit_update(exec, &layer->shape, &layer->layer, tensor_slice(x, 0, first, TOKENS), TOKENS,
                   first ? WEIGHTS_FINISHED : WEIGHTS_NEEDED_AGAIN);
    download(exec, x, layer->values);
}

static void test_dinov2_layer(void)
{
    g_autoptr(Checkpoint) checkpoint = checkpoint_open(test_files(), TEXT "/dinov2-layer.safetensors", NULL);
    g_autoptr(GArray) values = new_floats();
    Layer layer = {{24, 2, 24, 1e-6f, ACTIVATION_GELU}, .values = values};
    Binder binder = binder_start(checkpoint);
    binder_scope(&binder, "encoder.layer.0.");
    vit_bind(&binder, &layer.layer, &layer.shape, &vit_names_dinov2_transformers);
    g_assert_true(binder_finish(&binder, NULL));
    run_on_device(update_two_images, &layer);
    assert_matches(values, "dinov2");
    weight_group_clear(&layer.layer.group);
}

static int number(JsonArray *row, guint index)
{
    return (int)json_array_get_int_element(row, index);
}

static void test_resizes(void)
{
    static const Fit fits[] = {FIT_STRETCH, FIT_BICUBIC, FIT_LANCZOS, FIT_TORCH_BILINEAR, FIT_TORCH_BICUBIC};
    JsonArray *cases = json_object_get_array_member(expected, "resizes");
    for (guint i = 0; i < json_array_get_length(cases); i++) {
        JsonArray *c = json_array_get_array_element(cases, i);
        Nvfp4Picture picture = {0, number(c, 0), number(c, 1), test_picture(number(c, 0), number(c, 1), 6),
                                3 * (gsize)number(c, 0)};
        int width = number(c, 2), height = number(c, 3);
        gsize size = 3 * (gsize)width * height;
        g_autofree guint8 *out = g_malloc(size);
        for (guint f = 0; f < G_N_ELEMENTS(fits); f++) {
            fit_picture(HOST_EXEC, &picture, fits[f], out, width, height);
            g_autofree char *checksum = g_compute_checksum_for_data(G_CHECKSUM_MD5, out, size);
            g_assert_cmpstr(checksum, ==, json_array_get_string_element(c, 4 + f));
        }
    }
}

static void test_resized_part(void)
{
    const Nvfp4Picture picture = {0, 37, 23, test_picture(37, 23, 6), 3 * (gsize)37};
    guint8 whole[48][20][3], part[30][9][3];
    fit_picture(HOST_EXEC, &picture, FIT_LANCZOS, **whole, 20, 48);
    fit_part(HOST_EXEC, &picture, FIT_LANCZOS, **part, (FitSpan){20, 5, 9}, (FitSpan){48, 11, 30});
    for (int y = 0; y < 30; y++)
        g_assert_cmpmem(part[y], sizeof part[y], &whole[11 + y][5], sizeof part[y]);
}

static void test_processor_sizes(void)
{
    const VisionConfig config = {.patch = 16};
    VisionArea area;
    JsonArray *cases = json_object_get_array_member(expected, "sizes");
    for (guint i = 0; i < json_array_get_length(cases); i++) {
        JsonArray *c = json_array_get_array_element(cases, i);
        int frames = number(c, 0), width = number(c, 1), height = number(c, 2);
        g_assert_true(vision_area_read(&area, NULL, frames > 0, NULL));
        g_assert_true(vision_fit_size(&config, area, frames, &width, &height, NULL));
        g_assert_cmpint(width, ==, number(c, 3));
        g_assert_cmpint(height, ==, number(c, 4));
    }
    g_autofree char *folder = copy_folder(TEXT "/qwen3");
    write_in(folder, "preprocessor_config.json", "{\"size\": {\"shortest_edge\": 1024}, \"max_pixels\": 4096}", -1);
    g_assert_true(vision_area_read(&area, folder, FALSE, NULL));
    g_assert_true(area.least == 1024 && area.most == 4096);
    GError *error = NULL;
    g_assert_false(vision_fit_size(&config, area, 0, &(int){201}, &(int){1}, &error));
    assert_failure(error, NVFP4_ERROR_BAD_SETTING, "*201x1*Crop it.");
}

int main(int argc, char **argv)
{
    static const char *const models[] = {"llama", "qwen3", "qwen2.5-vl"};
    g_test_init(&argc, &argv, NULL);
    expected = read_json_object(TEXT "/expected.json", NULL);
    results = safetensors_open(TEXT, "expected.safetensors");
    for (gsize i = 0; i < G_N_ELEMENTS(models); i++) {
        g_autofree char *taps = g_strconcat("/taps/", models[i], NULL),
                        *replies = g_strconcat("/reply/", models[i], NULL);
        g_test_add_data_func(taps, models[i], test_taps);
        g_test_add_data_func(replies, models[i], test_reply);
    }
    g_test_add_func("/taps/files", test_taps_from_files);
    g_test_add_func("/reply/smollm2", test_real_reply);
    g_test_add_func("/pictures/folder", test_pictures);
    g_test_add_func("/pictures/kept-weights", test_kept_weights);
    g_test_add_func("/pictures/comfy-file", test_comfy_file);
    g_test_add_func("/wrong/models", test_wrong_models);
    g_test_add_func("/wrong/configs", test_wrong_configs);
    g_test_add_func("/wrong/encodings", test_failed_encodings);
    g_test_add_data_func("/vision/siglip", "siglip", test_siglip);
    g_test_add_data_func("/vision/siglip2", "siglip2", test_siglip);
    g_test_add_func("/vision/dinov2-layer", test_dinov2_layer);
    g_test_add_func("/resize/filters", test_resizes);
    g_test_add_func("/resize/part", test_resized_part);
    g_test_add_func("/resize/processor-sizes", test_processor_sizes);
    int status = g_test_run();
    safetensors_close(&results);
    json_object_unref(expected);
    return status;
}
