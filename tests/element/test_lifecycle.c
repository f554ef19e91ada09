/* States, stopping, and how long models and contexts live. */

#include <nvfp4/nvfp4.h>
#include <stdio.h>
#include <time.h>

#include "support.h"

#define CONTEXT_TYPE "gst.nvfp4.context"

/* Measured in processor time, so that the step is under way however busy the machine is. */
static void get_into_a_step(Run *run)
{
    run_set_state(run, GST_STATE_PLAYING);
    run_wait_for_progress(run, "denoise", 0);

    clock_t until = clock() + CLOCKS_PER_SEC / 10;
    while (clock() < until)
        g_usleep(10 * G_TIME_SPAN_MILLISECOND);
}

static void assert_step_was_cut_short(Run *run, const char *reason)
{
    assert_contains(gst_structure_get_string(run_outcome(run, "cancelled"), "reason"), reason);
    g_assert_false(run_reached(run, "denoise", 1));
    g_assert_cmpuint(run_count(run, GST_MESSAGE_ERROR, NULL), ==, 0);
}

static void test_stop_inside_a_step(void)
{
    g_autoptr(Run) run = run_new(LONG_GEN " ! fakesink");

    get_into_a_step(run);
    run_set_state(run, GST_STATE_NULL);
    assert_step_was_cut_short(run, "stopped");
    g_assert_false(run_noticed(run, GST_MESSAGE_WARNING, "no video"));
}

static void test_cancel_inside_a_step(void)
{
    g_autoptr(Run) run = run_new(LONG_GEN " ! fakesink");

    get_into_a_step(run);
    g_signal_emit_by_name(run->gen, "cancel");
    run_finish(run);
    assert_step_was_cut_short(run, "cancelled");
}

static void test_eos_inside_a_step(void)
{
    g_autoptr(Run) run = run_new(LONG_GEN " ! fakesink");
    GstEvent *eos = gst_event_new_eos();
    guint32 seqnum = gst_event_get_seqnum(eos);

    get_into_a_step(run);
    g_assert_true(gst_element_send_event(run->pipeline, eos));
    run_finish(run);
    assert_step_was_cut_short(run, "ended");
    g_assert_true(run_noticed(run, GST_MESSAGE_WARNING, "no video"));
    g_assert_cmpuint(gst_event_get_seqnum(run_last_event(run, GST_EVENT_EOS)), ==, seqnum);
}

static void test_interruptions_do_not_linger(void)
{
    g_autoptr(Run) run = run_new(GEN " ! " SMALL " ! fakesink");

    run_hold_at(run, "denoise", 0);
    g_signal_emit_by_name(run->gen, "cancel");
    run_release(run);
    run_finish(run);
    run_rewind(run);

    g_signal_emit_by_name(run->gen, "cancel");
    g_assert_false(gst_element_send_event(run->gen, gst_event_new_eos()));
    run_finish(run);
    g_assert_cmpuint(run->buffers->len, ==, 9);
}

static void test_state_cycles(void)
{
    static const GstState states[] = {GST_STATE_NULL, GST_STATE_READY, GST_STATE_PAUSED, GST_STATE_PLAYING};
    g_autoptr(GBytes) expected = pixels_of(GEN " ! " SMALL " ! fakesink");
    g_autoptr(Run) run = run_new(GEN " ! " SMALL " ! fakesink");
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int i = 0; i < 200; i++) {
        run_set_state(run, states[g_rand_int_range(random, 0, G_N_ELEMENTS(states))]);
        /* To land at many different points of the work. Any timing must pass. */
        g_usleep(g_rand_int_range(random, 0, 1 << g_rand_int_range(random, 1, 15)));
    }
    g_assert_cmpuint(run_count(run, GST_MESSAGE_ERROR, NULL), ==, 0);

    run_rewind(run);
    run_finish(run);
    g_autoptr(GBytes) pixels = run_pixels(run);
    g_assert_true(g_bytes_equal(pixels, expected));
    g_assert_cmpuint(GST_BUFFER_PTS(run_buffer(run, 0)), ==, 0);
}

static gboolean is_mapped(const char *folder)
{
    g_autofree char *real_folder = realpath(folder, NULL);
    g_autofree char *maps = NULL;

    g_assert_true(g_file_get_contents("/proc/self/maps", &maps, NULL, NULL));
    return strstr(maps, real_folder) != NULL;
}

static void test_model_lifetime(void)
{
    g_autoptr(Run) run = run_new(GEN " ! " SMALL " ! fakesink");

    run_set_state(run, GST_STATE_READY);
    g_assert_false(is_mapped(NANO));
    run_finish(run);
    run_rewind(run);
    g_assert_true(is_mapped(NANO));

    g_object_set(run->gen, "model", EDGE, NULL);
    run_finish(run);
    g_assert_true(is_mapped(EDGE));
    g_assert_false(is_mapped(NANO));

    run_set_state(run, GST_STATE_NULL);
    g_assert_false(is_mapped(EDGE));
}

static void test_model_is_not_read_twice(void)
{
    g_autofree char *folder = scratch_path("model"), *moved = scratch_path("moved");
    g_autoptr(Run) run = run_new(GEN " model=\"%s\" ! " SMALL " ! fakesink", folder);
    g_autoptr(GSubprocess) copy = g_subprocess_new(G_SUBPROCESS_FLAGS_NONE, NULL, "cp", "-RL", NANO, folder, NULL);

    g_assert_true(g_subprocess_wait_check(copy, NULL, NULL));
    run_finish(run);
    run_rewind(run);

    g_assert_no_errno(rename(folder, moved));
    g_object_set(run->gen, "model", folder, "prompt", "a red city", NULL);
    run_finish(run);
    run_rewind(run);

    run_set_state(run, GST_STATE_NULL);
    run_fail(run, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_FOUND, folder);
}

static void test_changed_component(void)
{
    static const char *const components[] = {"tokenizer", "vae"};

    for (gsize i = 0; i < G_N_ELEMENTS(components); i++) {
        g_autoptr(Run) run = run_new(GEN " ! " SMALL " ! fakesink");

        run_finish(run);
        run_rewind(run);
        g_object_set(run->gen, components[i], "no-such-folder", NULL);
        run_fail(run, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_FOUND, "no-such-folder");
        run_set_state(run, GST_STATE_NULL);
        g_assert_false(is_mapped(NANO));

        run_rewind(run);
        g_object_set(run->gen, components[i], NULL, NULL);
        run_finish(run);
    }
}

static void test_state_change_does_not_wait_for_the_load(void)
{
    g_autoptr(Run) run = run_new(GEN " ! " SMALL " ! fakesink");

    /* This returns only if the load is on another thread. */
    run_hold_at(run, "load", 0);
    run_release(run);
    run_finish(run);
}

static Nvfp4Context *context_of(Run *run, const char *name)
{
    g_autoptr(GstElement) element = gst_bin_get_by_name(GST_BIN(run->pipeline), name);
    g_autoptr(GstContext) wrapper = gst_element_get_context(element, CONTEXT_TYPE);

    return wrapper ? g_value_get_boxed(gst_structure_get_value(gst_context_get_structure(wrapper), "context")) : NULL;
}

static void test_shared_context(void)
{
    g_autoptr(Run) run = run_new(GEN " ! " SMALL " ! fakesink ( nvfp4gen name=other model=\"" NANO
                                     "\" prompt=snow steps=2 num-frames=5 ! " SMALL " ! fakesink )");
    g_autoptr(GBytes) alone = pixels_of(GEN " ! " SMALL " ! fakesink");

    run_finish(run);
    g_autoptr(GBytes) together = run_pixels(run);
    g_assert_true(g_bytes_equal(alone, together));
    g_assert_cmpuint(run_count(run, GST_MESSAGE_HAVE_CONTEXT, NULL), ==, 1);
    g_assert_nonnull(context_of(run, "gen"));
    g_assert_true(context_of(run, "gen") == context_of(run, "other"));

    Nvfp4Context *first = context_of(run, "gen");
    run_rewind(run);
    run_finish(run);
    g_assert_true(context_of(run, "gen") == first && context_of(run, "other") == first);

    run_set_state(run, GST_STATE_NULL);
    g_assert_null(context_of(run, "gen"));
}

static void test_application_context(void)
{
    g_autoptr(Run) run = run_new(GEN " ! " SMALL " ! fakesink");
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(GstContext) wrapper = gst_context_new(CONTEXT_TYPE, TRUE);

    gst_structure_set(gst_context_writable_structure(wrapper), "context", NVFP4_TYPE_CONTEXT, context, NULL);
    gst_element_set_context(run->pipeline, wrapper);
    run_finish(run);
    g_assert_cmpuint(run_count(run, GST_MESSAGE_HAVE_CONTEXT, NULL), ==, 0);
    g_assert_true(context_of(run, "gen") == context);
}

typedef struct {
    GstPad *src;
    GAsyncQueue *pushing, *released;
} Refusal;

static GstPadProbeReturn refuse_when_released(G_GNUC_UNUSED GstPad *pad, GstPadProbeInfo *info, gpointer user_data)
{
    Refusal *refusal = user_data;

    g_async_queue_push(refusal->pushing, refusal);
    g_async_queue_pop(refusal->released);
    gst_buffer_unref(GST_PAD_PROBE_INFO_BUFFER(info));
    GST_PAD_PROBE_INFO_FLOW_RETURN(info) = GST_FLOW_NOT_NEGOTIATED;
    return GST_PAD_PROBE_HANDLED;
}

/* The sink stops before the generator. The flush ends the pad's task, whose lock is free once it has seen the flow. */
static gboolean release_on_stop(GstPad *pad, G_GNUC_UNUSED GstObject *parent, G_GNUC_UNUSED GstPadMode mode,
                                gboolean active)
{
    Refusal *refusal = pad->activatemodedata;

    if (active)
        return TRUE;
    gst_pad_send_event(refusal->src, gst_event_new_flush_start());
    g_async_queue_push(refusal->released, refusal);
    GST_PAD_STREAM_LOCK(refusal->src);
    GST_PAD_STREAM_UNLOCK(refusal->src);
    return TRUE;
}

static void test_flow_error_while_stopping(void)
{
    g_autoptr(Run) run = run_new(GEN " ! " SMALL " ! fakesink name=sink async=false");
    g_autoptr(GstPad) src = gst_element_get_static_pad(run->gen, "src");
    g_autoptr(GAsyncQueue) pushing = g_async_queue_new(), released = g_async_queue_new();
    Refusal refusal = {src, pushing, released};

    gst_pad_add_probe(src, GST_PAD_PROBE_TYPE_BUFFER, refuse_when_released, &refusal, NULL);
    run_set_state(run, GST_STATE_PLAYING);
    g_async_queue_pop(pushing);
    gst_pad_set_activatemode_function_full(run->pad, release_on_stop, &refusal, NULL);
    run_set_state(run, GST_STATE_NULL);
    g_assert_cmpuint(run_count(run, GST_MESSAGE_ERROR, NULL), ==, 0);
}

int main(int argc, char **argv)
{
    init_tests(&argc, &argv);
    g_test_add_func("/lifecycle/stop-inside-a-step", test_stop_inside_a_step);
    g_test_add_func("/lifecycle/cancel-inside-a-step", test_cancel_inside_a_step);
    g_test_add_func("/lifecycle/eos-inside-a-step", test_eos_inside_a_step);
    g_test_add_func("/lifecycle/interruptions-do-not-linger", test_interruptions_do_not_linger);
    g_test_add_func("/lifecycle/flow-error-while-stopping", test_flow_error_while_stopping);
    g_test_add_func("/lifecycle/state-cycles", test_state_cycles);
    g_test_add_func("/lifecycle/model-lifetime", test_model_lifetime);
    g_test_add_func("/lifecycle/model-is-not-read-twice", test_model_is_not_read_twice);
    g_test_add_func("/lifecycle/changed-component", test_changed_component);
    g_test_add_func("/lifecycle/load-is-not-in-a-state-change", test_state_change_does_not_wait_for_the_load);
    g_test_add_func("/lifecycle/shared-context", test_shared_context);
    g_test_add_func("/lifecycle/application-context", test_application_context);
    return run_tests();
}
