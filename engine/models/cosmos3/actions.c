/* The names, numbers and sentences here are model inputs. */
#include "models/cosmos3/actions.h"

#include <math.h>

#include "runtime/error.h"

/* The name, the transformer's number for it, and the values in one action. */
#define DOMAINS(X)                                                                                                     \
    X("av", 1, 9)                                                                                                      \
    X("camera_pose", 2, 9)                                                                                             \
    X("hand_pose", 3, 57)                                                                                              \
    X("pusht", 4, 2)                                                                                                   \
    X("umi", 6, 10)                                                                                                    \
    X("bridge_orig_lerobot", 7, 10)                                                                                    \
    X("droid_lerobot", 8, 10)                                                                                          \
    X("robomind-franka", 8, 10)                                                                                        \
    X("galbot", 9, 30)                                                                                                 \
    X("robomind-franka-dual", 12, 20)                                                                                  \
    X("robomind-ur", 13, 10)                                                                                           \
    X("agibotworld", 15, 29)                                                                                           \
    X("agibot_gear_gripper", 15, 29)                                                                                   \
    X("agibot_gear_gripper_ext", 15, 29)                                                                               \
    X("fractal", 20, 10)
#define NAME(name, number, width) name,
#define SHAPE_OF(name, number, width) {(number), (width)},

const char *const action_domains[] = {DOMAINS(NAME) NULL};
static const struct {
    int number, width;
} domain_shapes[] = {DOMAINS(SHAPE_OF)};

const char *const action_views[] = {"ego_view", "third_person_view", "wrist_view", "concat_view", NULL};
static const char *const framings[] = {
    "This video is captured from a first-person perspective looking at the scene.",
    "This video is captured from a third-person perspective looking towards the agent from the front.",
    "This video is captured from a wrist-mounted camera.",
    "This video contains concatenated views from multiple camera perspectives.",
};

enum { CANVAS_SHAPES = 5, DEFAULT_TIER = 1 };

const char *const action_tiers[] = {"256", "480", "704", "720", NULL};
static const struct {
    int height, width;
} canvases[][CANVAS_SHAPES] = {
    {{256, 256}, {256, 320}, {320, 256}, {192, 320}, {320, 192}},
    {{640, 640}, {544, 736}, {736, 544}, {480, 832}, {832, 480}},
    {{960, 960}, {832, 1088}, {1088, 832}, {704, 1280}, {1280, 704}},
    {{960, 960}, {832, 1104}, {1104, 832}, {720, 1280}, {1280, 720}},
};

static gboolean read_file(Actions *actions, const char *path, const char *domain, GError **error)
{
    g_autofree char *why_width = g_strdup_printf(", as action-domain=%s has", domain);
    g_autoptr(JsonNode) list = NULL;
    return actions_open_file(path, &list, error) &&
           actions_allocate(actions, (int)node_length(list), path, "", error) &&
           actions_read_list(actions, list, path, why_width, error);
}

gboolean cosmos3_actions_read(Actions *actions, int *domain, const ActionOptions *options, const Cosmos3Config *config,
                              GError **error)
{
    if (!options->path)
        return !(options->domain || options->view || options->tier) ||
               REFUSE("In options, action-domain, action-view and action-tier need actions=FILE. Add that.");
    if (!config->action_width)
        return REFUSE("This model takes no actions, as its config has no action_gen. Use one that has.");
    if (!options->domain) {
        g_autofree char *names = g_strjoinv(", ", (char **)action_domains);
        return REFUSE("In options, actions needs action-domain. Use one of: %s.", names);
    }
    const char *name = action_domains[options->domain - 1];
    *domain = domain_shapes[options->domain - 1].number;
    actions->width = domain_shapes[options->domain - 1].width;
    if (*domain >= config->action_domains || actions->width > config->action_width)
        return REFUSE("This model has %d domains of up to %d values, and action-domain=%s is number %d with %d. Use "
                      "another domain or model.",
                      config->action_domains, config->action_width, name, *domain, actions->width);
    return read_file(actions, options->path, name, error);
}

gboolean cosmos3_actions_choose_canvas(const ActionOptions *options, const Nvfp4Request *request, int *width,
                                       int *height, GError **error)
{
    int first = options->tier ? options->tier - 1 : DEFAULT_TIER;
    int last = options->tier ? first : (int)G_N_ELEMENTS(canvases) - 1;
    for (int tier = first; tier <= last; tier++) {
        double wanted = (double)request->height / request->width, nearest = INFINITY;
        for (int i = 0; i < CANVAS_SHAPES; i++) {
            double distance = fabs((double)canvases[tier][i].height / canvases[tier][i].width - wanted);
            if (distance < nearest) {
                nearest = distance;
                *width = canvases[tier][i].width;
                *height = canvases[tier][i].height;
            }
        }
        if (request->width <= *width && request->height <= *height)
            return TRUE;
    }
    return REFUSE(
        "With actions in tier %s, a clip of this shape has up to %dx%d, and not %dx%d. Ask for a smaller one.",
        action_tiers[last], *width, *height, request->width, request->height);
}

/* The tokens depend on how Python's json.dumps() writes text and numbers. */
static void append_escaped(GString *json, const char *text)
{
    static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    g_autofree gunichar2 *units = g_utf8_to_utf16(text, -1, NULL, NULL, NULL);
    for (const gunichar2 *unit = units; *unit; unit++) {
        const char *found = *unit < 128 ? strchr(special, *unit) : NULL;
        if (found)
            g_string_append_printf(json, "\\%c", letters[found - special]);
        else if (*unit < ' ' || *unit > '~')
            g_string_append_printf(json, "\\u%04x", *unit);
        else
            g_string_append_c(json, (char)*unit);
    }
}

static void append_shortest(GString *json, double value)
{
    char format[8], digits[G_ASCII_DTOSTR_BUF_SIZE];
    int decimals = 0;
    do
        g_snprintf(format, sizeof format, "%%.%df", ++decimals);
    while (g_ascii_strtod(g_ascii_formatd(digits, sizeof digits, format, value), NULL) != value && decimals < 20);
    g_string_append(json, digits);
}

static char *as_sentence(const char *prompt)
{
    const char *start = prompt, *end = prompt + strlen(prompt);
    while (g_unichar_isspace(g_utf8_get_char(start)))
        start = g_utf8_next_char(start);
    while (end > start && g_unichar_isspace(g_utf8_get_char(g_utf8_prev_char(end))))
        end = g_utf8_prev_char(end);
    return g_strdup_printf("%.*s%s", (int)(end - start), start, end > start && !strchr(".!?", end[-1]) ? "." : "");
}

static void append_aspect(GString *json, double ratio)
{
    static const int aspects[][2] = {{1, 1}, {4, 3}, {3, 4}, {16, 9}, {9, 16}};
    const int *best = aspects[0];
    for (gsize i = 1; i < G_N_ELEMENTS(aspects); i++)
        if (fabs((double)aspects[i][0] / aspects[i][1] - ratio) < fabs((double)best[0] / best[1] - ratio))
            best = aspects[i];
    g_string_append_printf(json, "%d,%d", best[0], best[1]);
}

char *cosmos3_actions_caption(const ActionOptions *options, const PromptStyle *style, const char *prompt)
{
    double seconds = style->frames / style->fps;
    int end = (int)rint(seconds);
    g_autofree char *sentence = as_sentence(prompt);
    GString *json = g_string_new(NULL);
    g_string_append_printf(json, "{\"cinematography\": {\"framing\": \"%s\"}, ", framings[MAX(options->view - 1, 0)]);
    g_string_append_printf(json, "\"actions\": [{\"time\": \"0:00-%d:%02d\", \"description\": \"", end / 60, end % 60);
    append_escaped(json, sentence);
    g_string_append_printf(json, "\"}], \"duration\": \"%ds\", \"fps\": ", (int)seconds);
    append_shortest(json, style->fps);
    g_string_append_printf(json, ", \"resolution\": {\"H\": %d, \"W\": %d}, \"aspect_ratio\": \"", style->height,
                           style->width);
    append_aspect(json, (double)style->width / style->height);
    return g_string_free(g_string_append(json, "\"}"), FALSE);
}

void cosmos3_actions_upload(Exec *exec, const Actions *actions, int first, Tensor out)
{
    float *values = exec_write(exec, out);
    if (!values)
        return;
    memset(values, 0, tensor_count(out) * sizeof(float));
    for (int64_t i = 0; i < out.shape[0]; i++)
        memcpy(values + i * out.shape[1], actions->values + min64(first + i, actions->count - 1) * actions->width,
               actions->width * sizeof(float));
    exec_write_done(exec, out);
}
