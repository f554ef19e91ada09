#include "text/vit.h"

enum { MAX_WIDTH = 1 << 16 };

const VitNames vit_names_siglip = {
    .attention_norm = "layer_norm1",
    .query = "self_attn.q_proj",
    .key = "self_attn.k_proj",
    .value = "self_attn.v_proj",
    .out = "self_attn.out_proj",
    .mlp_norm = "layer_norm2",
    .up = "mlp.fc1",
    .down = "mlp.fc2",
};

const VitNames vit_names_qwen = {
    .attention_norm = "norm1",
    .qkv = "attn.qkv",
    .out = "attn.proj",
    .mlp_norm = "norm2",
    .up = "mlp.linear_fc1",
    .down = "mlp.linear_fc2",
};

const VitNames vit_names_dinov2 = {
    .attention_norm = "norm1",
    .qkv = "attn.qkv",
    .out = "attn.proj",
    .attention_scale = "ls1.gamma",
    .mlp_norm = "norm2",
    .up = "mlp.fc1",
    .down = "mlp.fc2",
    .mlp_scale = "ls2.gamma",
};

const VitNames vit_names_dinov2_transformers = {
    .attention_norm = "norm1",
    .query = "attention.attention.query",
    .key = "attention.attention.key",
    .value = "attention.attention.value",
    .out = "attention.output.dense",
    .attention_scale = "layer_scale1.lambda1",
    .mlp_norm = "norm2",
    .up = "mlp.fc1",
    .down = "mlp.fc2",
    .mlp_scale = "layer_scale2.lambda1",
};

void vit_shape_read(VitShape *shape, Config *config, const char *heads_key)
{
    shape->width = config_int(config, "hidden_size", shape->width, 1, MAX_WIDTH);
    shape->mlp_width = config_int(config, "intermediate_size", shape->mlp_width, 1, MAX_WIDTH);
    shape->heads = config_int(config, heads_key, shape->heads, 1, 1024);
    config_require(config, heads_key, shape->width % shape->heads == 0 && shape->width / shape->heads <= 1024,
                   "a divisor of \"hidden_size\" (%d) that leaves a head at most 1024 wide", shape->width);
    const char *activation = config_string(config, "hidden_act", NULL);
    if (!activation)
        return;
    shape->activation = g_str_equal(activation, "gelu") ? ACTIVATION_GELU : ACTIVATION_GELU_TANH;
    config_require(config, "hidden_act",
                   shape->activation == ACTIVATION_GELU || g_str_equal(activation, "gelu_pytorch_tanh"),
                   "\"gelu\" or \"gelu_pytorch_tanh\"");
}

void vit_bind(Binder *binder, VitLayer *layer, const VitShape *shape, const VitNames *names)
{
    int64_t width = shape->width;
    binder->group = &layer->group;
    bind_affine(binder, &layer->attention_norm, names->attention_norm, width);
    if (names->qkv) {
        bind_linear(binder, &layer->qkv, names->qkv, 3 * width, width, TRUE);
    } else {
        bind_linear(binder, &layer->query, names->query, width, width, TRUE);
        bind_linear(binder, &layer->key, names->key, width, width, TRUE);
        bind_linear(binder, &layer->value, names->value, width, width, TRUE);
    }
    bind_linear(binder, &layer->out, names->out, width, width, TRUE);
    bind_affine(binder, &layer->mlp_norm, names->mlp_norm, width);
    bind_linear(binder, &layer->up, names->up, shape->mlp_width, width, TRUE);
    bind_linear(binder, &layer->down, names->down, width, shape->mlp_width, TRUE);
    if (names->attention_scale) {
        bind_vector(binder, &layer->attention_scale, names->attention_scale, width);
        bind_vector(binder, &layer->mlp_scale, names->mlp_scale, width);
    }
}

static void add_attention(Exec *exec, const VitShape *shape, const VitLayer *layer, Tensor x, int64_t seen, Rope rope)
{
    guint64 mark = exec_mark(exec);
    int64_t width = shape->width;
    Tensor in = layer_normalized(exec, &layer->attention_norm, shape->epsilon, x); /* then attention's output */
    Tensor qkv = exec_activations(exec, SHAPE(x.shape[0], 3 * width));
    Tensor query = tensor_slice(qkv, 1, 0, width), key = tensor_slice(qkv, 1, width, width);
    Tensor value = tensor_slice(qkv, 1, 2 * width, width);
    if (layer->qkv.rows)
        RUN(exec, linear, in, {{&layer->qkv, .out = qkv}}, exec->quantize);
    else
        RUN(exec, linear, in, {{&layer->query, .out = query}, {&layer->key, .out = key}, {&layer->value, .out = value}},
            exec->quantize);
    if (rope.cos.rank) {
        Tensor both = tensor_split(tensor_slice(qkv, 1, 0, 2 * width), 2 * (int64_t)shape->heads);
        RUN(exec, rope, both, both, .cos = rope.cos, .sin = rope.sin, .pairing = PAIRING_HALVES);
    }
    RUN(exec, attention, tensor_split(query, shape->heads), tensor_split(in, shape->heads),
        .segments = {{tensor_split(tensor_slice(key, 0, 0, seen), shape->heads),
                      tensor_split(tensor_slice(value, 0, 0, seen), shape->heads)}});
    add_scaled_branch(exec, &layer->out, layer->attention_scale, in, x);
    exec_release(exec, mark);
}

static void add_mlp(Exec *exec, const VitShape *shape, const VitLayer *layer, Tensor x)
{
    guint64 mark = exec_mark(exec);
    Tensor hidden = exec_activations(exec, SHAPE(x.shape[0], shape->mlp_width));
    RUN(exec, linear, layer_normalized(exec, &layer->mlp_norm, shape->epsilon, x), {{&layer->up, .out = hidden}},
        exec->quantize);
    RUN(exec, activate, .in = hidden, .out = hidden, shape->activation);
    add_scaled_branch(exec, &layer->down, layer->mlp_scale, hidden, x);
    exec_release(exec, mark);
}

void vit_apply(Exec *exec, const VitShape *shape, const VitLayer *layer, Tensor x, int64_t seen, Rope rope)
{
    add_attention(exec, shape, layer, x, seen, rope);
    for (int64_t first = 0; first < x.shape[0] && exec_ok(exec); first += exec->device->chunk_rows)
        add_mlp(exec, shape, layer, chunk_of(exec, x, first));
}

void vit_update(Exec *exec, const VitShape *shape, VitLayer *layer, Tensor x, int64_t seen, WeightsFuture future)
{
    exec_use_weights(exec, &layer->group);
    vit_apply(exec, shape, layer, x, seen, (Rope){0});
    exec_leave_weights(exec, &layer->group, future);
}
