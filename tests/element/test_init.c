/* The init pad. */

#include "feeder.h"

#define INIT_GEN TINY_GEN " prompt=fox num-frames=9"
#define TO_SINK " gen.src ! " TINY " ! fakesink"
#define PICTURE "videotestsrc num-buffers=1 pattern=colors ! video/x-raw,format=RGB,width=40,height=28"

static void assert_same(const char *line, const char *other_line, gboolean same)
{
    g_autoptr(GBytes) a = pixels_of(INIT_GEN " %s" TO_SINK, line);
    g_autoptr(GBytes) b = pixels_of(INIT_GEN " %s" TO_SINK, other_line);

    g_assert_cmpuint(g_bytes_get_size(a), ==, 9 * TINY_FRAME_BYTES);
    g_assert_cmpint(g_bytes_equal(a, b), ==, same);
}

static void test_picture(void)
{
    assert_same(PICTURE " ! gen.init", "", FALSE);
    assert_same(PICTURE " ! gen.init", PICTURE " ! videoconvert ! video/x-raw,format=BGRA ! gen.init", TRUE);
    /* Without a name, video goes to init and not to a control. */
    assert_same(PICTURE " ! gen.init", PICTURE " ! gen.", TRUE);
}

static void test_demo_keeps_the_first_frame(void)
{
    const char *ball = "videotestsrc num-buffers=1 pattern=ball foreground-color=0xff00ff00";
    const char *caps = "video/x-raw,format=RGB,width=128,height=128";
    g_autoptr(GBytes) picture = pixels_of("%s name=gen ! %s ! fakesink", ball, caps);
    g_autoptr(GBytes) clip = pixels_of("nvfp4gen name=gen model=demo prompt=\"a green circle moving up\" seed=1 %s "
                                       "%s ! %s ! gen.init gen.src ! %s ! fakesink",
                                       g_test_slow() ? "" : "steps=2 num-frames=5", ball, caps, caps);
    gsize size = g_bytes_get_size(picture);
    g_autoptr(GBytes) first = g_bytes_new_from_bytes(clip, 0, size);
    g_autoptr(GBytes) last = g_bytes_new_from_bytes(clip, g_bytes_get_size(clip) - size, size);

    /* A black frame gives 16 dB. */
    g_assert_cmpfloat(psnr(first, picture), >, 30);
    g_assert_cmpfloat(psnr(last, picture), <, 30);
}

static void test_orientation_tag(void)
{
    const char *tagged = PICTURE " ! taginject tags=image-orientation=rotate-90 ! gen.init";

    assert_same(tagged, PICTURE " ! videoflip video-direction=90r ! gen.init", TRUE);
    assert_same(tagged, PICTURE " ! gen.init", FALSE);
}

static void test_straight_from_decodebin(void)
{
    g_autofree char *path = scratch_path("photo.png");
    g_autofree char *line = g_strdup_printf("filesrc location=\"%s\" ! decodebin ! gen.init", path);
    g_autoptr(Run) photo = run_new(PICTURE " ! pngenc name=gen ! filesink location=\"%s\"", path);

    run_finish(photo);
    run_set_state(photo, GST_STATE_NULL);
    assert_same(line, PICTURE " ! gen.init", TRUE);
}

static GBytes *continued(const char *properties, guint first, guint count)
{
    g_autoptr(Run) run = run_new(INIT_GEN " %s" TO_SINK, properties);
    GstPad *video = feeder_new(run, "init", FALSE);

    run_set_state(run, GST_STATE_PLAYING);
    feeder_start(video, TINY ",framerate=24/1");
    for (guint i = 0; i < count; i++)
        feeder_push_frame(video, first + i, i);
    feeder_end(video);
    run_finish(run);
    return run_pixels(run);
}

static void test_start_or_end_of_a_video(void)
{
    g_autoptr(GBytes) first_five = continued("task=continue", 0, 5);
    g_autoptr(GBytes) last_five = continued("task=continue", 25, 5);
    g_autoptr(GBytes) from_start = continued("", 0, 30);
    g_autoptr(GBytes) from_end = continued("init-from=end", 0, 30);

    g_assert_false(g_bytes_equal(first_five, last_five));
    g_assert_true(g_bytes_equal(from_start, first_five));
    g_assert_true(g_bytes_equal(from_end, last_five));
}

static void test_endless_source_is_stopped(void)
{
    g_autoptr(Run) run = run_new(INIT_GEN " videotestsrc name=source ! " SMALL " ! gen.init" TO_SINK);
    Run *source = run_tap(run, "source", "src");

    /* It is let go before the long work. */
    run_hold_at(run, "denoise", 0);
    run_wait_for_event(source, GST_EVENT_EOS);
    run_release(run);
    run_finish(run);
    g_assert_cmpuint(run->buffers->len, ==, 9);
}

static void test_other_branch_of_a_tee_goes_on(void)
{
    g_autoptr(Run) run =
        run_new(INIT_GEN " videotestsrc num-buffers=60 ! " SMALL " ! tee name=t ! ( queue ) ! gen.init "
                         "t. ! queue ! fakesink name=other" TO_SINK);
    Run *other = run_tap(run, "other", "sink");

    run_finish(run);
    g_assert_cmpuint(other->buffers->len, ==, 60);
}

static GBytes *two_clips(const char *properties)
{
    g_autofree char *path = scratch_path("prompts");

    g_assert_true(g_file_set_contents(path, "fox\nfox\n", -1, NULL));
    return pixels_of(TINY_GEN " num-frames=9 %s filesrc location=\"%s\" ! gen.text " PICTURE " ! gen.init" TO_SINK,
                     properties, path);
}

static void test_with_several_clips(void)
{
    g_autoptr(GBytes) second_alone = pixels_of(INIT_GEN " seed=2 " PICTURE " ! gen.init" TO_SINK);
    g_autoptr(GBytes) cut = two_clips("");
    g_autoptr(GBytes) joined = two_clips("transition=continue");

    g_assert_true(same_frames(cut, 9, second_alone, 0, 9));
    g_assert_true(same_frames(cut, 0, joined, 0, 9));
    g_assert_false(same_frames(cut, 9, joined, 9, 1));
}

static void test_one_generator_feeds_another(void)
{
    g_autoptr(Run) run =
        run_new(INIT_GEN " init-from=end nvfp4gen model=\"" NANO "\" prompt=snow steps=1 num-frames=13 "
                         "! " SMALL " ! gen.init" TO_SINK);

    run_finish(run);
    g_assert_cmpuint(run->buffers->len, ==, 9);
    g_assert_cmpuint(run_count(run, GST_MESSAGE_ELEMENT, "nvfp4-clip"), ==, 2);
}

static void test_actions_set_the_length(void)
{
    g_autofree char *path = scratch_path("moves.json");
    g_autoptr(Run) run =
        run_new(TINY_GEN " model=\"" FIXTURES "/cosmos3/robot\" prompt=push "
                         "options=\"actions=%s,action-domain=pusht,action-tier=256\" " PICTURE " ! gen.init" TO_SINK,
                path);
    gint64 frames;

    g_assert_true(g_file_set_contents(path, "[[1, 0], [1, 0], [0, 1], [0, 1]]", -1, NULL));
    run_finish(run);
    g_assert_cmpuint(run->buffers->len, ==, 5);
    g_assert_true(gst_element_query_duration(run->gen, GST_FORMAT_DEFAULT, &frames));
    g_assert_cmpint(frames, ==, 5);
}

static void test_refusals(void)
{
    g_autoptr(Run) empty = run_new(INIT_GEN " videotestsrc num-buffers=0 ! gen.init" TO_SINK);
    g_autoptr(Run) edit = run_new(INIT_GEN " task=edit " PICTURE " ! gen.init" TO_SINK);
    g_autoptr(Run) no_init = run_new(INIT_GEN " task=continue" TO_SINK);
    g_autoptr(Run) undecoded = run_new(INIT_GEN " filesrc location=\"" NANO "/model_index.json\" ! gen.init" TO_SINK);
    g_autoptr(Run) shared = run_new(INIT_GEN " init-from=end control_0::kind=edge videotestsrc num-buffers=20 ! " SMALL
                                             " ! tee name=t ! gen.init t. ! gen.control_0" TO_SINK);

    run_fail(shared, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS, "a source of its own");
    run_fail(empty, GST_STREAM_ERROR, GST_STREAM_ERROR_FAILED, "init pad's input ended without a frame");
    run_fail(edit, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS, "edit");
    run_fail(no_init, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS, "init pad");
    run_fail(undecoded, GST_CORE_ERROR, GST_CORE_ERROR_NEGOTIATION, "decodebin");
}

int main(int argc, char **argv)
{
    init_tests(&argc, &argv);
    g_test_add_func("/init/picture", test_picture);
    g_test_add_func("/init/demo-keeps-the-first-frame", test_demo_keeps_the_first_frame);
    g_test_add_func("/init/orientation-tag", test_orientation_tag);
    g_test_add_func("/init/straight-from-decodebin", test_straight_from_decodebin);
    g_test_add_func("/init/start-or-end-of-a-video", test_start_or_end_of_a_video);
    g_test_add_func("/init/endless-source-is-stopped", test_endless_source_is_stopped);
    g_test_add_func("/init/other-branch-of-a-tee-goes-on", test_other_branch_of_a_tee_goes_on);
    g_test_add_func("/init/with-several-clips", test_with_several_clips);
    g_test_add_func("/init/one-generator-feeds-another", test_one_generator_feeds_another);
    g_test_add_func("/init/actions-set-the-length", test_actions_set_the_length);
    g_test_add_func("/init/refusals", test_refusals);
    return run_tests();
}
