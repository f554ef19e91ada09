#include "runtime/host.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include "cpu/pool.h"
#include "internal/size_text.h"

/* Versions 2 and 1. */
static const struct Hierarchy {
    const char *line_start; /* in /proc/self/cgroup, before the group's name */
    const char *folder, *limit_file, *used_label;
} hierarchies[] = {
    {"0::", "sys/fs/cgroup", "memory.max", "anon "},
    {":memory:", "sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss "},
};

/* A file that is absent says nothing. */
static char *read_text(const char *folder, const char *file)
{
    g_autofree char *path = g_build_filename(folder, file, NULL);
    char *text;
    return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

static const char *after(const char *text, const char *label)
{
    const char *at = strstr(text, label);
    return at ? at + strlen(label) : NULL;
}

/* The number after `label` in a file, or `otherwise`. */
static guint64 read_amount(const char *folder, const char *file, const char *label, guint64 otherwise)
{
    g_autofree char *text = read_text(folder, file);
    const char *number = after(text, label);
    guint64 amount = number ? g_ascii_strtoull(number, NULL, 10) : 0;
    return amount ? amount : otherwise;
}

static void tighten(HostRoom *room, Bound bound, guint64 limit, guint64 used)
{
    guint64 left = limit - MIN(limit, used);
    if (left < room->bytes)
        *room = (HostRoom){left, bound};
}

/* The process's group and those above it: a container's limit, or a service's. */
static void heed_groups(HostRoom *room, const char *root, const struct Hierarchy *hierarchy)
{
    g_autofree char *groups = read_text(root, "proc/self/cgroup");
    const char *line = after(groups, hierarchy->line_start);
    g_autofree char *name = line ? g_strndup(line, strcspn(line, "\n")) : g_strdup("");
    for (char *end = name + strlen(name); end; end = strrchr(name, '/')) {
        *end = '\0';
        g_autofree char *folder = g_build_filename(root, hierarchy->folder, name, NULL);
        tighten(room, BOUND_CONTROL_GROUP, read_amount(folder, hierarchy->limit_file, "", G_MAXUINT64),
                read_amount(folder, "memory.stat", hierarchy->used_label, 0));
    }
}

static void heed_ulimit(HostRoom *room, const char *root, Bound bound, int resource, const char *used_label)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        tighten(room, bound, limit.rlim_cur, 1024 * read_amount(root, "proc/self/status", used_label, 0));
}

HostRoom host_room(const char *root)
{
    HostRoom room = {1024 * read_amount(root, "proc/meminfo", "MemAvailable:", G_MAXUINT64 / 1024), BOUND_FREE};
    for (gsize i = 0; i < G_N_ELEMENTS(hierarchies); i++)
        heed_groups(&room, root, &hierarchies[i]);
    heed_ulimit(&room, root, BOUND_ADDRESS_SPACE, RLIMIT_AS, "VmSize:");
    heed_ulimit(&room, root, BOUND_DATA, RLIMIT_DATA, "VmData:");
    return room;
}

Bound bound_find(guint64 bytes, guint64 setting, const char *device)
{
    return bytes == setting ? BOUND_SETTING : g_str_has_prefix(device, "cuda") ? BOUND_FREE : host_room("/").bound;
}

char *bound_explain(Bound bound, guint64 bytes)
{
    static const char *const subjects[] = {
        [BOUND_FREE] = "the free memory is",
        [BOUND_CONTROL_GROUP] = "the limit of the container or control group leaves",
        [BOUND_ADDRESS_SPACE] = "the limit on address space (ulimit -v) leaves",
        [BOUND_DATA] = "the limit on data (ulimit -d) leaves",
        [BOUND_SETTING] = "memory-limit is",
    };
    g_autofree char *amount = memory_size_text(bytes);
    return g_strconcat(subjects[bound], " ", amount, NULL);
}

/* Unlike the count of the machine's processors, this heeds taskset and cpusets. */
guint host_threads(void)
{
    cpu_set_t set;
    guint usable = sched_getaffinity(0, sizeof set, &set) == 0 ? (guint)CPU_COUNT(&set) : g_get_num_processors();
    return MIN(usable, MAX_THREADS);
}

/* Some network file systems report no blocks at all. */
guint64 host_disk_room(const char *folder)
{
    struct statvfs disk;
    return statvfs(folder, &disk) == 0 && disk.f_blocks ? (guint64)disk.f_bavail * disk.f_frsize : G_MAXUINT64;
}
