#pragma once

#include <gst/gst.h>
#include <nvfp4/nvfp4.h>

typedef struct {
    guint line;
    const char *element;      /* nvfp4gen, or nvfp4transfer */
    GstStructure *properties; /* the element's */
    GstCaps *caps;
    char *output;
    char *input, *init; /* NULL if the job has none */
    gboolean sound;
} Job;

/* Reads and checks a whole list, and returns its Jobs. `defaults` are NAME=VALUE, for the jobs that lack that key. */
GPtrArray *read_jobs(const char *path, char **defaults, GError **error);

/* One device's generator. It moves from each job's pipeline to the next in READY, where its model stays loaded. */
typedef struct {
    const char *device; /* NULL leaves it to the jobs */
    GstContext *context;
    GstElement *generator;
} Runner;

gboolean run_job(Runner *runner, const Job *job, GError **error);
void runner_unload(Runner *runner);
