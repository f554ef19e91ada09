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
    file_cache_clear(&context->files);
    gpus_clear(&context->gpus);
}

void nvfp4_context_unref(Nvfp4Context *context)
{
    g_atomic_rc_box_release_full(context, context_clear);
}

/* The number after `label`, times `unit`; or no limit at all. */
static guint64 read_amount(const char *path, const char *label, guint64 unit)
{
    g_autofree char *text = NULL;
    const char *at = g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, label) : NULL;
    guint64 amount = at ? g_ascii_strtoull(at + strlen(label), NULL, 10) : 0;
    return amount ? amount * unit : G_MAXUINT64;
}

guint64 context_free_memory(Nvfp4Context *context)
{
    guint64 machine = read_amount("/proc/meminfo", "MemTotal:", 1024);
    guint64 container = read_amount("/sys/fs/cgroup/memory.max", "", 1);
    guint64 available = read_amount("/proc/meminfo", "MemAvailable:", 1024);
    guint64 total = MIN(machine, container), reserved = context->reserved;
    return MIN(available, total - MIN(total, reserved));
}
