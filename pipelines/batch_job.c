/* Runs one job. Its file is written as OUTPUT.part, and takes its name only when all of it is on the disk. */

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>

#include "batch.h"

void runner_unload(Runner *runner)
{
    if (runner->generator)
        gst_element_set_state(runner->generator, GST_STATE_NULL);
    gst_clear_object(&runner->generator);
}

/* Sets every property, so that nothing is left of the last job. */
static void configure_generator(Runner *runner, const Job *job)
{
    if (runner->generator && !g_str_equal(GST_OBJECT_NAME(runner->generator), job->element))
        runner_unload(runner);
    if (!runner->generator)
        runner->generator = gst_object_ref_sink(gst_element_factory_make(job->element, job->element));

    GObject *generator = G_OBJECT(runner->generator);
    g_autofree GParamSpec **pspecs = g_object_class_list_properties(G_OBJECT_GET_CLASS(generator), NULL);
    for (GParamSpec **pspec = pspecs; *pspec; pspec++) {
        const GValue *value = gst_structure_get_value(job->properties, (*pspec)->name);
        if ((*pspec)->owner_type == G_OBJECT_TYPE(generator) && ((*pspec)->flags & G_PARAM_WRITABLE))
            g_object_set_property(generator, (*pspec)->name, value ? value : g_param_spec_get_default_value(*pspec));
    }
    if (!gst_structure_has_field(job->properties, "seed"))
        g_object_set(generator, "seed", (guint64)g_random_int(), NULL);
    if (runner->device)
        g_object_set(generator, "device", runner->device, NULL);
}

static const char *source_of(const Job *job)
{
    return job->input ? job->input : job->init;
}

/* The pipeline keeps it alive. */
static GstElement *child(GstElement *pipeline, const char *name)
{
    g_autoptr(GstElement) element = gst_bin_get_by_name(GST_BIN(pipeline), name);
    return element;
}

/* Only jpegparse reads a photo's orientation, and decodebin does not use it unasked. */
static void enlist_jpegparse(const char *path)
{
    g_autoptr(GstElementFactory) parser = gst_element_factory_find("jpegparse");

    if (parser)
        gst_plugin_feature_set_rank(GST_PLUGIN_FEATURE(parser), GST_RANK_PRIMARY);
    else if (g_regex_match_simple("\\.jpe?g$", path, G_REGEX_CASELESS | G_REGEX_RAW, 0))
        g_printerr("%s: warning: without jpegparse, its orientation is ignored. Install gstreamer1.0-plugins-bad.\n",
                   path);
}

/* All but the generator. The job's text goes into properties, and never into the description. */
static GstElement *make_pipeline(const Job *job, const char *part, GError **error)
{
    const char *source = source_of(job);
    g_autofree char *description =
        g_strconcat("capsfilter name=video ! videoconvert ! x264enc ! mp4mux name=mux ! filesink name=sink ",
                    source ? "filesrc name=source ! decodebin ! videoconvert name=pictures " : "",
                    job->sound ? "audioconvert name=sound ! audioresample ! avenc_aac ! mux." : "", NULL);
    GstElement *pipeline = gst_parse_launch_full(description, NULL, GST_PARSE_FLAG_FATAL_ERRORS, error);

    if (!pipeline)
        return NULL;
    g_object_set(child(pipeline, "video"), "caps", job->caps, NULL);
    g_object_set(child(pipeline, "sink"), "location", part, NULL);
    if (source)
        g_object_set(child(pipeline, "source"), "location", source, NULL);
    return gst_object_ref_sink(pipeline);
}

static gboolean attach(GstElement *generator, GstElement *pipeline, const Job *job, GError **error)
{
    gst_bin_add(GST_BIN(pipeline), generator);
    if (gst_element_link_pads(generator, "src", child(pipeline, "video"), NULL) &&
        (!job->input || gst_element_link_pads(child(pipeline, "pictures"), NULL, generator, "sink")) &&
        (!job->init || gst_element_link_pads(child(pipeline, "pictures"), NULL, generator, "init")) &&
        (!job->sound || gst_element_link_pads(generator, "audio", child(pipeline, "sound"), NULL)))
        return TRUE;
    g_set_error(error, GST_CORE_ERROR, GST_CORE_ERROR_NEGOTIATION, "The encoders cannot take this size or rate.");
    return FALSE;
}

static void detach(GstElement *generator, GstElement *pipeline)
{
    gst_element_set_state(pipeline, GST_STATE_READY);
    gst_bin_remove(GST_BIN(pipeline), generator);
    gst_element_set_state(pipeline, GST_STATE_NULL);

    for (const char *const *name = (const char *const[]){"init", "audio", NULL}; *name; name++) {
        g_autoptr(GstPad) pad = gst_element_get_static_pad(generator, *name);
        if (pad)
            gst_element_release_request_pad(generator, pad);
    }
}

/* The generator's errors say it all. Other elements' do not name their file. */
static void explain(GstMessage *message, GstElement *pipeline, const Job *job, GError **error)
{
    gboolean reading = source_of(job) && GST_MESSAGE_SRC(message) != GST_OBJECT(child(pipeline, "sink"));

    gst_message_parse_error(message, error, NULL);
    if (!g_str_has_prefix(G_OBJECT_TYPE_NAME(GST_MESSAGE_SRC(message)), "GstNvfp4"))
        g_prefix_error(error, "%s: ", reading ? source_of(job) : job->output);
}

static gboolean play(GstElement *pipeline, const Job *job, GError **error)
{
    g_autoptr(GstBus) bus = gst_element_get_bus(pipeline);

    gst_element_set_state(pipeline, GST_STATE_PLAYING);
    for (;;) {
        g_autoptr(GstMessage) message = gst_bus_timed_pop_filtered(
            bus, GST_CLOCK_TIME_NONE, GST_MESSAGE_EOS | GST_MESSAGE_ERROR | GST_MESSAGE_WARNING);
        g_autoptr(GError) warning = NULL;

        if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_EOS)
            return TRUE;
        if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR) {
            explain(message, pipeline, job, error);
            return FALSE;
        }
        gst_message_parse_warning(message, &warning, NULL);
        /* No error need follow this, and the generator would wait for ever. */
        if (g_error_matches(warning, GST_PARSE_ERROR, GST_PARSE_ERROR_DELAYED_LINK)) {
            g_set_error(error, GST_STREAM_ERROR, GST_STREAM_ERROR_WRONG_TYPE,
                        "%s has no pictures that GStreamer can decode.", source_of(job));
            return FALSE;
        }
        g_printerr("%s: warning: %s\n", job->output, warning->message);
    }
}

static gboolean system_error(GError **error, const char *action, const char *path)
{
    int code = errno;

    g_set_error(error, G_IO_ERROR, g_io_error_from_errno(code), "Cannot %s %s: %s.", action, path, g_strerror(code));
    return FALSE;
}

/* Without the sync, a power cut could leave the name on a file with no contents. */
static gboolean publish(const char *part, const char *output, GError **error)
{
    int descriptor = g_open(part, O_WRONLY | O_CLOEXEC, 0);
    gboolean done = descriptor >= 0 && g_fsync(descriptor) == 0 && g_rename(part, output) == 0;

    if (!done)
        system_error(error, "write", output);
    if (descriptor >= 0)
        g_close(descriptor, NULL);
    return done;
}

gboolean run_job(Runner *runner, const Job *job, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(job->output), *part = g_strconcat(job->output, ".part", NULL);

    if (g_mkdir_with_parents(folder, 0777) != 0)
        return system_error(error, "make the folder", folder);
    g_autoptr(GstElement) pipeline = make_pipeline(job, part, error);
    if (!pipeline)
        return FALSE;

    if (source_of(job))
        enlist_jpegparse(source_of(job));
    configure_generator(runner, job);
    gst_element_set_context(pipeline, runner->context);
    gboolean done = attach(runner->generator, pipeline, job, error) && play(pipeline, job, error);
    detach(runner->generator, pipeline);

    done = done && publish(part, job->output, error);
    if (!done)
        g_unlink(part);
    return done;
}
