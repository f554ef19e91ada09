/* Reads a vocabulary and its merges, in either of their two forms. */
#pragma once

#include "checkpoint/json.h"
#include "text/bpe.h"

/* Reads the "model" of a tokenizer.json. `rest` gets the file's other members, for the caller to release. */
Bpe *vocab_from_single_file(const char *path, JsonObject **rest, GError **error);
Bpe *vocab_from_files(const char *vocab_path, const char *merges_path, GError **error);
