/* Inputs for jobs, and everything that a job hands back. */
#pragma once

#include "support.h"

typedef struct {
    int count;            /* of pictures; negative for no end */
    int width, height;    /* 0: the small request's */
    const guint8 *pixels; /* all of them, packed; NULL for patterns that depend on `seed` plus the index */
    int seed;
    Nvfp4Pull at_end; /* NVFP4_PULL_ENDED unless it is NVFP4_PULL_STOP */
    int pulls;
    guint8 buffer[1 << 16];
} Source;

/* The source's rows have gaps between them, and each pull overwrites the last picture. */
Nvfp4Input *add_source(Nvfp4Request *request, Nvfp4Role role, Source *source);
Nvfp4Input *add_control(Nvfp4Request *request, const char *kind, Source *source);

typedef struct {
    GByteArray *frames;
    GArray *sound; /* interleaved floats */
    GString *warnings;
    GError *error;
    guint promised_frames;
    guint64 planned[3], measured[3]; /* from NVFP4_PHASE_ENCODE on */
} Result;

/* The result lasts until the test ends. */
Result *run_model(Nvfp4Model *model, Nvfp4Request *request, gboolean sound);
/* Likewise, in a context of its own. */
Result *run_request(const char *name, Nvfp4Request *request, gboolean sound);
/* As run_request(), but it must succeed. */
Result *run_ok(const char *model, Nvfp4Request *request, gboolean sound);
gboolean same_frames(const Result *a, const Result *b);
void assert_as_planned(const Result *result);
/* The PSNR of the worst of the frames, which are `frame_size` bytes each. */
double worst_db(const guint8 *got, const guint8 *want, gsize size, gsize frame_size);
