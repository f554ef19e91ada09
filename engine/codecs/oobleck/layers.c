#include "codecs/oobleck/layers.h"

void snake_bind(Binder *binder, Snake *snake, const char *name, int width)
{
    binder_vector(binder, &snake->alpha, name, ".alpha", width);
    binder_vector(binder, &snake->beta, name, ".beta", width);
}

static void bind_normalized(Binder *binder, SoundConv *conv, const char *name, int rows, int columns, int taps)
{
    conv->taps = taps;
    bind_filter(binder, &conv->weight, name, ".weight_v", SHAPE(rows, columns, taps));
    binder_vector(binder, &conv->lengths, name, ".weight_g", rows);
}

void sound_conv_bind(Binder *binder, SoundConv *conv, const char *name, int outputs, int inputs, int taps,
                     gboolean bias)
{
    bind_normalized(binder, conv, name, outputs, inputs, taps);
    if (bias)
        binder_vector(binder, &conv->weight.bias, name, ".bias", outputs);
}

void sound_upsampler_bind(Binder *binder, SoundConv *conv, const char *name, int outputs, int inputs, int stride)
{
    bind_normalized(binder, conv, name, inputs, outputs, 2 * stride);
    binder_vector(binder, &conv->weight.bias, name, ".bias", outputs);
}

Tensor signal_new(Exec *exec, int64_t samples, int64_t channels)
{
    return exec_tensor(exec, TYPE_F32, SHAPE(samples, channels));
}

void snake_apply(Exec *exec, const Snake *snake, Tensor in, Tensor out)
{
    RUN(exec, snake, in, out, snake->alpha, snake->beta);
}

static Tensor find_gain(Exec *exec, const SoundConv *conv)
{
    Tensor gain = exec_tensor(exec, TYPE_F32, SHAPE(1, conv->weight.rows));
    RUN(exec, weight_gain, &conv->weight, conv->lengths, gain);
    return gain;
}

/* One frame, in lines of `width` samples. Down its columns, a convolution has a dilation of `width`. */
static Tensor as_picture(Tensor signal, int width)
{
    if (!signal.rank)
        return signal;
    int64_t step = signal.stride[0];
    return (Tensor){signal.address,
                    signal.type,
                    4,
                    {1, signal.shape[0] / width, width, signal.shape[1]},
                    {0, width * step, step, 1}};
}

void sound_conv(Exec *exec, const SoundConv *conv, int dilation, Tensor in, Tensor out, Tensor residual)
{
    guint64 mark = exec_mark(exec);
    Tensor gain = find_gain(exec, conv);
    RUN(exec, conv, as_picture(in, dilation), .out = as_picture(out, dilation),
        .residual = as_picture(residual, dilation), .weight = &conv->weight, .taps = {1, conv->taps, 1},
        .stride = {1, 1, 1}, .padding = {conv->taps / 2}, .gain = gain);
    exec_release(exec, mark);
}

void sound_upsample(Exec *exec, const SoundConv *conv, Tensor in, Tensor out)
{
    guint64 mark = exec_mark(exec);
    Tensor gain = find_gain(exec, conv);
    RUN(exec, norm, in, in, .scale.table = gain); /* the rows of this weight are its inputs */

    /* Tap k of input t lands on output t * stride + k - cropped, so each output has two neighbouring inputs. */
    int stride = conv->taps / 2, cropped = (stride + 1) / 2;
    for (int phase = 0; phase < stride; phase++) {
        int later_input = (phase + cropped) / stride, its_tap = (phase + cropped) % stride;
        RUN(exec, conv, as_picture(in, 1), .out = as_picture(tensor_every(out, 0, phase, stride, in.shape[0]), 1),
            .weight = &conv->weight, .taps = {1, 2, 1}, .stride = {1, 1, 1}, .padding = {1 - later_input},
            .transposed = {its_tap + stride, -stride});
    }
    exec_release(exec, mark);
}
