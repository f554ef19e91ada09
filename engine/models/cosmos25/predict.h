/* Text, image and video to world, with or without a robot's actions. predict.c works out what a clip has, and
 * predict_run.c makes it. */
#pragma once

#include "models/cosmos25/actions.h"
#include "models/cosmos25/clip.h"

typedef struct {
    const Nvfp4Input *init;
    Ending previous; /* of the clip before, */
    int inherited;   /* and how many of its frames this one starts from without repeating them */
    Actions actions;

    int window;  /* pictures that are made at once, */
    int chunk;   /* of which these first ones are used, */
    int overlap; /* and of those, these last ones start the next window */
    gboolean several;
} Cosmos25Prediction;

/* A video is continued from two latent frames. */
static inline int cosmos25_init_frames(const Cosmos25Model *model)
{
    return model->config.parts & HAS_ACTIONS ? 1 : wan_pictures(&model->vae_config, 2);
}

guint64 cosmos25_predict_host_memory(const Cosmos25Clip *clip);
void cosmos25_predict_generate(Exec *exec, Cosmos25Clip *clip);

extern const Cosmos25Recipe cosmos25_predict_recipe;
