#include <nvfp4/nvfp4.h>

#include "arguments.h"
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
    if (!parse_options(NULL, NULL, entries, &argc, &argv))
        return EXIT_USAGE;
    if (argc > 1)
        return refuse_usage("This command takes only options");

    g_autoptr(GError) error = NULL;
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    Nvfp4CheckFlags flags = NVFP4_CHECK_KERNELS | (timings ? NVFP4_CHECK_TIMINGS : 0);
    if (!nvfp4_check(context, device, flags, print_line, NULL, NULL, &error)) {
        g_printerr("%s\n", error->message);
        return 1;
    }
    g_print("\nAll checks passed.\n");
    return 0;
}
