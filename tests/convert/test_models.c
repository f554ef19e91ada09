/* Which layers and files a conversion takes, and that the result runs. */
#include "conversion.h"
#include "convert/policy.h"
#include "convert/source.h"

#define DEFAULTS options_for(RECIPE_COMFY_NVFP4)

static const struct {
    const char *family, *variant, *quantized, *kept;
} families[] = {
    {"cosmos3", "edge",
     "layers.0.self_attn.to_q layers.0.self_attn.to_k layers.0.self_attn.to_v layers.0.self_attn.to_out "
     "layers.0.self_attn.add_q_proj layers.0.self_attn.add_k_proj layers.0.self_attn.add_v_proj "
     "layers.0.self_attn.to_add_out layers.35.mlp.gate_proj layers.35.mlp.up_proj layers.35.mlp_moe_gen.down_proj",
     "layers.0.self_attn.k_norm_und_for_gen embed_tokens lm_head proj_in proj_out time_embedder.linear_1"},
    {"cosmos2.5", "transfer",
     "net.blocks.0.self_attn.q_proj net.blocks.0.cross_attn.k_proj net.blocks.27.self_attn.output_proj "
     "net.blocks.1.mlp.layer1 net.control_blocks.3.mlp.layer2",
     "net.crossattn_proj.0 net.blocks.0.adaln_modulation_self_attn.1 net.control_blocks.0.after_proj "
     "net.final_layer.linear net.x_embedder.proj.1"},
    {"cosmos2.5", "predict",
     "transformer_blocks.0.attn1.to_q transformer_blocks.0.attn2.to_v transformer_blocks.0.attn2.to_out.0 "
     "transformer_blocks.0.ff.net.0.proj transformer_blocks.0.ff.net.2",
     "crossattn_proj.0 time_embed.t_embedder.linear_1 transformer_blocks.0.norm1.linear_2 proj_out"},
    {"cosmos2.5", "controlnet", "control_blocks.0.attn1.to_k control_blocks.0.ff.net.2",
     "crossattn_proj.0 time_embed.t_embedder.linear_1 patch_embed_base.proj control_blocks.0.before_proj"},
    {"minimax-h3", "full", "blocks.0.attn.qkv_proj blocks.0.attn.out_proj blocks.49.mlp.fc1 blocks.49.mlp.fc2",
     "blocks.0.adaln_proj.linear token_refiner.blocks.0.attn.qkv_proj token_refiner.blocks.0.mlp.fc1 condition_proj "
     "final_layer.video_out"},
    {"minimax-h3", "full",
     "transformer_blocks.0.attn.to_k transformer_blocks.0.attn.to_out.0 transformer_blocks.0.ff.net.0.proj "
     "transformer_blocks.0.ff.net.2",
     "token_refiner.refiner_blocks.0.attn.to_q audio_proj_in transformer_blocks.0.adaln_proj.linear norm_out.linear"},
    {"mage-flow", "unknown",
     "transformer_blocks.0.attn.to_q transformer_blocks.11.attn.add_v_proj transformer_blocks.8.img_mlp.net.2 "
     "transformer_blocks.10.img_mlp.net.0.proj transformer_blocks.11.txt_mlp.net.2",
     "img_in norm_out.linear transformer_blocks.0.img_mod.1 transformer_blocks.0.attn.to_out.0 "
     "transformer_blocks.9.img_mlp.net.2 transformer_blocks.10.img_mlp.net.2 transformer_blocks.11.img_mlp.net.2 "
     "transformer_blocks.11.img_mlp.net.0.proj"},
};

static const char *write_layers(const char *layers, int columns)
{
    g_autoptr(GString) names = g_string_new(layers);
    g_string_replace(names, " ", ".weight ", 0);
    return write_matrices(g_string_append(names, ".weight")->str, 2, columns, NULL);
}

static void assert_types(const Checkpoint *checkpoint, const char *layers, const char *dtype)
{
    g_auto(GStrv) names = g_strsplit(layers, " ", -1);
    for (char **name = names; *name; name++)
        if (!g_str_equal(tensor_of(checkpoint, *name, ".weight")->dtype, dtype))
            g_error("%s is not %s", *name, dtype);
}

static void test_policies(void)
{
    const char *path = in_folder(scratch_folder(), "out");
    for (gsize i = 0; i < G_N_ELEMENTS(families); i++) {
        g_autofree char *layers = g_strjoin(" ", families[i].quantized, families[i].kept, NULL);
        convert_ok(write_layers(layers, 128), path, DEFAULTS);
        const Checkpoint *ours = open_tensors(path);
        assert_types(ours, families[i].quantized, "U8");
        assert_types(ours, families[i].kept, "BF16");
        g_assert_cmpstr(metadata_of(ours, "nvfp4.family"), ==, families[i].family);
        g_assert_cmpstr(metadata_of(ours, "nvfp4.variant"), ==, families[i].variant);
        g_assert_cmpstr(policy_find(ours)->family, ==, families[i].family);
    }
    const char *qwen_image = write_layers("img_in transformer_blocks.0.img_mod.1", 64);
    assert_fails(qwen_image, path, DEFAULTS, NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING,
                 "*is not a transformer of*--include*");
}

static Nvfp4ConvertOptions *with_patterns(const char *include, const char *exclude)
{
    Nvfp4ConvertOptions *options = DEFAULTS;
    if (include)
        nvfp4_convert_options_include(options, include);
    if (exclude)
        nvfp4_convert_options_exclude(options, exclude);
    return options;
}

static void test_patterns(void)
{
    const char *path = in_folder(scratch_folder(), "out.safetensors");
    convert_ok(EDGE, path, with_patterns("*", "layers.?.mlp.*"));
    const Checkpoint *ours = open_tensors(path);
    assert_types(ours, "lm_head proj_in layers.0.self_attn.to_q layers.1.mlp_moe_gen.up_proj", "U8");
    assert_types(ours, "layers.1.mlp.up_proj", "F32");
    g_assert_null(tensor_of(ours, "embed_tokens", ".weight_scale"));
    g_assert_null(tensor_of(ours, "action_proj_in.fc", ".weight_scale"));
}

static void refuse(const char *source, const Nvfp4ConvertOptions *options, Nvfp4Error code, const char *pattern)
{
    const char *folder = scratch_folder();
    assert_fails(source, in_folder(folder, "out"), options, NVFP4_ERROR, (int)code, pattern);
    assert_holds(folder, "");
}

static void test_bad_settings(void)
{
    const Nvfp4Error bad = NVFP4_ERROR_BAD_SETTING;
    refuse(EDGE, with_patterns("mlp", NULL), bad, "--include 'mlp' matches no linear layer*such as layers.0.*");
    refuse(EDGE, with_patterns("embed_tokens", NULL), bad, "--include 'embed_tokens' matches no linear layer*");
    refuse(EDGE, with_patterns(NULL, "layers.9.*"), bad, "--exclude 'layers.9.*' matches no linear layer*");
    refuse(EDGE, with_patterns("proj_in", "proj_*"), bad, "Every layer of --include 'proj_in' is excluded too*");
    refuse(EDGE, with_patterns(NULL, "*"), bad, "No layer of * is left to quantize*");
    refuse(EDGE, options_for(RECIPE_COMFY_CONVROT), bad, "Layer layers.0.* has 144 inputs, and convrot_w4a4 *256*");
    refuse(write_layers("blocks.0.attn.qkv_proj", 24), options_for(RECIPE_MODELOPT_NVFP4), bad, "*multiple of 16*");
    refuse(write_layers("blocks.0.attn.qkv_proj", 0), DEFAULTS, bad, "Layer blocks.0.attn.qkv_proj is empty*");

    Nvfp4ConvertOptions *options = options_for(RECIPE_COMFY_CONVROT);
    nvfp4_convert_options_set_full_precision_matmul(options, TRUE);
    refuse(EDGE, options, bad, "convrot_w4a4 *Leave out --fpmm.");
    nvfp4_convert_options_set_layout(options, NVFP4_LAYOUT_MODELOPT);
    refuse(EDGE, options, bad, "ModelOpt's layout cannot hold convrot_w4a4*");
    nvfp4_convert_options_set_algorithm(options, NVFP4_ALGORITHM_NVFP4);
    refuse(EDGE, options, bad, "ModelOpt's *Leave out --fpmm.");
    options = DEFAULTS;
    nvfp4_convert_options_set_threads(options, 100000);
    refuse(EDGE, options, bad, "--threads is out of range*");
}

static void test_bad_sources(void)
{
    static const char *const quantized[] = {COSMOS3 "/nano", COSMOS3 "/distilled", COSMOS3 "/super",
                                            CONVERT "/convrot.safetensors", CONVERT "/version-1/comfy.safetensors"};
    for (gsize i = 0; i < G_N_ELEMENTS(quantized); i++)
        refuse(quantized[i], DEFAULTS, NVFP4_ERROR_BAD_MODEL, "* is already quantized*");
    refuse(write_matrices("mask", 2, 2, NULL), with_patterns("*", NULL), NVFP4_ERROR_BAD_MODEL, "*no linear layer*");

    g_autofree char *model = copy_model("edge");
    shell_in(model, "ln -s . scheduler/loop");
    refuse(model, DEFAULTS, NVFP4_ERROR_BAD_MODEL, "*a link that leads in a circle*");
    shell_in(model, "rm scheduler/loop; ln -s nowhere scheduler/dangling.json");
    refuse(model, DEFAULTS, NVFP4_ERROR_NOT_FOUND, "Cannot open *dangling.json*");
    shell_in(model, "rm scheduler/dangling.json; truncate -s -100 vae/" WEIGHTS);
    refuse(model, DEFAULTS, NVFP4_ERROR_BAD_MODEL, "*vae/" WEIGHTS "*");
    shell_in(model, "rm -r transformer");
    refuse(model, DEFAULTS, NVFP4_ERROR_NOT_FOUND, "*holds no transformer folder*");
}

static void keep_notice(G_GNUC_UNUSED Nvfp4Notice level, const char *text, gpointer notices)
{
    g_string_append(notices, text);
}

static void follow_progress(Nvfp4Phase phase, gint64 done, gint64 total, G_GNUC_UNUSED double eta, gpointer data)
{
    gint64 *left = data;
    g_assert_cmpint(phase, ==, NVFP4_PHASE_LOAD);
    g_assert_true(*left < 0 ? done == 0 : total - done < *left);
    *left = total - done;
}

static void test_snapshot(void)
{
    const char *folder = scratch_folder(), *out = in_folder(folder, "out");
    shell_in(folder,
             "cp -r '" EDGE "' blobs; mkdir -p models--org--my-model/snapshots;"
             "cp -rs \"$PWD/blobs\" models--org--my-model/snapshots/abc; cd models--org--my-model/snapshots/abc;"
             "mkdir vision_encoder .cache; touch LICENSE config.json vae/diffusion_pytorch_model.bin vae/._x;"
             "mv transformer inner; mkdir transformer; mv inner transformer/transformer");
    Nvfp4ConvertOptions *options = DEFAULTS;
    g_autoptr(GString) notices = g_string_new(NULL);
    gint64 left = -1;
    nvfp4_convert_options_set_notice_func(options, keep_notice, notices);
    nvfp4_convert_options_set_progress_func(options, follow_progress, &left);
    convert_ok(in_folder(folder, "models--org--my-model/snapshots/abc"), out, options);

    g_assert_cmpint(left, ==, 0);
    g_assert_true(g_str_has_suffix(notices->str, ": config.json, vae/diffusion_pytorch_model.bin, vision_encoder."));
    assert_holds(out, "LICENSE model_index.json scheduler text_tokenizer transformer vae");
    assert_holds(in_folder(out, "transformer"), "config.json " WEIGHTS);
    shell_in(folder, "test -z \"$(find out -type l)\"; diff -r -x transformer -x LICENSE blobs out");
    const Checkpoint *ours = open_tensors(in_folder(out, "transformer"));
    g_assert_cmpstr(metadata_of(ours, "nvfp4.source"), ==, "hf://org/my-model@abc");
}

static void test_shards(void)
{
    const char *folder = scratch_folder();
    convert_ok(EDGE "/transformer", in_folder(folder, "one.SafeTensors"), DEFAULTS);
    convert_ok(EDGE "/transformer/", in_folder(folder, "folder"), DEFAULTS);
    assert_holds(in_folder(folder, "folder"), "config.json " WEIGHTS);
    assert_same_file(in_folder(folder, "one.SafeTensors"), in_folder(folder, "folder/" WEIGHTS));
}

/* Copies that were expanded again often keep these, and they would mislead a reader of the new file. */
static void test_stale_descriptions(void)
{
    g_autofree char *model = copy_model("edge");
    const char *shard = "transformer/diffusion_pytorch_model-00002-of-00002.safetensors";
    edit_json(model, "transformer/config.json", "quantization_config", "{\"quant_method\": \"modelopt\"}");
    Safetensors file = safetensors_open(model, shard);
    JsonObject *metadata = json_object_new();
    json_object_set_object_member(file.header, "__metadata__", metadata);
    json_object_set_string_member(metadata, "quantization_config", "{}");
    json_object_set_string_member(metadata, "_quantization_metadata", "{}");
    json_object_set_string_member(metadata, "nvfp4.layout", "modelopt");
    safetensors_save(&file, model, shard);
    const char *out = in_folder(scratch_folder(), "out");
    convert_ok(model, out, DEFAULTS);
    shell_in(out, "grep -q hidden_size transformer/config.json; ! grep -r quantization_ transformer");
    g_assert_cmpstr(metadata_of(open_tensors(in_folder(out, "transformer")), "nvfp4.layout"), ==, "comfy");
}

static void test_source_names(void)
{
    static const char *const cases[][3] = {
        {EDGE "/", EDGE "/", "edge"},
        {"~/private/model.pt", "/home/me/private/model.pt", "model.pt"},
        {"Cosmos3-Nano", "/home/me/cache/x", "Cosmos3-Nano"},
        {"short", "/home/me/hub/models--a--b/snapshots/1f/dit/c.pt", "hf://a/b@1f/dit/c.pt"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *name = source_public_name(cases[i][0], cases[i][1]);
        g_assert_cmpstr(name, ==, cases[i][2]);
    }
}

/* The files of format version 1 stay as they were released, and their tensors equal the upstream quantizers'. */
static void test_version_1(gconstpointer layout)
{
    const char *out = in_folder(scratch_folder(), "out");
    g_autofree char *released = g_strdup_printf(CONVERT "/version-1/%s.safetensors", (const char *)layout);
    gboolean comfy = g_str_equal(layout, "comfy");
    convert_ok(EDGE, out, options_for(comfy ? RECIPE_COMFY_NVFP4 : RECIPE_MODELOPT_NVFP4));
    assert_same_file(in_folder(out, "transformer/" WEIGHTS), released);
    const Checkpoint *ours = open_tensors(released);
    g_assert_cmpstr(metadata_of(ours, "nvfp4.format_version"), ==, "1");
    g_assert_cmpstr(metadata_of(ours, "nvfp4.layout"), ==, layout);
    shell_in(out, comfy ? "cmp transformer/config.json '" EDGE "/transformer/config.json'"
                        : "grep -q W4A16_NVFP4 transformer/config.json");

    /* Without our metadata it is the upstream tool's file, and must be read the same way. */
    g_autoptr(Nvfp4Request) request = small_request();
    g_autoptr(GBytes) frames = generate_ok(out, request);
    Safetensors file = safetensors_open(out, "transformer/" WEIGHTS);
    json_object_remove_member(file.header, "__metadata__");
    safetensors_save(&file, out, "transformer/" WEIGHTS);
    g_autoptr(GBytes) upstream = generate_ok(out, request);
    g_assert_true(g_bytes_equal(frames, upstream));
}

/* Only the time embedder is wide enough to rotate here. */
static void test_convrot_runs(void)
{
    const char *out = in_folder(scratch_folder(), "out");
    Nvfp4ConvertOptions *options = with_patterns("time_embedder.linear_1", "layers.*");
    nvfp4_convert_options_set_algorithm(options, NVFP4_ALGORITHM_CONVROT_W4A4);
    convert_ok(EDGE, out, options);
    assert_types(open_tensors(in_folder(out, "transformer")), "time_embedder.linear_1", "I8");
    g_autoptr(Nvfp4Request) request = small_request();
    g_autoptr(GBytes) frames = generate_ok(out, request);
    g_autoptr(GBytes) original = generate_ok(EDGE, request);
    g_assert_false(g_bytes_equal(frames, original));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/convert/policies", test_policies);
    g_test_add_func("/convert/patterns", test_patterns);
    g_test_add_func("/convert/bad-settings", test_bad_settings);
    g_test_add_func("/convert/bad-sources", test_bad_sources);
    g_test_add_func("/convert/snapshot", test_snapshot);
    g_test_add_func("/convert/shards", test_shards);
    g_test_add_func("/convert/stale-descriptions", test_stale_descriptions);
    g_test_add_func("/convert/source-names", test_source_names);
    g_test_add_data_func("/convert/version-1/modelopt", "modelopt", test_version_1);
    g_test_add_data_func("/convert/version-1/comfy", "comfy", test_version_1);
    g_test_add_func("/convert/convrot-runs", test_convrot_runs);
    return g_test_run();
}
