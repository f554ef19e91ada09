/* The scripts and applications in pipelines/. */

#include <math.h>
#include <sys/stat.h>

#include "program.h"

/* With these, a clip takes milliseconds. */
#define QUICK ("model=" NANO), "num-frames=5", "steps=2"
#define QUICK_CAPS "CAPS=width=64,height=48"
#define OUTPUT ("-" AWKWARD ".mp4")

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

static void test_text_to_video(void)
{
    enter_scratch();
    assert_program(0, "Wrote -" AWKWARD, ARGS(QUICK_CAPS, "text-to-video", AWKWARD, OUTPUT, QUICK));
    assert_made(OUTPUT, AWKWARD, 5);

    write_text("out.mp4", "earlier");
    assert_program(1, "absent", ARGS("text-to-video", "a fox", "out.mp4", "model=./absent"));
    assert_kept("out.mp4");
    assert_program(2, "Usage: pipelines/text-to-video PROMPT", ARGS("text-to-video"));
}

static void wait_for_words(GSubprocess *program, const char *words)
{
    g_autoptr(GString) output = g_string_new(NULL);

    for (char byte; !g_str_has_suffix(output->str, words); g_string_append_c(output, byte))
        if (g_input_stream_read(g_subprocess_get_stdout_pipe(program), &byte, 1, NULL, NULL) != 1)
            g_error("no \"%s\" in: %s", words, output->str);
}

static void test_script_interrupted(void)
{
    enter_scratch();
    write_text("out.mp4", "earlier");
    g_autoptr(GSubprocess) program = program_start(ARGS("text-to-video", "a fox", "out.mp4", ("model=" NANO)));
    wait_for_words(program, "(encode)");
    program_interrupt(program);
    g_autofree char *output = program_finish(program, 130);
    assert_contains(output, "are in out.mp4.part");
    g_assert_no_errno(unlink("out.mp4.part"));
    assert_kept("out.mp4");
}

static void test_image_to_video(void)
{
    enter_scratch();
    write_stream(AWKWARD, "videotestsrc num-buffers=1 ! pngenc");
    assert_program(0, "Wrote", ARGS(QUICK_CAPS, "image-to-video", AWKWARD, AWKWARD, OUTPUT, QUICK, "seed=1"));
    assert_made(OUTPUT, AWKWARD, 5);

    assert_program(0, "Wrote", ARGS(QUICK_CAPS, "text-to-video", AWKWARD, "plain.mp4", QUICK, "seed=1"));
    g_autoptr(Clip) clip = clip_read(OUTPUT), plain = clip_read("plain.mp4");
    g_assert_false(json_object_equal(clip->settings, plain->settings));
    assert_program(1, "absent.png", ARGS("image-to-video", "absent.png", "a fox", "out.mp4"));
}

enum { SCALE = 3, SIDE = 128 * SCALE, FRAMES = 33 };

/* A white shape in the lowest of the demo's lanes that moves left, at three times the demo's size. */
static gboolean is_inside(const char *shape, int frame, double x, double y)
{
    double across = fabs(x - (96 - 40.0 * frame / (FRAMES - 1))), down = fabs(y - 96);

    return g_str_equal(shape, "square") ? MAX(across, down) < 18 : hypot(across, down) < 20;
}

static void draw_video(const char *path, const char *shape)
{
    gsize size = (gsize)FRAMES * SIDE * SIDE;
    g_autofree guint8 *pixels = g_malloc(size);

    for (int i = 0; i < FRAMES * SIDE * SIDE; i++) {
        int frame = i / (SIDE * SIDE), y = i / SIDE % SIDE, x = i % SIDE;
        pixels[i] = is_inside(shape, frame, (x + 0.5) / SCALE, (y + 0.5) / SCALE) ? 255 : 0;
    }
    g_assert_true(g_file_set_contents("raw", (char *)pixels, size, NULL));
    write_stream(
        path, "filesrc location=raw ! rawvideoparse format=gray8 width=384 height=384 framerate=16/1 ! videoconvert ! "
              "video/x-raw,format=I420 ! x264enc speed-preset=ultrafast ! mp4mux");
}

/* The intersection of the drawn shape and the control's over their union, in the worst frame. */
static double least_overlap(const Clip *clip, const char *shape)
{
    double least = 1;

    for (int frame = 0; frame < clip->frames; frame++) {
        const guint8 *pixel = clip->pixels->data + frame * clip->info.size;
        int both = 0, either = 0;
        for (int y = 0; y < clip->info.height; y++) {
            for (int x = 0; x < clip->info.width; x++, pixel += 4) {
                gboolean lit = MAX(MAX(pixel[0], pixel[1]), pixel[2]) > 127;
                both += lit && is_inside(shape, frame, x + 0.5, y + 0.5);
                either += lit || is_inside(shape, frame, x + 0.5, y + 0.5);
            }
        }
        least = MIN(least, (double)both / either);
    }
    g_test_message("overlap %.2f", least);
    return least;
}

/* The prompt names only the colour. By itself, the demo would draw a circle that moves right. */
static void test_restyle(gconstpointer words)
{
    if (skip_if_sanitized())
        return;
    g_auto(GStrv) expected = g_strsplit(words, " ", -1);
    g_autofree char *prompt = g_strconcat(expected[0], " " AWKWARD, NULL);

    enter_scratch();
    draw_video(AWKWARD, expected[1]);
    assert_program(0, "Wrote", ARGS("restyle", AWKWARD, prompt, OUTPUT, "seed=1"));
    assert_made(OUTPUT, prompt, FRAMES);

    g_autoptr(Clip) clip = clip_read(OUTPUT);
    assert_shows(clip, words);
    g_assert_cmpfloat(least_overlap(clip, expected[1]), >, 0.7);
}

static void test_chain(void)
{
    if (skip_if_sanitized())
        return;
    enter_scratch();
    assert_program(0, "Wrote", ARGS("chain", "a red triangle moving up " AWKWARD, "cyan " AWKWARD, OUTPUT, "seed=1"));
    assert_made(OUTPUT, "cyan " AWKWARD, FRAMES);

    g_autoptr(Clip) clip = clip_read(OUTPUT);
    assert_shows(clip, "cyan triangle up");
}

static void test_shot_list(void)
{
    enter_scratch();
    write_text(AWKWARD ".txt", "\xef\xbb\xbf" AWKWARD "\r\n\r\na cat\r\na dog");
    assert_program(0, "Wrote", ARGS(QUICK_CAPS, "shot-list", (AWKWARD ".txt"), OUTPUT, QUICK));
    g_autoptr(Clip) lines = clip_read(OUTPUT);
    g_assert_cmpint(lines->frames, ==, 3 * 5);

    write_text("shots.SRT", "1\n00:00:00,000 --> 00:00:00,500\na fox\n\n2\n00:00:00,500 --> 00:00:00,750\na cat\n");
    assert_program(0, "Wrote", ARGS(QUICK_CAPS, "shot-list", "shots.SRT", "shots.mp4", ("model=" NANO), "steps=2"));
    g_autoptr(Clip) subtitles = clip_read("shots.mp4");
    g_assert_cmpint(subtitles->frames, ==, 24 * 3 / 4);
}

static void test_sound(void)
{
    enter_scratch();
    assert_program(0, "Wrote", ARGS(QUICK_CAPS, "sound", AWKWARD, "out.mp4", QUICK));
    assert_made("out.mp4", AWKWARD, 5);
    assert_has_sound("out.mp4");
    assert_program(1, "cannot use the audio pad", ARGS("sound", "a red circle", "demo.mp4"));
}

static void test_preview(void)
{
    enter_scratch();
    assert_program(
        0, "Wrote",
        ARGS(QUICK_CAPS, "VIDEO_SINK=pngenc ! multifilesink location=%d.png", "preview", AWKWARD, OUTPUT, QUICK));
    assert_made(OUTPUT, AWKWARD, 5);
    g_assert_true(exists("0.png"));
}

/* Reads RGB frames of the demo's size until one has a shape in this primary colour. */
static void wait_for_colour(GInputStream *frames, int channel)
{
    for (int lit = 0; lit < 100;) {
        guint8 pixels[128 * 128][3];
        gsize size;

        g_assert_true(g_input_stream_read_all(frames, pixels, sizeof pixels, &size, NULL, NULL));
        g_assert_cmpuint(size, ==, sizeof pixels);
        lit = 0;
        for (gsize i = 0; i < G_N_ELEMENTS(pixels); i++)
            lit += pixels[i][channel] > 180 && pixels[i][(channel + 1) % 3] + pixels[i][(channel + 2) % 3] < 140;
    }
}

static void type(GSubprocess *program, const char *line)
{
    g_assert_true(
        g_output_stream_write_all(g_subprocess_get_stdin_pipe(program), line, strlen(line), NULL, NULL, NULL));
}

static void test_live(void)
{
    if (skip_if_sanitized())
        return;
    enter_scratch();
    g_assert_no_errno(mkfifo("screen", 0600));
    g_autoptr(GSubprocess) program = program_start(
        ARGS("CAPS=format=RGB", "VIDEO_SINK=filesink location=screen buffer-mode=unbuffered", "live", "steps=4"));
    g_autoptr(GFile) screen = g_file_new_for_path("screen");
    g_autoptr(GInputStream) frames = G_INPUT_STREAM(g_file_read(screen, NULL, NULL));

    type(program, "a red circle " AWKWARD "\n");
    wait_for_colour(frames, 0);
    type(program, "a blue square\n");
    wait_for_colour(frames, 2);

    program_interrupt(program);
    for (char rest[4096]; g_input_stream_read(frames, rest, sizeof rest, NULL, NULL) > 0;)
        continue;
    g_free(program_finish(program, 0));
}

static void test_progress(void)
{
    if (skip_if_sanitized())
        return;
    enter_scratch();
    assert_program(0, "denoise  [###############               ]  50%",
                   ARGS("progress", "a red circle " AWKWARD, OUTPUT));
    assert_made(OUTPUT, "a red circle " AWKWARD, 33);
}

static void test_progress_stopped(void)
{
    enter_scratch();
    write_text("out.mp4", "earlier");

    /* At its default size, this model would take hours. */
    g_autoptr(GSubprocess) program = program_start(ARGS(("NVFP4_MODEL=" NANO), "progress", "a fox", "out.mp4"));
    wait_for_words(program, "denoise");
    program_interrupt(program);
    g_autofree char *output = program_finish(program, 130);
    assert_contains(output, "Cancelled");
    assert_kept("out.mp4");

    assert_program(1, "absent", ARGS("NVFP4_MODEL=./absent", "progress", "a fox", "out.mp4"));
    assert_kept("out.mp4");
}

static void test_takes(void)
{
    if (skip_if_sanitized())
        return;
    enter_scratch();
    assert_program(0, "seed-8.mp4", ARGS("takes.py", ("a blue square moving up " AWKWARD), AWKWARD, "7", "8"));
    assert_made(AWKWARD "/seed-7.mp4", "a blue square moving up " AWKWARD, 33);
    g_autoptr(Clip) clip = clip_read(AWKWARD "/seed-8.mp4");
    assert_shows(clip, "blue square up");

    assert_program(1, "absent", ARGS("NVFP4_MODEL=./absent", "takes.py", "a fox", "."));
}

int main(int argc, char **argv)
{
    init_tests(&argc, &argv);
    g_test_add_func("/examples/text-to-video", test_text_to_video);
    g_test_add_func("/examples/script-interrupted", test_script_interrupted);
    g_test_add_func("/examples/image-to-video", test_image_to_video);
    g_test_add_data_func("/examples/restyle-square", "green square left", test_restyle);
    g_test_add_data_func("/examples/restyle-circle", "magenta circle left", test_restyle);
    g_test_add_func("/examples/chain", test_chain);
    g_test_add_func("/examples/shot-list", test_shot_list);
    g_test_add_func("/examples/sound", test_sound);
    g_test_add_func("/examples/preview", test_preview);
    g_test_add_func("/examples/live", test_live);
    g_test_add_func("/examples/progress", test_progress);
    g_test_add_func("/examples/progress-stopped", test_progress_stopped);
    g_test_add_func("/examples/takes", test_takes);
    return run_tests();
}
