#include "gstnvfp4clip.h"

#include <json-glib/json-glib.h>
#include <nvfp4/guard.h>
#include <nvfp4/hub.h>

#include "gstnvfp4memory.h"

#define PROGRESS_TEXT_INTERVAL (5 * G_TIME_SPAN_SECOND)

typedef struct {
    const GstNvfp4Clip *clip;
    GstNvfp4Streams *streams;
    GstNvfp4Outcome outcome;
    guint frames;        /* that are asked for; 0 leaves it to the engine */
    GstNvfp4Reel *reel;  /* gathers a live clip */
    GstVideoFrame lent;  /* mapped while its buffer is not NULL */
    GError *frame_error; /* why we refused the engine a frame, or its sound */
    gint64 progress_text_time;
} Attempt;

/* The engine's callbacks */

static gboolean lend_frame(Nvfp4Frame *frame, gpointer user_data)
{
    Attempt *attempt = user_data;
    GstNvfp4Streams *streams = attempt->streams;

    if (streams->views &&
        !gst_nvfp4_views_wait_for_room(streams->views, attempt->clip->cancellable, &attempt->frame_error))
        return FALSE;
    /* Downstream's pool may not have a whole clip's or window's worth of buffers. */
    GstBuffer *buffer =
        attempt->reel || streams->views
            ? gst_nvfp4_frame_new(&streams->info, &attempt->frame_error)
            : gst_nvfp4_video_acquire(streams->video, attempt->clip->cancellable, &attempt->frame_error);
    if (!buffer)
        return FALSE;

    if (!gst_video_frame_map(&attempt->lent, &streams->info, buffer, GST_MAP_WRITE | GST_VIDEO_FRAME_MAP_FLAG_NO_REF)) {
        attempt->lent.buffer = NULL;
        gst_buffer_unref(buffer);
        g_set_error_literal(&attempt->frame_error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_WRITE,
                            "A buffer from downstream's pool cannot be mapped for writing.");
        return FALSE;
    }
    for (guint plane = 0; plane < GST_VIDEO_FRAME_N_PLANES(&attempt->lent); plane++) {
        frame->planes[plane] = GST_VIDEO_FRAME_PLANE_DATA(&attempt->lent, plane);
        frame->strides[plane] = GST_VIDEO_FRAME_PLANE_STRIDE(&attempt->lent, plane);
    }
    return TRUE;
}

static GstBuffer *take_back(Attempt *attempt)
{
    GstBuffer *buffer = attempt->lent.buffer; /* newer GStreamers clear it as they unmap */

    gst_video_frame_unmap(&attempt->lent);
    attempt->lent.buffer = NULL;
    return buffer;
}

static gboolean take_frame(Nvfp4Frame *frame, gpointer user_data)
{
    Attempt *attempt = user_data;
    GstNvfp4Streams *streams = attempt->streams;
    GstBuffer *buffer = take_back(attempt);

    if (streams->views && !gst_nvfp4_views_add(streams->views, frame->view, buffer))
        return TRUE;
    g_autofree GstNvfp4Stamp *stamp = streams->timing ? gst_nvfp4_timing_pop(streams->timing) : NULL;
    gboolean taken = TRUE;
    if (attempt->reel)
        g_ptr_array_add(attempt->reel->frames, buffer);
    else if (streams->views)
        taken = gst_nvfp4_views_send(streams->views, stamp, &attempt->frame_error);
    else
        taken = gst_nvfp4_video_send(streams->video, buffer, stamp, &attempt->frame_error);
    attempt->outcome.frames += taken;
    return taken;
}

static gboolean take_sound(const Nvfp4Sound *sound, gpointer user_data)
{
    Attempt *attempt = user_data;
    GstBuffer *samples = gst_nvfp4_buffer_new_memdup(sound->samples, sound->count * sound->channels * sizeof(float),
                                                     &attempt->frame_error);

    if (!samples)
        return FALSE;
    if (attempt->reel)
        g_queue_push_tail(&attempt->reel->sound, samples);
    else
        gst_nvfp4_audio_add(attempt->streams->audio, samples);
    return TRUE;
}

static void take_preview(const Nvfp4Preview *preview, gpointer user_data)
{
    Attempt *attempt = user_data;

    gst_nvfp4_preview_show(attempt->streams->preview, preview);
}

static void report_progress(Nvfp4Phase phase, gint64 done, gint64 total, double eta, gpointer user_data)
{
    Attempt *attempt = user_data;
    GstElement *element = attempt->streams->element;
    GstNvfp4Progress progress = {phase, done, total, eta};
    gint64 now = g_get_monotonic_time();

    /* Its flushes would keep putting off the pipeline's start. */
    if (phase == NVFP4_PHASE_DECODE && done > 0 && attempt->streams->preview)
        gst_nvfp4_preview_rest(attempt->streams->preview);
    gst_nvfp4_post_progress(element, attempt->clip->index, &progress);

    /* People want a line for each step, but not for each layer or frame. */
    gboolean due = now - attempt->progress_text_time >= PROGRESS_TEXT_INTERVAL;
    if (done > 0 && (phase == NVFP4_PHASE_DENOISE || done == total || due)) {
        attempt->progress_text_time = now;
        gst_nvfp4_post_progress_text(element, &progress);
    }
}

static void report_notice(Nvfp4Notice level, const char *text, gpointer user_data)
{
    Attempt *attempt = user_data;

    /* Advice is the same for every clip. */
    if (level == NVFP4_NOTICE_INFO && attempt->clip->index > 0)
        return;
    gst_nvfp4_post_notice(attempt->streams->element, level, "%s", text);
}

/* The request */

static Attempt begin_attempt(const GstNvfp4Clip *clip)
{
    return (Attempt){
        .clip = clip,
        .streams = clip->streams,
        .outcome = {.has_seed = clip->has_seed, .seed = clip->seed},
        .progress_text_time = g_get_monotonic_time(),
    };
}

static Nvfp4Request *read_settings(const GstNvfp4Clip *clip, GError **error)
{
    if (clip->streams->text && !clip->streams->modes.live && gst_nvfp4_settings_has_prompt(clip->settings)) {
        g_set_error_literal(error, NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING,
                            "The prompts come from the text pad, but prompt or prompt-file is set too. Use only one.");
        return NULL;
    }
    return gst_nvfp4_settings_make_request(clip->settings, error);
}

/* A control's first frame may take long, as depth's does, and no job can be made before it. Where more clips follow, a
 * blocked prompt is only that clip's outcome. */
static gboolean check_guardrail(const GstNvfp4Clip *clip, const Nvfp4Request *request, GError **error)
{
    g_autoptr(GError) problem = NULL;

    if (clip->streams->pads.controls->len == 0 ||
        nvfp4_model_check_guardrail(clip->model, request, clip->cancellable, &problem))
        return TRUE;
    if (gst_nvfp4_streams_have_many_clips(clip->streams) && g_error_matches(problem, NVFP4_ERROR, NVFP4_ERROR_BLOCKED))
        return TRUE;
    g_propagate_error(error, g_steal_pointer(&problem));
    return FALSE;
}

const Nvfp4Description *gst_nvfp4_clip_describe_model(const GstNvfp4Clip *clip, GError **error)
{
    Attempt attempt = begin_attempt(clip);
    g_autoptr(Nvfp4Request) request = read_settings(clip, error);

    if (!request)
        return NULL;
    nvfp4_request_set_progress_func(request, report_progress, &attempt);
    if (!nvfp4_model_fetch_for(clip->model, request, clip->cancellable, error) ||
        !check_guardrail(clip, request, error))
        return NULL;
    return nvfp4_model_describe(clip->model, clip->cancellable, error);
}

/* From both ends of the cue, so that the rounding of a long list does not build up. */
static guint count_cue_frames(const GstNvfp4Cue *cue, const GstVideoInfo *info)
{
    GstClockTime start = GST_CLOCK_TIME_IS_VALID(cue->start) ? cue->start : 0;
    guint64 first = gst_util_uint64_scale_round(start, info->fps_n, info->fps_d * GST_SECOND);
    guint64 end = gst_util_uint64_scale_round(start + cue->duration, info->fps_n, info->fps_d * GST_SECOND);

    return (guint)CLAMP(end - first, 1, G_MAXUINT);
}

static guint count_frames(Attempt *attempt)
{
    const GstNvfp4Streams *streams = attempt->streams;
    const GstNvfp4Cue *cue = attempt->clip->cue;
    gboolean timed = cue && GST_CLOCK_TIME_IS_VALID(cue->duration) && cue->duration > 0;

    if (streams->still)
        return 1;
    if (timed && streams->modes.num_frames == 0)
        return count_cue_frames(cue, &streams->info);
    if (timed && attempt->clip->index == 0)
        gst_nvfp4_post_notice(streams->element, NVFP4_NOTICE_WARNING,
                              "num-frames is set, so the prompts' own durations are not used.");
    if (streams->modes.num_frames > 0)
        return streams->modes.num_frames;
    /* The engine goes by a control or an actions file, if there is one. Live output must know beforehand. */
    return streams->modes.live ? streams->model->frames : 0;
}

/* The clip on show, and this one. */
static guint64 count_live_bytes(const Attempt *attempt)
{
    const GstNvfp4Streams *streams = attempt->streams;
    guint64 bytes_a_second = streams->model->sound_rate * streams->model->sound_channels * sizeof(float);
    guint64 sound =
        streams->audio ? gst_util_uint64_scale(bytes_a_second, streams->info.fps_d, streams->info.fps_n) : 0;

    return 2 * (streams->info.size + sound) * attempt->frames;
}

static gboolean add_inputs(Attempt *attempt, Nvfp4Request *request, GError **error)
{
    GstNvfp4Streams *streams = attempt->streams;
    guint64 held_bytes = streams->playout ? count_live_bytes(attempt) : 0;
    GstNvfp4Order order = {
        .model = streams->model,
        .frames = attempt->frames,
        .last = !gst_nvfp4_streams_have_many_clips(streams),
        .fresh = !attempt->clip->continues,
        .stream_time = gst_nvfp4_streams_get_position(streams),
        .timing = streams->timing,
        .cancellable = attempt->clip->cancellable,
    };

    if (!gst_nvfp4_feed_attach(streams->feed, &order, request, &held_bytes, error))
        return FALSE;
    /* A window of each view waits for the last one. */
    held_bytes += streams->info.size * streams->model->frames * streams->pads.views->len;
    nvfp4_request_set_held_memory(request, held_bytes);
    /* A model that edits has nothing to hand on, and says so if it is asked to. */
    if (!streams->model->edits ||
        gst_nvfp4_settings_get_modes(attempt->clip->settings).transition == GST_NVFP4_TRANSITION_CONTINUE)
        nvfp4_request_set_chain(request, attempt->clip->chain);
    return TRUE;
}

static Nvfp4Job *make_job(Attempt *attempt, GError **error)
{
    const GstNvfp4Clip *clip = attempt->clip;
    const GstNvfp4Streams *streams = attempt->streams;

    attempt->frames = count_frames(attempt);
    g_autoptr(Nvfp4Request) request = read_settings(clip, error);
    if (!request || !add_inputs(attempt, request, error))
        return NULL;

    if (clip->cue)
        nvfp4_request_set_prompt(request, clip->cue->prompt);
    if (clip->has_seed)
        nvfp4_request_set_seed(request, clip->seed);
    nvfp4_request_set_frames(request, attempt->frames);
    nvfp4_request_set_size(request, streams->info.width, streams->info.height);
    nvfp4_request_set_rate(request, streams->info.fps_n, streams->info.fps_d);

    nvfp4_request_set_output(request, gst_nvfp4_caps_get_format(&streams->info), lend_frame, take_frame, attempt);
    if (streams->views)
        nvfp4_request_set_views(request, gst_nvfp4_views_get_mask(streams->views));
    if (streams->audio)
        nvfp4_request_set_sound_func(request, take_sound, attempt);
    if (streams->preview)
        nvfp4_request_set_preview_func(request, take_preview, attempt);
    nvfp4_request_set_progress_func(request, report_progress, attempt);
    nvfp4_request_set_notice_func(request, report_notice, attempt);
    return nvfp4_job_new(clip->model, request, clip->cancellable, error);
}

/* The job */

static GstTagList *make_tags(const Nvfp4Job *job)
{
    /* The comment is the one free-text tag that both mp4mux and matroskamux keep. */
    GstTagList *tags = gst_tag_list_new(GST_TAG_COMMENT, nvfp4_job_get_settings(job), GST_TAG_ENCODER,
                                        "nvfp4gen " NVFP4_VERSION, NULL);

    /* In the stream's scope, a video encoder would put its own name in place of ours. */
    gst_tag_list_set_scope(tags, GST_TAG_SCOPE_GLOBAL);
    return tags;
}

/* 0 is as many as the control has. */
static guint count_job_frames(const Nvfp4Job *job)
{
    g_autoptr(JsonNode) settings = json_from_string(nvfp4_job_get_settings(job), NULL);

    return (guint)json_object_get_int_member_with_default(json_node_get_object(settings), "num-frames", 0);
}

static void run_job(Attempt *attempt, Nvfp4Job *job)
{
    const GstNvfp4Clip *clip = attempt->clip;
    GstNvfp4Streams *streams = attempt->streams;
    GstNvfp4Outcome *outcome = &attempt->outcome;

    if (!outcome->has_seed) {
        outcome->has_seed = TRUE;
        outcome->seed = nvfp4_job_get_seed(job);
        gst_nvfp4_post_notice(streams->element, NVFP4_NOTICE_INFO,
                              "Drew a random seed. Set seed=%" G_GUINT64_FORMAT " to make this clip again.",
                              outcome->seed - clip->index);
    }

    if (streams->playout) {
        attempt->reel = gst_nvfp4_reel_new(clip->index, make_tags(job));
    } else {
        if (streams->views)
            gst_nvfp4_views_begin_clip(streams->views, make_tags(job));
        else
            gst_nvfp4_video_begin_clip(streams->video, make_tags(job));
        if (!gst_nvfp4_streams_have_many_clips(streams))
            gst_nvfp4_streams_announce_length(streams, count_job_frames(job));
        if (!streams->views && !gst_nvfp4_video_ensure_pool(streams->video, clip->cancellable, &outcome->error))
            return;
    }
    nvfp4_job_generate(job, clip->cancellable, &outcome->error);
    outcome->altered = nvfp4_job_get_altered_frames(job);
}

/* The engine calls it a cancellation when one of our callbacks refuses. */
static void blame(GstNvfp4Outcome *outcome, GError *cause)
{
    if (!cause)
        return;
    g_clear_error(&outcome->error);
    outcome->error = cause;
}

GstNvfp4Outcome gst_nvfp4_clip_make(const GstNvfp4Clip *clip)
{
    Attempt attempt = begin_attempt(clip);
    GstNvfp4Streams *streams = clip->streams;
    gint64 input_time = g_get_monotonic_time();

    g_autoptr(Nvfp4Job) job = make_job(&attempt, &attempt.outcome.error);
    if (job)
        run_job(&attempt, job);
    blame(&attempt.outcome, gst_nvfp4_feed_detach(streams->feed, &input_time));
    blame(&attempt.outcome, attempt.frame_error);

    if (attempt.lent.buffer)
        gst_buffer_unref(take_back(&attempt));
    if (streams->preview)
        gst_nvfp4_preview_rest(streams->preview);
    if (attempt.reel && !attempt.outcome.error) {
        attempt.reel->input_time = input_time;
        gst_nvfp4_playout_queue(streams->playout, g_steal_pointer(&attempt.reel));
    }
    g_clear_pointer(&attempt.reel, gst_nvfp4_reel_free);
    return attempt.outcome;
}
