/* The file has a header that names the format and the identity, and then a line for each verdict. Lines are only
 * appended, each in one write, so that processes can share it. */
#include "runtime/verdicts.h"

#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

#include "checkpoint/file.h"

enum { FORMAT_VERSION = 1, MAX_FILE_SIZE = 4 << 20 };

static const char *const prefixes[] = {[VERDICT_PASSED] = "passed: ", [VERDICT_FAILED] = "failed: "};

typedef struct {
    VerdictCache cache;
    char *path;
    GMutex lock;
    GHashTable *verdicts;
} VerdictFile;

static CachedVerdict recall(VerdictCache *cache, const char *key)
{
    VerdictFile *file = (VerdictFile *)cache;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&file->lock);
    return GPOINTER_TO_INT(g_hash_table_lookup(file->verdicts, key));
}

static void record(VerdictCache *cache, const char *key, CachedVerdict verdict)
{
    VerdictFile *file = (VerdictFile *)cache;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&file->lock);
    g_hash_table_insert(file->verdicts, g_strdup(key), GINT_TO_POINTER(verdict));
    int descriptor = open(file->path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return;
    g_autofree char *line = g_strconcat(prefixes[verdict], key, "\n", NULL);
    G_GNUC_UNUSED ssize_t written = write(descriptor, line, strlen(line));
    close(descriptor);
}

static gboolean read_file(VerdictFile *file, const char *header)
{
    g_autofree char *text = file_read_text(file->path, MAX_FILE_SIZE, 0, NULL);
    if (!text || !g_str_has_prefix(text, header) || !g_str_has_suffix(text, "\n"))
        return FALSE;
    char *rest = text + strlen(header);
    while (rest) {
        const char *line = strsep(&rest, "\n");
        for (CachedVerdict verdict = VERDICT_PASSED; verdict <= VERDICT_FAILED; verdict++)
            if (g_str_has_prefix(line, prefixes[verdict]))
                g_hash_table_insert(file->verdicts, g_strdup(line + strlen(prefixes[verdict])),
                                    GINT_TO_POINTER(verdict));
    }
    return TRUE;
}

VerdictCache *verdicts_open(const char *identity)
{
    g_autofree char *header = g_strdup_printf("nvfp4 GPU checks, format %d\n%s\n", FORMAT_VERSION, identity);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, header, -1);
    g_autofree char *folder = g_build_filename(g_get_user_cache_dir(), "nvfp4", "gpu-checks", NULL);
    VerdictFile *file = g_new0(VerdictFile, 1);
    file->cache = (VerdictCache){recall, record};
    file->path = g_strdup_printf("%s/%.16s.txt", folder, digest);
    file->verdicts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_mutex_init(&file->lock);
    if (!read_file(file, header) && g_mkdir_with_parents(folder, 0700) == 0)
        g_file_set_contents(file->path, header, -1, NULL);
    return &file->cache;
}

void verdicts_close(VerdictCache *cache)
{
    VerdictFile *file = (VerdictFile *)cache;
    g_mutex_clear(&file->lock);
    g_hash_table_unref(file->verdicts);
    g_free(file->path);
    g_free(file);
}
