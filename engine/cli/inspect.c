#include <nvfp4/inspect.h>
#include <stdio.h>

#include "arguments.h"
#include "commands.h"
#include "inspect_text.h"

static void print_remark(G_GNUC_UNUSED JsonArray *list, G_GNUC_UNUSED guint index, JsonNode *remark,
                         G_GNUC_UNUSED gpointer data)
{
    g_printerr("%s\n", json_node_get_string(remark));
}

static int show(const char *json, gboolean as_json, void (*print)(JsonObject *report))
{
    g_autoptr(JsonNode) root = json_from_string(json, NULL);
    JsonObject *report = json_node_get_object(root);
    JsonArray *problems = json_object_get_array_member(report, "problems");
    if (as_json) {
        puts(json); /* g_print() would recode it for the locale */
    } else {
        print(report);
        json_array_foreach_element(json_object_get_array_member(report, "warnings"), print_remark, NULL);
    }
    json_array_foreach_element(problems, print_remark, NULL);
    return json_array_get_length(problems) ? 1 : 0;
}

int command_inspect(int argc, char **argv)
{
    g_autofree char *device = NULL, *limit = NULL, *family_options = NULL, *original = NULL;
    g_auto(GStrv) names = NULL;
    int width = 0, height = 0, frames = 0;
    double guidance = -1;
    gboolean as_json = FALSE;
    const GOptionEntry entries[] = {
        {"json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Print JSON, with every layer", NULL},
        {"width", 0, 0, G_OPTION_ARG_INT, &width, "Plan for this width", "N"},
        {"height", 0, 0, G_OPTION_ARG_INT, &height, "Plan for this height", "N"},
        {"num-frames", 0, 0, G_OPTION_ARG_INT, &frames, "Plan for this many frames", "N"},
        {"guidance", 0, 0, G_OPTION_ARG_DOUBLE, &guidance, "Plan for this guidance; 1 needs less memory", "X"},
        {"device", 0, 0, G_OPTION_ARG_STRING, &device, "Plan for auto, cpu, cuda or cuda:N", "DEVICE"},
        {"memory-limit", 0, 0, G_OPTION_ARG_STRING, &limit, "Plan within this, such as 14G", "AMOUNT"},
        {"options", 0, 0, G_OPTION_ARG_STRING, &family_options, "As the element's, such as scale-layout=swizzled",
         "KEY=VALUE,..."},
        {"against", 0, 0, G_OPTION_ARG_FILENAME, &original, "Only find the NVFP4 layout, from the unquantized weights",
         "BF16_FILE"},
        {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &names, NULL, "MODEL"},
        {0},
    };
    const char *summary = "Describes a model, or a file or folder of weights, from its headers.";
    if (!parse_options(NULL, summary, entries, &argc, &argv))
        return EXIT_USAGE;
    if (frames < 0)
        return refuse_usage("--num-frames is negative");
    if (!names || names[1])
        return refuse_usage("Name one model");
    if (original && (device || limit || family_options || width || height || frames || guidance != -1)) {
        g_printerr("--against makes no plan and tries every layout, so it goes only with --json.\n");
        return EXIT_USAGE;
    }

    g_autoptr(GError) error = NULL;
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Request) request = nvfp4_request_new();
    nvfp4_request_set_size(request, width, height);
    nvfp4_request_set_frames(request, frames);
    nvfp4_request_set_guidance(request, guidance);
    nvfp4_request_set_device(request, device);
    nvfp4_request_set_memory_limit(request, limit);
    nvfp4_request_set_options(request, family_options);
    g_autofree char *json = original ? nvfp4_inspect_against(context, names[0], original, NULL, &error)
                                     : nvfp4_inspect(context, names[0], request, NULL, &error);
    if (!json) {
        g_printerr("%s\n", error->message);
        return 1;
    }
    return show(json, as_json, original ? print_comparison : print_report);
}
