#include "models/cosmos25/predict.h"

#include "models/cosmos/windows.h"
#include "runtime/error.h"

enum { NVIDIA_CHUNK = 77 };

static void free_prediction(gpointer data)
{
    Cosmos25Prediction *self = data;
    actions_clear(&self->actions);
    g_bytes_unref(self->previous.pixels);
    g_free(self);
}

static void describe(const Cosmos25Model *model, Nvfp4Description *description)
{
    description->roles = 1 << NVFP4_ROLE_INIT;
    description->init_frames = cosmos25_init_frames(model);
    description->init_from_end = !(model->config.parts & HAS_ACTIONS);
}

static gboolean find_inputs(Cosmos25Prediction *self, const Cosmos25Clip *clip, GError **error)
{
    const Nvfp4Request *request = clip->request;
    self->init = request_find_input(request, NVFP4_ROLE_INIT);
    if (request->chain && !self->init)
        self->previous = chain_get_ending(request->chain);
    self->inherited = inherited_pictures(&self->previous, cosmos25_init_frames(clip->model));
    if (request->task == NVFP4_TASK_EDIT)
        return REFUSE("This model cannot do task=edit. It can use: auto, continue. To restyle a video, use "
                      "Cosmos-Transfer2.5.");
    if (self->init && request->frames == 1)
        return REFUSE(
            "The init input would be the only frame, since this model cannot edit images. Ask for more frames.");
    return request->task != NVFP4_TASK_CONTINUE || self->init || request->chain ||
           REFUSE("task=continue needs a video as the init input. Give one, or leave task unset.");
}

static gboolean take_actions(Cosmos25Prediction *self, const Cosmos25Clip *clip, const char *path, GError **error)
{
    Nvfp4Request *request = clip->request;
    int per_latent = clip->model->vae_config.time_factor;
    if (!(clip->config.parts & HAS_ACTIONS))
        return !path || REFUSE("This model takes no actions. Use the robot/action-cond release, or leave them out.");
    if (clip->config.action_inputs % per_latent)
        return fail(error, NVFP4_ERROR_BAD_MODEL,
                    "%s takes %d action values, which do not divide among the %d frames of a latent. Use the "
                    "robot/action-cond release.",
                    clip->model->path, clip->config.action_inputs, per_latent);
    if (!path)
        return REFUSE("This model follows a robot's actions. Give them with options=actions=FILE.");
    if ((!self->init && !self->inherited) || (self->init && request->task == NVFP4_TASK_CONTINUE))
        return REFUSE("Actions start from one picture. Give it as the init input, and leave task unset.");
    if (!cosmos25_actions_read(&self->actions, path, clip->config.action_inputs / per_latent, error))
        return FALSE;
    actions_settle_frames(&self->actions, request, "actions of zeros follow them");
    return TRUE;
}

typedef struct {
    double window, chunk; /* 0 unless they are given */
    int overlap;          /* in latent frames */
    char *actions;
} Options;

/* NVIDIA's code always makes the window that the model was trained on, and diffusers the frames that are asked for. */
static gboolean choose_windows(Cosmos25Prediction *self, const Cosmos25Clip *clip, const Options *options,
                               GError **error)
{
    const WanConfig *vae = &clip->model->vae_config;
    if (options->window != (int)options->window || options->chunk != (int)options->chunk)
        return REFUSE("In options, window or chunk is not a whole number. Give a count of frames.");
    int span = (int)clip->request->frames + self->inherited;
    gboolean at_once = clip->config.dialect == DIALECT_DIFFUSERS && !options->chunk &&
                       span <= (options->window ? options->window : wan_pictures(vae, clip->config.max_frames));
    self->window = wan_whole_pictures(vae, at_once           ? span
                                           : options->window ? (int)options->window
                                                             : clip->variant->frames);
    gboolean cut = !options->window && span > self->window;
    self->chunk = options->chunk ? (int)options->chunk : cut ? MIN(NVIDIA_CHUNK, self->window) : self->window;
    self->overlap = wan_pictures(vae, options->overlap);
    self->several = span > self->chunk;
    if (self->chunk > self->window)
        return REFUSE("In options, chunk is more than the window of %d frames. Use a smaller one.", self->window);
    if (self->overlap > cosmos25_init_frames(clip->model))
        return REFUSE("Actions start from one picture, so they cannot have overlap=%d. Leave that unset.",
                      self->overlap);
    int given = MAX(self->several ? self->overlap : 0, self->inherited);
    return self->chunk > given ||
           REFUSE("With %d frames at once, of which %d are given, none would be new. Ask for more frames, or set a "
                  "larger window or chunk in options.",
                  self->chunk, given);
}

static gboolean prepare(Cosmos25Clip *clip, GError **error)
{
    static const char *const overlaps[] = {"1", "5", NULL};
    Cosmos25Prediction *self = clip->own = g_new0(Cosmos25Prediction, 1);
    Options options = {.overlap = 1};
    const Option known[] = {
        {"window", .number = &options.window, MIN_WINDOW, MAX_WINDOW},
        {"chunk", .number = &options.chunk, MIN_WINDOW, MAX_WINDOW},
        {"overlap", .choice = &options.overlap, overlaps},
        {"actions", .text = &options.actions},
        {0},
    };
    gboolean ready = find_inputs(self, clip, error) && cosmos25_clip_settle(clip, known, error) &&
                     take_actions(self, clip, options.actions, error) && choose_windows(self, clip, &options, error) &&
                     cosmos25_clip_set_window(clip, self->window, 1, error) && cosmos25_clip_bind(clip, NULL, error);
    g_free(options.actions);
    return ready;
}

static void record(const Cosmos25Clip *clip, JsonObject *settings)
{
    const Cosmos25Prediction *self = clip->own;
    json_object_set_int_member(settings, "window", self->window);
    if (self->several) {
        json_object_set_int_member(settings, "chunk", self->chunk);
        json_object_set_int_member(settings, "overlap", self->overlap);
    }
    if (self->inherited)
        json_object_set_boolean_member(settings, "continues", TRUE);
}

const Cosmos25Recipe cosmos25_predict_recipe = {
    describe, prepare, record, cosmos25_predict_host_memory, cosmos25_predict_generate, free_prediction};
