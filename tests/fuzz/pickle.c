/* The input is the pickle of a PyTorch file, with no archive around it. Every storage is there. */
#include <unistd.h>

#include "checkpoint/file.h"
#include "checkpoint/header.h"
#include "checkpoint/state_dict.h"
#include "harness.h"

static TensorFile file_open_bare(const char *path)
{
    TensorFile file = {.path = (char *)path, .tensors = g_array_new(FALSE, FALSE, sizeof(StoredTensor))};
    file.descriptor = file_open(path, &file.status, NULL);
    g_assert_cmpint(file.descriptor, >=, 0);
    return file;
}

static void file_clear(TensorFile *file)
{
    for (guint i = 0; i < file->tensors->len; i++)
        g_free(g_array_index(file->tensors, StoredTensor, i).name);
    g_array_unref(file->tensors);
    close(file->descriptor);
}

static gboolean locate(const char *key, Extent *extent, gpointer data, G_GNUC_UNUSED GError **error)
{
    const TensorFile *file = data;
    extent->offset = (guint8)key[0];
    extent->size = file->status.st_size - extent->offset;
    return TRUE;
}

gboolean target_try(const char *input, gsize size)
{
    TensorFile file = file_open_bare(FIXTURES "/torch/protocol2.pt");
    g_autoptr(GError) error = NULL;
    gboolean read = state_dict_read(&file, input, size, locate, &file, &error);
    if (check_outcome(read, error))
        check_tensors(&file);
    file_clear(&file);
    return read;
}

void target_add_examples(GPtrArray *examples)
{
    static const char *const names[] = {"plain.pt",     "wrapped.pt", "nested.pt", "protocol2.pt", "protocol5.pt",
                                        "namespace.pt", "negated.pt", "cycle.pt",  "shard1.bin"};
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_build_filename(FIXTURES, "torch", names[i], NULL);
        TensorFile file = file_open_bare(path);
        Archive *archive = archive_open(&file, NULL);
        Extent extent;
        g_assert_true(archive_locate(archive, archive_match(archive, "*/data.pkl"), &extent, NULL));
        g_ptr_array_add(examples, g_bytes_new_take(header_read(&file, extent.offset, extent.size, NULL), extent.size));
        archive_free(archive);
        file_clear(&file);
    }
}
