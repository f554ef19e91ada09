#include "text/language_prompt.h"

#include "runtime/error.h"
#include "runtime/headroom.h"

LanguagePrompt *language_prompt_new(const Tokenizer *tokenizer)
{
    LanguagePrompt *prompt = g_new0(LanguagePrompt, 1);
    prompt->tokenizer = tokenizer;
    prompt->ids = g_array_new(FALSE, FALSE, sizeof(gint32));
    prompt->pictures = g_array_new(FALSE, FALSE, sizeof(PromptPicture));
    return prompt;
}

void language_prompt_free(LanguagePrompt *prompt)
{
    g_array_unref(prompt->ids);
    g_array_unref(prompt->pictures);
    g_free(prompt);
}

static gboolean check_headroom(const LanguagePrompt *prompt, guint64 more_ids, GError **error)
{
    return headroom_check(2 * (prompt->ids->len + more_ids) * sizeof(gint32), "the prompt", error);
}

gboolean language_prompt_add_text(LanguagePrompt *prompt, const char *text, GError **error)
{
    g_autoptr(GArray) ids = tokenizer_encode(prompt->tokenizer, text, error);
    if (!ids || !check_headroom(prompt, ids->len, error))
        return FALSE;
    g_array_append_vals(prompt->ids, ids->data, ids->len);
    return TRUE;
}

static gboolean add_token(LanguagePrompt *prompt, const char *token, guint count, GError **error)
{
    gint32 id = tokenizer_find(prompt->tokenizer, token);
    if (id < 0)
        return fail(error, NVFP4_ERROR_BAD_MODEL, "The tokenizer has no token %s. Use the model's own tokenizer.",
                    token);
    if (!check_headroom(prompt, count, error))
        return FALSE;
    for (guint i = 0; i < count; i++)
        g_array_append_val(prompt->ids, id);
    return TRUE;
}

gboolean language_prompt_add_picture(LanguagePrompt *prompt, const VisionConfig *config, PromptPicture picture,
                                     GError **error)
{
    int unit = config->patch * VISION_MERGE;
    picture.columns = picture.width / unit;
    picture.tokens = picture.height / unit * picture.columns;
    picture.first_token = prompt->ids->len + 1;
    g_array_append_val(prompt->pictures, picture);
    return add_token(prompt, "<|vision_start|>", 1, error) &&
           add_token(prompt, picture.video ? "<|video_pad|>" : "<|image_pad|>", picture.tokens, error) &&
           add_token(prompt, "<|vision_end|>", 1, error);
}

/* A picture's tokens lie on a grid at one time, and the text after it goes on from its longer side. */
void language_prompt_locate(const void *data, int64_t row, float position[AXIS_COUNT])
{
    const LanguagePrompt *prompt = data;
    int64_t time = row, down = 0, across = 0;
    for (guint i = 0; i < prompt->pictures->len && !prompt->plain_positions; i++) {
        const PromptPicture *picture = &g_array_index(prompt->pictures, PromptPicture, i);
        int64_t within = row - picture->first_token, tokens = picture->tokens;
        if (within >= tokens) {
            time -= tokens - MAX(picture->columns, tokens / picture->columns);
        } else if (within >= 0) {
            time -= within;
            down = within / picture->columns;
            across = within % picture->columns;
        }
    }
    position[AXIS_TIME] = (float)time;
    position[AXIS_ROW] = (float)(time + down);
    position[AXIS_COLUMN] = (float)(time + across);
}
