#include "program.h"

#include <glib/gstdio.h>
#include <signal.h>
#include <sys/prctl.h>

gboolean skip_if_sanitized(void)
{
#ifdef __SANITIZE_ADDRESS__
    g_test_skip("too slow");
    return TRUE;
#else
    return FALSE;
#endif
}

void enter_scratch(void)
{
    g_autofree char *folder = scratch_path("");

    g_assert_no_errno(g_chdir(folder));
}

void write_text(const char *path, const char *text)
{
    g_assert_true(g_file_set_contents(path, text, -1, NULL));
}

void write_stream(const char *path, const char *line)
{
    g_autoptr(Run) run = run_new("%s ! identity name=gen ! filesink name=file", line);
    g_autoptr(GstElement) file = gst_bin_get_by_name(GST_BIN(run->pipeline), "file");

    g_object_set(file, "location", path, NULL);
    run_finish(run);
}

gboolean exists(const char *path)
{
    return g_file_test(path, G_FILE_TEST_EXISTS);
}

static void become_job(G_GNUC_UNUSED gpointer data)
{
    setpgid(0, 0);
    signal(SIGINT, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* should the test fail */
}

GSubprocess *program_start(const char *const *argv)
{
    g_autoptr(GSubprocessLauncher) launcher = g_subprocess_launcher_new(
        G_SUBPROCESS_FLAGS_STDIN_PIPE | G_SUBPROCESS_FLAGS_STDOUT_PIPE | G_SUBPROCESS_FLAGS_STDERR_MERGE);
    g_autoptr(GError) error = NULL;

    g_subprocess_launcher_set_child_setup(launcher, become_job, NULL, NULL);
    for (; strchr(*argv, '='); argv++) {
        g_auto(GStrv) variable = g_strsplit(*argv, "=", 2);
        g_subprocess_launcher_setenv(launcher, variable[0], variable[1], TRUE);
    }
    g_auto(GStrv) command = g_strdupv((char **)argv);
    g_autofree char *name = command[0], *built = g_build_filename(BUILT_PIPELINES, name, NULL);
    command[0] = exists(built) ? g_strdup(built) : g_build_filename(PIPELINES, name, NULL);

    GSubprocess *program = g_subprocess_launcher_spawnv(launcher, (const char *const *)command, &error);
    g_assert_no_error(error);
    return program;
}

void program_interrupt(GSubprocess *program)
{
    g_assert_no_errno(killpg((pid_t)strtol(g_subprocess_get_identifier(program), NULL, 10), SIGINT));
}

char *program_finish(GSubprocess *program, int status)
{
    g_autoptr(GError) error = NULL;
    char *output = NULL;

    g_subprocess_communicate_utf8(program, "", NULL, &output, NULL, &error);
    g_assert_no_error(error);
    if (!g_subprocess_get_if_exited(program) || g_subprocess_get_exit_status(program) != status)
        g_error("expected exit status %d, but the wait status is %#x after:\n%s", status,
                g_subprocess_get_status(program), output);
    return output;
}

void assert_program(int status, const char *words, const char *const *argv)
{
    g_autoptr(GSubprocess) program = program_start(argv);
    g_autofree char *output = program_finish(program, status);

    assert_contains(output, words);
}

static JsonObject *find_settings(Run *run)
{
    for (guint i = 0; i < run->events->len; i++) {
        g_autofree char *comment = NULL;
        GstTagList *tags;

        if (GST_EVENT_TYPE(run->events->pdata[i]) != GST_EVENT_TAG)
            continue;
        gst_event_parse_tag(run->events->pdata[i], &tags);
        if (gst_tag_list_get_string_index(tags, GST_TAG_COMMENT, 0, &comment)) {
            g_autoptr(JsonNode) root = json_from_string(comment, NULL);
            return json_node_dup_object(root);
        }
    }
    return NULL;
}

Clip *clip_from_run(Run *run)
{
    Clip *clip = g_new0(Clip, 1);

    run_finish(run);
    g_assert_true(gst_video_info_from_caps(&clip->info, run_caps(run)));
    g_assert_cmpint(GST_VIDEO_INFO_FORMAT(&clip->info), ==, GST_VIDEO_FORMAT_RGBx);
    clip->frames = (int)run->buffers->len;
    clip->settings = find_settings(run);
    clip->pixels = g_byte_array_set_size(g_byte_array_new(), clip->frames * clip->info.size);
    for (int i = 0; i < clip->frames; i++)
        gst_buffer_extract(run_buffer(run, i), 0, clip->pixels->data + i * clip->info.size, clip->info.size);
    return clip;
}

Clip *clip_read(const char *path)
{
    g_autoptr(Run) run = run_new("filesrc name=gen ! qtdemux ! avdec_h264 max-threads=1 ! videoconvert ! "
                                 "video/x-raw,format=RGBx ! fakesink name=sink");

    g_object_set(run->gen, "location", path, NULL);
    return clip_from_run(run);
}

void clip_free(Clip *clip)
{
    g_byte_array_unref(clip->pixels);
    g_clear_pointer(&clip->settings, json_object_unref);
    g_free(clip);
}

void assert_shows(const Clip *clip, const char *words)
{
    Reading reading = measure_clip(clip->pixels->data, clip->frames, clip->info.width, clip->info.height);
    g_autofree char *seen = g_strjoin(" ", reading.colour, reading.shape, reading.direction, NULL);

    g_assert_cmpstr(seen, ==, words);
}

void assert_has_sound(const char *path)
{
    g_autoptr(Run) run = run_new("filesrc name=gen ! qtdemux ! audio/mpeg ! fakesink name=sink");

    g_object_set(run->gen, "location", path, NULL);
    run_finish(run);
    g_assert_cmpuint(run->buffers->len, >, 0);
}
