/* The environment variables that huggingface_hub reads, with the same meanings. An empty one counts as unset. */
#pragma once

#include <glib.h>

typedef struct {
    char *endpoint; /* without a final slash */
    char *cache;
    char *token_path;
    const char *ca_file, *ca_folder;       /* NULL for the system's */
    const char *plain_proxy;               /* for http://; libcurl reads every proxy variable but HTTP_PROXY */
    GTimeSpan query_timeout, file_timeout; /* for a server's silence */
    GTimeSpan retry_pause;                 /* the first */
    gboolean offline, symlinks;
    gboolean experimental; /* Cosmos's own switch to its experimental checkpoints */
} HubEnvironment;

HubEnvironment hub_environment_read(void);
void hub_environment_clear(HubEnvironment *environment);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HubEnvironment, hub_environment_clear)

/* Empty if there is none. */
char *hub_read_token(const HubEnvironment *environment, GError **error);

/* A shell leaves the tilde in model=~/name alone. */
char *expand_home(const char *path);
