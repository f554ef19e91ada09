/* What a user may say of NVFP4 layers whose layout the file does not settle. */
#pragma once

typedef enum { NIBBLES_UNSTATED, NIBBLES_LOW_FIRST, NIBBLES_HIGH_FIRST } NibbleOrder;
typedef enum { SCALES_UNSTATED, SCALES_PLAIN, SCALES_SWIZZLED } ScaleLayout;

typedef struct {
    int nibbles;          /* NibbleOrder */
    int scales;           /* ScaleLayout */
    const char **warning; /* unless NULL, it is set if a layout was taken on trust, or an override contradicts a file */
} LayoutOverrides;

static inline void layout_warn(const LayoutOverrides *overrides, const char *text)
{
    if (overrides->warning)
        *overrides->warning = text;
}
