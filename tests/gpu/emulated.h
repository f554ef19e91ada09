/* What the tests on the emulated GPU share. */
#pragma once

#include "runtime/devices.h"
#include "runtime/exec.h"
#include "stand_in/stand_in.h"
#include "support.h"

/* Each test has a fresh machine, context and cache folder, and must leave nothing behind on the GPU. */
typedef struct {
    Nvfp4Context *context;
    Nvfp4Request *request; /* a small one for device=cuda, which appends to the next two */
    GByteArray *frames;
    GString *notices; /* a line for each, which starts with "info: " or "warning: " */
    Machine original;
} Fixture;

void emulated_test_init(int *argc, char ***argv);
void add_test(const char *path, gconstpointer data, void (*test)(Fixture *f, gconstpointer data));

/* As if in a new process, with only the cache folder left. */
void restart(Fixture *f);
/* Records that the self-check has passed, but for these paths, to save its time. */
void skip_self_check(Fixture *f, unsigned unchecked_paths);

Nvfp4Job *new_job(Fixture *f, const char *name, GError **error);
/* These return the frames. */
GBytes *try_job(Fixture *f, const char *model, GError **error);
GBytes *run_job(Fixture *f, const char *model);
/* Runs the model's code on any device, with no memory limit. */
gboolean run_on(Fixture *f, const char *name, Device *device, GError **error);

double psnr(GBytes *a, GBytes *b);
