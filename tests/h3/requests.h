/* Requests for H3, and what becomes of them. */
#pragma once

#include "tiny.h"

#define STATED "variant=fl2va,qkv-order=stacked"

/* The tiny request. These last until the test ends. */
Nvfp4Request *new_request(const char *options);
Nvfp4Request *request_with_sound(const char *options);

H3Clip *prepare_ok(Nvfp4Model *model, Nvfp4Request *request);
/* Before any frame, and with a message that matches the glob pattern. */
void assert_fails(Nvfp4Model *model, Nvfp4Request *request, Nvfp4Error code, const char *pattern);
/* Likewise, with the tiny model. */
void assert_bad_setting(Nvfp4Request *request, const char *pattern);
