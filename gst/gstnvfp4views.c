#include "gstnvfp4views.h"

/* How far one pad's downstream may lag. A muxer or a prerolled sink takes nothing until an encoder on another pad has
 * filled its lookahead. */
#define MAX_QUEUED_FRAMES 128

typedef struct {
    guint number;
    GstNvfp4Output *output;
    GstNvfp4Video *video;
    GQueue frames; /* that wait for the other views */
} View;

struct GstNvfp4Views {
    guint count;
    View views[]; /* src first */
};

GstNvfp4Views *gst_nvfp4_views_new(GstElement *element, const GstNvfp4PadSet *pads, GstNvfp4Video *video,
                                   guint group_id)
{
    GstNvfp4Views *self = g_malloc0(sizeof *self + (1 + pads->views->len) * sizeof(View));

    self->count = 1 + pads->views->len;
    self->views[0] = (View){.output = pads->src, .video = video};
    for (guint i = 1; i < self->count; i++) {
        self->views[i].output = pads->views->pdata[i - 1];
        self->views[i].video = gst_nvfp4_video_new(element, self->views[i].output, NULL, group_id);
    }
    return self;
}

static void drop_frames(GstNvfp4Views *self)
{
    for (guint i = 0; i < self->count; i++)
        g_queue_clear_full(&self->views[i].frames, (GDestroyNotify)gst_buffer_unref);
}

void gst_nvfp4_views_free(GstNvfp4Views *self)
{
    drop_frames(self);
    for (guint i = 1; i < self->count; i++)
        gst_nvfp4_video_free(self->views[i].video);
    g_free(self);
}

static gboolean find_number(View *view, const Nvfp4Description *model, GError **error)
{
    for (view->number = 1; view->number < (guint)model->views; view->number++) {
        g_autofree char *name = g_strdup_printf("view_%u", view->number);
        if (g_str_equal(name, GST_PAD_NAME(view->output)))
            return TRUE;
    }
    g_set_error(error, NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING,
                "This model has no use for the %s pad. Its view 0 is on src, and the others are on view_1 to view_%d.",
                GST_PAD_NAME(view->output), model->views - 1);
    return FALSE;
}

gboolean gst_nvfp4_views_negotiate(GstNvfp4Views *self, const Nvfp4Description *model, GCancellable *cancellable,
                                   GError **error)
{
    for (View *view = self->views + 1; view < self->views + self->count; view++) {
        if (!find_number(view, model, error) || !gst_nvfp4_output_wait_for_link(view->output, cancellable, error) ||
            !gst_nvfp4_video_follow(view->video, self->views[0].video, error))
            return FALSE;
    }
    return TRUE;
}

guint gst_nvfp4_views_get_mask(const GstNvfp4Views *self)
{
    guint mask = 0;

    for (guint i = 0; i < self->count; i++)
        mask |= 1U << self->views[i].number;
    return mask;
}

void gst_nvfp4_views_begin_clip(GstNvfp4Views *self, GstTagList *tags)
{
    drop_frames(self);
    for (guint i = 0; i < self->count; i++) {
        gst_nvfp4_video_send_caps(self->views[i].video);
        gst_nvfp4_video_begin_clip(self->views[i].video, gst_tag_list_ref(tags));
    }
    gst_tag_list_unref(tags);
}

gboolean gst_nvfp4_views_wait_for_room(GstNvfp4Views *self, GCancellable *cancellable, GError **error)
{
    for (guint i = 0; i < self->count; i++) {
        if (!gst_nvfp4_output_wait_for_fewer_than(self->views[i].output, MAX_QUEUED_FRAMES, cancellable, error))
            return FALSE;
    }
    return TRUE;
}

gboolean gst_nvfp4_views_add(GstNvfp4Views *self, guint number, GstBuffer *frame)
{
    gboolean complete = TRUE;

    for (View *view = self->views; view < self->views + self->count; view++) {
        if (view->number == number)
            g_queue_push_tail(&view->frames, frame);
        complete &= !g_queue_is_empty(&view->frames);
    }
    return complete;
}

gboolean gst_nvfp4_views_send(GstNvfp4Views *self, const GstNvfp4Stamp *stamp, GError **error)
{
    for (guint i = 0; i < self->count; i++) {
        if (!gst_nvfp4_video_send(self->views[i].video, g_queue_pop_head(&self->views[i].frames), stamp, error))
            return FALSE;
    }
    return TRUE;
}

void gst_nvfp4_views_end(GstNvfp4Views *self)
{
    drop_frames(self);
    for (guint i = 1; i < self->count; i++)
        gst_nvfp4_video_end(self->views[i].video);
}
