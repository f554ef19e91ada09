/* Downstream's buffer pools, and their strides. */

#include "support.h"

#define PADDING 24

typedef struct {
    GstBufferPool *pool;
    guint max_buffers;
    guint buffers_seen; /* from this pool */
} Offer;

static void offer_clear(Offer *offer)
{
    gst_clear_object(&offer->pool);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Offer, offer_clear)

static void answer_allocation(Offer *offer, GstQuery *query)
{
    GstStructure *config = gst_buffer_pool_get_config(offer->pool);
    GstVideoAlignment alignment = {.padding_top = 2, .padding_left = 8, .padding_right = PADDING - 8};

    gst_buffer_pool_config_add_option(config, GST_BUFFER_POOL_OPTION_VIDEO_ALIGNMENT);
    gst_buffer_pool_config_set_video_alignment(config, &alignment);
    GstCaps *caps;
    gst_query_parse_allocation(query, &caps, NULL);
    gst_buffer_pool_config_set_params(config, caps, 0, 0, offer->max_buffers);
    gst_buffer_pool_set_config(offer->pool, config);
    gst_query_add_allocation_pool(query, offer->pool, 0, 0, offer->max_buffers);
    gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, NULL);
}

static GstPadProbeReturn act_as_sink(G_GNUC_UNUSED GstPad *pad, GstPadProbeInfo *info, gpointer user_data)
{
    Offer *offer = user_data;

    if (GST_IS_BUFFER(info->data)) {
        offer->buffers_seen += GST_BUFFER(info->data)->pool == offer->pool;
    } else if (GST_QUERY_TYPE(info->data) == GST_QUERY_ALLOCATION) {
        answer_allocation(offer, info->data);
        return GST_PAD_PROBE_HANDLED;
    }
    return GST_PAD_PROBE_OK;
}

static void offer_padded_pool(Run *run, Offer *offer)
{
    offer->pool = gst_video_buffer_pool_new();
    gst_pad_add_probe(run->pad, GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM, act_as_sink, offer,
                      NULL);
}

static void assert_plain_pixels(Run *run, const char *format)
{
    g_autoptr(GBytes) plain = pixels_of(GEN " ! " SMALL ",format=%s ! fakesink", format);
    g_autoptr(GBytes) pixels = run_pixels(run);

    g_assert_true(g_bytes_equal(pixels, plain));
}

static void test_padded_strides(void)
{
    static const char *const formats[] = {"I420", "NV12", "RGB", "RGBx", "BGRx"};

    for (gsize i = 0; i < G_N_ELEMENTS(formats); i++) {
        g_auto(Offer) offer = {0};
        g_autoptr(Run) run = run_new(GEN " ! " SMALL ",format=%s ! fakesink name=sink", formats[i]);

        offer_padded_pool(run, &offer);
        run_finish(run);
        g_assert_cmpuint(offer.buffers_seen, ==, 9);
        GstVideoMeta *meta = gst_buffer_get_video_meta(run_buffer(run, 0));
        g_assert_nonnull(meta);
        g_assert_cmpint(meta->stride[0] % (64 + PADDING), ==, 0);
        assert_plain_pixels(run, formats[i]);

        run_set_state(run, GST_STATE_READY);
        g_assert_false(gst_buffer_pool_is_active(offer.pool));
    }
}

static void test_small_pool(void)
{
    g_auto(Offer) offer = {.max_buffers = 2};
    g_autoptr(Run) run = run_new(GEN " ! " SMALL " ! fakesink name=sink");

    offer_padded_pool(run, &offer);
    run_finish(run);
    g_assert_cmpuint(offer.buffers_seen, ==, 9);
}

static void test_eos_while_waiting_for_the_pool(void)
{
    g_auto(Offer) offer = {.max_buffers = 1};
    g_autoptr(Run) run = run_new(GEN " ! " SMALL " ! fakesink name=sink");

    /* The prerolled sink keeps the only buffer. */
    offer_padded_pool(run, &offer);
    run_preroll(run);
    /* Time for the worker to start waiting. The test passes however long this takes. */
    g_usleep(100 * G_TIME_SPAN_MILLISECOND);
    g_assert_true(gst_element_send_event(run->pipeline, gst_event_new_eos()));
    run_outcome(run, "cancelled");
    run_finish(run);
    g_assert_cmpuint(run->buffers->len, ==, 1);
}

static void test_pool_offered_later(void)
{
    g_auto(Offer) offer = {0};
    g_autoptr(Run) run = run_new(GEN " ! " SMALL " ! fakesink name=sink");

    run_hold_at(run, "denoise", 1);
    offer_padded_pool(run, &offer);
    g_assert_true(gst_pad_push_event(run->pad, gst_event_new_reconfigure()));
    run_release(run);
    run_finish(run);
    g_assert_cmpuint(offer.buffers_seen, ==, 9);
    assert_plain_pixels(run, "I420");
}

static void test_pool_withdrawn(void)
{
    g_auto(Offer) offer = {0};
    g_autoptr(Run) run = run_new(GEN " ! " SMALL " ! fakesink name=sink");

    offer_padded_pool(run, &offer);
    run_hold_at(run, "denoise", 1);
    g_assert_true(gst_buffer_pool_set_active(offer.pool, FALSE));
    run_release(run);
    run_finish(run);
    assert_plain_pixels(run, "I420");
}

int main(int argc, char **argv)
{
    init_tests(&argc, &argv);
    g_test_add_func("/pools/padded-strides", test_padded_strides);
    g_test_add_func("/pools/small", test_small_pool);
    g_test_add_func("/pools/eos-while-waiting", test_eos_while_waiting_for_the_pool);
    g_test_add_func("/pools/offered-later", test_pool_offered_later);
    g_test_add_func("/pools/withdrawn", test_pool_withdrawn);
    return run_tests();
}
