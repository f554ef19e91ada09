/* Looks over JSON text for what is beyond the limits, or is unsafe to give to json-glib. */
#pragma once

#include <glib.h>

enum { JSON_MAX_BYTES = 64 << 20, JSON_MAX_DEPTH = 64, JSON_MAX_VALUES = 4000000 };

typedef struct {
    guint values, objects;
} JsonCensus;

/* Returns a clause that says what is wrong, or NULL. It adds what it passes to `census`. */
const char *json_find_hazard(const char *text, JsonCensus *census);
