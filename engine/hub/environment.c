#include "hub/environment.h"

#include "checkpoint/file.h"
#include "hub/address.h"
#include "runtime/error.h"

enum { DEFAULT_TIMEOUT = 10, MAX_TOKEN_BYTES = 16 << 10 };

static const char *first_set(const char *const *names)
{
    for (; *names; names++) {
        const char *value = g_getenv(*names);
        if (value && *value)
            return value;
    }
    return NULL;
}

#define VARIABLE(...) first_set((const char *const[]){__VA_ARGS__, NULL})

static gboolean is_true(const char *value)
{
    g_autofree char *word = g_ascii_strup(value ? value : "", -1);
    return g_strv_contains((const char *const[]){"1", "ON", "YES", "TRUE", NULL}, word);
}

static GTimeSpan timeout(const char *value)
{
    gint64 seconds = value ? g_ascii_strtoll(value, NULL, 10) : 0;
    return (seconds > 0 ? MIN(seconds, G_MAXINT) : DEFAULT_TIMEOUT) * G_TIME_SPAN_SECOND;
}

char *expand_home(const char *path)
{
    gboolean from_home = path && path[0] == '~' && (path[1] == '/' || !path[1]);
    return from_home ? g_build_filename(g_get_home_dir(), path + 1, NULL) : g_strdup(path);
}

static gboolean append_variable(const GMatchInfo *match, GString *path, G_GNUC_UNUSED gpointer data)
{
    g_autofree char *whole = g_match_info_fetch(match, 0), *name = g_match_info_fetch(match, 1);
    const char *value = g_getenv(name);
    g_string_append(path, value ? value : whole);
    return FALSE;
}

/* `value` with ~ and $NAME expanded, or else `name` in `folder`. */
static char *path_or(const char *value, const char *folder, const char *name)
{
    if (!value)
        return g_build_filename(folder, name, NULL);
    g_autoptr(GRegex) variable = g_regex_new("\\$(?|(\\w+)|\\{([^}]+)\\})", G_REGEX_RAW, 0, NULL);
    g_autofree char *at_home = expand_home(value);
    g_autofree char *path = g_regex_replace_eval(variable, at_home, -1, 0, 0, append_variable, NULL, NULL);
    return g_canonicalize_filename(path, NULL);
}

HubEnvironment hub_environment_read(void)
{
    const char *endpoint = VARIABLE("HF_ENDPOINT");
    g_autofree char *caches = path_or(VARIABLE("XDG_CACHE_HOME"), g_get_home_dir(), ".cache");
    g_autofree char *home = path_or(VARIABLE("HF_HOME"), caches, "huggingface");
    return (HubEnvironment){
        .endpoint = strip_final_slashes(g_strstrip(g_strdup(endpoint ? endpoint : "https://huggingface.co"))),
        .cache = path_or(VARIABLE("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), home, "hub"),
        .token_path = path_or(VARIABLE("HF_TOKEN_PATH"), home, "token"),
        .ca_file = VARIABLE("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
        .ca_folder = VARIABLE("SSL_CERT_DIR"),
        .plain_proxy = VARIABLE("http_proxy", "HTTP_PROXY"),
        .query_timeout = timeout(VARIABLE("HF_HUB_ETAG_TIMEOUT")),
        .file_timeout = timeout(VARIABLE("HF_HUB_DOWNLOAD_TIMEOUT")),
        .retry_pause = G_TIME_SPAN_SECOND,
        .offline = is_true(VARIABLE("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")),
        .symlinks = !is_true(VARIABLE("HF_HUB_DISABLE_SYMLINKS")),
        .experimental = is_true(VARIABLE("COSMOS_EXPERIMENTAL_CHECKPOINTS")),
    };
}

void hub_environment_clear(HubEnvironment *environment)
{
    g_free(environment->token_path);
    g_free(environment->cache);
    g_free(environment->endpoint);
}

char *hub_read_token(const HubEnvironment *environment, GError **error)
{
    if (is_true(VARIABLE("HF_HUB_DISABLE_IMPLICIT_TOKEN")))
        return g_strdup("");
    const char *variable = VARIABLE("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"), *origin = "HF_TOKEN";
    g_autofree char *token = g_strstrip(g_strdup(variable ? variable : ""));
    if (!*token && g_file_test(environment->token_path, G_FILE_TEST_EXISTS)) {
        origin = environment->token_path;
        g_free(token);
        if (!(token = file_read_text(origin, MAX_TOKEN_BYTES, NVFP4_ERROR_BAD_SETTING, error)))
            return NULL;
    }
    for (const char *c = g_strstrip(token); *c; c++)
        if (!g_ascii_isgraph(*c)) {
            fail(error, NVFP4_ERROR_BAD_SETTING,
                 "The token in %s holds a space, a line break or a character outside ASCII. Copy it again.", origin);
            return NULL;
        }
    return g_steal_pointer(&token);
}
