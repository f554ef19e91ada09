/* Settles the layout of NVFP4 layers by reading them in each way, beside the weights that they were made from. */
#include <nvfp4/hub.h>
#include <nvfp4/inspect.h>

#include "formats.h"
#include "inspect/network.h"
#include "layouts/binder.h"
#include "runtime/context.h"
#include "runtime/error.h"
#include "runtime/json_text.h"

/* Only some rows of each projection are compared. Of those, the wrong scale layout still gives a cosine of 0.95. */
enum { READINGS = 4, MAX_PARTS = 3, SAMPLE_ROWS = 16 };
#define LEAST_COSINE 0.99
#define LEAST_LAYER_COSINE 0.95
#define MOST_GAIN 1.1

typedef struct {
    LayoutOverrides layout;
    Binder binder;
    int count;            /* of the projections that could be read so */
    double cosines, gain; /* sums */
    double worst;
    const StoredTensor *worst_original;
} Reading;

static char *options_text(const Reading *reading)
{
    return g_strdup_printf("nibble-order=%s,scale-layout=%s",
                           reading->layout.nibbles == NIBBLES_LOW_FIRST ? "low-first" : "high-first",
                           reading->layout.scales == SCALES_PLAIN ? "plain" : "swizzled");
}

static StoredTensor *find_matrix(const Checkpoint *original, const char *stem, const char *name)
{
    static const char *const prefixes[] = {"", "net.", "diffusion_model.", "model.diffusion_model."};
    for (gsize p = 1; p < G_N_ELEMENTS(prefixes); p++)
        stem += g_str_has_prefix(stem, prefixes[p]) ? strlen(prefixes[p]) : 0;
    for (gsize p = 0; p < G_N_ELEMENTS(prefixes); p++) {
        StoredTensor *tensor = checkpoint_find(original, "%s%s%s.weight", prefixes[p], stem, name);
        if (tensor && tensor->rank == 2 && tensor->size && plain_encoding(tensor, &(Encoding){0}))
            return tensor;
    }
    return NULL;
}

/* The matrices that a layer was made from, one below another. Returns how many there are. */
static int find_parts(const Checkpoint *original, const char *layer, StoredTensor *parts[MAX_PARTS])
{
    static const char *const fusions[][1 + MAX_PARTS] = {
        {".to_qkv", ".to_q", ".to_k", ".to_v"},
        {".add_qkv_proj", ".add_q_proj", ".add_k_proj", ".add_v_proj"},
    };
    if ((parts[0] = find_matrix(original, layer, "")))
        return 1;
    for (gsize f = 0; f < G_N_ELEMENTS(fusions); f++) {
        if (!g_str_has_suffix(layer, fusions[f][0]))
            continue;
        g_autofree char *stem = g_strndup(layer, strlen(layer) - strlen(fusions[f][0]));
        for (int p = 0; p < MAX_PARTS; p++)
            if (!(parts[p] = find_matrix(original, stem, fusions[f][1 + p])) || parts[p]->size != parts[0]->size ||
                memcmp(parts[p]->shape, parts[0]->shape, 2 * sizeof(gint64)) != 0)
                return 0;
        return MAX_PARTS;
    }
    return 0;
}

static gboolean compare_part(Reading *reading, const Weight *weight, int64_t first_row, StoredTensor *part,
                             GError **error)
{
    const void *values = stored_acquire(part, error);
    if (!values)
        return FALSE;
    Encoding encoding = ENCODING_F32;
    plain_encoding(part, &encoding);
    double product = 0, ours = 0, theirs = 0;
    for (int64_t row = 0; row < part->shape[0]; row += (part->shape[0] / SAMPLE_ROWS) | 1)
        for (int64_t column = 0; column < weight->columns; column++) {
            double x = weight_value(weight, first_row + row, column) * vector_value(&weight->input_scale, column, 1);
            double y = plain_value(values, encoding, row * weight->columns + column);
            product += x * y, ours += x * x, theirs += y * y;
        }
    stored_release(part);
    double cosine = ours == theirs && ours == product ? 1 : product / sqrt(ours * theirs);
    cosine = isfinite(cosine) ? cosine : 0;
    if (!reading->count++ || cosine < reading->worst) {
        reading->worst = cosine;
        reading->worst_original = part;
    }
    reading->cosines += cosine;
    reading->gain += isnormal(ours / theirs) ? sqrt(ours / theirs) : 1;
    return TRUE;
}

/* A layer whose shapes rule the reading out is passed over, and the reading then has too few. */
static gboolean compare_layer(Reading *reading, const char *name, StoredTensor **parts, int count, GError **error)
{
    Weight weight;
    WeightGroup group = {0};
    reading->binder.group = &group;
    bind_linear(&reading->binder, &weight, name, count * parts[0]->shape[0], parts[0]->shape[1], FALSE);
    reading->binder.group = NULL;
    guint held = 0, wanted = reading->binder.error ? 0 : group.bindings->len;
    g_clear_error(&reading->binder.error);
    const Binding *bindings = wanted ? (Binding *)group.bindings->data : NULL;
    while (held < wanted && (*bindings[held].pointer = stored_acquire(bindings[held].tensor, error)))
        held++;
    gboolean ok = held == wanted;
    for (int p = 0; ok && wanted && p < count; p++)
        ok = compare_part(reading, &weight, p * parts[0]->shape[0], parts[p], error);
    while (held)
        stored_release(bindings[--held].tensor);
    weight_group_clear(&group);
    return ok;
}

typedef struct {
    const Checkpoint *checkpoint, *original;
    Reading readings[READINGS];
    int layers, projections;
    char *example; /* of the layers */
} Comparison;

static gboolean compare_layers(Comparison *self, GCancellable *cancellable, GError **error)
{
    GHashTableIter iter;
    gpointer tensor;
    for (g_hash_table_iter_init(&iter, self->checkpoint->tensors); g_hash_table_iter_next(&iter, NULL, &tensor);) {
        g_autofree char *name = layer_of(tensor);
        StoredLayer layer;
        StoredTensor *parts[MAX_PARTS];
        if (g_cancellable_set_error_if_cancelled(cancellable, error) ||
            (name && !layer_read(&self->readings[0].binder.layouts, name, &layer, error)))
            return FALSE;
        if (!name || layer.weight.encoding != ENCODING_NVFP4)
            continue;
        int count = find_parts(self->original, name, parts);
        if (!count)
            return fail(error, NVFP4_ERROR_BAD_SETTING,
                        "%s has no unquantized layer %.200s. Compare with the weights that %s was made from.",
                        self->original->path, name, self->checkpoint->path);
        for (int r = 0; r < READINGS; r++)
            if (!compare_layer(&self->readings[r], name, parts, count, error))
                return FALSE;
        self->layers++;
        self->projections += count;
        if (!self->example)
            self->example = g_steal_pointer(&name);
    }
    return self->layers || fail(error, NVFP4_ERROR_BAD_SETTING,
                                "%s has no NVFP4 layer. Name the quantized weights, and the original after --against.",
                                self->checkpoint->path);
}

static gboolean needs_options(const Comparison *self, const Reading *best)
{
    g_auto(Layouts) layouts = layouts_start(self->checkpoint);
    StoredLayer layer;
    return !layer_read(&layouts, self->example, &layer, NULL) ||
           layer.weight.high_nibble_first != (best->layout.nibbles == NIBBLES_HIGH_FIRST) ||
           layer.weight.swizzled != (best->layout.scales == SCALES_SWIZZLED);
}

/* NULL if the best reading is right. */
static char *find_fault(const Reading *best)
{
    if (!best)
        return g_strdup("The layers have other shapes than the original's. Compare with the weights that they were "
                        "made from.");
    if (best->cosines / best->count < LEAST_COSINE || best->worst < LEAST_LAYER_COSINE)
        return g_strdup_printf("No layout matches: the best has a mean cosine of %.4f, where %.2f is needed, and %.4f "
                               "for %.200s. Check that the original is the same model and variant.",
                               best->cosines / best->count, LEAST_COSINE, best->worst, best->worst_original->name);
    double gain = best->gain / best->count;
    return MAX(gain, 1 / gain) <= MOST_GAIN
               ? NULL
               : g_strdup_printf("The weights come out %.3g times as large as the original's, so their global scales "
                                 "are in a form that is not supported. Convert the original instead.",
                                 gain);
}

static char *write_report(const Comparison *self)
{
    g_autoptr(JsonObject) report = json_object_new();
    JsonArray *readings = json_array_new(), *problems = json_array_new();
    const Reading *best = NULL;
    for (const Reading *reading = self->readings; reading < self->readings + READINGS; reading++) {
        if (reading->count < self->projections)
            continue;
        JsonObject *entry = json_object_new();
        g_autofree char *options = options_text(reading);
        json_add_text(entry, "options", options);
        json_object_set_double_member(entry, "cosine", reading->cosines / reading->count);
        json_array_add_object_element(readings, entry);
        best = best && best->cosines >= reading->cosines ? best : reading;
    }
    json_add_text(report, "path", self->checkpoint->path);
    json_add_text(report, "against", self->original->path);
    json_object_set_int_member(report, "layers", self->layers);
    json_object_set_array_member(report, "readings", readings);
    g_autofree char *fault = find_fault(best);
    g_autofree char *text = fault ? g_utf8_make_valid(fault, -1) : options_text(best);
    if (fault) {
        json_array_add_string_element(problems, text);
    } else {
        json_add_text(report, "options", text);
        json_object_set_boolean_member(report, "options-needed", needs_options(self, best));
    }
    json_object_set_array_member(report, "problems", problems);
    json_object_set_array_member(report, "warnings", json_array_new());
    return json_text_of(report, TRUE);
}

/* Of a whole model, its transformer. */
static Checkpoint *open_weights(Nvfp4Context *context, const char *name, GCancellable *cancellable, GError **error)
{
    g_autofree char *path =
        nvfp4_fetch(name, NVFP4_FETCH_OFFLINE | NVFP4_FETCH_NO_SOUND, NULL, NULL, cancellable, error);
    if (!path)
        return NULL;
    g_autofree char *inner = g_build_filename(path, "transformer", NULL);
    return checkpoint_open(&context->files, g_file_test(inner, G_FILE_TEST_IS_DIR) ? inner : path, error);
}

char *nvfp4_inspect_against(Nvfp4Context *context, const char *name, const char *original, GCancellable *cancellable,
                            GError **error)
{
    g_return_val_if_fail(context && name && original, NULL);
    g_autoptr(Checkpoint) quantized = open_weights(context, name, cancellable, error);
    g_autoptr(Checkpoint) source = quantized ? open_weights(context, original, cancellable, error) : NULL;
    if (!source || !layouts_check_version(quantized, error))
        return NULL;
    Comparison self = {.checkpoint = quantized, .original = source};
    for (int r = 0; r < READINGS; r++) {
        Reading *reading = &self.readings[r];
        reading->layout = (LayoutOverrides){.nibbles = NIBBLES_LOW_FIRST + r / 2, .scales = SCALES_PLAIN + r % 2};
        reading->binder = binder_start(quantized);
        reading->binder.layouts.overrides = reading->layout;
    }
    char *report = compare_layers(&self, cancellable, error) ? write_report(&self) : NULL;
    for (int r = 0; r < READINGS; r++)
        binder_finish(&self.readings[r].binder, NULL);
    g_free(self.example);
    return report;
}
