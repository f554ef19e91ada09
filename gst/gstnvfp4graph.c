#include "gstnvfp4graph.h"

typedef gboolean (*FactoryTest)(GstElementFactory *factory);

typedef struct {
    FactoryTest test;
    gboolean found;
    guint depth;
} Search;

/* A pipeline may have a loop. */
#define MAX_DEPTH 64

static gboolean search_beyond(GstPad *pad, gpointer user_data)
{
    Search *search = user_data;
    g_autoptr(GstPad) peer = gst_pad_get_peer(pad);

    if (!peer || search->depth == MAX_DEPTH)
        return FALSE;
    g_autoptr(GstElement) element = gst_pad_get_parent_element(peer);
    GstElementFactory *factory = element ? gst_element_get_factory(element) : NULL;
    search->found |= factory && search->test(factory);

    search->depth++;
    if (!search->found)
        gst_pad_forward(peer, search_beyond, search);
    search->depth--;
    return search->found;
}

static gboolean is_tee(GstElementFactory *factory)
{
    return g_str_equal(GST_OBJECT_NAME(factory), "tee");
}

static gboolean is_muxer(GstElementFactory *factory)
{
    return gst_element_factory_list_is_type(factory, GST_ELEMENT_FACTORY_TYPE_MUXER);
}

gboolean gst_nvfp4_is_behind_tee(GstPad *pad)
{
    return search_beyond(pad, &(Search){.test = is_tee});
}

gboolean gst_nvfp4_leads_to_muxer(GstPad *pad)
{
    return search_beyond(pad, &(Search){.test = is_muxer});
}

gboolean gst_nvfp4_source_is_live(GstPad *pad)
{
    g_autoptr(GstQuery) query = gst_query_new_latency();
    gboolean live = FALSE;

    if (gst_pad_peer_query(pad, query))
        gst_query_parse_latency(query, &live, NULL, NULL);
    return live;
}

gboolean gst_nvfp4_is_stopping(GstElement *element)
{
    g_autoptr(GstObject) parent = gst_element_get_parent(element);

    GST_OBJECT_LOCK(element);
    gboolean stopping =
        GST_STATE_PENDING(element) != GST_STATE_VOID_PENDING && GST_STATE_TARGET(element) < GST_STATE_PAUSED;
    GST_OBJECT_UNLOCK(element);
    return stopping || (parent && gst_nvfp4_is_stopping(GST_ELEMENT(parent)));
}

void gst_nvfp4_get_eos_first(GstElement *element)
{
    g_autoptr(GstObject) parent = gst_element_get_parent(element);

    if (!GST_IS_BIN(parent))
        return;
    GstBin *bin = GST_BIN(parent);
    GST_OBJECT_LOCK(bin);
    GList *link = g_list_find(bin->children, element);
    if (link) {
        bin->children = g_list_concat(link, g_list_remove_link(bin->children, link));
        bin->children_cookie++;
    }
    GST_OBJECT_UNLOCK(bin);
    gst_nvfp4_get_eos_first(GST_ELEMENT(bin));
}
