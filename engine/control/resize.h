#pragma once

#include "control/pass.h"

typedef enum {
    RESIZE_AREA,    /* OpenCV's INTER_AREA, for shrinking */
    RESIZE_LINEAR,  /* OpenCV's INTER_LINEAR, for enlarging */
    RESIZE_BICUBIC, /* PyTorch's, with antialiasing */
} ResizeMethod;

void resize_picture(Pass *pass, const Picture *in, const Picture *out, ResizeMethod method);
