#include "server.h"

enum { PAGE_FILES = 4, HANG_SECONDS = 120 };

typedef struct {
    char *path, *hash, *git_hash;
    GBytes *bytes;
    gboolean is_large;
} File;

typedef struct {
    const char *pattern;
    int times;
    Fault fault;
} Script;

typedef struct {
    const char *name;
    GSocket *socket;
    char *url;
} Port;

typedef struct {
    GSocket *socket;
    const Port *port;
    char method[8], *target;
    guint64 range;
    Fault fault;
    guint releases; /* the server's count as the request came */
    GString *head;
    GBytes *body;
} Call;

static struct {
    Port hub, storage;
    GMutex lock;
    GCond changed;
    const char *commit;
    GPtrArray *files, *log;
    GArray *scripts;
    guint stalls, releases;
} server;

#define LOCKED G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server.lock)

static void free_file(gpointer data)
{
    File *file = data;
    g_bytes_unref(file->bytes);
    g_free(file->git_hash);
    g_free(file->hash);
    g_free(file->path);
    g_free(file);
}

static File *find_file(const char *path)
{
    for (guint i = 0; i < server.files->len; i++)
        if (g_str_equal(((File *)server.files->pdata[i])->path, path))
            return server.files->pdata[i];
    return NULL;
}

static void set_text(Call *call, const char *text)
{
    call->body = g_bytes_new(text, strlen(text));
}

static void answer_listing(Call *call)
{
    const char *cursor = strstr(call->target, "cursor=");
    guint first = cursor ? g_ascii_strtoull(cursor + strlen("cursor="), NULL, 10) : 0;
    g_autoptr(GString) text = g_string_new("[{\"type\":\"directory\",\"path\":\"empty\",\"oid\":\"" COMMIT "\"}");
    for (guint i = first; i < MIN(first + PAGE_FILES, server.files->len); i++) {
        const File *file = server.files->pdata[i];
        gsize size = g_bytes_get_size(file->bytes);
        g_string_append_printf(text, ",{\"type\":\"file\",\"path\":\"%s\",\"size\":%zu,\"oid\":\"%s\"", file->path,
                               size, file->git_hash);
        if (file->is_large)
            g_string_append_printf(text, ",\"lfs\":{\"oid\":\"%s\",\"size\":%zu,\"pointerSize\":130}", file->hash,
                                   size);
        g_string_append_c(text, '}');
    }
    g_string_append(call->head, "200 OK");
    if (first + PAGE_FILES < server.files->len)
        g_string_append_printf(call->head, "\r\nLink: <%s%.*s?recursive=true&cursor=%u>; rel=\"next\"", call->port->url,
                               (int)strcspn(call->target, "?"), call->target, first + PAGE_FILES);
    set_text(call, g_string_append_c(text, ']')->str);
}

static void answer_bytes(Call *call, const File *file)
{
    gsize size = g_bytes_get_size(file->bytes), start = call->fault.ignore_range ? 0 : MIN(call->range, size);
    if (start)
        g_string_append_printf(call->head, "206 Partial\r\nContent-Range: bytes %zu-%zu/%zu", start, size - 1, size);
    else
        g_string_append(call->head, "200 OK");
    g_string_append_printf(call->head, "\r\nETag: W/\"%s\"", file->git_hash);
    call->body = g_bytes_new_from_bytes(file->bytes, start, size - start);
    if (call->fault.corrupt) {
        guint8 *bytes = g_bytes_unref_to_data(call->body, &size);
        bytes[size - 1] ^= 1;
        call->body = g_bytes_new_take(bytes, size);
    }
}

static void answer_file(Call *call, const char *place)
{
    const char *escaped = strchr(place, '/') + 1;
    g_autofree char *path = g_uri_unescape_segment(escaped, escaped + strcspn(escaped, "?"), NULL);
    const File *file = find_file(path);
    if (!file)
        g_string_append(call->head, "404 Not Found\r\nX-Error-Code: EntryNotFound");
    else if (file->is_large && call->port == &server.hub)
        g_string_append_printf(
            call->head, "302 Found\r\nLocation: %s%s?sig=" SIGNATURE "\r\nX-Linked-Etag: \"%s\"\r\nX-Linked-Size: %zu",
            server.storage.url, call->target, file->hash, g_bytes_get_size(file->bytes));
    else
        answer_bytes(call, file);
    g_string_append_printf(call->head, "\r\nX-Repo-Commit: %s", server.commit);
}

static void answer(Call *call)
{
    const char *file = strstr(call->target, "/resolve/");
    if (call->fault.reply) {
        g_string_append(call->head, call->fault.reply);
        set_text(call, call->fault.body ? call->fault.body : "");
    } else if (file) {
        answer_file(call, file + strlen("/resolve/"));
    } else if (strstr(call->target, "/tree/")) {
        answer_listing(call);
    } else {
        g_autofree char *text = g_strdup_printf("{\"id\":\"org/repo\",\"sha\":\"%s\"}", server.commit);
        g_string_append(call->head, "200 OK");
        set_text(call, text);
    }
    if (!call->body)
        set_text(call, "See the headers.");
}

static char *field(const char *request, const char *start, const char *end)
{
    const char *value = strstr(request, start);
    value = value ? value + strlen(start) : "";
    return g_strndup(value, strcspn(value, end));
}

static void take_request(Call *call, const char *request)
{
    g_autofree char *range = field(request, "Range: bytes=", "-"),
                    *token = field(request, "Authorization: Bearer ", "\r");
    g_strlcpy(call->method, request, MIN(strcspn(request, " ") + 1, sizeof call->method));
    call->target = field(request, " ", " ");
    call->range = g_ascii_strtoull(range, NULL, 10);
    char *line =
        g_strdup_printf("%s %s %s range=%s token=%s", call->port->name, call->method, call->target, range, token);

    LOCKED;
    g_ptr_array_add(server.log, line);
    call->releases = server.releases;
    for (guint i = 0; i < server.scripts->len; i++) {
        Script *script = &g_array_index(server.scripts, Script, i);
        if (script->times && g_pattern_match_simple(script->pattern, line)) {
            script->times--;
            call->fault = script->fault;
            break;
        }
    }
    answer(call);
    g_cond_broadcast(&server.changed);
}

static void send_all(const Call *call, const char *bytes, gsize size)
{
    for (gssize sent; size && (sent = g_socket_send(call->socket, bytes, size, NULL, NULL)) > 0; size -= sent)
        bytes += sent;
}

/* Whether the client is still there. */
static gboolean stall(const Call *call)
{
    LOCKED;
    server.stalls++;
    g_cond_broadcast(&server.changed);
    while (server.releases == call->releases && !g_socket_condition_check(call->socket, G_IO_IN))
        g_cond_wait_until(&server.changed, &server.lock, g_get_monotonic_time() + 20 * G_TIME_SPAN_MILLISECOND);
    return server.releases != call->releases;
}

static void send_reply(Call *call)
{
    gsize size;
    const char *body = g_bytes_get_data(call->body, &size);
    if (!call->fault.no_length)
        g_string_append_printf(call->head, "\r\nContent-Length: %zu", size);
    g_string_append(call->head, "\r\nConnection: close\r\n\r\n");
    send_all(call, call->head->str, call->head->len);
    if (g_str_equal(call->method, "HEAD"))
        return;
    gsize first = call->fault.cut || call->fault.stall ? MIN(call->fault.cut, size) : size;
    send_all(call, body, first);
    if (call->fault.stall && stall(call))
        send_all(call, body + first, size - first);
}

static gpointer serve(gpointer data)
{
    g_autofree Call *call = data;
    g_autoptr(GSocket) socket = call->socket;
    char request[8192] = "";
    for (gssize size = 0, count; !strstr(request, "\r\n\r\n"); size += count)
        if ((count = g_socket_receive(socket, request + size, sizeof request - 1 - size, NULL, NULL)) <= 0)
            return NULL;
    call->head = g_string_new("HTTP/1.1 ");
    take_request(call, request);
    send_reply(call);
    g_bytes_unref(call->body);
    g_string_free(call->head, TRUE);
    g_free(call->target);
    return NULL;
}

static gpointer accept_calls(gpointer data)
{
    const Port *port = data;
    for (GSocket *socket; (socket = g_socket_accept(port->socket, NULL, NULL));) {
        Call call = {.socket = socket, .port = port};
        g_thread_unref(g_thread_new("call", serve, g_memdup2(&call, sizeof call)));
    }
    return NULL;
}

static void open_port(Port *port, const char *name)
{
    g_autoptr(GInetAddress) loopback = g_inet_address_new_loopback(G_SOCKET_FAMILY_IPV4);
    g_autoptr(GSocketAddress) any_port = g_inet_socket_address_new(loopback, 0);
    port->name = name;
    port->socket = g_socket_new(G_SOCKET_FAMILY_IPV4, G_SOCKET_TYPE_STREAM, G_SOCKET_PROTOCOL_TCP, NULL);
    g_socket_set_listen_backlog(port->socket, 64);
    g_assert_true(g_socket_bind(port->socket, any_port, FALSE, NULL) && g_socket_listen(port->socket, NULL));
    g_autoptr(GSocketAddress) bound = g_socket_get_local_address(port->socket, NULL);
    port->url = g_strdup_printf("http://127.0.0.1:%d", g_inet_socket_address_get_port(G_INET_SOCKET_ADDRESS(bound)));
    g_thread_unref(g_thread_new(name, accept_calls, port));
}

void server_start(void)
{
    server.files = g_ptr_array_new_with_free_func(free_file);
    server.log = g_ptr_array_new_with_free_func(g_free);
    server.scripts = g_array_new(FALSE, FALSE, sizeof(Script));
    open_port(&server.hub, "hub");
    open_port(&server.storage, "storage");
    server_reset();
}

void server_reset(void)
{
    g_auto(GStrv) names = g_listenv();
    for (char **name = names; *name; name++)
        if (g_regex_match_simple("^(HF_|HUGGING|TRANSFORMERS_|COSMOS_)|_PROXY$", *name, G_REGEX_CASELESS, 0))
            g_unsetenv(*name);
    g_setenv("HF_ENDPOINT", server.hub.url, TRUE);
    /* A busy machine must not look like a silent server. */
    g_setenv("HF_HUB_ETAG_TIMEOUT", "1500000000", TRUE);
    g_setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1500000000", TRUE);
    server_release();
    server_forget_requests();
    LOCKED;
    server.commit = COMMIT;
    g_ptr_array_set_size(server.files, 0);
}

const char *server_url(void)
{
    return server.hub.url;
}

const char *server_storage_url(void)
{
    return server.storage.url;
}

void server_set_commit(const char *commit)
{
    LOCKED;
    server.commit = commit;
}

void server_remove(const char *path)
{
    LOCKED;
    g_ptr_array_remove(server.files, find_file(path));
}

void server_add(const char *path, GBytes *bytes)
{
    gsize size;
    const guchar *data = g_bytes_get_data(bytes, &size);
    g_autofree char *header = g_strdup_printf("blob %zu", size);
    g_autoptr(GChecksum) git = g_checksum_new(G_CHECKSUM_SHA1);
    g_checksum_update(git, (const guchar *)header, (gssize)strlen(header) + 1);
    g_checksum_update(git, data, (gssize)size);
    File file = {g_strdup(path), g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, bytes),
                 g_strdup(g_checksum_get_string(git)), g_bytes_ref(bytes),
                 g_regex_match_simple("\\.(safetensors|pt|bin)$", path, 0, 0)};
    server_remove(path);
    LOCKED;
    g_ptr_array_add(server.files, g_memdup2(&file, sizeof file));
}

void server_add_text(const char *path, const char *text)
{
    g_autoptr(GBytes) bytes = g_bytes_new(text, strlen(text));
    server_add(path, bytes);
}

void server_add_folder(const char *folder, const char *under)
{
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    for (const char *name; (name = g_dir_read_name(dir));) {
        g_autofree char *from = g_build_filename(folder, name, NULL), *to = g_build_filename(under, name, NULL);
        char *contents;
        gsize size;
        if (g_file_test(from, G_FILE_TEST_IS_DIR)) {
            server_add_folder(from, to);
        } else if (g_file_get_contents(from, &contents, &size, NULL)) {
            g_autoptr(GBytes) bytes = g_bytes_new_take(contents, size);
            server_add(to, bytes);
        }
    }
}

void server_fault(const char *pattern, int times, Fault fault)
{
    LOCKED;
    g_array_append_vals(server.scripts, &(Script){pattern, times, fault}, 1);
}

static void wait_for_change(void)
{
    if (!g_cond_wait_until(&server.changed, &server.lock, g_get_monotonic_time() + HANG_SECONDS * G_TIME_SPAN_SECOND))
        g_error("The request that the test waits for did not come");
}

void server_wait_for_stall(void)
{
    LOCKED;
    while (!server.stalls)
        wait_for_change();
}

void server_release(void)
{
    LOCKED;
    server.releases++;
    server.stalls = 0;
    g_array_set_size(server.scripts, 0);
    g_cond_broadcast(&server.changed);
}

static guint count_matches(const char *pattern)
{
    guint count = 0;
    for (guint i = 0; i < server.log->len; i++)
        count += g_pattern_match_simple(pattern, server.log->pdata[i]);
    return count;
}

guint server_count(const char *pattern)
{
    LOCKED;
    return count_matches(pattern);
}

void server_wait_for(const char *pattern, guint count)
{
    LOCKED;
    while (count_matches(pattern) < count)
        wait_for_change();
}

void server_forget_requests(void)
{
    LOCKED;
    g_ptr_array_set_size(server.log, 0);
}
