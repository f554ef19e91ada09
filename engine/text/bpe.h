/* Byte-pair encoding of one word. Tokens are spelt as in the files, where a printable character stands for each byte.
 */
#pragma once

#include <glib.h>

typedef struct Bpe Bpe;

/* The most that will be added. */
typedef struct {
    guint tokens, merges;
    gsize spelt_bytes; /* of all the tokens, with a terminator for each */
} BpeCapacity;

/* With `ignore_merges`, a word that is itself a token is taken whole. Returns NULL if there is no memory. */
Bpe *bpe_new(BpeCapacity capacity, gboolean ignore_merges);
void bpe_free(Bpe *bpe);

/* Add every token first, then the merges by falling priority. A merge fails unless both halves and their join are
 * tokens. */
void bpe_add_token(Bpe *bpe, const char *token, gint32 id);
gboolean bpe_add_merge(Bpe *bpe, const char *left, const char *right);

gint32 bpe_size(const Bpe *bpe);
gboolean bpe_has_every_byte(const Bpe *bpe);

/* Returns -1 if there is no such token. */
gint32 bpe_find(const Bpe *bpe, const char *token);

/* The most memory that bpe_encode() takes for each byte of a word. */
enum { BPE_BYTES_A_BYTE = 80 };

/* Appends the word's ids (gint32), in O(n log n). As in `tokenizers`, a byte that has no token is left out. */
void bpe_encode(const Bpe *bpe, const char *word, gsize length, GArray *ids);
/* Appends the bytes of a token, if there is one with that id. */
void bpe_decode(const Bpe *bpe, gint32 id, GString *text);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Bpe, bpe_free)
