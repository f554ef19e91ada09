/* Walks through JSON text without building a tree, for the lists that are too long for json-glib. */
#pragma once

#include <glib.h>

/* Start it with only `at` set, in text that read_json_text() has given. */
typedef struct {
    char *at;
    gboolean first;  /* no item has been read since the opening bracket */
    gboolean broken; /* the syntax is wrong at `at`, and nothing more is read */
} JsonCursor;

/* A value that has been passed over. */
typedef struct {
    char *start, *end;
    guint items; /* of an object or an array: no fewer than it has */
} JsonSpan;

/* Steps into the next value, if it opens with that bracket. */
gboolean cursor_enter(JsonCursor *cursor, char bracket);
/* Steps to the next item. After the last one, it steps over the closing `bracket`, and returns FALSE. */
gboolean cursor_next(JsonCursor *cursor, char bracket);

/* Strings are decoded where they lie, which spoils the text. These give NULL and -1 for a value of another kind. */
char *cursor_key(JsonCursor *cursor);
char *cursor_string(JsonCursor *cursor);
gint64 cursor_natural(JsonCursor *cursor);

/* These leave the text as it is. The first reads a key, and gives its index in `names`, which ends with NULL, or -1. */
int cursor_match_key(JsonCursor *cursor, const char *const *names);
/* It only pairs quotes and brackets, and checks nothing else. */
JsonSpan cursor_skip(JsonCursor *cursor);
