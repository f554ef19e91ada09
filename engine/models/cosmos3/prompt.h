/* Wraps a prompt as diffusers' Cosmos3 pipeline does. */
#pragma once

#include "text/tokenizer.h"

enum { MAX_PROMPT_TOKENS = 16384 };

typedef struct {
    int width, height, frames;
    double fps;
    gboolean is_edge;
    gboolean system_prompt;
    gboolean clip_sentences; /* those that state the length, rate and size */
    gboolean transfer;       /* which has a system prompt of its own */
} PromptStyle;

/* Returns gint32 ids, all below `vocabulary`. */
GArray *cosmos3_tokenize(const Tokenizer *tokenizer, int vocabulary, const PromptStyle *style, const char *prompt,
                         gboolean negative, GError **error);
