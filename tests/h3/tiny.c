#include "tiny.h"

#include <nvfp4/convert.h>

#include "api/loras.h"
#include "api/settings.h"
#include "formats.h"
#include "lora/lora.h"
#include "runtime/options.h"
#include "writer.h"

static char *grown_folder;

/* `words` are the name, the mean, the spread and the shape. */
static void grow_tensor(GString *header, GByteArray *data, char **words)
{
    double mean = g_ascii_strtod(words[1], NULL), spread = g_ascii_strtod(words[2], NULL);
    guint32 count = 1, first = data->len, seed = crc32_of(words[0]);
    for (char **side = words + 3; *side; side++)
        count *= (guint32)g_ascii_strtoull(*side, NULL, 10);
    g_byte_array_set_size(data, first + 2 * count);
    guint16 *values = (guint16 *)(data->data + first);
    for (guint32 i = 0; i < count; i++) {
        guint32 x = seed + i;
        x = (x ^ x >> 16) * 0x85ebca6b;
        x = (x ^ x >> 13) * 0xc2b2ae35;
        x = (x ^ x >> 16) * 0x9e3779b1;
        values[i] = bf16_from_float((float)(mean + spread * ((x >> 8) * 0x1p-23 - 1)));
    }
    g_autofree char *shape = g_strjoinv(",", words + 3);
    g_string_append_printf(header, "%c\"%s\":{\"dtype\":\"BF16\",\"shape\":[%s],\"data_offsets\":[%u,%u]}",
                           header->len ? ',' : '{', words[0], shape, first, data->len);
}

static void grow_file(const char *seeds, const char *folder, const char *name)
{
    g_autoptr(GString) header = g_string_new(NULL), file = g_string_new(name);
    g_autoptr(GByteArray) data = g_byte_array_new();
    g_auto(GStrv) lines = g_strsplit(seeds, "\n", -1);
    for (char **line = lines; **line; line++) {
        g_auto(GStrv) words = g_strsplit(*line, " ", -1);
        grow_tensor(header, data, words);
    }
    g_string_replace(file, ".seeds", ".safetensors", 1);
    write_safetensors(folder, file->str, g_string_append_c(header, '}')->str, data->data, data->len);
}

static void grow_folder(const char *from, const char *to)
{
    g_assert_no_errno(g_mkdir_with_parents(to, 0777));
    g_autoptr(GDir) dir = g_dir_open(from, 0, NULL);
    for (const char *name; (name = g_dir_read_name(dir));) {
        g_autofree char *source = g_build_filename(from, name, NULL), *target = g_build_filename(to, name, NULL);
        if (g_file_test(source, G_FILE_TEST_IS_DIR)) {
            if (!g_str_equal(name, "cases"))
                grow_folder(source, target);
            continue;
        }
        g_autoptr(GBytes) contents = read_in(from, name);
        if (g_str_has_suffix(name, ".seeds"))
            grow_file(g_bytes_get_data(contents, NULL), to, name);
        else
            write_in(to, name, g_bytes_get_data(contents, NULL), (gssize)g_bytes_get_size(contents));
    }
}

int run_h3_tests(void)
{
    grown_folder = g_dir_make_tmp("nvfp4-XXXXXX", NULL);
    grow_folder(H3, grown_folder);
    int status = g_test_run();
    remove_tree(grown_folder);
    return status;
}

static const char *path_in(const char *folder, const char *name)
{
    char *path = g_build_filename(folder, name, NULL);
    g_test_queue_free(path);
    return path;
}

const char *grown(const char *name)
{
    return path_in(grown_folder, name);
}

static void amplify(Safetensors *file)
{
    g_autoptr(GList) names = json_object_get_members(file->header);
    for (const GList *name = names; name; name = name->next) {
        gsize size;
        guint16 *values = (guint16 *)safetensors_tensor(file, name->data, &size);
        for (gsize i = 0; i < size / 2 && (strstr(name->data, "fc2") || strstr(name->data, "condition_proj")); i++)
            values[i] = bf16_from_float(float_from_bf16(values[i]) * 0x1p24f);
    }
}

/* The time embedder gives way to the table. */
static void prune(Safetensors *file)
{
    Safetensors table = safetensors_open(H3, "table.safetensors");
    g_autoptr(JsonObject) whole = g_steal_pointer(&file->header);
    g_autoptr(GByteArray) data = g_steal_pointer(&file->data);
    g_autoptr(GList) names = json_object_get_members(whole);
    for (const GList *name = names; name; name = name->next) {
        if (g_str_has_prefix(name->data, "time_embedder."))
            continue;
        gsize size;
        const guint8 *bytes = safetensors_tensor(&(Safetensors){whole, data}, name->data, &size);
        JsonObject *entry = json_object_ref(json_object_get_object_member(whole, name->data));
        JsonArray *range = json_array_new();
        json_array_add_int_element(range, table.data->len);
        json_array_add_int_element(range, g_byte_array_append(table.data, bytes, size)->len);
        json_object_set_array_member(entry, "data_offsets", range);
        json_object_set_object_member(table.header, name->data, entry);
    }
    *file = table;
}

const char *changed_transformer(const char *name, const char *change)
{
    const char *folder = scratch_folder(), *path = path_in(folder, name);
    if (g_strcmp0(change, "quantize") == 0) {
        g_autoptr(Nvfp4Context) context = nvfp4_context_new();
        g_autoptr(Nvfp4ConvertOptions) options = nvfp4_convert_options_new();
        g_assert_true(nvfp4_convert(context, grown("original.safetensors"), path, options, NULL, NULL));
        return path;
    }
    Safetensors file = safetensors_open(grown_folder, "original.safetensors");
    if (change)
        (g_str_equal(change, "prune") ? prune : amplify)(&file);
    safetensors_save(&file, folder, name);
    return path;
}

Nvfp4Model *tiny_model(const char *path)
{
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    Nvfp4Model *model = nvfp4_model_new(context, path);
    g_test_queue_destroy((GDestroyNotify)nvfp4_model_unref, model);
    if (g_str_has_suffix(path, ".safetensors")) {
        nvfp4_model_set_component(model, NVFP4_COMPONENT_TOKENIZER, grown("model/tokenizer"));
        nvfp4_model_set_component(model, NVFP4_COMPONENT_TEXT_ENCODER, grown("model/text_encoder"));
        nvfp4_model_set_component(model, NVFP4_COMPONENT_VAE, grown("model/vae"));
        nvfp4_model_set_component(model, NVFP4_COMPONENT_AUDIO_VAE, grown("model/audio_vae"));
    }
    return model;
}

Nvfp4Request *tiny_request(void)
{
    Nvfp4Request *request = small_request();
    nvfp4_request_set_size(request, 64, 32);
    nvfp4_request_set_frames(request, 22);
    nvfp4_request_set_steps(request, 1);
    return request;
}

H3Clip *prepare_clip(Nvfp4Model *model, Nvfp4Request *request, GError **error)
{
    gboolean ready = options_parse_shared(request, error) && nvfp4_model_describe(model, NULL, error) &&
                     settings_resolve(request, model, error) && model_load(model, &request->layout, NULL, error) &&
                     loras_open(request, model, NULL, error);
    if (request->loras)
        g_test_queue_destroy((GDestroyNotify)lora_list_free, request->loras);
    H3Clip *clip = ready ? h3_clip_new(model->state, request, error) : NULL;
    if (clip)
        g_test_queue_destroy((GDestroyNotify)h3_clip_free, clip);
    return clip;
}

Nvfp4Input *paint(Nvfp4Request *request, Nvfp4Role role, int width, int height, int count, int seed)
{
    gsize size = 3 * (gsize)width * height * count;
    guint8 *pixels = g_malloc(size), *next = pixels;
    for (int index = 0; index < count; index++)
        for (int y = 0; y < height; y++)
            for (int x = 0; x < width; x++)
                for (int c = 0; c < 3; c++)
                    *next++ = (guint8)((3 + c) * x + (5 - c) * y + x * y / 16 + 11 * index + 80 * c + 37 * seed);
    g_autoptr(GBytes) bytes = g_bytes_new_take(pixels, size);
    return nvfp4_request_add_pictures(request, role, bytes, count, width, height);
}

Nvfp4Input *sing(Nvfp4Request *request, int channels, int rate, int count)
{
    g_autofree float *samples = g_new(float, (gsize)channels *count);
    for (gint64 i = 0; i < count; i++)
        for (int c = 0; c < channels; c++)
            samples[i * channels + c] = (float)((i * (7 + 4 * c) + i * i / 512) % 256) / 256 - 0.5f;
    return nvfp4_request_add_sound(request, samples, count, channels, rate);
}
