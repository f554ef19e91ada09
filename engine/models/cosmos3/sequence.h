/* The tokens of a window: how many there are, in which order, and at which positions. */
#pragma once

#include "models/cosmos3/config.h"
#include "sampling/steps.h"

enum { MAX_CONTROLS = 5 };

typedef struct {
    GArray *ids;
    Tensor text; /* [2 * layers, tokens, key_heads, head_width]: each layer's keys, then its values */
    Rope rope;   /* of the sequence, whose positions start after the text's */
} Prompt;

typedef struct {
    int64_t frames, height, width; /* of the latents */
    int time_factor;               /* pictures for each latent frame */
    double fps;
} VideoShape;

/* The tokens of the video tower, in their order. Tensors are F32, and latents are [frames, height, width, channels]. */
typedef struct {
    VideoShape video;
    int control_count;
    int64_t sound_count, action_count;

    Tensor controls[MAX_CONTROLS]; /* latents, at the same positions as the video's */
    Tensor latents;
    int64_t clean_frames; /* the first ones, which like controls and actions get no timestep */
    Tensor sound;         /* [sound_count, 1, 1, channels] */
    Tensor sound_offset;  /* from cosmos3_embed_sound_offset() */
    Tensor actions;       /* from cosmos3_embed_actions() */
} Sequence;

/* Those of the video alone, and as many for each control. */
int64_t cosmos3_video_tokens(const Cosmos3Config *config, const VideoShape *video);
int64_t cosmos3_token_count(const Cosmos3Config *config, const Sequence *sequence);
TokenGrid cosmos3_token_grid(const Cosmos3Config *config, const Sequence *sequence, int dropped_controls);
/* The video's and the sound's, whose velocities are read. */
int64_t cosmos3_denoised_tokens(const Cosmos3Config *config, const Sequence *sequence);

/* Sets the prompt's rope, from the arena. */
void cosmos3_place_tokens(Exec *exec, const Cosmos3Config *config, const Sequence *sequence, Prompt *prompt);
