/* A place on the hub: hf://org/repo[@revision][/path]. Every part ends up in a path, so each is checked. */
#pragma once

#include <glib.h>

typedef struct {
    char *repository, *revision;
    char *path; /* a file or a folder; empty for the top */
} HubAddress;

gboolean hub_address_parse(HubAddress *address, const char *uri, GError **error);
/* `text` is what follows the @, and may have %2F for a slash. */
gboolean hub_address_set_revision(HubAddress *address, const char *text, GError **error);
char *hub_address_to_string(const HubAddress *address);
void hub_address_clear(HubAddress *address);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HubAddress, hub_address_clear)

/* In place. Returns `text`. */
char *strip_final_slashes(char *text);
gboolean is_repository_id(const char *text);
/* Whether it stays below the folder that it is appended to, and is fit to print. */
gboolean is_safe_path(const char *path);
/* Both want lower case. A file's hash is a SHA-256, or git's SHA-1. */
gboolean is_commit(const char *text);
gboolean is_file_hash(const char *text);
