/* Downloads without running anything. */
#include "api/model.h"
#include "api/settings.h"
#include "guard/stages.h"

gboolean nvfp4_model_fetch_for(Nvfp4Model *model, const Nvfp4Request *request, GCancellable *cancellable,
                               GError **error)
{
    g_return_val_if_fail(model && request, FALSE);
    gboolean named = model->name && !g_file_test(model->name, G_FILE_TEST_EXISTS);
    const RegistryEntry *entry = named ? registry_find_at_revision(model->name) : NULL;
    Nvfp4Request guarded = *request;
    return settings_check(request, error) && settings_resolve_guardrail(&guarded, registry_guardrail(entry), error) &&
           stages_fetch(model->guard, &guarded, cancellable, error) &&
           nvfp4_model_fetch(model, request->progress, request->progress_data, cancellable, error);
}

static gboolean fetch_companions(const char *name, Nvfp4FetchFlags flags, Nvfp4ProgressFunc progress,
                                 gpointer user_data, GCancellable *cancellable, GError **error)
{
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(context, name);
    g_autoptr(Nvfp4Request) request = nvfp4_request_new();
    nvfp4_model_set_offline(model, (flags & NVFP4_FETCH_OFFLINE) != 0);
    nvfp4_request_set_progress_func(request, progress, user_data);
    return nvfp4_model_fetch_for(model, request, cancellable, error);
}

char *nvfp4_fetch(const char *name, Nvfp4FetchFlags flags, Nvfp4ProgressFunc progress, gpointer user_data,
                  GCancellable *cancellable, GError **error)
{
    g_return_val_if_fail(name, NULL);
    g_auto(HubEnvironment) environment = hub_environment_read();
    environment.offline |= (flags & NVFP4_FETCH_OFFLINE) != 0;
    Location location = {name, USE_ANY, .parts = flags & NVFP4_FETCH_NO_SOUND ? PART_ALL & ~PART_SOUND : PART_ALL};
    gboolean found =
        (!(flags & NVFP4_FETCH_COMPANIONS) || fetch_companions(name, flags, progress, user_data, cancellable, error)) &&
        locate(&location, 1, &environment, progress, user_data, cancellable, error);
    g_free(location.pinned);
    return found ? location.path : NULL;
}
