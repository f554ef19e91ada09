/* A destination appears whole or not at all, and nothing of the user's is lost. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "conversion.h"

#define DEFAULTS options_for(RECIPE_COMFY_NVFP4)
#define SHARD "diffusion_pytorch_model-00001-of-00002.safetensors"

static void test_source_is_spared(void)
{
    static const struct {
        const char *source, *destination;
    } cases[] = {
        {"edge/transformer/" SHARD, "edge/transformer/" SHARD},
        {"edge/transformer/" SHARD, "edge/vae/../transformer/./" SHARD},
        {"edge/transformer/" SHARD, "soft.safetensors"},
        {"edge/transformer/" SHARD, "hard.safetensors"},
        {"soft.safetensors", "edge/transformer/" SHARD},
        {"edge/transformer", "edge/transformer/new.safetensors"},
        {"edge/transformer", "hard.safetensors"},
        {"edge", "edge"},
        {"edge", "edge/"},
        {"edge", "edge/vae/.."},
        {"edge", "edge/new"},
        {"edge", "alias"},
        {"edge", "alias/vae/new"},
        {"alias", "edge/new"},
        {"x.nvfp4-partial/unfinished", "x"},
    };
    const char *folder = scratch_folder();
    shell_in(folder, "cp -r '" EDGE "' edge; ln -s edge alias; ln -s edge/transformer/" SHARD " soft.safetensors;"
                     "ln edge/transformer/" SHARD " hard.safetensors;"
                     "mkdir x.nvfp4-partial; cp -r edge x.nvfp4-partial/unfinished");
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_fails(in_folder(folder, cases[i].source), in_folder(folder, cases[i].destination), DEFAULTS, NVFP4_ERROR,
                     NVFP4_ERROR_BAD_SETTING, "Writing * would change *, which belongs to the source*");
    shell_in(folder, "diff -r edge '" EDGE "'; diff -r edge x.nvfp4-partial/unfinished");
    assert_holds(folder, "alias edge hard.safetensors soft.safetensors x.nvfp4-partial");
}

static void test_what_exists(void)
{
    const char *folder = scratch_folder(), *shard = EDGE "/transformer/" SHARD;
    shell_in(folder, "mkdir full empty; echo mine >full/notes; echo old >file; ln file twin; mkfifo pipe");
    assert_fails(EDGE, in_folder(folder, "full"), DEFAULTS, G_IO_ERROR, G_IO_ERROR_EXISTS, "*full already exists*");
    assert_fails(EDGE, in_folder(folder, "file"), DEFAULTS, G_IO_ERROR, G_IO_ERROR_EXISTS, "*file already exists*");
    assert_fails(shard, in_folder(folder, "empty"), DEFAULTS, G_IO_ERROR, G_IO_ERROR_EXISTS, "*not a regular file*");
    assert_fails(shard, in_folder(folder, "pipe"), DEFAULTS, G_IO_ERROR, G_IO_ERROR_EXISTS, "*not a regular file*");
    assert_fails(shard, in_folder(folder, "new/"), DEFAULTS, NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING, "*is one file*");
    assert_fails(EDGE, in_folder(folder, "no/new"), DEFAULTS, G_IO_ERROR, G_IO_ERROR_NOT_FOUND, "*Make that folder*");
    assert_fails(EDGE, "", DEFAULTS, NVFP4_ERROR, NVFP4_ERROR_BAD_SETTING, "The destination is empty*");

    convert_ok(EDGE, in_folder(folder, "empty/"), DEFAULTS);
    convert_ok(shard, in_folder(folder, "file"), DEFAULTS);
    g_assert_cmpstr(metadata_of(open_tensors(in_folder(folder, "file")), "nvfp4.source"), ==, SHARD);
    shell_in(folder, "grep -qx mine full/notes; grep -qx old twin; test -f empty/model_index.json");
    assert_holds(folder, "empty file full pipe twin");
}

static void cancel_now(G_GNUC_UNUSED const Nvfp4ConvertedLayer *layer, gpointer cancellable)
{
    g_assert_false(g_cancellable_is_cancelled(cancellable));
    g_cancellable_cancel(cancellable);
}

static void test_cancel(void)
{
    const char *folder = scratch_folder();
    shell_in(folder, "echo old >out.safetensors");
    g_autoptr(GCancellable) cancellable = g_cancellable_new();
    g_autoptr(GError) error = NULL;
    Nvfp4ConvertOptions *options = DEFAULTS;
    nvfp4_convert_options_set_layer_func(options, cancel_now, cancellable);
    g_assert_false(convert(EDGE, in_folder(folder, "out.safetensors"), options, cancellable, &error));
    g_assert_error(error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
    shell_in(folder, "grep -qx old out.safetensors");
    assert_holds(folder, "out.safetensors");
}

static void die(G_GNUC_UNUSED const Nvfp4ConvertedLayer *layer, G_GNUC_UNUSED gpointer data)
{
    raise(SIGKILL);
}

static void test_killed(void)
{
    if (g_test_subprocess()) {
        Nvfp4ConvertOptions *options = DEFAULTS;
        nvfp4_convert_options_set_layer_func(options, die, NULL);
        convert_ok(EDGE, g_getenv("DESTINATION"), options);
        return;
    }
    const char *folder = scratch_folder(), *destination = in_folder(folder, "out");
    g_setenv("DESTINATION", destination, TRUE);
    for (int i = 0; i < 2; i++) {
        g_test_trap_subprocess(NULL, 0, 0);
        g_test_trap_assert_failed();
        assert_holds(folder, "out.nvfp4-partial");
        assert_holds(in_folder(folder, "out.nvfp4-partial"), "lock unfinished");
    }
    assert_fails(in_folder(folder, "out.nvfp4-partial/unfinished/transformer/" WEIGHTS), destination, DEFAULTS,
                 NVFP4_ERROR, NVFP4_ERROR_BAD_MODEL, "*" WEIGHTS "*");
    convert_ok(EDGE, destination, DEFAULTS);
    assert_holds(folder, "out");
}

/* A limit on file size fails writes as a disk that fills up does. */
static void test_failed_write(void)
{
    const char *folder = scratch_folder();
    struct rlimit usual;
    g_assert_cmpint(getrlimit(RLIMIT_FSIZE, &usual), ==, 0);
    signal(SIGXFSZ, SIG_IGN);
    g_autoptr(GError) error = NULL;
    Nvfp4ConvertOptions *options = DEFAULTS;
    g_assert_cmpint(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, usual.rlim_max}), ==, 0);
    gboolean converted = convert(EDGE, in_folder(folder, "out"), options, NULL, &error);
    g_assert_cmpint(setrlimit(RLIMIT_FSIZE, &usual), ==, 0);
    g_assert_false(converted);
    g_assert_true(g_pattern_match_simple("Cannot write *" WEIGHTS ": *", error->message));
    assert_holds(folder, "");
}

/* The source is a hole that claims more than the disk has. */
static void test_no_space(void)
{
    static const char header[] = "\x00\x01\0\0\0\0\0\0{\"blocks.0.attn.qkv_proj.weight\":{\"dtype\":\"BF16\",\"shape\":"
                                 "[16,16],\"data_offsets\":[0,512]},\"huge\":{\"dtype\":\"U8\",\"shape\":"
                                 "[15000000000000],\"data_offsets\":[512,15000000000512]}}";
    const char *folder = scratch_folder(), *source = in_folder(folder, "huge");
    char start[8 + 256];
    memset(start, ' ', sizeof start);
    memcpy(start, header, sizeof header - 1);
    write_in(folder, "huge", start, sizeof start);
    g_autoptr(GFile) file = g_file_new_for_path(folder);
    g_autoptr(GFileInfo) disk = g_file_query_filesystem_info(file, G_FILE_ATTRIBUTE_FILESYSTEM_FREE, NULL, NULL);
    if (g_file_info_get_attribute_uint64(disk, G_FILE_ATTRIBUTE_FILESYSTEM_FREE) > 14e12 ||
        truncate(source, sizeof start + 15000000000512) != 0) {
        g_test_skip("this disk is too large, or has no such holes");
        return;
    }
    assert_fails(source, in_folder(folder, "out"), DEFAULTS, G_IO_ERROR, G_IO_ERROR_NO_SPACE, "*out needs 15*TB, and*");
    assert_holds(folder, "huge");
}

typedef struct {
    const char *destination;
    Nvfp4ConvertOptions *options;
    GAsyncQueue *waits;
    GThread *thread;
} Rival;

static void note_wait(G_GNUC_UNUSED Nvfp4Notice level, const char *text, gpointer waits)
{
    if (g_str_has_prefix(text, "Waiting for another conversion"))
        g_async_queue_push(waits, waits);
}

static gpointer run_rival(gpointer data)
{
    const Rival *rival = data;
    GError *error = NULL;
    convert(EDGE, rival->destination, rival->options, NULL, &error);
    g_async_queue_push(rival->waits, rival->waits);
    return error;
}

static void start_rival(G_GNUC_UNUSED const Nvfp4ConvertedLayer *layer, gpointer data)
{
    Rival *rival = data;
    if (!rival->thread) {
        rival->thread = g_thread_new(NULL, run_rival, rival);
        g_async_queue_pop(rival->waits);
    }
}

static void test_taking_turns(void)
{
    const char *folder = scratch_folder();
    g_autoptr(GAsyncQueue) waits = g_async_queue_new();
    Rival rival = {in_folder(folder, "out"), options_for(RECIPE_MODELOPT_NVFP4), waits, NULL};
    nvfp4_convert_options_set_notice_func(rival.options, note_wait, waits);
    Nvfp4ConvertOptions *options = DEFAULTS;
    nvfp4_convert_options_set_layer_func(options, start_rival, &rival);
    convert_ok(EDGE, rival.destination, options);
    g_autoptr(GError) error = g_thread_join(rival.thread);
    g_assert_error(error, G_IO_ERROR, G_IO_ERROR_EXISTS);
    assert_holds(folder, "out");
    assert_same_tensors(open_tensors(in_folder(rival.destination, "transformer")),
                        open_tensors(CONVERT "/version-1/comfy.safetensors"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/convert/source-is-spared", test_source_is_spared);
    g_test_add_func("/convert/what-exists", test_what_exists);
    g_test_add_func("/convert/cancel", test_cancel);
    g_test_add_func("/convert/killed", test_killed);
    g_test_add_func("/convert/failed-write", test_failed_write);
    g_test_add_func("/convert/no-space", test_no_space);
    g_test_add_func("/convert/taking-turns", test_taking_turns);
    return g_test_run();
}
