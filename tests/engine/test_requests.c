/* Settings: their defaults, their record, and what is refused. */
#include <math.h>
#include <nvfp4/guard.h>
#include <nvfp4/hub.h>

#include "runtime/host.h"
#include "support.h"

#define NANO COSMOS3 "/nano"

#define ASSERT_BAD_SETTING(model, pattern, setter, ...)                                                                \
    do {                                                                                                               \
        g_autoptr(Nvfp4Request) request = small_request();                                                             \
        nvfp4_request_set_##setter(request, __VA_ARGS__);                                                              \
        assert_refused(model, request, NVFP4_ERROR_BAD_SETTING, pattern);                                              \
    } while (0)

static void test_bad_clips(void)
{
    ASSERT_BAD_SETTING(NANO, "*size 40x32*multiples of 16*", size, 40, 32);
    ASSERT_BAD_SETTING(NANO, "*size -16x32*", size, -16, 32);
    ASSERT_BAD_SETTING(NANO, "*size 32x8208*up to 8192*", size, 32, 8208);
    ASSERT_BAD_SETTING(NANO, "*framerate 24/0*", rate, 24, 0);
    ASSERT_BAD_SETTING(NANO, "*framerate -1/1*", rate, -1, 1);
    ASSERT_BAD_SETTING(NANO, "*num-frames=4294967295*", frames, G_MAXUINT);

    g_autoptr(Nvfp4Request) huge = small_request();
    nvfp4_request_set_size(huge, 8192, 8192);
    nvfp4_request_set_frames(huge, 4096);
    assert_refused(NANO, huge, NVFP4_ERROR_BAD_SETTING, "*8192x8192*tokens*limit*");
}

static void test_bad_values(void)
{
    ASSERT_BAD_SETTING(NANO, "*steps=1001*", steps, 1001);
    ASSERT_BAD_SETTING(NANO, "*guidance=-0.5*", guidance, -0.5);
    ASSERT_BAD_SETTING(NANO, "*guidance=nan*", guidance, NAN);
    ASSERT_BAD_SETTING(NANO, "*shift=-3*", shift, -3);
    ASSERT_BAD_SETTING(NANO, "*threads=257*", threads, 257);
    ASSERT_BAD_SETTING(NANO, "*schedule*unknown*", schedule, 99);
    ASSERT_BAD_SETTING(NANO, "*\"tpu\"*auto, cpu, cuda*", device, "tpu");
    ASSERT_BAD_SETTING(NANO, "*memory-limit=\"1,5G\"*14G*", memory_limit, "1,5G");
    ASSERT_BAD_SETTING(NANO, "*\"colour\"*system-prompt, clip-sentences*", options, "colour=red");
    ASSERT_BAD_SETTING(NANO, "*system-prompt is \"\"*system-prompt=true*", options, "system-prompt");

    g_autoptr(Nvfp4Request) karras = small_request();
    nvfp4_request_set_schedule(karras, NVFP4_SCHEDULE_KARRAS);
    nvfp4_request_set_shift(karras, 3);
    assert_refused(NANO, karras, NVFP4_ERROR_BAD_SETTING, "*karras has no shift*");
}

static void test_bad_prompts(void)
{
    g_autofree char *many_tokens = g_strnfill(20000, '7'), *many_bytes = g_strnfill(2 << 20, 'a');
    ASSERT_BAD_SETTING(NANO, "The prompt is too long*tokens*16384*", prompt, many_tokens);
    ASSERT_BAD_SETTING(NANO, "The negative prompt is too long*", negative_prompt, many_tokens);
    ASSERT_BAD_SETTING(NANO, "The prompt is too long*bytes*", prompt, many_bytes);
    ASSERT_BAD_SETTING(NANO, "*prompt is not valid UTF-8*", prompt, "caf\xe9");
}

static void test_distilled_limits(void)
{
    g_autoptr(Nvfp4Request) request = small_request();
    assert_refused(COSMOS3 "/distilled", request, NVFP4_ERROR_BAD_SETTING, "*distilled to 4*cannot use steps*");
    nvfp4_request_set_steps(request, 0);
    nvfp4_request_set_shift(request, 3);
    assert_refused(COSMOS3 "/distilled", request, NVFP4_ERROR_BAD_SETTING, "*cannot use shift*");
    nvfp4_request_set_negative_prompt(request, "blurry");
    assert_refused(COSMOS3 "/distilled", request, NVFP4_ERROR_BAD_SETTING, "*cannot use negative-prompt*");
    nvfp4_request_set_guidance(request, 4);
    assert_refused(COSMOS3 "/distilled", request, NVFP4_ERROR_BAD_SETTING, "*cannot use guidance*");
}

static void assert_settings(const char *name, const Nvfp4Request *request, const char *pattern)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(context, name);
    g_autoptr(Nvfp4Job) job = nvfp4_job_new(model, request, NULL, &error);
    g_assert_no_error(error);
    assert_matches_glob(nvfp4_job_get_settings(job), pattern);
}

static void test_defaults(void)
{
    g_autoptr(Nvfp4Request) request = nvfp4_request_new();
    nvfp4_request_set_device(request, " CPU ");
    assert_settings(NANO, request, "*:1280,*:720,*\"24/1\",*:189,\"steps\":35,\"guidance\":6.0,*karras*\"cpu\"*");
    assert_settings(COSMOS3 "/edge", request, "*:832,*:480,*:121,*karras*");
    assert_settings(COSMOS3 "/distilled", request, "*\"16/1\",*\"steps\":4,\"guidance\":1.0,*");

    nvfp4_request_set_shift(request, 2);
    assert_settings(NANO, request, "*\"flow\",\"shift\":2.0*");
    assert_settings(COSMOS3 "/edge", request, "*\"native\",\"shift\":2.0*");
    nvfp4_request_set_shift(request, 0);
    nvfp4_request_set_schedule(request, NVFP4_SCHEDULE_FLOW);
    assert_settings(NANO, request, "*\"flow\",\"shift\":10.0*");

    nvfp4_request_set_seed(request, G_MAXUINT64);
    nvfp4_request_set_prompt(request, "a \"%s\"\n\\");
    assert_settings(NANO "/", request, "{\"seed\":18446744073709551615,*\"model\":\"nano\",*\"a \\\"%s\\\"\\n\\\\\"*");
}

static void test_describe_needs_no_weights(void)
{
    g_autofree char *folder = copy_model("super");
    remove_in(folder, "transformer/transformer/model.safetensors");
    write_in(folder, "nvfp4.json", "{\"version\": 1, \"defaults\": {\"width\": 72, \"num_frames\": 3}}", -1);
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(context, folder);
    const Nvfp4Description *description = nvfp4_model_describe(model, NULL, NULL);
    g_assert_nonnull(description);
    g_assert_cmpstr(description->family, ==, "cosmos3");
    g_assert_cmpint(description->size_multiple, ==, 8);
    g_assert_cmpint(description->width, ==, 72);
    g_assert_cmpint(description->height, ==, 720);
    g_assert_cmpint(description->frames, ==, 3);
}

static void test_foreign_vae(void)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(context, NANO);
    nvfp4_model_set_component(model, NVFP4_COMPONENT_VAE, COSMOS3 "/super/vae");
    g_assert_null(nvfp4_model_describe(model, NULL, &error));
    g_assert_error(error, NVFP4_ERROR, NVFP4_ERROR_BAD_MODEL);
    g_assert_nonnull(strstr(error->message, "z_dim of 16"));
}

static void test_prompt_files(void)
{
    static const char *const forms[] = {"a\n\ncafé", "a\n\ncafé\n", "\357\273\277a\r\n\r\ncafé\r\n\r\n",
                                        "\na\r\rcafé\r"};
    g_autofree char *folder = copy_model("nano"), *path = g_build_filename(folder, "prompt", NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(forms); i++) {
        write_in(folder, "prompt", forms[i], -1);
        g_autofree char *prompt = nvfp4_read_prompt(path, NULL);
        g_assert_cmpstr(prompt, ==, forms[0]);
    }
    g_autoptr(GError) error = NULL;
    write_in(folder, "prompt", "a\0b\0", 4);
    g_assert_null(nvfp4_read_prompt(path, &error));
    g_assert_error(error, NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING);
    g_assert_nonnull(strstr(error->message, "Save it as UTF-8"));
}

static void write_below(const char *root, const char *folder, const char *file, const char *text)
{
    g_autofree char *path = g_build_filename(root, folder, NULL);
    g_assert_no_errno(g_mkdir_with_parents(path, 0777));
    write_in(path, file, text, -1);
}

static void assert_room(const char *root, guint64 bytes, Bound bound)
{
    g_assert_cmpuint(host_room(root).bytes, ==, bytes);
    g_assert_cmpint(host_room(root).bound, ==, bound);
}

/* What a job may take without a memory-limit. The file cache can be dropped, so it does not count as used. */
static void test_control_groups(void)
{
    char *root = g_dir_make_tmp("nvfp4-XXXXXX", NULL);
    g_test_queue_destroy(remove_tree, root);
    write_below(root, "proc", "meminfo", "MemFree: 1 kB\nMemAvailable:   1000 kB\n");
    write_below(root, "proc/self", "cgroup", "5:cpu:/other\n4:memory:/docker/abc\n0::/slice/service\n");
    write_below(root, "sys/fs/cgroup/slice/service", "memory.max", "max\n");
    write_below(root, "sys/fs/cgroup/memory/docker", "memory.limit_in_bytes", "9223372036854771712\n");
    assert_room(root, 1024000, BOUND_FREE);

    write_below(root, "sys/fs/cgroup/slice", "memory.max", "900000\n");
    write_below(root, "sys/fs/cgroup/slice", "memory.stat", "anon 100000\nfile 700000\nactive_anon 5\n");
    assert_room(root, 800000, BOUND_CONTROL_GROUP);

    /* In version 1, a container sees its own group at the top, under the host's name for it. */
    write_below(root, "sys/fs/cgroup/memory", "memory.limit_in_bytes", "500000\n");
    write_below(root, "sys/fs/cgroup/memory", "memory.stat", "rss 7\ntotal_cache 300000\ntotal_rss 200000\n");
    assert_room(root, 300000, BOUND_CONTROL_GROUP);

    write_below(root, "sys/fs/cgroup/memory", "memory.stat", "total_rss 600000\n");
    assert_room(root, 0, BOUND_CONTROL_GROUP);
}

static Nvfp4Request *guarded_request(void)
{
    Nvfp4Request *request = nvfp4_request_new();
    g_test_queue_destroy((GDestroyNotify)nvfp4_request_free, request);
    nvfp4_request_set_device(request, test_device());
    nvfp4_request_set_guardrail(request, NVFP4_GUARDRAIL_PROMPT);
    return request;
}

static void assert_before_guard(const Nvfp4Request *request, Nvfp4Error code, const char *pattern)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(context, COSMOS3 "/nano");
    nvfp4_model_set_offline(model, TRUE);
    g_assert_false(nvfp4_model_check_guardrail(model, request, NULL, &error));
    assert_matches_glob(error->message, pattern);
    g_assert_error(error, NVFP4_ERROR, (int)code);
}

static void assert_before_downloads(Nvfp4Request *request, const char *pattern)
{
    assert_before_guard(request, NVFP4_ERROR_BAD_SETTING, pattern);
    assert_refused("cosmos3-edge", request, NVFP4_ERROR_BAD_SETTING, pattern);
}

/* The cache is empty, so whatever reaches a guard or a named model fails for that. */
static void test_cheap_refusals_come_first(void)
{
    g_setenv("HF_HUB_CACHE", scratch_folder(), TRUE);
    g_setenv("HF_HUB_OFFLINE", "1", TRUE);
    Nvfp4Request *request = guarded_request();
    assert_before_guard(request, NVFP4_ERROR_NOT_FOUND, "The guardrail (prompt) cannot load*");

    nvfp4_request_set_steps(request, 100000);
    assert_before_downloads(request, "steps=100000 is out of range*");
    nvfp4_request_set_negative_prompt(request = guarded_request(), "\xff");
    assert_before_downloads(request, "The negative prompt is not valid UTF-8*");
    nvfp4_request_set_options(request = guarded_request(), "step-reuse=7");
    assert_before_downloads(request, "In options, step-reuse*");
    nvfp4_request_set_memory_limit(request = guarded_request(), "much");
    assert_before_downloads(request, "memory-limit=*");
    nvfp4_request_set_device(request = guarded_request(), "gpu");
    assert_before_downloads(request, "device=\"gpu\" is unknown*");

    nvfp4_request_set_size(request = guarded_request(), 17, 16);
    assert_before_guard(request, NVFP4_ERROR_BAD_SETTING, "*cannot make the size 17x16*");
    nvfp4_request_set_lora(request = guarded_request(), "/no/such/lora.safetensors");
    assert_before_guard(request, NVFP4_ERROR_NOT_FOUND, "The LoRA * does not exist*");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/refused/clips", test_bad_clips);
    g_test_add_func("/refused/values", test_bad_values);
    g_test_add_func("/refused/prompts", test_bad_prompts);
    g_test_add_func("/refused/distilled", test_distilled_limits);
    g_test_add_func("/refused/foreign-vae", test_foreign_vae);
    g_test_add_func("/defaults", test_defaults);
    g_test_add_func("/describe-needs-no-weights", test_describe_needs_no_weights);
    g_test_add_func("/prompt-files", test_prompt_files);
    g_test_add_func("/control-groups", test_control_groups);
    g_test_add_func("/cheap-refusals-come-first", test_cheap_refusals_come_first);
    return g_test_run();
}
