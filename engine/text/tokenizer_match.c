#include "text/tokenizer_match.h"

/* Links are indices. The root is node 0, and so 0 also means that there is no link. */
typedef struct {
    const AddedToken *token; /* that ends here, or NULL */
    guint child, sibling;
    char byte;
} TrieNode;

/* A trie, since some tokenizers reserve a thousand tokens with one prefix. */
struct TokenMatcher {
    GArray *nodes;
};

TokenMatcher *token_matcher_new(void)
{
    TokenMatcher *matcher = g_new(TokenMatcher, 1);
    matcher->nodes = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(TrieNode)), 1);
    return matcher;
}

void token_matcher_free(TokenMatcher *matcher)
{
    g_array_unref(matcher->nodes);
    g_free(matcher);
}

static TrieNode *node_at(const TokenMatcher *matcher, guint index)
{
    return &g_array_index(matcher->nodes, TrieNode, index);
}

static guint find_child(const TokenMatcher *matcher, guint parent, char byte)
{
    guint child = node_at(matcher, parent)->child;
    while (child && node_at(matcher, child)->byte != byte)
        child = node_at(matcher, child)->sibling;
    return child;
}

void token_matcher_add(TokenMatcher *matcher, const char *content, const AddedToken *token)
{
    guint parent = 0;
    for (const char *c = content; *c; c++) {
        guint child = find_child(matcher, parent, *c);
        if (!child) {
            TrieNode node = {.sibling = node_at(matcher, parent)->child, .byte = *c};
            child = node_at(matcher, parent)->child = matcher->nodes->len;
            g_array_append_val(matcher->nodes, node);
        }
        parent = child;
    }
    node_at(matcher, parent)->token = token;
}

static const AddedToken *find_longest(const TokenMatcher *matcher, const char *start, const char **end)
{
    const AddedToken *longest = NULL;
    guint node = 0;
    for (const char *c = start; (node = find_child(matcher, node, *c)); c++) {
        if (node_at(matcher, node)->token) {
            longest = node_at(matcher, node)->token;
            *end = c + 1;
        }
    }
    return longest;
}

/* Unicode's White_Space, of which g_unichar_isspace() lacks two. */
static gboolean is_space(const char *c)
{
    gunichar character = g_utf8_get_char(c);
    return g_unichar_isspace(character) || character == '\v' || character == 0x85;
}

/* Unicode's \w, which includes the two joiners. */
static gboolean is_word(const char *c)
{
    gunichar character = g_utf8_get_char(c);
    GUnicodeType type = g_unichar_type(character);
    return g_unichar_isalpha(character) || g_unichar_ismark(character) || type == G_UNICODE_DECIMAL_NUMBER ||
           type == G_UNICODE_LETTER_NUMBER || type == G_UNICODE_CONNECT_PUNCTUATION || character == 0x200c ||
           character == 0x200d;
}

gboolean token_matcher_next(const TokenMatcher *matcher, TokenSearch *search)
{
    const char *text = search->text;
    while (text[search->cursor]) {
        const char *start = text + search->cursor, *end = start + 1;
        const AddedToken *token = find_longest(matcher, start, &end);
        search->cursor = end - text;
        if (!token || (token->single_word && (is_word(end) || (start > text && is_word(g_utf8_prev_char(start))))))
            continue;

        const char *previous_end = text + search->end;
        while (token->lstrip && start > previous_end && is_space(g_utf8_prev_char(start)))
            start = g_utf8_prev_char(start);
        while (token->rstrip && is_space(end))
            end = g_utf8_next_char(end);
        search->id = token->id;
        search->start = MAX(start, previous_end) - text;
        search->end = end - text;
        return TRUE;
    }
    search->start = search->cursor;
    return FALSE;
}
