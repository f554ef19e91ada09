#include "models/cosmos25/stem.h"

#include "runtime/layers.h"

void cosmos25_stem_bind(Binder *binder, Cosmos25Stem *stem, const Cosmos25Config *config, const char *patch_name)
{
    const Cosmos25Names *names = config->names;
    int64_t width = config->width, channels = config->latent_channels + 2 + config->view_channels;
    stem->config = config;
    binder->group = &stem->patch_group;
    bind_linear(binder, &stem->patch_in, patch_name, width, channels * COSMOS25_PATCH * COSMOS25_PATCH, FALSE);
    binder->group = &stem->time_group;
    bind_linear(binder, &stem->time_in, names->time_in, width, width, FALSE);
    bind_linear(binder, &stem->time_out, names->time_out, 3 * width, width, FALSE);
    bind_vector(binder, &stem->time_norm, names->time_norm, width);
    binder->group = &stem->text_group;
    bind_linear(binder, &stem->text_in, "crossattn_proj.0", config->text_width, config->text_inputs, TRUE);
    binder->group = &stem->image_group;
    if (config->image_inputs)
        bind_linear(binder, &stem->image_in, "img_context_proj.0", width, config->image_inputs, TRUE);
}

void cosmos25_stem_clear(Cosmos25Stem *stem)
{
    weight_group_clear(&stem->patch_group);
    weight_group_clear(&stem->time_group);
    weight_group_clear(&stem->text_group);
    weight_group_clear(&stem->image_group);
}

static void project(Exec *exec, const Weight *weight, WeightGroup *group, Tensor in, Tensor out)
{
    exec_use_weights(exec, group);
    for (int64_t i = 0; i < out.shape[0]; i++) {
        RUN(exec, linear, tensor_at(in, i), .projections = {{weight, .out = tensor_at(out, i)}});
        RUN(exec, activate, .in = tensor_at(out, i), .out = tensor_at(out, i), ACTIVATION_GELU);
    }
    exec_leave_weights(exec, group, WEIGHTS_FINISHED);
}

void cosmos25_stem_embed_texts(Exec *exec, Cosmos25Stem *stem, Tensor features, Tensor texts)
{
    project(exec, &stem->text_in, &stem->text_group, features, texts);
}

void cosmos25_stem_embed_images(Exec *exec, Cosmos25Stem *stem, Tensor features, Tensor images)
{
    guint64 mark = exec_mark(exec);
    if (!features.rank) {
        features = exec_activations(exec, SHAPE(images.shape[0], images.shape[1], stem->image_in.columns));
        RUN(exec, combine, .out = features);
    }
    project(exec, &stem->image_in, &stem->image_group, features, images);
    exec_release(exec, mark);
}

static void write_waves(Exec *exec, const Cosmos25Pass *pass, Cosmos25Times times)
{
    float *out = exec_write(exec, pass->time);
    if (!out)
        return;
    int64_t width = pass->time.shape[1];
    for (int64_t row = 0; row < pass->time.shape[0]; row++, out += width) {
        int64_t frame = row % pass->frames;
        if (frame == 0 || frame == pass->clean_frames) /* where the time changes */
            write_time_waves(out, width, frame < pass->clean_frames ? times.clean : times.noisy);
        else
            memcpy(out, out - width, width * sizeof *out);
    }
    exec_write_done(exec, pass->time);
}

void cosmos25_stem_embed_time(Exec *exec, Cosmos25Stem *stem, const Cosmos25Pass *pass, Cosmos25Times times)
{
    Tensor time = pass->time;
    write_waves(exec, pass, times);
    exec_use_weights(exec, &stem->time_group);
    run_small_mlp(exec, &stem->time_in, ACTIVATION_SILU, &stem->time_out, time, pass->offset);
    if (pass->action_time.rank) {
        RUN(exec, combine, time, {{1, time}, {1, pass->action_time}});
        RUN(exec, combine, pass->offset, {{1, pass->offset}, {1, pass->action_offset}});
    }
    RUN(exec, norm, time, time, stem->time_norm, 1e-6f, .activation = ACTIVATION_SILU);
    exec_leave_weights(exec, &stem->time_group, WEIGHTS_NEEDED_AGAIN);
}

void cosmos25_stem_embed_latents(Exec *exec, Cosmos25Stem *stem, const Cosmos25Pass *pass, Tensor latents, Tensor x)
{
    exec_use_weights(exec, &stem->patch_group);
    cosmos25_embed_patches(exec, pass, &stem->patch_in, latents, x);
    exec_leave_weights(exec, &stem->patch_group, WEIGHTS_NEEDED_AGAIN);
}
