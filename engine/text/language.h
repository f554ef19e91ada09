/* A whole language model, as a text encoder or a writer of short replies. */
#pragma once

#include "text/language_config.h"
#include "text/language_prompt.h"

typedef struct LanguageModel LanguageModel;

/* What a model is wanted for. The weights may lack whatever that does not need. */
typedef struct {
    int layers;      /* stop after so many, without the final norm; 0: run them all, and the norm */
    gboolean vision; /* prompts may hold pictures */
    gboolean head;   /* it will write text */
} LanguageUse;

/* `path` is a `transformers` folder, or one file as ComfyUI has them, whose tensors give its sizes. Only headers are
 * read, and every tensor is checked. The result serves one run at a time, so open one for each clip. */
LanguageModel *language_open(FileCache *files, const char *path, LanguageUse use, GError **error);
void language_free(LanguageModel *model);

const LanguageConfig *language_config(const LanguageModel *model);

/* A prompt, and its hidden state: dense activations of [tokens, width], which the caller takes from the arena. */
typedef struct {
    const LanguagePrompt *prompt;
    Tensor state;
} LanguagePass;

/* Called when every state holds the output of `layer`, counted from 0; for the last, after the final norm if that is in
 * use. It must leave the states and the arena as it found them. */
typedef void (*LayerTap)(Exec *exec, int layer, void *data);

/* Encodes the prompts side by side, causally, so that each layer's weights are read once and then given back. No prompt
 * is empty. `tap` may be NULL. Fails the run if a result is not finite. */
void language_encode(Exec *exec, LanguageModel *model, const LanguagePass *passes, int count, LayerTap tap, void *data);

/* Whether the next encodings give their weights back, as they do at first, or more will follow in the same phase. */
void language_set_future(LanguageModel *model, WeightsFuture future);

/* Hears each new token, and says whether to go on. */
typedef gboolean (*TokenFunc)(gint32 id, void *data);

/* Continues a prompt of text with up to `limit` tokens, each the likeliest. The model is open with its head. */
void language_reply(Exec *exec, LanguageModel *model, const GArray *prompt, int limit, TokenFunc take, void *data);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(LanguageModel, language_free)
