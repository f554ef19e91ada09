/* Cosmos3 folders with the published models' tensors, in NVFP4 with AWQ, as sparse files of zeros. */
#pragma once

#include "support.h"

typedef struct {
    const char *name;
    int width, layers, mlp_width, heads;
} RealSize;

extern const RealSize real_nano, real_super;

/* Returns the folder, which goes when the test ends. Also asks for 1280 x 720 x 189, with prompts of 4,000 tokens. */
char *write_real_size(Nvfp4Request *request, const RealSize *size);
