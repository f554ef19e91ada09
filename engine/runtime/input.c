#include "runtime/input.h"

#include "runtime/error.h"

#define REFUSE(...) fail(error, NVFP4_ERROR_BAD_SETTING, __VA_ARGS__)

static gboolean refuse_role(Nvfp4Role role, const Nvfp4Description *model, GError **error)
{
    if ((guint)role >= ROLE_COUNT)
        return REFUSE("An input's role is unknown to version %s of the library.", NVFP4_VERSION);
    g_autoptr(GString) usable = g_string_new("text");
    for (Nvfp4Role other = 0; (guint)other < ROLE_COUNT; other++)
        if (model->roles >> other & 1)
            g_string_append_printf(usable, ", %s", role_name(other));
    return REFUSE("This model takes no %s input. It can use: %s.", role_name(role), usable->str);
}

static gboolean check_control(const Nvfp4Input *input, const Nvfp4Description *model, GError **error)
{
    g_autofree char *kinds = g_strjoinv(", ", (char **)model->control_kinds);
    if (!input->kind)
        return REFUSE("A control does not say what kind it is. Set its kind to one of: %s.", kinds);
    if (!g_strv_contains(model->control_kinds, input->kind))
        return REFUSE("This model cannot follow a control of the kind \"%.80s\". It can use: %s.", input->kind, kinds);
    return (input->weight >= 0 && input->weight <= MAX_WEIGHT) ||
           REFUSE("The %s control's weight=%g is out of range. Use 0 to %d.", input->kind, input->weight, MAX_WEIGHT);
}

gboolean inputs_check(const Nvfp4Request *request, const Nvfp4Description *model, GError **error)
{
    for (guint i = 0; i < request->inputs->len; i++) {
        const Nvfp4Input *input = request->inputs->pdata[i];
        if ((guint)input->role >= ROLE_COUNT || !(model->roles >> input->role & 1))
            return refuse_role(input->role, model, error);
        if (input->role == NVFP4_ROLE_CONTROL) {
            if (!check_control(input, model, error))
                return FALSE;
        } else if (input != request_find_input(request, input->role)) {
            return REFUSE("There are several %s inputs. Give only one.", role_name(input->role));
        } else if (input->kind || input->weight != 1) {
            return REFUSE("The %s input has a kind or a weight, which only controls have. Leave them unset.",
                          role_name(input->role));
        }
    }
    return TRUE;
}

gboolean input_pull(Exec *exec, const Nvfp4Input *input, int index, Nvfp4Picture *picture)
{
    if (!exec_running(exec))
        return FALSE;
    GError **error = &exec->error;
    const char *name = input->kind ? input->kind : role_name(input->role);
    *picture = (Nvfp4Picture){.index = index};
    Nvfp4Pull result = input->pull(picture, input->data);
    if (!exec_ok(exec))
        return FALSE;
    if (result == NVFP4_PULL_ENDED)
        return index == 0 && REFUSE("The %s input ended before its first picture. Check its source.", name);
    if (result != NVFP4_PULL_PICTURE) {
        g_set_error(error, G_IO_ERROR, G_IO_ERROR_CANCELLED, "The application stopped the %s input.", name);
        return FALSE;
    }
    if (MIN(picture->width, picture->height) < 1 || MAX(picture->width, picture->height) > MAX_PICTURE_SIDE)
        return REFUSE("Picture %d of the %s input is %dx%d. Use sides from 1 to %d.", index, name, picture->width,
                      picture->height, MAX_PICTURE_SIDE);
    return (picture->pixels && picture->stride >= 3 * (gsize)picture->width) ||
           REFUSE("Picture %d of the %s input must have pixels, and here a stride of %d or more.", index, name,
                  3 * picture->width);
}
