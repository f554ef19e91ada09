/* A family's own settings, written as "key=value,key=value". */
#pragma once

#include <glib.h>

typedef struct {
    const char *key;
    gboolean *flag; /* left alone unless the key is given */
} Option;

/* `known` ends with a NULL key. */
gboolean options_parse(const char *text, const Option *known, GError **error);
