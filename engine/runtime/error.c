#include "runtime/error.h"

G_DEFINE_QUARK(nvfp4_error, nvfp4_error)

gboolean fail(GError **error, Nvfp4Error code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *text = g_utf8_make_valid(message, -1);
    /* Names come from files, and must not steer a terminal. */
    for (char *c = text; *c; c++)
        *c = g_ascii_iscntrl(*c) && *c != '\n' ? '?' : *c;
    g_set_error_literal(error, NVFP4_ERROR, code, text);
    return FALSE;
}
