/* Writing JSON. */
#pragma once

#include <json-glib/json-glib.h>

/* File names and metadata need not be UTF-8. NULL is left out. */
void json_add_text(JsonObject *object, const char *key, const char *text);
/* Free it with g_free(). */
char *json_text_of(JsonObject *object, gboolean pretty);
