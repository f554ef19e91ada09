/* Times downloads over the loopback: bench-hub MEGABYTES ROUNDS 'COMMAND'...
 * Each command runs in turn with an empty HF_HOME, and should download model.safetensors of org/repo. */
#include "server.h"

static gboolean run(const char *command)
{
    int status;
    char *argv[] = {"sh", "-c", (char *)command, NULL};
    return g_spawn_sync(NULL, argv, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL, NULL,
                        &status, NULL) &&
           status == 0;
}

int main(int argc, char **argv)
{
    guint64 megabytes, rounds;
    if (argc < 4 || !g_ascii_string_to_unsigned(argv[1], 10, 1, 100000, &megabytes, NULL) ||
        !g_ascii_string_to_unsigned(argv[2], 10, 1, 100, &rounds, NULL)) {
        g_printerr("Usage: bench-hub MEGABYTES ROUNDS 'COMMAND'...\n");
        return 2;
    }
    gsize size = megabytes * 1000000;
    g_autoptr(GBytes) bytes = g_bytes_new_take(memset(g_malloc(size), 'w', size), size);
    server_start();
    server_add("model.safetensors", bytes);
    server_add_text("config.json", "{}\n");

    for (guint64 round = 0; round < rounds; round++)
        for (int i = 3; i < argc; i++) {
            g_autofree char *home = g_dir_make_tmp("nvfp4-XXXXXX", NULL);
            if (!home || !g_setenv("HF_HOME", home, TRUE))
                return 1;
            gint64 start = g_get_monotonic_time();
            gboolean ran = run(argv[i]);
            double seconds = (double)(g_get_monotonic_time() - start) / G_USEC_PER_SEC;
            if (!run("rm -r \"$HF_HOME\"") || !ran)
                return 1;
            g_print("%6.2f s %6.0f MB/s  %s\n", seconds, megabytes / seconds, argv[i]);
        }
    return 0;
}
