#include "checkpoint/config.h"

#include "checkpoint/folder.h"
#include "runtime/error.h"

Config config_open(const char *folder, const char *name)
{
    Config config = {.path = g_build_filename(folder, name, NULL)};
    config.object = read_json_object(config.path, &config.error);
    return config;
}

Config config_open_optional(const char *folder, const char *name)
{
    return folder_holds(folder, name) ? config_open(folder, name) : (Config){0};
}

gboolean config_close(Config *config, GError **error)
{
    g_clear_pointer(&config->object, json_object_unref);
    g_clear_pointer(&config->path, g_free);
    if (!config->error)
        return TRUE;
    g_propagate_error(error, g_steal_pointer(&config->error));
    return FALSE;
}

void config_require(Config *config, const char *key, gboolean holds, const char *format, ...)
{
    Config *root = config->root ? config->root : config;
    if (holds || root->error)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *expected = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    JsonNode *node = member_or_null(config->object, key);
    g_autofree char *found = node ? json_to_string(node, FALSE) : g_strdup("not set");
    fail(&root->error, NVFP4_ERROR_BAD_MODEL,
         "In %s, \"%s\" is %.80s, but it must be %s. Correct the file, or download it again.", root->path, key, found,
         expected);
}

Config config_section(Config *config, const char *key)
{
    JsonNode *node = member_or_null(config->object, key);
    config_require(config, key, !node || node_is_object(node), "an object");
    return (Config){.object = node_is_object(node) ? json_node_get_object(node) : NULL,
                    .root = config->root ? config->root : config};
}

static gboolean within(JsonNode *node, double min, double max)
{
    return node_is_number(node) && json_node_get_double(node) >= min && json_node_get_double(node) <= max;
}

int config_int(Config *config, const char *key, int fallback, int min, int max)
{
    JsonNode *node = member_or_null(config->object, key);
    gboolean valid = within(node, min, max) && json_node_get_double(node) == (int)json_node_get_double(node);
    config_require(config, key, !node || valid, "a whole number from %d to %d", min, max);
    return valid ? (int)json_node_get_double(node) : fallback;
}

double config_number(Config *config, const char *key, double fallback, double min, double max)
{
    JsonNode *node = member_or_null(config->object, key);
    config_require(config, key, !node || within(node, min, max), "a number from %g to %g", min, max);
    return within(node, min, max) ? json_node_get_double(node) : fallback;
}

gboolean config_flag(Config *config, const char *key, gboolean fallback)
{
    JsonNode *node = member_or_null(config->object, key);
    config_require(config, key, !node || node_is_boolean(node), "true or false");
    return node_is_boolean(node) ? json_node_get_boolean(node) : fallback;
}

const char *config_string(Config *config, const char *key, const char *fallback)
{
    JsonNode *node = member_or_null(config->object, key);
    config_require(config, key, !node || node_is_string(node), "a string");
    return node_is_string(node) ? json_node_get_string(node) : fallback;
}

int config_numbers(Config *config, const char *key, double *values, int capacity, double min, double max)
{
    JsonNode *node = member_or_null(config->object, key);
    JsonArray *array = node_is_array(node) ? json_node_get_array(node) : NULL;
    gboolean valid = array && json_array_get_length(array) <= (guint)capacity;
    int count = valid ? (int)json_array_get_length(array) : 0;
    for (int i = 0; valid && i < count; i++) {
        JsonNode *item = json_array_get_element(array, i);
        valid = within(item, min, max) || (node_is_boolean(item) && min == 0 && max == 1);
        values[i] = valid ? json_node_get_double(item) : 0;
    }
    config_require(config, key, !node || valid, "a list of up to %d values from %g to %g", capacity, min, max);
    return valid ? count : 0;
}

char **config_strings(Config *config, const char *key)
{
    JsonNode *node = member_or_null(config->object, key);
    config_require(config, key, !node || node_is_array(node), "a list of strings");
    g_autoptr(GStrvBuilder) strings = g_strv_builder_new();
    for (guint i = 0; i < node_length(node); i++) {
        JsonNode *item = node_item(node, i);
        config_require(config, key, node_is_string(item), "a list of strings");
        if (node_is_string(item))
            g_strv_builder_add(strings, json_node_get_string(item));
    }
    return g_strv_builder_end(strings);
}

void config_expect_string(Config *config, const char *key, const char *fallback, const char *expected)
{
    config_require(config, key, g_str_equal(config_string(config, key, fallback), expected), "\"%s\"", expected);
}

void config_expect_flag(Config *config, const char *key, gboolean fallback, gboolean expected)
{
    config_require(config, key, config_flag(config, key, fallback) == expected, "%s", expected ? "true" : "false");
}
