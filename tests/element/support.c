#include "support.h"

#include <dlfcn.h>
#include <ftw.h>
#include <glib/gstdio.h>
#include <json-glib/json-glib.h>
#include <math.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

/* GLib abandons its first table of quarks on purpose. It is made by a library constructor, with no symbol that a
 * suppression could name, so leaks are counted only from the end of init_gstreamer() on. */
__attribute__((section(".preinit_array"), used)) static void (*const ignore_early_leaks)(void) = __lsan_disable;
#endif

/* GStreamer's plugin scanner and gst-launch-1.0 can load a sanitized plugin only if its runtime is loaded first. */
static void pass_sanitizer_to_children(void)
{
    void *symbol = dlsym(RTLD_DEFAULT, "__asan_init");
    Dl_info runtime;

    if (symbol && dladdr(symbol, &runtime) && strstr(runtime.dli_fname, "asan")) {
        g_setenv("LD_PRELOAD", runtime.dli_fname, TRUE);
        g_setenv("ASAN_OPTIONS", "detect_leaks=0", TRUE);
    }
}

void init_gstreamer(void)
{
    pass_sanitizer_to_children();
    gst_init(NULL, NULL);
#ifdef __SANITIZE_ADDRESS__
    __lsan_enable();
#endif
}

void init_tests(int *argc, char ***argv)
{
    init_gstreamer();
    g_test_init(argc, argv, NULL);
}

int run_tests(void)
{
    int status = g_test_run();

    gst_deinit();
    return status;
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status, G_GNUC_UNUSED int type,
                        G_GNUC_UNUSED struct FTW *place)
{
    return g_remove(path);
}

static void remove_folder(gpointer folder)
{
    g_assert_no_errno(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS));
    g_free(folder);
}

char *scratch_path(const char *name)
{
    char *folder = g_dir_make_tmp("nvfp4gen-XXXXXX", NULL);

    g_assert_nonnull(folder);
    g_test_queue_destroy(remove_folder, folder);
    return g_build_filename(folder, name, NULL);
}

static void wait_for_change(Run *run)
{
    if (g_cond_wait_until(&run->changed, &run->lock, g_get_monotonic_time() + HANG_SECONDS * G_TIME_SPAN_SECOND))
        return;
    for (guint i = 0; i < run->messages->len; i++)
        gst_printerrln("%" GST_PTR_FORMAT, run->messages->pdata[i]);
    g_error("the pipeline hangs after the messages above");
}

static gboolean matches(GstMessage *message, GstMessageType types, const char *name)
{
    return !GST_MESSAGE_TYPE_IS_EXTENDED(message) && (GST_MESSAGE_TYPE(message) & types) &&
           (!name || gst_message_has_name(message, name));
}

static gboolean is_progress(GstMessage *message, const char *phase, gint64 least_done)
{
    const GstStructure *fields = gst_message_get_structure(message);
    gint64 done;

    return matches(message, GST_MESSAGE_ELEMENT, "nvfp4-progress") &&
           g_str_equal(gst_structure_get_string(fields, "phase"), phase) &&
           gst_structure_get_int64(fields, "done", &done) && done >= least_done;
}

static GstBusSyncReply record_message(G_GNUC_UNUSED GstBus *bus, GstMessage *message, gpointer user_data)
{
    Run *run = user_data;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->lock);

    g_ptr_array_add(run->messages, message);
    g_cond_broadcast(&run->changed);
    if (run->hold_phase && is_progress(message, run->hold_phase, run->hold_done)) {
        run->holding = TRUE;
        while (run->hold_phase && is_progress(message, run->hold_phase, run->hold_done))
            wait_for_change(run);
    }
    return GST_BUS_DROP;
}

static GstPadProbeReturn record_data(G_GNUC_UNUSED GstPad *pad, GstPadProbeInfo *info, gpointer user_data)
{
    Run *run = user_data;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->lock);

    if (GST_IS_BUFFER(info->data))
        g_ptr_array_add(run->buffers, gst_buffer_copy_deep(info->data));
    else
        g_ptr_array_add(run->events, gst_event_ref(info->data));
    g_cond_broadcast(&run->changed);
    return GST_PAD_PROBE_OK;
}

static Run *recorder_new(GstPad *pad)
{
    Run *run = g_new0(Run, 1);

    g_mutex_init(&run->lock);
    g_cond_init(&run->changed);
    run->messages = g_ptr_array_new_with_free_func((GDestroyNotify)gst_mini_object_unref);
    run->events = g_ptr_array_new_with_free_func((GDestroyNotify)gst_mini_object_unref);
    run->buffers = g_ptr_array_new_with_free_func((GDestroyNotify)gst_mini_object_unref);
    run->taps = g_ptr_array_new_with_free_func((GDestroyNotify)run_free);
    run->pad = pad;
    gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_DATA_DOWNSTREAM, record_data, run, NULL);
    return run;
}

Run *run_tap(Run *run, const char *element, const char *pad)
{
    g_autoptr(GstElement) owner = gst_bin_get_by_name(GST_BIN(run->pipeline), element);
    Run *tap = recorder_new(gst_element_get_static_pad(owner, pad));

    g_ptr_array_add(run->taps, tap);
    return tap;
}

static Run *run_new_valist(const char *format, va_list arguments) G_GNUC_PRINTF(1, 0);
static Run *run_new_valist(const char *format, va_list arguments)
{
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    g_autofree char *wrapped = g_strdup_printf("pipeline.( %s )", line);
    g_autoptr(GError) error = NULL;

    g_test_message("%s", line);
    GstElement *pipeline = gst_parse_launch(wrapped, &error);
    g_assert_no_error(error);

    g_autoptr(GstElement) sink = gst_bin_get_by_name(GST_BIN(pipeline), "sink");
    GstElement *gen = gst_bin_get_by_name(GST_BIN(pipeline), "gen");
    Run *run = recorder_new(sink ? gst_element_get_static_pad(sink, "sink") : gst_element_get_static_pad(gen, "src"));
    run->pipeline = gst_object_ref_sink(pipeline);
    run->gen = gen;
    gst_bus_set_sync_handler(GST_ELEMENT_BUS(run->pipeline), record_message, run, NULL);
    return run;
}

Run *run_new(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Run *run = run_new_valist(format, arguments);
    va_end(arguments);
    return run;
}

void run_free(Run *run)
{
    if (run->pipeline)
        run_set_state(run, GST_STATE_NULL);
    g_ptr_array_unref(run->taps);
    g_ptr_array_unref(run->messages);
    g_ptr_array_unref(run->events);
    g_ptr_array_unref(run->buffers);
    gst_clear_object(&run->pad);
    gst_clear_object(&run->gen);
    gst_clear_object(&run->pipeline);
    g_cond_clear(&run->changed);
    g_mutex_clear(&run->lock);
    g_free(run);
}

void run_set_state(Run *run, GstState state)
{
    g_assert_cmpint(gst_element_set_state(run->pipeline, state), !=, GST_STATE_CHANGE_FAILURE);
}

void run_preroll(Run *run)
{
    run_set_state(run, GST_STATE_PAUSED);
    g_assert_cmpint(gst_element_get_state(run->pipeline, NULL, NULL, HANG_SECONDS * GST_SECOND), ==,
                    GST_STATE_CHANGE_SUCCESS);
}

void run_rewind(Run *run)
{
    run_set_state(run, GST_STATE_READY);

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->lock);
    g_ptr_array_set_size(run->messages, 0);
    g_ptr_array_set_size(run->events, 0);
    g_ptr_array_set_size(run->buffers, 0);
}

void run_finish(Run *run)
{
    run_set_state(run, GST_STATE_PLAYING);

    GstMessage *end = run_wait(run, GST_MESSAGE_EOS | GST_MESSAGE_ERROR, NULL);
    g_autoptr(GError) error = NULL;
    if (GST_MESSAGE_TYPE(end) == GST_MESSAGE_ERROR)
        gst_message_parse_error(end, &error, NULL);
    g_assert_no_error(error);
}

void run_fail(Run *run, GQuark domain, int code, const char *words)
{
    /* An error that comes early enough makes the state change fail. */
    gst_element_set_state(run->pipeline, GST_STATE_PLAYING);

    GstMessage *end = run_wait(run, GST_MESSAGE_EOS | GST_MESSAGE_ERROR, NULL);
    g_autoptr(GError) error = NULL;
    g_assert_cmpstr(GST_MESSAGE_TYPE_NAME(end), ==, "error");
    gst_message_parse_error(end, &error, NULL);
    g_assert_error(error, domain, code);
    g_assert_true(GST_MESSAGE_SRC(end) == GST_OBJECT(run->gen));
    assert_contains(error->message, words);
}

GstMessage *run_wait_nth(Run *run, GstMessageType types, const char *name, guint index)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->lock);

    for (guint i = 0;; i++) {
        while (i == run->messages->len)
            wait_for_change(run);
        if (matches(run->messages->pdata[i], types, name) && index-- == 0)
            return run->messages->pdata[i];
    }
}

GstMessage *run_wait(Run *run, GstMessageType types, const char *name)
{
    return run_wait_nth(run, types, name, 0);
}

GPtrArray *run_messages(Run *run, GstMessageType types, const char *name)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->lock);
    GPtrArray *found = g_ptr_array_new();

    for (guint i = 0; i < run->messages->len; i++) {
        if (matches(run->messages->pdata[i], types, name))
            g_ptr_array_add(found, run->messages->pdata[i]);
    }
    return found;
}

guint run_count(Run *run, GstMessageType types, const char *name)
{
    g_autoptr(GPtrArray) found = run_messages(run, types, name);

    return found->len;
}

static GstEvent *last_event_locked(Run *run, GstEventType type)
{
    for (guint i = run->events->len; i > 0; i--) {
        if (GST_EVENT_TYPE(run->events->pdata[i - 1]) == type)
            return run->events->pdata[i - 1];
    }
    return NULL;
}

GstEvent *run_last_event(Run *run, GstEventType type)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->lock);

    return last_event_locked(run, type);
}

void run_wait_for_event(Run *run, GstEventType type)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->lock);

    while (!last_event_locked(run, type))
        wait_for_change(run);
}

gboolean run_noticed(Run *run, GstMessageType type, const char *words)
{
    g_autoptr(GPtrArray) notices = run_messages(run, type, NULL);

    for (guint i = 0; i < notices->len; i++) {
        g_autoptr(GError) notice = NULL;
        (type == GST_MESSAGE_INFO ? gst_message_parse_info : gst_message_parse_warning)(notices->pdata[i], &notice,
                                                                                        NULL);
        if (GST_MESSAGE_SRC(notices->pdata[i]) == GST_OBJECT(run->gen) && strstr(notice->message, words))
            return TRUE;
    }
    return FALSE;
}

void run_wait_for_notice(Run *run, GstMessageType type, const char *words)
{
    for (guint seen = 0; !run_noticed(run, type, words); seen++)
        run_wait_nth(run, type, NULL, seen);
}

const GstStructure *run_nth_outcome(Run *run, guint clip, const char *result)
{
    const GstStructure *fields = gst_message_get_structure(run_wait_nth(run, GST_MESSAGE_ELEMENT, "nvfp4-clip", clip));

    g_assert_cmpuint(g_value_get_uint(gst_structure_get_value(fields, "clip")), ==, clip);
    g_assert_cmpstr(gst_structure_get_string(fields, "result"), ==, result);
    return fields;
}

const GstStructure *run_outcome(Run *run, const char *result)
{
    return run_nth_outcome(run, 0, result);
}

char *run_prompts(Run *run)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->lock);
    GString *prompts = g_string_new(NULL);

    for (guint i = 0; i < run->events->len; i++) {
        g_autofree char *comment = NULL;
        GstTagList *tags;

        if (GST_EVENT_TYPE(run->events->pdata[i]) != GST_EVENT_TAG)
            continue;
        gst_event_parse_tag(run->events->pdata[i], &tags);
        g_assert_true(gst_tag_list_get_string(tags, GST_TAG_COMMENT, &comment));
        g_autoptr(JsonNode) settings = json_from_string(comment, NULL);
        g_assert_nonnull(settings);
        g_string_append_printf(prompts, "%s%s", prompts->len ? "|" : "",
                               json_object_get_string_member(json_node_get_object(settings), "prompt"));
    }
    return g_string_free(prompts, FALSE);
}

void run_ask_to_hold(Run *run, const char *phase, gint64 done)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->lock);

    run->hold_phase = phase;
    run->hold_done = done;
    run->holding = FALSE;
    g_cond_broadcast(&run->changed);
}

void run_wait_for_hold(Run *run)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->lock);

    while (!run->holding)
        wait_for_change(run);
}

void run_hold_at(Run *run, const char *phase, gint64 done)
{
    run_ask_to_hold(run, phase, done);
    run_set_state(run, GST_STATE_PLAYING);
    run_wait_for_hold(run);
}

void run_release(Run *run)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->lock);

    run->hold_phase = NULL;
    g_cond_broadcast(&run->changed);
}

static gboolean reached_locked(Run *run, const char *phase, gint64 done)
{
    for (guint i = 0; i < run->messages->len; i++) {
        if (is_progress(run->messages->pdata[i], phase, done))
            return TRUE;
    }
    return FALSE;
}

gboolean run_reached(Run *run, const char *phase, gint64 done)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->lock);

    return reached_locked(run, phase, done);
}

void run_wait_for_progress(Run *run, const char *phase, gint64 done)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->lock);

    while (!reached_locked(run, phase, done))
        wait_for_change(run);
}

GstBuffer *run_buffer(Run *run, guint index)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->lock);

    while (index >= run->buffers->len)
        wait_for_change(run);
    return run->buffers->pdata[index];
}

GstCaps *run_caps(Run *run)
{
    GstCaps *caps = NULL;

    run_wait_for_event(run, GST_EVENT_CAPS);
    gst_event_parse_caps(run_last_event(run, GST_EVENT_CAPS), &caps);
    return caps;
}

void append_pixels(GByteArray *pixels, const GstVideoFrame *frame)
{
    for (int component = 0; component < 3; component++) {
        const guint8 *data = GST_VIDEO_FRAME_COMP_DATA(frame, component);
        for (gsize y = 0; y < (gsize)GST_VIDEO_FRAME_COMP_HEIGHT(frame, component); y++) {
            const guint8 *row = data + y * GST_VIDEO_FRAME_COMP_STRIDE(frame, component);
            for (gsize x = 0; x < (gsize)GST_VIDEO_FRAME_COMP_WIDTH(frame, component); x++)
                g_byte_array_append(pixels, row + x * GST_VIDEO_FRAME_COMP_PSTRIDE(frame, component), 1);
        }
    }
}

GBytes *run_pixels(Run *run)
{
    GByteArray *pixels = g_byte_array_new();
    GstVideoInfo info;

    g_assert_true(gst_video_info_from_caps(&info, run_caps(run)));
    for (guint i = 0; i < run->buffers->len; i++) {
        GstVideoFrame frame;

        g_assert_true(gst_video_frame_map(&frame, &info, run->buffers->pdata[i], GST_MAP_READ));
        append_pixels(pixels, &frame);
        gst_video_frame_unmap(&frame);
    }
    g_assert_cmpuint(pixels->len, >, 0);
    return g_byte_array_free_to_bytes(pixels);
}

GBytes *pixels_of(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autoptr(Run) run = run_new_valist(format, arguments);
    va_end(arguments);

    run_finish(run);
    return run_pixels(run);
}

GBytes *buffer_bytes(GstBuffer *buffer)
{
    gpointer data;
    gsize size;

    gst_buffer_extract_dup(buffer, 0, gst_buffer_get_size(buffer), &data, &size);
    return g_bytes_new_take(data, size);
}

gboolean same_frames(GBytes *a, guint first_of_a, GBytes *b, guint first_of_b, guint count)
{
    const void *x = g_bytes_get_region(a, TINY_FRAME_BYTES, first_of_a * TINY_FRAME_BYTES, count);
    const void *y = g_bytes_get_region(b, TINY_FRAME_BYTES, first_of_b * TINY_FRAME_BYTES, count);

    g_assert_true(x && y);
    return memcmp(x, y, count * TINY_FRAME_BYTES) == 0;
}

double psnr(GBytes *a, GBytes *b)
{
    gsize size, other_size;
    const guint8 *x = g_bytes_get_data(a, &size), *y = g_bytes_get_data(b, &other_size);
    double sum = 0;

    g_assert_cmpuint(size, ==, other_size);
    for (gsize i = 0; i < size; i++)
        sum += (x[i] - y[i]) * (x[i] - y[i]);

    double decibels = sum > 0 ? 10 * log10(255.0 * 255.0 * (double)size / sum) : INFINITY;
    g_test_message("%.1f dB", decibels);
    return decibels;
}
