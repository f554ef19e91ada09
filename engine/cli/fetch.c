#include <nvfp4/hub.h>
#include <stdio.h>

#include "arguments.h"
#include "commands.h"
#include "progress.h"

int command_fetch(int argc, char **argv)
{
    gboolean offline = FALSE, no_sound = FALSE, companions = FALSE;
    const GOptionEntry entries[] = {
        {"all", 0, 0, G_OPTION_ARG_NONE, &companions, "Also fetch the model's components and guardrails", NULL},
        {"no-sound", 0, 0, G_OPTION_ARG_NONE, &no_sound, "Leave out the weights that only sound needs", NULL},
        {"offline", 0, 0, G_OPTION_ARG_NONE, &offline, "Only look in the cache", NULL},
        {0},
    };
    const char *summary = "Downloads MODEL into the Hugging Face cache, and prints its path. MODEL is a name,\n"
                          "uuid or s3:// key with an optional @revision, or hf://org/repo[@revision][/path].";
    if (!parse_options("MODEL", summary, entries, &argc, &argv))
        return EXIT_USAGE;
    if (argc != 2)
        return refuse_usage("Name one model");

    g_autoptr(GError) error = NULL;
    ProgressLine line = {.verb = "Downloading"};
    Nvfp4FetchFlags flags = (offline ? NVFP4_FETCH_OFFLINE : 0) | (no_sound ? NVFP4_FETCH_NO_SOUND : 0) |
                            (companions ? NVFP4_FETCH_COMPANIONS : 0);
    g_autofree char *path = nvfp4_fetch(argv[1], flags, progress_line_show, &line, cancel_on_interrupt(), &error);
    progress_line_end(&line);
    if (!path) {
        gboolean stopped = g_error_matches(error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
        g_printerr("%s\n", stopped ? "Stopped. The same command will resume the download." : error->message);
        return 1;
    }
    /* A path is bytes, which g_print() would convert. */
    return puts(path) < 0 || fflush(stdout) != 0;
}
