#include "models/cosmos25/scene.h"

#include "runtime/error.h"

void cosmos25_scene_free(gpointer data)
{
    Cosmos25Scene *scene = data;
    for (int c = 0; c < COSMOS25_MAX_CONTROLS; c++)
        g_clear_pointer(&scene->controls[c], cosmos25_control_free);
    g_clear_pointer(&scene->siglip, siglip_free);
    g_bytes_unref(scene->previous.pixels);
    g_free(scene->cameras);
    g_free(scene->view_codes);
    g_free(scene);
}

gboolean cosmos25_scene_set_window(Cosmos25Clip *clip, double window, GError **error)
{
    Cosmos25Scene *scene = clip->own;
    const WanConfig *vae = &clip->model->vae_config;
    if (window != (int)window)
        return REFUSE("In options, window is not a whole number. Give a count of frames.");
    scene->window = wan_whole_pictures(vae, window ? (int)window : clip->variant->frames);
    scene->tracks.pictures = scene->window;
    scene->tracks.patch = COSMOS25_PATCH * vae->space_factor;
    gboolean continued = scene->starts[0] || clip->request->chain;
    if (scene->window == 1 && scene->overlap == 1 && !continued) /* each frame is an image of its own */
        scene->overlap = 0;
    if (scene->start_pictures >= scene->window)
        scene->start_pictures = 1;
    if (scene->window <= scene->overlap)
        return REFUSE(
            "With %d frames at once, of which %d are given, none would be new. Set a larger window in options.",
            scene->window, scene->overlap);
    scene->inherited = inherited_pictures(&scene->previous, scene->overlap);
    scene->several = !clip->request->frames || clip->request->frames + scene->inherited > (guint)scene->window;
    return cosmos25_clip_set_window(clip, scene->window, scene->view_count, error);
}

void cosmos25_scene_record(const Cosmos25Clip *clip, JsonObject *settings)
{
    const Cosmos25Scene *scene = clip->own;
    json_object_set_int_member(settings, "window", scene->window);
    if (scene->several)
        json_object_set_int_member(settings, "overlap", scene->overlap);
    if (scene->previous.frames)
        json_object_set_boolean_member(settings, "continues", TRUE);
}
