/* A request, worked out for a model: its windows, its prompts and its weights. */
#pragma once

#include "codecs/oobleck/oobleck.h"
#include "models/cosmos3/actions.h"
#include "models/cosmos3/guidance.h"
#include "models/cosmos3/model.h"
#include "runtime/chain.h"

/* A window is what the model makes at once. Each later one starts from the last pictures of the one before. */
typedef struct {
    int pictures;
    int overlap;
    gboolean several;
    gboolean padded; /* a control that turns out shorter does not shrink the window */
} Windows;

typedef struct {
    Checkpoint *checkpoint;
    OobleckConfig config;
    OobleckDecoder *decoder; /* NULL for a silent clip */
} Sound;

typedef struct {
    Cosmos3Model *model;
    const Nvfp4Request *request;
    const Nvfp4Input *init;
    const Nvfp4Input *controls[MAX_CONTROLS]; /* by rising weight, */
    int control_count, idle_controls;         /* so those of weight 0 come first */
    Ending previous;                          /* of the clip before, */
    int inherited; /* and how many of its frames this one starts from without repeating them */
    Actions actions;
    int action_domain;               /* the transformer's number for it */
    int canvas_width, canvas_height; /* what the encoder sees: larger than the clip only with actions */

    Windows windows;
    Schedule schedule;
    Guidance guidance;

    Cosmos3Transformer *transformer;
    WanEncoder *encoder;
    WanDecoder *decoder;
    Sound sound;
    gboolean fits_preview;
} Clip;

/* The request must outlive the clip. */
Clip *clip_new(Cosmos3Model *model, Nvfp4Request *request, GError **error);
void clip_free(Clip *clip);
/* Reports what is wrong with the weights that every clip needs. */
gboolean clip_try_weights(Cosmos3Model *model, const LayoutOverrides *layout, GError **error);

/* The tokens of a window of that many pictures, as yet without tensors. */
Sequence clip_sequence(const Clip *clip, int pictures);
