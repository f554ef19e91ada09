#include "conversion.h"

static gpointer until_the_end(gpointer data, GDestroyNotify destroy)
{
    g_test_queue_destroy(destroy, data);
    return data;
}

void shell_in(const char *folder, const char *command)
{
    const char *words[] = {"sh", "-ec", command, NULL};
    int status;
    g_assert_true(
        g_spawn_sync(folder, (char **)words, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL, &status, NULL));
    g_assert_cmpint(status, ==, 0);
}

const char *in_folder(const char *folder, const char *name)
{
    return until_the_end(g_build_filename(folder, name, NULL), g_free);
}

void assert_holds(const char *folder, const char *names)
{
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    g_autoptr(GList) found = NULL;
    for (const char *name; (name = g_dir_read_name(dir));)
        found = g_list_insert_sorted(found, until_the_end(g_strdup(name), g_free), (GCompareFunc)g_strcmp0);
    g_autoptr(GString) text = g_string_new(NULL);
    for (const GList *name = found; name; name = name->next)
        g_string_append_printf(text, "%s%s", name->prev ? " " : "", (const char *)name->data);
    g_assert_cmpstr(text->str, ==, names);
}

Nvfp4ConvertOptions *options_for(Recipe recipe)
{
    Nvfp4ConvertOptions *options = nvfp4_convert_options_new();
    if (recipe == RECIPE_MODELOPT_NVFP4)
        nvfp4_convert_options_set_layout(options, NVFP4_LAYOUT_MODELOPT);
    if (recipe == RECIPE_COMFY_CONVROT)
        nvfp4_convert_options_set_algorithm(options, NVFP4_ALGORITHM_CONVROT_W4A4);
    return until_the_end(options, (GDestroyNotify)nvfp4_convert_options_free);
}

gboolean convert(const char *source, const char *destination, const Nvfp4ConvertOptions *options,
                 GCancellable *cancellable, GError **error)
{
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    return nvfp4_convert(context, source, destination, options, cancellable, error);
}

void convert_ok(const char *source, const char *destination, const Nvfp4ConvertOptions *options)
{
    g_autoptr(GError) error = NULL;
    gboolean converted = convert(source, destination, options, NULL, &error);
    g_assert_no_error(error);
    g_assert_true(converted);
}

void assert_fails(const char *source, const char *destination, const Nvfp4ConvertOptions *options, GQuark domain,
                  int code, const char *pattern)
{
    g_autoptr(GError) error = NULL;
    g_assert_false(convert(source, destination, options, NULL, &error));
    g_assert_error(error, domain, code);
    assert_matches_glob(error->message, pattern);
}

static void close_tensors(gpointer data)
{
    FileCache *cache = ((Checkpoint *)data)->cache;
    checkpoint_free(data);
    file_cache_clear(cache);
    g_free(cache);
}

const Checkpoint *open_tensors(const char *path)
{
    FileCache *cache = g_new(FileCache, 1);
    file_cache_init(cache);
    g_autoptr(GError) error = NULL;
    Checkpoint *checkpoint = checkpoint_open(cache, path, &error);
    g_assert_no_error(error);
    return until_the_end(checkpoint, close_tensors);
}

const StoredTensor *tensor_of(const Checkpoint *checkpoint, const char *name, const char *suffix)
{
    g_autofree char *whole = g_strconcat(name, suffix, NULL);
    return g_hash_table_lookup(checkpoint->tensors, whole);
}

const void *bytes_of(const StoredTensor *tensor)
{
    g_assert_nonnull(tensor);
    void *bytes = g_malloc(tensor->size + 1);
    g_assert_true(stored_read(tensor, 0, bytes, tensor->size, NULL));
    return until_the_end(bytes, g_free);
}

const char *metadata_of(const Checkpoint *checkpoint, const char *key)
{
    const TensorFile *file = checkpoint->files->pdata[0];
    return g_hash_table_lookup(file->metadata, key);
}

void assert_same_tensors(const Checkpoint *ours, const Checkpoint *expected)
{
    g_assert_cmpuint(g_hash_table_size(ours->tensors), ==, g_hash_table_size(expected->tensors));
    g_autoptr(GList) tensors = g_hash_table_get_values(expected->tensors);
    for (const GList *link = tensors; link; link = link->next) {
        const StoredTensor *theirs = link->data, *tensor = tensor_of(ours, theirs->name, "");
        if (!tensor || !g_str_equal(tensor->dtype, theirs->dtype) || tensor->rank != theirs->rank ||
            memcmp(tensor->shape, theirs->shape, theirs->rank * sizeof *theirs->shape) != 0 ||
            memcmp(bytes_of(tensor), bytes_of(theirs), theirs->size) != 0)
            g_error("%s differs", theirs->name);
    }
}

void assert_same_file(const char *a, const char *b)
{
    g_autoptr(GBytes) first = read_in("", a);
    g_autoptr(GBytes) second = read_in("", b);
    g_assert_true(g_bytes_equal(first, second));
}

const char *write_matrices(const char *names, int rows, int columns, const guint16 *values)
{
    g_auto(GStrv) list = g_strsplit(names, " ", -1);
    gsize size = sizeof *values * rows * columns, count = g_strv_length(list);
    g_autoptr(GString) file = g_string_new("12345678");
    for (gsize i = 0; i < count; i++)
        g_string_append_printf(file, "%c\"%s\":{\"dtype\":\"BF16\",\"shape\":[%d,%d],\"data_offsets\":[%zu,%zu]}",
                               i ? ',' : '{', list[i], rows, columns, i * size, (i + 1) * size);
    g_string_append_c(file, '}');
    guint64 length = GUINT64_TO_LE(file->len - sizeof length);
    memcpy(file->str, &length, sizeof length);
    g_autofree char *zeros = g_malloc0(size + 1);
    for (gsize i = 0; i < count; i++)
        g_string_append_len(file, values ? (const char *)values : zeros, (gssize)size);
    const char *folder = scratch_folder();
    write_in(folder, "source.safetensors", file->str, (gssize)file->len);
    return in_folder(folder, "source.safetensors");
}
