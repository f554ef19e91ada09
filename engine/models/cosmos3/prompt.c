/* The sentences here are model inputs, slips of grammar included. */
#include "models/cosmos3/prompt.h"

#include "runtime/error.h"

static void start_sentence(GString *text)
{
    while (text->len && text->str[text->len - 1] == '.')
        g_string_truncate(text, text->len - 1);
    if (text->len)
        g_string_append(text, ". ");
}

static char *describe_clip(const PromptStyle *style, const char *prompt, gboolean negative)
{
    GString *text = g_string_new(prompt);
    const char *is = negative ? "is not" : "is";
    if (style->clip_sentences && style->frames > 1) {
        char seconds[G_ASCII_DTOSTR_BUF_SIZE];
        start_sentence(text);
        g_string_append_printf(text, "The video %s %s seconds long and %s of %.0f FPS.", is,
                               g_ascii_formatd(seconds, sizeof seconds, "%.1f", style->frames / style->fps), is,
                               style->fps);
    }
    if (style->clip_sentences) {
        start_sentence(text);
        g_string_append_printf(text, "This %s %s of %dx%d resolution.", style->frames > 1 ? "video" : "image", is,
                               style->height, style->width);
    }
    return g_string_free(text, FALSE);
}

/* What the two chat templates give for one user turn. Edge's always has a system turn, and opens a thought. */
static char *wrap_in_chat(const PromptStyle *style, const char *text)
{
    GString *chat = g_string_new(style->is_edge ? "\n" : "");
    if (style->system_prompt && style->transfer)
        g_string_append(chat,
                        "<|im_start|>system\nYou are a helpful assistant that generates images or videos following "
                        "the user's instructions and control signals (edge maps, blur, depth, or "
                        "segmentation).<|im_end|>\n");
    else if (style->system_prompt)
        g_string_append_printf(
            chat,
            "<|im_start|>system\nYou are a helpful assistant who will generate %s from a give prompt.<|im_end|>\n",
            style->frames > 1 ? "videos" : "images");
    else if (style->is_edge)
        g_string_append(chat, "<|im_start|>system\n<|im_end|>\n");
    g_string_append_printf(chat, "<|im_start|>user\n%s<|im_end|>\n<|im_start|>assistant\n%s", text,
                           style->is_edge ? "<think>\n" : "");
    return g_string_free(chat, FALSE);
}

static gboolean check_ids(const GArray *ids, int vocabulary, gboolean negative, GError **error)
{
    if (ids->len > MAX_PROMPT_TOKENS)
        return fail(error, NVFP4_ERROR_BAD_SETTING,
                    "The %s is too long: it has %u tokens, and the limit is %d. Shorten it.",
                    negative ? "negative prompt" : "prompt", ids->len, MAX_PROMPT_TOKENS);
    for (guint i = 0; i < ids->len; i++)
        if (g_array_index(ids, gint32, i) >= vocabulary)
            return fail(error, NVFP4_ERROR_BAD_MODEL,
                        "The tokenizer gave id %d, but the transformer's vocab_size is %d. Use the model's own "
                        "tokenizer.",
                        g_array_index(ids, gint32, i), vocabulary);
    return TRUE;
}

GArray *cosmos3_tokenize(const Tokenizer *tokenizer, int vocabulary, const PromptStyle *style, const char *prompt,
                         gboolean negative, GError **error)
{
    gint32 ending[] = {tokenizer_eos(tokenizer), tokenizer_find(tokenizer, "<|vision_start|>")};
    if (ending[0] < 0 || ending[1] < 0) {
        fail(error, NVFP4_ERROR_BAD_MODEL, "The tokenizer has no %s. Use the model's own tokenizer.",
             ending[0] < 0 ? "eos_token in its tokenizer_config.json" : "<|vision_start|> token");
        return NULL;
    }
    g_autofree char *text = describe_clip(style, prompt, negative);
    g_autofree char *chat = wrap_in_chat(style, text);
    g_autoptr(GArray) ids = tokenizer_encode(tokenizer, chat, error);
    if (!ids)
        return NULL;
    g_array_append_vals(ids, ending, G_N_ELEMENTS(ending));
    return check_ids(ids, vocabulary, negative, error) ? g_steal_pointer(&ids) : NULL;
}
