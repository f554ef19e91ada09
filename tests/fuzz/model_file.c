/* A libFuzzer target: the input takes the place of $FUZZ_FILE in the model folder $FUZZ_MODEL, and a job is planned. */
#include <nvfp4/nvfp4.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *path = g_build_filename(g_getenv("FUZZ_MODEL"), g_getenv("FUZZ_FILE"), NULL);
    gboolean written =
        g_file_set_contents_full(path, (const char *)data, (gssize)size, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL);
    g_assert_true(written);

    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(context, g_getenv("FUZZ_MODEL"));
    g_autoptr(Nvfp4Request) request = nvfp4_request_new();
    nvfp4_request_set_device(request, "cpu");
    nvfp4_request_set_size(request, 64, 64);
    nvfp4_request_set_frames(request, 5);
    g_autoptr(GError) error = NULL;
    g_autoptr(Nvfp4Job) job = nvfp4_job_new(model, request, NULL, &error);
    g_assert_true(job ? !error : g_utf8_validate(error->message, -1, NULL));
    return 0;
}
