#include "codecs/wan/window.h"

#include "runtime/output.h"

gsize wan_window_preview_size(const WanConfig *config, const Nvfp4Request *request, int pictures)
{
    gsize zoom = wan_preview_zoom(config), side = config->space_factor;
    gsize latents = wan_latent_frames(config, pictures) * (request->height / side) * (request->width / side);
    return request->preview ? 3 * zoom * zoom * latents : 0;
}

/* Some frames, each as one long line, which is summed faster than many short ones. */
static Tensor as_lines(Tensor latents, int first, int count)
{
    return tensor_reshape(tensor_slice(latents, 0, first, count), SHAPE(count, latents.stride[0]));
}

void wan_window_preview(Exec *exec, const WanPreview *preview, const Window *window, const Schedule *schedule, int step,
                        Tensor latents, Tensor velocity, guint8 *pixels)
{
    const WanConfig *config = preview->config;
    int first = window->repeated ? wan_latent_frames(config, window->repeated) : 0;
    int count = wan_latent_frames(config, window->repeated + window->frames) - first;
    guint64 mark = exec_mark(exec);
    Tensor estimate = exec_tensor(exec, TYPE_F32, SHAPE(count, latents.shape[1], latents.shape[2], latents.shape[3]));
    RUN(exec, combine, as_lines(estimate, 0, count),
        {{1, as_lines(latents, first, count)}, {-schedule->sigmas[step], as_lines(velocity, first, count)}});
    wan_preview_render(exec, preview, estimate, first == 0, pixels);
    exec_release(exec, mark);
    int width = (int)latents.shape[2] * preview->zoom, height = (int)latents.shape[1] * preview->zoom;
    if (exec_running(exec))
        exec->request->preview(&(Nvfp4Preview){step + 1, schedule->steps, count, config->time_factor, width, height,
                                               pixels, 3 * (gsize)width},
                               exec->request->preview_data);
}

typedef struct {
    const Window *window;
    Lead *lead;
} Taker;

static void take_picture(Exec *exec, int index, Tensor picture, void *data)
{
    const Taker *taker = data;
    int frame = index - taker->window->repeated;
    lead_keep(exec, taker->lead, taker->window, index, picture);
    if (frame < 0)
        return;
    output_frame(exec, taker->window->first_frame + frame, picture);
    exec_progress(exec, frame + 1);
}

void wan_window_decode(Exec *exec, WanDecoder *decoder, const Window *window, Lead *lead, Tensor latents)
{
    wan_decode(exec, decoder, latents, window->repeated + window->frames, take_picture, &(Taker){window, lead});
}
