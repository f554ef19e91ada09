/* The recipe for Transfer with one view: which network follows each control, and what the base sees beside the text. */
#include "convert/cached.h"
#include "hub/locate.h"
#include "models/cosmos25/scene.h"
#include "runtime/error.h"

#define CONTROL_FILES "nvidia/Cosmos-Transfer2.5-2B/general/"
#define CONTROLNETS "hf://nvidia/Cosmos-Transfer2.5-2B@diffusers%2Fcontrolnet%2Fgeneral%2F"
#define IMAGE_ENCODER "hf://google/siglip2-so400m-patch16-naflex"

static const char *const kinds[] = {"edge", "blur", "depth", "seg", NULL};

static void describe(const Cosmos25Model *model, Nvfp4Description *description)
{
    static const char *const edge_alone[] = {"edge", NULL};
    gboolean distilled = model->variant && model->variant->sampling == SAMPLING_DISTILLED;
    description->roles = 1 << NVFP4_ROLE_INIT | 1 << NVFP4_ROLE_CONTROL | 1 << NVFP4_ROLE_MASK;
    description->roles |= distilled ? 0 : 1 << NVFP4_ROLE_REFERENCE;
    description->control_kinds = distilled ? edge_alone : kinds;
    description->init_frames = 1;
}

static Fit fit_for(const Cosmos25Clip *clip, const char *kind)
{
    return clip->config.dialect == DIALECT_DIFFUSERS ? FIT_LANCZOS
           : g_str_equal(kind, "seg")                ? FIT_OPENCV_NEAREST
           : g_str_equal(kind, "blur")               ? FIT_OPENCV_AREA
                                                     : FIT_OPENCV_LINEAR;
}

static gboolean add_control(Cosmos25Scene *scene, const Cosmos25Clip *clip, const Nvfp4Input *input, GError **error)
{
    if (clip->variant->sampling == SAMPLING_DISTILLED && (scene->control_count || !g_str_equal(input->kind, "edge")))
        return REFUSE("The distilled model follows one edge control, and no other. Use one that is not distilled.");
    if (scene->control_count == COSMOS25_MAX_CONTROLS)
        return REFUSE("There are more than %d controls. Give fewer.", COSMOS25_MAX_CONTROLS);
    const Nvfp4Input *mask = request_find_numbered(clip->request, NVFP4_ROLE_MASK, input->number);
    scene->tracks.each[scene->control_count++] = (Track){input, mask, fit_for(clip, input->kind)};
    scene->tracks.count = scene->control_count;
    return TRUE;
}

static gboolean set_style(Cosmos25Scene *scene, const Nvfp4Request *request, const Nvfp4Input *input, GError **error)
{
    if (scene->style || input->channels)
        return REFUSE("This model takes one reference, an image whose look the clip gets. Give no other.");
    if (input->count > 1)
        request_notify(request, NVFP4_NOTICE_INFO, "The clip gets its look from the reference's first picture.");
    scene->style = input;
    return TRUE;
}

static gboolean find_inputs(Cosmos25Scene *scene, const Cosmos25Clip *clip, GError **error)
{
    const Nvfp4Request *request = clip->request;
    for (guint i = 0; i < request->inputs->len; i++) {
        const Nvfp4Input *input = request->inputs->pdata[i];
        if ((input->role == NVFP4_ROLE_CONTROL && !add_control(scene, clip, input, error)) ||
            (input->role == NVFP4_ROLE_REFERENCE && !set_style(scene, request, input, error)))
            return FALSE;
    }
    if (!scene->control_count)
        return REFUSE("Cosmos-Transfer2.5 follows a control video. Give one, or use Cosmos-Predict2.5.");
    if (request->task != NVFP4_TASK_AUTO)
        return REFUSE("This model starts from the first picture of an init input, if there is one. Leave task unset.");
    scene->starts[0] = request_find_input(request, NVFP4_ROLE_INIT);
    scene->start_pictures = scene->starts[0] != NULL;
    if (request->chain && !scene->starts[0])
        scene->previous = chain_get_ending(request->chain);
    return TRUE;
}

static char *own_controlnet(const Cosmos25Model *model)
{
    g_autofree char *folder = g_build_filename(model->path, "controlnet", NULL);
    return g_file_test(folder, G_FILE_TEST_IS_DIR) ? g_steal_pointer(&folder) : NULL;
}

/* A distilled network has the same tensors as the others. */
static gboolean check_sampling(const Cosmos25Clip *clip, const char *path, GError **error)
{
    g_autoptr(Checkpoint) file = checkpoint_open(clip->model->files, path, error);
    if (!file)
        return FALSE;
    g_autofree char *uuid = checkpoint_uuid(file);
    const Cosmos25Variant *release = cosmos25_variant_of_file(&clip->config, uuid);
    return !release || release->sampling == clip->variant->sampling ||
           REFUSE("%s is sampled in another way than the model. Make that file the model itself.", path);
}

static char *fetch_network(const Cosmos25Clip *clip, const char *name, GError **error)
{
    Use use = clip->config.dialect == DIALECT_DIFFUSERS ? USE_NETWORK : USE_MODEL;
    g_autofree char *path = locate_for_request(clip->request, name, use, clip->cancellable, error);
    if (!path || (use == USE_MODEL && !check_sampling(clip, path, error)))
        return NULL;
    return convert_cached(clip->request, path, clip->cancellable, error);
}

/* Sets the path of each control's network, or leaves NULL for the branch in the model's own file. A folder does not say
 * which control its controlnet is for, so it goes to the first that names none. */
static gboolean find_networks(const Cosmos25Clip *clip, char **paths, GError **error)
{
    const Cosmos25Scene *scene = clip->own;
    gboolean folder = clip->config.dialect == DIALECT_DIFFUSERS;
    g_autofree char *controlnet = folder ? own_controlnet(clip->model) : NULL;
    const char *own_kind = clip->variant->control;
    for (int c = 0; c < scene->control_count; c++) {
        const Nvfp4Input *input = scene->tracks.each[c].control;
        if (!input->model && controlnet) {
            paths[c] = g_steal_pointer(&controlnet);
        } else if (input->model || g_strcmp0(input->kind, own_kind) != 0) {
            g_autofree char *name = g_strconcat(folder ? CONTROLNETS : CONTROL_FILES, input->kind, NULL);
            if (!(paths[c] = fetch_network(clip, input->model ? input->model : name, error))) {
                g_prefix_error(error, "The %s control needs a network of its own. ", input->kind);
                return FALSE;
            }
        }
    }
    return TRUE;
}

/* A file's layers for the image context were trained with its own branch. So NVIDIA runs a single control wholly from
 * that control's file, and several without those layers, on the base that all the files share. */
static gboolean take_whole_file(Cosmos25Clip *clip, const char *path, GError **error)
{
    Cosmos25Config config;
    Checkpoint *file = clip->other_file = checkpoint_open(clip->model->files, path, error);
    if (!file || !cosmos25_control_measure(&config, file, &clip->config, error))
        return FALSE;
    request_notify(clip->request, NVFP4_NOTICE_INFO,
                   "With one control, the whole transformer comes from that control's file, %s.", path);
    clip->config = config;
    return TRUE;
}

static gboolean open_image_encoder(Cosmos25Clip *clip, const char *name, GError **error)
{
    Cosmos25Scene *scene = clip->own;
    if (!scene->style) {
        clip->config.image_tokens = 1; /* which stands for any number of equal ones */
        return !name || REFUSE("In options, image-encoder is for a reference image. Give one, or leave that unset.");
    }
    if (!clip->config.image_inputs)
        return REFUSE(
            scene->control_count > 1 && clip->config.dialect == DIALECT_NVIDIA
                ? "With several controls, this model cannot use a reference. Leave it out, or give one control."
                : "This release has no layers for a reference. Leave it out, or use a newer release.");
    if (g_str_equal(scene->tracks.each[0].control->kind, "blur"))
        request_notify(clip->request, NVFP4_NOTICE_WARNING,
                       "A blur control and a reference both set the clip's colours, and may conflict.");
    g_autofree char *path =
        locate_for_request(clip->request, name ? name : IMAGE_ENCODER, USE_NETWORK, clip->cancellable, error);
    if (!path || !(scene->siglip = siglip_open(clip->model->files, path, error)))
        return FALSE;
    clip->config.image_tokens = siglip_patches(scene->siglip);
    clip->branches[1].image = 1;
    return siglip_width(scene->siglip) == clip->config.image_inputs ||
           fail(error, NVFP4_ERROR_BAD_MODEL,
                "The image encoder in %s gives %d values for each patch, but the transformer reads %d. "
                "Use " IMAGE_ENCODER ".",
                path, siglip_width(scene->siglip), clip->config.image_inputs);
}

/* Its own branch serves each control that has no network yet. */
static void bind_rest_of_file(Binder *binder, Cosmos25Clip *clip)
{
    Cosmos25Scene *scene = clip->own;
    for (int c = 0; c < scene->control_count; c++)
        if (!scene->controls[c])
            scene->controls[c] = cosmos25_control_bind(binder, &clip->config);
    cosmos25_skip_control(binder);
    if (!clip->config.image_inputs)
        cosmos25_skip_images(binder);
}

static gboolean bind_networks(Cosmos25Clip *clip, char *const *paths, const char *image_encoder, GError **error)
{
    Cosmos25Scene *scene = clip->own;
    gboolean nvidia = clip->config.dialect == DIALECT_NVIDIA, whole = nvidia && scene->control_count == 1;
    if (whole && paths[0] && !take_whole_file(clip, paths[0], error))
        return FALSE;
    if (nvidia && !whole)
        clip->config.image_inputs = 0;
    if (!open_image_encoder(clip, image_encoder, error))
        return FALSE;
    for (int c = 0; c < scene->control_count && !whole; c++)
        if (paths[c] && !(scene->controls[c] = cosmos25_control_open(clip->model->files, paths[c], &clip->config,
                                                                     &clip->request->layout, error)))
            return FALSE;
    return cosmos25_clip_bind(clip, nvidia ? bind_rest_of_file : NULL, error);
}

static gboolean choose_windows(Cosmos25Clip *clip, double window, int overlap, GError **error)
{
    Cosmos25Scene *scene = clip->own;
    const Nvfp4Request *request = clip->request;
    gboolean nvidia = clip->config.dialect == DIALECT_NVIDIA;
    scene->seeding = nvidia ? SEEDS_DRAWN : SEEDS_SHARED;
    scene->tracks.mirrored = scene->black_is_absent = nvidia;
    scene->start_fit = nvidia ? FIT_OPENCV_AREA : FIT_LANCZOS;
    scene->overlap = wan_pictures(&clip->model->vae_config, overlap);
    gboolean image = nvidia && request->frames == 1 && overlap == 1 && !scene->starts[0] && !request->chain;
    return cosmos25_scene_set_window(clip, !window && image ? 1 : window, error);
}

static gboolean prepare(Cosmos25Clip *clip, GError **error)
{
    static const char *const overlaps[] = {"1", "5", NULL};
    Cosmos25Scene *scene = clip->own = g_new0(Cosmos25Scene, 1);
    scene->view_count = 1;
    double window = 0;
    int overlap = 1;
    g_autofree char *image_encoder = NULL;
    char *paths[COSMOS25_MAX_CONTROLS] = {NULL};
    const Option known[] = {
        {"window", .number = &window, 1, MAX_WINDOW},
        {"overlap", .choice = &overlap, overlaps},
        {"image-encoder", .text = &image_encoder},
        {0},
    };
    gboolean ready = find_inputs(scene, clip, error) && cosmos25_clip_settle(clip, known, error) &&
                     choose_windows(clip, window, overlap, error) && find_networks(clip, paths, error) &&
                     bind_networks(clip, paths, image_encoder, error);
    for (int c = 0; c < COSMOS25_MAX_CONTROLS; c++)
        g_free(paths[c]);
    return ready;
}

const Cosmos25Recipe cosmos25_transfer_recipe = {describe, prepare, COSMOS25_SCENE_RECIPE};
