/* What the public API needs of a model family. */
#pragma once

#include "checkpoint/config.h"
#include "runtime/exec.h"

enum { COMPONENT_COUNT = NVFP4_COMPONENT_VAE + 1 };

typedef struct {
    const char *folder;
    Config *index;           /* its model_index.json */
    char *const *components; /* [COMPONENT_COUNT]; NULL for the model's own */
} ModelSource;

typedef struct {
    Nvfp4Description public;
    int steps;
    double guidance;
} ModelInfo;

typedef struct {
    /* Whether a pipeline class in a model's index is this family's. */
    gboolean (*claims)(const char *class_name);

    /* Reads configs only, and fills in the defaults and the size rule. */
    void *(*open)(const ModelSource *source, ModelInfo *info, GError **error);
    /* Opens the rest. It is called before each job, and does only what is left to do. */
    gboolean (*load)(void *model, FileCache *files, const LayoutOverrides *layout, GCancellable *cancellable,
                     GError **error);
    void (*close)(void *model);

    /* Checks a request whose size, length, steps and guidance are set, and settles its schedule and shift. */
    void *(*prepare)(const void *model, Nvfp4Request *request, GError **error);
    Program generate;
    void (*free_clip)(void *clip);
} Family;

/* NULL if no family claims the class. */
const Family *family_find(const char *class_name);
