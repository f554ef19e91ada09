#include "gstnvfp4text.h"

#define MAX_PROMPT_BYTES (1 << 20)
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

struct GstNvfp4Text {
    GstNvfp4Input *input;
    guint flushes;
    GQueue cues;
    GString *line; /* so far */
    guint line_number;
    gboolean after_return; /* the last byte was a CR, so an LF ends no line */
};

void gst_nvfp4_cue_free(GstNvfp4Cue *cue)
{
    g_free(cue->prompt);
    g_free(cue);
}

GstNvfp4Text *gst_nvfp4_text_new(GstNvfp4Input *input)
{
    GstNvfp4Text *self = g_new0(GstNvfp4Text, 1);

    self->input = input;
    self->line = g_string_new(NULL);
    return self;
}

void gst_nvfp4_text_free(GstNvfp4Text *self)
{
    g_queue_clear_full(&self->cues, (GDestroyNotify)gst_nvfp4_cue_free);
    g_string_free(self->line, TRUE);
    g_free(self);
}

static const char *fault_of_prompt(const GString *text)
{
    if (text->len > MAX_PROMPT_BYTES)
        return "is longer than the 1 MiB that a prompt may have";
    if (!g_utf8_validate_len(text->str, text->len, NULL))
        return "is not UTF-8. If the text is in UTF-16 or another encoding, save it as UTF-8";
    return NULL;
}

/* These would otherwise make a clip of each fragment. */
static const char *fault_of_line(const char *line)
{
    if (g_regex_match_simple("^[[{]\\s*($|[\"[{])", line, 0, 0) && !strchr("]}", line[strlen(line) - 1]))
        return "opens a JSON value that goes on over several lines, but each line is a clip. Put each caption on one "
               "line, or give a single one to prompt-file";
    if (g_str_has_prefix(line, "```"))
        return "is a Markdown fence. Remove it";
    if (g_regex_match_simple("^[\\d:]+[,.]\\d+ --> \\d", line, 0, 0))
        return "is the timing of a subtitle. To use subtitles as a shot list, put subparse before the pad";
    return NULL;
}

/* `timed` is the buffer that held all of the text, or NULL if the text is a line. Keeps the first error. */
static void add_cue(GstNvfp4Text *self, const GString *text, const GstBuffer *timed, GError **error)
{
    const char *fault = fault_of_prompt(text);
    g_autofree char *prompt = NULL;

    self->line_number++;
    if (!fault) {
        gsize mark = g_str_has_prefix(text->str, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
        prompt = g_strstrip(g_strdup(text->str + mark));
        fault = timed ? NULL : fault_of_line(prompt);
    }

    if (fault && !*error) {
        g_set_error(error, GST_STREAM_ERROR, GST_STREAM_ERROR_FORMAT, "%s %u on the text pad %s.",
                    timed ? "Prompt" : "Line", self->line_number, fault);
    } else if (!fault && *prompt) {
        GstNvfp4Cue *cue = g_new(GstNvfp4Cue, 1);
        cue->prompt = g_steal_pointer(&prompt);
        cue->start = timed ? GST_BUFFER_PTS(timed) : GST_CLOCK_TIME_NONE;
        cue->duration = timed ? GST_BUFFER_DURATION(timed) : GST_CLOCK_TIME_NONE;
        g_queue_push_tail(&self->cues, cue);
    }
}

static void end_line(GstNvfp4Text *self, GError **error)
{
    add_cue(self, self->line, NULL, error);
    g_string_truncate(self->line, 0);
}

static void read_lines(GstNvfp4Text *self, const char *bytes, gsize size, GError **error)
{
    for (gsize i = 0; i < size; i++) {
        if (bytes[i] == '\r' || (bytes[i] == '\n' && !self->after_return))
            end_line(self, error);
        else if (bytes[i] != '\n')
            g_string_append_c(self->line, bytes[i]);
        self->after_return = bytes[i] == '\r';
        if (self->line->len > MAX_PROMPT_BYTES)
            end_line(self, error);
    }
}

static void read_whole(GstNvfp4Text *self, const GstBuffer *buffer, const char *bytes, gsize size, GError **error)
{
    g_autoptr(GString) text = g_string_new_len(bytes, (gssize)MIN(size, MAX_PROMPT_BYTES + 1));

    g_string_replace(text, "\r\n", "\n", 0);
    add_cue(self, text, buffer, error);
}

static void forget_if_flushed(GstNvfp4Text *self, guint flushes)
{
    if (flushes == self->flushes)
        return;
    self->flushes = flushes;
    g_queue_clear_full(&self->cues, (GDestroyNotify)gst_nvfp4_cue_free);
    g_string_truncate(self->line, 0);
}

static void read_sample(GstNvfp4Text *self, const GstNvfp4Sample *sample, GError **error)
{
    GstMapInfo map;

    forget_if_flushed(self, sample->flushes);
    if (!gst_buffer_map(sample->buffer, &map, GST_MAP_READ)) {
        g_set_error_literal(error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_READ,
                            "A buffer on the text pad cannot be mapped for reading.");
        return;
    }

    /* filesrc and fdsrc cut their buffers anywhere, and give them offsets. They stamp the first one too, if the
     * pipeline is playing. Any other stamped buffer is an application's, and may count a C string's terminator. */
    const char *bytes = (const char *)map.data;
    gboolean whole = sample->segment.format == GST_FORMAT_TIME || GST_BUFFER_DURATION_IS_VALID(sample->buffer);
    gboolean complete =
        whole || (GST_BUFFER_PTS_IS_VALID(sample->buffer) && !GST_BUFFER_OFFSET_IS_VALID(sample->buffer));
    gsize size = map.size - (complete && map.size > 0 && bytes[map.size - 1] == '\0');

    if (whole)
        read_whole(self, sample->buffer, bytes, size, error);
    else
        read_lines(self, bytes, size, error);
    if (complete && self->line->len > 0)
        end_line(self, error);
    gst_buffer_unmap(sample->buffer, &map);
}

/* Reads what has arrived, up to the first prompt or, for `newest`, the last. Returns FALSE at the end of the text. */
static gboolean read_arrived(GstNvfp4Text *self, gboolean newest, GError **error)
{
    GstNvfp4InputState state = gst_nvfp4_input_get_state(self->input);

    forget_if_flushed(self, state.flushes);
    for (; state.queued > 0 && !*error && (newest || g_queue_is_empty(&self->cues)); state.queued--) {
        g_autoptr(GstNvfp4Sample) sample = gst_nvfp4_input_pop(self->input);
        if (sample)
            read_sample(self, sample, error);
    }
    while (newest && self->cues.length > 1)
        gst_nvfp4_cue_free(g_queue_pop_head(&self->cues));

    gboolean ended = state.ended && state.queued == 0;
    if (ended && self->line->len > 0)
        end_line(self, error);
    return !ended;
}

static GstNvfp4Cue *next_cue(GstNvfp4Text *self, GError *problem, GError **error)
{
    if (!problem)
        return g_queue_pop_head(&self->cues);
    g_propagate_error(error, problem);
    return NULL;
}

GstNvfp4Cue *gst_nvfp4_text_pull(GstNvfp4Text *self, GCancellable *cancellable, GError **error)
{
    GError *problem = NULL;

    while (read_arrived(self, FALSE, &problem) && !problem && g_queue_is_empty(&self->cues) &&
           gst_nvfp4_input_wait(self->input, 1, cancellable, &problem))
        ;
    return next_cue(self, problem, error);
}

GstNvfp4Cue *gst_nvfp4_text_poll(GstNvfp4Text *self, GError **error)
{
    GError *problem = NULL;

    read_arrived(self, gst_nvfp4_input_get_state(self->input).live, &problem);
    return next_cue(self, problem, error);
}
