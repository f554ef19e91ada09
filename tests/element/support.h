/* Runs a launch line, and records what its generator posts and pushes. Every wait is for an event, never for a time. */
#pragma once

#include <gst/gst.h>
#include <gst/video/video.h>

#define NANO FIXTURES "/cosmos3/nano"
#define EDGE FIXTURES "/cosmos3/edge"

/* At the model's default size and length, one step of this takes far longer than any test. */
#define LONG_GEN "nvfp4gen name=gen model=\"" NANO "\" prompt=\"a fox\" steps=2"
/* With SMALL caps, this takes milliseconds. A property that is given again takes the later value. */
#define GEN LONG_GEN " num-frames=9 seed=1"
#define SMALL "video/x-raw,width=64,height=48"
/* For runs of many clips. It has no prompt, which would clash with the text pad. */
#define TINY_GEN "nvfp4gen name=gen model=\"" NANO "\" steps=1 guidance=1 threads=1 seed=1"
#define TINY "video/x-raw,format=RGB,width=32,height=16"
#define TINY_FRAME_BYTES (32 * 16 * 3)

/* Only ever reached by a hang. */
#define HANG_SECONDS 120

typedef struct {
    GstElement *pipeline;
    GstElement *gen; /* the element named "gen", if there is one */
    GstPad *pad;     /* the pad that is recorded: the sink pad of "sink", or else the source pad of "gen" */

    GMutex lock;
    GCond changed;
    GPtrArray *messages;
    GPtrArray *events;
    GPtrArray *buffers; /* deep copies, so that pools get theirs back */
    GPtrArray *taps;

    const char *hold_phase;
    gint64 hold_done;
    gboolean holding;
} Run;

void init_gstreamer(void);
void init_tests(int *argc, char ***argv);
int run_tests(void);

Run *run_new(const char *format, ...) G_GNUC_PRINTF(1, 2);
void run_free(Run *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Run, run_free)
/* Records one more pad, in a run that belongs to this one and has only events and buffers. */
Run *run_tap(Run *run, const char *element, const char *pad);

void run_set_state(Run *run, GstState state);
void run_preroll(Run *run);
/* Goes to READY, and forgets what has been recorded. */
void run_rewind(Run *run);
/* Plays to EOS, with no error on the way. */
void run_finish(Run *run);
/* Plays to an error from the generator, with this code and with `words` in its main text. */
void run_fail(Run *run, GQuark domain, int code, const char *words);

/* Messages and events belong to the run. A NULL `name` matches any message of these types. */
GstMessage *run_wait(Run *run, GstMessageType types, const char *name);
GstMessage *run_wait_nth(Run *run, GstMessageType types, const char *name, guint index);
GPtrArray *run_messages(Run *run, GstMessageType types, const char *name);
guint run_count(Run *run, GstMessageType types, const char *name);
GstEvent *run_last_event(Run *run, GstEventType type);
void run_wait_for_event(Run *run, GstEventType type);
/* Whether an info or warning message from the generator holds `words`. */
gboolean run_noticed(Run *run, GstMessageType type, const char *words);
/* Waits for nvfp4-clip, checks its result, and returns its fields. */
const GstStructure *run_outcome(Run *run, const char *result);
const GstStructure *run_nth_outcome(Run *run, guint clip, const char *result);
void run_wait_for_notice(Run *run, GstMessageType type, const char *words);
/* The prompts in the recorded tags, joined by "|". */
char *run_prompts(Run *run);

/* Plays until the worker reports this progress, and keeps it there until the release. */
void run_hold_at(Run *run, const char *phase, gint64 done);
/* The same in two halves, without a change of state. */
void run_ask_to_hold(Run *run, const char *phase, gint64 done);
void run_wait_for_hold(Run *run);
void run_release(Run *run);
void run_wait_for_progress(Run *run, const char *phase, gint64 done);
gboolean run_reached(Run *run, const char *phase, gint64 done);

GstBuffer *run_buffer(Run *run, guint index);
GstCaps *run_caps(Run *run);
/* The recorded frames, without the padding of their rows. */
GBytes *run_pixels(Run *run);
void append_pixels(GByteArray *pixels, const GstVideoFrame *frame);
/* Plays a launch line to its end, and returns its pixels. */
GBytes *pixels_of(const char *format, ...) G_GNUC_PRINTF(1, 2);
GBytes *buffer_bytes(GstBuffer *buffer);
/* Compares `count` TINY frames. */
gboolean same_frames(GBytes *a, guint first_of_a, GBytes *b, guint first_of_b, guint count);
double psnr(GBytes *a, GBytes *b);

/* A path in a new folder, which is removed when the test ends. */
char *scratch_path(const char *name);

#define assert_contains(text, words)                                                                                   \
    G_STMT_START                                                                                                       \
    {                                                                                                                  \
        if (!strstr(text, words))                                                                                      \
            g_error("%s: no \"%s\" in: %s", G_STRLOC, words, text);                                                    \
    }                                                                                                                  \
    G_STMT_END
