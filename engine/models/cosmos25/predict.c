#include "models/cosmos25/predict.h"

#include "codecs/wan/window.h"
#include "models/cosmos/footage.h"
#include "models/cosmos/windows.h"
#include "models/cosmos25/actions.h"
#include "models/cosmos25/stages.h"
#include "runtime/error.h"
#include "runtime/input.h"

enum { NVIDIA_CHUNK = 77 };
enum { MAX_INIT_PICTURES = 1 << 20 }; /* ten hours, after which an input is taken for endless */

typedef struct {
    const Nvfp4Input *init;
    Ending previous; /* of the clip before, */
    int inherited;   /* and how many of its frames this one starts from without repeating them */
    Actions actions;

    int window;  /* pictures that are made at once, */
    int chunk;   /* of which these first ones are used, */
    int overlap; /* and of those, these last ones start the next window */
    gboolean several;
} Prediction;

static void free_prediction(gpointer data)
{
    Prediction *self = data;
    actions_clear(&self->actions);
    g_bytes_unref(self->previous.pixels);
    g_free(self);
}

/* A video is continued from two latent frames. */
static int init_frames(const Cosmos25Model *model)
{
    return model->config.parts & HAS_ACTIONS ? 1 : wan_pictures(&model->vae_config, 2);
}

static void describe(const Cosmos25Model *model, Nvfp4Description *description)
{
    description->roles = 1 << NVFP4_ROLE_INIT;
    description->init_frames = init_frames(model);
    description->init_from_end = !(model->config.parts & HAS_ACTIONS);
}

static gboolean find_inputs(Prediction *self, const Cosmos25Clip *clip, GError **error)
{
    const Nvfp4Request *request = clip->request;
    self->init = request_find_input(request, NVFP4_ROLE_INIT);
    if (request->chain && !self->init)
        self->previous = chain_get_ending(request->chain);
    self->inherited = inherited_pictures(&self->previous, init_frames(clip->model));
    if (request->task == NVFP4_TASK_EDIT)
        return REFUSE("This model cannot do task=edit. It can use: auto, continue. To restyle a video, use "
                      "Cosmos-Transfer2.5.");
    if (self->init && request->frames == 1)
        return REFUSE(
            "The init input would be the only frame, since this model cannot edit images. Ask for more frames.");
    return request->task != NVFP4_TASK_CONTINUE || self->init || request->chain ||
           REFUSE("task=continue needs a video as the init input. Give one, or leave task unset.");
}

static gboolean take_actions(Prediction *self, const Cosmos25Clip *clip, const char *path, GError **error)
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
static gboolean choose_windows(Prediction *self, const Cosmos25Clip *clip, const Options *options, GError **error)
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
    if (self->overlap > init_frames(clip->model))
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
    Prediction *self = clip->own = g_new0(Prediction, 1);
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
    const Prediction *self = clip->own;
    json_object_set_int_member(settings, "window", self->window);
    if (self->several) {
        json_object_set_int_member(settings, "chunk", self->chunk);
        json_object_set_int_member(settings, "overlap", self->overlap);
    }
    if (self->inherited)
        json_object_set_boolean_member(settings, "continues", TRUE);
}

static int lead_capacity(const Cosmos25Clip *clip)
{
    const Prediction *self = clip->own;
    return self->init || clip->request->chain || self->several ? init_frames(clip->model) : 0;
}

static gsize preview_size(const Cosmos25Clip *clip)
{
    return wan_window_preview_size(&clip->model->vae_config, clip->request, ((const Prediction *)clip->own)->window);
}

static guint64 host_memory(const Cosmos25Clip *clip)
{
    return lead_memory(clip->request, lead_capacity(clip)) + preview_size(clip);
}

/* Leaves the input's last pictures in the lead, and returns how many are given. Actions take its first. */
static int pull_init(Exec *exec, const Cosmos25Clip *clip, Lead *lead)
{
    const Prediction *self = clip->own;
    Fit fit = self->actions.count ? FIT_LANCZOS : clip->config.dialect == DIALECT_NVIDIA ? FIT_COVER : FIT_STRETCH;
    int most = lead->capacity, limit = self->actions.count ? 1 : MAX_INIT_PICTURES, count = 0;
    gboolean has_room = MIN(self->chunk, (int)clip->request->frames) > most;
    if (exec->dry)
        return has_room ? most : 1;
    for (Nvfp4Picture picture; count < limit && input_pull(exec, self->init, count, &picture); count++)
        lead_set(exec, lead, count % most, &picture, fit);
    if (count == MAX_INIT_PICTURES && exec_ok(exec))
        fail(
            &exec->error, NVFP4_ERROR_BAD_SETTING,
            "This model continues the end of the init video, which has not come after %d pictures. Give a shorter one.",
            count);
    if (!exec_ok(exec))
        return 0;
    int given = count >= most && has_room ? most : 1;
    if (given == 1 && count > 1)
        request_notify(clip->request, NVFP4_NOTICE_WARNING,
                       "Continuing a video's motion takes %d of its frames, and a clip of more than that. This one "
                       "starts from the init video's last frame alone.",
                       most);
    lead_rotate(exec, lead, (count - given) % most);
    return given;
}

/* FALSE when the clip is complete or the run has failed. */
static gboolean next_window(Exec *exec, const Cosmos25Clip *clip, Window *window, Lead *lead)
{
    const Prediction *self = clip->own;
    if (!window_advance(exec, window, self->window))
        return FALSE;
    if (window->index > 0) {
        window->given = window->repeated = self->overlap;
        lead_advance(exec, lead, window->given);
        lead_truncate(exec, lead, window->given);
    } else if (self->init) {
        window->given = pull_init(exec, clip, lead);
    } else {
        window->given = window->repeated = self->inherited;
        lead_inherit(exec, lead, &self->previous, self->inherited);
    }
    window_take_frames(window, exec->request, self->chunk);
    return exec_ok(exec);
}

static void remember_prompts(Exec *exec, Cosmos25Clip *clip)
{
    const Cosmos25Config *config = &clip->config;
    Cosmos25Transformer *t = clip->transformer;
    cosmos25_transformer_begin(exec, t, clip->prompt_count, 1);
    guint64 mark = exec_mark(exec);
    Cosmos25Contexts contexts = {
        .texts = exec_activations(exec, SHAPE(clip->prompt_count, COSMOS25_TEXT_TOKENS, config->text_width))};
    cosmos25_stem_embed_texts(exec, &t->stem, cosmos25_encode_prompts(exec, clip), contexts.texts);
    if (config->image_inputs) {
        contexts.images = exec_activations(exec, SHAPE(1, config->image_tokens, config->width));
        cosmos25_stem_embed_images(exec, &t->stem, (Tensor){0}, contexts.images);
    }
    cosmos25_transformer_remember(exec, t, &contexts);
    exec_release(exec, mark);
}

/* Only a pull tells an image from a video, so both get the memory that was planned for a video. */
static Tensor encode_given(Exec *exec, Cosmos25Clip *clip, const Window *window, const Lead *lead, gint64 progress)
{
    if (!window->given)
        return (Tensor){0};
    Tensor clean = cosmos25_new_latents(exec, clip, lead->capacity, 1);
    footage_encode(exec, clip->encoder, (Footage){window, .lead = lead}, clean, &progress);
    return clean;
}

/* As NVIDIA's, each window has a seed of its own: by its number, or by that of its first action. */
static void denoise(Exec *exec, Cosmos25Clip *clip, Cosmos25Denoising denoising)
{
    const Prediction *self = clip->own;
    int index = denoising.window->index, first_action = index * (self->chunk - self->overlap);
    int given = denoising.window->given;
    exec_phase(exec, NVFP4_PHASE_DENOISE, clip->schedule.steps);
    Cosmos25Pass pass = cosmos25_pass_begin(exec, &clip->config, denoising.latents, 1,
                                            given ? wan_latent_frames(&clip->model->vae_config, given) : 0);
    if (self->actions.count) {
        Tensor actions = exec_tensor(exec, TYPE_F32, SHAPE(pass.frames - 1, clip->config.action_inputs));
        cosmos25_actions_upload(exec, &self->actions, first_action, actions);
        cosmos25_embed_actions(exec, clip->transformer, &pass, actions);
    }
    Noise noise = cosmos25_noise_start(clip, clip->request->seed + (self->actions.count ? first_action : index));
    noise_fill_latents(exec, &noise, denoising.latents);
    noise_clear(&noise);
    denoising.pass = &pass;
    cosmos25_denoise(exec, clip, &denoising);
}

static void generate(Exec *exec, Cosmos25Clip *clip)
{
    const Prediction *self = clip->own;
    Lead lead = lead_open(exec, lead_capacity(clip));
    g_autofree guint8 *preview = exec_allocate(exec, preview_size(clip));
    Tensor latents = {0};
    guint64 before_text = 0;
    for (Window window = {.index = -1}; next_window(exec, clip, &window, &lead);) {
        int layers = window.index == 0 ? cosmos25_text_layers(clip) : 0;
        exec_phase(exec, NVFP4_PHASE_ENCODE, layers + window.given);
        if (window.index == 0) {
            latents = cosmos25_new_latents(exec, clip, self->window, 1);
            before_text = exec_mark(exec);
            remember_prompts(exec, clip);
            cosmos25_fit_preview(exec, clip);
        }
        guint64 after_text = exec_mark(exec);
        Tensor clean = encode_given(exec, clip, &window, &lead, layers);
        denoise(exec, clip, (Cosmos25Denoising){&window, .latents = latents, .clean = clean, .preview = preview});
        exec_release(exec, window.last ? before_text : after_text);
        exec_phase(exec, NVFP4_PHASE_DECODE, window.frames);
        wan_window_decode(exec, clip->decoder, &window, &lead, latents);
    }
    lead_hand_on(exec, &lead);
    lead_close(&lead);
}

const Cosmos25Recipe cosmos25_predict_recipe = {describe, prepare, record, host_memory, generate, free_prediction};
