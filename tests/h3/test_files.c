/* The published files at their real sizes, how components are found, and how transformers are told apart. */
#include <glib/gstdio.h>
#include <nvfp4/hub.h>
#include <nvfp4/inspect.h>
#include <unistd.h>

#include "convert/selection.h"
#include "models/h3/qkv_test.h"
#include "models/h3/recipe.h"
#include "published.h"
#include "requests.h"
#include "runtime/devices.h"
#include "writer.h"

static const char *real_file(const char *models, RealFile which)
{
    char *path = write_real_file(models, which, FALSE, NULL);
    g_test_queue_free(path);
    return path;
}

static const char *real_components(void)
{
    const char *models = scratch_folder();
    for (RealFile which = REAL_TEXT_ENCODER; which <= REAL_AUDIO_VAE; which++)
        real_file(models, which);
    return models;
}

/* It gets only a tokenizer. */
static Nvfp4Model *comfy_model(const char *path)
{
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    Nvfp4Model *model = nvfp4_model_new(context, path);
    g_test_queue_destroy((GDestroyNotify)nvfp4_model_unref, model);
    nvfp4_model_set_component(model, NVFP4_COMPONENT_TOKENIZER, grown("model/tokenizer"));
    return model;
}

/* The totals are those of the published files. A binding fails if a tensor is left over. */
static void test_real_files(void)
{
    static const struct {
        RealFile which;
        RealTotals totals;
        const char *options;
    } files[] = {
        {REAL_OFFICIAL_BF16, {535, 66280430144}, NULL},
        {REAL_DIFFUSERS_BF16, {638, 66280430080}, NULL},
        {REAL_PRUNED_NVFP4, {1132, 12528520792}, NULL},
        {REAL_PRUNED_INT8, {932, 20970284192}, NULL},
        {REAL_FULL_NVFP4, {1051, 0}, "qkv-order=stacked,nibble-order=high-first,scale-layout=swizzled"},
        {REAL_TEXT_ENCODER, {2054, 15686911143}, NULL},
    };
    const char *models = real_components();
    for (gsize i = 0; i < G_N_ELEMENTS(files); i++) {
        RealTotals totals;
        g_autofree char *path = write_real_file(models, files[i].which, FALSE, &totals);
        g_assert_cmpuint(totals.tensors, ==, files[i].totals.tensors);
        g_assert_true(!files[i].totals.bytes || totals.bytes == files[i].totals.bytes);
        if (files[i].which == REAL_TEXT_ENCODER || (!g_test_slow() && files[i].which != REAL_PRUNED_NVFP4))
            continue;
        Nvfp4Request *request = request_with_sound(files[i].options);
        paint(request, files[i].which == REAL_FULL_NVFP4 ? NVFP4_ROLE_REFERENCE : NVFP4_ROLE_INIT, 8, 8, 1, 0);
        const H3Config *config = &prepare_ok(comfy_model(path), request)->config;
        g_assert_cmpint(config->layers, ==, 50);
        g_assert_cmpint(config->heads, ==, 56);
    }
}

/* With no limit, every block stays in memory, and still none of AdaLN's 26 GB do. */
static void test_adaln_is_never_resident(void)
{
    Nvfp4Request *request = new_request(NULL);
    H3Clip *clip = prepare_ok(comfy_model(real_file(real_components(), REAL_OFFICIAL_BF16)), request);
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    Run run = {device_open(context, request, NULL), request, h3_generate, clip};
    Plan plan;
    g_assert_true(run_plan(&run, G_MAXUINT64, &plan, NULL, NULL));
    run.device->close(run.device);
    g_assert_cmpuint(plan.usage.peak[NVFP4_PHASE_ENCODE], <, 2e9);
    g_assert_cmpuint(plan.usage.peak[NVFP4_PHASE_DENOISE], >, 38.5e9);
    g_assert_cmpuint(plan.usage.peak[NVFP4_PHASE_DENOISE], <, 40.5e9);
}

static void test_layers_to_quantize(void)
{
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4ConvertOptions) options = nvfp4_convert_options_new();
    g_autoptr(Network) network =
        network_open(&context->files, real_file(scratch_folder(), REAL_OFFICIAL_BF16), NULL, NULL);
    g_autoptr(GPtrArray) networks = g_ptr_array_new();
    g_ptr_array_add(networks, network);
    g_assert_true(select_layers(networks, options, NULL));
    int count = 0;
    for (guint i = 0; i < network->items->len; i++) {
        const Item *item = &g_array_index(network->items, Item, i);
        gboolean wanted = g_str_has_prefix(item->source->name, "blocks.") && item->source->rank == 2 &&
                          !strstr(item->source->name, "adaln");
        g_assert_cmpint(item->quantize, ==, wanted);
        count += item->quantize;
    }
    g_assert_cmpint(count, ==, 200);
}

static void move(const char *from, const char *folder, const char *name)
{
    g_autofree char *to = g_build_filename(folder, name, NULL), *parent = g_path_get_dirname(to);
    g_assert_no_errno(g_mkdir_with_parents(parent, 0777));
    g_assert_no_errno(g_rename(from, to));
}

static void test_components(void)
{
    const char *models = scratch_folder(), *transformer = real_file(models, REAL_PRUNED_NVFP4);
    move(real_file(models, REAL_VIDEO_VAE), models, "vae/video/any name.safetensors");
    write_in(models, "vae/damaged.safetensors", "no", -1);
    copy_fixture("plain.safetensors", models, "vae/another model.safetensors");
    assert_fails(comfy_model(transformer), new_request(NULL), NVFP4_ERROR_NOT_FOUND,
                 "H3's text encoder is not in */text_encoders. Put it there*or set text-encoder.");

    const char *encoder = real_file(models, REAL_TEXT_ENCODER);
    g_assert_no_errno(truncate(encoder, 1 << 20));
    assert_fails(comfy_model(transformer), new_request(NULL), NVFP4_ERROR_NOT_FOUND,
                 "*is unreadable: *qwen3vl_32b_minimax_h3_nvfp4_awq*");

    real_file(models, REAL_TEXT_ENCODER);
    g_autofree char *link = g_build_filename(models, "text_encoders/z.safetensors", NULL);
    g_assert_no_errno(symlink(encoder, link));
    const H3Paths *paths = &prepare_ok(comfy_model(transformer), new_request(NULL))->model->paths;
    g_assert_cmpstr(paths->text_encoder, ==, encoder);
    assert_matches_glob(paths->video_vae, "*/any name.safetensors");
    assert_fails(comfy_model(transformer), request_with_sound(NULL), NVFP4_ERROR_NOT_FOUND,
                 "H3's audio VAE is not in */vae. *or set audio-vae.");

    const char *second = real_file(models, REAL_VIDEO_VAE);
    assert_fails(comfy_model(transformer), new_request(NULL), NVFP4_ERROR_BAD_SETTING,
                 "Several files could be H3's video VAE. Set vae to one of: *_fp16.safetensors, *any name*");
    Nvfp4Model *chosen = comfy_model(transformer);
    nvfp4_model_set_component(chosen, NVFP4_COMPONENT_VAE, second);
    g_assert_cmpstr(prepare_ok(chosen, new_request(NULL))->model->paths.video_vae, ==, second);

    Nvfp4Model *mixed = comfy_model(transformer);
    nvfp4_model_set_component(mixed, NVFP4_COMPONENT_VAE, second);
    nvfp4_model_set_component(mixed, NVFP4_COMPONENT_TEXT_ENCODER, grown("model/text_encoder"));
    assert_fails(mixed, new_request(NULL), NVFP4_ERROR_BAD_MODEL, "*5120 wide, but the text encoder's is 32*");
}

static void test_no_tokenizer_offline(void)
{
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(context, real_file(real_components(), REAL_PRUNED_NVFP4));
    nvfp4_model_set_offline(model, TRUE);
    g_setenv("HF_HUB_CACHE", scratch_folder(), TRUE);
    assert_fails(model, new_request(NULL), NVFP4_ERROR_NOT_FOUND, "*MiniMaxAI/MiniMax-H3*tokenizer*");
}

static void assert_inspects(const char *options)
{
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(GError) error = NULL;
    Nvfp4Request *request = new_request(options);
    nvfp4_request_set_prompt(request, "");
    g_autofree char *text = nvfp4_inspect(context, grown("model"), request, NULL, &error);
    g_assert_no_error(error);
    g_autoptr(JsonNode) root = json_from_string(text, NULL);
    JsonObject *report = json_node_get_object(root);
    g_assert_cmpstr(json_object_get_string_member(report, "family"), ==, "minimax-h3");
    g_assert_cmpuint(json_array_get_length(json_object_get_array_member(report, "problems")), ==, 0);
    g_assert_true(json_object_has_member(report, "plan"));
}

static void test_inspect(void)
{
    assert_inspects(NULL);
    assert_inspects("variant=ref2va");
}

static const char *with_metadata(const char *name, const char *metadata)
{
    const char *path = changed_transformer(name, NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    Safetensors file = safetensors_open(folder, name);
    json_object_set_member(file.header, "__metadata__", json_from_string(metadata, NULL));
    safetensors_save(&file, folder, name);
    return path;
}

static void assert_identity(const char *path, const char *options, H3Variant variant, H3QkvOrder order)
{
    Nvfp4Request *request = new_request(options);
    if (variant == H3_REF2VA)
        paint(request, NVFP4_ROLE_REFERENCE, 8, 8, 1, 0);
    const H3Clip *clip = prepare_ok(tiny_model(path), request);
    g_assert_cmpint(clip->identity.variant, ==, variant);
    g_assert_cmpint(clip->identity.order, ==, order);
}

static void test_identity(void)
{
    Nvfp4Model *nameless = tiny_model(grown("original.safetensors"));
    assert_fails(nameless, new_request(NULL), NVFP4_ERROR_BAD_SETTING, "*Set options to variant=fl2va*variant=ref2va*");
    assert_fails(nameless, new_request("variant=fl2va"), NVFP4_ERROR_BAD_SETTING,
                 "*qkv-order=stacked*qkv-order=interleaved*");
    assert_bad_setting(new_request("qkv-order=stacked"), "*has no fused qkv layer*");

    const char *published = changed_transformer("minimax_h3_ref2va_pruned_int8_convrot.safetensors", NULL);
    assert_identity(published, NULL, H3_REF2VA, H3_QKV_STACKED);
    assert_identity(published, "variant=FL2VA, qkv-order=interleaved", H3_FL2VA, H3_QKV_INTERLEAVED);
    assert_identity(with_metadata("my_fl2va.safetensors", "{\"config\": \"{}\"}"), NULL, H3_FL2VA, H3_QKV_STACKED);
    assert_identity(
        with_metadata("minimax_h3_fl2va_bf16.safetensors", "{\"partition\": \"Ref2VA\", \"repo_id\": \"\"}"), NULL,
        H3_REF2VA, H3_QKV_INTERLEAVED);
    /* A converted file has the order of its source, even under a published name. */
    const char *converted = changed_transformer("minimax_h3_fl2va_nvfp4.safetensors", "quantize");
    assert_fails(tiny_model(converted), new_request(NULL), NVFP4_ERROR_BAD_SETTING, "*qkv-order=stacked*");
}

/* MiniMax's own layout, in which the video VAE has another name. */
static void test_official_folder(void)
{
    static const char *const links[][2] = {{"model/text_encoder", "text_encoder"},
                                           {"model/tokenizer", "tokenizer"},
                                           {"model/vae", "video_vae"},
                                           {"model/audio_vae", "audio_vae"}};
    const char *folder = scratch_folder();
    for (gsize i = 0; i < G_N_ELEMENTS(links); i++) {
        g_autofree char *link = g_build_filename(folder, links[i][1], NULL);
        g_assert_no_errno(symlink(grown(links[i][0]), link));
    }
    move(changed_transformer("a.safetensors", NULL), folder, "transformer/model.safetensors");
    write_in(folder, "transformer/config.json", "{\"_class_name\": \"MiniMaxH3DiTModel\", \"num_layers\": 2}", -1);
    write_in(folder, "model_index.json",
             "{\"_class_name\": \"MiniMaxH3Pipeline\", \"_minimax_h3\": {\"partition\": \"ref2va\", "
             "\"sigma_shift_scales\": {\"video\": 10.0, \"audio\": 2.0}}}",
             -1);
    assert_identity(folder, NULL, H3_REF2VA, H3_QKV_INTERLEAVED);
    const H3Clip *clip = prepare_ok(tiny_model(folder), new_request("variant=fl2va"));
    g_assert_cmpfloat(clip->schedule.video_shift, ==, 10);
    g_assert_cmpfloat(clip->schedule.sound_shift, ==, 2);
    edit_json(folder, "transformer/config.json", "num_layers", "3");
    assert_fails(tiny_model(folder), new_request(NULL), NVFP4_ERROR_BAD_MODEL, "*num_layers*shard is missing*");
}

/* A file with only a fused layer, whose values are `gain` times the size of the rest. Heads vary in size too. */
static H3QkvOrder test_weights(H3QkvOrder order, float gain)
{
    enum { HEADS = 56, HEAD_WIDTH = 4, WIDTH = 64, RUN = HEAD_WIDTH * WIDTH };
    g_autoptr(GRand) rand = g_rand_new_with_seed(1);
    g_autofree float *values = g_new(float, (gsize)3 * HEADS * RUN);
    for (int run = 0; run < 3 * HEADS; run++) {
        int part = order == H3_QKV_STACKED ? run / HEADS : run % 3;
        double size = g_rand_double_range(rand, 0.8, 1.25) * (part == 2 ? gain : 1);
        for (int i = 0; i < RUN; i++)
            values[run * RUN + i] = (float)g_rand_double_range(rand, -size, size);
    }
    const char *folder = scratch_folder();
    write_safetensors(folder, "a.safetensors",
                      "{\"blocks.0.attn.qkv_proj.weight\": {\"dtype\": \"F32\", \"shape\": [672, 64], "
                      "\"data_offsets\": [0, 172032]}}",
                      values, sizeof(float) * 3 * HEADS * RUN);
    const H3Config config = {.prefix = "", .width = WIDTH, .heads = HEADS, .head_width = HEAD_WIDTH, .layers = 1};
    return h3_qkv_test(&config, open_ok(folder, "a.safetensors"), &(LayoutOverrides){0});
}

static void test_qkv_order_from_weights(void)
{
    for (H3QkvOrder order = H3_QKV_STACKED; order <= H3_QKV_INTERLEAVED; order++) {
        g_assert_cmpint(test_weights(order, 1.3f), ==, order);
        g_assert_cmpint(test_weights(order, 0.7f), ==, order);
        g_assert_cmpint(test_weights(order, 1), ==, H3_QKV_UNKNOWN);
        g_assert_cmpint(test_weights(order, 0), ==, H3_QKV_UNKNOWN);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/real-size/files", test_real_files);
    if (g_test_slow())
        g_test_add_func("/real-size/adaln", test_adaln_is_never_resident);
    g_test_add_func("/real-size/convert", test_layers_to_quantize);
    g_test_add_func("/components", test_components);
    g_test_add_func("/no-tokenizer", test_no_tokenizer_offline);
    g_test_add_func("/inspect", test_inspect);
    g_test_add_func("/identity", test_identity);
    g_test_add_func("/official-folder", test_official_folder);
    g_test_add_func("/qkv-order-from-weights", test_qkv_order_from_weights);
    return run_h3_tests();
}
