#include <nvfp4/hub.h>

#include "arguments.h"
#include "commands.h"

static void print_row(int name_width, const char *name, const char *uuid, const char *size, const char *licence,
                      const char *status)
{
    g_print("%-*s  %-36s  %7s  %-19s  %s\n", name_width, name, uuid ? uuid : "-", size ? size : "-",
            licence ? licence : "-", status);
}

static char *format_size(guint64 bytes)
{
    return bytes < 1000000000 ? g_strdup_printf("%.0f MB", bytes / 1e6) : g_strdup_printf("%.0f GB", bytes / 1e9);
}

int command_models(int argc, char **argv)
{
    static const char *const statuses[] = {
        [NVFP4_SUPPORT_RUNS] = "runs",
        [NVFP4_SUPPORT_FETCH_ONLY] = "fetch only",
        [NVFP4_SUPPORT_NO_PUBLIC_FILE] = "no public file",
    };
    const char *summary = "Lists the models that have names. Sizes are rough. A name that is listed twice\n"
                          "means its first entry; the other goes by its uuid.";
    if (!parse_options(NULL, summary, NULL, &argc, &argv))
        return EXIT_USAGE;
    if (argc > 1)
        return refuse_usage("This command takes no arguments");

    const Nvfp4RegistryEntry *entry;
    int width = 0;
    for (guint i = 0; (entry = nvfp4_registry_get(i)); i++)
        width = MAX(width, (int)strlen(entry->name));
    print_row(width, "NAME", "UUID", "SIZE", "LICENCE", "STATUS");
    for (guint i = 0; (entry = nvfp4_registry_get(i)); i++) {
        g_autofree char *size = entry->size ? format_size(entry->size) : NULL;
        g_autofree char *status =
            g_strjoin(": ", statuses[entry->support], nvfp4_registry_entry_get_reason(entry), NULL);
        print_row(width, entry->name, entry->uuid, size, entry->licence, status);
    }
    g_print("\n%-*s  %s\n", width, "SHORT NAME", "UUID");
    for (guint i = 0; (entry = nvfp4_registry_get(i)); i++)
        if (nvfp4_registry_entry_get_short_name(entry))
            g_print("%-*s  %s\n", width, nvfp4_registry_entry_get_short_name(entry), entry->uuid);
    return 0;
}
