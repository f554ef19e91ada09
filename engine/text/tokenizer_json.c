#include "text/tokenizer_json.h"

#include "runtime/error.h"

gboolean fail_damaged(GError **error, const char *path, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return fail(error, NVFP4_ERROR_BAD_MODEL, "%s is damaged: %.300s. Correct it, or download it again.", path, cause);
}

gboolean fail_unsupported(GError **error, const char *path, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *feature = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return fail(error, NVFP4_ERROR_BAD_MODEL,
                "%s uses %.300s, which is not supported. Use the byte-level BPE tokenizer that came with the model.",
                path, feature);
}

JsonObject *expect_object(JsonNode *node, const char *name, const char *path, GError **error)
{
    if (node_is_object(node))
        return json_node_get_object(node);
    fail_damaged(error, path, "\"%s\" should be an object", name);
    return NULL;
}

JsonArray *expect_array(JsonNode *node, const char *name, const char *path, GError **error)
{
    if (node_is_array(node))
        return json_node_get_array(node);
    fail_damaged(error, path, "\"%s\" should be a list", name);
    return NULL;
}

const char *expect_string(JsonNode *node, const char *name, const char *path, GError **error)
{
    /* json-glib turns a lone surrogate or an octal escape into invalid UTF-8. */
    if (node_is_string(node) && g_utf8_validate(json_node_get_string(node), -1, NULL))
        return json_node_get_string(node);
    fail_damaged(error, path, "\"%s\" should be a Unicode string", name);
    return NULL;
}

gint32 expect_token_id(JsonNode *node, const char *token, const char *path, GError **error)
{
    return check_token_id(node_is_integer(node) ? json_node_get_int(node) : -1, token, path, error);
}

gint32 check_token_id(gint64 id, const char *token, const char *path, GError **error)
{
    if (id >= 0 && id < TOKEN_ID_LIMIT)
        return (gint32)id;
    fail_damaged(error, path, "the id of \"%s\" should be an integer from 0 to %d", token, TOKEN_ID_LIMIT - 1);
    return -1;
}

gboolean read_optional_flag(JsonObject *object, const char *name, gboolean *value, const char *path, GError **error)
{
    JsonNode *node = member_or_null(object, name);
    if (!node)
        return TRUE;
    if (!node_is_boolean(node))
        return fail_damaged(error, path, "\"%s\" should be true or false", name);
    *value = json_node_get_boolean(node);
    return TRUE;
}

gboolean refuse_setting(JsonObject *object, const char *name, const char *path, GError **error)
{
    JsonNode *node = member_or_null(object, name);
    if (!node || (node_is_boolean(node) && !json_node_get_boolean(node)) ||
        (node_is_number(node) && json_node_get_double(node) == 0) ||
        (node_is_string(node) && !*json_node_get_string(node)))
        return TRUE;
    return fail_unsupported(error, path, "the setting \"%s\"", name);
}

gboolean flatten_steps(JsonNode *node, const char *name, const char *list, GPtrArray *steps, const char *path,
                       GError **error)
{
    JsonObject *step = expect_object(node, name, path, error);
    const char *type = step ? expect_string(member_or_null(step, "type"), "type", path, error) : NULL;
    if (!type)
        return FALSE;
    if (!g_str_equal(type, "Sequence")) {
        g_ptr_array_add(steps, step);
        return TRUE;
    }
    JsonArray *members = expect_array(member_or_null(step, list), list, path, error);
    if (!members)
        return FALSE;
    for (guint i = 0; i < json_array_get_length(members); i++)
        if (!flatten_steps(json_array_get_element(members, i), name, list, steps, path, error))
            return FALSE;
    return TRUE;
}
