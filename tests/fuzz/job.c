/* The input is a model's configs, whose values go on to bind the weights and plan a job. That makes this target slow.
 */
#include "configs.h"

gboolean target_try(const char *input, gsize size)
{
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = configs_open_model(context, input, size);
    g_autoptr(Nvfp4Request) request = nvfp4_request_new();
    nvfp4_request_set_device(request, "cpu");
    nvfp4_request_set_size(request, 64, 64);
    nvfp4_request_set_frames(request, 5);
    g_autoptr(GError) error = NULL;
    g_autoptr(Nvfp4Job) job = nvfp4_job_new(model, request, NULL, &error);
    return check_outcome(job != NULL, error);
}
