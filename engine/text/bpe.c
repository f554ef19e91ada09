#include "text/bpe.h"

#define FNV_PRIME G_GUINT64_CONSTANT(0x100000001b3)

enum { NONE = -1 };

typedef struct {
    guint32 spelling; /* an offset into the spellings; 0 in an empty slot */
    gint32 id;
} Token;

typedef struct {
    gint32 left, right, joined;
    guint32 rank; /* from 1; 0 in an empty slot */
} Merge;

/* The two hash tables are probed linearly, and are never more than half full. GLib's could not fail to allocate. */
struct Bpe {
    char *spellings;
    Token *tokens;
    Merge *merges;
    guint32 spelt_bytes, token_count, last_rank;
    guint token_bits, merge_bits; /* each table has 2^bits slots */
    gboolean ignore_merges;
    gunichar byte_spelling[256];
    gint32 byte_id[256];
};

/* A word is a linked list of these. A merge keeps the left symbol, and sets the right one's id to NONE. */
typedef struct {
    gint32 id, previous, next;
} Symbol;

/* A merge that was possible when it was queued. */
typedef struct {
    guint32 rank;
    gint32 position, joined;
} Candidate;

static guint32 first_slot(guint64 hash, guint bits)
{
    return (guint32)(hash * G_GUINT64_CONSTANT(0x9e3779b97f4a7c15) >> (64 - bits));
}

static guint32 next_slot(guint32 slot, guint bits)
{
    return (slot + 1) & ((1u << bits) - 1);
}

/* The slot of the token that the two parts spell, or the empty one where it belongs. */
static Token *token_slot(const Bpe *bpe, const char *head, const char *tail)
{
    guint64 hash = 0;
    gsize head_length = 0;
    for (; head[head_length]; head_length++)
        hash = (hash ^ (guchar)head[head_length]) * FNV_PRIME;
    for (const char *c = tail; *c; c++)
        hash = (hash ^ (guchar)*c) * FNV_PRIME;

    for (guint32 slot = first_slot(hash, bpe->token_bits);; slot = next_slot(slot, bpe->token_bits)) {
        Token *token = &bpe->tokens[slot];
        const char *spelling = bpe->spellings + token->spelling;
        if (!token->spelling ||
            (strncmp(spelling, head, head_length) == 0 && strcmp(spelling + head_length, tail) == 0))
            return token;
    }
}

static gint32 find_joined(const Bpe *bpe, const char *head, const char *tail)
{
    const Token *token = token_slot(bpe, head, tail);
    return token->spelling ? token->id : NONE;
}

static Merge *merge_slot(const Bpe *bpe, gint32 left, gint32 right)
{
    guint32 slot = first_slot((guint64)left << 32 | (guint32)right, bpe->merge_bits);
    while (bpe->merges[slot].rank && (bpe->merges[slot].left != left || bpe->merges[slot].right != right))
        slot = next_slot(slot, bpe->merge_bits);
    return &bpe->merges[slot];
}

Bpe *bpe_new(BpeCapacity capacity, gboolean ignore_merges)
{
    g_autoptr(Bpe) bpe = g_new0(Bpe, 1);
    bpe->token_bits = g_bit_storage(capacity.tokens) + 1;
    bpe->merge_bits = g_bit_storage(capacity.merges) + 1;
    bpe->spelt_bytes = 1;
    bpe->ignore_merges = ignore_merges;
    if (!(bpe->spellings = g_try_malloc0(bpe->spelt_bytes + capacity.spelt_bytes)) ||
        !(bpe->tokens = g_try_new0(Token, (gsize)1 << bpe->token_bits)) ||
        !(bpe->merges = g_try_new0(Merge, (gsize)1 << bpe->merge_bits)))
        return NULL;

    /* GPT-2's alphabet: visible Latin-1 characters stand for themselves, and the other bytes count up from U+0100. */
    gunichar substitute = 0x100;
    for (gunichar byte = 0; byte < 256; byte++) {
        gboolean visible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
        bpe->byte_spelling[byte] = visible ? byte : substitute++;
        bpe->byte_id[byte] = NONE;
    }
    return g_steal_pointer(&bpe);
}

void bpe_free(Bpe *bpe)
{
    g_free(bpe->merges);
    g_free(bpe->tokens);
    g_free(bpe->spellings);
    g_free(bpe);
}

void bpe_add_token(Bpe *bpe, const char *token, gint32 id)
{
    Token *slot = token_slot(bpe, token, "");
    if (!slot->spelling) {
        slot->spelling = bpe->spelt_bytes;
        bpe->spelt_bytes = g_stpcpy(bpe->spellings + slot->spelling, token) + 1 - bpe->spellings;
        bpe->token_count++;
    }
    slot->id = id;

    gunichar first = g_utf8_get_char_validated(token, -1);
    if (!first || !g_unichar_validate(first) || *g_utf8_next_char(token))
        return;
    for (int byte = 0; byte < 256; byte++)
        if (bpe->byte_spelling[byte] == first)
            bpe->byte_id[byte] = id;
}

gboolean bpe_add_merge(Bpe *bpe, const char *left, const char *right)
{
    Merge merge = {bpe_find(bpe, left), bpe_find(bpe, right), find_joined(bpe, left, right), ++bpe->last_rank};
    if (merge.left == NONE || merge.right == NONE || merge.joined == NONE)
        return FALSE;
    *merge_slot(bpe, merge.left, merge.right) = merge;
    return TRUE;
}

gint32 bpe_size(const Bpe *bpe)
{
    return (gint32)bpe->token_count;
}

gboolean bpe_has_every_byte(const Bpe *bpe)
{
    for (int byte = 0; byte < 256; byte++)
        if (bpe->byte_id[byte] == NONE)
            return FALSE;
    return TRUE;
}

gint32 bpe_find(const Bpe *bpe, const char *token)
{
    return find_joined(bpe, token, "");
}

static gint32 find_whole_word(const Bpe *bpe, const char *word, gsize length)
{
    g_autoptr(GString) spelling = g_string_sized_new(2 * length);
    for (gsize i = 0; i < length; i++)
        g_string_append_unichar(spelling, bpe->byte_spelling[(guchar)word[i]]);
    return bpe_find(bpe, spelling->str);
}

/* The queue is a binary heap, lowest rank first and leftmost among equals. */
static gboolean precedes(Candidate a, Candidate b)
{
    return a.rank != b.rank ? a.rank < b.rank : a.position < b.position;
}

static void queue_push(GArray *queue, Candidate candidate)
{
    guint hole = queue->len;
    Candidate *heap = (Candidate *)g_array_set_size(queue, hole + 1)->data;
    for (; hole > 0 && precedes(candidate, heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = candidate;
}

static Candidate queue_pop(GArray *queue)
{
    Candidate *heap = (Candidate *)queue->data;
    guint size = queue->len - 1, hole = 0;
    Candidate first = heap[0], last = heap[size];
    for (guint child = 1; child < size; hole = child, child = 2 * hole + 1) {
        if (child + 1 < size && precedes(heap[child + 1], heap[child]))
            child++;
        if (!precedes(heap[child], last))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = last;
    g_array_set_size(queue, size);
    return first;
}

static const Merge *merge_at(const Bpe *bpe, const Symbol *symbols, gint32 position)
{
    if (position == NONE || symbols[position].id == NONE || symbols[position].next == NONE)
        return NULL;
    const Merge *merge = merge_slot(bpe, symbols[position].id, symbols[symbols[position].next].id);
    return merge->rank ? merge : NULL;
}

static void offer_merge(const Bpe *bpe, const Symbol *symbols, gint32 position, GArray *queue)
{
    const Merge *merge = merge_at(bpe, symbols, position);
    if (merge)
        queue_push(queue, (Candidate){merge->rank, position, merge->joined});
}

static void merge_symbols(const Bpe *bpe, Symbol *symbols, gint32 count)
{
    g_autoptr(GArray) queue = g_array_sized_new(FALSE, FALSE, sizeof(Candidate), count);
    for (gint32 position = 0; position < count; position++)
        offer_merge(bpe, symbols, position, queue);

    while (queue->len) {
        Candidate best = queue_pop(queue);
        const Merge *merge = merge_at(bpe, symbols, best.position);
        if (!merge || merge->joined != best.joined)
            continue; /* one of the pair has since merged with another */

        Symbol *left = &symbols[best.position], *right = &symbols[left->next];
        left->id = best.joined;
        left->next = right->next;
        right->id = NONE;
        if (left->next != NONE)
            symbols[left->next].previous = best.position;
        offer_merge(bpe, symbols, left->previous, queue);
        offer_merge(bpe, symbols, best.position, queue);
    }
}

void bpe_encode(const Bpe *bpe, const char *word, gsize length, GArray *ids)
{
    gint32 whole = bpe->ignore_merges ? find_whole_word(bpe, word, length) : NONE;
    if (whole != NONE) {
        g_array_append_val(ids, whole);
        return;
    }

    g_autofree Symbol *symbols = g_new(Symbol, length);
    gint32 count = 0;
    for (gsize i = 0; i < length; i++) {
        symbols[count] = (Symbol){bpe->byte_id[(guchar)word[i]], count - 1, count + 1};
        count += symbols[count].id != NONE;
    }
    if (!count)
        return;
    symbols[count - 1].next = NONE;

    merge_symbols(bpe, symbols, count);
    for (gint32 position = 0; position != NONE; position = symbols[position].next)
        g_array_append_val(ids, symbols[position].id);
}

void bpe_decode(const Bpe *bpe, gint32 id, GString *text)
{
    for (const Token *token = bpe->tokens; token < bpe->tokens + ((gsize)1 << bpe->token_bits); token++) {
        if (!token->spelling || token->id != id)
            continue;
        glong length;
        g_autofree gunichar *characters = g_utf8_to_ucs4(bpe->spellings + token->spelling, -1, NULL, &length, NULL);
        for (glong i = 0; characters && i < length; i++)
            for (int byte = 0; byte < 256; byte++)
                if (bpe->byte_spelling[byte] == characters[i])
                    g_string_append_c(text, (char)byte);
        return;
    }
}
