#include "hub/remote.h"

#include "checkpoint/json.h"
#include "runtime/error.h"

enum { MAX_PAGES = 2000 };

void remote_clear(Remote *remote)
{
    g_clear_pointer(&remote->http, http_free);
}

static char *advise(Http *http, const char *repository, int status, const char *code)
{
    const char *site = http_site(http);
    gboolean token = http_has_token(http);
    if (status == 429)
        return g_strdup_printf("There were too many requests. Try again later%s.", token ? "" : ", or set HF_TOKEN");
    if (!http_from_endpoint(http) && status < 500)
        return g_strdup(
            "The hub's storage refused the file. Old revisions can lose theirs: try another, such as @main.");
    if (g_str_equal(code, "GatedRepo"))
        return g_strdup_printf("The repository is gated. Accept its terms at %s/%s, and %s.", site, repository,
                               token ? "check that your token is that account's and may read gated repositories"
                                     : "set HF_TOKEN to a token of that account");
    if (g_str_equal(code, "RevisionNotFound"))
        return g_strdup_printf("There is no such revision. Choose one at %s/%s.", site, repository);
    if (g_str_equal(code, "EntryNotFound"))
        return g_strdup_printf("There is no such file. See the files at %s/%s.", site, repository);
    if (status == 401 || status == 404)
        return g_strdup_printf("The repository does not exist, or is private. Check its name, and %s.",
                               token ? "that your token is valid" : "set HF_TOKEN if it is yours");
    if (status == 403)
        return g_strdup_printf("Access is denied. See %s/%s, and %s.", site, repository,
                               token ? "check your token's permissions" : "set HF_TOKEN");
    return g_strdup("The server could not answer. Try again later.");
}

/* `subject` is a revision or a file. */
static gboolean ask(Remote *remote, HttpRequest *request, const char *repository, const char *subject, GError **error)
{
    if (!remote->http && !(remote->http = http_new(remote->environment, remote->cancellable, error)))
        return FALSE;
    Http *http = remote->http;
    g_autoptr(GError) cause = NULL;
    int status = http_send(http, request, &cause);
    remote->revision_is_gone = status && g_strcmp0(http_header(http, "X-Error-Code"), "RevisionNotFound") == 0;
    if (status == 200 || status == 206 || (request->kind == HTTP_HEAD && status / 100 == 3))
        return TRUE;
    if (!cause) {
        g_autofree char *code = http_header_text(http, "X-Error-Code"),
                        *said = http_header_text(http, "X-Error-Message");
        g_autofree char *advice = advise(http, repository, status, code);
        fail(&cause, NVFP4_ERROR_NOT_FOUND, "%s (HTTP %d%s%s)", advice, status, *said ? ": " : "", said);
    }
    g_propagate_prefixed_error(error, g_steal_pointer(&cause), "Cannot get %s of %s. ", subject, repository);
    return FALSE;
}

char *remote_commit(Remote *remote, const HubAddress *address, int retries, GError **error)
{
    g_autofree char *revision = g_uri_escape_string(address->revision, NULL, FALSE);
    g_autofree char *url =
        g_strconcat(remote->environment->endpoint, "/api/models/", address->repository, "/revision/", revision, NULL);
    g_autofree char *subject = g_strconcat("revision ", address->revision, NULL);
    g_autoptr(GString) text = g_string_new(NULL);
    if (!ask(remote, &(HttpRequest){HTTP_TEXT, url, retries, .text = text}, address->repository, subject, error))
        return NULL;
    g_autoptr(JsonObject) reply = parse_json_object(text->str, subject, NULL);
    JsonNode *commit = reply ? json_object_get_member(reply, "sha") : NULL;
    if (node_is_string(commit) && is_commit(json_node_get_string(commit)))
        return json_node_dup_string(commit);
    fail(error, NVFP4_ERROR_BAD_MODEL, "The reply from %s about %s names no commit. Check HF_ENDPOINT, and any proxy.",
         http_site(remote->http), address->repository);
    return NULL;
}

static char *next_page(Http *http)
{
    const char *links = http_header(http, "Link");
    g_autoptr(GRegex) next = g_regex_new("<([^>]*)>[^<]*;\\s*rel=\"?next\\b", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return links && g_regex_match(next, links, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

GArray *remote_listing(Remote *remote, const char *repository, const char *commit, int retries, GError **error)
{
    g_autofree char *url = g_strconcat(remote->environment->endpoint, "/api/models/", repository, "/tree/", commit,
                                       "?recursive=true", NULL);
    g_autofree char *subject = g_strconcat("revision ", commit, NULL);
    g_autoptr(GArray) listing = listing_new();
    g_autoptr(GString) text = g_string_new(NULL);
    for (int page = 0; page < MAX_PAGES; page++) {
        if (!ask(remote, &(HttpRequest){HTTP_TEXT, url, retries, .text = text}, repository, subject, error) ||
            !listing_add_page(listing, text, repository, error))
            return NULL;
        g_free(url);
        if (!(url = next_page(remote->http)))
            return g_steal_pointer(&listing);
    }
    fail(error, NVFP4_ERROR_BAD_MODEL, "The list of files in %s has over %d pages. Check HF_ENDPOINT, and any proxy.",
         repository, MAX_PAGES);
    return NULL;
}

static char *file_url(const Remote *remote, const char *repository, const char *commit, const HubFile *file)
{
    g_autofree char *path = g_uri_escape_string(file->path, "/", FALSE);
    return g_strconcat(remote->environment->endpoint, "/", repository, "/resolve/", commit, "/", path, NULL);
}

char *remote_file_hash(Remote *remote, const char *repository, const char *commit, const HubFile *file, GError **error)
{
    g_autofree char *url = file_url(remote, repository, commit, file);
    if (!ask(remote, &(HttpRequest){HTTP_HEAD, url, .retries = HTTP_RETRIES}, repository, file->path, error)) {
        remote->file_is_refused = !g_cancellable_is_cancelled(remote->cancellable);
        return NULL;
    }
    const char *header = http_header(remote->http, "X-Linked-Etag");
    g_autoptr(GString) etag = g_string_new(header ? header : http_header(remote->http, "ETag"));
    g_string_replace(etag, "W/", "", 1);
    g_string_replace(etag, "\"", "", 0);
    /* huggingface_hub names the blob by the etag. A proxy may have put in one of its own, which checks nothing. */
    const char *hash = is_file_hash(etag->str) ? etag->str : file->lfs_hash ? file->lfs_hash : file->blob_id;
    if (is_file_hash(hash))
        return g_strdup(hash);
    fail(error, NVFP4_ERROR_BAD_MODEL, "%s gives no hash for %s of %s. Check HF_ENDPOINT, and any proxy.",
         http_site(remote->http), file->path, repository);
    return NULL;
}

gboolean remote_get_file(Remote *remote, const char *repository, const char *commit, const HubFile *file,
                         HttpRequest request, GError **error)
{
    g_autofree char *url = file_url(remote, repository, commit, file);
    request.url = url;
    request.retries = HTTP_RETRIES;
    return ask(remote, &request, repository, file->path, error);
}
