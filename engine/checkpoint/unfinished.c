#include "checkpoint/unfinished.h"

#include <unistd.h>

#include "checkpoint/file.h"
#include "runtime/error.h"

#define ARIA2_SUFFIX ".aria2"

static const char *const suffixes[] = {ARIA2_SUFFIX, ".crdownload", ".download", ".incomplete", ".part", ".partial"};

gboolean unfinished_is_name(const char *name)
{
    for (gsize i = 0; i < G_N_ELEMENTS(suffixes); i++)
        if (g_str_has_suffix(name, suffixes[i]))
            return TRUE;
    return FALSE;
}

gboolean unfinished_check_marker(const char *path, GError **error)
{
    gboolean exists = g_file_test(path, G_FILE_TEST_EXISTS);
    for (gsize i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *marker = g_strconcat(path, suffixes[i], NULL);
        if ((!exists || g_str_equal(suffixes[i], ARIA2_SUFFIX)) && g_file_test(marker, G_FILE_TEST_EXISTS))
            return fail(error, exists ? NVFP4_ERROR_BAD_MODEL : NVFP4_ERROR_NOT_FOUND,
                        "%s is an unfinished download, since %s is there. Let it finish, or download it again.", path,
                        marker);
    }
    return TRUE;
}

/* Sound files have zeros too, which some file systems store as holes: whole tensors of them, and rows of padding at the
 * end of one. But they have no tensor that starts with data and then turns into zeros which run far past its end. */
enum { PROBE_BYTES = 4 << 10, ZEROS_INSIDE = 64 << 10, ZEROS_BEYOND = 1 << 20, MAX_SUSPECTS = 64 };

gboolean unfinished_check_zeros(const TensorFile *file, GError **error)
{
    int descriptor = file->descriptor, suspects = 0;
    off_t size = file->status.st_size;
    if (size < ZEROS_BEYOND)
        return TRUE;
    off_t hole = lseek(descriptor, 0, SEEK_HOLE);
    if ((hole < 0 || hole >= size) && !file_is_zero(descriptor, size - PROBE_BYTES, PROBE_BYTES))
        return TRUE;

    guint64 data_end = 0;
    for (guint i = 0; i < file->tensors->len; i++) {
        const StoredTensor *tensor = &g_array_index(file->tensors, StoredTensor, i);
        data_end = MAX(data_end, tensor->offset + tensor->size);
    }
    for (guint i = 0; i < file->tensors->len && suspects < MAX_SUSPECTS; i++) {
        const StoredTensor *tensor = &g_array_index(file->tensors, StoredTensor, i);
        guint64 end = tensor->offset + tensor->size;
        if (tensor->size <= ZEROS_INSIDE || end + ZEROS_BEYOND > data_end ||
            !file_is_zero(descriptor, end - PROBE_BYTES, 2 * PROBE_BYTES) ||
            file_is_zero(descriptor, tensor->offset, PROBE_BYTES))
            continue;
        suspects++;
        if (file_is_zero(descriptor, end - ZEROS_INSIDE, ZEROS_INSIDE + ZEROS_BEYOND))
            return fail(
                error, NVFP4_ERROR_BAD_MODEL,
                "%s is an unfinished download: it has its full size, but turns into zeros within tensor %.200s. "
                "Let it finish, or download it again.",
                file->path, tensor->name);
    }
    return TRUE;
}
