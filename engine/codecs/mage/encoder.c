/* Patches go through a wide stack without time, and then through a narrow one. */

#include "codecs/mage/layers.h"
#include "codecs/statistics.h"

enum { PATCH_VALUES = 3 * MAGE_PATCH * MAGE_PATCH };

struct MageEncoder {
    Weight embed, narrow, latent_in, fuse, out;
    MixingStack head, trunk;
    Affine norm_out;
    WeightGroup group;
};

MageEncoder *mage_encoder_new(const Checkpoint *checkpoint, int channels, GError **error)
{
    MageEncoder *encoder = g_new0(MageEncoder, 1);
    Binder binder = mage_binder_start(checkpoint, MAGE_ENCODER, &encoder->group);
    int64_t head_width = mage_measure(&binder, "patch_cond_embed.bias"),
            width = mage_measure(&binder, "proj_down.bias");
    bind_conv(&binder, &encoder->embed, "patch_cond_embed", SHAPE(head_width, 3, MAGE_PATCH, MAGE_PATCH));
    stack_bind(&binder, &encoder->head, "head_blocks", head_width, FALSE);
    bind_pointwise(&binder, &encoder->narrow, "proj_down", width, head_width);
    bind_pointwise(&binder, &encoder->latent_in, "z_proj", width, channels);
    bind_pointwise(&binder, &encoder->fuse, "fuse_proj", width, 2 * width);
    stack_bind(&binder, &encoder->trunk, "blocks", width, TRUE);
    bind_affine(&binder, &encoder->norm_out, "norm_out", width);
    bind_pointwise(&binder, &encoder->out, "proj_out", 2 * (int64_t)channels, width);
    if (!binder_finish(&binder, error))
        g_clear_pointer(&encoder, mage_encoder_free);
    return encoder;
}

void mage_encoder_free(MageEncoder *encoder)
{
    stack_clear(&encoder->trunk);
    stack_clear(&encoder->head);
    weight_group_clear(&encoder->group);
    g_free(encoder);
}

/* Each patch is in the order of a convolution's weights. */
static void write_patches(float *out, const guint8 *rgb, int64_t height, int64_t width)
{
    for (int64_t patch = 0; patch < height * width; patch++)
        for (int colour = 0; colour < 3; colour++)
            for (int64_t y = patch / width * MAGE_PATCH, end = y + MAGE_PATCH; y < end; y++)
                for (int64_t x = 0; x < MAGE_PATCH; x++)
                    *out++ = (float)rgb[3 * ((y * width + patch % width) * MAGE_PATCH + x) + colour] / 127.5f - 1;
}

static void embed_picture(Exec *exec, const MageEncoder *encoder, const guint8 *rgb, Tensor map)
{
    guint64 mark = exec_mark(exec);
    Tensor patches = exec_tensor(exec, TYPE_F32, SHAPE(map.shape[0] * map.shape[1], PATCH_VALUES));
    float *values = exec_write(exec, patches);
    if (values) {
        write_patches(values, rgb, map.shape[0], map.shape[1]);
        exec_write_done(exec, patches);
    }
    Tensor in = exec_activations(exec, patches.rank, patches.shape);
    exec_copy(exec, in, patches);
    RUN(exec, linear, in, .projections = {{&encoder->embed, .out = as_rows(map)}});
    exec_release(exec, mark);
}

/* The network was trained to denoise latents, and is given zeros for them. */
static void fuse(Exec *exec, const MageEncoder *encoder, Tensor head, Tensor trunk)
{
    guint64 mark = exec_mark(exec);
    int64_t width = trunk.shape[2];
    Tensor both = as_rows(map_new(exec, trunk, 2 * width));
    Tensor zeros = as_rows(map_new(exec, trunk, encoder->latent_in.columns));
    RUN(exec, combine, .out = zeros);
    RUN(exec, linear, as_rows(head), .projections = {{&encoder->narrow, .out = tensor_slice(both, 1, 0, width)}});
    RUN(exec, linear, zeros, .projections = {{&encoder->latent_in, .out = tensor_slice(both, 1, width, width)}});
    RUN(exec, linear, both, .projections = {{&encoder->fuse, .out = as_rows(trunk)}});
    exec_release(exec, mark);
}

void mage_encode(Exec *exec, MageEncoder *encoder, const guint8 *rgb, MagePosterior out, WeightsFuture future)
{
    guint64 mark = exec_mark(exec);
    int64_t channels = out.mean.shape[2];
    Tensor head = map_new(exec, out.mean, encoder->embed.rows), trunk = map_new(exec, out.mean, encoder->fuse.rows);
    Tensor x = as_rows(trunk), moments = exec_tensor(exec, TYPE_F32, SHAPE(x.shape[0], 2 * channels));
    exec_use_weights(exec, &encoder->group);
    embed_picture(exec, encoder, rgb, head);
    stack_update(exec, &encoder->head, head);
    fuse(exec, encoder, head, trunk);
    stack_update(exec, &encoder->trunk, trunk);
    RUN(exec, norm, x, x, encoder->norm_out.weight, MAGE_EPSILON, .kind = NORM_LAYER, .bias = encoder->norm_out.bias);
    RUN(exec, linear, x, .projections = {{&encoder->out, .out = moments}});
    exec_leave_weights(exec, &encoder->group, future);
    exec_require_finite(exec, moments, "The VAE's encoder");
    exec_copy(exec, as_rows(out.mean), tensor_slice(moments, 1, 0, channels));
    exec_copy(exec, as_rows(out.deviation), tensor_slice(moments, 1, channels, channels));
    log_variances_to_deviations(exec, out.deviation, -20, 10);
    exec_release(exec, mark);
}
