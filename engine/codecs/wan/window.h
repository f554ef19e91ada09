/* What the caller gets of a window whose latents are Wan's: previews, and then frames. */
#pragma once

#include "codecs/wan/preview.h"
#include "sampling/lead.h"
#include "sampling/schedule.h"

/* Host memory for the preview of a window of that many pictures; 0 if the request has none. */
gsize wan_window_preview_size(const WanConfig *config, const Nvfp4Request *request, int pictures);

/* Shows the clean sample that F32 `latents` and their velocity point to, in the latent frames that stand for new
 * frames. `pixels` has room for it. */
void wan_window_preview(Exec *exec, const WanPreview *preview, const Window *window, const Schedule *schedule, int step,
                        Tensor latents, Tensor velocity, guint8 *pixels);

/* Hands on the window's new frames, with progress, and leaves the last pictures in the lead. */
void wan_window_decode(Exec *exec, WanDecoder *decoder, const Window *window, Lead *lead, Tensor latents);
