/* Finds added tokens, such as <|im_end|>, in text. */
#pragma once

#include <glib.h>

typedef struct {
    gint32 id;
    gboolean single_word;    /* matches only with no word character on either side */
    gboolean lstrip, rstrip; /* takes the white space on that side with it */
    gboolean normalized;     /* is looked for after the normalizer, not before */
} AddedToken;

typedef struct TokenMatcher TokenMatcher;

/* A search through one string. Start it with only `text` set. */
typedef struct {
    const char *text;
    gint32 id;        /* of the token found */
    gsize start, end; /* what it replaces, stripped space included */
    gsize cursor;
} TokenSearch;

TokenMatcher *token_matcher_new(void);
void token_matcher_free(TokenMatcher *matcher);

/* `content` is not empty, and `token` outlives the matcher. */
void token_matcher_add(TokenMatcher *matcher, const char *content, const AddedToken *token);

/* Finds the next token, the longest of the leftmost. At the end it returns FALSE, with `start` at the text's end. */
gboolean token_matcher_next(const TokenMatcher *matcher, TokenSearch *search);
