/* Times how long a pipeline takes to stop, at random moments.
 *
 *     stop RUNS SECONDS LAUNCH-LINE...
 *
 * Each run plays for a random time of up to SECONDS. The runs take turns at going to NULL, and at sending EOS and
 * waiting for it on the bus. */

#include <gst/gst.h>

static gboolean ends_within(GstElement *pipeline, GstClockTime time)
{
    g_autoptr(GstMessage) end =
        gst_bus_timed_pop_filtered(GST_ELEMENT_BUS(pipeline), time, GST_MESSAGE_EOS | GST_MESSAGE_ERROR);

    if (end && GST_MESSAGE_TYPE(end) == GST_MESSAGE_ERROR)
        g_error("%s", gst_structure_to_string(gst_message_get_structure(end)));
    return end != NULL;
}

/* In milliseconds, or negative if the pipeline had ended by itself. */
static double time_stop(const char **line, double seconds, gboolean by_eos)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GstElement) pipeline = gst_parse_launchv(line, &error);

    g_assert_no_error(error);
    gst_element_set_state(pipeline, GST_STATE_PLAYING);
    gboolean ended = ends_within(pipeline, (GstClockTime)(seconds * GST_SECOND));

    gint64 start = g_get_monotonic_time();
    if (by_eos && !ended) {
        gst_element_send_event(pipeline, gst_event_new_eos());
        ends_within(pipeline, GST_CLOCK_TIME_NONE);
    } else {
        gst_element_set_state(pipeline, GST_STATE_NULL);
    }
    gint64 taken = g_get_monotonic_time() - start;

    gst_element_set_state(pipeline, GST_STATE_NULL);
    return ended ? -1 : (double)taken / G_TIME_SPAN_MILLISECOND;
}

static int compare_times(gconstpointer a, gconstpointer b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void summarize(const char *way, GArray *times)
{
    g_array_sort(times, compare_times);
    if (times->len > 0)
        g_print("%s: %u stops, median %.1f ms, longest %.1f ms\n", way, times->len,
                g_array_index(times, double, times->len / 2), g_array_index(times, double, times->len - 1));
}

int main(int argc, char **argv)
{
    gst_init(&argc, &argv);
    if (argc < 4) {
        g_printerr("Usage: %s RUNS SECONDS LAUNCH-LINE...\n", argv[0]);
        return 2;
    }

    g_autoptr(GArray) to_null = g_array_new(FALSE, FALSE, sizeof(double));
    g_autoptr(GArray) to_eos = g_array_new(FALSE, FALSE, sizeof(double));
    for (guint64 run = 0; run < g_ascii_strtoull(argv[1], NULL, 10); run++) {
        double seconds = g_random_double() * g_ascii_strtod(argv[2], NULL);
        double taken = time_stop((const char **)argv + 3, seconds, run % 2 == 1);

        if (taken < 0)
            continue;
        g_print("%s after %.3f s took %.1f ms\n", run % 2 ? "EOS" : "NULL", seconds, taken);
        g_array_append_val(run % 2 ? to_eos : to_null, taken);
    }
    summarize("NULL", to_null);
    summarize("EOS", to_eos);
    return 0;
}
