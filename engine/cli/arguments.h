/* What the commands do alike with their arguments. */
#pragma once

#include <glib.h>

enum { EXIT_USAGE = 2 };

/* Takes the options out of the arguments, or prints why it cannot. `parameters` and `summary` are for --help, and may
 * be NULL, as may `entries`. */
gboolean parse_options(const char *parameters, const char *summary, const GOptionEntry *entries, int *argc,
                       char ***argv);
/* Prints the problem, which has no full stop, and where help is. Returns EXIT_USAGE. */
int refuse_usage(const char *problem);
