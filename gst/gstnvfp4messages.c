#include "gstnvfp4messages.h"

#include "internal/size_text.h"

#define LISTENER_PATIENCE (500 * G_TIME_SPAN_MILLISECOND)

static const char *phase_name(Nvfp4Phase phase)
{
    switch (phase) {
    case NVFP4_PHASE_DOWNLOAD:
        return "download";
    case NVFP4_PHASE_LOAD:
        return "load";
    case NVFP4_PHASE_ENCODE:
        return "encode";
    case NVFP4_PHASE_DENOISE:
        return "denoise";
    case NVFP4_PHASE_DECODE:
        return "decode";
    case NVFP4_PHASE_SCREEN:
        return "screen";
    }
    return "unknown";
}

static GstResourceError resource_code(Nvfp4Error code)
{
    switch (code) {
    case NVFP4_ERROR_NOT_FOUND:
        return GST_RESOURCE_ERROR_NOT_FOUND;
    case NVFP4_ERROR_BAD_MODEL:
        return GST_RESOURCE_ERROR_READ;
    case NVFP4_ERROR_BAD_SETTING:
        return GST_RESOURCE_ERROR_SETTINGS;
    case NVFP4_ERROR_BLOCKED:
        return GST_RESOURCE_ERROR_NOT_AUTHORIZED;
    case NVFP4_ERROR_OUT_OF_MEMORY:
        return GST_RESOURCE_ERROR_NO_SPACE_LEFT;
    case NVFP4_ERROR_DEVICE_LOST:
        break;
    }
    return GST_RESOURCE_ERROR_FAILED;
}

static GstBus *application_bus(GstElement *element)
{
    g_autoptr(GstObject) parent = gst_element_get_parent(element);

    return parent ? application_bus(GST_ELEMENT(parent)) : gst_element_get_bus(element);
}

void gst_nvfp4_wait_for_listener(GstElement *element, GCancellable *cancellable)
{
    g_autoptr(GstBus) bus = application_bus(element);
    gint64 deadline = g_get_monotonic_time() + LISTENER_PATIENCE;

    while (bus && gst_bus_have_pending(bus) && !g_cancellable_is_cancelled(cancellable) &&
           g_get_monotonic_time() < deadline)
        g_usleep(G_TIME_SPAN_MILLISECOND);
}

void gst_nvfp4_post_error(GstElement *element, const GError *error)
{
    gboolean from_engine = error->domain == NVFP4_ERROR;
    GQuark domain = from_engine ? GST_RESOURCE_ERROR : error->domain;
    int code = from_engine ? (int)resource_code(error->code) : error->code;

    GST_WARNING_OBJECT(element, "error: %s", error->message);
    gst_element_message_full(element, GST_MESSAGE_ERROR, domain, code, g_strdup(error->message), NULL, __FILE__,
                             GST_FUNCTION, __LINE__);
}

GstFlowReturn gst_nvfp4_post_stream_error(GstElement *element, const GError *error, GCancellable *flushing)
{
    if (g_error_matches(error, G_IO_ERROR, G_IO_ERROR_CANCELLED))
        return GST_FLOW_FLUSHING;
    gst_nvfp4_wait_for_listener(element, flushing);
    gst_nvfp4_post_error(element, error);
    return GST_FLOW_ERROR;
}

void gst_nvfp4_post_notice(GstElement *element, Nvfp4Notice level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autoptr(GError) notice = g_error_new_valist(GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS, format, arguments);
    va_end(arguments);

    GST_INFO_OBJECT(element, "notice: %s", notice->message);
    /* Of an info message, gst-launch-1.0 prints only the debug string. */
    gst_element_post_message(element, level == NVFP4_NOTICE_INFO
                                          ? gst_message_new_info(GST_OBJECT(element), notice, notice->message)
                                          : gst_message_new_warning(GST_OBJECT(element), notice, NULL));
}

void gst_nvfp4_forward_notice(Nvfp4Notice level, const char *text, gpointer element)
{
    gst_nvfp4_post_notice(element, level, "%s", text);
}

void gst_nvfp4_warn_if_started(GstElement *element, const GParamSpec *changed)
{
    GST_OBJECT_LOCK(element);
    gboolean started = GST_STATE(element) > GST_STATE_READY;
    GST_OBJECT_UNLOCK(element);

    if (started)
        gst_nvfp4_post_notice(element, NVFP4_NOTICE_WARNING,
                              "The new value of %s takes effect at the next start from READY.", changed->name);
}

void gst_nvfp4_post_progress(GstElement *element, guint clip, const GstNvfp4Progress *progress)
{
    GstStructure *fields = gst_structure_new_empty("nvfp4-progress");

    gst_structure_set(fields, "clip", G_TYPE_UINT, clip, "phase", G_TYPE_STRING, phase_name(progress->phase), NULL);
    gst_structure_set(fields, "done", G_TYPE_INT64, progress->done, "total", G_TYPE_INT64, progress->total, NULL);
    gst_structure_set(fields, "eta", G_TYPE_DOUBLE, progress->eta, NULL);
    gst_element_post_message(element, gst_message_new_element(GST_OBJECT(element), fields));
}

void gst_nvfp4_post_progress_text(GstElement *element, const GstNvfp4Progress *progress)
{
    g_autoptr(GString) text = g_string_new(NULL);

    if (progress->phase == NVFP4_PHASE_DOWNLOAD) {
        g_autofree char *done = file_size_text(progress->done), *total = file_size_text(progress->total);
        g_string_printf(text, "%s of %s", done, total);
    } else {
        g_string_printf(text, "%" G_GINT64_FORMAT " of %" G_GINT64_FORMAT, progress->done, progress->total);
    }
    if (progress->eta >= 1) {
        guint seconds = (guint)MIN(progress->eta, G_MAXUINT);
        g_string_append_printf(text, ", %u:%02u:%02u left", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    /* Always COMPLETE. After START or CONTINUE, applications hold back PLAYING, and the last frames wait for it. */
    gst_element_post_message(element, gst_message_new_progress(GST_OBJECT(element), GST_PROGRESS_TYPE_COMPLETE,
                                                               phase_name(progress->phase), text->str));
}

void gst_nvfp4_post_play(GstElement *element, guint clip, GstClockTime timestamp, double delay)
{
    GstStructure *fields = gst_structure_new("nvfp4-play", "clip", G_TYPE_UINT, clip, "timestamp", G_TYPE_UINT64,
                                             timestamp, "delay", G_TYPE_DOUBLE, delay, NULL);

    GST_INFO_OBJECT(element, "%" GST_PTR_FORMAT, fields);
    gst_element_post_message(element, gst_message_new_element(GST_OBJECT(element), fields));
}

static const char *result_name(const GError *error)
{
    if (!error)
        return "complete";
    if (g_error_matches(error, G_IO_ERROR, G_IO_ERROR_CANCELLED))
        return "cancelled";
    return g_error_matches(error, NVFP4_ERROR, NVFP4_ERROR_BLOCKED) ? "blocked" : "failed";
}

void gst_nvfp4_post_outcome(GstElement *element, guint clip, const GstNvfp4Outcome *outcome)
{
    GstStructure *fields = gst_structure_new("nvfp4-clip", "clip", G_TYPE_UINT, clip, NULL);

    if (outcome->has_seed)
        gst_structure_set(fields, "seed", G_TYPE_UINT64, outcome->seed, NULL);
    gst_structure_set(fields, "frames", G_TYPE_UINT, outcome->frames, NULL);
    gst_structure_set(fields, "result", G_TYPE_STRING, result_name(outcome->error), NULL);
    gst_structure_set(fields, "reason", G_TYPE_STRING, outcome->error ? outcome->error->message : "", NULL);
    gst_structure_set(fields, "altered", G_TYPE_UINT, outcome->altered, NULL);
    GST_INFO_OBJECT(element, "%" GST_PTR_FORMAT, fields);
    gst_element_post_message(element, gst_message_new_element(GST_OBJECT(element), fields));
}
