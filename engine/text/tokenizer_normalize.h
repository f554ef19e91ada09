/* A tokenizer's normalizer: one of the four Unicode normal forms, or none. */
#pragma once

#include "checkpoint/json.h"

typedef struct {
    gboolean enabled;
    gboolean composed;      /* NFC or NFKC */
    gboolean compatibility; /* NFKC or NFKD */
} Normalizer;

/* `node` is the "normalizer" of the tokenizer.json at `path`, or NULL. */
gboolean normalizer_read(Normalizer *normalizer, JsonNode *node, const char *path, GError **error);

/* The most times that normalizing can lengthen UTF-8. */
int normalizer_growth(const Normalizer *normalizer);

/* Takes linear time, and so fails on a run of thousands of combining marks, which GLib sorts in quadratic time. */
char *normalizer_apply(const Normalizer *normalizer, const char *text, gsize length, GError **error);
