/* Fallbacks are the defaults of the classes in `transformers`. */
#include "text/siglip.h"

#include <math.h>

#include "runtime/error.h"
#include "runtime/fit.h"
#include "text/patches.h"

enum { MAX_PATCH = 64, MAX_SIDE = 4096, MAX_PATCHES = 1 << 14, PIL_BILINEAR = 2, PIL_BICUBIC = 3 };

/* One learned query attends to the patches. */
typedef struct {
    Vector probe;
    Weight qkv, out, up, down;
    Affine norm;
    WeightGroup group;
} Pool;

struct Siglip {
    Checkpoint *checkpoint;
    VitShape shape;
    PatchShape patch;
    int layer_count, patches;
    int side; /* of the square that pictures are stretched to; 0: they keep their proportions */
    Fit fit;
    gboolean has_pool;

    PatchEmbedding embedding;
    VitLayer *layers;
    Affine norm;
    WeightGroup norm_group;
    Pool pool;
};

static gboolean read_config(Siglip *siglip, const char *folder, GError **error)
{
    Config file = config_open(folder, "config.json"), section = config_section(&file, "vision_config");
    Config *config = section.object ? &section : &file;
    const char *type = config_string(&file, "model_type", "");
    gboolean flexible = g_str_has_prefix(type, "siglip2");
    config_require(&file, "model_type", g_str_has_prefix(type, "siglip"), "siglip or siglip2");
    siglip->shape =
        (VitShape){768, 12, 3072, (float)config_number(config, "layer_norm_eps", 1e-6, 0, 1), ACTIVATION_GELU_TANH};
    vit_shape_read(&siglip->shape, config, "num_attention_heads");
    siglip->layer_count = config_int(config, "num_hidden_layers", 12, 1, 1024);
    siglip->has_pool = config_flag(config, "vision_use_head", TRUE);

    PatchShape *patch = &siglip->patch;
    *patch = (PatchShape){config_int(config, "patch_size", 16, 1, MAX_PATCH), .frames = 1, .channels_last = flexible,
                          .block = 1};
    siglip->side = flexible ? 0 : config_int(config, "image_size", 224, patch->size, MAX_SIDE);
    patch->grid =
        flexible ? (int)sqrt(config_int(config, "num_patches", 256, 1, MAX_PATCHES)) : siglip->side / patch->size;
    return config_close(&file, error);
}

static void read_channels(Config *config, const char *key, float out[3])
{
    double values[3] = {0.5, 0.5, 0.5};
    int count = config_numbers(config, key, values, 3, 1e-3, 1);
    config_require(config, key, count == 0 || count == 3, "a list of three numbers");
    for (int channel = 0; channel < 3; channel++)
        out[channel] = (float)values[channel];
}

static gboolean read_processor(Siglip *siglip, const char *folder, GError **error)
{
    Config config = config_open_optional(folder, "preprocessor_config.json"), size = config_section(&config, "size");
    int side = siglip->side, grid = siglip->patch.grid;
    int filter = config_int(&config, "resample", side ? PIL_BICUBIC : PIL_BILINEAR, PIL_BILINEAR, PIL_BICUBIC);
    siglip->fit = filter == PIL_BICUBIC ? FIT_TORCH_BICUBIC : FIT_TORCH_BILINEAR;
    siglip->patches = side ? grid * grid : config_int(&config, "max_num_patches", 256, 1, MAX_PATCHES);
    if (side) {
        config_int(&size, "width", side, side, side);
        config_int(&size, "height", side, side, side);
    }
    read_channels(&config, "image_mean", siglip->patch.mean);
    read_channels(&config, "image_std", siglip->patch.deviation);
    config_expect_flag(&config, "do_rescale", TRUE, TRUE);
    config_expect_flag(&config, "do_normalize", TRUE, TRUE);
    return config_close(&config, error);
}

static void bind_pool(Binder *binder, Pool *pool, const VitShape *shape)
{
    int64_t width = shape->width;
    binder->group = &pool->group;
    bind_vector(binder, &pool->probe, "head.probe", width);
    bind_filter(binder, &pool->qkv, "head.attention.in_proj", "_weight", SHAPE(3 * width, width));
    bind_vector(binder, &pool->qkv.bias, "head.attention.in_proj_bias", 3 * width);
    bind_linear(binder, &pool->out, "head.attention.out_proj", width, width, TRUE);
    bind_affine(binder, &pool->norm, "head.layernorm", width);
    bind_linear(binder, &pool->up, "head.mlp.fc1", shape->mlp_width, width, TRUE);
    bind_linear(binder, &pool->down, "head.mlp.fc2", width, shape->mlp_width, TRUE);
}

static gboolean bind_weights(Siglip *siglip, GError **error)
{
    Binder binder = binder_start(siglip->checkpoint);
    const char *prefix = binder_find(&binder, "post_layernorm", ".weight") ? "" : "vision_model.";
    binder_skip(&binder, "text_model.");
    binder_skip(&binder, "logit_");
    siglip->layers = g_new0(VitLayer, siglip->layer_count);
    for (int i = 0; i < siglip->layer_count; i++) {
        binder_scope(&binder, "%sencoder.layers.%d.", prefix, i);
        vit_bind(&binder, &siglip->layers[i], &siglip->shape, &vit_names_siglip);
    }
    binder_scope(&binder, "%s", prefix);
    patches_bind(&binder, &siglip->embedding, &siglip->patch, siglip->shape.width, "embeddings.patch_embedding",
                 "embeddings.position_embedding");
    binder.group = &siglip->norm_group;
    bind_affine(&binder, &siglip->norm, "post_layernorm", siglip->shape.width);
    if (siglip->has_pool)
        bind_pool(&binder, &siglip->pool, &siglip->shape);
    else
        binder_skip(&binder, "head.");
    return binder_finish(&binder, error);
}

Siglip *siglip_open(FileCache *files, const char *folder, GError **error)
{
    g_autoptr(Siglip) siglip = g_new0(Siglip, 1);
    gboolean opened = read_config(siglip, folder, error) && read_processor(siglip, folder, error) &&
                      (siglip->checkpoint = checkpoint_open(files, folder, error)) && bind_weights(siglip, error);
    return opened ? g_steal_pointer(&siglip) : NULL;
}

void siglip_free(Siglip *siglip)
{
    for (int i = 0; siglip->layers && i < siglip->layer_count; i++)
        weight_group_clear(&siglip->layers[i].group);
    patches_clear(&siglip->embedding);
    weight_group_clear(&siglip->norm_group);
    weight_group_clear(&siglip->pool.group);
    g_clear_pointer(&siglip->checkpoint, checkpoint_free);
    g_free(siglip->layers);
    g_free(siglip);
}

int siglip_width(const Siglip *siglip)
{
    return siglip->shape.width;
}

int siglip_patches(const Siglip *siglip)
{
    return siglip->patches;
}

static double patches_along(int pixels, double scale, int patch)
{
    return MAX(ceil(pixels * scale / patch), 1);
}

/* The largest size in the picture's proportions that has no more patches than allowed, by the processor's own search.
 */
static PatchPicture flexible_size(const Siglip *siglip, const Nvfp4Picture *picture)
{
    int patch = siglip->patch.size;
    double low = 1e-6, high = 100;
    while (high - low >= 1e-5) {
        double scale = (low + high) / 2;
        if (patches_along(picture->width, scale, patch) * patches_along(picture->height, scale, patch) <=
            siglip->patches)
            low = scale;
        else
            high = scale;
    }
    return (PatchPicture){.width = patch * (int)patches_along(picture->width, low, patch),
                          .height = patch * (int)patches_along(picture->height, low, patch)};
}

/* Returns how many rows of x are not padding. */
static int64_t embed_picture(Exec *exec, Siglip *siglip, const Nvfp4Picture *picture, Tensor x, WeightsFuture future)
{
    PatchPicture resized = {.width = siglip->side, .height = siglip->side};
    g_autofree guint8 *pixels = NULL;
    int64_t patches = siglip->patches;
    if (exec_running(exec)) {
        if (!siglip->side)
            resized = flexible_size(siglip, picture);
        resized.frames[0] = pixels = exec_allocate(exec, 3 * (gsize)resized.width * resized.height);
        fit_picture(exec, picture, siglip->fit, pixels, resized.width, resized.height);
        patches = (int64_t)(resized.width / siglip->patch.size) * (resized.height / siglip->patch.size);
    }
    exec_use_weights(exec, &siglip->embedding.group);
    patches_embed(exec, &siglip->embedding, &resized, x);
    exec_leave_weights(exec, &siglip->embedding.group, future);
    return patches;
}

/* Returns [rows, 3 * heads, head width]: queries, keys and values. */
static Tensor project(Exec *exec, const Siglip *siglip, Tensor in)
{
    const VitShape *shape = &siglip->shape;
    Tensor qkv = exec_activations(exec, SHAPE(in.shape[0], siglip->pool.qkv.rows));
    RUN(exec, linear, in, {{&siglip->pool.qkv, .out = qkv}}, QUANTIZE_NONE);
    return tensor_split(qkv, 3 * (int64_t)shape->heads);
}

static void pool_features(Exec *exec, Siglip *siglip, Tensor features, Tensor out, WeightsFuture future)
{
    Pool *pool = &siglip->pool;
    int64_t heads = siglip->shape.heads;
    if (!siglip->has_pool) {
        if (exec_ok(exec))
            fail(&exec->error, NVFP4_ERROR_BAD_MODEL, "The SigLIP model in %s has no pooling head. Use a complete one.",
                 siglip->checkpoint->path);
        return;
    }
    exec_use_weights(exec, &pool->group);
    Tensor row = exec_activations(exec, out.rank, out.shape);
    RUN(exec, vector, pool->probe, row);
    Tensor probe = project(exec, siglip, row), patches = project(exec, siglip, features);
    RUN(exec, attention, tensor_slice(probe, 1, 0, heads), tensor_split(row, heads),
        .segments = {{tensor_slice(patches, 1, heads, heads), tensor_slice(patches, 1, 2 * heads, heads)}});
    RUN(exec, linear, row, {{&pool->out, .out = out}}, exec->quantize);

    Tensor hidden = exec_activations(exec, SHAPE(1, siglip->shape.mlp_width));
    RUN(exec, linear, layer_normalized(exec, &pool->norm, siglip->shape.epsilon, out), {{&pool->up, .out = hidden}},
        exec->quantize);
    RUN(exec, activate, .in = hidden, .out = hidden, siglip->shape.activation);
    RUN(exec, linear, hidden, {{&pool->down, out, .residual = out}}, exec->quantize);
    exec_leave_weights(exec, &pool->group, future);
}

void siglip_encode(Exec *exec, Siglip *siglip, const Nvfp4Picture *picture, Tensor features, Tensor embedding,
                   WeightsFuture future)
{
    guint64 mark = exec_mark(exec);
    Tensor x = exec_activations(exec, SHAPE(siglip->patches, siglip->shape.width));
    int64_t seen = embed_picture(exec, siglip, picture, x, future);
    for (VitLayer *layer = siglip->layers; layer < siglip->layers + siglip->layer_count && exec_ok(exec); layer++)
        vit_update(exec, &siglip->shape, layer, x, seen, future);
    exec_use_weights(exec, &siglip->norm_group);
    x = layer_normalized(exec, &siglip->norm, siglip->shape.epsilon, x);
    exec_leave_weights(exec, &siglip->norm_group, future);
    if (features.rank)
        exec_copy(exec, features, x);
    if (embedding.rank)
        pool_features(exec, siglip, tensor_slice(x, 0, 0, seen), embedding, future);
    exec_require_finite(exec, embedding.rank ? embedding : features, "SigLIP");
    exec_release(exec, mark);
}
