#include "checkpoint/file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "runtime/error.h"

int file_open(const char *path, struct stat *status, GError **error)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        fail(error, NVFP4_ERROR_NOT_FOUND, "Cannot open %s: %s. Check the path, and that the file was downloaded.",
             path, g_strerror(errno));
        return -1;
    }
    if (fstat(descriptor, status) != 0 || !S_ISREG(status->st_mode)) {
        close(descriptor);
        fail(error, NVFP4_ERROR_NOT_FOUND, "%s is not a regular file. Name a file on disk.", path);
        return -1;
    }
    return descriptor;
}

gboolean file_read(int descriptor, const char *path, void *buffer, gsize size, guint64 offset, GError **error)
{
    for (gsize done = 0; done < size;) {
        ssize_t count = pread(descriptor, (char *)buffer + done, size - done, (off_t)(offset + done));
        if (count > 0)
            done += count;
        else if (count == 0 || errno != EINTR)
            return fail(error, NVFP4_ERROR_NOT_FOUND, "Cannot read %s: %s. Check the file and its disk.", path,
                        count ? g_strerror(errno) : "it became shorter while in use");
    }
    return TRUE;
}

static char *read_whole(const char *path, gsize limit, int code, gsize *size, GError **error)
{
    struct stat status;
    int descriptor = file_open(path, &status, error);
    if (descriptor < 0)
        return NULL;
    *size = status.st_size;
    char *bytes = NULL;
    if (*size > limit)
        fail(error, code, "%s has %zu bytes, and the limit for such a file is %zu. Check that it is the right file.",
             path, *size, limit);
    else if (!(bytes = g_try_malloc0(*size + 1)))
        fail(error, NVFP4_ERROR_OUT_OF_MEMORY, "There is no memory to read %s. Close other programs.", path);
    else if (!file_read(descriptor, path, bytes, *size, 0, error))
        g_clear_pointer(&bytes, g_free);
    close(descriptor);
    return bytes;
}

char *file_read_text(const char *path, gsize limit, int code, GError **error)
{
    static const char bom[] = "\xef\xbb\xbf";
    gsize size;
    g_autofree char *text = read_whole(path, limit, code, &size, error);
    if (!text)
        return NULL;
    const char *end;
    if (!g_utf8_validate_len(text, size, &end)) {
        fail(error, code, "%s is not UTF-8 text (see byte %td). Save it as UTF-8.", path, end - text);
        return NULL;
    }
    char *out = text;
    for (const char *in = text + (g_str_has_prefix(text, bom) ? strlen(bom) : 0); *in; in++) {
        if (*in != '\r')
            *out++ = *in;
        else if (in[1] != '\n')
            *out++ = '\n';
    }
    *out = '\0';
    return g_steal_pointer(&text);
}
