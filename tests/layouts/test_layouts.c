/* Layers written by comfy-kitchen and ModelOpt, against those tools' own reading of them. */
#include <math.h>

#include "parity.h"

#define LAYOUTS FIXTURES "/layouts/"
#define FILE_NAME "w.safetensors"

enum { MAX_LAYERS = 16 };

typedef struct {
    const StoredTensor *expected; /* [rows, columns] */
    Weight weight;
    Table table;
    WeightGroup group;
    GArray *values;
} Layer;

typedef struct {
    FileCache cache;
    Checkpoint *checkpoint, *expected;
    Layer layers[MAX_LAYERS];
    guint count;
    const char *warning;
    GError *error;
} Loaded;

typedef enum { AS_LINEARS, AS_TABLES } Use;

static void loaded_free(Loaded *loaded)
{
    for (guint i = 0; i < loaded->count; i++)
        weight_group_clear(&loaded->layers[i].group);
    checkpoint_free(loaded->expected);
    checkpoint_free(loaded->checkpoint);
    file_cache_clear(&loaded->cache);
    g_clear_error(&loaded->error);
    g_free(loaded);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Loaded, loaded_free)

/* As tables, only the layers whose names start with "int" or "e" are bound. */
static Loaded *load(const char *folder, LayoutOverrides overrides, Use use)
{
    Loaded *loaded = g_new0(Loaded, 1);
    g_autofree char *expected = g_build_filename(folder, "expected", NULL);
    file_cache_init(&loaded->cache);
    loaded->checkpoint = checkpoint_open(&loaded->cache, folder, &loaded->error);
    loaded->expected = checkpoint_open(&loaded->cache, expected, NULL);
    g_assert_no_error(loaded->error);

    Binder binder = binder_start(loaded->checkpoint);
    binder.layouts.overrides = overrides;
    binder.layouts.overrides.warning = &loaded->warning;
    GArray *tensors = ((TensorFile *)loaded->expected->files->pdata[0])->tensors;
    for (guint i = 0; i < tensors->len; i++) {
        const StoredTensor *tensor = &g_array_index(tensors, StoredTensor, i);
        if (use == AS_TABLES && !strchr("ie", tensor->name[0])) {
            binder_skip(&binder, tensor->name);
            continue;
        }
        Layer *layer = &loaded->layers[loaded->count++];
        layer->expected = tensor;
        binder.group = &layer->group;
        if (use == AS_TABLES)
            bind_table(&binder, &layer->table, tensor->name, tensor->shape[0], tensor->shape[1]);
        else
            bind_linear(&binder, &layer->weight, tensor->name, tensor->shape[0], tensor->shape[1], FALSE);
    }
    binder_finish(&binder, &loaded->error);
    return loaded;
}

/* The layer's answer to an identity matrix, transposed. */
static void read_weight(Exec *exec, void *data)
{
    Layer *layer = data;
    int64_t rows = layer->weight.rows, columns = layer->weight.columns;
    g_autofree float *identity = g_new0(float, columns *columns);
    for (int64_t i = 0; i < columns; i++)
        identity[i * columns + i] = 1;
    exec_phase(exec, NVFP4_PHASE_DENOISE, 1);
    Tensor in = upload(exec, identity, SHAPE(columns, columns)),
           out = exec_tensor(exec, TYPE_F32, SHAPE(columns, rows));
    exec_use_weights(exec, &layer->group);
    RUN(exec, linear, in, .projections = {{&layer->weight, .out = out}});
    exec_leave_weights(exec, &layer->group, WEIGHTS_FINISHED);
    download(exec, tensor_move_axis_last(out, 0), layer->values);
}

/* Of the worst row. */
static double layer_error(Layer *layer, Use use)
{
    int64_t rows = layer->expected->shape[0], columns = layer->expected->shape[1];
    g_autoptr(GArray) values = layer->values = g_array_new(FALSE, FALSE, sizeof(float));
    g_autofree float *want = g_malloc(layer->expected->size);
    g_assert_true(stored_read(layer->expected, 0, want, layer->expected->size, NULL));
    if (use == AS_LINEARS)
        run_on_device(read_weight, layer);
    else
        g_array_set_size(values, rows * columns);
    g_assert_cmpuint(values->len, ==, rows * columns);
    double worst = 0;
    for (int64_t row = 0; row < rows; row++) {
        float *got = &g_array_index(values, float, row *columns);
        g_assert_true(use == AS_LINEARS || table_read_row(&layer->table, row, got, NULL));
        double noise = 0, signal = 1e-30;
        for (int64_t c = 0; c < columns; c++) {
            noise += pow(got[c] - want[row * columns + c], 2);
            signal += pow(want[row * columns + c], 2);
        }
        g_assert_false(isnan(noise));
        worst = MAX(worst, sqrt(noise / signal));
    }
    return worst;
}

static void assert_matches(Loaded *loaded, Use use)
{
    g_assert_no_error(loaded->error);
    g_assert_cmpuint(loaded->count, >, 0);
    for (guint i = 0; i < loaded->count; i++) {
        g_test_message("%s", loaded->layers[i].expected->name);
        g_assert_cmpfloat(layer_error(&loaded->layers[i], use), <, 1e-6);
    }
}

static void assert_fails(const char *folder, LayoutOverrides overrides, const char *pattern)
{
    g_autoptr(Loaded) loaded = load(folder, overrides, AS_LINEARS);
    g_assert_nonnull(loaded->error);
    g_assert_null(strchr(loaded->error->message, '\033'));
    assert_matches_glob(loaded->error->message, pattern);
}

static const LayoutOverrides NONE = {0};

static void test_settled(gconstpointer name)
{
    g_autofree char *folder = g_strconcat(LAYOUTS, name, NULL);
    g_autoptr(Loaded) loaded = load(folder, NONE, AS_LINEARS);
    assert_matches(loaded, AS_LINEARS);
    g_assert_null(loaded->warning);
}

static void test_tables(void)
{
    g_autoptr(Loaded) comfy = load(LAYOUTS "comfy", NONE, AS_TABLES);
    assert_matches(comfy, AS_TABLES);
    g_assert_cmpuint(comfy->count, ==, 8);
}

static void test_activations(void)
{
    g_autoptr(Loaded) loaded = load(LAYOUTS "comfy", NONE, AS_LINEARS);
    for (guint i = 0; i < loaded->count; i++) {
        const Layer *layer = &loaded->layers[i];
        gboolean calibrated = g_str_equal(layer->expected->name, "padded");
        g_assert_cmpint(layer->weight.fp4_activations, ==, calibrated || g_str_equal(layer->expected->name, "nvfp4"));
        g_assert_cmpfloat(layer->weight.fp4_input_scale, ==, calibrated ? 0.125 : 0);
    }
}

static void test_unsettled(void)
{
    const char *swizzled = LAYOUTS "modelopt-whole-swizzled", *undeclared = LAYOUTS "comfy-undeclared";
    assert_fails(swizzled, NONE, "*a.weight_scale*does not say*scale-layout=swizzled*scale-layout=plain*");
    assert_fails(undeclared, NONE, "*nvfp4.weight *does not say*nibble-order=high-first,scale-layout=swizzled*");
    assert_fails(undeclared, (LayoutOverrides){.nibbles = NIBBLES_HIGH_FIRST}, "*may be swizzled*");
    assert_fails(undeclared, (LayoutOverrides){.scales = SCALES_SWIZZLED}, "*nibble-order=*");

    g_autoptr(Loaded) export = load(swizzled, (LayoutOverrides){.scales = SCALES_SWIZZLED}, AS_LINEARS);
    assert_matches(export, AS_LINEARS);
    g_assert_null(export->warning);
    for (int nibbles = NIBBLES_LOW_FIRST; nibbles <= NIBBLES_HIGH_FIRST; nibbles++)
        for (int scales = SCALES_PLAIN; scales <= SCALES_SWIZZLED; scales++) {
            g_autoptr(Loaded) loaded = load(undeclared, (LayoutOverrides){nibbles, .scales = scales}, AS_LINEARS);
            g_assert_null(loaded->warning);
            if (nibbles == NIBBLES_HIGH_FIRST && scales == SCALES_SWIZZLED)
                assert_matches(loaded, AS_LINEARS);
            else
                g_assert_cmpfloat(layer_error(&loaded->layers[0], AS_LINEARS), >, 0.5);
        }
}

/* An export whose config has lost its quantization_config. */
static void test_assumed(void)
{
    g_autofree char *whole = copy_model("../layouts/modelopt-whole"),
                    *awkward = copy_model("../layouts/modelopt-awkward");
    write_in(whole, "config.json", "{}", -1);
    write_in(awkward, "config.json", "{}", -1);
    g_autoptr(Loaded) trusted = load(whole, NONE, AS_LINEARS), by_shape = load(awkward, NONE, AS_LINEARS);
    assert_matches(trusted, AS_LINEARS);
    g_assert_true(g_str_has_prefix(trusted->warning, "The checkpoint does not say"));
    assert_matches(by_shape, AS_LINEARS);
    g_assert_null(by_shape->warning);
}

static void test_needless_override(void)
{
    assert_fails(LAYOUTS "comfy-legacy", (LayoutOverrides){.scales = SCALES_PLAIN}, "*has no NVFP4 layer*options*");
    g_autoptr(Loaded) contradicted = load(LAYOUTS "comfy", (LayoutOverrides){.nibbles = NIBBLES_LOW_FIRST}, AS_LINEARS);
    g_assert_nonnull(strstr(contradicted->warning, "contradicts"));
}

/* Appends the bytes, so a tensor of that name is replaced. */
static void put_tensor(Safetensors *file, const char *name, const char *dtype, const char *shape, const void *bytes,
                       guint size)
{
    g_autofree char *entry = g_strdup_printf("{\"dtype\": \"%s\", \"shape\": [%s], \"data_offsets\": [%u, %u]}", dtype,
                                             shape, file->data->len, file->data->len + size);
    json_object_set_member(file->header, name, json_from_string(entry, NULL));
    g_byte_array_append(file->data, bytes, size);
}

static void test_bad_declarations(void)
{
    static const char *const cases[][2] = {
        {"{\"format\": \"mxfp8\"}", "*int8.comfy_quant*\"mxfp8\"*not supported*NVFP4*"},
        {"{\"format\": \"asym_w4a8_int8\"}", "*\"asym_w4a8_int8\"*not supported*"},
        {"{}", "*int8.comfy_quant*\"format\" is not set*"},
        {"{\"format\": 4}", "*\"format\" is 4*"},
        {"{\"format\": ", "*int8.comfy_quant*JSON*"},
        {"", "*int8.comfy_quant*JSON*download*"},
        {"{\"format\": \"nvfp4\"}", "*int8.weight *is I8, but should be U8*"},
        {"{\"format\": \"int8_tensorwise\", \"convrot\": true}", "*int8.weight *groups of 256*"},
        {"{\"format\": \"int8_tensorwise\", \"convrot\": true, \"convrot_groupsize\": 32}", "*is 32*4, 16, 64 or 256*"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *folder = copy_model("../layouts/comfy");
        Safetensors file = safetensors_open(folder, FILE_NAME);
        char padded[80] = {0};
        g_strlcpy(padded, cases[i][0], sizeof padded);
        put_tensor(&file, "int8.comfy_quant", "U8", "80", padded, sizeof padded);
        safetensors_save(&file, folder, FILE_NAME);
        assert_fails(folder, NONE, cases[i][1]);
    }
}

static void test_bad_tensors(void)
{
    static const struct {
        const char *removed[2], *added, *dtype, *shape;
        guint size;
        const char *pattern;
    } cases[] = {
        {{"int4.comfy_quant"}, .pattern = "*int4.weight *is I8, and nothing declares its format*"},
        {{"int4.weight_scale"}, .pattern = "*int4.weight_scale is missing*"},
        {{"e4m3.comfy_quant", "e4m3.weight_scale"}, .pattern = "*e4m3.weight_scale is missing*"},
        {{"nvfp4.comfy_quant", "nvfp4.weight_scale_2"}, .pattern = "*nvfp4.weight_scale_2 is missing*"},
        {{0}, "stray\033[2J", "F32", "1", 4, "Tensor stray?[2J in*has no place*"},
        {{"padded.comfy_quant"}, .pattern = "*padded.weight *does not say*nibble-order*"},
        {{0}, "int4.weight_scale", "F32", "4", 16, "*int4.weight_scale*[4], but should have [5]*"},
        {{0}, "padded.weight_scale", "F8_E4M3", "144, 5", 720, "*[144, 5], but should have [256, 8]*"},
        {{"e4m3.comfy_quant"}, "e4m3.weight_scale", "U8", "7, 2", 14, "*belongs to MXFP8*"},
        {{"awq.comfy_quant", "awq.weight_scale_2"}, "awq.weight_scale", "U8", "5, 5", 25, "*belongs to MXFP4*"},
        {{"awq.comfy_quant", "awq.weight_scale_2"}, "awq.weight_scale", "F32", "5, 2", 40, "*ModelOpt's INT4*"},
        {{"awq.comfy_quant", "awq.weight"}, "awq.weight_packed", "U8", "5, 72", 360, "*compressed-tensors*"},
        {{"awq.comfy_quant", "awq.weight"}, "awq.qweight", "I32", "1", 4, "*GPTQ*"},
        {{"awq.comfy_quant"}, "awq.weight.absmax", "F32", "1", 4, "*bitsandbytes*"},
    };
    static const char zeros[1024];
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *folder = copy_model("../layouts/comfy");
        Safetensors file = safetensors_open(folder, FILE_NAME);
        for (int r = 0; r < 2 && cases[i].removed[r]; r++)
            json_object_remove_member(file.header, cases[i].removed[r]);
        if (cases[i].added)
            put_tensor(&file, cases[i].added, cases[i].dtype, cases[i].shape, zeros, cases[i].size);
        safetensors_save(&file, folder, FILE_NAME);
        assert_fails(folder, NONE, cases[i].pattern);
    }
}

static void test_bad_metadata(void)
{
    static const char *const cases[][2] = {
        {"{\"nvfp4.format_version\": \"2\"}", "*format version 2*Upgrade*"},
        {"{\"_quantization_metadata\": \"{\"}", "*_quantization_metadata of*JSON*"},
        {"{\"_quantization_metadata\": \"{\\\"layers\\\": []}\"}", "*\"layers\"*an object*"},
        {"{\"_quantization_metadata\": \"{\\\"layers\\\": {\\\"awq\\\": \\\"awq_w4a16\\\"}}\"}",
         "*declaration of awq*\"awq_w4a16\"*"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *folder = copy_model("../layouts/comfy");
        Safetensors file = safetensors_open(folder, FILE_NAME);
        json_object_set_member(file.header, "__metadata__", json_from_string(cases[i][0], NULL));
        safetensors_save(&file, folder, FILE_NAME);
        assert_fails(folder, NONE, cases[i][1]);
    }
}

/* The options reach the transformer, and not the VAE, which has no NVFP4 layer. */
static void test_options(void)
{
    g_autoptr(Nvfp4Request) request = small_request();
    g_autoptr(GBytes) usual = generate_ok(COSMOS3 "/nano", request);
    nvfp4_request_set_options(request, "Nibble-Order=Low-First, scale-layout=plain");
    g_autoptr(GBytes) confirmed = generate_ok(COSMOS3 "/nano", request);
    g_assert_true(g_bytes_equal(usual, confirmed));
    nvfp4_request_set_options(request, "nibble-order=high-first");
    g_autoptr(GBytes) swapped = generate_ok(COSMOS3 "/nano", request);
    g_assert_false(g_bytes_equal(usual, swapped));
    nvfp4_request_set_options(request, "scale-layout=tiled");
    assert_refused(COSMOS3 "/nano", request, NVFP4_ERROR_BAD_SETTING, "*scale-layout is \"tiled\"*plain, swizzled*");
}

int main(int argc, char **argv)
{
    static const char *const settled[] = {
        "comfy",
        "comfy-header",
        "comfy-legacy",
        "modelopt-whole",
        "modelopt-awkward",
        "modelopt-awkward-padded",
        "modelopt-awkward-swizzled",
        "modelopt-tensorrt",
        "fp8-tensor-export",
        "fp8-tensor-state",
        "fp8-rows-export",
        "fp8-rows-state",
        "fp8-tiles-export",
        "fp8-tiles-state",
    };
    g_test_init(&argc, &argv, NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(settled); i++) {
        g_autofree char *path = g_strconcat("/settled/", settled[i], NULL);
        g_test_add_data_func(path, settled[i], test_settled);
    }
    g_test_add_func("/tables", test_tables);
    g_test_add_func("/activations", test_activations);
    g_test_add_func("/unsettled", test_unsettled);
    g_test_add_func("/assumed", test_assumed);
    g_test_add_func("/needless-override", test_needless_override);
    g_test_add_func("/bad-declarations", test_bad_declarations);
    g_test_add_func("/bad-tensors", test_bad_tensors);
    g_test_add_func("/bad-metadata", test_bad_metadata);
    g_test_add_func("/options", test_options);
    return g_test_run();
}
