#include "models/mage/modulation.h"

#include "lora/lora.h"
#include "runtime/layers.h"

enum { MAX_CACHED_BYTES = 128 << 20 }; /* the released models have 1.8 MB for a step */

void modulation_cache_clear(ModulationCache *cache)
{
    g_mutex_clear(&cache->lock);
    g_free(cache->key);
    g_bytes_unref(cache->values);
}

Modulations modulations_find(ModulationCache *cache, const MageConfig *config, const Nvfp4Request *request)
{
    Modulations found = {cache, .size = request->steps * mage_modulation_width(config) * sizeof(float)};
    if (found.size > MAX_CACHED_BYTES || request->loras->count)
        return found;
    /* Devices round differently, and a clip must not depend on those before it. */
    found.key = g_strdup_printf("%u %a %d %d %s", request->steps, request->shift, request->layout.nibbles,
                                request->layout.scales, request->device ? request->device : "");
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cache->lock);
    if (g_strcmp0(found.key, cache->key) == 0)
        found.known = g_bytes_ref(cache->values);
    return found;
}

void modulations_clear(Modulations *modulations)
{
    g_free(modulations->key);
    g_bytes_unref(modulations->known);
}

gsize modulations_host_memory(const Modulations *modulations)
{
    return modulations->key && !modulations->known ? modulations->size : 0;
}

static void remember(Exec *exec, const Modulations *modulations, Tensor table)
{
    const void *values = exec_read(exec, table);
    if (!values)
        return;
    void *copy = exec_ok(exec) ? g_try_malloc(modulations->size) : NULL; /* a cancel leaves the table unfinished */
    if (copy) {
        ModulationCache *cache = modulations->cache;
        G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cache->lock);
        g_free(cache->key);
        g_bytes_unref(cache->values);
        cache->key = g_strdup(modulations->key);
        cache->values = g_bytes_new_take(memcpy(copy, values, modulations->size), modulations->size);
    }
    exec_read_done(exec, table);
}

void modulations_fill(Exec *exec, const Modulations *modulations, MageTransformer *t, const Schedule *schedule,
                      Tensor out)
{
    if (!modulations->known) {
        mage_modulate(exec, t, schedule, out);
        if (modulations->key)
            remember(exec, modulations, out);
        return;
    }
    exec_upload(exec, out, g_bytes_get_data(modulations->known, NULL));
}
