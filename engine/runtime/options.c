#include "runtime/options.h"

#include "runtime/error.h"

static gboolean set_option(const Option *known, const char *key, const char *value, GError **error)
{
    g_autoptr(GString) keys = g_string_new(NULL);
    for (const Option *option = known; option->key; option++) {
        g_string_append_printf(keys, "%s%s", keys->len ? ", " : "", option->key);
        if (g_ascii_strcasecmp(key, option->key) != 0)
            continue;
        *option->flag = g_ascii_strcasecmp(value, "true") == 0;
        return *option->flag || g_ascii_strcasecmp(value, "false") == 0 ||
               fail(error, NVFP4_ERROR_BAD_SETTING, "In options, %s is \"%.80s\". Write %s=true or %s=false.",
                    option->key, value, option->key, option->key);
    }
    return fail(error, NVFP4_ERROR_BAD_SETTING, "In options, \"%.80s\" is unknown. This model takes: %s.", key,
                keys->str);
}

gboolean options_parse(const char *text, const Option *known, GError **error)
{
    g_auto(GStrv) pairs = g_strsplit(text ? text : "", ",", -1);
    for (char **pair = pairs; *pair; pair++) {
        if (!*g_strstrip(*pair))
            continue;
        g_auto(GStrv) parts = g_strsplit(*pair, "=", 2);
        if (!set_option(known, g_strstrip(parts[0]), parts[1] ? g_strstrip(parts[1]) : "", error))
            return FALSE;
    }
    return TRUE;
}
