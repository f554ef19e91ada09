#include "runtime/chain.h"

struct Nvfp4Chain {
    GMutex lock;
    Ending ending;
};

Nvfp4Chain *nvfp4_chain_new(void)
{
    Nvfp4Chain *chain = g_atomic_rc_box_new0(Nvfp4Chain);
    g_mutex_init(&chain->lock);
    return chain;
}

Nvfp4Chain *nvfp4_chain_ref(Nvfp4Chain *chain)
{
    return g_atomic_rc_box_acquire(chain);
}

static void clear_chain(gpointer data)
{
    Nvfp4Chain *chain = data;
    g_bytes_unref(chain->ending.pixels);
    g_mutex_clear(&chain->lock);
}

void nvfp4_chain_unref(Nvfp4Chain *chain)
{
    g_atomic_rc_box_release_full(chain, clear_chain);
}

Ending chain_get_ending(Nvfp4Chain *chain)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&chain->lock);
    if (chain->ending.pixels)
        g_bytes_ref(chain->ending.pixels);
    return chain->ending;
}

void chain_set_ending(Nvfp4Chain *chain, Ending ending)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&chain->lock);
    g_bytes_unref(chain->ending.pixels);
    chain->ending = ending;
}
