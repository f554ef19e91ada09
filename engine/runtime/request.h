#pragma once

#include <nvfp4/nvfp4.h>

#include "layouts/overrides.h"

enum { MAX_PROMPT_BYTES = 1 << 20 };

struct Nvfp4Request {
    char *prompt, *negative_prompt; /* never NULL */
    char *device, *memory_limit, *options;
    gboolean has_seed;
    guint64 seed;
    int width, height, rate_numerator, rate_denominator;
    guint frames, steps, threads;
    double guidance, shift;
    Nvfp4Schedule schedule;
    Nvfp4Precision precision;
    LayoutOverrides layout; /* from `options` */

    Nvfp4Format format;
    Nvfp4FrameFunc lend, take;
    gpointer output_data;
    Nvfp4ProgressFunc progress;
    gpointer progress_data;
    Nvfp4NoticeFunc notice;
    gpointer notice_data;
};

Nvfp4Request *request_copy(const Nvfp4Request *request);
void request_notify(const Nvfp4Request *request, Nvfp4Notice level, const char *format, ...) G_GNUC_PRINTF(3, 4);

static inline double request_fps(const Nvfp4Request *request)
{
    return (double)request->rate_numerator / request->rate_denominator;
}
