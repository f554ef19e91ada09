/* The input is a whole file of weights, of any format. */
#include "harness.h"

gboolean target_try(const char *input, gsize size)
{
    harness_put("weights", (Part){input, size}, NULL);
    g_autofree char *path = g_build_filename(harness_folder(), "weights", NULL);
    g_autoptr(GError) error = NULL;
    FileCache cache;
    file_cache_init(&cache);
    TensorFile *file = file_cache_open(&cache, path, &error);
    if (check_outcome(file != NULL, error)) {
        check_tensors(file);
        file_cache_close(&cache, file);
    }
    file_cache_clear(&cache);
    return !error;
}

void target_add_examples(GPtrArray *examples)
{
    static const char *const names[] = {"plain.pt", "repacked.pt", "plain.safetensors", "deflated.pt"};
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        GString *example = g_string_new(NULL);
        append_file(example, FIXTURES "/torch", names[i]);
        g_ptr_array_add(examples, g_string_free_to_bytes(example));
    }
}
