/* Tells a network's family from its tensors' names, and knows which of its layers take 4 bits well. */
#pragma once

#include "checkpoint/checkpoint.h"

/* The expressions match whole names, after any prefix that exporters add, and without a layer's ".weight". */
typedef struct {
    const char *family;   /* "cosmos3", "cosmos2.5", "minimax-h3" or "mage-flow" */
    const char *naming;   /* "original" or "diffusers" */
    const char *marks[2]; /* tensors that only this family has, quantized or not */
    const char *quantize; /* layers */
    const char *fragile;  /* those of them to keep, or NULL */
    const char *tables;   /* matrices that are not linear layers, or NULL */
    const char *(*variant)(const Checkpoint *checkpoint);
} Policy;

/* NULL for an unknown family. Reads no weights. */
const Policy *policy_find(const Checkpoint *checkpoint);
/* Such as "nano" or "transfer-2b". NULL where headers cannot tell. */
const char *policy_variant(const Policy *policy, const Checkpoint *checkpoint);
/* Compiles one of the expressions. NULL gives one that matches nothing. */
GRegex *policy_regex(const char *expression);
