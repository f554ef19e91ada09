/* Shares one Nvfp4Context between elements, so that they share its threads, weights and memory budget. */
#pragma once

#include "gstnvfp4.h"

/* Sets `*context` to that of the application or the pipeline. If neither has any, it offers them `*context`, which
 * it first makes if that is NULL. */
void gst_nvfp4_ensure_context(GstElement *element, Nvfp4Context **context);
