/* Requests for the Cosmos3 fixtures. All that these return lasts until the test ends. */
#pragma once

#include "sources.h"

#define NANO COSMOS3 "/nano"
#define ROBOT COSMOS3 "/robot" /* has the cheapest VAE */

enum { FRAME = 48 * 32 * 3, TINY_FRAME = 16 * 16 * 3 };

/* The small request, on one thread. */
Nvfp4Request *request_for(guint frames, const char *options);
/* Likewise, at 16 x 16 and in one step. */
Nvfp4Request *tiny_request(guint frames, const char *options);
Source *new_source(int count, int seed);
void assert_bad_setting(const char *model, Nvfp4Request *request, const char *pattern);
/* A job's settings, and unless `peak` is NULL, its plan for denoising. */
char *settings_of(const char *name, const Nvfp4Request *request, guint64 *peak);
