#pragma once

#include <nvfp4/hub.h>

#include "models/family.h"
#include "runtime/context.h"

struct Nvfp4Model {
    Nvfp4Context *context;
    char *name; /* NULL: nobody chose, so it is the demo */
    char *components[COMPONENT_COUNT];
    gboolean offline;

    GMutex lock; /* over opening and loading; what they have set does not change */
    char *folder;
    const Family *family;
    void *state; /* the family's */
    ModelInfo info;
    char **known_words; /* all that a toy model understands; empty for real ones */
};

gboolean model_load(Nvfp4Model *model, const LayoutOverrides *layout, GCancellable *cancellable, GError **error);
