#include "hub/address.h"

#include "runtime/error.h"

enum { MAX_PATH_BYTES = 1024, SHA1_DIGITS = 40, SHA256_DIGITS = 64 };

char *strip_final_slashes(char *text)
{
    while (g_str_has_suffix(text, "/"))
        *strrchr(text, '/') = '\0';
    return text;
}

static gboolean is_hex(const char *text, gsize digits)
{
    return text && strspn(text, "0123456789abcdef") == digits && !text[digits];
}

gboolean is_commit(const char *text)
{
    return is_hex(text, SHA1_DIGITS);
}

gboolean is_file_hash(const char *text)
{
    return is_hex(text, SHA1_DIGITS) || is_hex(text, SHA256_DIGITS);
}

gboolean is_safe_path(const char *path)
{
    if (!path || !*path || strlen(path) > MAX_PATH_BYTES || !g_utf8_validate(path, -1, NULL))
        return FALSE;
    for (const char *c = path; *c; c = g_utf8_next_char(c))
        if (g_unichar_iscntrl(g_utf8_get_char(c)))
            return FALSE;
    g_autofree char *framed = g_strconcat("/", path, "/", NULL);
    return !strstr(framed, "//") && !strstr(framed, "/./") && !strstr(framed, "/../");
}

gboolean is_repository_id(const char *text)
{
    return is_safe_path(text) && !strstr(text, "--") && !strstr(text, "..") && !g_str_has_suffix(text, ".git") &&
           g_regex_match_simple("^[a-z0-9_][a-z0-9_.-]{0,95}/[a-z0-9_][a-z0-9_.-]{0,95}$", text,
                                G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

gboolean hub_address_set_revision(HubAddress *address, const char *text, GError **error)
{
    g_free(address->revision);
    address->revision = g_uri_unescape_string(text, NULL);
    return is_safe_path(address->revision) ||
           fail(error, NVFP4_ERROR_BAD_SETTING,
                "\"%.200s\" is not a revision. After the @, put a branch, tag or commit.", text);
}

/* The hub lets these two kinds of revision keep their slashes. */
static gsize revision_length(const char *text)
{
    const char *name = g_str_has_prefix(text, "refs/pr/")        ? text + strlen("refs/pr/")
                       : g_str_has_prefix(text, "refs/convert/") ? text + strlen("refs/convert/")
                                                                 : text;
    return name - text + strcspn(name, "/");
}

gboolean hub_address_parse(HubAddress *address, const char *uri, GError **error)
{
    static const char *const other_kinds[] = {"datasets/", "spaces/", "buckets/", "kernels/"};
    const char *text = uri + strlen("hf://");
    for (gsize i = 0; i < G_N_ELEMENTS(other_kinds); i++)
        if (g_str_has_prefix(text, other_kinds[i]))
            return fail(error, NVFP4_ERROR_BAD_SETTING,
                        "%.200s is not in a model repository. Download it with the hf command, and give its path.",
                        uri);
    if (g_str_has_prefix(text, "models/"))
        text += strlen("models/");

    const char *slash = strchr(text, '/'), *rest = slash ? slash + 1 + strcspn(slash + 1, "/@") : text;
    address->repository = g_strndup(text, rest - text);
    g_autofree char *revision = *rest == '@' ? g_strndup(rest + 1, revision_length(rest + 1)) : NULL;
    rest += revision ? 1 + strlen(revision) : 0;
    address->path = strip_final_slashes(g_strdup(rest + (*rest == '/')));
    if (!is_repository_id(address->repository) || (*address->path && !is_safe_path(address->path)))
        return fail(error, NVFP4_ERROR_BAD_SETTING,
                    "\"%.200s\" is not an address on the hub. Write hf://org/repo[@revision][/path], with no \"..\".",
                    uri);
    return hub_address_set_revision(address, revision ? revision : "main", error);
}

char *hub_address_to_string(const HubAddress *address)
{
    g_autofree char *revision = g_uri_escape_string(address->revision, NULL, TRUE);
    return g_strconcat("hf://", address->repository, "@", revision, *address->path ? "/" : "", address->path, NULL);
}

void hub_address_clear(HubAddress *address)
{
    g_free(address->path);
    g_free(address->revision);
    g_free(address->repository);
}
