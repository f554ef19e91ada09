#include "harness.h"

#include <ftw.h>
#include <glib/gstdio.h>
#include <nvfp4/nvfp4.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "checkpoint/dtype.h"

typedef struct {
    int descriptor;
    char *target; /* of its link in the folder, or NULL */
} MemoryFile;

static char *scratch;
static GHashTable *files; /* MemoryFile by name */

Part next_part(Part *input)
{
    const char *end = input->size ? memchr(input->bytes, SEPARATOR[0], input->size) : NULL;
    Part part = {input->bytes, end ? (gsize)(end - input->bytes) : input->size};
    *input = end ? (Part){end + 1, input->size - part.size - 1} : (Part){"", 0};
    return part;
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status, G_GNUC_UNUSED int type,
                        G_GNUC_UNUSED struct FTW *place)
{
    return g_remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

const char *harness_folder(void)
{
    if (!scratch) {
        scratch = g_dir_make_tmp("nvfp4-fuzz-XXXXXX", NULL);
        files = g_hash_table_new(g_str_hash, g_str_equal);
        atexit(remove_scratch);
    }
    return scratch;
}

void harness_put(const char *name, Part contents, const char *otherwise)
{
    g_autofree char *path = g_build_filename(harness_folder(), name, NULL);
    MemoryFile *file = g_hash_table_lookup(files, name);
    if (!file) {
        g_autofree char *parent = g_path_get_dirname(path);
        g_assert_no_errno(g_mkdir_with_parents(parent, 0700));
        file = g_new0(MemoryFile, 1);
        file->descriptor = memfd_create("input", 0);
        g_hash_table_insert(files, g_strdup(name), file);
    }
    if (contents.size) {
        g_assert_cmpint(pwrite(file->descriptor, contents.bytes, contents.size, 0), ==, contents.size);
        g_assert_no_errno(ftruncate(file->descriptor, (off_t)contents.size));
    }

    g_autofree char *target =
        contents.size ? g_strdup_printf("/proc/self/fd/%d", file->descriptor) : g_strdup(otherwise);
    if (g_strcmp0(target, file->target) == 0)
        return;
    if (file->target)
        g_assert_no_errno(g_unlink(path));
    if (target)
        g_assert_no_errno(symlink(target, path));
    g_free(file->target);
    file->target = g_steal_pointer(&target);
}

gboolean check_outcome(gboolean succeeded, const GError *error)
{
    g_assert_true(!succeeded == (error != NULL));
    if (error) {
        g_assert_cmpuint(error->domain, ==, NVFP4_ERROR);
        g_assert_true(g_utf8_validate(error->message, -1, NULL));
    }
    return succeeded;
}

void check_tensors(const TensorFile *file)
{
    enum { MOST_TENSORS = 64, MOST_BYTES = 2048 };
    for (guint i = 0; i < MIN(file->tensors->len, MOST_TENSORS); i++) {
        const StoredTensor *tensor = &g_array_index(file->tensors, StoredTensor, i);
        guint64 size = dtype_from_name(tensor->dtype)->size, span = size;
        for (int axis = 0; axis < tensor->rank; axis++) {
            g_assert_cmpint(tensor->shape[axis], >=, 0);
            size *= tensor->shape[axis];
            span += (tensor->shape[axis] - 1) * tensor->strides[axis];
        }
        g_assert_true(g_utf8_validate(tensor->name, -1, NULL));
        g_assert_cmpuint(tensor->size, ==, size);
        g_assert_cmpuint(tensor->offset, <=, file->status.st_size);
        g_assert_cmpuint(tensor->scattered ? span : size, <=, file->status.st_size - tensor->offset);

        char whole[MOST_BYTES], end[MOST_BYTES];
        gsize count = MIN(size, MOST_BYTES), cut = count / 3;
        g_assert_true(stored_read(tensor, 0, whole, count, NULL) && stored_read(tensor, cut, end, count - cut, NULL));
        g_assert_cmpmem(end, count - cut, whole + cut, count - cut);
    }
}

void append_file(GString *text, const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL), *contents = NULL;
    gsize size;
    if (g_file_get_contents(path, &contents, &size, NULL))
        g_string_append_len(text, contents, (gssize)size);
}
