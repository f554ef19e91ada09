/* Writes one picture to standard output, as a PPM file. The model is $NVFP4_MODEL, or the demo. */
#include <nvfp4/nvfp4.h>
#include <stdio.h>

static gboolean lend(Nvfp4Frame *frame, gpointer pixels)
{
    frame->planes[0] = pixels;
    frame->strides[0] = 3 * (gsize)frame->width;
    return TRUE;
}

static gboolean take(Nvfp4Frame *frame, gpointer pixels)
{
    printf("P6 %d %d 255\n", frame->width, frame->height);
    return fwrite(pixels, frame->strides[0], frame->height, stdout) == (gsize)frame->height;
}

static gboolean write_still(const char *prompt, GError **error)
{
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(context, NULL);
    const Nvfp4Description *defaults = nvfp4_model_describe(model, NULL, error);
    if (!defaults)
        return FALSE;

    g_autofree guint8 *pixels = g_malloc_n(defaults->height, 3 * (gsize)defaults->width);
    g_autoptr(Nvfp4Request) request = nvfp4_request_new();
    nvfp4_request_set_prompt(request, prompt);
    nvfp4_request_set_frames(request, 1);
    nvfp4_request_set_output(request, NVFP4_FORMAT_RGB, lend, take, pixels);
    g_autoptr(Nvfp4Job) job = nvfp4_job_new(model, request, NULL, error);
    return job && nvfp4_job_generate(job, NULL, error);
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    if (write_still(argc > 1 ? argv[1] : "a red circle", &error))
        return 0;
    g_printerr("%s\n", error->message);
    return 1;
}
