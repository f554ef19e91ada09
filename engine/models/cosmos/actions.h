/* What a robot, a car or a camera does from each frame to the next, as a JSON file gives it. */
#pragma once

#include "checkpoint/json.h"
#include "runtime/request.h"

enum { MAX_ACTIONS = 4095, MAX_ACTION_VALUE = 1000000 };

typedef struct {
    int count, width;
    float *values; /* [count, width] */
} Actions;

/* Leaves `file` NULL if it is not JSON. */
gboolean actions_open_file(const char *path, JsonNode **file, GError **error);
/* FALSE unless it is a number within MAX_ACTION_VALUE of zero. */
gboolean action_value_read(double *out, JsonNode *node);

/* Makes room for `count` actions of the width that is set. An error offers `other_form`, if the file may have one. */
gboolean actions_allocate(Actions *actions, int count, const char *path, const char *other_form, GError **error);
/* Fills them from a list of lists. An error gives `why_width` after the width. */
gboolean actions_read_list(Actions *actions, JsonNode *list, const char *path, const char *why_width, GError **error);
void actions_clear(Actions *actions);

/* Unless the request sets a length, the actions do. `filling` tells the user what follows when they end too soon. */
void actions_settle_frames(const Actions *actions, Nvfp4Request *request, const char *filling);
