/* What the elements say on the bus. docs/element.md lists the fields and codes, which applications rely on. */
#pragma once

#include "gstnvfp4.h"

typedef struct {
    Nvfp4Phase phase;
    gint64 done, total;
    double eta;
} GstNvfp4Progress;

typedef struct {
    gboolean has_seed; /* FALSE if the clip ended before one was drawn */
    guint64 seed;
    guint frames;
    guint altered; /* those in which the guardrail pixelated a face */
    GError *error; /* NULL if the clip is complete */
} GstNvfp4Outcome;

/* Waits, for half a second at most, until the application has read what is on its bus. Call it before an error that
 * may come right at the start: gst-launch-1.0 hangs if one is posted before its main loop runs. */
void gst_nvfp4_wait_for_listener(GstElement *element, GCancellable *cancellable);
/* The error may be the engine's or GStreamer's. */
void gst_nvfp4_post_error(GstElement *element, const GError *error);
/* For a chain function, whose flow it returns. A cancellation is a flush, and is not posted. */
GstFlowReturn gst_nvfp4_post_stream_error(GstElement *element, const GError *error, GCancellable *flushing);
void gst_nvfp4_post_notice(GstElement *element, Nvfp4Notice level, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* An Nvfp4NoticeFunc whose user data is the element. */
void gst_nvfp4_forward_notice(Nvfp4Notice level, const char *text, gpointer element);
/* For a property that is read at the start. Call it without the object lock. */
void gst_nvfp4_warn_if_started(GstElement *element, const GParamSpec *changed);
/* nvfp4-progress, for programs. */
void gst_nvfp4_post_progress(GstElement *element, guint clip, const GstNvfp4Progress *progress);
/* GST_MESSAGE_PROGRESS, for people: gst-launch-1.0 prints it. */
void gst_nvfp4_post_progress_text(GstElement *element, const GstNvfp4Progress *progress);
/* nvfp4-play. `delay` is in seconds. */
void gst_nvfp4_post_play(GstElement *element, guint clip, GstClockTime timestamp, double delay);
/* nvfp4-clip. */
void gst_nvfp4_post_outcome(GstElement *element, guint clip, const GstNvfp4Outcome *outcome);
