/* Forward dynamics: a file says what a robot, a car or a camera does between frames, and the clip shows the result. */
#pragma once

#include "models/cosmos/actions.h"
#include "models/cosmos3/config.h"
#include "models/cosmos3/prompt.h"

typedef struct {
    char *path;
    int domain, view, tier; /* 1 for the first choice, and 0 unless one is given */
} ActionOptions;

extern const char *const action_domains[], *const action_views[], *const action_tiers[];

#define ACTION_OPTIONS(o)                                                                                              \
    {"actions", .text = &(o)->path}, {"action-domain", .choice = &(o)->domain, action_domains},                        \
        {"action-view", .choice = &(o)->view, action_views},                                                           \
    {                                                                                                                  \
        "action-tier", .choice = &(o)->tier, action_tiers                                                              \
    }

/* Leaves the count at 0 if the options name no file. */
gboolean cosmos3_actions_read(Actions *actions, int *domain, const ActionOptions *options, const Cosmos3Config *config,
                              GError **error);

/* The model was trained on a few sizes, with its picture at the top left of one. */
gboolean cosmos3_actions_choose_canvas(const ActionOptions *options, const Nvfp4Request *request, int *width,
                                       int *height, GError **error);
/* The prompt as the JSON caption that the model expects. */
char *cosmos3_actions_caption(const ActionOptions *options, const PromptStyle *style, const char *prompt);

/* Fills F32 `out` of [count, action_dim], from action `first`. Past the file's end, the last action is repeated. */
void cosmos3_actions_upload(Exec *exec, const Actions *actions, int first, Tensor out);
