/* The text pad, and runs of several clips. */

#include <gio/gio.h>
#include <locale.h>

#include "feeder.h"

#define NONE GST_CLOCK_TIME_NONE
#define LIST_GEN TINY_GEN " num-frames=5"
#define TO_SINK " gen.src ! " TINY " ! fakesink"

/* `source` is what follows filesrc's location. A negative size is the string's length. */
static Run *run_file(const char *gen, const char *source, const char *contents, gssize size)
{
    g_autofree char *path = scratch_path("prompts");

    g_assert_true(g_file_set_contents(path, contents, size, NULL));
    return run_new("%s filesrc location=\"%s\" %s ! gen.text" TO_SINK, gen, path, source);
}

static void assert_prompts(Run *run, const char *expected)
{
    run_finish(run);
    g_autofree char *prompts = run_prompts(run);
    g_assert_cmpstr(prompts, ==, expected);
}

static guint frames_of(Run *run, guint clip)
{
    return g_value_get_uint(gst_structure_get_value(run_nth_outcome(run, clip, "complete"), "frames"));
}

static guint64 seed_of(Run *run, guint clip)
{
    return g_value_get_uint64(gst_structure_get_value(run_nth_outcome(run, clip, "complete"), "seed"));
}

static void test_one_clip_for_each_line(void)
{
    static const char *const prompts[] = {"a fox", "a red city", "snow"};
    g_autoptr(Run) run = run_file(LIST_GEN " seed=7", "", "a fox\na red city\nsnow\n", -1);

    assert_prompts(run, "a fox|a red city|snow");
    g_autoptr(GBytes) together = run_pixels(run);
    for (guint i = 0; i < 3; i++) {
        g_autoptr(GBytes) alone = pixels_of(LIST_GEN " seed=%u prompt=\"%s\"" TO_SINK, 7 + i, prompts[i]);
        g_assert_true(same_frames(together, 5 * i, alone, 0, 5));
        g_assert_cmpuint(seed_of(run, i), ==, 7 + i);
    }

    g_assert_cmpuint(run->buffers->len, ==, 15);
    for (guint i = 0; i < 15; i++)
        g_assert_cmpuint(GST_BUFFER_PTS(run_buffer(run, i)), ==, i * GST_SECOND / 24);
    g_assert_cmpuint(run_count(run, GST_MESSAGE_WARNING, NULL), ==, 0);
}

static void test_drawn_seed(void)
{
    g_autoptr(Run) run = run_file("nvfp4gen name=gen model=\"" NANO "\" steps=1 num-frames=1", "", "a\nb\n", -1);

    run_finish(run);
    g_assert_cmpuint(seed_of(run, 1), ==, seed_of(run, 0) + 1);
}

static void test_files_as_people_save_them(void)
{
    static const char *const files[] = {
        "a fox\nun café",
        "\357\273\277a fox\r\nun café\r\n",
        "a fox\run café\r",
        "\n\n  a fox \t\n \r\n\nun café\n\n\n",
    };

    for (gsize i = 0; i < G_N_ELEMENTS(files); i++) {
        /* Buffers of one byte cut through every word, character and line end. */
        g_autoptr(Run) cut = run_file(TINY_GEN " num-frames=1", "blocksize=1", files[i], -1);
        g_autoptr(Run) whole = run_file(TINY_GEN " num-frames=1", "", files[i], -1);

        assert_prompts(cut, "a fox|un café");
        assert_prompts(whole, "a fox|un café");
    }
}

static void test_file_while_already_playing(void)
{
    g_autofree char *path = scratch_path("prompts");
    g_autoptr(Run) run =
        run_new(LIST_GEN " filesrc name=source blocksize=8 location=\"%s\" ! gen.text" TO_SINK " async=false", path);
    g_autoptr(GstElement) source = gst_bin_get_by_name(GST_BIN(run->pipeline), "source");
    Run *sent = run_tap(run, "source", "src");

    g_assert_true(g_file_set_contents(path, "a\nb\nred city\n", -1, NULL));
    gst_element_set_locked_state(source, TRUE);
    run_set_state(run, GST_STATE_PLAYING);
    gst_element_set_clock(source, GST_ELEMENT_CLOCK(run->gen));
    gst_element_set_locked_state(source, FALSE);
    gst_element_sync_state_with_parent(source);

    assert_prompts(run, "a|b|red city");
    g_assert_true(GST_BUFFER_PTS_IS_VALID(run_buffer(sent, 0)));
}

static void test_text_stays_text(void)
{
    const char *file = "a \"fox\", 100%s%n <b>&amp;</b> \\n 猫\n{\"subject\": [\"a fox\"]}\n[night] a fox\n{x} --> y\n";
    g_autoptr(Run) run = run_file(TINY_GEN " num-frames=1", "", file, -1);

    assert_prompts(run, "a \"fox\", 100%s%n <b>&amp;</b> \\n 猫|{\"subject\": [\"a fox\"]}|[night] a fox|{x} --> y");
}

static void assert_file_is_refused(const char *contents, gssize size, int code, const char *words)
{
    g_autoptr(Run) run = run_file(LIST_GEN, "", contents, size);

    run_fail(run, GST_STREAM_ERROR, code, words);
    g_assert_false(run_reached(run, "denoise", 0));
    run_wait_for_event(run, GST_EVENT_EOS);
}

static void test_refused_files(void)
{
    g_autofree char *endless = g_strnfill((1 << 20) + 1, 'a');

    assert_file_is_refused("\xFF\xFEx\0\n\0", 6, GST_STREAM_ERROR_FORMAT, "UTF-16");
    assert_file_is_refused("x\0\n\0", 4, GST_STREAM_ERROR_FORMAT, "UTF-16");
    assert_file_is_refused("a fox\r\n\r\nun caf\xE9\r\n", -1, GST_STREAM_ERROR_FORMAT, "Line 3 on the text pad is not");
    assert_file_is_refused("{\n  \"subject\": \"a fox\"\n}\n", -1, GST_STREAM_ERROR_FORMAT, "prompt-file");
    assert_file_is_refused("[{\"a\": 1,\n \"b\": 2}]\n", -1, GST_STREAM_ERROR_FORMAT, "JSON");
    assert_file_is_refused("1\n00:00:00,000 --> 00:00:01,000\na fox\n", -1, GST_STREAM_ERROR_FORMAT, "subparse");
    assert_file_is_refused("```json\n{}\n```\n", -1, GST_STREAM_ERROR_FORMAT, "Markdown");
    assert_file_is_refused(endless, -1, GST_STREAM_ERROR_FORMAT, "1 MiB");
    assert_file_is_refused("", -1, GST_STREAM_ERROR_FAILED, "without a prompt");
    assert_file_is_refused("\xEF\xBB\xBF \r\n\n", -1, GST_STREAM_ERROR_FAILED, "without a prompt");
}

static void test_two_sources_of_prompts(void)
{
    g_autoptr(Run) run = run_file(LIST_GEN " prompt=snow", "", "a fox\n", -1);

    run_fail(run, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS, "prompt or prompt-file is set too");
}

/* At 24 fps these are 7.2, 7.2, 7.2 and 2.4 frames, and the last follows a gap. */
#define SHOTS                                                                                                          \
    "1\r\n00:00:00,000 --> 00:00:00,300\r\na fox & a \"cat\"\r\n\r\n"                                                  \
    "2\r\n00:00:00,300 --> 00:00:00,600\r\na red city\r\nat night\r\n\r\n"                                             \
    "3\r\n00:00:00,600 --> 00:00:00,900\r\n<i>snow</i>\r\n\r\n"                                                        \
    "4\r\n00:00:05,000 --> 00:00:05,100\r\nthe end"

static void test_shot_list(void)
{
    static const guint frames[] = {7, 7, 8, 2};
    g_autoptr(Run) run = run_file(TINY_GEN, "! subparse", SHOTS, -1);

    assert_prompts(run, "a fox & a \"cat\"|a red city\nat night|snow|the end");
    for (guint i = 0; i < G_N_ELEMENTS(frames); i++)
        g_assert_cmpuint(frames_of(run, i), ==, frames[i]);
    g_assert_cmpuint(GST_BUFFER_PTS(run_buffer(run, 23)), ==, 23 * GST_SECOND / 24);

    g_autoptr(Run) fixed = run_file(TINY_GEN " num-frames=1", "! subparse", SHOTS, -1);
    run_finish(fixed);
    g_assert_cmpuint(fixed->buffers->len, ==, 4);
    g_assert_true(run_noticed(fixed, GST_MESSAGE_WARNING, "durations are not used"));
}

static void push_to_appsrc(Run *run, const char *text, gsize size, GstClockTime pts)
{
    g_autoptr(GstElement) source = gst_bin_get_by_name(GST_BIN(run->pipeline), "source");
    g_autoptr(GstBuffer) buffer = text ? gst_buffer_new_memdup(text, size) : NULL;
    GstFlowReturn flow;

    if (buffer) {
        GST_BUFFER_PTS(buffer) = pts;
        g_signal_emit_by_name(source, "push-buffer", buffer, &flow);
    } else {
        g_signal_emit_by_name(source, "end-of-stream", &flow);
    }
    g_assert_cmpint(flow, ==, GST_FLOW_OK);
}

static void test_appsrc(void)
{
    static const struct {
        const char *properties;
        GstClockTime pts;
        const char *first, *expected;
    } cases[] = {
        {"format=time", NONE, "{\r\n\"a\": 1}", "{\n\"a\": 1}|snow"},
        {"caps=text/x-raw,format=utf8", 0, "a fox", "a fox|snow"},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Run) run = run_new(LIST_GEN " appsrc name=source %s ! gen.text" TO_SINK, cases[i].properties);

        run_set_state(run, GST_STATE_PLAYING);
        push_to_appsrc(run, cases[i].first, strlen(cases[i].first), cases[i].pts);
        run_outcome(run, "complete");
        g_object_set(run->gen, "seed", G_GUINT64_CONSTANT(50), NULL);
        push_to_appsrc(run, "snow", sizeof "snow", cases[i].pts);
        push_to_appsrc(run, NULL, 0, NONE);

        assert_prompts(run, cases[i].expected);
        g_assert_cmpuint(seed_of(run, 1), ==, 51);
        g_assert_cmpuint(run_count(run, GST_MESSAGE_WARNING, NULL), ==, 0);
    }
}

static void test_cancel_goes_on_to_the_next(void)
{
    g_autoptr(Run) run = run_file(LIST_GEN " steps=2", "", "a fox\nsnow\n", -1);
    g_autoptr(GBytes) second = pixels_of(LIST_GEN " steps=2 seed=2 prompt=snow" TO_SINK);

    run_hold_at(run, "denoise", 1);
    g_signal_emit_by_name(run->gen, "cancel");
    run_release(run);
    assert_prompts(run, "snow");
    run_outcome(run, "cancelled");
    g_autoptr(GBytes) pixels = run_pixels(run);
    g_assert_true(g_bytes_equal(pixels, second));
    g_assert_cmpuint(GST_BUFFER_PTS(run_buffer(run, 0)), ==, 0);
    g_assert_cmpuint(run_count(run, GST_MESSAGE_WARNING, NULL), ==, 0);
}

static void test_waiting_for_text(void)
{
    g_autoptr(Run) run = run_new(LIST_GEN TO_SINK);
    GstPad *text = feeder_new(run, "text", FALSE);

    run_set_state(run, GST_STATE_PLAYING);
    feeder_start(text, NULL);
    feeder_push_text(text, "a fox\n", NONE, NONE);
    run_outcome(run, "complete");

    /* There is no clip to drop. */
    g_signal_emit_by_name(run->gen, "cancel");
    feeder_push_text(text, "snow\nhalf a li", NONE, NONE);
    run_nth_outcome(run, 1, "complete");

    g_assert_true(gst_element_send_event(run->pipeline, gst_event_new_eos()));
    assert_prompts(run, "a fox|snow");
    g_assert_cmpuint(run_count(run, GST_MESSAGE_ELEMENT, "nvfp4-clip"), ==, 2);
    g_assert_cmpint(feeder_push_text(text, "ne\n", NONE, NONE), ==, GST_FLOW_EOS);
}

static void test_flush_drops_waiting_prompts(void)
{
    g_autoptr(Run) run = run_new(LIST_GEN TO_SINK);
    GstPad *text = feeder_new(run, "text", FALSE);

    run_set_state(run, GST_STATE_PAUSED);
    feeder_start(text, NULL);
    run_ask_to_hold(run, "denoise", 0);
    feeder_push_text(text, "a fox\nread\nhalf a li", NONE, NONE);
    run_wait_for_hold(run);
    feeder_push_text(text, "ne\nqueued\n", NONE, NONE);
    feeder_flush(text);
    feeder_push_text(text, "snow", NONE, NONE);
    feeder_end(text);
    run_release(run);
    assert_prompts(run, "a fox|snow");
}

static void test_stills(void)
{
    g_autofree char *path = scratch_path("prompts");
    g_autoptr(Run) run = run_new(
        TINY_GEN " filesrc location=\"%s\" ! gen.text gen.src ! " TINY ",framerate=0/1 ! pngenc ! fakesink", path);

    g_assert_true(g_file_set_contents(path, "a\nb\nc\n", -1, NULL));
    run_finish(run);
    g_assert_cmpuint(run->buffers->len, ==, 3);
}

static void test_continue(void)
{
    g_autoptr(Run) cut = run_file(LIST_GEN, "", "a fox\nsnow\n", -1);
    g_autoptr(Run) continued = run_file(LIST_GEN " transition=continue", "", "a fox\nsnow\n", -1);

    run_finish(cut);
    run_finish(continued);
    g_autoptr(GBytes) apart = run_pixels(cut);
    g_autoptr(GBytes) joined = run_pixels(continued);
    g_assert_cmpuint(continued->buffers->len, ==, 10);
    g_assert_true(same_frames(apart, 0, joined, 0, 5));
    g_assert_false(same_frames(apart, 5, joined, 5, 1));

    /* What the first clip showed carries into the second. */
    g_autoptr(Run) other = run_file(LIST_GEN " transition=continue", "", "a red city\nsnow\n", -1);
    run_finish(other);
    g_autoptr(GBytes) other_joined = run_pixels(other);
    g_assert_false(same_frames(joined, 5, other_joined, 5, 1));
}

static void use_decimal_comma(void)
{
    g_autofree char *locale = scratch_path("comma"), *folder = g_path_get_dirname(locale);
    g_autoptr(GSubprocess) compiler = g_subprocess_new(G_SUBPROCESS_FLAGS_STDERR_SILENCE, NULL, "localedef", "-c", "-i",
                                                       FIXTURES "/decimal-comma", locale, NULL);

    /* Its status is 1, for the categories that are left out. */
    g_assert_true(g_subprocess_wait(compiler, NULL, NULL));
    g_setenv("LOCPATH", folder, TRUE);
    g_assert_nonnull(setlocale(LC_NUMERIC, "comma"));
    g_assert_cmpstr(localeconv()->decimal_point, ==, ",");
}

static void test_decimal_comma(void)
{
    const char *gen = TINY_GEN " transition=continue guidance=2.5 shift=1.5";
    g_autoptr(Run) plain = run_file(gen, "! subparse", SHOTS, -1);
    g_autoptr(Run) comma = run_file(gen, "! subparse", SHOTS, -1);

    run_finish(plain);
    run_set_state(plain, GST_STATE_NULL);
    use_decimal_comma();
    run_finish(comma);
    run_set_state(comma, GST_STATE_NULL);
    g_assert_nonnull(setlocale(LC_NUMERIC, "C"));

    g_autoptr(GBytes) expected = run_pixels(plain);
    g_autoptr(GBytes) pixels = run_pixels(comma);
    g_assert_true(g_bytes_equal(pixels, expected));
    GstTagList *expected_tags, *tags;
    gst_event_parse_tag(run_last_event(plain, GST_EVENT_TAG), &expected_tags);
    gst_event_parse_tag(run_last_event(comma, GST_EVENT_TAG), &tags);
    g_assert_true(gst_tag_list_is_equal(tags, expected_tags));
}

int main(int argc, char **argv)
{
    init_tests(&argc, &argv);
    g_test_add_func("/text/one-clip-for-each-line", test_one_clip_for_each_line);
    g_test_add_func("/text/drawn-seed", test_drawn_seed);
    g_test_add_func("/text/files-as-people-save-them", test_files_as_people_save_them);
    g_test_add_func("/text/file-while-already-playing", test_file_while_already_playing);
    g_test_add_func("/text/stays-text", test_text_stays_text);
    g_test_add_func("/text/refused-files", test_refused_files);
    g_test_add_func("/text/two-sources-of-prompts", test_two_sources_of_prompts);
    g_test_add_func("/text/shot-list", test_shot_list);
    g_test_add_func("/text/appsrc", test_appsrc);
    g_test_add_func("/text/cancel-goes-on-to-the-next", test_cancel_goes_on_to_the_next);
    g_test_add_func("/text/waiting", test_waiting_for_text);
    g_test_add_func("/text/flush", test_flush_drops_waiting_prompts);
    g_test_add_func("/text/stills", test_stills);
    g_test_add_func("/text/continue", test_continue);
    g_test_add_func("/text/decimal-comma", test_decimal_comma);
    return run_tests();
}
