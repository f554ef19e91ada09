#include <nvfp4/convert.h>
#include <signal.h>

#include "arguments.h"
#include "commands.h"
#include "progress.h"

typedef struct {
    char *source, *destination, *algorithm, *layout, **include, **exclude;
    gboolean full_precision, offline;
    int threads;
} Flags;

typedef struct {
    ProgressLine line;
    int layers;
    double error_sum, worst_error;
    char *worst_layer;
} Report;

static void flags_clear(Flags *flags)
{
    g_free(flags->source);
    g_free(flags->destination);
    g_free(flags->algorithm);
    g_free(flags->layout);
    g_strfreev(flags->include);
    g_strfreev(flags->exclude);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Flags, flags_clear)

static gboolean parse_flags(Flags *flags, int *argc, char ***argv)
{
    const GOptionEntry entries[] = {
        {"src", 0, 0, G_OPTION_ARG_FILENAME, &flags->source, "A file, a folder of shards, a whole model, or a name",
         "MODEL"},
        {"dst", 0, 0, G_OPTION_ARG_FILENAME, &flags->destination, "A .safetensors file, or a new folder", "PATH"},
        {"algo", 0, 0, G_OPTION_ARG_STRING, &flags->algorithm, "nvfp4 (the default) or convrot_w4a4", "NAME"},
        {"layout", 0, 0, G_OPTION_ARG_STRING, &flags->layout, "comfy (the default) or modelopt", "NAME"},
        {"fpmm", 0, 0, G_OPTION_ARG_NONE, &flags->full_precision, "Mark NVFP4 layers for unquantized inputs", NULL},
        {"include", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->include, "Also quantize these layers; may be repeated",
         "PATTERN"},
        {"exclude", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->exclude, "Keep these layers; may be repeated",
         "PATTERN"},
        {"threads", 0, 0, G_OPTION_ARG_INT, &flags->threads, "By default, one for each processor", "N"},
        {"offline", 0, 0, G_OPTION_ARG_NONE, &flags->offline, "Take a named model from the cache only", NULL},
        {0},
    };
    const char *summary = "Quantizes a transformer to 4 bits, and prints each layer's relative error.\n"
                          "A pattern matches whole layer names, as in --exclude 'blocks.0.*'.";
    return parse_options("--src MODEL --dst PATH", summary, entries, argc, argv);
}

/* Returns what is wrong with them, or NULL. */
static const char *apply_flags(Nvfp4ConvertOptions *options, const Flags *flags, int argc)
{
    if (!flags->source || !*flags->source || !flags->destination)
        return "Both --src and --dst are needed";
    if (argc > 1)
        return "This command takes only options. Quote patterns, and give each its own flag";
    if (flags->algorithm && g_ascii_strcasecmp(flags->algorithm, "convrot_w4a4") == 0)
        nvfp4_convert_options_set_algorithm(options, NVFP4_ALGORITHM_CONVROT_W4A4);
    else if (flags->algorithm && g_ascii_strcasecmp(flags->algorithm, "nvfp4") != 0)
        return "--algo is nvfp4 or convrot_w4a4";
    if (flags->layout && g_ascii_strcasecmp(flags->layout, "modelopt") == 0)
        nvfp4_convert_options_set_layout(options, NVFP4_LAYOUT_MODELOPT);
    else if (flags->layout && g_ascii_strcasecmp(flags->layout, "comfy") != 0)
        return "--layout is comfy or modelopt";
    nvfp4_convert_options_set_full_precision_matmul(options, flags->full_precision);
    nvfp4_convert_options_set_offline(options, flags->offline);
    nvfp4_convert_options_set_threads(options, flags->threads);
    for (char **pattern = flags->include; pattern && *pattern; pattern++)
        nvfp4_convert_options_include(options, *pattern);
    for (char **pattern = flags->exclude; pattern && *pattern; pattern++)
        nvfp4_convert_options_exclude(options, *pattern);
    return NULL;
}

static void show_progress(Nvfp4Phase phase, gint64 done, gint64 total, double eta, gpointer data)
{
    ProgressLine *line = data;
    line->verb = phase == NVFP4_PHASE_DOWNLOAD ? "Downloading" : "Converting";
    progress_line_show(phase, done, total, eta, line);
}

static void show_notice(G_GNUC_UNUSED Nvfp4Notice level, const char *text, gpointer line)
{
    progress_line_end(line);
    g_printerr("%s\n", text);
}

static void show_layer(const Nvfp4ConvertedLayer *layer, gpointer data)
{
    Report *report = data;
    /* In a terminal, the progress line stays below the layers. */
    if (report->line.open) {
        g_printerr("\r\033[K");
        report->line = (ProgressLine){0};
    }
    g_autofree char *name = g_strescape(layer->name, NULL);
    g_autofree char *path = g_build_path("/", layer->component ? layer->component : "", name, NULL);
    g_print("%6.2f%%  %6" G_GINT64_FORMAT " x %-6" G_GINT64_FORMAT " %s\n", 100 * layer->error, layer->rows,
            layer->columns, path);
    report->error_sum += layer->error;
    if (!report->layers++ || layer->error > report->worst_error) {
        report->worst_error = layer->error;
        g_free(report->worst_layer);
        report->worst_layer = g_steal_pointer(&path);
    }
}

int command_convert(int argc, char **argv)
{
    g_auto(Flags) flags = {0};
    g_autoptr(Nvfp4ConvertOptions) options = nvfp4_convert_options_new();
    if (!parse_flags(&flags, &argc, &argv))
        return EXIT_USAGE;
    const char *problem = apply_flags(options, &flags, argc);
    if (problem)
        return refuse_usage(problem);

    g_autoptr(GError) error = NULL;
    Report report = {0};
    nvfp4_convert_options_set_progress_func(options, show_progress, &report.line);
    nvfp4_convert_options_set_notice_func(options, show_notice, &report.line);
    nvfp4_convert_options_set_layer_func(options, show_layer, &report);
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();

    /* A file size limit becomes an error, and a reader of the report that goes away does not end the work. */
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    gint64 started = g_get_monotonic_time();
    gboolean converted =
        nvfp4_convert(context, flags.source, flags.destination, options, cancel_on_interrupt(), &error);
    progress_line_end(&report.line);
    g_autofree char *worst_layer = report.worst_layer, *destination = g_filename_display_name(flags.destination);
    if (!converted) {
        g_printerr("%s\n", error->message);
        return g_error_matches(error, NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING) ? EXIT_USAGE : 1;
    }
    g_print("Wrote %s in %.1f s. Layers quantized: %d. Mean error %.2f%%, largest %.2f%% in %s.\n", destination,
            (double)(g_get_monotonic_time() - started) / G_USEC_PER_SEC, report.layers,
            100 * report.error_sum / report.layers, 100 * report.worst_error, worst_layer);
    return 0;
}
