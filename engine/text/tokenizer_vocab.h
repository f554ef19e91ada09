/* Reads a vocabulary and its merges, in either of their two forms. */
#pragma once

#include "checkpoint/json.h"
#include "text/bpe.h"

/* `node` is the "model" of the tokenizer.json at `path`. */
Bpe *vocab_from_model(JsonNode *node, const char *path, GError **error);
Bpe *vocab_from_files(const char *vocab_path, const char *merges_path, GError **error);
