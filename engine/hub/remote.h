/* The hub's protocol, and what its refusals mean. */
#pragma once

#include "hub/address.h"
#include "hub/http.h"
#include "hub/listing.h"

/* Connects when it is first asked something. Start one as {environment, cancellable}. */
typedef struct {
    const HubEnvironment *environment;
    GCancellable *cancellable;
    Http *http;
    gboolean revision_is_gone, file_is_refused; /* the cause of the last failure */
} Remote;

void remote_clear(Remote *remote);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Remote, remote_clear)

/* The commit that the address's revision stands for. */
char *remote_commit(Remote *remote, const HubAddress *address, int retries, GError **error);
GArray *remote_listing(Remote *remote, const char *repository, const char *commit, int retries, GError **error);

/* Finds out whether the file may be downloaded, and returns its hash, which is its name in the cache. */
char *remote_file_hash(Remote *remote, const char *repository, const char *commit, const HubFile *file, GError **error);
/* `request` has its HTTP_FILE fields set. */
gboolean remote_get_file(Remote *remote, const char *repository, const char *commit, const HubFile *file,
                         HttpRequest request, GError **error);
