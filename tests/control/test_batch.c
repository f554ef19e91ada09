/* pipelines/batch. */

#include <fcntl.h>
#include <glib/gstdio.h>
#include <sys/file.h>

#include "program.h"

/* With these defaults, a job takes milliseconds. */
#define BATCH "batch", "jobs.jsonl", ("model=" NANO), "width=64", "height=48", "num-frames=5", "steps=2", "prompt=a fox"

static void assert_same_settings(const char *path, const char *other_path)
{
    g_autoptr(Clip) clip = clip_read(path), other = clip_read(other_path);

    g_assert_true(json_object_equal(clip->settings, other->settings));
}

static void test_settings(void)
{
    enter_scratch();
    write_text("jobs.jsonl",
               "{\"output\": \"a.mp4\", \"seed\": 1}\n"
               "{\"output\": \"new/folder/b.MP4\", \"seed\": \"18446744073709551615\", \"width\": 32, \"fps\": 12.5, "
               "\"num_frames\": 9, \"guidance\": 2.5, \"schedule\": \"flow\", \"negative-prompt\": \"fog\"}\n"
               "{\"output\": \"c.mp4\", \"seed\": 1, \"steps\": null}\n"
               "{\"output\": \"d.mp4\", \"fps\": \"30000/1001\"}\n{\"output\": \"e.mp4\"}\n");
    assert_program(0, "5 made, 0 already there, 0 failed", ARGS(BATCH));

    g_autoptr(Clip) b = clip_read("new/folder/b.MP4"), d = clip_read("d.mp4"), e = clip_read("e.mp4");
    g_assert_cmpint(b->frames, ==, 9);
    g_assert_cmpint(b->info.width, ==, 32);
    g_assert_cmpint(2 * b->info.fps_n, ==, 25 * b->info.fps_d);
    g_assert_cmpfloat(json_object_get_double_member(b->settings, "guidance"), ==, 2.5);
    g_assert_cmpint(d->info.fps_n, ==, 30000);
    g_assert_cmpint(d->info.fps_d, ==, 1001);

    /* No job inherits from the one before, not even its seed. */
    assert_same_settings("a.mp4", "c.mp4");
    g_assert_false(
        json_node_equal(json_object_get_member(d->settings, "seed"), json_object_get_member(e->settings, "seed")));
}

/* Each job starts from the file of the one before, and needs other pads than it did. */
static void test_inputs_and_sound(void)
{
    enter_scratch();
    write_text("junk.mp4", "not a video");
    write_text("jobs.jsonl", "{\"output\": \"a.mp4\", \"sound\": true, \"num-frames\": 7}\n"
                             "{\"output\": \"b.mp4\", \"init\": \"a.mp4\", \"num-frames\": 9}\n"
                             "{\"output\": \"c.mp4\", \"init\": \"absent.png\"}\n"
                             "{\"output\": \"d.mp4\", \"sound\": false}\n"
                             "{\"output\": \"e.mp4\", \"input\": \"b.mp4\", \"num-frames\": 0}\n"
                             "{\"output\": \"f.mp4\", \"input\": \"junk.mp4\"}\n"
                             "{\"output\": \"g.mp4\", \"input\": \"a.mp4\", \"num-frames\": 0, \"control\": \"blur\"}\n"
                             "{\"output\": \"h.mp4\", \"input\": \"tone.wav\"}\n");
    write_stream("tone.wav", "audiotestsrc num-buffers=1 ! wavenc");
    g_autoptr(GSubprocess) batch = program_start(ARGS(BATCH));
    g_autofree char *output = program_finish(batch, 1);
    assert_contains(output, "c.mp4 failed: absent.png: ");
    assert_contains(output, "f.mp4 failed: junk.mp4: ");
    assert_contains(output, "h.mp4 failed: tone.wav has no pictures");
    assert_contains(output, "5 made");

    g_autoptr(Clip) e = clip_read("e.mp4"), g = clip_read("g.mp4");
    assert_has_sound("a.mp4");
    g_assert_cmpint(e->frames, ==, 9);
    g_assert_cmpint(g->frames, ==, 7);
}

static void test_text_stays_text(void)
{
    g_autoptr(JsonNode) node = json_node_init_string(json_node_alloc(), AWKWARD ".mp4");
    g_autofree char *quoted = json_to_string(node, FALSE);
    g_autofree char *list = g_strdup_printf("{\"output\": %s, \"prompt\": %s}\n"
                                            "{\"output\": \"b.mp4\", \"prompt\": \"\\\"\\ud83e\\udd8a {#/}\\\"\"}",
                                            quoted, quoted);

    enter_scratch();
    write_text("jobs.jsonl", list);
    assert_program(0, "2 made", ARGS(BATCH));

    g_autoptr(Clip) a = clip_read(AWKWARD ".mp4"), b = clip_read("b.mp4");
    g_assert_cmpstr(json_object_get_string_member(a->settings, "prompt"), ==, AWKWARD ".mp4");
    g_assert_cmpstr(json_object_get_string_member(b->settings, "prompt"), ==, "\"🦊 {#/}\"");
}

static void test_as_users_save(void)
{
    if (skip_if_sanitized())
        return;
    enter_scratch();
    write_text("jobs.jsonl", "{\"output\": \"clean.mp4\", \"prompt\": \"a cat\"}\r{\"output\": \"cr.mp4\"}\r");
    assert_program(0, "2 made", ARGS(BATCH, "seed=1"));
    write_text("jobs.jsonl", "\xef\xbb\xbf{\"output\": \"a.mp4\", \"prompt\": \"a cat\"}\r\n\r\n \t\r\n"
                             "\xef\xbb\xbf {\"output\": \"b.mp4\", \"prompt\": \"a cat\"}");
    assert_program(0, "2 made", ARGS(BATCH, "seed=1"));
    assert_same_settings("a.mp4", "clean.mp4");
    assert_same_settings("b.mp4", "clean.mp4");

    g_assert_true(g_file_set_contents("jobs.jsonl", "\xff\xfe{\0}\0", 6, NULL));
    assert_program(2, "Save it as UTF-8", ARGS(BATCH));
    write_text("jobs.jsonl", "\r\n");
    assert_program(2, "has no jobs", ARGS(BATCH));
}

static void test_mistakes(void)
{
    static const char *const cases[][2] = {
        {"{\n  \"output\": \"b.mp4\"\n}", "line 3: This is not a job"},
        {"{\"output\": \"b.mp4\"}{\"output\": \"c.mp4\"}", "line 3: This is not a job"},
        {"{\"output\": \"b.mp4\", \"prompt\": {\"a\": 1}}", "prompt-file"},
        {"{\"output\": \"b.mp4\", \"prompt\": \"a\\u0000b\"}", "line 3: This is not a job"},
        {"{\"output\": \"b.mp4\", \"prompt\": \"\\ud83e\"}", "line 3: This is not a job"},
        {"{\"output\": \"b.mp4\" \"seed\": 1}", "line 3: "},
        {"{}", "needs an \"output\""},
        {"{\"output\": \"b.gif\"}", ".mp4"},
        {"{\"output\": \"./a.mp4\"}", "Line 1 already writes"},
        {"{\"output\": \"b.mp4\", \"promt\": \"x\"}", "\"promt\" is unknown"},
        {"{\"output\": \"b.mp4\", \"name\": \"x\"}", "\"name\" is unknown"},
        {"{\"output\": \"b.mp4\", \"steps\": -1}", "\"steps\" cannot be -1"},
        {"{\"output\": \"b.mp4\", \"seed\": 18446744073709551615}", "in quotes"},
        {"{\"output\": \"b.mp4\", \"guidance\": \"2,5\"}", "\"guidance\" cannot be 2,5"},
        {"{\"output\": \"b.mp4\", \"schedule\": 9}", "\"schedule\" cannot be 9"},
        {"{\"output\": \"b.mp4\", \"width\": 0}", "\"width\" cannot be 0"},
        {"{\"output\": \"b.mp4\", \"fps\": \"1/0\"}", "\"fps\" cannot be 1/0"},
        {"{\"output\": \"b.mp4\", \"sound\": \"no\"}", "\"sound\" cannot be no"},
        {"{\"output\": \"b.mp4\", \"is-live\": true}", "never end"},
        {"{\"output\": \"b.mp4\", \"control\": \"edge\"}", "\"control\" is unknown"},
        {"{\"output\": \"b.mp4\", \"input\": \"c.mp4\", \"sound\": true}", "neither"},
    };

    enter_scratch();
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *list = g_strconcat("{\"output\": \"a.mp4\"}\n\n", cases[i][0], NULL);
        write_text("jobs.jsonl", list);
        assert_program(2, cases[i][1], ARGS(BATCH));
    }
    write_text("jobs.jsonl", "{\"output\": \"a.mp4\", \"device\": \"cpu\"}");
    assert_program(2, "names a device", ARGS(BATCH, "--device=cpu"));
    assert_program(2, "KEY=VALUE", ARGS(BATCH, "seed"));
    assert_program(2, "absent.jsonl", ARGS("batch", "absent.jsonl"));

    int list = g_open("jobs.jsonl", O_RDONLY | O_CLOEXEC, 0);
    g_assert_no_errno(flock(list, LOCK_EX));
    assert_program(2, "Another batch", ARGS(BATCH));
    g_close(list, NULL);
    g_assert_false(exists("a.mp4"));
}

static void assert_failure(const char *line, int number, const char *output, const char *words)
{
    g_autoptr(JsonNode) root = json_from_string(line, NULL);
    JsonObject *record = json_node_get_object(root);

    g_assert_cmpint(json_object_get_int_member(record, "line"), ==, number);
    g_assert_cmpstr(json_object_get_string_member(record, "output"), ==, output);
    assert_contains(json_object_get_string_member(record, "error"), words);
}

static void test_failures_and_retry(void)
{
    g_autofree char *failures = NULL, *kept = NULL;

    enter_scratch();
    write_text("done.mp4", "from an earlier run");
    write_text("blocked", "not a folder");
    write_text("jobs.jsonl",
               "{\"output\": \"done.mp4\"}\n{\"output\": \"a.mp4\", \"negative-prompt-file\": \"later\"}\n"
               "{\"output\": \"blocked/b.mp4\"}\n{\"output\": \"c.mp4\"}\n");
    assert_program(1, "1 made, 1 already there, 2 failed", ARGS(BATCH));
    g_assert_true(exists("c.mp4") && !exists("a.mp4") && !exists("a.mp4.part"));

    g_assert_true(g_file_get_contents("jobs.jsonl.failed", &failures, NULL, NULL));
    g_auto(GStrv) lines = g_strsplit(g_strchomp(failures), "\n", -1);
    g_assert_cmpuint(g_strv_length(lines), ==, 2);
    assert_failure(lines[0], 2, "a.mp4", "Cannot open later");
    assert_failure(lines[1], 3, "blocked/b.mp4", "Cannot make the folder");

    write_text("later", "fog");
    g_assert_no_errno(g_unlink("blocked"));
    assert_program(0, "2 made, 2 already there, 0 failed", ARGS(BATCH));
    g_assert_false(exists("jobs.jsonl.failed"));
    g_assert_true(g_file_get_contents("done.mp4", &kept, NULL, NULL));
    g_assert_cmpstr(kept, ==, "from an earlier run");
}

static void test_full_disk(void)
{
    enter_scratch();
    write_text("jobs.jsonl", "{\"output\": \"a.mp4\"}\n{\"output\": \"b.mp4\"}\n");
    g_assert_no_errno(symlink("/dev/full", "a.mp4.part"));
    assert_program(1, "1 made, 0 already there, 1 failed", ARGS(BATCH));
    g_assert_true(exists("b.mp4") && !exists("a.mp4"));
}

/* The first job is written through the model's only name, and so replaces it. The second must not need it. */
static void test_model_stays(void)
{
    enter_scratch();
    g_assert_no_errno(symlink(NANO, "model.mp4"));
    write_text("jobs.jsonl", "{\"output\": \"model.mp4\"}\n{\"output\": \"b.mp4\"}\n");
    assert_program(0, "2 made",
                   ARGS("batch", "jobs.jsonl", "model=model.mp4", "width=64", "height=48", "num-frames=5", "steps=2",
                        "prompt=a fox"));
    g_assert_true(g_file_test("model.mp4", G_FILE_TEST_IS_REGULAR));
}

enum { MANY_JOBS = 16 };

/* Each file that has its name is whole. Returns how many have. */
static int count_complete(void)
{
    int count = 0;

    for (int i = 0; i < MANY_JOBS; i++) {
        g_autofree char *path = g_strdup_printf("%d.mp4", i);
        if (exists(path)) {
            g_autoptr(Clip) clip = clip_read(path);
            g_assert_cmpint(clip->frames, ==, 5 + i % 3);
            count++;
        }
    }
    return count;
}

static void test_killed_at_random(void)
{
    if (skip_if_sanitized())
        return;
    g_autoptr(GString) list = g_string_new(NULL);
    int kills = 0;

    enter_scratch();
    for (int i = 0; i < MANY_JOBS; i++)
        g_string_append_printf(list, "{\"output\": \"%d.mp4\", \"num-frames\": %d}\n", i, 5 + i % 3);
    write_text("jobs.jsonl", list->str);

    /* Each run is killed within a moment of its first report, when the other device is somewhere in a job. */
    for (; count_complete() < MANY_JOBS; kills++) {
        g_autoptr(GSubprocess) batch = program_start(ARGS(BATCH, "--device=cpu", "--device=cpu"));
        char first;

        g_assert_cmpint(g_input_stream_read(g_subprocess_get_stdout_pipe(batch), &first, 1, NULL, NULL), ==, 1);
        g_usleep(g_test_rand_int_range(0, 20000));
        g_subprocess_force_exit(batch);
        g_assert_true(g_subprocess_wait(batch, NULL, NULL));
        g_assert_false(exists("jobs.jsonl.failed"));
        g_assert_cmpint(kills, <, MANY_JOBS);
    }
    g_test_message("killed %d times", kills);
    assert_program(0, "0 made, 16 already there", ARGS(BATCH));
    for (int i = 0; i < MANY_JOBS; i++) {
        g_autofree char *part = g_strdup_printf("%d.mp4.part", i);
        g_assert_false(exists(part));
    }
}

int main(int argc, char **argv)
{
    init_tests(&argc, &argv);
    g_test_add_func("/batch/settings", test_settings);
    g_test_add_func("/batch/inputs-and-sound", test_inputs_and_sound);
    g_test_add_func("/batch/text-stays-text", test_text_stays_text);
    g_test_add_func("/batch/as-users-save", test_as_users_save);
    g_test_add_func("/batch/mistakes", test_mistakes);
    g_test_add_func("/batch/failures-and-retry", test_failures_and_retry);
    g_test_add_func("/batch/full-disk", test_full_disk);
    g_test_add_func("/batch/model-stays", test_model_stays);
    g_test_add_func("/batch/killed-at-random", test_killed_at_random);
    return run_tests();
}
