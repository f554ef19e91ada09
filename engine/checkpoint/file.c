#include "checkpoint/file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "checkpoint/unfinished.h"
#include "runtime/error.h"
#include "runtime/headroom.h"

#define BOM "\xef\xbb\xbf"

static void fail_to_open(const char *path, int reason, GError **error)
{
    if (reason == ENOENT && !unfinished_check_marker(path, error))
        return;
    g_autofree char *target = reason == ENOENT ? g_file_read_link(path, NULL) : NULL;
    if (target)
        fail(
            error, NVFP4_ERROR_NOT_FOUND,
            "Cannot open %s: it is a link to %s, which is missing. Download it again, or copy the model with 'cp -rL'.",
            path, target);
    else
        fail(error, NVFP4_ERROR_NOT_FOUND, "Cannot open %s: %s. Check the path, and that the file was downloaded.",
             path, g_strerror(reason));
}

int file_open(const char *path, struct stat *status, GError **error)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        fail_to_open(path, errno, error);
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

gboolean file_is_zero(int descriptor, guint64 offset, guint64 size)
{
    static const char zeros[4096];
    char block[sizeof zeros];
    for (guint64 done = 0; done < size; done += sizeof block) {
        gsize count = MIN(size - done, sizeof block);
        if (!file_read(descriptor, "", block, count, offset + done, NULL) || memcmp(block, zeros, count) != 0)
            return FALSE;
    }
    return TRUE;
}

const char *file_describe_stand_in(const char *start)
{
    start += g_str_has_prefix(start, BOM) ? strlen(BOM) : 0;
    start += strspn(start, " \t\r\n");
    if (g_str_has_prefix(start, "version https://git-lfs"))
        return "a Git LFS pointer. Run 'git lfs pull' in its folder";
    if (start[0] == '<' && (g_ascii_isalpha(start[1]) || start[1] == '!' || start[1] == '?'))
        return "a web page. Download the raw file";
    return NULL;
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
        fail_without_memory(path, error);
    else if (!file_read(descriptor, path, bytes, *size, 0, error))
        g_clear_pointer(&bytes, g_free);
    close(descriptor);
    return bytes;
}

static void unify_line_ends(char *text)
{
    char *out = strchrnul(text, '\r');
    for (const char *in = out; *in; in++) {
        if (*in != '\r')
            *out++ = *in;
        else if (in[1] != '\n')
            *out++ = '\n';
    }
    *out = '\0';
}

char *file_read_text(const char *path, gsize limit, int code, GError **error)
{
    gsize size;
    g_autofree char *text = read_whole(path, limit, code, &size, error);
    if (!text)
        return NULL;
    const char *end;
    if (!g_utf8_validate_len(text, size, &end)) {
        fail(error, code, "%s is not UTF-8 text (see byte %td). Save it as UTF-8.", path, end - text);
        return NULL;
    }
    if (g_str_has_prefix(text, BOM))
        memmove(text, text + strlen(BOM), size + 1 - strlen(BOM));
    unify_line_ends(text);
    return g_steal_pointer(&text);
}
