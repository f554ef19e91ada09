#include <nvfp4/nvfp4.h>

#include "commands.h"

static void print_line(const char *line, G_GNUC_UNUSED gpointer data)
{
    g_print("%s\n", line);
}

int command_check(int argc, char **argv)
{
    g_autofree char *device = NULL;
    gboolean timings = TRUE;
    const GOptionEntry entries[] = {
        {"device", 0, 0, G_OPTION_ARG_STRING, &device, "Check only cpu, cuda or cuda:N", "DEVICE"},
        {"no-timings", 0, G_OPTION_FLAG_REVERSE, G_OPTION_ARG_NONE, &timings, "Skip the timings", NULL},
        {0},
    };
    g_set_prgname("nvfp4 check");
    g_autoptr(GOptionContext) options = g_option_context_new(NULL);
    g_autoptr(GError) error = NULL;
    g_option_context_add_main_entries(options, entries, NULL);
    if (!g_option_context_parse(options, &argc, &argv, &error) || argc > 1) {
        g_printerr("%s. See nvfp4 check --help.\n", error ? error->message : "This command takes only options");
        return EXIT_USAGE;
    }

    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    Nvfp4CheckFlags flags = NVFP4_CHECK_KERNELS | (timings ? NVFP4_CHECK_TIMINGS : 0);
    if (!nvfp4_check(context, device, flags, print_line, NULL, NULL, &error)) {
        g_printerr("%s\n", error->message);
        return 1;
    }
    g_print("\nAll checks passed.\n");
    return 0;
}
