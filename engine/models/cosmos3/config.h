#pragma once

#include "checkpoint/config.h"
#include "text/decoder.h"

typedef struct {
    DecoderShape layer;
    RopeShape rope;
    int layers, vocabulary, latent_channels, patch;
    gboolean is_edge;
    gboolean text_qk_norm;    /* the text tower normalizes its queries and keys */
    gboolean shared_key_norm; /* it does not, but the keys that it shares with video tokens have a norm of their own */
    gboolean time_follows_fps, space_starts_at_zero;
    double base_fps, timestep_scale;
    int modality_margin;              /* the gap in position between the text and the video */
    int sound_channels;               /* of its latents; 0 without sound */
    double sound_fps;                 /* its latents in a second */
    int action_width, action_domains; /* the first is 0 without actions */
} Cosmos3Config;

enum { MAX_CONTROL_GUIDANCE = 100 };

/* What the folder's nvfp4.json says of this family's own settings. */
typedef struct {
    int window;              /* 0 if it gives none */
    double control_guidance; /* negative if it gives none */
    gboolean has_guidance;   /* which then holds with a control too */
} Cosmos3Defaults;

gboolean cosmos3_defaults_read(Cosmos3Defaults *defaults, const char *folder, GError **error);
gboolean cosmos3_config_read(Cosmos3Config *cosmos, const char *transformer_folder, GError **error);
