#include "helpers.h"

static void free_files(gpointer files)
{
    file_cache_clear(files);
    g_free(files);
}

FileCache *test_files(void)
{
    FileCache *files = g_new(FileCache, 1);
    file_cache_init(files);
    g_test_queue_destroy(free_files, files);
    return files;
}

/* As picture() in tests/oracle/text_fixtures.py. */
const guint8 *test_picture(int width, int height, guint32 seed)
{
    guint32 size = 3 * width * height;
    guint8 *pixels = g_malloc(size);
    for (guint32 i = 0; i < size; i++) {
        guint32 value = (i + seed) * 2654435761u;
        value = (value ^ value >> 15) * 2246822519u >> 23;
        pixels[i] = CLAMP(value, 128, 383) - 128;
    }
    g_test_queue_free(pixels);
    return pixels;
}

char *copy_folder(const char *folder)
{
    g_autofree char *name = g_build_filename("..", folder + strlen(FIXTURES), NULL);
    return copy_model(name);
}

void spoil_tensor(const char *folder, const char *name)
{
    Safetensors file = safetensors_open(folder, "model.safetensors");
    gsize size;
    guint8 *bytes = safetensors_tensor(&file, name, &size);
    memset(bytes, 0xff, size);
    safetensors_save(&file, folder, "model.safetensors");
}

void assert_failure(GError *error, Nvfp4Error code, const char *pattern)
{
    g_assert_error(error, NVFP4_ERROR, (int)code);
    assert_matches_glob(error->message, pattern);
    g_error_free(error);
}

void assert_ids(const GArray *ids, JsonArray *want)
{
    g_assert_cmpuint(ids->len, ==, json_array_get_length(want));
    for (guint i = 0; i < ids->len; i++)
        g_assert_cmpint(g_array_index(ids, gint32, i), ==, json_array_get_int_element(want, i));
}
