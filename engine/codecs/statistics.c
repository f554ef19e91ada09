#include "codecs/statistics.h"

#include <math.h>

#include "formats.h"
#include "runtime/error.h"
#include "runtime/layers.h"

#define LEAST_DEVIATION 1e-6
#define LIMIT 1e6

gboolean statistics_are_stored(const Checkpoint *checkpoint)
{
    return g_hash_table_contains(checkpoint->tensors, "latents_mean");
}

static void read_tensor(Binder *binder, const char *name, double *values, int channels, double min)
{
    float stored[MAX_LATENT_CHANNELS];
    Encoding encoding;
    const StoredTensor *tensor = binder_claim(binder, name, "", NULL, SHAPE(channels));
    if (!tensor || !plain_encoding(tensor, &encoding) || !stored_read(tensor, 0, stored, tensor->size, &binder->error))
        return;
    for (int c = 0; c < channels; c++) {
        values[c] = plain_value(stored, encoding, c);
        if (!(values[c] >= min && values[c] <= LIMIT))
            refuse_tensor(&binder->error, tensor, "should have values from %g to %g. Download the file again", min,
                          LIMIT);
    }
}

static void read_list(Config *config, const char *key, double *values, int channels, double min)
{
    config_require(config, key, config_numbers(config, key, values, MAX_LATENT_CHANNELS, min, LIMIT) == channels,
                   "a list of %d numbers", channels);
}

void statistics_read(Statistics *statistics, int channels, Binder *binder, Config *config)
{
    const Checkpoint *checkpoint = binder->layouts.checkpoint;
    statistics->channels = channels;
    if (statistics_are_stored(checkpoint)) {
        read_tensor(binder, "latents_mean", statistics->mean, channels, -LIMIT);
        read_tensor(binder, "latents_std", statistics->deviation, channels, LEAST_DEVIATION);
    } else if (config->path) {
        read_list(config, "latents_mean", statistics->mean, channels, -LIMIT);
        read_list(config, "latents_std", statistics->deviation, channels, LEAST_DEVIATION);
    } else if (!binder->error) {
        fail(&binder->error, NVFP4_ERROR_BAD_MODEL,
             "%s has no latents_mean tensor, and no config.json to give one. Put its config.json beside it, or use "
             "ComfyUI's file.",
             checkpoint->path);
    }
}

static void transform(Exec *exec, const Statistics *statistics, gboolean normalizes, Tensor in, Tensor out)
{
    guint64 mark = exec_mark(exec);
    Tensor table = exec_tensor(exec, TYPE_F32, SHAPE(2, statistics->channels));
    float *scale = exec_write(exec, table);
    if (scale) {
        float *shift = scale + statistics->channels;
        for (int c = 0; c < statistics->channels; c++) {
            double mean = statistics->mean[c], deviation = statistics->deviation[c];
            scale[c] = (float)(normalizes ? 1 / deviation : deviation);
            shift[c] = (float)(normalizes ? -mean / deviation : mean);
        }
        exec_write_done(exec, table);
    }
    RUN(exec, norm, in, out, .scale.table = tensor_slice(table, 0, 0, 1), .shift.table = tensor_slice(table, 0, 1, 1));
    exec_release(exec, mark);
}

void statistics_normalize(Exec *exec, const Statistics *statistics, Tensor in, Tensor out)
{
    transform(exec, statistics, TRUE, in, out);
}

void statistics_restore(Exec *exec, const Statistics *statistics, Tensor in, Tensor out)
{
    transform(exec, statistics, FALSE, in, out);
}

/* On the host, since no operation takes exponentials. A device lends one tensor at a time. */
void log_variances_to_deviations(Exec *exec, Tensor dense, float least, float most)
{
    enum { PIECE = 1 << 16 };
    g_autofree float *deviations = exec_allocate(exec, PIECE * sizeof(float));
    Tensor all = tensor_reshape(dense, SHAPE(tensor_count(dense)));
    for (int64_t first = 0; first < all.shape[0]; first += PIECE) {
        Tensor piece = tensor_slice(all, 0, first, MIN(PIECE, all.shape[0] - first));
        const float *in = exec_read(exec, piece);
        if (!in)
            return;
        for (int64_t i = 0; i < piece.shape[0]; i++)
            deviations[i] = expf(CLAMP(in[i], least, most) / 2);
        exec_read_done(exec, piece);
        exec_upload(exec, piece, deviations);
    }
}
