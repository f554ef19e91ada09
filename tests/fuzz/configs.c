#include "configs.h"

#define COSMOS3 FIXTURES "/cosmos3"
#define MODEL COSMOS3 "/distilled"

static const char *const configs[] = {"model_index.json", "modular_model_index.json",        "transformer/config.json",
                                      "vae/config.json",  "scheduler/scheduler_config.json", "nvfp4.json"};
static const char *const others[] = {"text_tokenizer", "transformer/diffusion_pytorch_model.safetensors",
                                     "vae/diffusion_pytorch_model.safetensors"};

static void put(const char *name, Part contents)
{
    g_autofree char *original = g_build_filename(MODEL, name, NULL);
    harness_put(name, contents, g_file_test(original, G_FILE_TEST_EXISTS) ? original : NULL);
}

Nvfp4Model *configs_open_model(Nvfp4Context *context, const char *input, gsize size)
{
    Part rest = {input, size};
    for (gsize i = 0; i < G_N_ELEMENTS(configs); i++)
        put(configs[i], next_part(&rest));
    for (gsize i = 0; i < G_N_ELEMENTS(others); i++)
        put(others[i], (Part){0});
    return nvfp4_model_new(context, harness_folder());
}

static GString *example_for(gsize config)
{
    GString *example = g_string_new(NULL);
    for (gsize i = 0; i < config; i++)
        g_string_append(example, SEPARATOR);
    return example;
}

void target_add_examples(GPtrArray *examples)
{
    gsize last = G_N_ELEMENTS(configs) - 1;
    for (gsize i = 0; i < last; i++) {
        GString *example = example_for(i);
        append_file(example, MODEL, configs[i]);
        g_string_replace(example, "  ", "", 0);
        g_ptr_array_add(examples, g_string_free_to_bytes(example));
    }
    GString *defaults =
        g_string_append(example_for(last), "{\"version\":1,\"known_words\":[\"fox\"],\"defaults\":{"
                                           "\"width\":64,\"fps\":8,\"num_frames\":5,\"guidance\":1.0}}");
    g_ptr_array_add(examples, g_string_free_to_bytes(defaults));

    /* A model that is not distilled has another scheduler. */
    GString *undistilled = g_string_append(example_for(1), "{}" SEPARATOR SEPARATOR SEPARATOR);
    append_file(undistilled, COSMOS3 "/nano", "scheduler/scheduler_config.json");
    g_ptr_array_add(examples, g_string_free_to_bytes(undistilled));
}
