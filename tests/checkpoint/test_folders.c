/* Which files a checkpoint takes, and what it says of those that are not weights, or not all there. */
#include <fcntl.h>
#include <unistd.h>

#include "checkpoint/header.h"
#include "checkpoint/json.h"
#include "writer.h"

#define INDEX "{\"weight_map\": {\"model.a\": \"1.bin\", \"b\": \"2.bin\"}}"

static void assert_plain(const char *folder, const char *name)
{
    const Checkpoint *got = open_ok(folder, name);
    assert_holds(got, open_ok(TORCH, "plain.safetensors"));
    g_assert_cmpuint(g_hash_table_size(got->tensors), ==, 2);
}

/* The first name holds the fixture, and the others hold nothing that could be opened. */
static const char *folder_with(const char *fixture, const char *names)
{
    const char *folder = scratch_folder();
    g_auto(GStrv) list = g_strsplit(names, " ", -1);
    for (char **name = list; *name; name++)
        write_in(folder, *name, "", 0);
    copy_fixture(fixture, folder, list[0]);
    return folder;
}

static void test_chosen_files(void)
{
    static const char *const cases[][2] = {
        {"plain.pt", "diffusion_pytorch_model.bin diffusion_pytorch_model.fp16.bin other.pt"},
        {"plain.pt", "tokenizer.pth ._tokenizer.pth config.json"},
        {"plain.pt", "MODEL.PT"},
        {"plain.pt", "a.ckpt modelopt_state.pt modelopt_state.pth quantizer_state.pth optimizer.pt training_args.bin"},
        {"plain.pt", "a.pt a.gguf a.safetensors.index.json"},
        {"plain.pt", "misnamed.safetensors"},
        {"plain.safetensors", "misnamed.pt"},
        {"plain.safetensors", "A.SafeTensors diffusion_pytorch_model.bin diffusion_pytorch_model.bin.index.json"},
        {"plain.safetensors", "a.safetensors a.safetensors.part b.safetensors.crdownload"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        const char *folder = folder_with(cases[i][0], cases[i][1]);
        assert_plain(folder, "");
    }
}

static void test_no_choice(void)
{
    static const struct {
        const char *names;
        Nvfp4Error code;
        const char *pattern;
    } cases[] = {
        {"modelopt_state.pt", NVFP4_ERROR_NOT_FOUND, "*holds no .safetensors file, and no PyTorch weights*"},
        {"a.pt b.pth", NVFP4_ERROR_BAD_MODEL, "*several PyTorch files*a.pt and b.pth*"},
        {"a-Q4_K.gguf", NVFP4_ERROR_BAD_MODEL, "*only as GGUF (a-Q4_K.gguf)*safetensors*"},
        {"a.safetensors.incomplete", NVFP4_ERROR_NOT_FOUND, "*a.safetensors.incomplete is an unfinished download*"},
        {"a.pt.part", NVFP4_ERROR_NOT_FOUND, "*a.pt.part is an unfinished download*"},
        {"12.crdownload", NVFP4_ERROR_NOT_FOUND, "*12.crdownload is an unfinished download*"},
        {"a.pt.aria2", NVFP4_ERROR_NOT_FOUND, "*a.pt.aria2 is an unfinished download*"},
        {"a.pt a.pt.aria2", NVFP4_ERROR_BAD_MODEL, "*a.pt is an unfinished download*a.pt.aria2*"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        const char *folder = folder_with("plain.pt", cases[i].names);
        assert_open_fails(folder, "", cases[i].code, cases[i].pattern);
    }
}

static void test_shards(void)
{
    const char *folder = folder_with("shard1.bin", "1.bin 2.bin.part");
    write_in(folder, "diffusion_pytorch_model.bin.index.json", INDEX, -1);
    assert_open_fails(folder, "", NVFP4_ERROR_NOT_FOUND, "*2.bin is an unfinished download*2.bin.part*");
    copy_fixture("shard2.bin", folder, "2.bin");
    assert_plain(folder, "");
    assert_plain(folder, "diffusion_pytorch_model.bin.index.json");
    g_assert_cmpuint(g_hash_table_size(open_ok(folder, "2.bin")->tensors), ==, 1);
    assert_open_fails(folder, "3.bin", NVFP4_ERROR_NOT_FOUND, "Cannot open *3.bin*");
}

static void test_links(void)
{
    const char *folder = folder_with("plain.pt", "blob");
    g_autofree char *link = g_build_filename(folder, "a.pt", NULL);
    g_assert_no_errno(symlink("blob", link));
    assert_plain(folder, "");
    remove_in(folder, "blob");
    assert_open_fails(folder, "", NVFP4_ERROR_NOT_FOUND, "*a.pt: it is a link to blob, which is missing*");
}

static void test_foreign_contents(void)
{
    static const char *const cases[][2] = {
        {"GGUF\3 and so on", "*a.pt is a GGUF file*safetensors*"},
        {"version https://git-lfs.github.com/spec/v1\r\n", "*a.pt is a Git LFS pointer*"},
        {"\xef\xbb\xbf\r\n  <!doctype html>", "*a.pt is a web page*"},
        {"<?xml version=\"1.0\"?><Error>", "*a.pt is a web page*"},
        {"Entry not found\n", "*a.pt holds text*\"Entry not found\"*"},
        {"{\"error\":{\"code\":401}}", "*a.pt holds text*401*"},
        {"\x1f\x8b\x08 compressed", "*gzip*Unpack*"},
        {"\x89PNG\r\n\x1a\n and so on", "*a.pt is neither*"},
        {"", "*a.pt is truncated*"},
    };
    const char *folder = scratch_folder();
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        write_in(folder, "a.pt", cases[i][0], -1);
        assert_open_fails(folder, "", NVFP4_ERROR_BAD_MODEL, cases[i][1]);
    }

    gsize size;
    g_autofree char *bytes = g_bytes_unref_to_data(read_in(TORCH, "plain.pt"), &size);
    for (char *name; (name = memmem(bytes, size, "data.pkl", 8));)
        name[0] = 'D';
    write_in(folder, "a.pt", bytes, (gssize)size);
    assert_open_fails(folder, "", NVFP4_ERROR_BAD_MODEL, "*a zip archive, but not one that torch.save wrote*Unpack*");
}

/* The length of a header can look like the start of a pickle, a web page or a gzip file. */
static void test_misleading_lengths(void)
{
    static const int lengths[] = {0x0280, 0x213c, 0x088b1f};
    const char *folder = scratch_folder();
    for (gsize i = 0; i < G_N_ELEMENTS(lengths); i++) {
        g_autofree char *header =
            g_strdup_printf("%-*s", lengths[i], "{\"a\":{\"dtype\":\"U8\",\"shape\":[],\"data_offsets\":[0,1]}}");
        write_safetensors(folder, "a", header, "x", 1);
        g_assert_true(g_hash_table_contains(open_ok(folder, "a")->tensors, "a"));
    }
}

#define BYTE "{\"dtype\":\"U8\",\"shape\":[],\"data_offsets\":[0,1]}"

static void test_odd_json(void)
{
    static const char *const cases[][2] = {
        {"{\"\\ud800\":" BYTE "}", "*half of a surrogate pair*"},
        {"{\"a\\uDC00b\":" BYTE "}", "*half of a surrogate pair*"},
        {"{\"\\ud800\\u0041\":" BYTE "}", "*half of a surrogate pair*"},
        {"{\"a\\ud8!b\":" BYTE "}", "*without four hexadecimal digits*"},
        {"{\"\\u\":" BYTE "}", "*without four hexadecimal digits*"},
        {"{}{\"a\":" BYTE "}", "*goes on after its closing bracket*"},
    };
    const char *folder = scratch_folder();
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        write_safetensors(folder, "a", cases[i][0], "x", 1);
        assert_open_fails(folder, "a", NVFP4_ERROR_BAD_MODEL, cases[i][1]);
    }
    write_safetensors(folder, "a", "{\"\\ud83e\\udd8a\\\\ud800\":" BYTE "}", "x", 1);
    g_assert_true(g_hash_table_contains(open_ok(folder, "a")->tensors, "🦊\\ud800"));
}

static void test_trailing_bytes(void)
{
    static const char *const fixtures[] = {"plain.pt", "plain.safetensors"};
    const char *folder = scratch_folder();
    g_autofree char *extra = g_strnfill(5000, '\n');
    for (gsize i = 0; i < G_N_ELEMENTS(fixtures); i++) {
        g_autoptr(GByteArray) bytes = g_bytes_unref_to_array(read_in(TORCH, fixtures[i]));
        g_byte_array_append(bytes, (const guint8 *)extra, strlen(extra));
        write_in(folder, "a", bytes->data, bytes->len);
        assert_plain(folder, "a");
    }
}

static void test_preallocated_torch(void)
{
    const char *folder = scratch_folder();
    gsize size;
    g_autofree char *bytes = g_bytes_unref_to_data(read_in(TORCH, "protocol2.pt"), &size);
    memset(bytes + size / 2, 0, 1024);
    write_in(folder, "a.pt", bytes, (gssize)size);
    assert_open_fails(folder, "", NVFP4_ERROR_BAD_MODEL, "*a.pt is an unfinished download*zeros*entry*");
    memset(bytes + size / 2, 0, size - size / 2);
    write_in(folder, "a.pt", bytes, (gssize)size);
    assert_open_fails(folder, "", NVFP4_ERROR_BAD_MODEL, "*a.pt is truncated*");
    memset(bytes, 0, size);
    write_in(folder, "a.pt", bytes, (gssize)size);
    assert_open_fails(folder, "", NVFP4_ERROR_BAD_MODEL, "*a.pt is an unfinished download*starts with zeros*");
}

enum { MIB = 1 << 20, PART = 2 * MIB, PARTS = 3 };

/* Three tensors whose bytes from `first` to `end` are zeros, which are written, or else left as a hole. */
static void write_with_zeros(const char *folder, gsize first, gsize end, gboolean hole)
{
    g_autoptr(GString) header = g_string_new(NULL);
    for (int i = 0; i < PARTS; i++)
        g_string_append_printf(header, "%c\"t%d\":{\"dtype\":\"U8\",\"shape\":[%d],\"data_offsets\":[%d,%d]}",
                               i ? ',' : '{', i, PART, i * PART, (i + 1) * PART);
    g_autofree char *data = g_strnfill(PARTS * PART, 'x'), *path = g_build_filename(folder, "a", NULL);
    memset(data + first, 0, end - first);
    write_safetensors(folder, "a", g_string_append_c(header, '}')->str, data, hole ? first : PARTS * PART);
    int descriptor = open(path, O_WRONLY);
    off_t start = 8 + (off_t)header->len;
    g_assert_no_errno(ftruncate(descriptor, start + PARTS * PART));
    g_assert_cmpint(pwrite(descriptor, data + end, PARTS * PART - end, start + (off_t)end), ==, PARTS * PART - end);
    close(descriptor);
}

static gboolean shows_a_hole(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, "a", NULL);
    int descriptor = open(path, O_RDONLY);
    gboolean shown = lseek(descriptor, 0, SEEK_HOLE) < lseek(descriptor, 0, SEEK_END);
    close(descriptor);
    return shown;
}

static void test_preallocated_safetensors(void)
{
    const char *folder = scratch_folder();
    for (gboolean hole = FALSE; hole <= TRUE; hole++) {
        write_with_zeros(folder, PART + 12345, PARTS * PART, hole);
        assert_open_fails(folder, "a", NVFP4_ERROR_BAD_MODEL, "*unfinished download*zeros within tensor t1*");
    }
    write_with_zeros(folder, MIB, 2 * PART + MIB, TRUE);
    if (shows_a_hole(folder))
        assert_open_fails(folder, "a", NVFP4_ERROR_BAD_MODEL, "*unfinished download*zeros within tensor t0*");
    else
        g_test_skip("This file system does not report holes");
}

static void test_sound_zeros(void)
{
    static const gsize cases[][2] = {
        {0, PARTS * PART},               /* nothing else */
        {PART, PARTS * PART},            /* whole tensors */
        {PART - 8192, PARTS * PART},     /* after a tensor that ends in some */
        {2 * PART + 4096, PARTS * PART}, /* padding of the last tensor */
        {4096, PART + 8192},             /* padding, and a next tensor that starts with some */
    };
    const char *folder = scratch_folder();
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        write_with_zeros(folder, cases[i][0], cases[i][1], TRUE);
        g_assert_cmpuint(g_hash_table_size(open_ok(folder, "a")->tensors), ==, PARTS);
    }
}

static void test_limits(void)
{
    const char *folder = scratch_folder();
    g_autofree char *large = g_strnfill(HEADER_MAX_BYTES + 1, ' ');
    write_safetensors(folder, "a", large, NULL, 0);
    assert_open_fails(folder, "a", NVFP4_ERROR_BAD_MODEL, "*header of 16777217 bytes*16 MiB*");

    g_autoptr(GString) many = g_string_new(NULL);
    for (int i = 0; i <= HEADER_MAX_TENSORS; i++)
        g_string_append_printf(many, "%c\"%d\":{\"dtype\":\"U8\",\"shape\":[],\"data_offsets\":[0,1]}", i ? ',' : '{',
                               i);
    write_safetensors(folder, "a", g_string_append_c(many, '}')->str, "x", 1);
    assert_open_fails(folder, "a", NVFP4_ERROR_BAD_MODEL, "*more than 65536 tensors*");

    g_autoptr(GString) crowded = g_string_new("{\"weight_map\":[");
    for (int i = 0; i < JSON_MAX_VALUES; i++)
        g_string_append(crowded, "0,");
    write_in(folder, "a.json", g_string_append(crowded, "0]}")->str, -1);
    assert_open_fails(folder, "a.json", NVFP4_ERROR_BAD_MODEL, "*more than 4 million values*");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/folder/chosen-files", test_chosen_files);
    g_test_add_func("/folder/no-choice", test_no_choice);
    g_test_add_func("/folder/shards", test_shards);
    g_test_add_func("/folder/links", test_links);
    g_test_add_func("/file/foreign-contents", test_foreign_contents);
    g_test_add_func("/file/misleading-lengths", test_misleading_lengths);
    g_test_add_func("/file/odd-json", test_odd_json);
    g_test_add_func("/file/trailing-bytes", test_trailing_bytes);
    g_test_add_func("/file/preallocated-torch", test_preallocated_torch);
    g_test_add_func("/file/preallocated-safetensors", test_preallocated_safetensors);
    g_test_add_func("/file/sound-zeros", test_sound_zeros);
    g_test_add_func("/file/limits", test_limits);
    return g_test_run();
}
