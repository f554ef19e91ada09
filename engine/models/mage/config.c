#include "models/mage/config.h"

#include "layouts/layer.h"
#include "models/mage/xpo3_header.h"
#include "runtime/error.h"
#include "runtime/layers.h"

enum { MAX_WIDTH = 1 << 16 };

static const char *find_prefix(const Checkpoint *checkpoint)
{
    static const char *const prefixes[] = {"", "diffusion_model.", "model.diffusion_model."};
    for (gsize i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (checkpoint_find(checkpoint, "%stransformer_blocks.0.img_mod.1.bias", prefixes[i]) ||
            checkpoint_find(checkpoint, "%stransformer_blocks.0.txt_mod.1.bias", prefixes[i]))
            return prefixes[i];
    return NULL;
}

/* Vectors are never packed, so they give the sizes in any format. */
static gboolean measure(const Checkpoint *checkpoint, const char *prefix, const char *name, int *size, GError **error)
{
    const StoredTensor *tensor = checkpoint_find(checkpoint, "%s%s", prefix, name);
    if (!tensor)
        return fail(error, NVFP4_ERROR_BAD_MODEL, "Tensor %s%s is missing from %s. Download the model again.", prefix,
                    name, checkpoint->path);
    if (tensor->rank != 1 || tensor->shape[0] < 1 || tensor->shape[0] > MAX_WIDTH)
        return refuse_tensor(error, tensor, "should be a vector of up to %d values. Download the model again",
                             MAX_WIDTH);
    *size = (int)tensor->shape[0];
    return TRUE;
}

static void expect(Config *stated, const char *key, int value)
{
    config_require(stated, key, config_int(stated, key, value, 0, G_MAXINT) == value, "%d for these weights", value);
}

static void read_stated(MageConfig *config, Config *stated)
{
    expect(stated, "in_channels", config->channels);
    expect(stated, "out_channels", config->channels);
    expect(stated, "context_in_dim", config->text_width);
    expect(stated, "hidden_size", config->width);
    expect(stated, "num_heads", config->heads);
    expect(stated, "patch_size", 1);
    config->depth = config_int(stated, "depth", config->depth, 1, MAX_MODULES);
    config->max_text_tokens = config_int(stated, "txt_max_length", config->max_text_tokens, 1, MAX_WIDTH);
    double axes[MAGE_AXES];
    int count = config_numbers(stated, "axes_dim", axes, MAGE_AXES, 0, MAX_WIDTH), sum = 0, odd = 0;
    for (int i = 0; i < count; i++) {
        sum += config->axes[i] = (int)axes[i];
        odd |= config->axes[i] % 2;
    }
    config_require(stated, "axes_dim", !count || (count == MAGE_AXES && !odd && sum == config->head_width),
                   "three even numbers that add up to %d", config->head_width);
}

static gboolean read_sizes(MageConfig *config, const Checkpoint *checkpoint, GError **error)
{
    const char *prefix = config->prefix;
    if (!measure(checkpoint, prefix, "img_in.bias", &config->width, error) ||
        !measure(checkpoint, prefix, "proj_out.bias", &config->channels, error) ||
        !measure(checkpoint, prefix, "txt_norm.weight", &config->text_width, error) ||
        !measure(checkpoint, prefix, "transformer_blocks.0.attn.norm_q.weight", &config->head_width, error))
        return FALSE;
    if (config->head_width % 8 || config->width % config->head_width)
        return refuse_tensor(error, checkpoint_find(checkpoint, "%stransformer_blocks.0.attn.norm_q.weight", prefix),
                             "should have a length that is a multiple of 8 and divides %d. Download the model again",
                             config->width);
    config->heads = config->width / config->head_width;
    config->mlp_width = 4 * config->width;
    config->depth = count_modules(checkpoint, prefix, "transformer_blocks");
    config->axes[1] = config->axes[2] = config->head_width * 7 / 32 * 2; /* 16, 56 and 56 of 128 */
    config->axes[0] = config->head_width - 2 * config->axes[1];
    return TRUE;
}

gboolean mage_config_read(MageConfig *config, const Checkpoint *checkpoint, Config *stated, GError **error)
{
    const char *prefix = find_prefix(checkpoint);
    *config = (MageConfig){.prefix = prefix ? prefix : "", .max_text_tokens = 2048};
    gboolean xpo3 = xpo3_claims(checkpoint);
    Config embedded = xpo3 ? xpo3_open_config(checkpoint, &config->purpose) : (Config){0};
    if (embedded.error)
        return config_close(&embedded, error);
    if (!read_sizes(config, checkpoint, error)) {
        config_close(&embedded, NULL);
        return FALSE;
    }
    read_stated(config, xpo3 ? &embedded : stated);
    return config_close(&embedded, error) && (!xpo3 || xpo3_check_tensors(checkpoint, config, error));
}
