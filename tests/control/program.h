/* Runs the programs in pipelines/ as a user would, each test in a folder of its own, and reads the files they write. */
#pragma once

#include <gio/gio.h>
#include <json-glib/json-glib.h>

#include "measure.h"
#include "support.h"

/* Everything that a shell or a launch line would take for syntax. */
#define AWKWARD "it's \"é\" ! $HOME `id` (a=b, %s; *) \\"

/* For the tests that make many clips, or clips of the demo. Returns whether it has skipped the test. */
gboolean skip_if_sanitized(void);

/* Makes a new folder the current one. */
void enter_scratch(void);
void write_text(const char *path, const char *text);
/* Saves what a launch line puts out. */
void write_stream(const char *path, const char *line);
gboolean exists(const char *path);

/* `argv` is any VARIABLE=VALUE, a name in pipelines/, its arguments, and NULL. Its two outputs are merged. */
GSubprocess *program_start(const char *const *argv);
/* As Ctrl-C does, this reaches its children too. */
void program_interrupt(GSubprocess *program);
/* Checks the exit status, and returns what is left of the output. */
char *program_finish(GSubprocess *program, int status);
#define ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})
/* Runs a program to its end. It must exit with `status`, and have printed `words`. */
void assert_program(int status, const char *words, const char *const *argv);

typedef struct {
    GstVideoInfo info;
    int frames;
    GByteArray *pixels;   /* RGBx */
    JsonObject *settings; /* from the comment tag, if there is one */
} Clip;

/* Plays to the end a run whose sink takes RGBx. */
Clip *clip_from_run(Run *run);
Clip *clip_read(const char *path);
void clip_free(Clip *clip);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Clip, clip_free)

/* `words` are as "red circle left". */
void assert_shows(const Clip *clip, const char *words);
void assert_has_sound(const char *path);
