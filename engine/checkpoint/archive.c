/* libzip has no call that gives an entry's offset. But it reads through a source of ours, which sees where it gets the
 * entry's first byte. */
#include "checkpoint/archive.h"

#include <errno.h>
#include <unistd.h>
#include <zip.h>

#include "checkpoint/file.h"
#include "checkpoint/header.h"
#include "runtime/error.h"
#include "runtime/headroom.h"

enum {
    MAX_ENTRIES = 2 * HEADER_MAX_TENSORS,
    MAX_DIRECTORY_BYTES = 4 * HEADER_MAX_BYTES,
    LOCAL_HEADER_BYTES = 30,
};

struct Archive {
    const TensorFile *file;
    zip_t *zip;
    zip_error_t error;
    guint64 position, bytes_read;
    Extent last_read;
};

static zip_int64_t source_read(Archive *archive, void *buffer, guint64 size)
{
    gboolean allowed = archive->bytes_read <= MAX_DIRECTORY_BYTES;
    ssize_t count =
        allowed ? TEMP_FAILURE_RETRY(pread(archive->file->descriptor, buffer, size, (off_t)archive->position)) : -1;
    if (count < 0) {
        zip_error_set(&archive->error, ZIP_ER_READ, allowed ? errno : EFBIG);
        return -1;
    }
    archive->last_read = (Extent){archive->position, count};
    archive->position += count;
    archive->bytes_read += count;
    return count;
}

static zip_int64_t source_command(void *user_data, void *data, zip_uint64_t size, zip_source_cmd_t command)
{
    Archive *archive = user_data;
    guint64 file_size = archive->file->status.st_size;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_OPEN:
    case ZIP_SOURCE_CLOSE:
    case ZIP_SOURCE_FREE:
        return 0;
    case ZIP_SOURCE_READ:
        return source_read(archive, data, size);
    case ZIP_SOURCE_SEEK: {
        zip_int64_t position =
            zip_source_seek_compute_offset(archive->position, file_size, data, size, &archive->error);
        if (position >= 0)
            archive->position = position;
        return MIN(position, 0);
    }
    case ZIP_SOURCE_TELL:
        return (zip_int64_t)archive->position;
    case ZIP_SOURCE_STAT:
        *(zip_stat_t *)data = (zip_stat_t){.valid = ZIP_STAT_SIZE, .size = file_size};
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&archive->error, data, size);
    default:
        zip_error_set(&archive->error, ZIP_ER_OPNOTSUPP, 0);
        return -1;
    }
}

/* libzip allocates for as many entries as a ZIP64 end record claims, before it reads any. Such records are found
 * through locators, which lie no further from the end than the longest comment allows. */
static gboolean check_entry_count(const TensorFile *file, GError **error)
{
    enum { LOCATOR_BYTES = 20, RECORD_BYTES = 40, TAIL_BYTES = (64 << 10) + 64 };
    guint64 file_size = file->status.st_size;
    gsize size = MIN(file_size, TAIL_BYTES);
    g_autofree char *tail = g_try_malloc(size);
    if (!tail)
        return fail_without_memory(file->path, error);
    if (!file_read(file->descriptor, file->path, tail, size, file_size - size, error))
        return FALSE;
    for (const char *locator = tail, *end = tail + size;
         (locator = memmem(locator, end - locator, "PK\6\7", 4)) && end - locator >= LOCATOR_BYTES; locator++) {
        char record[RECORD_BYTES];
        guint64 offset = header_load_le64(locator + 8);
        if (offset < file_size && file_read(file->descriptor, file->path, record, sizeof record, offset, NULL) &&
            memcmp(record, "PK\6\6", 4) == 0 && header_load_le64(record + 32) > MAX_ENTRIES)
            return header_fail_too_many(file, error);
    }
    return TRUE;
}

Archive *archive_open(const TensorFile *file, GError **error)
{
    if (!check_entry_count(file, error))
        return NULL;
    Archive *archive = g_new0(Archive, 1);
    archive->file = file;
    zip_error_init(&archive->error);
    zip_error_t problem;
    zip_error_init(&problem);
    zip_source_t *source = zip_source_function_create(source_command, archive, &problem);
    archive->zip = source ? zip_open_from_source(source, ZIP_RDONLY, &problem) : NULL;
    if (!archive->zip) {
        if (zip_error_code_zip(&problem) == ZIP_ER_MEMORY)
            fail_without_memory(file->path, error);
        else
            fail(error, NVFP4_ERROR_BAD_MODEL,
                 "%s is truncated or damaged: it starts as a zip archive, but has no valid directory at its end (%s). "
                 "Download it again.",
                 file->path, zip_error_strerror(&problem));
        zip_source_free(source);
        g_clear_pointer(&archive, archive_free);
    }
    zip_error_fini(&problem);
    return archive;
}

void archive_free(Archive *archive)
{
    g_clear_pointer(&archive->zip, zip_discard);
    zip_error_fini(&archive->error);
    g_free(archive);
}

const char *archive_match(Archive *archive, const char *pattern)
{
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive->zip, 0); i++) {
        const char *name = zip_get_name(archive->zip, i, 0);
        if (name && g_utf8_validate(name, -1, NULL) && g_pattern_match_simple(pattern, name))
            return name;
    }
    return NULL;
}

gboolean archive_has(Archive *archive, const char *name)
{
    return zip_name_locate(archive->zip, name, 0) >= 0;
}

static gboolean find_first_byte(Archive *archive, zip_uint64_t index, guint64 *offset)
{
    guint8 byte;
    archive->bytes_read = 0;
    zip_file_t *entry = zip_fopen_index(archive->zip, index, 0);
    if (!entry)
        return FALSE;
    archive->last_read = (Extent){0};
    /* Had libzip read ahead, or not at all, the last read would say nothing of this byte. */
    gboolean found = zip_fread(entry, &byte, 1) == 1 && archive->last_read.size == 1;
    *offset = archive->last_read.offset;
    zip_fclose(entry);
    return found;
}

gboolean archive_locate(Archive *archive, const char *name, Extent *extent, GError **error)
{
    const TensorFile *file = archive->file;
    guint64 file_size = file->status.st_size;
    zip_stat_t entry;
    if (zip_stat(archive->zip, name, 0, &entry) != 0)
        return fail(error, NVFP4_ERROR_BAD_MODEL, "%s is damaged: it has no entry %.200s. Download it again.",
                    file->path, name);
    *extent = (Extent){.size = entry.size};
    if (!entry.size)
        return TRUE;
    if (entry.comp_method != ZIP_CM_STORE || entry.encryption_method != ZIP_EM_NONE)
        return fail(
            error, NVFP4_ERROR_BAD_MODEL,
            "In %s, %.200s is compressed or encrypted, so it cannot be mapped. Use the file as torch.save wrote "
            "it, or unpack it and pack it again with 'zip -0 -r'.",
            file->path, name);
    archive->last_read = (Extent){0};
    gboolean found = entry.comp_size == entry.size && find_first_byte(archive, entry.index, &extent->offset) &&
                     extent->offset >= LOCAL_HEADER_BYTES && extent->offset <= file_size &&
                     entry.size <= file_size - extent->offset;
    /* An entry's own header, with its name, comes just before it. A recent libzip stops there if it is not one. */
    Extent header = found ? (Extent){extent->offset - LOCAL_HEADER_BYTES, LOCAL_HEADER_BYTES} : archive->last_read;
    if (header.size > 1 && file_is_zero(file->descriptor, header.offset, header.size))
        return fail(error, NVFP4_ERROR_BAD_MODEL,
                    "%s is an unfinished download: it has zeros in place of entry %.200s. Download it again.",
                    file->path, name);
    return found || fail(error, NVFP4_ERROR_BAD_MODEL, "%s is damaged: entry %.200s cannot be read. Download it again.",
                         file->path, name);
}
