/* Stands between the engine and its CPU back end, to count the work of denoising and to emulate FP4 tensor cores.
 * A program that uses it is linked with --wrap=cpu_open. */
#pragma once

#include <nvfp4/nvfp4.h>

enum { SPY_STEPS = 64 };

typedef struct {
    int attentions, quantized_attentions, sparse_attentions;
    int fp4_linears, fp4_offers; /* that run in FP4, and that would with weights made for it */
    double scores;               /* pairs of a query and a key that it sees */
} Work;

typedef struct {
    gboolean has_fp4;  /* These three are to set, before a job is made. */
    gint64 chunk_rows; /* 0: the device's own */
    int token_scale;   /* as in fine_blocks.h; 0: the device's own sparse attention */

    Work steps[SPY_STEPS], total;
    double denoising_seconds; /* of the processor */
} Spy;

extern Spy spy;

/* Clears the counts, and takes the request's progress function. */
void spy_on(Nvfp4Request *request);
