#include "models/h3/prompt.h"

#include "runtime/error.h"
#include "runtime/fit.h"

enum { MAX_TEXT_TOKENS = 32768 }; /* a long prompt has some 2,000 */

typedef struct {
    H3Condition *condition;
    int pictures[VISION_FRAMES];
} Glance;

typedef struct {
    H3Prompt *prompt;
    const H3Model *model;
    const VisionConfig *vision;
    int images, videos, sounds;
} Writer;

static gboolean add_label(Writer *writer, const char *kind, int *count, GError **error)
{
    g_autofree char *label = g_strdup_printf("<%s %d>: ", kind, ++*count);
    return language_prompt_add_text(writer->prompt->tokens, label, error);
}

static gboolean add_glance(Writer *writer, Glance glance, PromptPicture picture, GError **error)
{
    g_array_append_val(writer->prompt->glances, glance);
    return language_prompt_add_picture(writer->prompt->tokens, writer->vision, picture, error);
}

static gboolean add_image(Writer *writer, H3Condition *image, GError **error)
{
    PromptPicture picture = {image->width, .height = image->height};
    return add_label(writer, "Picture", &writer->images, error) &&
           vision_fit_size(writer->vision, writer->model->image_area, 0, &picture.width, &picture.height, error) &&
           add_glance(writer, (Glance){.condition = image}, picture, error);
}

/* A video's pictures come in pairs, each after the time between its two. */
static gboolean add_video(Writer *writer, H3Condition *video, GError **error)
{
    PromptPicture pair = {video->width, video->height, .video = TRUE};
    int seen = (int)divide_up(video->pictures, H3_GLANCE);
    if (!add_label(writer, "Video", &writer->videos, error) ||
        !vision_fit_size(writer->vision, writer->model->video_area, seen, &pair.width, &pair.height, error))
        return FALSE;
    for (int i = 0; i < seen; i += VISION_FRAMES) {
        int first = i * H3_GLANCE, second = MIN(i + 1, seen - 1) * H3_GLANCE;
        char seconds[G_ASCII_DTOSTR_BUF_SIZE];
        g_ascii_formatd(seconds, sizeof seconds, "%.1f", (first + second) / 2.0 / H3_FPS);
        g_autofree char *label = g_strdup_printf("<%s seconds>", seconds);
        if (!language_prompt_add_text(writer->prompt->tokens, label, error) ||
            !add_glance(writer, (Glance){video, {first, second}}, pair, error))
            return FALSE;
    }
    return TRUE;
}

static gboolean add_condition(Writer *writer, H3Condition *condition, GError **error)
{
    return (!condition->sound || add_label(writer, "Audio", &writer->sounds, error)) &&
           (condition->pictures != 1 || add_image(writer, condition, error)) &&
           (condition->pictures <= 1 || add_video(writer, condition, error));
}

gboolean h3_prompt_write(H3Prompt *prompt, const H3Model *model, const LanguageConfig *language,
                         H3Conditions *conditions, const char *text, GError **error)
{
    *prompt = (H3Prompt){language_prompt_new(model->tokenizer), g_array_new(FALSE, FALSE, sizeof(Glance))};
    Writer writer = {prompt, model, .vision = &language->vision};
    for (int i = 0; i < conditions->count; i++)
        if (!add_condition(&writer, &conditions->items[i], error))
            return FALSE;
    const GArray *ids = prompt->tokens->ids;
    guint before = ids->len;
    if (!language_prompt_add_text(prompt->tokens, text, error))
        return FALSE;
    if (ids->len - before > MAX_TEXT_TOKENS)
        return fail(error, NVFP4_ERROR_BAD_SETTING, "The prompt has %u tokens, and the limit is %d. Shorten it.",
                    ids->len - before, MAX_TEXT_TOKENS);
    for (guint i = 0; i < ids->len; i++)
        if (g_array_index(ids, gint32, i) >= language->vocabulary)
            return fail(error, NVFP4_ERROR_BAD_MODEL,
                        "The tokenizer in %s gives token %d, but the text encoder has only %d. Use H3's own tokenizer.",
                        model->paths.tokenizer, g_array_index(ids, gint32, i), language->vocabulary);
    return ids->len || fail(error, NVFP4_ERROR_BAD_SETTING, "MiniMax H3 needs a prompt. Set prompt or prompt-file.");
}

void h3_prompt_clear(H3Prompt *prompt)
{
    g_clear_pointer(&prompt->tokens, language_prompt_free);
    g_clear_pointer(&prompt->glances, g_array_unref);
}

static PromptPicture *picture_at(const H3Prompt *prompt, guint index)
{
    return &g_array_index(prompt->tokens->pictures, PromptPicture, index);
}

static gsize frame_size(const PromptPicture *picture)
{
    return 3 * (gsize)picture->width * picture->height;
}

guint64 h3_prompt_memory(const H3Prompt *prompt)
{
    guint64 size = 0;
    for (guint i = 0; i < prompt->glances->len; i++)
        size += frame_size(picture_at(prompt, i)) * (picture_at(prompt, i)->video ? VISION_FRAMES : 1);
    return size;
}

guint8 *h3_prompt_paint(Exec *exec, H3Prompt *prompt)
{
    guint8 *block = exec_allocate(exec, h3_prompt_memory(prompt)), *next = block;
    for (guint i = 0; block && i < prompt->glances->len; i++) {
        const Glance *glance = &g_array_index(prompt->glances, Glance, i);
        PromptPicture *picture = picture_at(prompt, i);
        Nvfp4Picture source = {0, glance->condition->width, glance->condition->height,
                               .stride = 3 * (gsize)glance->condition->width};
        picture->frames[0] = next;
        for (int frame = 0; frame < (picture->video ? VISION_FRAMES : 1); frame++, next += frame_size(picture)) {
            source.pixels = h3_condition_pixels(exec, glance->pictures[frame], glance->condition);
            if (source.pixels)
                fit_picture(exec, &source, FIT_TORCH_BICUBIC, next, picture->width, picture->height);
            picture->frames[1] = next;
        }
    }
    return block;
}

static void fill(gint32 *classes, int64_t first, int64_t count, H3RowClass kind)
{
    for (int64_t row = first; row < first + count; row++)
        classes[row] = (gint32)kind;
}

Tensor h3_prompt_classes(Exec *exec, const H3Prompt *prompt, const H3Layout *layout)
{
    Tensor tensor = exec_tensor(exec, TYPE_I32, SHAPE(layout->rows));
    gint32 *classes = exec_write(exec, tensor);
    if (!classes)
        return tensor;
    fill(classes, 0, layout->text_rows, H3_ROW_TEXT);
    for (guint i = 0; i < prompt->tokens->pictures->len; i++) { /* with their start and end tokens */
        const PromptPicture *picture = picture_at(prompt, i);
        fill(classes, picture->first_token - 1, picture->tokens + 2, H3_ROW_VIDEO);
    }
    for (const H3Part *part = layout->parts; part < layout->parts + layout->part_count; part++)
        fill(classes, part->first, part->rows, part->kind);
    exec_write_done(exec, tensor);
    return tensor;
}
