/* Plays live output for a long time, and prints each minute's frames, delay and memory. Fails if a frame is dropped.
 *
 *     live MINUTES LAUNCH-LINE...
 *
 * The line must name the generator "gen", and a sink that drops late frames "sink". The prompt changes with each clip.
 */

#include <gst/gst.h>
#include <unistd.h>

typedef struct {
    guint clips;
    double total_delay, longest_delay;
} Minute;

static double resident_megabytes(void)
{
    g_autofree char *pages = NULL;

    g_assert_true(g_file_get_contents("/proc/self/statm", &pages, NULL, NULL));
    return g_ascii_strtod(strchr(pages, ' '), NULL) * (double)sysconf(_SC_PAGESIZE) / 1e6;
}

static void count_clip(Minute *minute, GstElement *gen, const GstStructure *play)
{
    static const char *const prompts[] = {"a red circle moving left", "a blue square moving up"};
    double delay = g_value_get_double(gst_structure_get_value(play, "delay"));

    minute->total_delay += delay;
    minute->longest_delay = MAX(minute->longest_delay, delay);
    g_object_set(gen, "prompt", prompts[minute->clips++ % G_N_ELEMENTS(prompts)], NULL);
}

static Minute play_until(GstElement *pipeline, GstElement *gen, gint64 deadline)
{
    Minute minute = {0};

    for (gint64 left; (left = deadline - g_get_monotonic_time()) > 0;) {
        g_autoptr(GstMessage) message = gst_bus_timed_pop(GST_ELEMENT_BUS(pipeline), left * GST_USECOND);

        if (message && GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR)
            g_error("%s", gst_structure_to_string(gst_message_get_structure(message)));
        if (message && GST_MESSAGE_TYPE(message) == GST_MESSAGE_LATENCY)
            gst_bin_recalculate_latency(GST_BIN(pipeline));
        if (message && gst_message_has_name(message, "nvfp4-play"))
            count_clip(&minute, gen, gst_message_get_structure(message));
    }
    return minute;
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    guint64 shown = 0, dropped = 0;

    gst_init(&argc, &argv);
    if (argc < 3) {
        g_printerr("Usage: %s MINUTES LAUNCH-LINE...\n", argv[0]);
        return 2;
    }
    g_autoptr(GstElement) pipeline = gst_parse_launchv((const char **)argv + 2, &error);
    g_assert_no_error(error);
    g_autoptr(GstElement) gen = gst_bin_get_by_name(GST_BIN(pipeline), "gen");
    g_autoptr(GstElement) sink = gst_bin_get_by_name(GST_BIN(pipeline), "sink");

    gint64 start = g_get_monotonic_time();
    gst_element_set_state(pipeline, GST_STATE_PLAYING);
    for (int minutes = 1; minutes <= g_ascii_strtoll(argv[1], NULL, 10); minutes++) {
        Minute minute = play_until(pipeline, gen, start + minutes * G_TIME_SPAN_MINUTE);
        g_autoptr(GstStructure) stats = NULL;

        g_object_get(sink, "stats", &stats, NULL);
        gst_structure_get(stats, "rendered", G_TYPE_UINT64, &shown, "dropped", G_TYPE_UINT64, &dropped, NULL);
        g_print("%2d min: %" G_GUINT64_FORMAT " frames shown, %" G_GUINT64_FORMAT " dropped; %u clips, "
                "delay %.2f s on average and %.2f s at most; %.1f MB resident\n",
                minutes, shown, dropped, minute.clips, minute.total_delay / MAX(minute.clips, 1), minute.longest_delay,
                resident_megabytes());
    }
    gst_element_set_state(pipeline, GST_STATE_NULL);
    return shown == 0 || dropped > 0;
}
