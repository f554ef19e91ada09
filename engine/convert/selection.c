#include "convert/selection.h"

#include "runtime/error.h"

enum { MAX_COLUMNS = 1 << 20 };

/* The sets hold patterns, by address. */
typedef struct {
    const Nvfp4ConvertOptions *options;
    GHashTable *matched; /* some layer */
    GHashTable *heeded;  /* some layer that is not excluded */
    const char *example; /* of a layer's name */
    guint selected;
} Selection;

/* Notes each pattern that matches in `matches`. */
static gboolean match(const GPtrArray *patterns, const Item *item, GHashTable *matches)
{
    gboolean any = FALSE;
    for (guint i = 0; i < patterns->len; i++)
        if (g_pattern_match_simple(patterns->pdata[i], item->layer) ||
            g_pattern_match_simple(patterns->pdata[i], item->source->name)) {
            g_hash_table_add(matches, patterns->pdata[i]);
            any = TRUE;
        }
    return any;
}

static gboolean check_shape(const Item *item, Recipe recipe, GError **error)
{
    gint64 rows = item->source->shape[0], columns = item->source->shape[1];
    int multiple = recipe == RECIPE_COMFY_CONVROT ? QUANTIZE_GROUP : recipe == RECIPE_MODELOPT_NVFP4 ? NVFP4_BLOCK : 1;
    if (!rows || !columns || columns > MAX_COLUMNS)
        return fail(error, NVFP4_ERROR_BAD_SETTING,
                    "Layer %.200s is empty, or has over %d inputs. Keep it as it is with --exclude.", item->layer,
                    MAX_COLUMNS);
    if (columns % multiple)
        return fail(error, NVFP4_ERROR_BAD_SETTING,
                    "Layer %.200s has %" G_GINT64_FORMAT " inputs, and %s needs a multiple of %d. Keep such layers as "
                    "they are with --exclude, or use --algo nvfp4 --layout comfy, which pads them.",
                    item->layer, columns, recipe == RECIPE_COMFY_CONVROT ? "convrot_w4a4" : "ModelOpt's layout",
                    multiple);
    return TRUE;
}

static gboolean select_in(Selection *selection, Network *network, GError **error)
{
    const Nvfp4ConvertOptions *options = selection->options;
    if (!network->policy && !options->include->len)
        return fail(error, NVFP4_ERROR_BAD_SETTING,
                    "%s is not a transformer of Cosmos3, Cosmos 2.5, MiniMax H3 or Mage-Flow. Name its layers to "
                    "quantize with --include, as in --include '*.mlp.*'.",
                    network->checkpoint->path);
    const Policy *policy = network->policy ? network->policy : &(const Policy){0};
    g_autoptr(GRegex) suited = policy_regex(policy->quantize);
    g_autoptr(GRegex) fragile = policy_regex(policy->fragile);
    g_autoptr(GRegex) tables = policy_regex(policy->tables);
    for (guint i = 0; i < network->items->len; i++) {
        Item *item = &g_array_index(network->items, Item, i);
        if (!item->layer)
            continue;
        gboolean excluded = match(options->exclude, item, selection->matched);
        if (g_regex_match(tables, item->layer, 0, NULL))
            continue;
        selection->example = selection->example ? selection->example : item->layer;
        gboolean included = match(options->include, item, selection->matched);
        if (excluded || !(included || (g_regex_match(suited, item->layer, 0, NULL) &&
                                       !g_regex_match(fragile, item->layer, 0, NULL))))
            continue;
        match(options->include, item, selection->heeded);
        item->quantize = TRUE;
        selection->selected++;
        if (!check_shape(item, convert_recipe(options), error))
            return FALSE;
    }
    return TRUE;
}

static gboolean check_patterns(const Selection *selection, const GPtrArray *patterns, GError **error)
{
    gboolean including = patterns == selection->options->include;
    for (guint i = 0; i < patterns->len; i++) {
        const char *pattern = patterns->pdata[i];
        if (!g_hash_table_contains(selection->matched, pattern))
            return fail(error, NVFP4_ERROR_BAD_SETTING,
                        "--%s '%s' matches no linear layer. A pattern must match a whole name, such as %.200s; * "
                        "stands for any text.",
                        including ? "include" : "exclude", pattern, selection->example);
        if (including && !g_hash_table_contains(selection->heeded, pattern))
            return fail(error, NVFP4_ERROR_BAD_SETTING,
                        "Every layer of --include '%s' is excluded too, and --exclude wins. Change one of them.",
                        pattern);
    }
    return TRUE;
}

gboolean select_layers(const GPtrArray *networks, const Nvfp4ConvertOptions *options, GError **error)
{
    g_autoptr(GHashTable) matched = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) heeded = g_hash_table_new(NULL, NULL);
    Selection selection = {.options = options, .matched = matched, .heeded = heeded};
    for (guint i = 0; i < networks->len; i++)
        if (!select_in(&selection, networks->pdata[i], error))
            return FALSE;
    const char *path = ((const Network *)networks->pdata[0])->checkpoint->path;
    if (!selection.example)
        return fail(error, NVFP4_ERROR_BAD_MODEL,
                    "%s has no linear layer in BF16, F16 or F32. Check that it is the right file.", path);
    return check_patterns(&selection, options->include, error) && check_patterns(&selection, options->exclude, error) &&
           (selection.selected ||
            fail(error, NVFP4_ERROR_BAD_SETTING,
                 "No layer of %s is left to quantize. Use a narrower --exclude, or name layers with --include.", path));
}
