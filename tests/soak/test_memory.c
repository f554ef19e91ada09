/* Too little memory, and requests for too much. With -m slow, allocations fail in every scene. */

#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "allocations.h"
#include "families.h"
#include "player.h"
#include "scenes.h"

/* A frame is a large allocation. */
enum { WIDTH = 192, HEIGHT = 128 };
G_STATIC_ASSERT(WIDTH *HEIGHT * 3 >= LARGE_ALLOCATION);

/* Returns FALSE if the run had fewer allocations than `first`. */
static gboolean survive(const char *line, guint first, guint last, guint64 digest, guint *errors)
{
    g_autoptr(Player) player = player_new(line);

    alarm(HANG_SECONDS);
    allocations_fail(first, last);
    Seen seen = player_finish(player);
    gboolean failed = allocations_restore() > first;
    g_autoptr(GError) error = seen.error;

    /* Some are done without: a mapping of a file, a cache, a compute thread. */
    if (!error) {
        g_assert_cmphex(seen.digest, ==, digest);
        return failed;
    }
    g_test_message("%u: %s", first, error->message);
    g_assert_true(failed);
    assert_contains(error->message, "memory");
    if (!strstr(error->message, "A clip failed"))
        g_assert_error(error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NO_SPACE_LEFT);
    ++*errors;
    return TRUE;
}

/* Each large allocation fails with all that follow it, which reaches those of the fallbacks, and then alone. */
static void test_allocations(gconstpointer data)
{
    const char *line = scene_line(((const Scene *)data)->line, WIDTH, HEIGHT, 0);
    g_autoptr(Player) player = player_new(line);
    Seen whole = player_finish(player);
    guint number = 0, errors = 0, most = strstr(line, "is-live") ? 40 : G_MAXUINT; /* a camera never stops */

    g_assert_no_error(whole.error);
    for (; number < most && survive(line, number, G_MAXUINT, whole.digest, &errors); number++) {
        if (g_test_slow())
            survive(line, number, number, whole.digest, &errors);
    }
    g_test_message("%u large allocations, %u errors", number, errors);
    g_assert_cmpuint(errors, >, 0);
}

/* Each frame's share of the sound is a large allocation. */
static void test_sound_ends_the_clip(void)
{
    guint errors = 0;

    for (guint number = 0, count = 1; number < count; number++) {
        g_autoptr(Run) run = run_new(TINY_GEN " prompt=fox num-frames=5 gen.src ! " TINY ",framerate=1/1 ! "
                                              "fakesink async=false gen.audio ! fakesink async=false");

        run_hold_at(run, "denoise", 1);
        allocations_fail(number, number);
        run_release(run);
        const GstStructure *outcome = gst_message_get_structure(run_wait(run, GST_MESSAGE_ELEMENT, "nvfp4-clip"));
        count = MAX(count, allocations_restore() + 1);
        run_set_state(run, GST_STATE_NULL);

        guint failed = g_str_equal(gst_structure_get_string(outcome, "result"), "failed");
        g_assert_cmpuint(run_count(run, GST_MESSAGE_ERROR, NULL), ==, failed);
        errors += failed;
    }
    g_assert_cmpuint(errors, >=, 5);
}

/* The preview's thread makes the next large allocation. */
static void test_preview_ends_the_clip(void)
{
    g_autoptr(Run) run = run_new(TINY_GEN " prompt=fox num-frames=5 steps=3 gen.src ! " TINY " ! fakesink "
                                          "gen.preview ! video/x-raw,format=RGB,width=%d,height=%d ! fakesink",
                                 WIDTH, HEIGHT);

    run_hold_at(run, "denoise", 0);
    allocations_fail(0, 0);
    run_ask_to_hold(run, "denoise", 2); /* which releases it from the first */
    run_wait(run, GST_MESSAGE_ERROR, NULL);
    allocations_restore();
    run_release(run);
    assert_contains(gst_structure_get_string(run_outcome(run, "cancelled"), "reason"), "no memory for a preview");
    g_assert_false(run_reached(run, "denoise", 3));
}

static void test_failed_start(void)
{
    g_autoptr(Run) run = run_new(GEN " ! " SMALL " ! fakesink");
    g_autoptr(GstPad) src = gst_element_get_static_pad(run->gen, "src");

    allocations_fail(0, 0);
    g_assert_cmpint(gst_element_set_state(run->pipeline, GST_STATE_PAUSED), ==, GST_STATE_CHANGE_FAILURE);
    allocations_restore();
    g_assert_cmpuint(run_count(run, GST_MESSAGE_ERROR, NULL), ==, 1);
    g_assert_false(gst_pad_is_active(src));
    run_rewind(run);
    run_finish(run);
}

/* Absurd requests. AddressSanitizer cannot work under a cap. */

#ifndef __SANITIZE_ADDRESS__

static void set_cap(gpointer bytes)
{
    struct rlimit cap;

    g_assert_no_errno(getrlimit(RLIMIT_AS, &cap));
    cap.rlim_cur = MIN(GPOINTER_TO_SIZE(bytes), cap.rlim_max);
    g_assert_no_errno(setrlimit(RLIMIT_AS, &cap));
}

/* Until the test ends. */
static void cap_address_space(void)
{
    g_autofree char *pages = NULL;

    g_assert_true(g_file_get_contents("/proc/self/statm", &pages, NULL, NULL));
    set_cap(GSIZE_TO_POINTER(g_ascii_strtoull(pages, NULL, 10) * getpagesize() + (1 << 30)));
    g_test_queue_destroy(set_cap, GSIZE_TO_POINTER(G_MAXSIZE));
}

/* The refusal must come before any network has run. */
static void assert_refused(Player *player, const char *pattern)
{
    alarm(HANG_SECONDS);
    clock_t start = clock();
    Seen seen = player_finish(player);
    g_autoptr(GError) error = seen.error;

    g_assert_nonnull(error);
    g_test_message("%.3f s of CPU: %s", (double)(clock() - start) / CLOCKS_PER_SEC, error->message);
    g_assert_true(g_pattern_match_simple(pattern, error->message));
    g_assert_false(seen.encoded);
}

static void refuse_settings(const char *generator, const char *settings, int side, const char *pattern)
{
    g_autofree char *line = g_strconcat(generator, " prompt=fox ", settings, VIDEO_OUT, NULL);
    g_autoptr(Player) player = player_new(scene_line(line, side, side, 0));

    assert_refused(player, pattern);
}

static void refuse_prompt(const char *generator, const char *unit, gsize size, const char *pattern)
{
    g_autofree char *line = g_strconcat(generator, VIDEO_OUT, NULL);
    g_autoptr(Player) player = player_new(scene_line(line, 32, 32, 0));
    g_autoptr(GString) prompt = g_string_new(NULL);

    while (prompt->len < size)
        g_string_append(prompt, unit);
    g_object_set(player->gen, "prompt", prompt->str, NULL);
    assert_refused(player, pattern);
}

#define CAPPED "*needs *iB of memory*ulimit -v*"

typedef struct {
    const char *generator;
    const char *large_clip; /* settings that are within the family's limits, but not within the cap */
    int large_side;
    const char *too_many_tokens; /* NULL if such a prompt is cut short, as the reference does */
} Family;

static void test_absurd_jobs(gconstpointer data)
{
    const Family *family = data;
    const char *generator = family->generator;

    cap_address_space();
    refuse_settings(generator, "", 32000, "*32000x32000*up to *");
    refuse_settings(generator, "num-frames=4000000000", 32, "*num-frames=4000000000*up to 4096*");
    refuse_settings(generator, "steps=4000000000", 32, "*steps=4000000000*up to 1000*");
    refuse_settings(generator, "threads=4000000000", 32, "*threads=4000000000*up to 256*");
    refuse_settings(generator, "is-live=true num-frames=4096", 512, CAPPED);
    refuse_settings(generator, family->large_clip, family->large_side, CAPPED);
    refuse_settings(generator, "prompt-file=/dev/zero prompt=NULL", 32, "*/dev/zero*");
    refuse_prompt(generator, "a fox ", 2 << 20, "*the limit is 1048576*");
    if (family->too_many_tokens) {
        refuse_prompt(generator, "a fox ", g_test_slow() ? 1000000 : 200000, family->too_many_tokens);
        refuse_prompt(generator, "z", g_test_slow() ? 1000000 : 40000, family->too_many_tokens);
    }
}

/* The frame's pages are never touched, unless the element reads them. */
static void refuse_frame(const char *elements, int width, int height, const char *pattern)
{
    g_autofree char *line =
        g_strconcat("appsrc name=source format=time caps=\"$CAPS,framerate=1/1\" ! ", elements, NULL);
    g_autoptr(Player) player = player_new(scene_line(line, width, height, 0));
    g_autoptr(GstElement) source = gst_bin_get_by_name(GST_BIN(player->pipeline), "source");
    gsize size = (gsize)width * height * 3;
    g_autoptr(GstBuffer) frame = gst_buffer_new_wrapped(g_malloc0(size), size);
    GstFlowReturn flow;

    cap_address_space();
    g_signal_emit_by_name(source, "push-buffer", frame, &flow);
    g_signal_emit_by_name(source, "end-of-stream", &flow);
    assert_refused(player, pattern);
    set_cap(GSIZE_TO_POINTER(G_MAXSIZE));
}

static void test_absurd_frames(void)
{
    refuse_frame("nvfp4edge" SINK, 20000, 16, "*16384*");
    refuse_frame("nvfp4blur" SINK, 20000, 20000, "*memory*");
    refuse_frame("nvfp4blur" SINK, 16000, 16000, "*memory*");
    refuse_frame(DEPTH SINK, 20000, 16, "*8192*");
    refuse_frame(DEPTH SINK, 20000, 20000, "*8192*");
    refuse_frame(DEPTH "size=8000" SINK, 16, 16, "*32768*");
    refuse_frame(DEPTH SINK, 8192, 8192, CAPPED);
    refuse_frame(GUARD SINK, 20000, 20000, "*16384*");
    refuse_frame(GUARD "window=4000000000" SINK, 16, 16, CAPPED);
    refuse_frame("gen0.init " COSMOS3_GEN "prompt=fox gen0.src ! " TINY SINK, 20000, 20000, "*32768*134217728*");
    refuse_frame(TRANSFER "prompt=fox ! video/x-raw,width=20000,height=20000" SINK, 16, 16, "*20000x20000*8192*");
    refuse_frame(TRANSFER "prompt=fox steps=4000000000" SINK, 16, 16, "*up to 1000*");
}

#endif

int main(int argc, char **argv)
{
    static const char *const quick[] = {"cosmos3", "blur", "depth", NULL};

    init_tests(&argc, &argv);
    for (const Scene *scene = scenes; scene->name; scene++) {
        g_autofree char *path = g_strconcat("/allocations/", scene->name, NULL);

        if (g_test_slow() || g_strv_contains(quick, scene->name))
            g_test_add_data_func(path, scene, test_allocations);
    }
    g_test_add_func("/failure/sound", test_sound_ends_the_clip);
    g_test_add_func("/failure/preview", test_preview_ends_the_clip);
    g_test_add_func("/failure/start", test_failed_start);
#ifndef __SANITIZE_ADDRESS__
    static const Family cosmos3 = {COSMOS3_GEN, "steps=1000 num-frames=5", 8192, "*the limit is 16384*"};
    static const Family cosmos25 = {COSMOS25_GEN, "steps=1000 num-frames=4096 options=variant=pre-trained,window=93",
                                    1920, NULL};
    static const Family h3 = {H3_GEN, "steps=1000 num-frames=362", 2048, "*the limit is 32768*"};
    static const Family mage = {MAGE_GEN, "steps=1000", 8192, NULL};

    g_test_add_data_func("/absurd/cosmos3", &cosmos3, test_absurd_jobs);
    g_test_add_data_func("/absurd/cosmos25", &cosmos25, test_absurd_jobs);
    g_test_add_data_func("/absurd/h3", &h3, test_absurd_jobs);
    g_test_add_data_func("/absurd/mage", &mage, test_absurd_jobs);
    g_test_add_func("/absurd/frames", test_absurd_frames);
#endif
    int status = run_tests_with_h3();
    gst_deinit();
    return status;
}
