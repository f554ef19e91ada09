/* Makes a clip, with a progress bar. Ctrl-C cancels it. The model is $NVFP4_MODEL, or the demo.
 *
 *     cc progress.c $(pkg-config --cflags --libs gstreamer-1.0) -o progress */

#include <glib-unix.h>
#include <glib/gstdio.h>
#include <gst/gst.h>
#include <locale.h>

enum { BAR_WIDTH = 30, EXIT_CANCELLED = 130 };

typedef struct {
    GMainLoop *loop;
    int status;
} App;

static void draw_bar(const GstStructure *progress)
{
    gint64 done, total;
    double eta;
    char bar[BAR_WIDTH + 1] = "";

    gst_structure_get(progress, "done", G_TYPE_INT64, &done, "total", G_TYPE_INT64, &total, "eta", G_TYPE_DOUBLE, &eta,
                      NULL);
    int percent = total > 0 ? (int)CLAMP(100 * done / total, 0, 100) : 0;
    memset(bar, '#', BAR_WIDTH * percent / 100);
    g_autofree char *left = eta < 0 ? g_strdup("") : g_strdup_printf("%.0f s left", eta);
    g_printerr("\r%-8s [%-*s] %3d%% %-14s", gst_structure_get_string(progress, "phase"), BAR_WIDTH, bar, percent, left);
}

static void show_outcome(App *app, const GstStructure *clip)
{
    const char *result = gst_structure_get_string(clip, "result");
    guint64 seed;

    if (g_str_equal(result, "complete") && gst_structure_get_uint64(clip, "seed", &seed)) {
        g_printerr("\nComplete, with seed %" G_GUINT64_FORMAT ".\n", seed);
    } else if (g_str_equal(result, "cancelled")) {
        g_printerr("\nCancelled.\n");
        app->status = EXIT_CANCELLED;
        g_main_loop_quit(app->loop);
    }
}

static gboolean on_message(G_GNUC_UNUSED GstBus *bus, GstMessage *message, gpointer user_data)
{
    App *app = user_data;
    g_autoptr(GError) error = NULL;

    if (gst_message_has_name(message, "nvfp4-progress")) {
        draw_bar(gst_message_get_structure(message));
    } else if (gst_message_has_name(message, "nvfp4-clip")) {
        show_outcome(app, gst_message_get_structure(message));
    } else if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_WARNING) {
        gst_message_parse_warning(message, &error, NULL);
    } else if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR) {
        gst_message_parse_error(message, &error, NULL);
        app->status = EXIT_FAILURE;
        g_main_loop_quit(app->loop);
    } else if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_EOS) {
        g_main_loop_quit(app->loop);
    }
    if (error)
        g_printerr("\n%s\n", error->message);
    return G_SOURCE_CONTINUE;
}

static gboolean on_interrupt(gpointer generator)
{
    g_signal_emit_by_name(generator, "cancel");
    return G_SOURCE_CONTINUE;
}

static int play(GstElement *pipeline, const char *prompt, const char *path)
{
    g_autoptr(GstElement) generator = gst_bin_get_by_name(GST_BIN(pipeline), "generator");
    g_autoptr(GstElement) sink = gst_bin_get_by_name(GST_BIN(pipeline), "sink");
    g_autoptr(GstBus) bus = gst_element_get_bus(pipeline);
    g_autoptr(GMainLoop) loop = g_main_loop_new(NULL, FALSE);
    App app = {loop, EXIT_SUCCESS};

    /* Set as properties, these stay text. In the description, their quotes would be syntax. */
    g_object_set(generator, "prompt", prompt, NULL);
    g_object_set(sink, "location", path, NULL);

    guint interrupt = g_unix_signal_add(SIGINT, on_interrupt, generator);
    gst_bus_add_watch(bus, on_message, &app);
    gst_element_set_state(pipeline, GST_STATE_PLAYING);
    g_main_loop_run(loop);
    gst_element_set_state(pipeline, GST_STATE_NULL);
    gst_bus_remove_watch(bus);
    g_source_remove(interrupt);
    return app.status;
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;

    setlocale(LC_ALL, "");
    if (argc != 3) {
        g_printerr("Usage: %s PROMPT OUT.mp4\n", argv[0]);
        return 2;
    }
    gst_init(NULL, NULL);
    g_autoptr(GstElement) pipeline =
        gst_parse_launch("nvfp4gen name=generator ! videoconvert ! x264enc ! mp4mux ! filesink name=sink", &error);
    if (error) {
        g_printerr("%s. Install it, or set GST_PLUGIN_PATH to its folder.\n", error->message);
        return EXIT_FAILURE;
    }

    /* An earlier file of that name stays until the new one is whole. */
    g_autofree char *part = g_strconcat(argv[2], ".part", NULL);
    int status = play(pipeline, argv[1], part);
    if (status == EXIT_SUCCESS && g_rename(part, argv[2]) != 0) {
        perror(argv[2]);
        return EXIT_FAILURE;
    }
    g_unlink(part);
    return status;
}
