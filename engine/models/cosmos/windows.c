#include "models/cosmos/windows.h"

gboolean window_advance(Exec *exec, Window *window, int pictures)
{
    /* From the second on, all windows use memory alike. */
    if (window->last || (exec->dry && window->index == 1) || !exec_ok(exec))
        return FALSE;
    *window = (Window){window->index + 1, pictures, .first_frame = window->first_frame + window->frames};
    return TRUE;
}

void window_take_frames(Window *window, const Nvfp4Request *request, int used)
{
    int left = (request->frames ? (int)request->frames : G_MAXINT) - window->first_frame;
    window->frames = MIN(used - window->repeated, left);
    window->last = window->frames == left;
}
