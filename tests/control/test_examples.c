/* The scripts and applications in pipelines/. */

#include <signal.h>

#include "program.h"

/* With these, a clip takes milliseconds. */
#define QUICK ("model=" NANO), "num-frames=5", "steps=2"
#define QUICK_CAPS "CAPS=width=64,height=48"
#define OUTPUT "-" AWKWARD ".mp4"

static void assert_made(const char *path, const char *prompt, int frames)
{
    g_autoptr(Clip) clip = clip_read(path);

    g_assert_cmpstr(json_object_get_string_member(clip->settings, "prompt"), ==, prompt);
    g_assert_cmpint(clip->frames, ==, frames);
}

static void assert_kept(const char *path)
{
    g_autofree char *text = NULL, *part = g_strconcat(path, ".part", NULL);

    g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
    g_assert_cmpstr(text, ==, "earlier");
    g_assert_false(exists(part));
}

/* Under the sanitizers, a clip of the demo takes longer than all the rest together. */
static gboolean skip_demo(void)
{
#ifdef __SANITIZE_ADDRESS__
    g_test_skip("too slow");
    return TRUE;
#else
    return FALSE;
#endif
}

static void test_text_to_video(void)
{
    enter_scratch();
    assert_program(0, "Wrote " OUTPUT, ARGS(QUICK_CAPS, "text-to-video", AWKWARD, OUTPUT, QUICK));
    assert_made(OUTPUT, AWKWARD, 5);

    write_text("out.mp4", "earlier");
    assert_program(1, "absent", ARGS("text-to-video", "a fox", "out.mp4", "model=./absent"));
    assert_kept("out.mp4");
    assert_program(2, "Usage: pipelines/text-to-video PROMPT", ARGS("text-to-video"));
}

static void test_progress(void)
{
    if (skip_demo())
        return;
    enter_scratch();
    assert_program(0, "denoise  [###############               ]  50%",
                   ARGS("progress", "a red circle " AWKWARD, OUTPUT));
    assert_made(OUTPUT, "a red circle " AWKWARD, 33);
}

static void wait_for_words(GSubprocess *program, const char *words)
{
    g_autoptr(GString) output = g_string_new(NULL);

    for (char byte; !g_str_has_suffix(output->str, words); g_string_append_c(output, byte))
        if (g_input_stream_read(g_subprocess_get_stdout_pipe(program), &byte, 1, NULL, NULL) != 1)
            g_error("no \"%s\" in: %s", words, output->str);
}

static void test_progress_stopped(void)
{
    enter_scratch();
    write_text("out.mp4", "earlier");

    /* At its default size, this model would take hours. */
    g_autoptr(GSubprocess) program = program_start(ARGS(("NVFP4_MODEL=" NANO), "progress", "a fox", "out.mp4"));
    wait_for_words(program, "denoise");
    g_subprocess_send_signal(program, SIGINT);
    g_autofree char *output = program_finish(program, 130);
    assert_contains(output, "Cancelled");
    assert_kept("out.mp4");

    assert_program(1, "absent", ARGS("NVFP4_MODEL=./absent", "progress", "a fox", "out.mp4"));
    assert_kept("out.mp4");
}

static void test_takes(void)
{
    if (skip_demo())
        return;
    enter_scratch();
    assert_program(0, "seed-8.mp4", ARGS("takes.py", "a blue square moving up " AWKWARD, AWKWARD, "7", "8"));
    assert_made(AWKWARD "/seed-7.mp4", "a blue square moving up " AWKWARD, 33);
    g_autoptr(Clip) clip = clip_read(AWKWARD "/seed-8.mp4");
    assert_shows(clip, "blue square up");

    assert_program(1, "absent", ARGS("NVFP4_MODEL=./absent", "takes.py", "a fox", "."));
}

int main(int argc, char **argv)
{
    init_tests(&argc, &argv);
    g_test_add_func("/examples/text-to-video", test_text_to_video);
    g_test_add_func("/examples/progress", test_progress);
    g_test_add_func("/examples/progress-stopped", test_progress_stopped);
    g_test_add_func("/examples/takes", test_takes);
    return run_tests();
}
