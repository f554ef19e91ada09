#include <nvfp4/inspect.h>

#include "api/model.h"
#include "checkpoint/folder.h"
#include "convert/policy.h"
#include "inspect/network.h"
#include "runtime/json_text.h"
#include "runtime/options.h"

enum { MAX_DEPTH = 2 }; /* some copies have transformer/transformer/ */

typedef struct {
    Nvfp4Context *context;
    GCancellable *cancellable;
    LayoutOverrides overrides;
    JsonObject *report;
    JsonArray *networks, *problems, *warnings;
} Inspection;

/* Planning meets the same faults again. */
static void add_once(JsonArray *texts, const char *text)
{
    for (guint i = 0; i < json_array_get_length(texts); i++)
        if (g_str_equal(json_array_get_string_element(texts, i), text))
            return;
    json_array_add_string_element(texts, text);
}

static void add_network(Inspection *self, const Checkpoint *checkpoint, GError **problem)
{
    json_array_add_object_element(self->networks, inspect_network(checkpoint, &self->overrides, problem));
    const Policy *policy = policy_find(checkpoint);
    if (policy) {
        json_add_text(self->report, "family", policy->family);
        json_add_text(self->report, "variant", policy_variant(policy, checkpoint));
    }
}

/* Returns FALSE if there are no weights there, whole or damaged. */
static gboolean try_network(Inspection *self, const char *path, GError **absence)
{
    g_autoptr(GError) problem = NULL;
    g_autoptr(Checkpoint) checkpoint = checkpoint_open(&self->context->files, path, &problem);
    if (g_error_matches(problem, NVFP4_ERROR, NVFP4_ERROR_NOT_FOUND)) {
        g_propagate_error(absence, g_steal_pointer(&problem));
        return FALSE;
    }
    if (checkpoint)
        add_network(self, checkpoint, &problem);
    if (problem)
        add_once(self->problems, problem->message);
    return TRUE;
}

static void search_components(Inspection *self, const char *folder, int depth)
{
    g_autoptr(GPtrArray) names = folder_list(folder, NULL);
    for (guint i = 0; names && i < names->len && !g_cancellable_is_cancelled(self->cancellable); i++) {
        g_autofree char *path = g_build_filename(folder, names->pdata[i], NULL);
        if (g_file_test(path, G_FILE_TEST_IS_DIR) && !try_network(self, path, NULL) && depth < MAX_DEPTH)
            search_components(self, path, depth + 1);
    }
}

static JsonObject *add_section(JsonObject *report, const char *key)
{
    JsonObject *section = json_object_new();
    json_object_set_object_member(report, key, section);
    return section;
}

static JsonArray *add_list(JsonObject *report, const char *key)
{
    JsonArray *list = json_array_new();
    json_object_set_array_member(report, key, list);
    return list;
}

static void add_description(JsonObject *report, const ModelInfo *info)
{
    const Nvfp4Description *description = &info->public;
    json_add_text(report, "family", description->family);
    JsonArray *inputs = add_list(report, "inputs");
    JsonArray *controls = add_list(report, "controls"), *outputs = add_list(report, "outputs");
    json_array_add_string_element(inputs, "text");
    for (guint role = 0; role < ROLE_COUNT; role++)
        if (description->roles >> role & 1)
            json_array_add_string_element(inputs, role_name(role));
    for (const char *const *kind = description->control_kinds; kind && *kind; kind++)
        json_array_add_string_element(controls, *kind);
    json_array_add_string_element(outputs, "video");
    if (description->sound_rate)
        json_array_add_string_element(outputs, "audio");

    JsonObject *limits = add_section(report, "limits"), *defaults = add_section(report, "defaults");
    json_object_set_int_member(limits, "size-multiple", description->size_multiple);
    json_object_set_int_member(limits, "max-size", description->max_size);
    json_object_set_int_member(limits, "views", description->views);
    json_object_set_int_member(limits, "max-frames", description->max_frames);
    json_object_set_int_member(defaults, "width", description->width);
    json_object_set_int_member(defaults, "height", description->height);
    json_object_set_int_member(defaults, "fps", description->fps);
    json_object_set_int_member(defaults, "num-frames", description->frames);
    json_object_set_int_member(defaults, "steps", info->steps);
    json_object_set_double_member(defaults, "guidance", info->guidance);
}

static gboolean add_plan(JsonObject *report, Nvfp4Model *model, const Nvfp4Request *request, GCancellable *cancellable,
                         GError **error)
{
    static const char *const settings[] = {"width",    "height", "num-frames", "steps", "guidance",
                                           "schedule", "shift",  "precision",  "device"};
    g_autoptr(Nvfp4Job) job = nvfp4_job_new(model, request, cancellable, error);
    if (!job)
        return FALSE;
    g_autoptr(JsonNode) resolved = json_from_string(nvfp4_job_get_settings(job), NULL);
    JsonObject *plan = add_section(report, "plan");
    for (gsize i = 0; i < G_N_ELEMENTS(settings); i++)
        json_object_set_member(plan, settings[i], json_object_dup_member(json_node_get_object(resolved), settings[i]));
    JsonObject *bytes = add_section(plan, "bytes");
    json_object_set_int_member(bytes, "encode", (gint64)nvfp4_job_get_planned_memory(job, NVFP4_PHASE_ENCODE));
    json_object_set_int_member(bytes, "denoise", (gint64)nvfp4_job_get_planned_memory(job, NVFP4_PHASE_DENOISE));
    json_object_set_int_member(bytes, "decode", (gint64)nvfp4_job_get_planned_memory(job, NVFP4_PHASE_DECODE));
    return TRUE;
}

/* A transformer by itself is worth a report even where its components are missing, so that is only a warning. */
static gboolean add_model(Inspection *self, const char *name, gboolean pipeline, const Nvfp4Request *request,
                          GError **error)
{
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(self->context, name);
    g_autoptr(GError) problem = NULL;
    nvfp4_model_set_offline(model, TRUE);
    if (nvfp4_model_describe(model, self->cancellable, &problem)) {
        add_description(self->report, &model->info);
        add_plan(self->report, model, request, self->cancellable, &problem);
    }
    if (pipeline && g_error_matches(problem, NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING)) {
        g_propagate_error(error, g_steal_pointer(&problem));
        return FALSE;
    }
    if (problem)
        add_once(pipeline ? self->problems : self->warnings, problem->message);
    return TRUE;
}

static gboolean inspect_path(Inspection *self, const char *name, const char *path, const Nvfp4Request *request,
                             GError **error)
{
    if (is_pipeline(path)) {
        search_components(self, path, 1);
        return add_model(self, path, TRUE, request, error);
    }
    if (!try_network(self, path, error))
        return FALSE;
    const Family *family = family_named(json_object_get_string_member_with_default(self->report, "family", ""));
    gboolean may_run = family && family->name_components && !json_array_get_length(self->problems);
    return !may_run || add_model(self, name, FALSE, request, error);
}

char *nvfp4_inspect(Nvfp4Context *context, const char *name, const Nvfp4Request *request, GCancellable *cancellable,
                    GError **error)
{
    g_return_val_if_fail(context && name && request, NULL);
    const char *warning = NULL;
    g_autoptr(JsonObject) report = json_object_new();
    Inspection self = {context, cancellable, {.warning = &warning}, .report = report};
    g_autofree char *path =
        nvfp4_fetch(name, NVFP4_FETCH_OFFLINE | NVFP4_FETCH_NO_SOUND, NULL, NULL, cancellable, error);
    g_autoptr(Nvfp4Request) planned = request_copy(request);
    if (!path || !options_parse_shared(planned, error))
        return NULL;
    planned->guardrail = NVFP4_GUARDRAIL_NONE; /* a report needs no other models, and judges no prompt */
    self.overrides.nibbles = planned->layout.nibbles;
    self.overrides.scales = planned->layout.scales;
    json_add_text(report, "path", path);
    self.problems = add_list(report, "problems");
    self.warnings = add_list(report, "warnings");
    self.networks = add_list(report, "networks");
    if (!inspect_path(&self, name, path, planned, error) || g_cancellable_set_error_if_cancelled(cancellable, error))
        return NULL;
    if (warning)
        json_array_add_string_element(self.warnings, warning);
    return json_text_of(report, TRUE);
}
