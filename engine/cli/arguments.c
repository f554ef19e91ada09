#include "arguments.h"

gboolean parse_options(const char *parameters, const char *summary, const GOptionEntry *entries, int *argc,
                       char ***argv)
{
    g_autoptr(GOptionContext) options = g_option_context_new(parameters);
    g_autoptr(GError) error = NULL;
    g_option_context_set_summary(options, summary);
    if (entries)
        g_option_context_add_main_entries(options, entries, NULL);
    if (!g_option_context_parse(options, argc, argv, &error))
        refuse_usage(error->message);
    return !error;
}

int refuse_usage(const char *problem)
{
    g_printerr("%s. See %s --help.\n", problem, g_get_prgname());
    return EXIT_USAGE;
}
