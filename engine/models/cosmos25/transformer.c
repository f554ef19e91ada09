#include "models/cosmos25/transformer.h"

#include "runtime/layers.h"

Binder cosmos25_binder_start(const Cosmos25Config *config, const Checkpoint *checkpoint, const LayoutOverrides *layout)
{
    Binder binder = binder_start(checkpoint);
    binder.layouts.overrides = *layout;
    binder_scope(&binder, "%s", config->prefix);
    binder_skip(&binder, "accum_");
    binder_skip(&binder, "pos_embedder");
    /* The reader of torch files drops these, but a copy in safetensors may have them. */
    GHashTableIter iter;
    gpointer name, tensor;
    for (g_hash_table_iter_init(&iter, checkpoint->tensors); g_hash_table_iter_next(&iter, &name, &tensor);)
        if (g_str_has_suffix(name, "._extra_state"))
            g_hash_table_add(binder.claimed, tensor);
    return binder;
}

static void bind_action_mlp(Binder *binder, Cosmos25Mlp *mlp, const Cosmos25Config *config, const char *name,
                            int64_t outputs)
{
    binder_scope(binder, "%s%s.", config->prefix, name);
    bind_linear(binder, &mlp->in, "fc1", config->action_width, config->action_inputs, TRUE);
    bind_linear(binder, &mlp->out, "fc2", outputs, config->action_width, TRUE);
}

Cosmos25Transformer *cosmos25_transformer_bind(Binder *binder, const Cosmos25Config *config)
{
    const Cosmos25Names *names = config->names;
    Cosmos25Transformer *t = g_malloc0(sizeof *t + config->blocks * sizeof(Cosmos25Block));
    t->config = config;
    cosmos25_stem_bind(binder, &t->stem, config, names->patch_in);
    binder->group = &t->final_group;
    cosmos25_modulation_bind(binder, &t->final_modulation, config, names->final_modulation, 2);
    bind_linear(binder, &t->patch_out, names->patch_out,
                (int64_t)COSMOS25_PATCH * COSMOS25_PATCH * config->latent_channels, config->width, FALSE);
    if (config->parts & HAS_ACTIONS) {
        binder->group = &t->action_group;
        bind_action_mlp(binder, &t->action_time, config, "action_embedder_B_D", config->width);
        bind_action_mlp(binder, &t->action_offset, config, "action_embedder_B_3D", 3 * (int64_t)config->width);
    }
    for (int i = 0; i < config->blocks; i++) {
        binder_scope(binder, "%s%s.%d.", config->prefix, names->blocks, i);
        cosmos25_block_bind(binder, &t->blocks[i], config);
    }
    binder_scope(binder, "%s", config->prefix);
    return t;
}

void cosmos25_transformer_free(Cosmos25Transformer *t)
{
    for (int i = 0; i < t->config->blocks; i++)
        cosmos25_block_clear(&t->blocks[i]);
    weight_group_clear(&t->final_group);
    weight_group_clear(&t->action_group);
    cosmos25_stem_clear(&t->stem);
    g_free(t);
}

void cosmos25_transformer_begin(Exec *exec, Cosmos25Transformer *t, int prompts, int images)
{
    for (int i = 0; i < t->config->blocks; i++)
        cosmos25_block_begin(exec, &t->blocks[i], prompts, images);
}

void cosmos25_transformer_remember(Exec *exec, Cosmos25Transformer *t, const Cosmos25Contexts *contexts)
{
    for (int i = 0; i < t->config->blocks && exec_ok(exec); i++)
        cosmos25_block_remember(exec, &t->blocks[i], contexts);
}

/* Clean frames get zeros. */
static Tensor run_action_mlp(Exec *exec, const Cosmos25Mlp *mlp, const Cosmos25Pass *pass, Tensor actions)
{
    Tensor out = exec_tensor(exec, TYPE_F32, SHAPE(pass->frames, mlp->out.rows));
    RUN(exec, combine, .out = out);
    run_small_mlp(exec, &mlp->in, ACTIVATION_GELU_TANH, &mlp->out, actions,
                  tensor_slice(out, 0, pass->clean_frames, actions.shape[0]));
    return out;
}

void cosmos25_embed_actions(Exec *exec, Cosmos25Transformer *t, Cosmos25Pass *pass, Tensor actions)
{
    exec_use_weights(exec, &t->action_group);
    pass->action_time = run_action_mlp(exec, &t->action_time, pass, actions);
    pass->action_offset = run_action_mlp(exec, &t->action_offset, pass, actions);
    exec_leave_weights(exec, &t->action_group, WEIGHTS_FINISHED);
}

static void read_velocities(Exec *exec, Cosmos25Transformer *t, const Cosmos25Step *step, const Tensor *x)
{
    exec_use_weights(exec, &t->final_group);
    Tensor table = cosmos25_modulation_run(exec, &t->final_modulation, step->pass);
    Tensor patches = exec_activations(exec, SHAPE(cosmos25_pass_tokens(step->pass), t->patch_out.rows));
    guint64 mark = exec_mark(exec);
    for (int b = 0; b < step->branch_count; b++) {
        RUN(exec, linear, cosmos25_modulated(exec, step->pass, table, x[b], 0),
            .projections = {{&t->patch_out, .out = patches}});
        exec_release(exec, mark);
        cosmos25_unpack_patches(exec, step->pass, patches, step->velocities[b]);
    }
    exec_leave_weights(exec, &t->final_group, WEIGHTS_NEEDED_AGAIN);
}

void cosmos25_predict(Exec *exec, Cosmos25Transformer *t, const Cosmos25Step *step, Cosmos25BlockHook hook, void *data)
{
    const Cosmos25Pass *pass = step->pass;
    guint64 mark = exec_mark(exec);
    Tensor x[COSMOS25_MAX_BRANCHES] = {0};
    for (int b = 0; b < step->branch_count; b++)
        x[b] = exec_activations(exec, SHAPE(cosmos25_pass_tokens(pass), t->config->width));
    cosmos25_stem_embed_time(exec, &t->stem, pass, step->times);
    cosmos25_stem_embed_latents(exec, &t->stem, pass, step->latents, x[0]);
    for (int b = 1; b < step->branch_count; b++)
        exec_copy(exec, x[b], x[0]);
    Blocks blocks = blocks_begin(exec, step->steps, t->config->blocks, x, step->branch_count);
    if (hook)
        hook(exec, step, &blocks, x, data);
    while (blocks_next(exec, &blocks)) {
        Cosmos25Block *block = &t->blocks[blocks.index];
        exec_use_weights(exec, &block->group);
        cosmos25_block_run(exec, block, pass, step->branches, x, &blocks);
        exec_leave_weights(exec, &block->group, WEIGHTS_NEEDED_AGAIN);
        if (hook)
            hook(exec, step, &blocks, x, data);
    }
    read_velocities(exec, t, step, x);
    exec_release(exec, mark);
}
