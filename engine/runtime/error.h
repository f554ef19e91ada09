#pragma once

#include <nvfp4/nvfp4.h>

/* Sets `error` and returns FALSE. The message is made valid UTF-8, since paths and file contents end up in it. */
gboolean fail(GError **error, Nvfp4Error code, const char *format, ...) G_GNUC_PRINTF(3, 4);
