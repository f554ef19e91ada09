#include "inspect_text.h"

#include "internal/size_text.h"

#define TEXT(object, key) json_object_get_string_member_with_default(object, key, "")
#define NUMBER(object, key) ((long long)json_object_get_int_member_with_default(object, key, 0))
#define FLAG(object, key) json_object_get_boolean_member_with_default(object, key, FALSE)

static JsonObject *section(JsonObject *object, const char *key)
{
    return json_object_has_member(object, key) ? json_object_get_object_member(object, key) : NULL;
}

/* Names come from files, and must not be able to steer the terminal. */
static void print_line(const char *format, ...) G_GNUC_PRINTF(1, 2);
static void print_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    for (char *c = line; *c; c++)
        *c = g_ascii_iscntrl(*c) ? '?' : *c;
    g_print("%s\n", line);
}

static void print_list(JsonObject *report, const char *key, const char *label)
{
    JsonArray *list = json_object_has_member(report, key) ? json_object_get_array_member(report, key) : NULL;
    g_autoptr(GString) line = g_string_new(NULL);
    for (guint i = 0; list && i < json_array_get_length(list); i++)
        g_string_append_printf(line, "%s%s", i ? ", " : "", json_array_get_string_element(list, i));
    if (line->len)
        print_line("%-10s%s", label, line->str);
}

static char *describe_layer(JsonObject *layer)
{
    GString *text = g_string_new(TEXT(layer, "format"));
    if (json_object_has_member(layer, "rows"))
        g_string_append_printf(text, " [%lld, %lld]", NUMBER(layer, "rows"), NUMBER(layer, "columns"));
    if (json_object_has_member(layer, "nibble-order"))
        g_string_append_printf(text, ", %s, %s scales, %s", TEXT(layer, "nibble-order"), TEXT(layer, "scale-layout"),
                               FLAG(layer, "fp4-activations") ? "W4A4" : "weight-only");
    if (NUMBER(layer, "rotation"))
        g_string_append_printf(text, ", rotated by %lld", NUMBER(layer, "rotation"));
    if (FLAG(layer, "awq"))
        g_string_append(text, ", AWQ");
    return g_string_free(text, FALSE);
}

static int compare_numbers(gconstpointer a, gconstpointer b)
{
    return *(const int *)a - *(const int *)b;
}

/* As "{0-8,11}". */
static char *ranges_text(GArray *numbers)
{
    g_array_sort(numbers, compare_numbers);
    const int *n = &g_array_index(numbers, int, 0);
    GString *text = g_string_new(NULL);
    for (guint first = 0, last; first < numbers->len; first = last + 1) {
        for (last = first; last + 1 < numbers->len && n[last + 1] == n[last] + 1;)
            last++;
        g_string_append_printf(text, "%s%d", first ? "," : "", n[first]);
        if (last > first)
            g_string_append_printf(text, "-%d", n[last]);
    }
    if (numbers->len > 1)
        g_string_append_c(g_string_prepend_c(text, '{'), '}');
    return g_string_free(text, FALSE);
}

static int compare_texts(gconstpointer a, gconstpointer b, G_GNUC_UNUSED gpointer data)
{
    return strcmp(a, b);
}

static gboolean print_group(gpointer key, gpointer numbers, G_GNUC_UNUSED gpointer data)
{
    g_auto(GStrv) parts = g_strsplit(key, "\n", 3);
    g_autofree char *ranges = ranges_text(numbers), *name = g_strconcat(parts[0], ranges, parts[1], NULL);
    print_line("  %-44s %s", name, parts[2]);
    return FALSE;
}

/* Layers that differ only in the number of their block share a line. */
static void print_layers(JsonArray *layers)
{
    g_autoptr(GRegex) block = g_regex_new("(?<=\\.)([0-9]{1,6})(?=\\.)", 0, 0, NULL);
    g_autoptr(GTree) groups = g_tree_new_full(compare_texts, NULL, g_free, (GDestroyNotify)g_array_unref);
    for (guint i = 0; i < json_array_get_length(layers); i++) {
        JsonObject *layer = json_array_get_object_element(layers, i);
        g_auto(GStrv) parts = g_regex_split_full(block, TEXT(layer, "name"), -1, 0, 0, 2, NULL);
        gboolean numbered = g_strv_length(parts) == 3;
        g_autofree char *description = describe_layer(layer);
        char *key = g_strjoin("\n", parts[0] ? parts[0] : "", numbered ? parts[2] : "", description, NULL);
        GArray *numbers = g_tree_lookup(groups, key);
        numbers = numbers ? g_array_ref(numbers) : g_array_new(FALSE, FALSE, sizeof(int));
        if (numbered)
            g_array_append_vals(numbers, &(int){(int)g_ascii_strtoll(parts[1], NULL, 10)}, 1);
        g_tree_insert(groups, key, numbers);
    }
    g_tree_foreach(groups, print_group, NULL);
}

static void print_network(JsonObject *network)
{
    g_autofree char *size = file_size_text(NUMBER(network, "bytes"));
    JsonObject *conversion = section(network, "conversion");
    g_print("\n");
    print_line("%s: %s, %lld tensors", TEXT(network, "path"), size, NUMBER(network, "tensors"));
    if (conversion)
        print_line("  Converted from %s, to format version %s", TEXT(conversion, "source"),
                   TEXT(conversion, "format_version"));
    if (*TEXT(network, "inference"))
        print_line("  %s", TEXT(network, "inference"));
    print_layers(json_object_get_array_member(network, "layers"));
}

static void print_plan(JsonObject *plan)
{
    static const char *const phases[] = {"encode", "denoise", "decode"};
    g_autoptr(GString) peaks = g_string_new(NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(phases); i++) {
        g_autofree char *size = memory_size_text(NUMBER(section(plan, "bytes"), phases[i]));
        g_string_append_printf(peaks, "%s%s %s", i ? ", " : "", phases[i], size);
    }
    print_line("Memory    for %lldx%lld, %lld frames, on %s: %s", NUMBER(plan, "width"), NUMBER(plan, "height"),
               NUMBER(plan, "num-frames"), TEXT(plan, "device"), peaks->str);
}

void print_report(JsonObject *report)
{
    JsonObject *limits = section(report, "limits"), *defaults = section(report, "defaults");
    print_line("Path      %s", TEXT(report, "path"));
    print_line("Family    %s%s%s", *TEXT(report, "family") ? TEXT(report, "family") : "unknown",
               *TEXT(report, "variant") ? " " : "", TEXT(report, "variant"));
    print_list(report, "inputs", "Inputs");
    print_list(report, "controls", "Controls");
    print_list(report, "outputs", "Outputs");
    if (limits && defaults) {
        print_line("Sizes     multiples of %lld, up to %lld; up to %lld frames", NUMBER(limits, "size-multiple"),
                   NUMBER(limits, "max-size"), NUMBER(limits, "max-frames"));
        print_line("Defaults  %lldx%lld, %lld frames at %lld fps, %lld steps, guidance %g", NUMBER(defaults, "width"),
                   NUMBER(defaults, "height"), NUMBER(defaults, "num-frames"), NUMBER(defaults, "fps"),
                   NUMBER(defaults, "steps"), json_object_get_double_member(defaults, "guidance"));
    }
    if (section(report, "plan"))
        print_plan(section(report, "plan"));
    JsonArray *networks = json_object_get_array_member(report, "networks");
    for (guint i = 0; i < json_array_get_length(networks); i++)
        print_network(json_array_get_object_element(networks, i));
}

void print_comparison(JsonObject *report)
{
    JsonArray *readings = json_object_get_array_member(report, "readings");
    print_line("Path      %s", TEXT(report, "path"));
    print_line("Against   %s, in %lld layers", TEXT(report, "against"), NUMBER(report, "layers"));
    for (guint i = 0; i < json_array_get_length(readings); i++) {
        JsonObject *reading = json_array_get_object_element(readings, i);
        print_line("  %-46s cosine %7.4f", TEXT(reading, "options"), json_object_get_double_member(reading, "cosine"));
    }
    if (*TEXT(report, "options"))
        print_line("Layout    options=%s (%s)", TEXT(report, "options"),
                   FLAG(report, "options-needed") ? "set this" : "it is read so without options too");
}
