#include "runtime/context.h"

G_DEFINE_BOXED_TYPE(Nvfp4Context, nvfp4_context, nvfp4_context_ref, nvfp4_context_unref)

const char *nvfp4_version(void)
{
    return NVFP4_VERSION;
}

Nvfp4Context *nvfp4_context_new(void)
{
    Nvfp4Context *context = g_atomic_rc_box_new0(Nvfp4Context);
    context->pool = pool_new();
    g_mutex_init(&context->planning);
    file_cache_init(&context->files);
    gpus_init(&context->gpus);
    return context;
}

Nvfp4Context *nvfp4_context_ref(Nvfp4Context *context)
{
    return g_atomic_rc_box_acquire(context);
}

static void context_clear(gpointer data)
{
    Nvfp4Context *context = data;
    g_clear_pointer(&context->pool, pool_free);
    g_mutex_clear(&context->planning);
    file_cache_clear(&context->files);
    gpus_clear(&context->gpus);
}

void nvfp4_context_unref(Nvfp4Context *context)
{
    g_atomic_rc_box_release_full(context, context_clear);
}

/* The number after `label` in a file, or `otherwise`. */
static guint64 read_amount(const char *folder, const char *file, const char *label, guint64 otherwise)
{
    g_autofree char *path = g_build_filename(folder, file, NULL), *text = NULL;
    const char *at = g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, label) : NULL;
    guint64 amount = at ? g_ascii_strtoull(at + strlen(label), NULL, 10) : 0;
    return amount ? amount : otherwise;
}

/* What the tightest of this process's control groups has left: a container's limit, or a service's. */
static guint64 cgroup_room(void)
{
    g_autofree char *groups = NULL;
    const char *line = g_file_get_contents("/proc/self/cgroup", &groups, NULL, NULL) ? strstr(groups, "0::/") : NULL;
    g_autofree char *name = line ? g_strndup(line + 3, strcspn(line + 3, "\n")) : g_strdup("/");
    guint64 room = G_MAXUINT64;
    for (char *end = name + strlen(name); end; end = strrchr(name, '/')) {
        *end = '\0';
        g_autofree char *folder = g_strconcat("/sys/fs/cgroup", name, NULL);
        guint64 limit = read_amount(folder, "memory.max", "", G_MAXUINT64);
        guint64 used = read_amount(folder, "memory.stat", "anon ", 0);
        room = MIN(room, limit - MIN(limit, used));
    }
    return room;
}

guint64 context_free_memory(Nvfp4Context *context)
{
    guint64 machine = 1024 * read_amount("/proc", "meminfo", "MemAvailable:", G_MAXUINT64 / 1024),
            group = cgroup_room();
    guint64 available = MIN(machine, group), reserved = context->reserved;
    /* Living jobs have touched an unknown part of what they reserved, so that comes off what was free before them. */
    context->free_without_jobs = reserved ? MAX(context->free_without_jobs, available) : available;
    return MIN(available, context->free_without_jobs - MIN(context->free_without_jobs, reserved));
}
