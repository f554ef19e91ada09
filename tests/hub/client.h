/* What the download tests share. In these programs no host name resolves, so nothing but the test's server is in reach.
 */
#pragma once

#include <nvfp4/hub.h>

#include "server.h"

#define TOKEN "hf_s3cr3t"
#define REPO "hf://org/repo"
#define WEIGHTS REPO "/model.safetensors"
#define REPO_FOLDER "hub/models--org--repo"
#define SNAPSHOT REPO_FOLDER "/snapshots/" COMMIT

/* Strings that these functions return last until the test ends. */

/* Each test starts in an empty HF_HOME, with a token, and with model.safetensors and config.json on the server. */
void add_test(const char *path, void (*test)(void));

enum { WEIGHTS_SIZE = 1000000 };
GBytes *weights(void);
const char *in_home(const char *format, ...) G_GNUC_PRINTF(1, 2);
const char *weights_hash(void);
const char *partial_path(void);
void wait_for_partial(gsize length);
void put_file(const char *path, const void *bytes, gssize size);
const char *text_of(const char *path);
/* The files below a folder, sorted and joined by spaces. */
const char *files_in(const char *folder);
void assert_is_weights(const char *path);
void assert_matches(const char *text, const char *pattern);
/* Runs a command, and returns its output. */
const char *output_of(const char *const *argv);

/* As nvfp4_fetch(), but with no pause before a retry. The progress is checked. */
const char *fetch_ok(const char *name);
/* The message must match the glob pattern, and hold no secret. */
const char *fetch_fails(const char *name, Nvfp4Error code, const char *pattern);

/* A fetch on a thread of its own, of a model or else of a name. */
typedef struct {
    Nvfp4Model *model;
    const char *name;
    GCancellable *cancellable;
    GThread *thread;
    int reached; /* atomic: one more than the bytes last reported */
    GError *error;
} Fetcher;

void fetcher_start(Fetcher *fetcher);
void fetcher_wait_for_bytes(Fetcher *fetcher, int bytes);
void fetcher_cancel(Fetcher *fetcher);
void fetcher_finish(Fetcher *fetcher);

/* A query for this host gets no answer until the test ends. */
#define SLOW_HOST "slow.invalid"
void wait_for_slow_query(void);
