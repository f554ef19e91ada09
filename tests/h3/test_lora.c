/* What H3 makes of a LoRA's name, and the LoRAs that it refuses. */
#include <unistd.h>

#include "requests.h"
#include "writer.h"

static Nvfp4Request *with_lora(const char *name, const char *strength, const char *options)
{
    g_autofree char *link = g_build_filename(scratch_folder(), name, NULL), *lora = g_strconcat(link, strength, NULL);
    g_assert_no_errno(symlink(grown("comfy.safetensors"), link));
    Nvfp4Request *request = new_request(options);
    nvfp4_request_set_steps(request, 0);
    nvfp4_request_set_lora(request, lora);
    return request;
}

static void assert_schedule(Nvfp4Request *request, int steps, double video_shift, double sound_shift)
{
    const H3Schedule *schedule = &prepare_ok(tiny_model(grown("model")), request)->schedule;
    g_assert_cmpint(schedule->steps, ==, steps);
    g_assert_cmpfloat(schedule->video_shift, ==, video_shift);
    g_assert_cmpfloat(schedule->sound_shift, ==, sound_shift);
}

static void test_turbo(void)
{
    static const char large[] = "minimax_h3_fl2v_turbo_4step_v1.0_768p_comfyui_bf16.safetensors";
    assert_schedule(with_lora("minimax_h3_fl2v_turbo_8step_v1.0_comfyui_bf16.safetensors", "", NULL), 8, 12, 3);
    assert_schedule(with_lora(large, ":0.8", NULL), 4, 6, 3);
    assert_schedule(with_lora(large, ":0", NULL), 20, 12, 3);
    assert_schedule(with_lora("style.safetensors", "", NULL), 20, 12, 3);
    Nvfp4Request *request = with_lora(large, "", "audio-shift=2");
    nvfp4_request_set_steps(request, 5);
    nvfp4_request_set_shift(request, 7);
    assert_schedule(request, 5, 7, 2);
    request = with_lora("minimax_h3_ref2v_turbo_4step_v0.1_comfyui_bf16.safetensors", "", NULL);
    nvfp4_request_set_frames(request, 1);
    assert_matches_glob(run_model(tiny_model(grown("model")), request, FALSE)->warnings->str,
                        "*was made for the ref2va transformer*");
}

static GBytes *frames_with_plain_lora(const char *name, const char *strength)
{
    char values[2 * (8 + 18 * 48)];
    memset(values, 0x3D, sizeof values);
    const char *folder = scratch_folder();
    write_safetensors(folder, name,
                      "{\"blocks.0.adaln_proj.linear.lora_A.weight\": {\"dtype\": \"BF16\", \"shape\": [1, 8], "
                      "\"data_offsets\": [0, 16]}, \"blocks.0.adaln_proj.linear.lora_B.weight\": {\"dtype\": \"BF16\", "
                      "\"shape\": [864, 1], \"data_offsets\": [16, 1744]}}",
                      values, sizeof values);
    g_autofree char *lora = g_strdup_printf("%s/%s:%s", folder, name, strength);
    Nvfp4Request *request = new_request(NULL);
    nvfp4_request_set_lora(request, lora);
    nvfp4_request_set_frames(request, 1);
    nvfp4_request_set_steps(request, 1);
    const Result *result = run_model(tiny_model(grown("model")), request, FALSE);
    g_assert_no_error(result->error);
    return g_bytes_new(result->frames->data, result->frames->len);
}

static void test_unstated_turbo_alpha(void)
{
    g_autoptr(GBytes) published = frames_with_plain_lora("minimax_h3_fl2v_turbo_4step_v0.1.safetensors", "1");
    g_autoptr(GBytes) eightfold = frames_with_plain_lora("turbo_4step.safetensors", "8");
    g_autoptr(GBytes) plain = frames_with_plain_lora("turbo_4step.safetensors", "1");
    g_assert_true(g_bytes_equal(published, eightfold));
    g_assert_false(g_bytes_equal(published, plain));
}

static void test_adaln_lora_on_pruned(void)
{
    static const char zeros[2 * (16 + 18 * 48)];
    const char *folder = scratch_folder();
    write_safetensors(folder, "a.safetensors",
                      "{\"blocks.0.adaln_proj.linear.lora_A.weight\": {\"dtype\": \"BF16\", \"shape\": [1, 16], "
                      "\"data_offsets\": [0, 32]}, \"blocks.0.adaln_proj.linear.lora_B.weight\": {\"dtype\": \"BF16\", "
                      "\"shape\": [864, 1], \"data_offsets\": [32, 1760]}}",
                      zeros, sizeof zeros);
    g_autofree char *lora = g_build_filename(folder, "a.safetensors", NULL);
    Nvfp4Request *request = new_request(STATED);
    nvfp4_request_set_lora(request, lora);
    assert_fails(tiny_model(changed_transformer("b.safetensors", "prune")), request, NVFP4_ERROR_BAD_SETTING,
                 "*adaln_proj*this checkpoint is pruned*");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/lora/unstated-turbo-alpha", test_unstated_turbo_alpha);
    g_test_add_func("/lora/turbo", test_turbo);
    g_test_add_func("/lora/adaln-on-pruned", test_adaln_lora_on_pruned);
    return run_h3_tests();
}
