/* Model folders as users have them: damaged ones are refused by name, and harmless differences change nothing. */
#include <glib/gstdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support.h"

#define WEIGHTS "transformer/diffusion_pytorch_model.safetensors"
#define VAE_WEIGHTS "vae/diffusion_pytorch_model.safetensors"
#define SHARD "transformer/diffusion_pytorch_model-00002-of-00002.safetensors"
#define CONFIG "transformer/config.json"
#define LAYER "layers.1.mlp_moe_gen.up_proj"

static void assert_folder_refused(const char *folder, Nvfp4Error code, const char *pattern)
{
    g_autoptr(Nvfp4Request) request = small_request();
    assert_refused(folder, request, code, pattern);
}

static void assert_like_original(const char *folder, const char *original)
{
    g_autoptr(Nvfp4Request) request = small_request();
    g_autoptr(GBytes) got = generate_ok(folder, request);
    g_autoptr(GBytes) want = generate_ok(original, request);
    g_assert_true(g_bytes_equal(got, want));
}

static void test_wrong_paths(void)
{
    assert_folder_refused(COSMOS3 "/absent\xff%s", NVFP4_ERROR_NOT_FOUND, "*absent*%s*does not exist*");
    assert_folder_refused("", NVFP4_ERROR_NOT_FOUND, "*does not exist*");
    assert_folder_refused(COSMOS3 "/nano/transformer", NVFP4_ERROR_NOT_FOUND, "*no model_index.json*top folder*");
    assert_folder_refused(COSMOS3 "/nano/" WEIGHTS, NVFP4_ERROR_BAD_SETTING, "*is a file*folder*");
}

static void test_missing_files(void)
{
    static const char *const cases[][2] = {
        {SHARD, "*00002-of-00002.safetensors*"},
        {CONFIG, "*transformer/config.json*"},
        {VAE_WEIGHTS, "*vae holds no .safetensors*"},
        {"scheduler/scheduler_config.json", "*scheduler_config.json*"},
        {"text_tokenizer/tokenizer.json", "*tokenizer.json*"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *folder = copy_model("edge");
        remove_in(folder, cases[i][0]);
        assert_folder_refused(folder, NVFP4_ERROR_NOT_FOUND, cases[i][1]);
    }
}

static void test_pipe_in_place_of_a_file(void)
{
    g_autofree char *folder = copy_model("edge"), *path = g_build_filename(folder, SHARD, NULL);
    remove_in(folder, SHARD);
    g_assert_no_errno(mkfifo(path, 0600));
    assert_folder_refused(folder, NVFP4_ERROR_NOT_FOUND, "*00002.safetensors is not a regular file*");
}

static void test_truncated_shard(void)
{
    g_autofree char *folder = copy_model("edge");
    g_autoptr(GBytes) shard = read_in(folder, SHARD);
    gsize size = g_bytes_get_size(shard), lengths[] = {0, 5, 100, size / 2, size - 1};
    for (gsize i = 0; i < G_N_ELEMENTS(lengths); i++) {
        write_in(folder, SHARD, g_bytes_get_data(shard, NULL), (gssize)lengths[i]);
        assert_folder_refused(folder, NVFP4_ERROR_BAD_MODEL, "*00002-of-00002.safetensors is truncated*");
    }
}

static void test_foreign_contents(void)
{
    static const char *const cases[][3] = {
        {WEIGHTS, "version https://git-lfs.github.com/spec/v1\n", "*safetensors is a Git LFS pointer*"},
        {WEIGHTS, "<!DOCTYPE html><html>", "*safetensors is a web page*"},
        {WEIGHTS, "PK\3\4 some archive", "*safetensors is truncated*zip archive*"},
        {WEIGHTS, "GGUF\3 some tensors", "*safetensors is a GGUF file*"},
        {"text_tokenizer/vocab.json", "version https://git-lfs.github.com/spec/v1\n", "*json is a Git LFS pointer*"},
        {CONFIG, "\n<!DOCTYPE html><html>", "*config.json is a web page*"},
        {CONFIG, "", "*config.json does not hold a JSON object: it is empty*"},
        {CONFIG, "{\"_class_name\": \"Infinity\"}", "*\"_class_name\" is \"Infinity\"*"},
        {"nvfp4.json", "{\"defaults\": {\"guidance\": -Infinity}}", "*\"guidance\" is -inf*"},
        {CONFIG, "{\"hidden_size\": ", "*config.json does not hold a JSON object*"},
        {CONFIG, "[1]", "*config.json does not hold a JSON object*"},
        {CONFIG, "{\"a\": \"\\u0000\"}", "*config.json*NUL*"},
        {CONFIG, "\xff\xfe{", "*config.json is not UTF-8*"},
        {"transformer/x.safetensors.index.json", "{\"weight_map\": {\"a\": \"../vae/b\"}}", "*weight_map*same folder*"},
        {"nvfp4.json", "{\"version\": 2}", "*nvfp4.json*\"version\" is 2*"},
        {"nvfp4.json", "{\"defaults\": {\"steps\": \"many\"}}", "*nvfp4.json*\"steps\" is \"many\"*"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *folder = copy_model("nano");
        write_in(folder, cases[i][0], cases[i][1], -1);
        assert_folder_refused(folder, NVFP4_ERROR_BAD_MODEL, cases[i][2]);
    }
}

static void test_deep_nesting(void)
{
    g_autofree char *folder = copy_model("nano"), *brackets = g_strnfill(1000000, '[');
    g_autofree char *text = g_strconcat("{\"a\":", brackets, NULL);
    write_in(folder, CONFIG, text, -1);
    assert_folder_refused(folder, NVFP4_ERROR_BAD_MODEL, "*config.json*nests more than 64*");
}

static void test_bad_configs(void)
{
    static const char *const cases[][4] = {
        {"model_index.json", "_class_name", "\"FluxPipeline\"", "*model_index.json*FluxPipeline*Cosmos3*"},
        {"model_index.json", "default_use_system_prompt", "1", "*\"default_use_system_prompt\" is 1*true or false*"},
        {CONFIG, "hidden_size", "\"48\"", "*config.json, \"hidden_size\" is \"48\"*whole number*"},
        {CONFIG, "hidden_size", "48.5", "*\"hidden_size\" is 48.5*"},
        {CONFIG, "hidden_size", "64", "*embed_tokens.weight*[1024, 48]*[1024, 64]*"},
        {CONFIG, "num_hidden_layers", "4000000000", "*\"num_hidden_layers\"*"},
        {CONFIG, "num_hidden_layers", "3", "*layers.2.*is missing*"},
        {CONFIG, "num_hidden_layers", "1", "*layers.1.*has no place*"},
        {CONFIG, "num_key_value_heads", "0", "*\"num_key_value_heads\" is 0*"},
        {CONFIG, "num_key_value_heads", "3", "*\"num_key_value_heads\" is 3*divisor*"},
        {CONFIG, "video_temporal_causal", "true", "*\"video_temporal_causal\" is true*"},
        {CONFIG, "hidden_act", "\"gelu\"", "*\"hidden_act\" is \"gelu\"*silu*"},
        {CONFIG, "rope_axes_dim", "[1, 2]", "*\"rope_axes_dim\"*three*"},
        {CONFIG, "rope_scaling", "{\"mrope_section\": [1, 2, 3, 4]}", "*config.json, \"mrope_section\"*"},
        {"vae/config.json", "latents_std", "[1]", "*vae/config.json, \"latents_std\"*48*"},
        {"vae/config.json", "scale_factor_spatial", "8", "*\"scale_factor_spatial\" is 8*16*"},
        {"vae/config.json", "temperal_downsample", "[true]", "*\"temperal_downsample\"*"},
        {"scheduler/scheduler_config.json", "solver_order", "3", "*\"solver_order\" is 3*"},
        {"scheduler/scheduler_config.json", "prediction_type", "\"epsilon\"", "*\"prediction_type\"*flow_prediction*"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *folder = copy_model("nano");
        edit_json(folder, cases[i][0], cases[i][1], cases[i][2]);
        assert_folder_refused(folder, NVFP4_ERROR_BAD_MODEL, cases[i][3]);
    }
}

#define SCALAR "{\"dtype\": \"F32\", \"shape\": [], \"data_offsets\": [0, 4]}"

static void test_bad_tensors(void)
{
    /* A tensor, its new entry or NULL to remove it, and the message. */
    static const char *const cases[][3] = {
        {"proj_in.bias", NULL, "Tensor proj_in.bias is missing*"},
        {LAYER ".weight", NULL, "Tensor " LAYER ".weight is missing*"},
        {LAYER ".weight_quantizer._scale", NULL, "*" LAYER ".weight_quantizer._scale is missing*"},
        {LAYER ".weight_quantizer._double_scale", NULL, "*" LAYER ".weight_quantizer._double_scale is missing*"},
        {LAYER ".weight_quantizer._pre_quant_scale", SCALAR, "*weight_quantizer._pre_quant_scale*has no place*"},
        {LAYER ".svdquant_lora_a", SCALAR, "*svdquant_lora_a*SVDQuant*not supported*"},
        {LAYER ".comfy_quant", SCALAR, "*comfy_quant*ComfyUI*"},
        {LAYER ".weight", "{\"dtype\": \"U8\", \"shape\": [24, 144], \"data_offsets\": [0, 3456]}",
         "*" LAYER ".weight*shape [24, 144], but should have [144, 24]*"},
        {LAYER ".weight", "{\"dtype\": \"F8_E4M3\", \"shape\": [144, 48], \"data_offsets\": [0, 6912]}",
         "*" LAYER ".weight*is F8_E4M3*"},
        {LAYER ".weight_quantizer._scale", "{\"dtype\": \"U8\", \"shape\": [512], \"data_offsets\": [0, 512]}",
         "*_scale*shape [512], but should have*"},
        {"proj_in.bias", "{\"dtype\": \"BF16\", \"shape\": [48], \"data_offsets\": [0, 4]}", "*proj_in.bias*offsets*"},
        {"proj_in.bias", "{\"dtype\": \"U8\", \"shape\": [-1], \"data_offsets\": [1, 0]}", "*proj_in.bias*shape*"},
        {"proj_in.bias", "{\"dtype\": \"F32\", \"shape\": [4294967296, 4294967296], \"data_offsets\": [0, 0]}",
         "*proj_in.bias*impossible shape*"},
        {"proj_in.bias", "{\"dtype\": 3}", "*proj_in.bias*dtype*"},
        {"proj_in.bias", "[]", "*proj_in.bias*not an object*"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *folder = copy_model("nano");
        Safetensors file = safetensors_open(folder, WEIGHTS);
        if (cases[i][1])
            json_object_set_member(file.header, cases[i][0], json_from_string(cases[i][1], NULL));
        else
            json_object_remove_member(file.header, cases[i][0]);
        safetensors_save(&file, folder, WEIGHTS);
        assert_folder_refused(folder, NVFP4_ERROR_BAD_MODEL, cases[i][2]);
    }
}

static void test_two_sets_of_weights(void)
{
    g_autofree char *folder = copy_model("nano");
    Safetensors file = safetensors_open(folder, WEIGHTS);
    safetensors_save(&file, folder, "transformer/copy.safetensors");
    assert_folder_refused(folder, NVFP4_ERROR_BAD_MODEL, "*in both*copy.safetensors*");
}

static void test_non_finite_weights(void)
{
    static const char *const cases[][3] = {
        {WEIGHTS, LAYER ".weight_quantizer._scale", "The transformer gave non-finite*"},
        {WEIGHTS, LAYER ".input_quantizer._pre_quant_scale", "The transformer gave non-finite*"},
        {WEIGHTS, "layers.0.self_attn.norm_k.weight", "The transformer gave non-finite*"},
        {WEIGHTS, LAYER ".weight_quantizer._double_scale", "*_double_scale*not finite*"},
        {VAE_WEIGHTS, "decoder.conv_in.weight", "The video decoder gave non-finite*"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *folder = copy_model("nano");
        Safetensors file = safetensors_open(folder, cases[i][0]);
        gsize size;
        guint8 *bytes = safetensors_tensor(&file, cases[i][1], &size);
        memset(bytes + size - 2, 0xff, 2); /* NaN in every type */
        safetensors_save(&file, folder, cases[i][0]);
        g_autoptr(Nvfp4Request) request = small_request();
        assert_refused(folder, request, NVFP4_ERROR_BAD_MODEL, cases[i][2]);
        nvfp4_request_set_precision(request, NVFP4_PRECISION_EXACT);
        assert_refused(folder, request, NVFP4_ERROR_BAD_MODEL, cases[i][2]);
    }
}

static void truncate_after_a_step(Nvfp4Phase phase, gint64 done, G_GNUC_UNUSED gint64 total, G_GNUC_UNUSED double eta,
                                  gpointer path)
{
    if (phase == NVFP4_PHASE_DENOISE && done == 1)
        g_assert_no_errno(truncate(path, 0));
}

static void test_truncated_between_steps(void)
{
    g_autofree char *folder = copy_model("nano"), *path = g_build_filename(folder, WEIGHTS, NULL);
    g_autoptr(Nvfp4Request) request = small_request();
    nvfp4_request_set_progress_func(request, truncate_after_a_step, path);
    assert_refused(folder, request, NVFP4_ERROR_BAD_MODEL, "*safetensors has changed*");
}

static void test_truncated_after_loading(void)
{
    g_autofree char *folder = copy_model("nano"), *path = g_build_filename(folder, WEIGHTS, NULL);
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(context, folder);
    g_autoptr(Nvfp4Request) request = small_request();
    g_autoptr(GByteArray) frames = g_byte_array_new();
    g_autoptr(GError) error = NULL;
    collect_frames(request, frames);
    g_autoptr(Nvfp4Job) job = nvfp4_job_new(model, request, NULL, &error);
    g_assert_no_error(error);
    struct stat status;
    g_assert_no_errno(stat(path, &status));
    g_assert_no_errno(truncate(path, status.st_size - 20000));
    g_assert_false(nvfp4_job_generate(job, NULL, &error));
    g_assert_error(error, NVFP4_ERROR, NVFP4_ERROR_BAD_MODEL);
    g_assert_nonnull(strstr(error->message, "has changed"));
}

static const char *const text_files[] = {"model_index.json",
                                         CONFIG,
                                         "vae/config.json",
                                         "scheduler/scheduler_config.json",
                                         "text_tokenizer/merges.txt",
                                         "text_tokenizer/vocab.json",
                                         "text_tokenizer/tokenizer_config.json"};

static void test_saved_on_windows(void)
{
    g_autofree char *folder = copy_model("nano");
    for (gsize i = 0; i < G_N_ELEMENTS(text_files); i++) {
        g_autoptr(GBytes) before = read_in(folder, text_files[i]);
        g_autoptr(GString) text = g_string_new("\xef\xbb\xbf");
        g_string_append_printf(text, "%s\n\n", (const char *)g_bytes_get_data(before, NULL));
        g_string_replace(text, "\n", "\r\n", 0);
        write_in(folder, text_files[i], text->str, -1);
    }
    assert_like_original(folder, COSMOS3 "/nano");
}

/* diffusers keeps the settings of a scheduler that another was made from. */
static void test_infinity(void)
{
    g_autofree char *folder = copy_model("nano");
    g_autoptr(GBytes) before = read_in(folder, "scheduler/scheduler_config.json");
    g_autofree char *text =
        g_strconcat("{\"lambda_min_clipped\": -Infinity,", (const char *)g_bytes_get_data(before, NULL) + 1, NULL);
    write_in(folder, "scheduler/scheduler_config.json", text, -1);
    assert_like_original(folder, COSMOS3 "/nano");
}

static void link_to_blob(const char *folder, const char *file)
{
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA1, file, -1);
    g_autofree char *path = g_build_filename(folder, file, NULL), *blob = g_build_filename(folder, "..", hash, NULL);
    g_autofree char *target = g_strconcat(strchr(file, '/') ? "../../" : "../", hash, NULL);
    g_assert_no_errno(g_rename(path, blob));
    g_assert_no_errno(symlink(target, path));
}

static void test_hub_cache(void)
{
    g_autofree char *folder = copy_model("nano");
    for (gsize i = 0; i < G_N_ELEMENTS(text_files); i++)
        link_to_blob(folder, text_files[i]);
    link_to_blob(folder, WEIGHTS);
    link_to_blob(folder, VAE_WEIGHTS);
    assert_like_original(folder, COSMOS3 "/nano");
}

static void test_home_folder(void)
{
    g_autofree char *folder = copy_model("nano"), *link = g_build_filename(g_get_home_dir(), "modèle", NULL);
    g_assert_no_errno(symlink(folder, link));
    assert_like_original("~/modèle", COSMOS3 "/nano");
    g_assert_no_errno(g_unlink(link));
}

static void test_unaligned_data(void)
{
    static const char *const cases[][3] = {{"nano", WEIGHTS, COSMOS3 "/nano"}, {"edge", SHARD, COSMOS3 "/edge"}};
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *folder = copy_model(cases[i][0]);
        Safetensors weights = safetensors_open(folder, cases[i][1]), vae = safetensors_open(folder, VAE_WEIGHTS);
        safetensors_save(&weights, folder, cases[i][1]);
        safetensors_save(&vae, folder, VAE_WEIGHTS);
        assert_like_original(folder, cases[i][2]);
    }
}

/* Whoever opened this pipe in the usual way would wait for ever. */
static void test_other_files_stay_shut(void)
{
    g_autofree char *folder = copy_model("nano");
    g_autofree char *pickle = g_build_filename(folder, "transformer", "modelopt_state.pt", NULL);
    g_assert_no_errno(mkfifo(pickle, 0600));
    write_in(folder, "transformer/._diffusion_pytorch_model.safetensors", "from macOS", -1);
    write_in(folder, "model.safetensors.index.json", "stale", -1);
    write_in(folder, "transformer/old.safetensors.index.json", "{\"weight_map\": {\"a\": \"gone.safetensors\"}}", -1);
    write_in(folder, "vae/diffusion_pytorch_model.fp16.safetensors", "a variant", -1);
    assert_like_original(folder, COSMOS3 "/nano");
}

static void test_distilled_forms(void)
{
    g_autofree char *folder = copy_model("distilled");
    g_autoptr(Nvfp4Request) request = small_request();
    nvfp4_request_set_steps(request, 0);
    edit_json(folder, "modular_model_index.json", "default_use_system_prompt", "false");
    g_autoptr(GBytes) from_index = generate_ok(folder, request);

    remove_in(folder, "modular_model_index.json");
    assert_refused(folder, request, NVFP4_ERROR_BAD_MODEL, "*scheduler_config.json*t_list*distilled_sigmas*");
    edit_json(folder, "scheduler/scheduler_config.json", "fixed_step_sampler_config",
              "{\"t_list\": [1.0, 0.9375, 0.8333333333333334, 0.625]}");
    nvfp4_request_set_options(request, "system-prompt=false");
    g_autoptr(GBytes) from_scheduler = generate_ok(folder, request);
    g_assert_true(g_bytes_equal(from_index, from_scheduler));
}

int main(int argc, char **argv)
{
    /* G_TEST_OPTION_ISOLATE_DIRS leaks the paths that it replaces. */
    g_autofree char *home = g_dir_make_tmp("nvfp4-home-XXXXXX", NULL);
    g_setenv("HOME", home, TRUE);
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/refused/wrong-paths", test_wrong_paths);
    g_test_add_func("/refused/missing-files", test_missing_files);
    g_test_add_func("/refused/pipe", test_pipe_in_place_of_a_file);
    g_test_add_func("/refused/truncated-shard", test_truncated_shard);
    g_test_add_func("/refused/foreign-contents", test_foreign_contents);
    g_test_add_func("/refused/deep-nesting", test_deep_nesting);
    g_test_add_func("/refused/bad-configs", test_bad_configs);
    g_test_add_func("/refused/bad-tensors", test_bad_tensors);
    g_test_add_func("/refused/two-sets-of-weights", test_two_sets_of_weights);
    g_test_add_func("/refused/non-finite-weights", test_non_finite_weights);
    g_test_add_func("/refused/truncated-after-loading", test_truncated_after_loading);
    g_test_add_func("/refused/truncated-between-steps", test_truncated_between_steps);
    g_test_add_func("/accepted/saved-on-windows", test_saved_on_windows);
    g_test_add_func("/accepted/infinity", test_infinity);
    g_test_add_func("/accepted/hub-cache", test_hub_cache);
    g_test_add_func("/accepted/home-folder", test_home_folder);
    g_test_add_func("/accepted/unaligned-data", test_unaligned_data);
    g_test_add_func("/accepted/other-files", test_other_files_stay_shut);
    g_test_add_func("/accepted/distilled-forms", test_distilled_forms);
    int status = g_test_run();
    g_rmdir(home);
    return status;
}
