#include "progress.h"

#include <glib-unix.h>
#include <stdio.h>
#include <unistd.h>

#include "internal/size_text.h"

void progress_line_show(G_GNUC_UNUSED Nvfp4Phase phase, gint64 done, gint64 total, double eta, gpointer data)
{
    ProgressLine *line = data;
    gboolean terminal = isatty(STDERR_FILENO);
    gint64 now = g_get_monotonic_time(), interval = terminal ? G_USEC_PER_SEC / 10 : G_USEC_PER_SEC * 10;
    if (line->shown_at && now - line->shown_at < interval && done < total)
        return;
    line->shown_at = now;
    line->open = terminal;

    g_autofree char *done_size = file_size_text(done), *total_size = file_size_text(total);
    g_autoptr(GString) text = g_string_new(terminal ? "\r" : "");
    g_string_append_printf(text, "%s: %3d%%, %s of %s", line->verb, total > 0 ? (int)(100.0 * done / total) : 100,
                           done_size, total_size);
    if (eta >= 1) {
        int seconds = (int)MIN(eta, G_MAXINT);
        g_string_append_printf(text, ", %d:%02d:%02d left", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    g_printerr("%s%s", text->str, terminal ? "\033[K" : "\n");
}

void progress_line_end(ProgressLine *line)
{
    if (line->open)
        g_printerr("\n");
    line->open = FALSE;
}

static gboolean interrupt(gpointer cancellable)
{
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    g_cancellable_cancel(cancellable);
    return G_SOURCE_CONTINUE;
}

static gpointer watch_signals(gpointer loop)
{
    g_main_loop_run(loop);
    return NULL;
}

GCancellable *cancel_on_interrupt(void)
{
    /* A signal handler may not cancel, so a thread does. */
    static const int numbers[] = {SIGINT, SIGTERM};
    GCancellable *cancellable = g_cancellable_new();
    g_autoptr(GMainContext) context = g_main_context_new();
    for (gsize i = 0; i < G_N_ELEMENTS(numbers); i++) {
        g_autoptr(GSource) source = g_unix_signal_source_new(numbers[i]);
        g_source_set_callback(source, interrupt, cancellable, NULL);
        g_source_attach(source, context);
    }
    g_thread_unref(g_thread_new("signals", watch_signals, g_main_loop_new(context, FALSE)));
    return cancellable;
}
