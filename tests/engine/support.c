#include "support.h"

#include <dlfcn.h>
#include <glib/gstdio.h>

#include "runtime/budget.h"
#include "runtime/json_text.h"
#include "runtime/request.h"

const char *test_device(void)
{
    return g_getenv("NVFP4_TEST_DEVICE") ? g_getenv("NVFP4_TEST_DEVICE") : "cpu";
}

gboolean on_cpu(void)
{
    return g_str_equal(test_device(), "cpu");
}

gboolean test_sanitized(void)
{
    return dlsym(RTLD_DEFAULT, "__asan_init") != NULL;
}

Nvfp4Request *small_request(void)
{
    Nvfp4Request *request = nvfp4_request_new();
    nvfp4_request_set_prompt(request, "a fox");
    nvfp4_request_set_size(request, 48, 32);
    nvfp4_request_set_frames(request, 5);
    nvfp4_request_set_steps(request, 2);
    nvfp4_request_set_seed(request, 1);
    nvfp4_request_set_device(request, test_device());
    return request;
}

static gboolean lend_any_frame(Nvfp4Frame *frame, gpointer data)
{
    GByteArray *frames = data;
    guint size = 3 * frame->width * frame->height;
    g_byte_array_set_size(frames, frames->len + size);
    frame->planes[0] = frames->data + frames->len - size;
    frame->strides[0] = 3 * (gsize)frame->width;
    return TRUE;
}

static gboolean lend_frame(Nvfp4Frame *frame, gpointer data)
{
    g_assert_cmpuint(((GByteArray *)data)->len, ==, (guint64)frame->index * 3 * frame->width * frame->height);
    return lend_any_frame(frame, data);
}

static gboolean take_frame(G_GNUC_UNUSED Nvfp4Frame *frame, G_GNUC_UNUSED gpointer data)
{
    return TRUE;
}

void leave_room(Nvfp4Request *request, guint64 bytes)
{
    g_autofree char *limit = g_strdup_printf("%" G_GUINT64_FORMAT, bytes + (on_cpu() ? CPU_HEADROOM : 0));
    nvfp4_request_set_memory_limit(request, limit);
}

guint64 largest_planned(const Nvfp4Job *job)
{
    guint64 peak = 0;
    for (Nvfp4Phase phase = NVFP4_PHASE_ENCODE; phase <= NVFP4_PHASE_DECODE; phase++)
        peak = MAX(peak, nvfp4_job_get_planned_memory(job, phase));
    return peak;
}

void collect_frames(Nvfp4Request *request, GByteArray *frames)
{
    nvfp4_request_set_output(request, NVFP4_FORMAT_RGB, request->views > 1 ? lend_any_frame : lend_frame, take_frame,
                             frames);
}

static gboolean generate_into(GByteArray *frames, const char *name, Nvfp4Request *request, GError **error)
{
    g_autoptr(Nvfp4Context) context = nvfp4_context_new();
    g_autoptr(Nvfp4Model) model = nvfp4_model_new(context, name);
    collect_frames(request, frames);
    g_autoptr(Nvfp4Job) job = nvfp4_job_new(model, request, NULL, error);
    return job && nvfp4_job_generate(job, NULL, error);
}

GBytes *generate(const char *model, Nvfp4Request *request, GError **error)
{
    g_autoptr(GByteArray) frames = g_byte_array_new();
    return generate_into(frames, model, request, error) ? g_byte_array_free_to_bytes(g_steal_pointer(&frames)) : NULL;
}

GBytes *generate_ok(const char *model, Nvfp4Request *request)
{
    g_autoptr(GError) error = NULL;
    GBytes *frames = generate(model, request, &error);
    g_assert_no_error(error);
    return frames;
}

void assert_matches_glob(const char *text, const char *pattern)
{
    if (!g_pattern_match_simple(pattern, text))
        g_error("\"%s\" does not match \"%s\"", text, pattern);
}

void assert_refused(const char *model, Nvfp4Request *request, Nvfp4Error code, const char *pattern)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GByteArray) frames = g_byte_array_new();
    g_assert_false(generate_into(frames, model, request, &error));
    g_assert_error(error, NVFP4_ERROR, (int)code);
    g_assert_cmpuint(frames->len, ==, 0);
    g_assert_true(g_utf8_validate(error->message, -1, NULL));
    assert_matches_glob(error->message, pattern);
}

guint32 crc32_of(const char *text)
{
    guint32 crc = G_MAXUINT32;
    for (; *text; text++) {
        crc ^= (guint8)*text;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    }
    return ~crc;
}

static void run_command(const char *const *words)
{
    int status;
    g_assert_true(g_spawn_sync(NULL, (char **)words, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL, &status, NULL));
    g_assert_cmpint(status, ==, 0);
}

void remove_tree(gpointer folder)
{
    run_command((const char *[]){"rm", "-r", folder, NULL});
    g_free(folder);
}

const char *scratch_folder(void)
{
    char *folder = g_dir_make_tmp("nvfp4 modèle XXXXXX", NULL);
    g_test_queue_destroy(remove_tree, folder);
    return folder;
}

char *copy_model(const char *name)
{
    const char *scratch = scratch_folder();
    g_autofree char *from = g_build_filename(COSMOS3, name, NULL);
    char *to = g_build_filename(scratch, "mon modèle", NULL);
    run_command((const char *[]){"cp", "-r", "--no-preserve=mode", from, to, NULL});
    return to;
}

GBytes *read_in(const char *folder, const char *file)
{
    g_autofree char *path = g_build_filename(folder, file, NULL);
    char *contents;
    gsize size;
    g_assert_true(g_file_get_contents(path, &contents, &size, NULL));
    return g_bytes_new_take(contents, size);
}

void write_in(const char *folder, const char *file, const void *bytes, gssize size)
{
    g_autofree char *path = g_build_filename(folder, file, NULL);
    g_assert_true(g_file_set_contents(path, bytes, size, NULL));
}

void remove_in(const char *folder, const char *file)
{
    g_autofree char *path = g_build_filename(folder, file, NULL);
    g_assert_no_errno(g_unlink(path));
}

void edit_json(const char *folder, const char *file, const char *key, const char *value)
{
    g_autoptr(GBytes) before = read_in(folder, file);
    g_autoptr(JsonNode) root = json_from_string(g_bytes_get_data(before, NULL), NULL);
    json_object_set_member(json_node_get_object(root), key, json_from_string(value, NULL));
    g_autofree char *after = json_to_string(root, FALSE);
    write_in(folder, file, after, -1);
}

Safetensors safetensors_open(const char *folder, const char *file)
{
    g_autoptr(GBytes) contents = read_in(folder, file);
    gsize size;
    const char *bytes = g_bytes_get_data(contents, &size);
    guint64 length;
    memcpy(&length, bytes, sizeof length);
    g_autofree char *text = g_strndup(bytes + 8, length);
    g_autoptr(JsonNode) header = json_from_string(text, NULL);
    return (Safetensors){
        json_node_dup_object(header),
        g_byte_array_append(g_byte_array_new(), (const guint8 *)bytes + 8 + length, size - 8 - length)};
}

guint8 *safetensors_tensor(const Safetensors *file, const char *name, gsize *size)
{
    JsonArray *range = json_object_get_array_member(json_object_get_object_member(file->header, name), "data_offsets");
    *size = json_array_get_int_element(range, 1) - json_array_get_int_element(range, 0);
    return file->data->data + json_array_get_int_element(range, 0);
}

void safetensors_save(Safetensors *contents, const char *folder, const char *file)
{
    g_autofree char *text = json_text_of(contents->header, FALSE);
    g_autofree char *padded = g_strconcat(text, strlen(text) % 2 ? "" : " ", NULL);
    guint64 length = strlen(padded);
    g_byte_array_prepend(contents->data, (guint8 *)padded, length);
    g_byte_array_prepend(contents->data, (guint8 *)&length, sizeof length);
    write_in(folder, file, contents->data->data, contents->data->len);
    safetensors_close(contents);
}

void safetensors_close(Safetensors *file)
{
    json_object_unref(file->header);
    g_byte_array_unref(file->data);
}
