#include "writer.h"

#include <glib/gstdio.h>
#include <zip.h>

#include "checkpoint/dtype.h"

void copy_fixture(const char *name, const char *folder, const char *new_name)
{
    g_autoptr(GBytes) bytes = read_in(TORCH, name);
    write_in(folder, new_name, g_bytes_get_data(bytes, NULL), (gssize)g_bytes_get_size(bytes));
}

static void cache_free(gpointer cache)
{
    file_cache_clear(cache);
    g_free(cache);
}

Checkpoint *open_in(const char *folder, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    FileCache *cache = g_new(FileCache, 1);
    file_cache_init(cache);
    g_test_queue_destroy(cache_free, cache);
    Checkpoint *checkpoint = checkpoint_open(cache, path, error);
    if (checkpoint)
        g_test_queue_destroy((GDestroyNotify)checkpoint_free, checkpoint);
    return checkpoint;
}

Checkpoint *open_ok(const char *folder, const char *name)
{
    g_autoptr(GError) error = NULL;
    Checkpoint *checkpoint = open_in(folder, name, &error);
    g_assert_no_error(error);
    return checkpoint;
}

void assert_open_fails(const char *folder, const char *name, Nvfp4Error code, const char *pattern)
{
    g_autoptr(GError) error = NULL;
    if (open_in(folder, name, &error))
        g_error("\"%s\" opened, and should have failed with \"%s\"", name, pattern);
    g_assert_error(error, NVFP4_ERROR, (int)code);
    assert_matches_glob(error->message, pattern);
}

static void assert_same_tensor(StoredTensor *got, const StoredTensor *want)
{
    g_assert_cmpstr(got->dtype, ==, want->dtype);
    g_assert_cmpmem(got->shape, got->rank * sizeof(gint64), want->shape, want->rank * sizeof(gint64));
    g_assert_cmpuint(got->size, ==, want->size);
    g_autofree void *wanted = g_malloc(want->size), *read = g_malloc(got->size);
    g_assert_true(stored_read(want, 0, wanted, want->size, NULL) && stored_read(got, 0, read, got->size, NULL));
    g_assert_cmpmem(read, got->size, wanted, want->size);
    const void *acquired = stored_acquire(got, NULL);
    g_assert_nonnull(acquired);
    g_assert_cmpmem(acquired, got->size, wanted, want->size);
    stored_release(got);
}

void assert_holds(const Checkpoint *got, const Checkpoint *want)
{
    GHashTableIter iter;
    gpointer name, tensor;
    for (g_hash_table_iter_init(&iter, want->tensors); g_hash_table_iter_next(&iter, &name, &tensor);) {
        if (!g_hash_table_contains(got->tensors, name))
            g_error("%s lacks \"%s\"", got->path, (char *)name);
        assert_same_tensor(g_hash_table_lookup(got->tensors, name), tensor);
    }
}

static void append_le(GString *bytes, guint64 number, int size)
{
    for (int i = 0; i < size; i++)
        g_string_append_c(bytes, (char)(number >> 8 * i));
}

void write_safetensors(const char *folder, const char *name, const char *header, const void *data, gsize size)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    append_le(bytes, strlen(header), 8);
    g_string_append_len(g_string_append(bytes, header), data, (gssize)size);
    write_in(folder, name, bytes->str, (gssize)bytes->len);
}

static void pickle_text(GString *pickle, const char *text)
{
    append_le(g_string_append_c(pickle, 'X'), strlen(text), 4);
    g_string_append(pickle, text);
}

static void pickle_integer(GString *pickle, gint64 integer)
{
    append_le(g_string_append(pickle, "\x8a\x08"), integer, 8);
}

static void pickle_tuple(GString *pickle, const gint64 *integers, int count)
{
    g_string_append_c(pickle, '(');
    for (int i = 0; i < count; i++)
        pickle_integer(pickle, integers[i]);
    g_string_append_c(pickle, 't');
}

void pickle_tensor(GString *pickle, const char *name, const View *view)
{
    g_autofree char *key = g_strdup_printf("%u", view->storage);
    pickle_text(pickle, name);
    pickle_text(g_string_append(pickle, "ctorch._utils\n_rebuild_tensor_v3\n(("), "storage");
    pickle_text(g_string_append(pickle, "ctorch.storage\nUntypedStorage\n"), key);
    pickle_integer(g_string_append(pickle, "NNtQ"), view->start);
    pickle_tuple(pickle, view->shape, view->rank);
    pickle_tuple(pickle, view->strides, view->rank);
    g_string_append_printf(pickle, "NNctorch\n%s\ntR", dtype_from_name(view->dtype)->torch_dtype + strlen("torch."));
}

static void add_entry(zip_t *zip, const char *name, const void *bytes, gsize size)
{
    zip_int64_t index = zip_file_add(zip, name, zip_source_buffer(zip, bytes, size, 0), 0);
    g_assert_cmpint(zip_set_file_compression(zip, index, ZIP_CM_STORE, 0), ==, 0);
}

void write_torch(const char *folder, const char *name, const GString *pickle, const GPtrArray *storages)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    zip_t *zip = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    add_entry(zip, "archive/data.pkl", pickle->str, pickle->len);
    for (guint i = 0; storages && i < storages->len; i++) {
        g_autofree char *entry = g_strdup_printf("archive/data/%u", i);
        add_entry(zip, entry, g_bytes_get_data(storages->pdata[i], NULL), g_bytes_get_size(storages->pdata[i]));
    }
    g_assert_cmpint(zip_close(zip), ==, 0);
}
