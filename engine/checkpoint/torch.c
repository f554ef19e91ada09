/* The archive has one folder, of any name. In it, data.pkl describes the tensors, and data/KEY holds each storage. */
#include "checkpoint/torch.h"

#include "checkpoint/archive.h"
#include "checkpoint/header.h"
#include "checkpoint/state_dict.h"
#include "runtime/error.h"

typedef struct {
    Archive *archive;
    const char *folder; /* with its slash */
} Records;

static gboolean has_record(const Records *records, const char *name)
{
    g_autofree char *entry = g_strconcat(records->folder, name, NULL);
    return archive_has(records->archive, entry);
}

static gboolean locate_storage(const char *key, Extent *extent, gpointer data, GError **error)
{
    const Records *records = data;
    g_autofree char *entry = g_strconcat(records->folder, "data/", key, NULL);
    return archive_locate(records->archive, entry, extent, error);
}

/* The result has a terminator. Checksums go unchecked, as in PyTorch, which can be told not to write them. */
static char *read_record(const TensorFile *file, const Records *records, const char *name, gsize *size, GError **error)
{
    g_autofree char *entry = g_strconcat(records->folder, name, NULL);
    Extent extent;
    if (!archive_locate(records->archive, entry, &extent, error))
        return NULL;
    *size = extent.size;
    return header_read(file, extent.offset, extent.size, error);
}

static gboolean check_byte_order(const TensorFile *file, const Records *records, GError **error)
{
    if (!has_record(records, "byteorder"))
        return TRUE;
    gsize size;
    g_autofree char *order = read_record(file, records, "byteorder", &size, error);
    return order && (g_str_equal(order, "little") ||
                     fail(error, NVFP4_ERROR_BAD_MODEL,
                          "%s has the byte order \"%.20s\", and only \"little\" is read. Load it in PyTorch on this "
                          "machine, and save it again.",
                          file->path, order));
}

gboolean torch_read_header(TensorFile *file, GError **error)
{
    g_autoptr(Archive) archive = archive_open(file, error);
    if (!archive)
        return FALSE;
    const char *pickle_name = archive_match(archive, "*/data.pkl");
    if (!pickle_name)
        return fail(error, NVFP4_ERROR_BAD_MODEL,
                    "%s is a zip archive, but not one that torch.save wrote. Unpack it, and use the weights inside.",
                    file->path);
    g_autofree char *folder = g_strndup(pickle_name, strlen(pickle_name) - strlen("data.pkl"));
    Records records = {archive, folder};
    if (has_record(&records, "constants.pkl"))
        return fail(error, NVFP4_ERROR_BAD_MODEL,
                    "%s is a TorchScript program, which is never run. Use a safetensors copy of its weights, or if you "
                    "trust it, save torch.jit.load(path).state_dict() with torch.save.",
                    file->path);
    if (!check_byte_order(file, &records, error))
        return FALSE;
    gsize size;
    g_autofree char *pickle = read_record(file, &records, "data.pkl", &size, error);
    return pickle && state_dict_read(file, pickle, size, locate_storage, &records, error);
}
