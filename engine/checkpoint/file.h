/* Opens the files that users name, with errors that say what is wrong with them. */
#pragma once

#include <glib.h>
#include <sys/stat.h>

/* Returns a descriptor, or -1. Refuses all but regular files, since opening or reading a pipe may never return. */
int file_open(const char *path, struct stat *status, GError **error);

/* Fills `buffer` from `offset`, or fails. */
gboolean file_read(int descriptor, const char *path, void *buffer, gsize size, guint64 offset, GError **error);

/* Whether all those bytes can be read, and are 0. */
gboolean file_is_zero(int descriptor, guint64 offset, guint64 size);

/* If `start` is that of what a failed download leaves in a file's place: what it is, and the remedy. Otherwise NULL. */
const char *file_describe_stand_in(const char *start);

/* A whole UTF-8 file of up to `limit` bytes, without its BOM and with LF line ends. `code` is for bad contents. */
char *file_read_text(const char *path, gsize limit, int code, GError **error);
