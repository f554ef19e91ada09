/* A tokenizer's pre-tokenizer: cuts text into the words that BPE encodes one by one. */
#pragma once

#include "checkpoint/json.h"

typedef struct Splitter Splitter;
typedef void (*WordFunc)(const char *word, gsize length, gpointer user_data);

/* `node` is the "pre_tokenizer" of the tokenizer.json at `path`, or NULL. */
Splitter *splitter_read(JsonNode *node, const char *path, GError **error);

/* The pre-tokenizers that these classes of `transformers` imply. */
Splitter *splitter_new_qwen2(gboolean add_prefix_space, const char *path, GError **error);
Splitter *splitter_new_gpt2(gboolean add_prefix_space, const char *path, GError **error);

void splitter_free(Splitter *splitter);

/* Calls `emit` for each word, in order. No word is empty. */
gboolean splitter_run(const Splitter *splitter, const char *text, gsize length, WordFunc emit, gpointer user_data,
                      GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Splitter, splitter_free)
