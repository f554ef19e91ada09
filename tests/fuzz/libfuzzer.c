/* The last argument is the folder of the corpus, which gets the target's examples. */
#include "target.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const guint8 *data, gsize size);

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    const char *corpus = (*argv)[*argc - 1];
    if (!g_file_test(corpus, G_FILE_TEST_IS_DIR))
        return 0;
    g_autoptr(GPtrArray) examples = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    target_add_examples(examples);
    for (guint i = 0; i < examples->len; i++) {
        g_autofree char *path = g_strdup_printf("%s/example-%u", corpus, i);
        gsize size;
        const char *bytes = g_bytes_get_data(examples->pdata[i], &size);
        g_assert_true(g_file_set_contents(path, bytes, (gssize)size, NULL));
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const guint8 *data, gsize size)
{
    target_try((const char *)data, size);
    return 0;
}
