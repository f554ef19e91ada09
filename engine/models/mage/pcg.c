#include "models/mage/pcg.h"

static guint32 hash_word(guint32 value, guint32 *constant, guint32 multiplier)
{
    value ^= *constant;
    value *= *constant *= multiplier;
    return value ^ value >> 16;
}

void pcg_fill_pool(guint32 pool[PCG_POOL], const GArray *words)
{
    const guint32 multiplier = 0x931e8875;
    guint32 constant = 0x43b0d7e5;
    for (guint i = 0; i < PCG_POOL; i++)
        pool[i] = hash_word(i < words->len ? g_array_index(words, guint32, i) : 0, &constant, multiplier);
    for (guint from = 0; from < MAX(words->len, PCG_POOL); from++)
        for (guint to = 0; to < PCG_POOL; to++) {
            if (to == from)
                continue;
            guint32 source = from < PCG_POOL ? pool[from] : g_array_index(words, guint32, from);
            guint32 mixed = 0xca01f9dd * pool[to] - 0x4973f715 * hash_word(source, &constant, multiplier);
            pool[to] = mixed ^ mixed >> 16;
        }
}

static void pcg_step(Pcg *pcg)
{
    pcg->state = pcg->state * ((Wide)0x2360ed051fc65da4 << 64 | 0x4385df649fccf645) + pcg->increment;
}

Pcg pcg_start(const guint32 pool[PCG_POOL])
{
    guint32 constant = 0x8b51f9dd;
    guint64 seed[4] = {0};
    for (int i = 0; i < 8; i++)
        seed[i / 2] |= (guint64)hash_word(pool[i % PCG_POOL], &constant, 0x58f38ded) << i % 2 * 32;
    Pcg pcg = {.increment = ((Wide)seed[2] << 64 | seed[3]) << 1 | 1};
    pcg.state = pcg.increment + ((Wide)seed[0] << 64 | seed[1]);
    pcg_step(&pcg);
    return pcg;
}

guint32 pcg_draw(Pcg *pcg)
{
    pcg->half_used = !pcg->half_used;
    if (!pcg->half_used)
        return (guint32)(pcg->output >> 32);
    pcg_step(pcg);
    guint64 folded = (guint64)(pcg->state >> 64) ^ (guint64)pcg->state;
    guint turn = (guint)(pcg->state >> 122);
    pcg->output = folded >> turn | folded << (-turn & 63);
    return (guint32)pcg->output;
}
