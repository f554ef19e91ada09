#include "hub/listing.h"

#include <sys/stat.h>

#include "checkpoint/json.h"
#include "hub/address.h"
#include "runtime/error.h"
#include "runtime/json_text.h"

enum { FORMAT_VERSION = 1 };
#define MAX_FILE_BYTES (G_GINT64_CONSTANT(1) << 44)

static void clear_file(gpointer data)
{
    HubFile *file = data;
    g_free(file->xet_hash);
    g_free(file->lfs_hash);
    g_free(file->blob_id);
    g_free(file->path);
}

GArray *listing_new(void)
{
    GArray *listing = g_array_new(FALSE, FALSE, sizeof(HubFile));
    g_array_set_clear_func(listing, clear_file);
    return listing;
}

const HubFile *listing_find(const GArray *listing, const char *path)
{
    for (guint i = 0; i < listing->len; i++)
        if (g_str_equal(g_array_index(listing, HubFile, i).path, path))
            return &g_array_index(listing, HubFile, i);
    return NULL;
}

static JsonNode *member(JsonNode *node, const char *key)
{
    return node_is_object(node) ? json_object_get_member(json_node_get_object(node), key) : NULL;
}

static const char *text_of(JsonNode *node, const char *key)
{
    return node_is_string(member(node, key)) ? json_node_get_string(member(node, key)) : NULL;
}

static gboolean add_file(GArray *listing, const char *path, JsonNode *size, const char *blob_id, const char *lfs_hash,
                         const char *xet_hash)
{
    gint64 bytes = node_is_integer(size) ? json_node_get_int(size) : -1;
    if (!is_safe_path(path) || bytes < 0 || bytes > MAX_FILE_BYTES)
        return FALSE;
    HubFile file = {g_strdup(path), bytes, g_strdup(blob_id), g_strdup(lfs_hash), g_strdup(xet_hash)};
    g_array_append_val(listing, file);
    return TRUE;
}

gboolean listing_add_page(GArray *listing, const GString *page, const char *source, GError **error)
{
    g_autoptr(JsonNode) items = NULL;
    if (!parse_json_value(page->str, source, &items, error))
        return FALSE;
    if (!node_is_array(items))
        return fail(error, NVFP4_ERROR_BAD_MODEL,
                    "The reply about %s is not a list of files. Check HF_ENDPOINT, and any proxy.", source);
    for (guint i = 0; i < node_length(items); i++) {
        JsonNode *item = node_item(items, i);
        const char *path = text_of(item, "path");
        if (g_strcmp0(text_of(item, "type"), "file") == 0 &&
            !add_file(listing, path, member(item, "size"), text_of(item, "oid"), text_of(member(item, "lfs"), "oid"),
                      text_of(item, "xetHash"))) {
            g_autofree char *shown = g_strescape(path ? path : "", NULL);
            return fail(error, NVFP4_ERROR_BAD_MODEL,
                        "%s lists \"%.200s\", whose path or size is not safe to use. Take the model from elsewhere.",
                        source, shown);
        }
    }
    return listing->len <= LISTING_MAX_FILES ||
           fail(error, NVFP4_ERROR_BAD_MODEL,
                "%s has over %d files. Download the model with the hf command, and give its path.", source,
                LISTING_MAX_FILES);
}

GArray *listing_read(const char *path)
{
    g_autoptr(JsonObject) root = read_json_object(path, NULL);
    JsonNode *version = root ? json_object_get_member(root, "format_version") : NULL;
    if (!node_is_integer(version) || json_node_get_int(version) != FORMAT_VERSION ||
        !node_is_object(json_object_get_member(root, "files")))
        return NULL;
    g_autoptr(GArray) listing = listing_new();
    JsonObjectIter files;
    const char *name;
    JsonNode *file;
    json_object_iter_init_ordered(&files, json_object_get_object_member(root, "files"));
    while (json_object_iter_next_ordered(&files, &name, &file))
        if (!add_file(listing, name, member(file, "size"), text_of(file, "blob_id"), text_of(file, "lfs_sha256"),
                      text_of(file, "xet_hash")))
            return NULL;
    return g_steal_pointer(&listing);
}

char *listing_to_json(const GArray *listing)
{
    g_autoptr(JsonObject) top = json_object_new();
    JsonObject *files = json_object_new();
    for (guint i = 0; i < listing->len; i++) {
        const HubFile *file = &g_array_index(listing, HubFile, i);
        JsonObject *entry = json_object_new();
        json_object_set_int_member(entry, "size", (gint64)file->size);
        json_object_set_string_member(entry, "blob_id", file->blob_id);
        if (file->lfs_hash) {
            json_object_set_string_member(entry, "lfs_sha256", file->lfs_hash);
            json_object_set_int_member(entry, "lfs_size", (gint64)file->size);
        }
        if (file->xet_hash)
            json_object_set_string_member(entry, "xet_hash", file->xet_hash);
        json_object_set_object_member(files, file->path, entry);
    }
    json_object_set_int_member(top, "format_version", FORMAT_VERSION);
    json_object_set_object_member(top, "files", files);
    return json_text_of(top, TRUE);
}

static void add_folder(GArray *listing, const char *top, const char *below)
{
    g_autofree char *folder = g_build_filename(top, below, NULL);
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(below, name, NULL), *whole = g_build_filename(top, path, NULL);
        struct stat status;
        if (lstat(whole, &status) == 0 && S_ISDIR(status.st_mode))
            add_folder(listing, top, path);
        else
            g_array_append_vals(listing, &(HubFile){.path = g_steal_pointer(&path)}, 1);
    }
}

GArray *listing_of_folder(const char *folder)
{
    GArray *listing = listing_new();
    add_folder(listing, folder, "");
    return listing;
}
