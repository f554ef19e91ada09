/* The order of a conversion: refuse what headers can tell, write each part under a temporary name, and rename. */
#include <nvfp4/hub.h>

#include "convert/selection.h"
#include "convert/source.h"
#include "convert/staging.h"
#include "convert/stream.h"
#include "runtime/context.h"
#include "runtime/error.h"
#include "runtime/host.h"
#include "runtime/json_text.h"

/* A config's quantization_config must describe the new file. Where it does already, a copy will do. */
static gboolean edit_config(Part *part, Nvfp4Layout layout, GError **error)
{
    g_autoptr(JsonObject) config = read_json_object(part->original, error);
    if (!config)
        return FALSE;
    if (layout == NVFP4_LAYOUT_MODELOPT)
        json_object_set_member(config, "quantization_config", network_modelopt_config(part->network));
    else if (json_object_has_member(config, "quantization_config"))
        json_object_remove_member(config, "quantization_config");
    else
        return TRUE;
    part->text = json_text_of(config, TRUE);
    return TRUE;
}

/* Makes each part's header or text, and counts the bytes to read and to write. */
static gboolean plan_parts(Source *source, const char *name, Stream *stream, guint64 *size, GError **error)
{
    for (guint i = 0; i < source->parts->len; i++) {
        Part *part = &g_array_index(source->parts, Part, i);
        Network *network = part->network;
        if (part->original) {
            if (network && !edit_config(part, stream->options->layout, error))
                return FALSE;
            stream->total += part->text ? 0 : part->size;
            *size += part->text ? strlen(part->text) : part->size;
        } else {
            network_lay_out(network, stream->options, name);
            for (guint j = 0; j < network->items->len; j++)
                stream->total += g_array_index(network->items, Item, j).source->size;
            *size += network->header->len + network->data_size;
        }
    }
    return TRUE;
}

static gboolean write_part(Stream *stream, const Part *part, const Staging *staging, GError **error)
{
    g_autofree char *path = g_build_filename(staging->unfinished, part->name, NULL);
    g_autoptr(OutputFile) file = output_file_create(path, error);
    if (!file)
        return FALSE;
    gboolean written = part->text       ? output_file_write(file, part->text, strlen(part->text), 0, error)
                       : part->original ? stream_copy(stream, part->original, part->size, file, error)
                                        : stream_network(stream, part->network, file, error);
    return written && output_file_finish(file, error);
}

static void tell_what_is_left_out(const Source *source, const Nvfp4ConvertOptions *options, gboolean one_file)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (guint i = 0; i < source->left_out->len; i++)
        g_string_append_printf(names, "%s%s", i ? ", " : "", (const char *)source->left_out->pdata[i]);
    if (names->len)
        convert_notice(options, "%s, so these are left out: %s.",
                       one_file ? "The destination is one file" : "Generation does not read them", names->str);
}

static gboolean names_one_file(const char *path, const char *destination)
{
    g_autofree char *lower = g_ascii_strdown(destination, -1);
    return !g_file_test(path, G_FILE_TEST_IS_DIR) || g_str_has_suffix(lower, ".safetensors");
}

gboolean nvfp4_convert(Nvfp4Context *context, const char *name, const char *destination,
                       const Nvfp4ConvertOptions *options, GCancellable *cancellable, GError **error)
{
    g_return_val_if_fail(context && name && destination && options, FALSE);
    if (!convert_check_options(options, error))
        return FALSE;
    /* This comes first, so that a mistyped folder is not found only after a download. */
    g_autoptr(Staging) staging = staging_new(destination, error);
    if (!staging)
        return FALSE;
    g_autofree char *path = nvfp4_fetch(name, options->offline ? NVFP4_FETCH_OFFLINE : 0, options->progress,
                                        options->progress_data, cancellable, error);
    if (!path)
        return FALSE;
    gboolean one_file = names_one_file(path, destination);
    g_autoptr(Source) source = source_open(&context->files, path, one_file, error);
    if (!source)
        return FALSE;
    if (one_file && g_str_has_suffix(destination, "/"))
        return fail(error, NVFP4_ERROR_BAD_SETTING,
                    "%s is one file, and becomes one. Name it, as in %smodel.safetensors.", path, destination);
    for (guint i = 0; i < source->paths->len; i++)
        if (!staging_spares(staging, source->paths->pdata[i], error))
            return FALSE;

    Stream stream = {options, context->pool, .isa = isa_detect(), .cancellable = cancellable};
    stream.threads = (int)(options->threads ? options->threads : host_threads());
    g_autofree char *public_name = source_public_name(name, path);
    guint64 size = 0;
    if (!select_layers(source->networks, options, error) || !plan_parts(source, public_name, &stream, &size, error))
        return FALSE;
    gboolean begun = staging_begin(staging, !one_file, size, options, cancellable, error);
    if (options->keep_existing && g_file_test(destination, G_FILE_TEST_EXISTS)) {
        g_clear_error(error);
        return TRUE;
    }
    if (!begun)
        return FALSE;
    tell_what_is_left_out(source, options, one_file);

    stream.started = g_get_monotonic_time();
    stream_advance(&stream, 0);
    for (guint i = 0; i < source->parts->len; i++)
        if (!write_part(&stream, &g_array_index(source->parts, Part, i), staging, error))
            return FALSE;
    return !g_cancellable_set_error_if_cancelled(cancellable, error) && staging_commit(staging, error);
}
