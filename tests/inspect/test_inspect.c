/* The `nvfp4 inspect` command. */
#include <sys/wait.h>

#include "support.h"

#define WEIGHTS "transformer/diffusion_pytorch_model.safetensors"

static const char nano[] = COSMOS3 "/nano", nano_weights[] = COSMOS3 "/nano/" WEIGHTS;
static const char comfy_file[] = FIXTURES "/layouts/comfy/w.safetensors";

typedef struct {
    char *out, *errors;
    int status;
} Result;

static void result_clear(Result *result)
{
    g_free(result->out);
    g_free(result->errors);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Result, result_clear)

static Result run(const char *const *words)
{
    Result result;
    g_assert_true(
        g_spawn_sync(NULL, (char **)words, NULL, 0, NULL, NULL, &result.out, &result.errors, &result.status, NULL));
    g_assert_true(WIFEXITED(result.status));
    result.status = WEXITSTATUS(result.status);
    return result;
}

#define INSPECT(...) run((const char *const[]){COMMAND, "inspect", "--device=cpu", __VA_ARGS__, NULL})

static void assert_has(const char *text, const char *pattern)
{
    if (!g_regex_match_simple(pattern, text, G_REGEX_MULTILINE, 0))
        g_error("\"%s\" has no \"%s\"", text, pattern);
}

/* `expected` is the JSON of all that the JSONPath finds. */
static void assert_finds(const char *json, const char *path, const char *expected)
{
    g_autoptr(JsonNode) root = json_from_string(json, NULL);
    g_autoptr(JsonNode) found = json_path_query(path, root, NULL);
    g_autofree char *text = json_to_string(found, FALSE);
    g_assert_cmpstr(text, ==, expected);
}

static void test_model(void)
{
    g_auto(Result) result = INSPECT(nano, "--width=48", "--height=32", "--num-frames=5");
    g_assert_cmpint(result.status, ==, 0);
    g_assert_cmpstr(result.errors, ==, "");
    assert_has(result.out, "^Family +cosmos3");
    assert_has(result.out, "^Inputs +text, init, control\nControls +edge, blur, depth, seg, wsm\nOutputs +video");
    assert_has(result.out, "^Sizes +multiples of 16");
    assert_has(result.out, "^Defaults +1280x720, 189 frames at 24 fps, 35 steps, guidance 6$");
    assert_has(result.out, "^Memory +for 48x32, 5 frames, on cpu: encode [0-9.]+ .iB, denoise .*, decode ");
    assert_has(result.out, "transformer: [0-9.]+ kB, ");
    assert_has(
        result.out,
        "^  layers\\.\\{0-1\\}\\.mlp\\.up_proj +nvfp4 .*\\[144, 48\\], low-first, plain scales, weight-only, AWQ$");
}

/* The plan is the job's own, and the weights' values play no part in it. */
static void test_plan(void)
{
    g_autofree char *folder = copy_model("nano");
    Safetensors file = safetensors_open(folder, WEIGHTS);
    memset(file.data->data, 0, file.data->len);
    safetensors_save(&file, folder, WEIGHTS);
    g_auto(Result) result = INSPECT(folder, "--json", "--width=64", "--height=32", "--num-frames=9");
    g_assert_cmpint(result.status, ==, 0);
    assert_has(result.out, "mon modèle");

    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(context, nano);
    g_autoptr(Nvfp4Request) request = nvfp4_request_new();
    nvfp4_request_set_device(request, "cpu");
    nvfp4_request_set_size(request, 64, 32);
    nvfp4_request_set_frames(request, 9);
    g_autoptr(Nvfp4Job) job = nvfp4_job_new(model, request, NULL, NULL);
    g_autofree char *peak =
        g_strdup_printf("[%" G_GUINT64_FORMAT "]", nvfp4_job_get_planned_memory(job, NVFP4_PHASE_DENOISE));
    assert_finds(result.out, "$.plan.bytes.denoise", peak);
}

static void test_single_file(void)
{
    g_auto(Result) text = INSPECT(comfy_file);
    g_assert_cmpint(text.status, ==, 0);
    assert_has(text.out, "^Family +unknown$");
    assert_has(text.out, "^  nvfp4 +nvfp4 \\[128, 64\\], high-first, swizzled scales, W4A4$");
    assert_has(text.out, "^  int4_by_16 +convrot_w4a4 \\[3, 64\\], rotated by 16$");
    assert_has(text.out, "^  e5m2 +float8_e5m2 \\[7, 37\\]$");

    g_auto(Result) json = INSPECT("--json", nano_weights);
    assert_finds(json.out, "$.family", "[\"cosmos3\"]");
    assert_finds(json.out, "$.plan", "[]");
}

static void test_unsettled(void)
{
    const char *folder = FIXTURES "/layouts/modelopt-whole-swizzled";
    g_auto(Result) unsettled = INSPECT("--json", folder);
    g_assert_cmpint(unsettled.status, ==, 1);
    assert_has(unsettled.errors, "scale-layout=swizzled");
    assert_finds(unsettled.out, "$.networks[0].layers[*].format", "[\"unreadable\"]");
    g_auto(Result) settled = INSPECT("--json", "--options=scale-layout=swizzled", folder);
    g_assert_cmpint(settled.status, ==, 0);
    assert_finds(settled.out, "$.networks[0].layers[*].scale-layout", "[\"swizzled\"]");
}

static void test_incomplete(void)
{
    g_autofree char *folder = copy_model("../layouts/comfy");
    Safetensors file = safetensors_open(folder, "w.safetensors");
    json_object_remove_member(file.header, "int4.weight_scale");
    safetensors_save(&file, folder, "w-00001-of-00002.safetensors");
    remove_in(folder, "w.safetensors");
    g_auto(Result) shards = INSPECT(folder);
    g_assert_cmpint(shards.status, ==, 1);
    assert_has(shards.errors, "only 1 of those shards");

    g_autofree char *shard = g_build_filename(folder, "w-00001-of-00002.safetensors", NULL);
    g_auto(Result) layer = INSPECT(shard);
    g_assert_cmpint(layer.status, ==, 1);
    assert_has(layer.errors, "int4.weight .* lacks its weight_scale");
}

static void test_problems(void)
{
    g_auto(Result) too_large = INSPECT(nano, "--memory-limit=1K");
    g_assert_cmpint(too_large.status, ==, 1);
    assert_has(too_large.errors, "needs .* but memory-limit is");
    assert_has(too_large.out, "up_proj");

    g_autofree char *folder = copy_model("nano");
    write_in(folder, WEIGHTS, "<!DOCTYPE html><html>", -1);
    g_auto(Result) damaged = INSPECT(folder);
    g_assert_cmpint(damaged.status, ==, 1);
    assert_has(damaged.errors, "\\A[^\n]*web page[^\n]*\n\\z");
    assert_has(damaged.out, "/vae: ");

    g_auto(Result) odd_size = INSPECT(nano, "--width=50"), absent = INSPECT("/no/such/model"), two = INSPECT("a", "b");
    assert_has(odd_size.errors, "multiples of 16");
    assert_has(absent.errors, "/no/such/model");
    g_assert_cmpint(odd_size.status, ==, 1);
    g_assert_cmpint(absent.status, ==, 1);
    g_assert_cmpint(two.status, ==, 2);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/model", test_model);
    g_test_add_func("/plan", test_plan);
    g_test_add_func("/single-file", test_single_file);
    g_test_add_func("/unsettled", test_unsettled);
    g_test_add_func("/incomplete", test_incomplete);
    g_test_add_func("/problems", test_problems);
    return g_test_run();
}
