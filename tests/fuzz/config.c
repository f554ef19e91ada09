/* The input is a model's configs, which are read to describe it. */
#include "configs.h"

gboolean target_try(const char *input, gsize size)
{
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = configs_open_model(context, input, size);
    g_autoptr(GError) error = NULL;
    const Nvfp4Description *description = nvfp4_model_describe(model, NULL, &error);
    if (description)
        g_assert_true(description->width > 0 && description->height > 0 && description->frames > 0);
    return check_outcome(description != NULL, error);
}
