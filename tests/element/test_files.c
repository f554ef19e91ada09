/* Whole pipelines into files, which are then read back; and gst-launch-1.0 as a user meets it. */

#include <gio/gio.h>
#include <json-glib/json-glib.h>
#include <signal.h>

#include "support.h"

#define TO_MP4 "videoconvert ! x264enc ! mp4mux ! filesink location=\"%s\""

static Run *decode_mp4(const char *path)
{
    Run *run = run_new("filesrc location=\"%s\" ! qtdemux ! avdec_h264 name=gen ! fakesink name=sink", path);

    run_finish(run);
    return run;
}

static guint frames_in_mp4(const char *path)
{
    g_autoptr(Run) decoded = decode_mp4(path);

    return decoded->buffers->len;
}

/* A muxer that was cut off leaves no index. */
static void assert_mp4_is_finished(const char *path)
{
    g_autofree char *contents = NULL;
    gsize size;

    g_assert_true(g_file_get_contents(path, &contents, &size, NULL));
    g_assert_nonnull(memmem(contents, size, "moov", 4));
}

static void test_mp4(void)
{
    /* More frames than x264enc holds back, so that the pipeline has to start playing halfway. */
    g_autofree char *path = scratch_path("out.mp4");
    g_autoptr(Run) run = run_new(GEN " num-frames=57 ! " SMALL " ! " TO_MP4, path);
    run_finish(run);
    g_autoptr(GBytes) made = run_pixels(run);
    run_set_state(run, GST_STATE_NULL);

    g_autoptr(Run) decoded = decode_mp4(path);
    g_autoptr(GBytes) stored = run_pixels(decoded);
    g_autoptr(GstCaps) expected = gst_caps_from_string(SMALL ",format=I420,framerate=24/1,colorimetry=bt709");
    g_assert_true(gst_caps_is_subset(run_caps(decoded), expected));
    g_assert_cmpuint(decoded->buffers->len, ==, 57);
    g_assert_cmpfloat(psnr(made, stored), >, 30);
}

static char *find_tag(Run *run, const char *tag)
{
    char *text = NULL;

    for (guint i = 0; i < run->events->len && !text; i++) {
        GstTagList *tags;

        if (GST_EVENT_TYPE(run->events->pdata[i]) != GST_EVENT_TAG)
            continue;
        gst_event_parse_tag(run->events->pdata[i], &tags);
        gst_tag_list_get_string(tags, tag, &text);
    }
    g_assert_nonnull(text);
    return text;
}

static void test_tags(void)
{
    static const char *const containers[][2] = {{"mp4mux", "qtdemux"}, {"matroskamux", "matroskademux"}};
    const char *prompt = "a \"fox\", 100%s%n <b>&amp;</b>\nun café \\ 猫";
    g_autofree char *path = scratch_path("out");

    for (gsize i = 0; i < G_N_ELEMENTS(containers); i++) {
        g_autoptr(Run) run = run_new(LONG_GEN " num-frames=5 ! " SMALL " ! x264enc ! %s ! filesink location=\"%s\"",
                                     containers[i][0], path);
        guint64 seed;

        g_object_set(run->gen, "prompt", prompt, NULL);
        run_finish(run);
        g_assert_true(gst_structure_get_uint64(run_outcome(run, "complete"), "seed", &seed));
        run_set_state(run, GST_STATE_NULL);

        g_autoptr(Run) read = run_new("filesrc location=\"%s\" ! %s ! fakesink name=sink", path, containers[i][1]);
        run_finish(read);
        g_autofree char *comment = find_tag(read, GST_TAG_COMMENT);
        g_autofree char *seed_text = g_strdup_printf("%" G_GUINT64_FORMAT, seed);
        g_autoptr(JsonNode) settings = json_from_string(comment, NULL);
        g_assert_nonnull(settings);
        g_assert_cmpstr(json_object_get_string_member(json_node_get_object(settings), "prompt"), ==, prompt);
        assert_contains(comment, seed_text);
    }
}

static void test_eos_at_any_moment(void)
{
    static const struct {
        const char *phase;
        gint64 done;
    } moments[] = {{"load", 0},   {"encode", 0}, {"denoise", 1}, {"decode", 0},
                   {"decode", 1}, {"decode", 9}, {"decode", 53}, {"decode", 57}};
    g_autofree char *path = scratch_path("out.mp4");

    for (gsize i = 0; i < G_N_ELEMENTS(moments); i++) {
        g_autoptr(Run) run = run_new(GEN " num-frames=57 ! video/x-raw,width=32,height=32 ! " TO_MP4, path);
        guint frames;

        run_hold_at(run, moments[i].phase, moments[i].done);
        g_assert_true(gst_element_send_event(run->pipeline, gst_event_new_eos()));
        run_release(run);
        run_finish(run);
        run_set_state(run, GST_STATE_NULL);

        const GstStructure *outcome = gst_message_get_structure(run_wait(run, GST_MESSAGE_ELEMENT, "nvfp4-clip"));
        g_assert_true(gst_structure_get_uint(outcome, "frames", &frames));
        g_assert_cmpint(run_noticed(run, GST_MESSAGE_WARNING, "no video"), ==, frames == 0);
        assert_mp4_is_finished(path);
        if (g_str_equal(moments[i].phase, "decode") && moments[i].done > 0) {
            g_assert_cmpint(frames, >=, moments[i].done);
            g_assert_cmpint(frames, <, moments[i].done + 4);
            g_assert_cmpuint(frames_in_mp4(path), ==, frames);
        } else {
            g_assert_cmpuint(frames, ==, 0);
        }
    }
}

/* Returns everything that gst-launch-1.0 prints. It is sent SIGINT at the first line that holds `interrupt_at`. */
static char *launch(const char *flags, const char *line, const char *interrupt_at, int expected_status)
{
    g_autoptr(GSubprocessLauncher) launcher =
        g_subprocess_launcher_new(G_SUBPROCESS_FLAGS_STDOUT_PIPE | G_SUBPROCESS_FLAGS_STDERR_MERGE);
    g_autofree char *command =
        g_strdup_printf("timeout --foreground -s KILL %d gst-launch-1.0 %s %s", HANG_SECONDS, flags, line);
    g_autoptr(GError) error = NULL;
    g_auto(GStrv) words = NULL;

    g_subprocess_launcher_setenv(launcher, "LC_ALL", "C", TRUE);
    g_subprocess_launcher_setenv(launcher, "G_DEBUG", "fatal-warnings", TRUE);
    g_assert_true(g_shell_parse_argv(command, NULL, &words, NULL));
    g_autoptr(GSubprocess) process = g_subprocess_launcher_spawnv(launcher, (const char *const *)words, &error);
    g_assert_no_error(error);

    g_autoptr(GDataInputStream) input = g_data_input_stream_new(g_subprocess_get_stdout_pipe(process));
    GString *output = g_string_new(NULL);
    for (char *text; (text = g_data_input_stream_read_line(input, NULL, NULL, NULL)); g_free(text)) {
        g_string_append_printf(output, "%s\n", text);
        if (interrupt_at && strstr(text, interrupt_at)) {
            g_subprocess_send_signal(process, SIGINT);
            interrupt_at = NULL;
        }
    }
    g_assert_true(g_subprocess_wait(process, NULL, NULL));
    if (!g_subprocess_get_if_exited(process) || g_subprocess_get_exit_status(process) != expected_status)
        g_error("%s did not exit with %d:\n%s", command, expected_status, output->str);
    return g_string_free(output, FALSE);
}

static void test_launch(void)
{
    g_autofree char *path = scratch_path("out.mp4");
    g_autofree char *line = g_strdup_printf(LONG_GEN " num-frames=57 ! " SMALL " ! " TO_MP4, path);
    g_autofree char *output = launch("", line, NULL, 0);

    assert_contains(output, "Progress: (denoise) 1 of 2");
    assert_contains(output, "Set seed=");
    g_assert_cmpuint(frames_in_mp4(path), ==, 57);
}

static void test_launch_error(void)
{
    g_autofree char *path = scratch_path("out.mp4");
    g_autofree char *line = g_strdup_printf(GEN " model=no-such-model ! " TO_MP4, path);

    /* Many times, because an error this early races with the start of gst-launch-1.0's main loop. */
    for (int i = 0; i < 20; i++) {
        g_autofree char *output = launch("", line, NULL, 1);
        g_auto(GStrv) errors = g_strsplit(output, "ERROR: from element", 0);

        g_assert_cmpuint(g_strv_length(errors), ==, 2);
        assert_contains(errors[1], "no-such-model");
    }
}

static void test_ctrl_c_before_any_frame(void)
{
    g_autofree char *path = scratch_path("out.mp4");
    g_autofree char *line = g_strdup_printf(LONG_GEN " ! " TO_MP4, path);
    g_autofree char *output = launch("-e", line, "Progress: (encode)", 0);

    assert_contains(output, "holds no video");
    assert_mp4_is_finished(path);
}

static void test_ctrl_c_among_the_frames(void)
{
    /* Slowed down, so that the clip is far from its end when the signal comes. */
    g_autofree char *path = scratch_path("out.mp4");
    g_autofree char *line = g_strdup_printf(
        GEN " num-frames=189 ! video/x-raw,width=32,height=32 ! identity sleep-time=100000 ! " TO_MP4, path);
    g_autofree char *output = launch("-e -m", line, "phase=(string)decode, done=(gint64)5,", 0);
    guint frames = frames_in_mp4(path);
    g_autofree char *reported = g_strdup_printf("frames=(uint)%u, result=(string)cancelled", frames);

    g_assert_cmpuint(frames, >, 0);
    assert_contains(output, reported);
}

int main(int argc, char **argv)
{
    init_tests(&argc, &argv);
    g_test_add_func("/files/mp4", test_mp4);
    g_test_add_func("/files/tags", test_tags);
    g_test_add_func("/files/eos-at-any-moment", test_eos_at_any_moment);
    g_test_add_func("/files/launch/mp4", test_launch);
    g_test_add_func("/files/launch/error", test_launch_error);
    g_test_add_func("/files/launch/ctrl-c-before-any-frame", test_ctrl_c_before_any_frame);
    g_test_add_func("/files/launch/ctrl-c-among-the-frames", test_ctrl_c_among_the_frames);
    return run_tests();
}
