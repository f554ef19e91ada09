/* JSON objects from model files, within stated limits. */
#pragma once

#include <json-glib/json-glib.h>

#include "checkpoint/json_hazards.h"

/* `path` names the text in errors. Release the results with json_object_unref(). */
JsonObject *parse_json_object(const char *text, const char *path, GError **error);
JsonObject *read_json_object(const char *path, GError **error);
/* Sets `value` to any value, or to NULL if the text is not one within the limits. Fails only for lack of memory. */
gboolean parse_json_value(const char *text, const char *path, JsonNode **value, GError **error);

/* For a JsonCursor: the text of an object, whose limits and escapes have been checked, but not its syntax. */
char *read_json_text(const char *path, GError **error);
/* Sets `error` and returns FALSE. `problem` is a clause. */
gboolean fail_not_json(const char *path, const char *problem, GError **error);

/* These accept NULL, and say whether the node is of that type. */
gboolean node_is_integer(JsonNode *node);
gboolean node_is_number(JsonNode *node);
gboolean node_is_boolean(JsonNode *node);
gboolean node_is_string(JsonNode *node);
gboolean node_is_array(JsonNode *node);
gboolean node_is_object(JsonNode *node);
/* 0 and NULL for what is not an array, or is beyond its end. */
guint node_length(JsonNode *node);
JsonNode *node_item(JsonNode *node, guint index);
/* NULL for a member that is absent or null, and for no object. */
JsonNode *member_or_null(JsonObject *object, const char *name);
