#include "checkpoint/json.h"

#include "checkpoint/file.h"
#include "runtime/error.h"
#include "runtime/headroom.h"

/* No less than json-glib takes for each. */
enum { BYTES_A_VALUE = 192, BYTES_AN_OBJECT = 384, COPIES_OF_TEXT = 6 };

/* Python writes Infinity, as in a scheduler's lambda_min_clipped. A number too large for a double has the same value,
 * and the spaces keep the columns in messages right. Returns NULL if there is nothing to replace. */
static char *respell_infinities(const char *text)
{
    static const char word[] = "Infinity", number[] = "1e999   ";
    char *copy = strstr(text, word) ? g_strdup(text) : NULL;
    gboolean quoted = FALSE;
    for (char *c = copy; c && *c; c++) {
        if (quoted && *c == '\\' && c[1])
            c++;
        else if (*c == '"')
            quoted = !quoted;
        else if (!quoted && strncmp(c, word, strlen(word)) == 0 && !g_ascii_isdigit(c[-1]))
            memcpy(c, number, sizeof number - 1);
    }
    return copy;
}

gboolean fail_not_json(const char *path, const char *problem, GError **error)
{
    return fail(error, NVFP4_ERROR_BAD_MODEL, "%s does not hold a JSON object: %s. Correct it, or download it again.",
                path, problem);
}

static gboolean check_text(const char *text, JsonCensus *census, const char *path, GError **error)
{
    const char *hazard = json_find_hazard(text, census);
    return !hazard || fail_not_json(path, hazard, error);
}

static guint64 count_tree_bytes(const char *text, JsonCensus census)
{
    return COPIES_OF_TEXT * (guint64)strlen(text) + BYTES_A_VALUE * (guint64)census.values +
           BYTES_AN_OBJECT * (guint64)census.objects;
}

JsonObject *parse_json_object(const char *text, const char *path, GError **error)
{
    JsonCensus census = {0};
    if (!check_text(text, &census, path, error) || !headroom_check(count_tree_bytes(text, census), path, error))
        return NULL;
    g_autoptr(JsonParser) parser = json_parser_new();
    g_autoptr(GError) syntax = NULL;
    g_autofree char *respelled = respell_infinities(text);
    if (json_parser_load_from_data(parser, respelled ? respelled : text, -1, &syntax) &&
        node_is_object(json_parser_get_root(parser)))
        return json_node_dup_object(json_parser_get_root(parser));
    fail_not_json(path, syntax ? syntax->message : "it is incomplete", error);
    return NULL;
}

static char *read_text(const char *path, GError **error)
{
    g_autofree char *text = file_read_text(path, JSON_MAX_BYTES, NVFP4_ERROR_BAD_MODEL, error);
    const char *stand_in = text ? file_describe_stand_in(text) : NULL;
    if (!stand_in)
        return g_steal_pointer(&text);
    fail(error, NVFP4_ERROR_BAD_MODEL, "%s is %s.", path, stand_in);
    return NULL;
}

JsonObject *read_json_object(const char *path, GError **error)
{
    g_autofree char *text = read_text(path, error);
    return text ? parse_json_object(text, path, error) : NULL;
}

char *read_json_text(const char *path, GError **error)
{
    g_autofree char *text = read_text(path, error);
    return text && check_text(text, &(JsonCensus){0}, path, error) ? g_steal_pointer(&text) : NULL;
}

gboolean parse_json_value(const char *text, const char *path, JsonNode **value, GError **error)
{
    if (!headroom_check(strlen(text), path, error))
        return FALSE;
    g_autofree char *wrapped = g_strconcat("{\"value\":", text, "}", NULL);
    g_autoptr(GError) problem = NULL;
    g_autoptr(JsonObject) root = parse_json_object(wrapped, path, &problem);
    *value = root && json_object_get_size(root) == 1 ? json_object_dup_member(root, "value") : NULL;
    return !g_error_matches(problem, NVFP4_ERROR, NVFP4_ERROR_OUT_OF_MEMORY) || fail_without_memory(path, error);
}

static gboolean holds(JsonNode *node, GType type)
{
    return node && json_node_get_value_type(node) == type;
}

gboolean node_is_integer(JsonNode *node)
{
    return holds(node, G_TYPE_INT64);
}

gboolean node_is_number(JsonNode *node)
{
    return holds(node, G_TYPE_INT64) || holds(node, G_TYPE_DOUBLE);
}

gboolean node_is_boolean(JsonNode *node)
{
    return holds(node, G_TYPE_BOOLEAN);
}

gboolean node_is_string(JsonNode *node)
{
    return holds(node, G_TYPE_STRING);
}

gboolean node_is_array(JsonNode *node)
{
    return holds(node, JSON_TYPE_ARRAY);
}

gboolean node_is_object(JsonNode *node)
{
    return holds(node, JSON_TYPE_OBJECT);
}

guint node_length(JsonNode *node)
{
    return node_is_array(node) ? json_array_get_length(json_node_get_array(node)) : 0;
}

JsonNode *node_item(JsonNode *node, guint index)
{
    return index < node_length(node) ? json_array_get_element(json_node_get_array(node), index) : NULL;
}

JsonNode *member_or_null(JsonObject *object, const char *name)
{
    JsonNode *node = object ? json_object_get_member(object, name) : NULL;
    return node && !JSON_NODE_HOLDS_NULL(node) ? node : NULL;
}
