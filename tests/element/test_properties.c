/* Every property either changes the result or is refused. */

#include "support.h"

static GBytes *pixels_with(const char *properties)
{
    return pixels_of(GEN " num-frames=1 %s ! " SMALL " ! fakesink", properties);
}

static void assert_pixels(const char *properties, const char *other_properties, gboolean same)
{
    g_autoptr(GBytes) a = pixels_with(properties);
    g_autoptr(GBytes) b = pixels_with(other_properties);

    g_assert_cmpint(g_bytes_equal(a, b), ==, same);
}

static void test_values_are_kept(void)
{
    g_autoptr(GstElement) gen = gst_object_ref_sink(gst_element_factory_make("nvfp4gen", NULL));
    g_autofree char *prompt = NULL, *device = NULL;
    guint64 seed;
    double guidance;

    g_object_set(gen, "prompt", "first", "prompt", "second", "seed", G_MAXUINT64, NULL);
    g_object_get(gen, "prompt", &prompt, "seed", &seed, "device", &device, "guidance", &guidance, NULL);
    g_assert_cmpstr(prompt, ==, "second");
    g_assert_cmpuint(seed, ==, G_MAXUINT64);
    g_assert_cmpstr(device, ==, "auto");
    g_assert_cmpfloat(guidance, ==, -1);
}

static void test_settings_reach_the_engine(void)
{
    assert_pixels("", "device=cpu threads=3 memory-limit=8G", TRUE);
    assert_pixels("", "prompt=\"a red city\"", FALSE);
    assert_pixels("", "negative-prompt=\"a red city\"", FALSE);
    assert_pixels("", "seed=2", FALSE);
    assert_pixels("", "steps=3", FALSE);
    assert_pixels("", "guidance=2.5", FALSE);
    assert_pixels("", "precision=exact", FALSE);
    assert_pixels("schedule=karras", "schedule=flow", FALSE);
    assert_pixels("schedule=flow shift=2", "schedule=flow shift=7", FALSE);
}

static void test_refused_settings(void)
{
    static const char *const cases[][2] = {
        {"guidance=-7", "guidance"},
        {"guidance=nan", "guidance"},
        {"guidance=inf", "guidance"},
        {"shift=-1", "shift"},
        {"schedule=karras shift=3", "shift"},
        {"steps=4294967295", "steps"},
        {"num-frames=4294967295", "frames"},
        {"threads=4294967295", "threads"},
        {"device=abacus", "abacus"},
        {"memory-limit=plenty", "plenty"},
        {"options=colour=mauve", "colour"},
        {"prompt-file=any", "prompt and prompt-file"},
        {"negative-prompt=\"\" negative-prompt-file=any", "negative-prompt and negative-prompt-file"},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Run) run = run_new(GEN " %s ! " SMALL " ! fakesink", cases[i][0]);
        run_fail(run, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS, cases[i][1]);
    }
}

static void test_missing_files(void)
{
    static const char *const properties[] = {"model", "tokenizer", "vae", "prompt-file", "negative-prompt-file"};
    g_autofree char *path = scratch_path("no \"such\" <b>100%s%n</b> thing");

    for (gsize i = 0; i < G_N_ELEMENTS(properties); i++) {
        g_autoptr(Run) run = run_new(GEN " ! " SMALL " ! fakesink");

        if (g_str_equal(properties[i], "prompt-file"))
            g_object_set(run->gen, "prompt", NULL, NULL);
        g_object_set(run->gen, properties[i], path, NULL);
        run_fail(run, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_FOUND, path);
    }
}

static guint64 reported_seed(Run *run)
{
    guint64 seed;

    run_finish(run);
    g_assert_true(gst_structure_get_uint64(run_outcome(run, "complete"), "seed", &seed));
    return seed;
}

static void test_extreme_seeds(void)
{
    static const guint64 seeds[] = {0, G_MAXUINT64};

    for (gsize i = 0; i < G_N_ELEMENTS(seeds); i++) {
        g_autofree char *setting = g_strdup_printf("seed=%" G_GUINT64_FORMAT, seeds[i]);
        g_autoptr(Run) run = run_new(GEN " %s ! " SMALL " ! fakesink", setting);

        g_assert_cmpuint(reported_seed(run), ==, seeds[i]);
        g_assert_false(run_noticed(run, GST_MESSAGE_INFO, "seed="));
        assert_pixels(setting, setting, TRUE);
    }
}

static void test_drawn_seed(void)
{
    g_autoptr(Run) run = run_new(LONG_GEN " num-frames=1 ! " SMALL " ! fakesink");
    guint64 seed = reported_seed(run);
    g_autofree char *setting = g_strdup_printf("seed=%" G_GUINT64_FORMAT, seed);
    g_autoptr(GBytes) drawn = run_pixels(run);
    g_autoptr(GBytes) repeated = pixels_with(setting);

    g_assert_true(run_noticed(run, GST_MESSAGE_INFO, setting));
    g_assert_true(g_bytes_equal(drawn, repeated));
    run_rewind(run);
    g_assert_cmpuint(reported_seed(run), !=, seed);
}

static void test_prompt_files(void)
{
    g_autofree char *prompt = scratch_path("un café.txt"), *negative = scratch_path("négatif.txt");
    g_autoptr(Run) run = run_new(GEN " ! " SMALL " ! fakesink");

    g_object_set(run->gen, "prompt", "un café\n\"crème\"", "negative-prompt", "flou", NULL);
    run_finish(run);
    g_autoptr(GBytes) from_properties = run_pixels(run);

    run_rewind(run);
    g_assert_true(g_file_set_contents(prompt, "\xEF\xBB\xBFun café\r\n\"crème\"\r\n", -1, NULL));
    g_assert_true(g_file_set_contents(negative, "flou\n", -1, NULL));
    g_object_set(run->gen, "prompt", NULL, "negative-prompt", NULL, NULL);
    g_object_set(run->gen, "prompt-file", prompt, "negative-prompt-file", negative, NULL);
    run_finish(run);
    g_autoptr(GBytes) from_files = run_pixels(run);
    g_assert_true(g_bytes_equal(from_properties, from_files));
}

static void test_change_while_running(void)
{
    g_autoptr(Run) run = run_new(GEN " ! " SMALL " ! fakesink");

    run_hold_at(run, "load", 0);
    g_assert_false(run_noticed(run, GST_MESSAGE_WARNING, "next start"));
    g_object_set(run->gen, "seed", G_GUINT64_CONSTANT(5), NULL);
    g_assert_true(run_noticed(run, GST_MESSAGE_WARNING, "seed takes effect at the next start"));
    run_release(run);
    g_assert_cmpuint(reported_seed(run), ==, 1);
    run_rewind(run);
    g_assert_cmpuint(reported_seed(run), ==, 5);
}

static void test_presets(void)
{
    g_autoptr(Run) shipped = run_new(GEN " num-frames=1 ! " SMALL " ! fakesink");
    g_autoptr(GBytes) draft = pixels_with("steps=10 precision=fast");

    g_assert_true(gst_preset_load_preset(GST_PRESET(shipped->gen), "Draft"));
    run_finish(shipped);
    g_autoptr(GBytes) pixels = run_pixels(shipped);
    g_assert_true(g_bytes_equal(pixels, draft));

    g_autoptr(Run) saved = run_new(GEN " num-frames=2 seed=5");
    g_autoptr(Run) loaded = run_new(LONG_GEN " ! " SMALL " ! fakesink");
    g_assert_true(gst_preset_save_preset(GST_PRESET(saved->gen), "Mine"));
    g_assert_true(gst_preset_load_preset(GST_PRESET(loaded->gen), "Mine"));
    run_finish(loaded);
    g_assert_cmpuint(loaded->buffers->len, ==, 2);
    g_assert_true(run_noticed(loaded, GST_MESSAGE_INFO, "Drew a random seed"));
}

int main(int argc, char **argv)
{
    init_tests(&argc, &argv);
    g_test_add_func("/properties/values-are-kept", test_values_are_kept);
    g_test_add_func("/properties/reach-the-engine", test_settings_reach_the_engine);
    g_test_add_func("/properties/refused", test_refused_settings);
    g_test_add_func("/properties/missing-files", test_missing_files);
    g_test_add_func("/properties/extreme-seeds", test_extreme_seeds);
    g_test_add_func("/properties/drawn-seed", test_drawn_seed);
    g_test_add_func("/properties/prompt-files", test_prompt_files);
    g_test_add_func("/properties/change-while-running", test_change_while_running);
    g_test_add_func("/properties/presets", test_presets);
    return run_tests();
}
