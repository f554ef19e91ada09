/* Requests to the hub and to wherever it redirects, with retries. The token goes to the endpoint's scheme, host and
 * port only, and no message holds it or a URL, which may be signed. */
#pragma once

#include <gio/gio.h>

#include "hub/environment.h"

enum { HTTP_RETRIES = 5, HTTP_MAX_TEXT_BYTES = 16 << 20 };

typedef struct Http Http;

typedef struct {
    enum { HTTP_HEAD, HTTP_TEXT, HTTP_FILE } kind; /* a HEAD stops at the reply that has X-Linked-Etag */
    const char *url;
    int retries; /* in a row without a new byte of the file */

    GString *text; /* HTTP_TEXT: receives the body */

    /* HTTP_FILE: `write` gets each byte from `offset` up to `size` once and in order, whatever the server does. */
    guint64 offset, size;
    gboolean (*write)(const void *bytes, gsize count, gpointer data, GError **error);
    gpointer data;
} HttpRequest;

/* Borrows both arguments. */
Http *http_new(const HubEnvironment *environment, GCancellable *cancellable, GError **error);
void http_free(Http *http);

/* Returns the last reply's status, which may be a refusal, or 0 with an error. */
int http_send(Http *http, HttpRequest *request, GError **error);

/* About the last reply. A header lives until the next call, and is NULL if absent. */
const char *http_header(Http *http, const char *name);
gboolean http_from_endpoint(const Http *http);
/* A header made fit to print; empty if absent. */
char *http_header_text(Http *http, const char *name);

/* The endpoint without any password, for messages. */
const char *http_site(const Http *http);
gboolean http_has_token(const Http *http);

/* Fails as soon as it is cancelled. */
gboolean pause_for(GTimeSpan time, GCancellable *cancellable, GError **error);
