/* One step of a denoiser, which starts from a black picture and is conditioned on the latents. */
#include "codecs/mage/condition.h"
#include "codecs/mage/pixels.h"

struct MageDecoder {
    Conditioner conditioner;
    Weight embed;
    MixingStack trunk;
    PixelHead head;
    WeightGroup group;
};

MageDecoder *mage_decoder_new(const Checkpoint *checkpoint, int channels, GError **error)
{
    /* Parts of the autoencoder that it was trained beside, and a layer without a bias that only sees zeros. */
    static const char *const unused[] = {"y_embedder.encoder.", "y_embedder.bottleneck.", "s_embedder.proj1.weight"};
    MageDecoder *decoder = g_new0(MageDecoder, 1);
    Binder binder = mage_binder_start(checkpoint, MAGE_DECODER, &decoder->group);
    for (gsize i = 0; i < G_N_ELEMENTS(unused); i++)
        binder_skip(&binder, unused[i]);
    int64_t width = mage_measure(&binder, "s_embedder.proj2.bias");
    bind_pointwise(&binder, &decoder->embed, "s_embedder.proj2", width,
                   mage_measure(&binder, "s_embedder.proj1.weight") + width);
    stack_bind(&binder, &decoder->trunk, "blocks", width, TRUE);
    conditioner_bind(&binder, &decoder->conditioner, channels, width);
    pixel_head_bind(&binder, &decoder->head, width);
    if (!binder_finish(&binder, error))
        g_clear_pointer(&decoder, mage_decoder_free);
    return decoder;
}

void mage_decoder_free(MageDecoder *decoder)
{
    pixel_head_clear(&decoder->head);
    stack_clear(&decoder->trunk);
    weight_group_clear(&decoder->group);
    g_free(decoder);
}

static void embed(Exec *exec, const MageDecoder *decoder, Tensor condition, Tensor trunk)
{
    guint64 mark = exec_mark(exec);
    int64_t width = trunk.shape[2], zeros = decoder->embed.columns - width;
    Tensor both = as_rows(map_new(exec, trunk, zeros + width));
    RUN(exec, combine, .out = tensor_slice(both, 1, 0, zeros));
    exec_copy(exec, tensor_slice(both, 1, zeros, width), as_rows(condition));
    RUN(exec, linear, both, .projections = {{&decoder->embed, .out = as_rows(trunk)}});
    exec_release(exec, mark);
}

Tensor mage_decode(Exec *exec, MageDecoder *decoder, Tensor latents, WeightsFuture future)
{
    Tensor picture =
        exec_tensor(exec, TYPE_F32, SHAPE(latents.shape[0] * MAGE_PATCH, latents.shape[1] * MAGE_PATCH, 3));
    guint64 mark = exec_mark(exec);
    Tensor condition = map_new(exec, latents, decoder->embed.rows), trunk = map_new(exec, latents, decoder->embed.rows);
    exec_use_weights(exec, &decoder->group);
    conditioner_run(exec, &decoder->conditioner, latents, condition);
    embed(exec, decoder, condition, trunk);
    stack_update(exec, &decoder->trunk, trunk);
    pixel_head_run(exec, &decoder->head, condition, trunk, picture);
    exec_leave_weights(exec, &decoder->group, future);
    exec_release(exec, mark);
    return picture;
}
