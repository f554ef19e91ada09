/* What a user may say of NVFP4 layers whose layout the file does not settle. */
#pragma once

#include <stdbool.h>

typedef enum { NIBBLES_UNSTATED, NIBBLES_LOW_FIRST, NIBBLES_HIGH_FIRST } NibbleOrder;
typedef enum { SCALES_UNSTATED, SCALES_PLAIN, SCALES_SWIZZLED } ScaleLayout;

typedef struct {
    int nibbles;   /* NibbleOrder */
    int scales;    /* ScaleLayout */
    bool *assumed; /* set, unless NULL, if a layout was taken on trust */
} LayoutOverrides;

#define LAYOUT_ASSUMED                                                                                                 \
    "The checkpoint does not say how its NVFP4 layers are laid out, so they are read as ModelOpt exports them. To "    \
    "confirm that, set options to nibble-order=low-first,scale-layout=plain. For ComfyUI's layout, set "               \
    "nibble-order=high-first,scale-layout=swizzled."
