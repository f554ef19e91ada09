/* Quantizes weights to 4 bits, with every rounding of the tool that each recipe is named for. The results are the same
 * for every instruction set. */
#pragma once

#include "cpu/routines.h"

typedef enum {
    RECIPE_COMFY_NVFP4,    /* high nibble first; E4M3 scales in tiles of 128 x 4; columns padded to whole blocks */
    RECIPE_MODELOPT_NVFP4, /* low nibble first; E4M3 scales in rows; columns are whole blocks */
    RECIPE_COMFY_CONVROT,  /* rotated INT4, low nibble first; an F32 scale for each row; columns are whole groups */
} Recipe;

enum { QUANTIZE_GROUP = 256 };

/* Some rows of a layer. */
typedef struct {
    Recipe recipe;
    const void *values;
    Encoding encoding; /* F32, BF16 or F16 */
    int64_t first_row, rows, columns;
    float global_scale;
    uint8_t *codes; /* of these rows */
    void *scales;   /* of the whole layer; its padding is left alone */
    float *scratch; /* [2 * columns] */
} Band;

/* Sums of squares: of the values, and of what quantizing changed. */
typedef struct {
    double signal, noise;
} Loss;

/* The largest magnitude, which is not finite if some value is not. */
float quantize_largest(Isa isa, const void *values, Encoding encoding, int64_t count);
/* NVFP4's, from the layer's largest magnitude. */
float quantize_global_scale(Recipe recipe, Encoding encoding, float largest);
/* NVFP4 needs finite values. ConvRot fails if the rotated values are not finite in the band's encoding. */
bool quantize_band(Isa isa, const Band *band, Loss *loss);
