#include "models/cosmos/footage.h"

void footage_encode(Exec *exec, WanEncoder *encoder, Footage footage, Tensor latents, gint64 *progress)
{
    int width = MAX(footage.canvas_width, exec->request->width);
    int height = MAX(footage.canvas_height, exec->request->height);
    int count = footage.lead ? footage.window->given : footage.window->pictures;
    guint64 mark = exec_mark(exec);
    Tensor picture = exec_tensor(exec, TYPE_F32, SHAPE(height, width, 3));
    wan_encoder_begin(exec, encoder, height, width, latents);
    wan_encoder_sample(encoder, footage.draws);
    for (int i = 0; i < count && exec_ok(exec); i++) {
        if (footage.lead)
            lead_upload(exec, footage.lead, i, picture);
        else
            track_upload(exec, footage.tracks, footage.track, footage.window, i, picture);
        wan_encoder_push(exec, encoder, picture);
        exec_progress(exec, ++*progress);
    }
    wan_encoder_finish(exec, encoder);
    exec_release(exec, mark);
}
