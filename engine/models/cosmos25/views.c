/* The recipes for several views: the seven cameras of a car, and the three of a robot. */
#include "models/cosmos25/scene.h"
#include "runtime/error.h"

enum { VIDEO_START = 5 }; /* pictures, which are two latent frames */

static void describe_driving(const Cosmos25Model *model, Nvfp4Description *description)
{
    static const char *const kinds[] = {"wsm", NULL};
    description->views = COSMOS25_MAX_VIEWS;
    description->roles = 1 << NVFP4_ROLE_REFERENCE;
    if (model->config.parts & HAS_CONTROL) {
        description->roles |= 1 << NVFP4_ROLE_CONTROL;
        description->control_kinds = kinds;
    }
}

static void describe_robot(G_GNUC_UNUSED const Cosmos25Model *model, Nvfp4Description *description)
{
    description->views = COSMOS25_ROBOT_VIEWS;
    description->roles = 1 << NVFP4_ROLE_REFERENCE;
}

/* Sets a bit of numbers[role] for each input. */
static gboolean check_inputs(const Nvfp4Request *request, guint views, guint numbers[ROLE_COUNT], GError **error)
{
    if (request->chain)
        return REFUSE("A model of several views cannot go on from the clip before. Make each clip stand alone, and ask "
                      "for more frames or give each view's last frames as its reference.");
    if (request->task != NVFP4_TASK_AUTO)
        return REFUSE("This model takes no init input, so task has nothing to say. Leave it unset.");
    for (guint i = 0; i < request->inputs->len; i++) {
        const Nvfp4Input *input = request->inputs->pdata[i];
        const char *role = role_name(input->role);
        if (input->channels)
            return REFUSE("Reference %u is a sound. Give this model pictures.", input->number);
        if (input->number >= views)
            return REFUSE("There is no view for %s %u. Use the numbers 0 to %u.", role, input->number, views - 1);
        if (input->model)
            return REFUSE("This model has its own network for all its views. Leave the model of %s %u unset.", role,
                          input->number);
        numbers[input->role] |= 1U << input->number;
    }
    return TRUE;
}

/* `needed` has a bit for each view. */
static gboolean require_inputs(guint needed, const guint *numbers, Nvfp4Role role, const char *why, GError **error)
{
    int view = g_bit_nth_lsf(needed & ~numbers[role], -1);
    return view < 0 ||
           REFUSE("View %d has no %s, but %s. Give %s %d.", view, role_name(role), why, role_name(role), view);
}

static void find_starts(Cosmos25Scene *scene, const Nvfp4Request *request, int most)
{
    scene->start_pictures = most;
    for (int v = 0; v < scene->view_count; v++) {
        scene->starts[v] = request_find_numbered(request, NVFP4_ROLE_REFERENCE, scene->views[v]);
        scene->start_pictures = !scene->starts[v] ? 0 : scene->starts[v]->count < most ? 1 : scene->start_pictures;
    }
}

static void tell_of_unused_pictures(const Cosmos25Scene *scene, const Nvfp4Request *request)
{
    gboolean unused = FALSE;
    for (int v = 0; v < scene->view_count && scene->starts[v]; v++)
        unused |= scene->starts[v]->count > scene->start_pictures;
    if (unused)
        request_notify(request, NVFP4_NOTICE_INFO, "Each view starts from the first %s of its reference.",
                       scene->start_pictures == 1 ? "picture" : "5 pictures");
}

/* Without any input, the car has all its cameras, whichever of them are wanted. */
static gboolean choose_driving_views(Cosmos25Scene *scene, const Cosmos25Clip *clip, GError **error)
{
    const Nvfp4Request *request = clip->request;
    guint numbers[ROLE_COUNT] = {0};
    if (!check_inputs(request, COSMOS25_MAX_VIEWS, numbers, error))
        return FALSE;
    guint given = numbers[NVFP4_ROLE_CONTROL] | numbers[NVFP4_ROLE_REFERENCE], views = given | request->views;
    scene->control_count = (clip->config.parts & HAS_CONTROL) != 0;
    if (scene->control_count && !require_inputs(views, numbers, NVFP4_ROLE_CONTROL, "each follows a map", error))
        return FALSE;
    if (numbers[NVFP4_ROLE_REFERENCE] &&
        !require_inputs(views, numbers, NVFP4_ROLE_REFERENCE, "either all views start from one or none does", error))
        return FALSE;
    for (int view = 0; view < COSMOS25_MAX_VIEWS; view++) {
        if (given && !(views >> view & 1))
            continue;
        scene->views[scene->view_count++] = view;
        if (scene->control_count)
            scene->tracks.each[scene->tracks.count++] =
                (Track){request_find_numbered(request, NVFP4_ROLE_CONTROL, view), .fit = FIT_TORCH_BILINEAR};
    }
    return TRUE;
}

/* The prompts are the first view's. The others see a blank. */
static gboolean share_prompts(Cosmos25Scene *scene, Cosmos25Clip *clip, GError **error)
{
    scene->blank_negative =
        clip->variant->guiding == GUIDING_FROM_ZEROS && clip->branch_count > 1 && !*clip->request->negative_prompt;
    if (scene->view_count == 1)
        return TRUE;
    int blank = cosmos25_clip_add_prompt(clip, " ", error);
    for (int b = 0; b < clip->branch_count - scene->blank_negative; b++)
        for (int v = 1; v < scene->view_count; v++)
            clip->branches[b].prompts[v] = blank;
    return blank >= 0;
}

static void bind_driving(Binder *binder, Cosmos25Clip *clip)
{
    Cosmos25Scene *scene = clip->own;
    gsize channels = clip->config.view_channels;
    Table table = {0};
    bind_table(binder, &table, "view_embeddings", COSMOS25_MAX_VIEWS, clip->config.view_channels);
    scene->view_codes = g_new0(float, channels *COSMOS25_MAX_VIEWS);
    for (int view = 0; view < COSMOS25_MAX_VIEWS && !binder->error; view++)
        table_read_row(&table, view, scene->view_codes + view * channels, &binder->error);
    if (scene->control_count)
        scene->controls[0] = cosmos25_control_bind(binder, &clip->config);
}

static gboolean prepare_driving(Cosmos25Clip *clip, GError **error)
{
    static const char *const overlaps[] = {"1", "5", NULL};
    Cosmos25Scene *scene = clip->own = g_new0(Cosmos25Scene, 1);
    double window = 0;
    int overlap = 1;
    const Option known[] = {
        {"window", .number = &window, MIN_WINDOW, MAX_WINDOW}, {"overlap", .choice = &overlap, overlaps}, {0}};
    clip->config.rope_ratios[0] = 8 / 24.0; /* its window against the base model's */
    if (!choose_driving_views(scene, clip, error) || !cosmos25_clip_settle(clip, known, error))
        return FALSE;
    scene->overlap = wan_pictures(&clip->model->vae_config, overlap);
    scene->tracks.mirrored = TRUE;
    scene->start_fit = FIT_TORCH_BILINEAR;
    find_starts(scene, clip->request, VIDEO_START);
    if (!cosmos25_scene_set_window(clip, window, error))
        return FALSE;
    tell_of_unused_pictures(scene, clip->request);
    return share_prompts(scene, clip, error) && cosmos25_clip_bind(clip, bind_driving, error);
}

static gboolean check_vae(const Cosmos25Model *model, GError **error)
{
    return COSMOS25_PATCH * model->vae_config.space_factor == COSMOS25_RAY_SIDE ||
           fail(error, NVFP4_ERROR_BAD_MODEL, "The VAE in %s does not shrink pictures 8 times. Use Wan2.1's.",
                model->vae_path);
}

static gboolean prepare_robot(Cosmos25Clip *clip, GError **error)
{
    const Nvfp4Request *request = clip->request;
    Cosmos25Scene *scene = clip->own = g_new(Cosmos25Scene, 1);
    /* The head is between the hands. */
    *scene = (Cosmos25Scene){COSMOS25_ROBOT_VIEWS, {1, 0, 2}, .start_fit = FIT_COVER, .overlap = 1};
    g_autofree char *prefix = NULL;
    guint numbers[ROLE_COUNT] = {0};
    if (!check_vae(clip->model, error) || !check_inputs(request, COSMOS25_ROBOT_VIEWS, numbers, error) ||
        !cosmos25_clip_settle(clip, (const Option[]){{"cameras", .text = &prefix}, {0}}, error) ||
        !require_inputs((1 << COSMOS25_ROBOT_VIEWS) - 1, numbers, NVFP4_ROLE_REFERENCE,
                        "the head and both hands each start from a picture", error))
        return FALSE;
    if (!prefix)
        return REFUSE("This model needs to know how its cameras move. Set options=cameras=PREFIX, for files such as "
                      "PREFIX_extrinsic_head.txt.");
    /* Time runs on from each view into the next. */
    int most = wan_pictures(&clip->model->vae_config, clip->config.max_frames / COSMOS25_ROBOT_VIEWS);
    if (request->frames < 2 || request->frames > (guint)most)
        return REFUSE("This model cannot make num-frames=%u. Ask for 2 to %d.", request->frames, most);
    find_starts(scene, request, 1);
    tell_of_unused_pictures(scene, request);
    if (!cosmos25_scene_set_window(clip, request->frames, error))
        return FALSE;
    scene->cameras =
        cosmos25_cameras_read(prefix, scene->views, wan_latent_frames(&clip->model->vae_config, scene->window), error);
    return scene->cameras && cosmos25_clip_bind(clip, NULL, error);
}

const Cosmos25Recipe cosmos25_driving_recipe = {describe_driving, prepare_driving, COSMOS25_SCENE_RECIPE};
const Cosmos25Recipe cosmos25_robot_recipe = {describe_robot, prepare_robot, COSMOS25_SCENE_RECIPE};
