/* Sizes for people to read, the same in the library, the command and the plugin. This header is not installed. */
#pragma once

#include <glib.h>

/* GLib writes a no-break space, which the C locale shows as a question mark. */
static inline char *size_text(guint64 bytes, GFormatSizeFlags flags)
{
    g_autofree char *size = g_format_size_full(bytes, flags);
    GString *text = g_string_new(size);
    g_string_replace(text, "\u00a0", " ", 0);
    return g_string_free(text, FALSE);
}

/* Such as "1.8 MiB" and "1.9 MB". Free them with g_free(). */

static inline char *memory_size_text(guint64 bytes)
{
    return size_text(bytes, G_FORMAT_SIZE_IEC_UNITS);
}

static inline char *file_size_text(guint64 bytes)
{
    return size_text(bytes, G_FORMAT_SIZE_DEFAULT);
}
