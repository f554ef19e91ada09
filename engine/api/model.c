#include "api/model.h"

#include <dlfcn.h>

#include "api/settings.h"
#include "runtime/error.h"
#include "sampling/schedule.h"

Nvfp4Model *nvfp4_model_new(Nvfp4Context *context, const char *name)
{
    g_return_val_if_fail(context, NULL);
    Nvfp4Model *model = g_atomic_rc_box_new0(Nvfp4Model);
    model->context = nvfp4_context_ref(context);
    const char *from_environment = g_getenv("NVFP4_MODEL");
    model->name = g_strdup(name ? name : from_environment && *from_environment ? from_environment : NULL);
    g_mutex_init(&model->lock);
    return model;
}

Nvfp4Model *nvfp4_model_ref(Nvfp4Model *model)
{
    return g_atomic_rc_box_acquire(model);
}

static void close_model(Nvfp4Model *model)
{
    if (model->state)
        model->family->close(g_steal_pointer(&model->state));
    g_clear_pointer(&model->known_words, g_strfreev);
}

static void clear_model(gpointer data)
{
    Nvfp4Model *model = data;
    close_model(model);
    for (int i = 0; i < COMPONENT_COUNT; i++)
        g_free(model->components[i]);
    g_free(model->folder);
    g_free(model->name);
    g_mutex_clear(&model->lock);
    nvfp4_context_unref(model->context);
}

void nvfp4_model_unref(Nvfp4Model *model)
{
    g_atomic_rc_box_release_full(model, clear_model);
}

/* A shell leaves the tilde in model=~/name alone. */
static char *expand_home(const char *path)
{
    return path && g_str_has_prefix(path, "~/") ? g_build_filename(g_get_home_dir(), path + 2, NULL) : g_strdup(path);
}

void nvfp4_model_set_component(Nvfp4Model *model, Nvfp4Component component, const char *path)
{
    g_return_if_fail(model && !model->state && (guint)component < COMPONENT_COUNT);
    g_free(model->components[component]);
    model->components[component] = expand_home(path);
}

/* The build tree has a link beside the library. */
static char *demo_folder(void)
{
    static const char anchor = 0;
    Dl_info library;
    g_autofree char *beside = dladdr(&anchor, &library) ? g_path_get_dirname(library.dli_fname) : g_strdup("");
    g_autofree char *built = g_build_filename(beside, "nvfp4-demo", NULL);
    return g_file_test(built, G_FILE_TEST_IS_DIR) ? g_steal_pointer(&built) : g_strdup(NVFP4_DEMO_FOLDER);
}

static gboolean require_folder(const char *role, const char *path, GError **error)
{
    if (!path || g_file_test(path, G_FILE_TEST_IS_DIR))
        return TRUE;
    if (g_file_test(path, G_FILE_TEST_EXISTS))
        return fail(error, NVFP4_ERROR_BAD_SETTING, "%s is a file. Set %s to the folder of the whole %s.", path, role,
                    role);
    return fail(error, NVFP4_ERROR_NOT_FOUND, "The %s folder \"%s\" does not exist. Check the path.", role, path);
}

/* nvfp4.json lets a folder bring its own defaults. */
static gboolean read_defaults(Nvfp4Model *model, GError **error)
{
    Config config = config_open_optional(model->folder, "nvfp4.json"), defaults = config_section(&config, "defaults");
    Nvfp4Description *description = &model->info.public;
    config_require(&config, "version", config_int(&config, "version", 1, 1, G_MAXINT) == 1,
                   "1 for this release of the library");
    description->width = config_int(&defaults, "width", description->width, 1, MAX_SIZE);
    description->height = config_int(&defaults, "height", description->height, 1, MAX_SIZE);
    description->fps = config_int(&defaults, "fps", description->fps, 1, MAX_FPS);
    description->frames = config_int(&defaults, "num_frames", description->frames, 1, MAX_FRAMES);
    model->info.steps = config_int(&defaults, "steps", model->info.steps, 1, MAX_STEPS);
    model->info.guidance = config_number(&defaults, "guidance", model->info.guidance, 0, MAX_GUIDANCE);
    model->known_words = config_strings(&config, "known_words");
    description->path = model->folder;
    description->max_size = MAX_SIZE;
    description->max_frames = MAX_FRAMES;
    return config_close(&config, error);
}

static Config open_index(const char *folder)
{
    Config index = config_open_optional(folder, "model_index.json");
    if (!index.path)
        index = config_open_optional(folder, "modular_model_index.json");
    if (!index.path)
        fail(&index.error, NVFP4_ERROR_NOT_FOUND,
             "%s holds no model_index.json. Set model to the top folder of a Cosmos3 checkpoint.", folder);
    return index;
}

void nvfp4_model_set_offline(Nvfp4Model *model, gboolean offline)
{
    g_return_if_fail(model && !model->folder);
    model->offline = offline;
}

const char *nvfp4_model_fetch(Nvfp4Model *model, G_GNUC_UNUSED Nvfp4ProgressFunc progress,
                              G_GNUC_UNUSED gpointer user_data, GCancellable *cancellable, GError **error)
{
    g_return_val_if_fail(model, NULL);
    if (g_cancellable_set_error_if_cancelled(cancellable, error))
        return NULL;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&model->lock);
    if (!model->folder)
        model->folder = !model->name || g_str_equal(model->name, "demo") ? demo_folder() : expand_home(model->name);
    return model->folder;
}

static gboolean open_model(Nvfp4Model *model, GError **error)
{
    if (!require_folder("model", model->folder, error) ||
        !require_folder("tokenizer", model->components[NVFP4_COMPONENT_TOKENIZER], error) ||
        !require_folder("vae", model->components[NVFP4_COMPONENT_VAE], error))
        return FALSE;

    Config index = open_index(model->folder);
    model->family = family_find(config_string(&index, "_class_name", ""));
    config_require(&index, "_class_name", model->family != NULL, "a Cosmos3 pipeline, the only family supported");
    g_autoptr(GError) family_error = NULL;
    if (model->family)
        model->state =
            model->family->open(&(ModelSource){model->folder, &index, model->components}, &model->info, &family_error);
    if (!config_close(&index, error))
        return FALSE;
    if (family_error)
        g_propagate_error(error, g_steal_pointer(&family_error));
    return model->state && read_defaults(model, error);
}

const Nvfp4Description *nvfp4_model_describe(Nvfp4Model *model, GCancellable *cancellable, GError **error)
{
    g_return_val_if_fail(model, NULL);
    if (!nvfp4_model_fetch(model, NULL, NULL, cancellable, error))
        return NULL;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&model->lock);
    if (model->state || open_model(model, error))
        return &model->info.public;
    close_model(model);
    return NULL;
}

gboolean model_load(Nvfp4Model *model, const LayoutOverrides *layout, GCancellable *cancellable, GError **error)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&model->lock);
    return model->family->load(model->state, &model->context->files, layout, cancellable, error);
}
