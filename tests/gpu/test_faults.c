/* What a job does when the GPU is absent, wrong, full or lost. The fixture checks that nothing leaks. */
#include <driver_types.h>

#include "check/check.h"
#include "emulated.h"

#define MODEL COSMOS3 "/distilled" /* it declares FP4 inputs */

enum { ALWAYS = G_MAXINT };

static void ask_for_little(Fixture *f)
{
    nvfp4_request_set_size(f->request, 64, 32); /* two tokens: one would never go to cuDNN */
    nvfp4_request_set_frames(f->request, 1);
    nvfp4_request_set_steps(f->request, 0);
    nvfp4_request_set_prompt(f->request, "");
    nvfp4_request_set_options(f->request, "system-prompt=false,clip-sentences=false");
}

static void assert_fails(Fixture *f, Nvfp4Error code, const char *pattern)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(try_job(f, MODEL, &error));
    g_assert_error(error, NVFP4_ERROR, (int)code);
    assert_matches_glob(error->message, pattern);
}

static void assert_frames(Fixture *f, GBytes *want)
{
    g_autoptr(GBytes) got = run_job(f, MODEL);
    g_assert_true(g_bytes_equal(got, want));
}

typedef struct {
    Machine machine;
    const char *device, *reason;
} Absence;

static void test_absence(Fixture *f, gconstpointer data)
{
    const Absence *absence = data;
    *stand_in_machine() = absence->machine;
    nvfp4_request_set_device(f->request, absence->device);
    ask_for_little(f);
    assert_fails(f, NVFP4_ERROR_NOT_FOUND, absence->reason);
    if (!g_str_equal(absence->device, "cuda"))
        return;
    nvfp4_request_set_device(f->request, "auto");
    g_autoptr(Nvfp4Job) job = new_job(f, MODEL, NULL);
    assert_matches_glob(nvfp4_job_get_settings(job), "*\"device\":\"cpu\"*");
    assert_matches_glob(f->notices->str, "info: Using the CPU. *");
    assert_matches_glob(f->notices->str, absence->reason);
    g_autoptr(GPtrArray) list = devices_list(f->context);
    const DeviceInfo *gpu = list->pdata[1];
    g_assert_false(gpu->usable);
    assert_matches_glob(gpu->description, absence->reason);
}

static void test_presence(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    stand_in_machine()->minor = 1;
    stand_in_machine()->cudnn = 0;
    skip_self_check(f, 0);
    nvfp4_request_set_device(f->request, "auto");
    ask_for_little(f);
    g_autoptr(Nvfp4Job) job = new_job(f, MODEL, NULL);
    assert_matches_glob(nvfp4_job_get_settings(job), "*\"device\":\"cuda:0\"*");
    assert_matches_glob(f->notices->str, "warning: The cuBLAS of CUDA before 13.2*\ninfo: *slower*cuDNN*9.15*");
    g_assert_true(nvfp4_job_generate(job, NULL, NULL));
    g_autoptr(GPtrArray) list = devices_list(f->context);
    assert_matches_glob(((DeviceInfo *)list->pdata[1])->description, "Emulated GPU*12.1*cuBLAS 13.1.0, no cuDNN*");

    g_setenv("NVFP4_CUDA_DISABLE", "fp4,cudnn", TRUE);
    assert_fails(f, NVFP4_ERROR_BAD_SETTING, "*\"cudnn\"*cudnn-attention*");
}

static void test_old_cublas(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    for (int major = 9; major <= 12; major++) {
        stand_in_machine()->major = major;
        const GpuInfo *info = &gpus_open(&f->context->gpus, 0, NULL)->info;
        assert_matches_glob(info->caution,
                            major == 10 || major == 11 ? "*wrong results*another pipeline*13.2 or later." : "");
        restart(f);
    }
}

static void test_old_cudnn(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    stand_in_machine()->cudnn = 91400;
    const GpuInfo *info = &gpus_open(&f->context->gpus, 0, NULL)->info;
    g_assert_cmpuint(info->paths, ==, ALL_PATHS & ~(PATH_CUDNN_ATTENTION | PATH_CUDNN_CONV));
    assert_matches_glob(info->cudnn_problem, "*9.14*9.15*");
}

static void test_no_nvrtc(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    stand_in_machine()->lacks_nvrtc = true;
    const GpuInfo *info = &gpus_open(&f->context->gpus, 0, NULL)->info;
    g_assert_cmpuint(info->paths, ==, ALL_PATHS & ~(PATH_CUDNN_ATTENTION | PATH_CUDNN_CONV));
    assert_matches_glob(info->cudnn_problem, "cuDNN needs NVRTC*Install*");
}

typedef struct {
    const char *calls;
    Mishap mishap;
    const char *path, *warning;
} Fallback;

/* The frames must be just those of a job that never had the path. */
static void test_fallback(Fixture *f, gconstpointer data)
{
    const Fallback *fallback = data;
    skip_self_check(f, 0);
    ask_for_little(f);
    g_setenv("NVFP4_CUDA_DISABLE", fallback->path, TRUE);
    g_autoptr(GBytes) want = run_job(f, MODEL);
    g_unsetenv("NVFP4_CUDA_DISABLE");
    stand_in_inject(fallback->calls, fallback->mishap, 0, ALWAYS);
    assert_frames(f, want);
    assert_matches_glob(f->notices->str, fallback->warning);
    g_assert_cmpstr(strchr(f->notices->str, '\n'), ==, "\n");
    if (fallback->mishap != MISHAP_WRONG)
        return;
    restart(f);
    assert_frames(f, want);
    assert_matches_glob(f->notices->str, "warning: *failed an earlier check*");
}

/* The stand-ins' kernels all round alike, so any other gives the same frames. */
static void test_next_candidate(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    skip_self_check(f, 0);
    ask_for_little(f);
    stand_in_inject("cublasLtMatmul/bf16", MISHAP_WRONG, 0, 1);
    g_autoptr(GBytes) mended = run_job(f, MODEL);
    assert_matches_glob(f->notices->str,
                        "warning: cuBLASLt gave wrong results for a product in BF16 of * rows*relative error of "
                        "*0.006 is allowed). Using another of its kernels*Emulated GPU*nvfp4 check*");
    long checking = stand_in_counts()->downloads;

    restart(f);
    stand_in_counts()->downloads = 0;
    assert_frames(f, mended);
    g_assert_cmpint(stand_in_counts()->downloads, <, checking / 20); /* as every shape has a cached verdict */

    stand_in_machine()->driver += 10;
    restart(f);
    skip_self_check(f, 0);
    assert_frames(f, mended);
    g_assert_cmpstr(f->notices->str, ==, "");
}

typedef struct {
    const char *calls;
    Mishap mishap;
    int skip;
    Nvfp4Error code;
    const char *message;
} Failure;

static void test_failure(Fixture *f, gconstpointer data)
{
    const Failure *failure = data;
    skip_self_check(f, 0);
    ask_for_little(f);
    stand_in_inject(failure->calls, failure->mishap, failure->skip, ALWAYS);
    assert_fails(f, failure->code, failure->message);
    g_assert_cmpuint(f->frames->len, ==, 0);
    if (failure->code != NVFP4_ERROR_OUT_OF_MEMORY)
        return;
    stand_in_inject("", MISHAP_NONE, 0, 0);
    g_bytes_unref(run_job(f, MODEL));
    g_assert_cmpstr(f->notices->str, ==, "");
}

static void test_loss(Fixture *f, gconstpointer data)
{
    Mishap mishap = GPOINTER_TO_INT(data);
    skip_self_check(f, 0);
    ask_for_little(f);
    stand_in_inject("cublasLtMatmul/nvfp4", mishap, 0, 1);
    const char *message = mishap != MISHAP_CRASH
                              ? "The GPU was lost (uncorrectable ECC error encountered). This is on *"
                              : "The GPU was lost (an illegal memory access was encountered). This *";
    assert_fails(f, NVFP4_ERROR_DEVICE_LOST, message);
    nvfp4_request_set_device(f->request, "auto");
    assert_fails(f, NVFP4_ERROR_DEVICE_LOST, "*The GPU was lost*Restart*");
    g_assert_cmpstr(f->notices->str, ==, "");

    /* Only a kernel that crashed, alone on the GPU, is avoided the next time. */
    restart(f);
    g_bytes_unref(run_job(f, MODEL));
    assert_matches_glob(f->notices->str,
                        mishap != MISHAP_CRASH ? "" : "warning: cuBLASLt failed an earlier check of*NVFP4*");
}

/* Wherever in a job it strikes, a mishap ends in the right error or in right frames. */
static void test_anywhere(Fixture *f, gconstpointer data)
{
    Mishap mishap = GPOINTER_TO_INT(data);
    stand_in_machine()->idle = !g_test_thorough();
    ask_for_little(f);
    skip_self_check(f, 0);
    g_autoptr(GBytes) want = run_job(f, MODEL);
    for (long skip = 0;; skip += 1 + (g_test_thorough() ? skip / 20 : 3 * skip)) {
        restart(f);
        stand_in_inject("*", mishap, skip, 1);
        g_autoptr(GError) error = NULL;
        g_autoptr(GBytes) frames = try_job(f, MODEL, &error);
        if (!stand_in_counts()->mishaps)
            break;
        Nvfp4Error code = mishap == MISHAP_LOSS ? NVFP4_ERROR_DEVICE_LOST : NVFP4_ERROR_OUT_OF_MEMORY;
        if (frames)
            g_assert_cmpfloat(psnr(frames, want), >, 20);
        else if (mishap != MISHAP_REFUSAL && !strstr(error->message, "does not start"))
            g_assert_error(error, NVFP4_ERROR, (int)code);
        if (mishap == MISHAP_LOSS)
            g_assert_null(strstr(f->notices->str, "warning"));
    }
}

static void test_failed_self_check(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    ask_for_little(f);
    stand_in_inject("launch_finish_projection", MISHAP_WRONG, 0, ALWAYS);
    assert_fails(f, NVFP4_ERROR_NOT_FOUND, "*failed its self-check (linear/* has a relative error of *Emulated GPU*");

    skip_self_check(f, PATH_FP4);
    for (int process = 0; process < 2; process++) {
        g_string_truncate(f->notices, 0);
        Device *device = device_open(f->context, f->request, NULL);
        g_assert_false(device->paths & PATH_FP4);
        g_assert_cmpint(device_quantize(device), ==, QUANTIZE_NONE);
        assert_matches_glob(f->notices->str, "warning: The fp4 path failed its self-check*Using BF16 arithmetic*");
        device->close(device);
        restart(f);
    }
}

/* The kernel goes wrong only once a spot check has passed it, which would otherwise hide the fault. */
static void test_failed_8bit_self_check(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    skip_self_check(f, PATH_FP8_ATTENTION);
    stand_in_inject("launch_8bit*", MISHAP_WRONG, 0, ALWAYS);
    Device *exact = device_open(f->context, f->request, NULL);
    g_assert_cmpstr(f->notices->str, ==, "");
    exact->close(exact);
    f->request->approximations.quantized_attention = TRUE;
    for (int process = 0; process < 2; process++) {
        Device *device = device_open(f->context, f->request, NULL);
        g_assert_cmpuint(device->paths & (PATH_INT8_ATTENTION | PATH_FP8_ATTENTION), ==, PATH_INT8_ATTENTION);
        assert_matches_glob(f->notices->str, "warning: The fp8-attention path failed its self-check*");
        device->close(device);
        restart(f);
    }
}

static void test_other_cache_format(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    skip_self_check(f, 0);
    restart(f);
    g_autofree char *folder = g_build_filename(g_get_user_cache_dir(), "nvfp4", "gpu-checks", NULL);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    const char *file = g_dir_read_name(listing);
    g_autoptr(GBytes) contents = read_in(folder, file);
    g_autoptr(GString) text = g_string_new(g_bytes_get_data(contents, NULL));
    g_assert_cmpuint(g_string_replace(text, "format 1\n", "format 2\n", 0), ==, 1);
    write_in(folder, file, text->str, -1);
    VerdictCache *cache = gpus_open(&f->context->gpus, 0, NULL)->verdicts;
    g_assert_cmpint(cache->recall(cache, "self-check of the basics"), ==, VERDICT_UNKNOWN);
}

/* device=auto takes the CPU only where there is no GPU to mend. */
static void test_bad_start(Fixture *f, gconstpointer data)
{
    const Failure *failure = data;
    nvfp4_request_set_device(f->request, "auto");
    ask_for_little(f);
    stand_in_inject(failure->calls, failure->mishap, failure->skip, ALWAYS);
    assert_fails(f, failure->code, failure->message);
    g_assert_null(strstr(f->notices->str, "Using the CPU"));
}

static void assert_thread_untouched(const int *context)
{
    g_assert_cmpint(*stand_in_context(), ==, *context);
    g_assert_false(stand_in_is_relaxed());
}

static void check_thread_in_warning(G_GNUC_UNUSED const char *text, void *context)
{
    assert_thread_untouched(context);
}

/* Goes through each of the module's entry points. */
static void test_callers_thread(Fixture *f, gconstpointer data)
{
    int context = *stand_in_context() = GPOINTER_TO_INT(data);
    ask_for_little(f);
    skip_self_check(f, 0);
    assert_thread_untouched(&context);
    Device *device = device_open(f->context, f->request, NULL);
    g_assert_nonnull(device);
    g_assert_cmpuint(device_free_memory(f->context, device), >, 0);
    device->warn = check_thread_in_warning;
    device->warn_data = &context;
    stand_in_inject("cublasLtMatmul/bf16", MISHAP_WRONG, 0, 1);
    g_assert_true(run_on(f, MODEL, device, NULL));
    g_assert_cmpint(stand_in_counts()->mishaps, ==, 1);
    device->wait(device);
    device->close(device);
    assert_thread_untouched(&context);
    restart(f);
    assert_thread_untouched(&context);
    *stand_in_context() = NO_CONTEXT;
}

static void test_capture(Fixture *f, gconstpointer data)
{
    stand_in_machine()->capturing = true;
    test_callers_thread(f, data);
}

static void test_capture_is_no_loss(Fixture *f, G_GNUC_UNUSED gconstpointer data)
{
    skip_self_check(f, 0);
    ask_for_little(f);
    stand_in_machine()->wait_error = cudaErrorStreamCaptureUnsupported;
    assert_fails(f, NVFP4_ERROR_NOT_FOUND, "*The GPU refused to*");
    stand_in_machine()->wait_error = cudaSuccess;
    g_bytes_unref(run_job(f, MODEL));
}

typedef struct {
    Mishap mishap;
    cudaError_t error;
} Crash;

static void test_crash(Fixture *f, gconstpointer data)
{
    const Crash *crash = data;
    stand_in_machine()->crash_error = crash->error;
    stand_in_machine()->idle = true;
    skip_self_check(f, 0);
    ask_for_little(f);
    stand_in_inject("cublasLtMatmul/nvfp4", crash->mishap, 0, 1);
    assert_fails(f, NVFP4_ERROR_DEVICE_LOST, "The GPU was lost*");
    restart(f);
    g_bytes_unref(run_job(f, MODEL));
    assert_matches_glob(f->notices->str, "warning: cuBLASLt failed an earlier check of*NVFP4*");
}

static const Absence absences[] = {
    {{.driver = 0}, "cuda", "*no NVIDIA driver*580*"},
    {{.driver = 12080}, "cuda", "*for CUDA 12.8*580*"},
    {{.driver = 13000}, "cuda", "*offers no GPU*CUDA_VISIBLE_DEVICES*"},
    {{.driver = 13000, .gpus = 1, .major = 7, .minor = 5}, "cuda", "*7.5*Ampere*"},
    {{.driver = 13000, .gpus = 1}, "cuda:1", "*The last GPU is cuda:0*"},
};

static const Failure bad_starts[] = {
    {"cudaMalloc", MISHAP_NO_MEMORY, 0, NVFP4_ERROR_OUT_OF_MEMORY, "*does not start (out of memory)*device=cpu*"},
    {"cublasLtCreate", MISHAP_NO_MEMORY, 0, NVFP4_ERROR_OUT_OF_MEMORY, "*does not start (*ALLOC_FAILED)*"},
    {"cudaGetDeviceProperties", MISHAP_REFUSAL, 0, NVFP4_ERROR_NOT_FOUND, "*does not start*device=cpu*"},
    {"launch_expand_weight", MISHAP_REFUSAL, 0, NVFP4_ERROR_NOT_FOUND, "*refused to launch*device=cpu*"},
    {"launch_finish_projection", MISHAP_WRONG, 0, NVFP4_ERROR_NOT_FOUND, "*failed its self-check*device=cpu*"},
};

static const Fallback fallbacks[] = {
    {"cublasLtMatmul/nvfp4", MISHAP_WRONG, "fp4", "warning: cuBLASLt gave wrong*NVFP4*Using BF16 arithmetic*"},
    {"cublasLt*Heuristic/nvfp4", MISHAP_REFUSAL, "fp4", "warning: cuBLASLt refused*NOT_SUPPORTED*Using BF16*"},
#if HAS_CUDNN
    {"cudnn*Execute/attention", MISHAP_WRONG, "cudnn-attention", "warning: cuDNN gave wrong*attention of*built-in*"},
    {"cudnn*Finalize/attention", MISHAP_REFUSAL, "cudnn-attention", "warning: cuDNN refused*attention of*built-in*"},
    {"cudnn*Execute/conv", MISHAP_WRONG, "cudnn-conv", "warning: cuDNN gave wrong*3x3x3 convolution*products*"},
    {"cudnn*Execute/conv", MISHAP_REFUSAL, "cudnn-conv", "warning: cuDNN refused*3x3x3 convolution*products*"},
#endif
};

static const Failure failures[] = {
    {"cublasLtMatmul/bf16", MISHAP_WRONG, 0, NVFP4_ERROR_NOT_FOUND, "cuBLASLt gave wrong*BF16*nvfp4 check*"},
    {"cublasLt*/f32", MISHAP_REFUSAL, 0, NVFP4_ERROR_NOT_FOUND, "cuBLASLt refused a product in F32*"},
    {"launch_attention", MISHAP_WRONG, 0, NVFP4_ERROR_NOT_FOUND, "*gave wrong results for causal BF16 attention*"},
    {"launch_rope", MISHAP_REFUSAL, 0, NVFP4_ERROR_NOT_FOUND, "The GPU refused to launch rope*"},
    {"cudaMalloc", MISHAP_NO_MEMORY, 0, NVFP4_ERROR_OUT_OF_MEMORY, "Cannot allocate*cuda:0*memory-limit*"},
    {"cudaHostAlloc", MISHAP_NO_MEMORY, 1, NVFP4_ERROR_OUT_OF_MEMORY, "*pin host memory*"},
    {"cublasLtMatmul/nvfp4", MISHAP_NO_MEMORY, 3, NVFP4_ERROR_OUT_OF_MEMORY, "cuBLASLt ran out of memory*"},
#if HAS_CUDNN
    {"cudnn*Finalize/conv", MISHAP_NO_MEMORY, 3, NVFP4_ERROR_OUT_OF_MEMORY, "cuDNN ran out of memory*"},
#endif
};

static const Crash crashes[] = {
    {MISHAP_EARLY_CRASH, cudaErrorIllegalAddress},
    {MISHAP_CRASH, cudaErrorLaunchFailure},
    {MISHAP_CRASH, cudaErrorInvalidPc},
    {MISHAP_CRASH, cudaErrorHardwareStackError},
    {MISHAP_CRASH, cudaErrorAssert},
    {MISHAP_CRASH, cudaErrorTensorMemoryLeak},
};

#define ADD_EACH(table, test)                                                                                          \
    for (gsize i = 0; i < G_N_ELEMENTS(table); i++) {                                                                  \
        g_autofree char *path = g_strdup_printf("/" #table "/%zu", i);                                                 \
        add_test(path, &(table)[i], test);                                                                             \
    }

int main(int argc, char **argv)
{
    emulated_test_init(&argc, &argv);
    ADD_EACH(absences, test_absence)
    ADD_EACH(bad_starts, test_bad_start)
    ADD_EACH(crashes, test_crash)
    ADD_EACH(fallbacks, test_fallback)
    ADD_EACH(failures, test_failure)
    add_test("/presence", NULL, test_presence);
    add_test("/old-cublas", NULL, test_old_cublas);
    if (HAS_CUDNN) {
        add_test("/old-cudnn", NULL, test_old_cudnn);
        add_test("/no-nvrtc", NULL, test_no_nvrtc);
    }
    add_test("/next-candidate", NULL, test_next_candidate);
    add_test("/loss/hardware", GINT_TO_POINTER(MISHAP_LOSS), test_loss);
    add_test("/loss/during-a-trial", GINT_TO_POINTER(MISHAP_LATE_LOSS), test_loss);
    add_test("/loss/crash", GINT_TO_POINTER(MISHAP_CRASH), test_loss);
    add_test("/anywhere/loss", GINT_TO_POINTER(MISHAP_LOSS), test_anywhere);
    add_test("/anywhere/no-memory", GINT_TO_POINTER(MISHAP_NO_MEMORY), test_anywhere);
    add_test("/anywhere/refusal", GINT_TO_POINTER(MISHAP_REFUSAL), test_anywhere);
    add_test("/self-check/failed", NULL, test_failed_self_check);
    add_test("/self-check/8-bit", NULL, test_failed_8bit_self_check);
    add_test("/self-check/other-format", NULL, test_other_cache_format);
    add_test("/caller/no-context", GINT_TO_POINTER(NO_CONTEXT), test_callers_thread);
    add_test("/caller/own-context", GINT_TO_POINTER(APPLICATION_CONTEXT), test_callers_thread);
    add_test("/caller/capture", GINT_TO_POINTER(APPLICATION_CONTEXT), test_capture);
    add_test("/caller/capture-is-no-loss", NULL, test_capture_is_no_loss);
    return g_test_run();
}
