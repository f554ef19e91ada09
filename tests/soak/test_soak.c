/* Long and disorderly use. With -m slow: 1,000 state changes and 500 clips. */

#include <malloc.h>
#include <nvfp4/nvfp4.h>
#include <unistd.h>

#include "families.h"
#include "locks.h"
#include "player.h"
#include "scenes.h"

enum { SIDE = 32, GENERATORS = 4 };

#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__
#define SANITIZED TRUE /* and so memory is not given back at once */
#else
#define SANITIZED FALSE
#endif

/* Flatness */

typedef struct {
    gint64 resident, heap; /* KiB */
    guint files, threads;
} Footprint;

static guint count_entries(const char *path)
{
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    guint count = 0;

    while (g_dir_read_name(folder))
        count++;
    return count;
}

static Footprint measure(void)
{
    g_autofree char *status = NULL;

    malloc_trim(0);
    g_assert_true(g_file_get_contents("/proc/self/status", &status, NULL, NULL));
    struct mallinfo2 heap = mallinfo2();
    return (Footprint){g_ascii_strtoll(strstr(status, "RssAnon:") + strlen("RssAnon:"), NULL, 10),
                       (gint64)(heap.uordblks + heap.hblkhd) / 1024, count_entries("/proc/self/fd"),
                       count_entries("/proc/self/task")};
}

static void assert_flat(Footprint before)
{
    enum { RESIDENT_SLACK = 4096, HEAP_SLACK = 128, PATIENCE = 500 /* tries */ };

    /* A thread that has been let go takes a moment to end. If it never does, the alarm goes off. */
    while (count_entries("/proc/self/task") > before.threads)
        g_usleep(G_TIME_SPAN_MILLISECOND);
    Footprint after = measure();
    /* Another thread may still be freeing the last clip, or the last pipeline and its bus. */
    for (int i = 0; i < PATIENCE && (after.files > before.files || after.heap > before.heap + HEAP_SLACK); i++) {
        g_usleep(10 * G_TIME_SPAN_MILLISECOND);
        after = measure();
    }
    g_test_message("resident %" G_GINT64_FORMAT " to %" G_GINT64_FORMAT " KiB, heap %" G_GINT64_FORMAT
                   " to %" G_GINT64_FORMAT " KiB, files %u to %u, threads %u to %u",
                   before.resident, after.resident, before.heap, after.heap, before.files, after.files, before.threads,
                   after.threads);
    g_assert_cmpuint(after.files, <=, before.files);
    if (!SANITIZED) {
        g_assert_cmpint(after.resident, <=, before.resident + RESIDENT_SLACK);
        g_assert_cmpint(after.heap, <=, before.heap + HEAP_SLACK);
    }
}

/* State changes */

typedef struct {
    Player *player;
    gboolean has_previews;
    GstState state;
    gboolean inputs_cut; /* since the last start */
    GstPad *extra;       /* a preview pad of our own, */
    GstElement *screen;  /* and its sink */
} Monkey;

static gboolean one_in(int count)
{
    return g_test_rand_int_range(0, count) == 0;
}

static gpointer any_child(const Monkey *monkey)
{
    GList *children = GST_BIN_CHILDREN(monkey->player->pipeline);

    return g_list_nth_data(children, g_test_rand_int_range(0, (int)g_list_length(children)));
}

static gboolean is_a(gpointer element, const char *prefix)
{
    return element && g_str_has_prefix(GST_OBJECT_NAME(gst_element_get_factory(element)), prefix);
}

static void cancel(Monkey *monkey)
{
    if (monkey->player->gen)
        g_signal_emit_by_name(monkey->player->gen, "cancel");
}

static void flush_outputs(Monkey *monkey)
{
    if (!is_a(monkey->player->gen, "nvfp4gen"))
        return;
    gst_element_send_event(monkey->player->gen, gst_event_new_flush_start());
    gst_element_send_event(monkey->player->gen, gst_event_new_flush_stop(one_in(2)));
}

static void flush_an_input(Monkey *monkey)
{
    GstElement *child = any_child(monkey);

    if (is_a(child, "videotestsrc") && monkey->state >= GST_STATE_PAUSED) {
        monkey->inputs_cut = TRUE;
        gst_element_seek_simple(child, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, 0);
    }
}

/* A source does not return from this while a paused sink holds it. A flush pauses a sink under a playing pipeline, and
 * GStreamer cannot resume it meanwhile. */
static void end_stream(Monkey *monkey)
{
    GstElement *pipeline = monkey->player->pipeline;
    gboolean playing = monkey->state == GST_STATE_PLAYING;

    GST_STATE_LOCK(pipeline);
    for (const GList *child = GST_BIN_CHILDREN(pipeline); child && playing; child = child->next) {
        GstState state;
        playing =
            gst_element_get_state(child->data, &state, NULL, 0) != GST_STATE_CHANGE_ASYNC && state == GST_STATE_PLAYING;
    }
    if (playing)
        gst_element_send_event(pipeline, gst_event_new_eos());
    GST_STATE_UNLOCK(pipeline);
}

/* Sets an element's properties again, and gives the generator another seed. */
static void set_properties(Monkey *monkey)
{
    GObject *child = any_child(monkey);
    g_autofree GParamSpec **specs = g_object_class_list_properties(G_OBJECT_GET_CLASS(child), NULL);

    for (GParamSpec **spec = specs; is_a(child, "nvfp4") && *spec; spec++) {
        g_auto(GValue) value = G_VALUE_INIT;

        g_object_get_property(child, (*spec)->name, &value);
        if (g_str_has_prefix(g_type_name((*spec)->owner_type), "GstNvfp4") && !g_param_value_defaults(*spec, &value))
            g_object_set_property(child, (*spec)->name, &value);
    }
    if (monkey->player->gen)
        g_object_set(monkey->player->gen, "seed", (guint64)g_test_rand_int(), NULL);
}

static void release_pad(Monkey *monkey)
{
    if (!monkey->extra)
        return;
    gst_element_release_request_pad(monkey->player->gen, monkey->extra);
    gst_clear_object(&monkey->extra);
    gst_element_set_locked_state(monkey->screen, TRUE); /* the bin may be changing state on another thread */
    gst_element_set_state(monkey->screen, GST_STATE_NULL);
    gst_bin_remove(GST_BIN(monkey->player->pipeline), monkey->screen);
}

/* After the start, it is refused. */
static void request_pad(Monkey *monkey)
{
    GstElement *gen = monkey->player->gen;
    guint guardrail = 0;

    if (monkey->extra || !monkey->has_previews || !is_a(gen, "nvfp4gen"))
        return;
    g_object_get(gen, "guardrail", &guardrail, NULL);
    g_autoptr(GstPad) taken = gst_element_get_static_pad(gen, "preview");
    if (taken || guardrail || !(monkey->extra = gst_element_request_pad_simple(gen, "preview")))
        return;
    monkey->screen = gst_element_factory_make("fakesink", NULL);
    gst_bin_add(GST_BIN(monkey->player->pipeline), monkey->screen);
    g_assert_true(gst_element_link_pads(gen, "preview", monkey->screen, "sink"));
}

static void dawdle(G_GNUC_UNUSED Monkey *monkey)
{
    g_usleep(g_test_rand_int_range(0, 1 << g_test_rand_int_range(1, SANITIZED ? 19 : 17)));
}

static void change_state(Monkey *monkey, GstState state)
{
    alarm(HANG_SECONDS);
    gst_element_set_state(monkey->player->pipeline, state);
    monkey->state = state;

    /* A flush may drop all that a short input had. */
    g_autoptr(GError) error = player_take_error(monkey->player);
    if (error && !(monkey->inputs_cut && strstr(error->message, "input ended")))
        g_assert_no_error(error);
    monkey->inputs_cut &= state >= GST_STATE_PAUSED;
}

/* Whatever has been done to a pipeline, it then makes the frames that it made when it was new. */
static void shake(const Scene *scene, guint changes)
{
    static void (*const deeds[])(Monkey *) = {
        cancel,      flush_outputs, flush_an_input, flush_an_input, end_stream, set_properties,
        request_pad, release_pad,   dawdle,         dawdle,         dawdle,     dawdle,
    };
    g_autoptr(Player) player = player_new(scene->line);
    Monkey monkey = {player, .has_previews = !g_str_has_prefix(scene->name, "h3"), .state = GST_STATE_NULL};
    Seen fresh = player_finish(player);

    g_test_message("%s", scene->name);
    g_assert_no_error(fresh.error);
    locks_set_jitter(TRUE);
    for (guint i = 0; i < changes; i++) {
        change_state(&monkey, GST_STATE_NULL + (monkey.state - GST_STATE_NULL + g_test_rand_int_range(1, 4)) % 4);
        while (!one_in(5))
            deeds[g_test_rand_int_range(0, G_N_ELEMENTS(deeds))](&monkey);
    }
    change_state(&monkey, GST_STATE_NULL);
    locks_set_jitter(FALSE);
    release_pad(&monkey);
    player_stop(player);

    if (player->gen)
        g_object_set(player->gen, "seed", (guint64)0, NULL);
    Seen used = player_finish(player);
    g_assert_no_error(used.error);
    g_assert_cmphex(used.digest, ==, fresh.digest);
}

static void test_states(void)
{
    static const char *const quick[] = {"cosmos3-inputs", "live-camera", "transfer", "depth", NULL};
    g_autoptr(GArray) chosen = g_array_new(FALSE, FALSE, sizeof(Scene)); /* with their lines filled in */
    Footprint warm = {0};

    for (const Scene *scene = scenes; scene->name; scene++) {
        if (g_test_slow() || g_strv_contains(quick, scene->name))
            g_array_append_vals(chosen, &(Scene){scene->name, scene_line(scene->line, SIDE, SIDE, 0)}, 1);
    }
    guint rounds = g_test_slow() ? 3 : 2, changes = g_test_slow() ? 1000 / (rounds * chosen->len) + 1 : 8;
    for (guint round = 0; round < rounds; round++) {
        for (guint i = 0; i < chosen->len; i++)
            shake(&g_array_index(chosen, Scene, i), changes);
        if (round == 0)
            warm = measure();
    }
    assert_flat(warm);
}

/* Upstream and the children of the bin stop in turn, and none may take that for an error. */
static void test_stop_while_starting(void)
{
    g_autoptr(Player) player =
        player_new(scene_line("videotestsrc name=unfiltered ! " TRANSFER "prompt=fox ! $CAPS" SINK, SIDE, SIDE, 0));

    locks_set_jitter(TRUE);
    for (int i = 0; i < (g_test_slow() ? 1000 : 40); i++) {
        alarm(HANG_SECONDS);
        gst_element_set_state(player->pipeline, GST_STATE_PLAYING);
        g_usleep(g_test_rand_int_range(0, 1 << (i % 15 + 1)));
        Seen seen = player_stop(player);
        g_assert_no_error(seen.error);
    }
    locks_set_jitter(FALSE);
}

/* Clips */

static void make_clips(Player *player, guint from, guint to)
{
    g_autoptr(GstElement) prompts = gst_bin_get_by_name(GST_BIN(player->pipeline), "prompts");

    for (guint clip = from; clip < to; clip++) {
        char *prompt = g_strdup_printf("fox %u\n", clip);
        g_autoptr(GstBuffer) buffer = gst_buffer_new_wrapped(prompt, strlen(prompt));
        GstFlowReturn flow;

        alarm(HANG_SECONDS);
        g_signal_emit_by_name(prompts, "push-buffer", buffer, &flow);
        player_wait_for_clips(player, clip + 1);
    }
}

static void test_clips(gconstpointer line)
{
    guint count = g_test_slow() ? 500 / 4 : 4, warm_up = count / 5 + 2;
    g_autofree char *listed = g_strconcat(line, " appsrc name=prompts ! gen0.text", NULL);
    g_autoptr(Player) player = player_new(scene_line(listed, SIDE, SIDE, 0));

    gst_element_set_state(player->pipeline, GST_STATE_PLAYING);
    make_clips(player, 0, warm_up);
    Footprint warm = measure();
    make_clips(player, warm_up, count);
    assert_flat(warm);
}

/* Generators side by side */

static GMutex gate_lock;
static GCond gate_opened;
static GHashTable *at_gate; /* from a generator to its context */

/* Holds each generator at its first step until all have come that far. */
static void wait_at_gate(GstElement *gen, GstMessage *message)
{
    g_autoptr(GstContext) wrapper = gst_element_get_context(gen, "gst.nvfp4.context");
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gate_lock);

    if (!g_str_equal(gst_structure_get_string(gst_message_get_structure(message), "phase"), "denoise"))
        return;
    g_hash_table_insert(at_gate, gen,
                        g_value_get_boxed(gst_structure_get_value(gst_context_get_structure(wrapper), "context")));
    g_cond_broadcast(&gate_opened);
    while (g_hash_table_size(at_gate) < GENERATORS)
        g_cond_wait(&gate_opened, &gate_lock);
}

static guint count_contexts(void)
{
    g_autoptr(GHashTable) contexts = g_hash_table_new(NULL, NULL);
    g_autoptr(GList) values = g_hash_table_get_values(at_gate);

    for (const GList *value = values; value; value = value->next)
        g_hash_table_add(contexts, value->data);
    return g_hash_table_size(contexts);
}

static guint64 digest_of(Player *player)
{
    alarm(HANG_SECONDS);
    Seen seen = player_finish(player);

    g_assert_no_error(seen.error);
    g_assert_cmpuint(seen.digest, !=, 0);
    return seen.digest;
}

static void test_together(gconstpointer names)
{
    g_auto(GStrv) chosen = g_strsplit(names, " ", GENERATORS);
    const char *lines[GENERATORS + 1] = {NULL};
    Player *apart[GENERATORS];
    guint64 alone[GENERATORS], sum = 0;

    for (guint i = 0; i < GENERATORS; i++) {
        lines[i] = scene_line(scene_named(chosen[i])->line, SIDE, SIDE, i);
        apart[i] = player_new(lines[i]);
        sum += alone[i] = digest_of(apart[i]);
    }

    at_gate = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < GENERATORS; i++) {
        apart[i]->on_progress = wait_at_gate;
        gst_element_set_state(apart[i]->pipeline, GST_STATE_PLAYING);
    }
    for (guint i = 0; i < GENERATORS; i++) {
        g_assert_cmphex(digest_of(apart[i]), ==, alone[i]);
        player_free(apart[i]);
    }
    g_assert_cmpuint(count_contexts(), ==, GENERATORS);

    g_autofree char *all = g_strjoinv(" ", (char **)lines);
    g_autoptr(Player) joined = player_new(all);
    g_hash_table_remove_all(at_gate);
    joined->on_progress = wait_at_gate;
    g_assert_cmphex(digest_of(joined), ==, sum);
    g_assert_cmpuint(count_contexts(), ==, 1);
    g_hash_table_unref(at_gate);
}

#ifdef __SANITIZE_THREAD__

static void count_carelessly(G_GNUC_UNUSED GstElement *gen, G_GNUC_UNUSED GstMessage *message)
{
    static volatile guint count;

    count++;
    g_usleep(10 * G_TIME_SPAN_MILLISECOND);
}

/* The annotations must not order so much that two workers' race goes unseen. */
static void test_planted_race(void)
{
    if (!g_test_subprocess()) {
        g_test_trap_subprocess(NULL, 0, 0);
        g_test_trap_assert_stderr("*data race*count_carelessly*");
        return;
    }
    const char *line = scene_named("cosmos3")->line;
    g_autofree char *two = g_strconcat(scene_line(line, SIDE, SIDE, 0), scene_line(line, SIDE, SIDE, 1), NULL);
    g_autoptr(Player) player = player_new(two);
    player->on_progress = count_carelessly;
    digest_of(player);
}

#endif

int main(int argc, char **argv)
{
#ifndef __SANITIZE_THREAD__ /* the tracer's lock would put all threads in order */
    g_setenv("GST_TRACERS", "leaks", TRUE);
#endif
    init_tests(&argc, &argv);
    g_thread_pool_set_max_unused_threads(0);

#ifdef __SANITIZE_THREAD__
    g_test_add_func("/planted-race", test_planted_race);
#else
    GList *tracers = gst_tracing_get_active_tracers();
    g_assert_nonnull(tracers); /* it warns of leaks in gst_deinit(), which is fatal */
    g_list_free_full(tracers, gst_object_unref);
#endif
    g_test_add_func("/states", test_states);
    g_test_add_func("/stop-while-starting", test_stop_while_starting);
    g_test_add_data_func("/clips/cosmos3", COSMOS3_GEN "transition=continue" VIDEO_OUT SOUND_OUT, test_clips);
    g_test_add_data_func("/clips/cosmos25", COSMOS25_GEN VIDEO_OUT, test_clips);
    g_test_add_data_func("/clips/h3", H3_GEN VIDEO_OUT SOUND_OUT, test_clips);
    g_test_add_data_func("/clips/mage", MAGE_GEN "num-frames=1" VIDEO_OUT, test_clips);
    g_test_add_data_func("/together/one-model", "cosmos3 cosmos3 cosmos3 cosmos3", test_together);
    if (g_test_slow()) {
        g_test_add_data_func("/together/inputs", "cosmos3 cosmos3 cosmos3-inputs cosmos3-inputs", test_together);
        g_test_add_data_func("/together/four-families", "cosmos3 cosmos25 h3-references mage", test_together);
        g_test_add_data_func("/together/cosmos25", "cosmos25 cosmos25 cosmos25-transfer cosmos25", test_together);
        g_test_add_data_func("/together/h3", "h3 h3 h3-references h3", test_together);
    }
    int status = run_tests_with_h3();
    gst_deinit();
    return status;
}
