#include "convert/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "convert/output.h"
#include "hub/environment.h"
#include "internal/size_text.h"
#include "runtime/error.h"
#include "runtime/host.h"

enum { WALK_DESCRIPTORS = 16, LOCK_POLL_MICROSECONDS = 50000 };

Staging *staging_new(const char *destination, GError **error)
{
    if (!*destination) {
        fail(error, NVFP4_ERROR_BAD_SETTING, "The destination is empty. Name the file or the folder to write.");
        return NULL;
    }
    g_autofree char *plain = expand_home(destination);
    for (gsize end = strlen(plain); end > 1 && plain[end - 1] == '/'; end--)
        plain[end - 1] = '\0';
    g_autofree char *name = g_path_get_basename(plain), *parent = g_path_get_dirname(plain);
    g_autofree char *real_parent = realpath(parent, NULL);
    if (!real_parent) {
        fail_io(error, errno, "Cannot write into %s: %s. Make that folder, or choose another destination.", parent,
                g_strerror(errno));
        return NULL;
    }
    Staging *staging = g_new0(Staging, 1);
    staging->destination = g_canonicalize_filename(name, real_parent);
    staging->parent = g_path_get_dirname(staging->destination);
    staging->folder = g_strconcat(staging->destination, ".nvfp4-partial", NULL);
    staging->lock_path = g_build_filename(staging->folder, "lock", NULL);
    staging->unfinished = g_build_filename(staging->folder, "unfinished", NULL);
    staging->lock = -1;
    return staging;
}

static gboolean is_at(const struct stat *status, const char *path)
{
    struct stat other;
    return stat(path, &other) == 0 && other.st_dev == status->st_dev && other.st_ino == status->st_ino;
}

/* Whether `inner`, which is absolute, is `outer` or lies in it. Identities see through links and bind mounts. */
static gboolean is_within(const char *inner, const char *outer)
{
    struct stat status;
    if (stat(outer, &status) != 0)
        return FALSE;
    g_autofree char *path = g_strdup(inner);
    for (char *slash; !is_at(&status, path); *slash = '\0')
        if (!(slash = strrchr(path, '/')))
            return FALSE;
    return TRUE;
}

gboolean staging_spares(const Staging *staging, const char *path, GError **error)
{
    g_autofree char *real = realpath(path, NULL);
    if (is_within(staging->destination, path) || (real && is_within(real, staging->folder)))
        return fail(error, NVFP4_ERROR_BAD_SETTING,
                    "Writing %s would change %s, which belongs to the source. Choose a destination outside it.",
                    staging->destination, path);
    return TRUE;
}

static gboolean is_empty(const char *folder)
{
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    return dir && !g_dir_read_name(dir);
}

/* Refuses now what the rename would refuse at the end, or should. */
static gboolean check_destination(const Staging *staging, GError **error)
{
    struct stat status, parent;
    const char *path = staging->destination;
    if (lstat(path, &status) != 0)
        return errno == ENOENT || fail_to_write(path, error);
    if (!staging->is_folder)
        return stat(path, &status) != 0 || S_ISREG(status.st_mode) ||
               fail_io(error, EEXIST,
                       "%s exists, and is not a regular file. Name the file to write, as in model.safetensors.", path);
    if (S_ISDIR(status.st_mode) && is_empty(path) && stat(staging->parent, &parent) == 0 &&
        parent.st_dev == status.st_dev)
        return TRUE;
    return fail_io(error, EEXIST, "%s already exists. Remove it, or name a new folder.", path);
}

/* Returns 0 or an errno. EWOULDBLOCK also stands for a holder that has just removed the lock. */
static int try_lock(Staging *staging)
{
    struct stat status;
    if (mkdir(staging->folder, 0777) != 0 && errno != EEXIST)
        return errno;
    if (lstat(staging->folder, &status) == 0 && !S_ISDIR(status.st_mode))
        return ENOTDIR;
    int lock = open(staging->lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (lock < 0)
        return errno == ENOENT ? EWOULDBLOCK : errno;
    int number = flock(lock, LOCK_EX | LOCK_NB) != 0 || fstat(lock, &status) != 0 ? errno
                 : is_at(&status, staging->lock_path)                             ? 0
                                                                                  : EWOULDBLOCK;
    if (number)
        close(lock);
    else
        staging->lock = lock;
    return number;
}

static gboolean take_turn(Staging *staging, const Nvfp4ConvertOptions *options, GCancellable *cancellable,
                          GError **error)
{
    for (gboolean told = FALSE; !g_cancellable_set_error_if_cancelled(cancellable, error); told = TRUE) {
        if ((errno = try_lock(staging)) != EWOULDBLOCK)
            return !errno || fail_to_write(staging->folder, error);
        if (!told)
            convert_notice(options, "Waiting for another conversion to %s.", staging->destination);
        g_usleep(LOCK_POLL_MICROSECONDS);
    }
    return FALSE;
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status, G_GNUC_UNUSED int type,
                        G_GNUC_UNUSED struct FTW *place)
{
    return remove(path);
}

static gboolean remove_unfinished(const Staging *staging)
{
    return nftw(staging->unfinished, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) == 0 ||
           errno == ENOENT;
}

static gboolean check_space(const Staging *staging, guint64 size, GError **error)
{
    guint64 room = host_disk_room(staging->folder);
    if (size <= room)
        return TRUE;
    g_autofree char *needed = file_size_text(size), *available = file_size_text(room);
    return fail_io(error, ENOSPC, "%s needs %s, and its disk has %s free. Free some space, or choose another disk.",
                   staging->destination, needed, available);
}

gboolean staging_begin(Staging *staging, gboolean is_folder, guint64 size, const Nvfp4ConvertOptions *options,
                       GCancellable *cancellable, GError **error)
{
    staging->is_folder = is_folder;
    /* The second check is for what the previous writer made. */
    return check_destination(staging, error) && take_turn(staging, options, cancellable, error) &&
           check_destination(staging, error) &&
           (remove_unfinished(staging) || fail_to_write(staging->unfinished, error)) &&
           check_space(staging, size, error);
}

/* Not every file system can do this, and the files' own data is safe by now. */
static void sync_folder(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor >= 0) {
        fsync(descriptor);
        close(descriptor);
    }
}

static int sync_entry(const char *path, G_GNUC_UNUSED const struct stat *status, int type,
                      G_GNUC_UNUSED struct FTW *place)
{
    if (type == FTW_D)
        sync_folder(path);
    return 0;
}

gboolean staging_commit(Staging *staging, GError **error)
{
    nftw(staging->unfinished, sync_entry, WALK_DESCRIPTORS, FTW_PHYS);
    if (!check_destination(staging, error))
        return FALSE;
    if (rename(staging->unfinished, staging->destination) != 0)
        return fail_to_write(staging->destination, error);
    sync_folder(staging->parent);
    return TRUE;
}

void staging_free(Staging *staging)
{
    if (staging->lock >= 0) {
        remove_unfinished(staging);
        unlink(staging->lock_path);
        close(staging->lock);
        rmdir(staging->folder); /* fails if the next writer is already there */
    }
    g_free(staging->unfinished);
    g_free(staging->lock_path);
    g_free(staging->folder);
    g_free(staging->parent);
    g_free(staging->destination);
    g_free(staging);
}
