/* Makes a scene, window by window. */
#include "codecs/wan/window.h"
#include "models/cosmos/footage.h"
#include "models/cosmos25/scene.h"
#include "models/cosmos25/stages.h"
#include "runtime/input.h"
#include "runtime/output.h"

static int lead_capacity(const Cosmos25Clip *clip)
{
    const Cosmos25Scene *scene = clip->own;
    return MAX(scene->start_pictures, scene->several || clip->request->chain ? scene->overlap : 0);
}

static gsize preview_size(const Cosmos25Clip *clip)
{
    return wan_window_preview_size(&clip->model->vae_config, clip->request, ((const Cosmos25Scene *)clip->own)->window);
}

guint64 cosmos25_scene_host_memory(const Cosmos25Clip *clip)
{
    const Cosmos25Scene *scene = clip->own;
    const Nvfp4Request *request = clip->request;
    return scene->view_count * lead_memory(request, lead_capacity(clip)) + preview_size(clip) +
           tracks_memory(&scene->tracks, request) + (scene->style ? picture_size(request) : 0);
}

/* A run of a scene. */
typedef struct {
    Cosmos25Clip *clip;
    Cosmos25Scene *scene;
    Window window;
    Lead leads[COSMOS25_MAX_VIEWS];
    guint8 *preview;
    guint64 seed;
    Noise noise;
    gint64 progress;
    int decoding; /* the place of a view */

    Tensor latents, clean;
    Cosmos25Guide guides[COSMOS25_MAX_CONTROLS];
    int guide_count;
} Take;

static void pull_start(Exec *exec, const Cosmos25Scene *scene, const Nvfp4Input *input, Lead *lead)
{
    Nvfp4Picture picture;
    for (int i = 0; i < scene->start_pictures && input_pull(exec, input, i, &picture); i++)
        lead_set(exec, lead, i, &picture, scene->start_fit);
}

/* Pulls what the next window needs. FALSE when the clip is complete or the run has failed. */
static gboolean next_window(Exec *exec, Take *take)
{
    Cosmos25Scene *scene = take->scene;
    Window *window = &take->window;
    if (!window_advance(exec, window, scene->window))
        return FALSE;
    window->repeated = window->index > 0 ? scene->overlap : scene->inherited;
    window->given = window->index == 0 && scene->starts[0] ? scene->start_pictures : window->repeated;
    for (int v = 0; v < scene->view_count && window->index == 0; v++) {
        if (scene->starts[v])
            pull_start(exec, scene, scene->starts[v], &take->leads[v]);
        else
            lead_inherit(exec, &take->leads[v], &scene->previous, window->repeated);
    }
    window_take_frames(window, exec->request, window->pictures);
    if (scene->control_count)
        tracks_pull(exec, &scene->tracks, window);
    if (!window->frames) /* the last window's ending stays whole, for the chain */
        return FALSE;
    for (int v = 0; v < scene->view_count && window->index > 0 && window->given; v++) {
        lead_advance(exec, &take->leads[v], window->given);
        if (take->clip->config.dialect == DIALECT_NVIDIA)
            lead_truncate(exec, &take->leads[v], window->given);
    }
    return exec_ok(exec);
}

/* NVIDIA stretches the image to the clip's size first. The negative branch gets zeros, as if there were none. */
static Tensor encode_style(Exec *exec, const Cosmos25Clip *clip)
{
    const Cosmos25Scene *scene = clip->own;
    const Nvfp4Request *request = clip->request;
    Tensor features =
        exec_activations(exec, SHAPE(clip->branch_count, clip->config.image_tokens, clip->config.image_inputs));
    gsize size = picture_size(request);
    g_autofree guint8 *pixels = exec_allocate(exec, size);
    Nvfp4Picture given, fitted = {0, request->width, request->height, pixels, 3 * (gsize)request->width};
    if (input_pull(exec, scene->style, 0, &given))
        fit_picture(exec, &given, FIT_LANCZOS, pixels, request->width, request->height);
    for (gsize i = 0, count = exec_running(exec) ? size : 0; i < count; i++)
        pixels[i] -= pixels[i] > 128; /* it divides by 128, and multiplies by 127.5 */
    RUN(exec, combine, .out = features);
    siglip_encode(exec, scene->siglip, &fitted, tensor_at(features, 0), (Tensor){0}, WEIGHTS_FINISHED);
    return features;
}

static void remember_contexts(Exec *exec, Cosmos25Clip *clip)
{
    const Cosmos25Scene *scene = clip->own;
    const Cosmos25Config *config = &clip->config;
    Cosmos25Transformer *t = clip->transformer;
    int prompts = clip->prompt_count, images = scene->style ? clip->branch_count : 1;
    cosmos25_transformer_begin(exec, t, prompts, images);
    for (int c = 0; c < scene->control_count; c++)
        cosmos25_control_begin(exec, scene->controls[c], prompts, images);

    guint64 mark = exec_mark(exec);
    Cosmos25Contexts contexts = {.texts =
                                     exec_activations(exec, SHAPE(prompts, COSMOS25_TEXT_TOKENS, config->text_width))};
    Cosmos25Contexts features = {.texts = cosmos25_encode_prompts(exec, clip)};
    if (scene->blank_negative)
        RUN(exec, combine, .out = tensor_at(features.texts, clip->branches[1].prompts[0]));
    cosmos25_stem_embed_texts(exec, &t->stem, features.texts, contexts.texts);
    if (scene->style)
        features.images = encode_style(exec, clip);
    if (config->image_inputs) {
        contexts.images = exec_activations(exec, SHAPE(images, config->image_tokens, config->width));
        cosmos25_stem_embed_images(exec, &t->stem, features.images, contexts.images);
    }
    cosmos25_transformer_remember(exec, t, &contexts);
    for (int c = 0; c < scene->control_count; c++)
        cosmos25_control_remember(exec, scene->controls[c], &contexts, &features);
    exec_release(exec, mark);
}

/* Python's random.seed(seed), and then random.randint(0, 1000000). */
static guint64 draw_seed(guint64 seed)
{
    const guint32 key[] = {(guint32)seed, (guint32)(seed >> 32)};
    g_autoptr(GRand) twister = g_rand_new_with_seed_array(key, key[1] ? 2 : 1);
    do
        seed = g_rand_int(twister) >> 12;
    while (seed > 1000000);
    return seed;
}

static Tensor part_of(Tensor whole, int index, int parts)
{
    int64_t count = whole.shape[0] / parts;
    return tensor_slice(whole, 0, index * count, count);
}

/* A robot's views all start from the same noise. */
static void draw_noise(Exec *exec, Take *take)
{
    const Cosmos25Scene *scene = take->scene;
    if (scene->seeding != SEEDS_SHARED || take->window.index == 0) {
        take->seed = scene->seeding == SEEDS_DRAWN ? draw_seed(take->seed) : take->seed + (take->window.index > 0);
        noise_clear(&take->noise);
        take->noise = cosmos25_noise_start(take->clip, take->seed);
    }
    int copies = scene->cameras ? scene->view_count : 1;
    noise_fill_latents(exec, &take->noise, part_of(take->latents, 0, copies));
    for (int i = 1; i < copies; i++)
        exec_copy(exec, part_of(take->latents, i, copies), part_of(take->latents, 0, copies));
}

/* Encodes a track, or with a lead its given pictures, of which there may be none. diffusers draws for a whole window
 * each time. */
static void encode(Exec *exec, Take *take, const Lead *lead, int track, Tensor latents)
{
    Footage footage = {&take->window, lead, &take->scene->tracks, .track = track};
    guint64 mark = exec_mark(exec);
    if (take->scene->seeding == SEEDS_SHARED) {
        footage.draws = cosmos25_new_latents(exec, take->clip, take->window.pictures, 1);
        noise_fill_latents(exec, &take->noise, footage.draws);
    }
    if (latents.rank)
        footage_encode(exec, take->clip->encoder, footage, latents, &take->progress);
    exec_release(exec, mark);
}

static void encode_given(Exec *exec, Take *take)
{
    int views = take->scene->view_count, given = take->window.given;
    take->clean = given ? cosmos25_new_latents(exec, take->clip, given, views) : (Tensor){0};
    for (int v = 0; v < views; v++)
        encode(exec, take, &take->leads[v], 0, given ? part_of(take->clean, v, views) : take->clean);
}

static Tensor weigh_tokens(Exec *exec, const Take *take)
{
    const Cosmos25Scene *scene = take->scene;
    const int64_t *shape = take->latents.shape;
    if (!tracks_vary(&scene->tracks, scene->view_count))
        return (Tensor){0};
    Tensor weights = exec_tensor(exec, TYPE_F32,
                                 SHAPE(scene->tracks.count, shape[0] / scene->view_count,
                                       shape[1] / COSMOS25_PATCH * (shape[2] / COSMOS25_PATCH)));
    tracks_weigh(exec, &scene->tracks, &take->window, weights);
    return tensor_reshape(weights, SHAPE(tensor_count(weights), 1));
}

static void encode_controls(Exec *exec, Take *take)
{
    const Cosmos25Scene *scene = take->scene;
    int views = scene->view_count;
    Tensor weights = weigh_tokens(exec, take);
    take->guide_count = 0;
    for (int c = 0; c < scene->control_count; c++) {
        Cosmos25Guide guide = {scene->controls[c], cosmos25_new_latents(exec, take->clip, scene->window, views),
                               (float)scene->tracks.each[(gsize)c * views].control->weight,
                               weights.rank ? part_of(weights, c, scene->control_count) : weights};
        gboolean black = scene->black_is_absent && track_is_darker(exec, &scene->tracks, c, &take->window, 1);
        if (black) {
            RUN(exec, combine, .out = guide.latents);
            exec_progress(exec, take->progress += scene->window);
        }
        for (int v = 0; v < views && !black; v++)
            encode(exec, take, NULL, c * views + v, part_of(guide.latents, v, views));
        if (!(black && scene->control_count > 1) && (weights.rank || guide.weight > 0))
            take->guides[take->guide_count++] = guide;
    }
}

static void predict(Exec *exec, const Cosmos25Step *step, void *data)
{
    const Take *take = data;
    cosmos25_predict_guided(exec, take->clip->transformer, step, take->guides, take->guide_count);
}

static void denoise(Exec *exec, Take *take)
{
    Cosmos25Clip *clip = take->clip;
    const Cosmos25Scene *scene = take->scene;
    exec_phase(exec, NVFP4_PHASE_DENOISE, clip->schedule.steps);
    Cosmos25Pass pass = cosmos25_pass_begin(exec, &clip->config, take->latents, scene->view_count,
                                            take->clean.shape[0] / scene->view_count);
    if (scene->view_codes)
        cosmos25_pass_name_views(exec, &pass, scene->view_codes, scene->views);
    if (scene->cameras)
        cosmos25_cast_rays(exec, &pass, scene->cameras);
    cosmos25_denoise(
        exec, clip,
        &(Cosmos25Denoising){&take->window, &pass, take->latents, take->clean, take->preview, predict, take});
}

static gboolean is_wanted(const Take *take, int v)
{
    return (take->clip->request->views >> take->scene->views[v] & 1) != 0;
}

static void take_picture(Exec *exec, int index, Tensor picture, void *data)
{
    Take *take = data;
    const Window *window = &take->window;
    lead_keep(exec, &take->leads[take->decoding], window, index, picture);
    if (index < window->repeated)
        return;
    if (is_wanted(take, take->decoding))
        output_view(exec, take->scene->views[take->decoding], window->first_frame + index - window->repeated, picture);
    exec_progress(exec, ++take->progress);
}

/* Even a view that nobody wants gives the next window its start. */
static void decode(Exec *exec, Take *take)
{
    const Window *window = &take->window;
    int views = take->scene->view_count, pictures = window->repeated + window->frames, needed = 0;
    for (int v = 0; v < views; v++)
        needed += is_wanted(take, v) || !window->last;
    exec_phase(exec, NVFP4_PHASE_DECODE, (gint64)needed * window->frames);
    take->progress = 0;
    for (take->decoding = 0; take->decoding < views; take->decoding++) {
        if (!is_wanted(take, take->decoding) && window->last)
            continue;
        wan_decode(exec, take->clip->decoder, part_of(take->latents, take->decoding, views), pictures, take_picture,
                   take);
    }
}

void cosmos25_scene_generate(Exec *exec, Cosmos25Clip *clip)
{
    Cosmos25Scene *scene = clip->own;
    Take take = {clip, scene, .window.index = -1, .seed = clip->request->seed};
    const Window *window = &take.window;
    for (int v = 0; v < scene->view_count; v++)
        take.leads[v] = lead_open(exec, lead_capacity(clip));
    take.preview = exec_allocate(exec, preview_size(clip));
    tracks_open(exec, &scene->tracks);
    guint64 before_contexts = 0;
    while (next_window(exec, &take)) {
        take.progress = window->index == 0 ? cosmos25_text_layers(clip) : 0;
        exec_phase(exec, NVFP4_PHASE_ENCODE,
                   take.progress +
                       (gint64)scene->view_count * (window->given + scene->control_count * window->pictures));
        if (window->index == 0) {
            take.latents = cosmos25_new_latents(exec, clip, scene->window, scene->view_count);
            before_contexts = exec_mark(exec);
            remember_contexts(exec, clip);
            cosmos25_fit_preview(exec, clip);
        }
        guint64 after_contexts = exec_mark(exec);
        draw_noise(exec, &take);
        encode_given(exec, &take);
        encode_controls(exec, &take);
        denoise(exec, &take);
        exec_release(exec, window->last ? before_contexts : after_contexts);
        decode(exec, &take);
    }
    lead_hand_on(exec, &take.leads[0]);
    noise_clear(&take.noise);
    tracks_close(&scene->tracks);
    g_free(take.preview);
    for (int v = 0; v < scene->view_count; v++)
        lead_close(&take.leads[v]);
}
