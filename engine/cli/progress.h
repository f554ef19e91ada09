/* What a long command shows in the terminal, and how it is stopped. */
#pragma once

#include <nvfp4/nvfp4.h>

/* Start one as {.verb = "Downloading"}. */
typedef struct {
    const char *verb;
    gint64 shown_at; /* 0 before the first line */
    gboolean open;   /* a terminal's line awaits its newline */
} ProgressLine;

/* An Nvfp4ProgressFunc for bytes, whose data is a ProgressLine. It writes to stderr: a terminal's line is redrawn, and
 * a log gets a line every ten seconds. */
void progress_line_show(Nvfp4Phase phase, gint64 done, gint64 total, double eta, gpointer data);
/* Call it before printing anything else. */
void progress_line_end(ProgressLine *line);

/* The first SIGINT or SIGTERM cancels the result, and a second ends the process. Call it once, and do not unref it. */
GCancellable *cancel_on_interrupt(void);
