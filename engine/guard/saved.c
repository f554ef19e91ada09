#include "guard/saved.h"

void saved_find_scope(Binder *binder, const char *landmark)
{
    static const char *const wrappers[] = {"model.", "module.", "state_dict.", "state_dict.module."};
    for (gsize i = 0; i < G_N_ELEMENTS(wrappers); i++) {
        if (binder_find(binder, wrappers[i], landmark)) {
            binder_skip(binder, "");
            binder_scope(binder, "%s", wrappers[i]);
            return;
        }
    }
}
