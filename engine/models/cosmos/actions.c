#include "models/cosmos/actions.h"

#include <math.h>

#include "checkpoint/file.h"
#include "runtime/error.h"

enum { MAX_FILE_BYTES = 16 << 20 };

gboolean actions_open_file(const char *path, JsonNode **file, GError **error)
{
    g_autofree char *text = file_read_text(path, MAX_FILE_BYTES, NVFP4_ERROR_BAD_SETTING, error);
    return text && parse_json_value(text, path, file, error);
}

gboolean action_value_read(double *out, JsonNode *node)
{
    return node_is_number(node) && fabs(*out = json_node_get_double(node)) <= MAX_ACTION_VALUE;
}

gboolean actions_allocate(Actions *actions, int count, const char *path, const char *other_form, GError **error)
{
    if (count < 1 || count > MAX_ACTIONS)
        return REFUSE("%s must be a JSON list of 1 to %d actions, each a list of %d numbers%s.", path, MAX_ACTIONS,
                      actions->width, other_form);
    actions->count = count;
    actions->values = g_try_malloc_n((gsize)count * actions->width, sizeof(float));
    return actions->values ||
           fail(error, NVFP4_ERROR_OUT_OF_MEMORY, "The host has no memory for the actions in %s. Give fewer.", path);
}

gboolean actions_read_list(Actions *actions, JsonNode *list, const char *path, const char *why_width, GError **error)
{
    float *out = actions->values;
    for (int index = 0; index < actions->count; index++) {
        JsonNode *action = node_item(list, index);
        for (int i = 0; i < actions->width; i++) {
            double value;
            if (node_length(action) != (guint)actions->width || !action_value_read(&value, node_item(action, i)))
                return REFUSE("In %s, action %d of %d must be a list of %d numbers%s, each within %d of zero.", path,
                              index + 1, actions->count, actions->width, why_width, MAX_ACTION_VALUE);
            *out++ = (float)value;
        }
    }
    return TRUE;
}

void actions_clear(Actions *actions)
{
    g_free(actions->values);
}

void actions_settle_frames(const Actions *actions, Nvfp4Request *request, const char *filling)
{
    guint frames = actions->count + (request_find_input(request, NVFP4_ROLE_INIT) != NULL);
    if (request->defaulted.frames)
        request->frames = frames;
    if (request->frames != frames)
        request_notify(request, NVFP4_NOTICE_WARNING, "The %d actions make %u frames, so with num-frames=%u, %s.",
                       actions->count, frames, request->frames,
                       request->frames < frames ? "the last ones are left out" : filling);
}
