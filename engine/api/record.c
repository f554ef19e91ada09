#include "api/record.h"

#include "api/approximations.h"
#include "guard/guard.h"
#include "lora/lora.h"
#include "runtime/json_text.h"

/* Only the last part of a path, since clips get shared and their makers' folders are private. */
static void add_folder(JsonObject *object, const char *key, const char *path)
{
    g_autofree char *name = path ? g_path_get_basename(path) : NULL;
    json_add_text(object, key, name);
}

static void add_inputs(JsonObject *object, const Nvfp4Request *request)
{
    static const char *const tasks[] = {"auto", "continue", "edit"};
    if (!request->inputs->len)
        return;
    JsonArray *list = json_array_new();
    for (guint i = 0; i < request->inputs->len; i++) {
        const Nvfp4Input *input = request->inputs->pdata[i];
        JsonObject *entry = json_object_new();
        json_add_text(entry, "role", role_name(input->role));
        json_add_text(entry, "kind", input->kind);
        add_folder(entry, "model", input->model);
        if (input->role == NVFP4_ROLE_CONTROL)
            json_object_set_double_member(entry, "weight", input->weight);
        json_array_add_object_element(list, entry);
    }
    json_object_set_array_member(object, "inputs", list);
    json_add_text(object, "task", tasks[request->task]);
}

static void add_loras(JsonObject *object, const LoraList *loras)
{
    if (!loras->count)
        return;
    JsonArray *list = json_array_new();
    for (const Lora *lora = loras->entries; lora < loras->entries + loras->count; lora++) {
        JsonObject *entry = json_object_new();
        (g_str_has_prefix(lora->name, "hf://") ? json_add_text : add_folder)(entry, "name", lora->name);
        json_object_set_double_member(entry, "strength", lora->strength);
        json_array_add_object_element(list, entry);
    }
    json_object_set_array_member(object, "lora", list);
}

char *settings_to_json(const Nvfp4Request *request, const Nvfp4Model *model, const void *clip, const char *device)
{
    static const char *const schedules[] = {"auto", "karras", "flow", "native"};
    static const char *const precisions[] = {"auto", "exact", "fast"};
    g_autofree char *rate = g_strdup_printf("%d/%d", request->rate_numerator, request->rate_denominator);
    g_autoptr(JsonObject) object = json_object_new();
    json_add_text(object, "generator", "nvfp4 " NVFP4_VERSION);
    json_add_text(object, "family", model->info.public.family);
    add_folder(object, "model", model->name ? model->name : "demo");
    for (int i = 0; i < COMPONENT_COUNT; i++)
        add_folder(object, component_name(i), model->components[i]);
    json_add_text(object, "prompt", request->prompt);
    json_add_text(object, "negative-prompt", request->negative_prompt);
    json_object_set_int_member(object, "width", request->width);
    json_object_set_int_member(object, "height", request->height);
    json_add_text(object, "framerate", rate);
    json_object_set_int_member(object, "num-frames", request->frames);
    json_object_set_int_member(object, "steps", request->steps);
    json_object_set_double_member(object, "guidance", request->guidance);
    json_add_text(object, "schedule", schedules[request->schedule]);
    json_object_set_double_member(object, "shift", request->shift);
    json_add_text(object, "precision", precisions[request->precision]);
    approximations_record(&request->approximations, object);
    json_add_text(object, "device", device);
    json_add_text(object, "options", request->options);
    add_loras(object, request->loras);
    g_autofree char *guardrail = request->guardrail ? guardrail_to_string(request->guardrail) : NULL;
    json_add_text(object, "guardrail", guardrail);
    add_inputs(object, request);
    if (request->sound)
        json_object_set_boolean_member(object, "sound", TRUE);
    model->family->record(clip, object);
    g_autofree char *others = json_text_of(object, FALSE);
    /* json-glib has no unsigned integers. */
    return g_strdup_printf("{\"seed\":%" G_GUINT64_FORMAT ",%s", request->seed, others + 1);
}
