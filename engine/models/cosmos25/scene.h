/* A clip with controls, several views, or both. transfer.c and views.c work out what it has, and scene_run.c makes it.
 */
#pragma once

#include "models/cosmos/tracks.h"
#include "models/cosmos/windows.h"
#include "models/cosmos25/cameras.h"
#include "models/cosmos25/clip.h"
#include "models/cosmos25/control.h"
#include "text/siglip.h"

G_STATIC_ASSERT((int)COSMOS25_MAX_VIEWS <= MAX_TRACKS);

typedef enum {
    SEEDS_COUNTED, /* window i has the seed + i */
    SEEDS_DRAWN,   /* each window draws its seed from the one before */
    SEEDS_SHARED,  /* one generator serves all windows, and samples what the VAE encodes too */
} Cosmos25Seeding;

typedef struct {
    int view_count;
    int views[COSMOS25_MAX_VIEWS]; /* their numbers, in the order of the tokens */
    float *view_codes;             /* [COSMOS25_MAX_VIEWS, view_channels], by number */
    Cosmos25Camera *cameras;       /* for all frames, or NULL */

    const Nvfp4Input *starts[COSMOS25_MAX_VIEWS]; /* for all views or none, */
    int start_pictures;                           /* of which these first ones are taken */
    Fit start_fit;
    Ending previous; /* or the clip before this one, */
    int inherited;   /* of which these last ones are taken */

    int control_count;
    Cosmos25Control *controls[COSMOS25_MAX_CONTROLS];
    Tracks tracks;            /* by control, then by view */
    gboolean black_is_absent; /* a black window gives latents of zeros, or among several controls no hints at all */

    const Nvfp4Input *style; /* the image context, or NULL */
    Siglip *siglip;
    gboolean blank_negative; /* the negative prompt's features are zeros */

    int window, overlap; /* in pictures */
    gboolean several;
    Cosmos25Seeding seeding;
} Cosmos25Scene;

/* `window` is 0, or the option's value. */
gboolean cosmos25_scene_set_window(Cosmos25Clip *clip, double window, GError **error);

/* A recipe's members, for a clip whose `own` is a scene. */
void cosmos25_scene_record(const Cosmos25Clip *clip, JsonObject *settings);
guint64 cosmos25_scene_host_memory(const Cosmos25Clip *clip);
void cosmos25_scene_generate(Exec *exec, Cosmos25Clip *clip);
void cosmos25_scene_free(gpointer data);

#define COSMOS25_SCENE_RECIPE                                                                                          \
    cosmos25_scene_record, cosmos25_scene_host_memory, cosmos25_scene_generate, cosmos25_scene_free

extern const Cosmos25Recipe cosmos25_transfer_recipe, cosmos25_driving_recipe, cosmos25_robot_recipe;
