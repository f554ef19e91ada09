/* A hub on one loopback port, and its storage on another. Every repository has the same files.
 *
 * Each request is logged as "hub|storage METHOD TARGET range=N token=T", and tests match these lines with glob
 * patterns. */
#pragma once

#include <gio/gio.h>

#define COMMIT "0123456789abcdef0123456789abcdef01234567"
#define SIGNATURE "s3cr3t-signature"
#define ALWAYS G_MAXINT

typedef struct {
    const char *reply;  /* in place of the real one, from the status on: "404 No\r\nName: value" */
    const char *body;   /* of that reply */
    gsize cut;          /* closes after this many bytes of the body, */
    gboolean stall;     /* or first waits there for the client to leave, or for server_release() */
    gboolean no_length; /* a cut body then looks whole */
    gboolean ignore_range, corrupt;
} Fault;

/* Points HF_ENDPOINT at the server, and clears every variable that could lead elsewhere. Call it once, first of all. */
void server_start(void);
/* Forgets files, faults and requests. */
void server_reset(void);
const char *server_url(void);
const char *server_storage_url(void);

void server_set_commit(const char *commit);
/* Names that end in .safetensors, .pt or .bin go to storage, as with Git LFS. */
void server_add(const char *path, GBytes *bytes);
void server_add_text(const char *path, const char *text);
void server_add_folder(const char *folder, const char *under);
void server_remove(const char *path);

/* For the next `times` requests that match. The strings must outlive the test. */
void server_fault(const char *pattern, int times, Fault fault);
void server_wait_for_stall(void);
/* Ends the stalls, and forgets the faults. */
void server_release(void);

guint server_count(const char *pattern);
void server_wait_for(const char *pattern, guint count);
void server_forget_requests(void);
