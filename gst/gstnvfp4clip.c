#include "gstnvfp4clip.h"

#include <nvfp4/hub.h>

#include "gstnvfp4caps.h"

#define PROGRESS_TEXT_INTERVAL (5 * G_TIME_SPAN_SECOND)

typedef struct {
    const GstNvfp4Clip *clip;
    GstNvfp4Outcome outcome;
    GError *frame_error; /* why we refused the engine a frame */
    gint64 progress_text_time;
} Attempt;

static gboolean lend_frame(Nvfp4Frame *frame, gpointer user_data)
{
    Attempt *attempt = user_data;

    return gst_nvfp4_video_lend_frame(attempt->clip->video, frame, attempt->clip->cancellable, &attempt->frame_error);
}

static gboolean take_frame(G_GNUC_UNUSED Nvfp4Frame *frame, gpointer user_data)
{
    Attempt *attempt = user_data;

    gst_nvfp4_video_take_frame(attempt->clip->video);
    attempt->outcome.frames++;
    return TRUE;
}

static void report_progress(Nvfp4Phase phase, gint64 done, gint64 total, double eta, gpointer user_data)
{
    Attempt *attempt = user_data;
    GstNvfp4Progress progress = {phase, done, total, eta};
    gint64 now = g_get_monotonic_time();

    gst_nvfp4_post_progress(attempt->clip->element, attempt->clip->index, &progress);

    /* People want a line for each step, but not for each layer or frame. */
    gboolean due = now - attempt->progress_text_time >= PROGRESS_TEXT_INTERVAL;
    if (done > 0 && (phase == NVFP4_PHASE_DENOISE || done == total || due)) {
        attempt->progress_text_time = now;
        gst_nvfp4_post_progress_text(attempt->clip->element, &progress);
    }
}

static void report_notice(Nvfp4Notice level, const char *text, gpointer user_data)
{
    Attempt *attempt = user_data;

    gst_nvfp4_post_notice(attempt->clip->element, level, "%s", text);
}

static GstTagList *make_tags(const Nvfp4Job *job)
{
    /* The comment is the one free-text tag that both mp4mux and matroskamux keep. */
    GstTagList *tags = gst_tag_list_new(GST_TAG_COMMENT, nvfp4_job_get_settings(job), GST_TAG_ENCODER,
                                        "nvfp4gen " NVFP4_VERSION, NULL);

    /* In the stream's scope, a video encoder would put its own name in place of ours. */
    gst_tag_list_set_scope(tags, GST_TAG_SCOPE_GLOBAL);
    return tags;
}

static Nvfp4Job *make_job(Attempt *attempt, guint *frames, GError **error)
{
    const GstNvfp4Clip *clip = attempt->clip;

    g_autoptr(Nvfp4Request) request = gst_nvfp4_settings_make_request(clip->settings, error);
    if (!request || !nvfp4_model_fetch(clip->model, report_progress, attempt, clip->cancellable, error))
        return NULL;
    const Nvfp4Description *description = nvfp4_model_describe(clip->model, clip->cancellable, error);
    if (!description)
        return NULL;
    *frames = gst_nvfp4_settings_get_num_frames(clip->settings);
    const GstVideoInfo *info = gst_nvfp4_video_negotiate(clip->video, description, *frames, clip->cancellable, error);
    if (!info)
        return NULL;

    gboolean still = info->fps_n == 0;
    if (*frames == 0)
        *frames = still ? 1 : (guint)description->frames;
    if (!still)
        nvfp4_request_set_rate(request, info->fps_n, info->fps_d);
    nvfp4_request_set_frames(request, *frames);
    nvfp4_request_set_size(request, info->width, info->height);
    nvfp4_request_set_output(request, gst_nvfp4_caps_get_format(info), lend_frame, take_frame, attempt);
    nvfp4_request_set_progress_func(request, report_progress, attempt);
    nvfp4_request_set_notice_func(request, report_notice, attempt);
    return nvfp4_job_new(clip->model, request, clip->cancellable, error);
}

GstNvfp4Outcome gst_nvfp4_clip_make(const GstNvfp4Clip *clip)
{
    Attempt attempt = {.clip = clip, .progress_text_time = g_get_monotonic_time()};
    GstNvfp4Outcome *outcome = &attempt.outcome;
    guint frames = 0;

    outcome->has_seed = gst_nvfp4_settings_get_seed(clip->settings, &outcome->seed);
    g_autoptr(Nvfp4Job) job = make_job(&attempt, &frames, &outcome->error);
    if (!job)
        return *outcome;

    if (!outcome->has_seed) {
        outcome->has_seed = TRUE;
        outcome->seed = nvfp4_job_get_seed(job);
        gst_nvfp4_post_notice(clip->element, NVFP4_NOTICE_INFO,
                              "Drew a random seed. Set seed=%" G_GUINT64_FORMAT " to make this clip again.",
                              outcome->seed);
    }

    if (gst_nvfp4_video_begin_clip(clip->video, frames, make_tags(job), clip->cancellable, &outcome->error))
        nvfp4_job_generate(job, clip->cancellable, &outcome->error);
    /* The engine calls any refused frame a cancellation. */
    if (attempt.frame_error) {
        g_clear_error(&outcome->error);
        outcome->error = attempt.frame_error;
    }
    return *outcome;
}
