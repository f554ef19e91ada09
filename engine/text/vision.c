#include "text/vision.h"

enum { MERGED = VISION_MERGE * VISION_MERGE };

/* The last merger normalizes each patch, and those of the taps each square. */
static void bind_merger(Binder *binder, Merger *merger, const VisionConfig *config, int64_t norm_width)
{
    int64_t width = (int64_t)MERGED * config->layer.width;
    binder->group = &merger->group;
    bind_affine(binder, &merger->norm, "norm", norm_width);
    bind_linear(binder, &merger->up, "linear_fc1", width, width, TRUE);
    bind_linear(binder, &merger->down, "linear_fc2", config->out_width, width, TRUE);
}

void vision_bind(Binder *binder, VisionTower *tower, const VisionConfig *config, const char *prefix)
{
    const PatchShape shape = {
        .size = config->patch,
        .frames = VISION_FRAMES,
        .mean = {0.5f, 0.5f, 0.5f},
        .deviation = {0.5f, 0.5f, 0.5f},
        .block = VISION_MERGE,
        .grid = config->grid,
        .corners_aligned = TRUE,
    };
    *tower = (VisionTower){*config, .layers = g_new0(VitLayer, config->layers)};
    binder_scope(binder, "%s", prefix);
    patches_bind(binder, &tower->patches, &shape, config->layer.width, "patch_embed.proj", "pos_embed");
    for (int i = 0; i < config->layers; i++) {
        binder_scope(binder, "%sblocks.%d.", prefix, i);
        vit_bind(binder, &tower->layers[i], &config->layer, &vit_names_qwen);
    }
    for (int i = 0; i < config->tap_count; i++) {
        binder_scope(binder, "%sdeepstack_merger_list.%d.", prefix, i);
        bind_merger(binder, &tower->tap_mergers[i], config, (int64_t)MERGED * config->layer.width);
    }
    binder_scope(binder, "%smerger.", prefix);
    bind_merger(binder, &tower->merger, config, config->layer.width);
}

void vision_clear(VisionTower *tower)
{
    patches_clear(&tower->patches);
    for (int i = 0; i < tower->config.layers; i++)
        weight_group_clear(&tower->layers[i].group);
    for (int i = 0; i < tower->config.tap_count; i++)
        weight_group_clear(&tower->tap_mergers[i].group);
    weight_group_clear(&tower->merger.group);
    g_free(tower->layers);
}

/* One picture on its way through the tower. */
typedef struct {
    const PatchShape *shape;
    PatchPicture picture;
    Tensor x; /* [patches, width] */
    Rope rope;
} View;

static void locate_patch(const void *data, int64_t index, float position[AXIS_COUNT])
{
    const View *view = data;
    int row, column;
    patch_locate(view->shape, &view->picture, index, &row, &column);
    position[AXIS_ROW] = (float)row;
    position[AXIS_COLUMN] = (float)column;
}

static void embed_views(Exec *exec, VisionTower *tower, const GArray *pictures, Tensor x, View *views)
{
    const VitShape *layer = &tower->config.layer;
    const RopeShape rope = {layer->width / layer->heads / 2, 10000, .even_axes = 2};
    int64_t first = 0;
    for (guint i = 0; i < pictures->len; i++) {
        const PromptPicture *picture = &g_array_index(pictures, PromptPicture, i);
        int64_t patches = (int64_t)MERGED * picture->tokens;
        views[i] = (View){&tower->patches.shape,
                          {{picture->frames[0], picture->frames[1]}, picture->width, picture->height},
                          .x = tensor_slice(x, 0, first, patches)};
        views[i].rope = rope_new(exec, &rope, patches, locate_patch, &views[i]);
        patches_embed(exec, &tower->patches, &views[i].picture, views[i].x);
        first += patches;
    }
}

static void merge(Exec *exec, Merger *merger, float epsilon, Tensor x, Tensor out, WeightsFuture future)
{
    guint64 mark = exec_mark(exec);
    int64_t norm_width = merger->norm.weight.length;
    exec_use_weights(exec, &merger->group);
    Tensor in = layer_normalized(exec, &merger->norm, epsilon,
                                 tensor_reshape(x, SHAPE(tensor_count(x) / norm_width, norm_width)));
    Tensor hidden = exec_activations(exec, SHAPE(out.shape[0], merger->up.rows));
    RUN(exec, linear, tensor_reshape(in, hidden.rank, hidden.shape), {{&merger->up, .out = hidden}}, exec->quantize);
    RUN(exec, activate, .in = hidden, .out = hidden, ACTIVATION_GELU);
    RUN(exec, linear, hidden, {{&merger->down, .out = out}}, exec->quantize);
    exec_leave_weights(exec, &merger->group, future);
    exec_release(exec, mark);
}

Tensor vision_encode(Exec *exec, VisionTower *tower, const GArray *pictures, WeightsFuture future)
{
    const VisionConfig *config = &tower->config;
    int64_t tokens = 0;
    for (guint i = 0; i < pictures->len; i++)
        tokens += g_array_index(pictures, PromptPicture, i).tokens;
    Tensor out = exec_activations(exec, SHAPE(1 + config->tap_count, tokens, config->out_width));
    guint64 mark = exec_mark(exec);
    Tensor x = exec_activations(exec, SHAPE(MERGED * tokens, config->layer.width));
    g_autofree View *views = g_new0(View, pictures->len);
    exec_use_weights(exec, &tower->patches.group);
    embed_views(exec, tower, pictures, x, views);
    exec_leave_weights(exec, &tower->patches.group, future);

    for (int index = 0, tap = 0; index < config->layers && exec_ok(exec); index++) {
        VitLayer *layer = &tower->layers[index];
        exec_use_weights(exec, &layer->group);
        for (const View *view = views; view < views + pictures->len; view++)
            vit_apply(exec, &config->layer, layer, view->x, view->x.shape[0], view->rope);
        exec_leave_weights(exec, &layer->group, future);
        if (tap < config->tap_count && config->taps[tap] == index) {
            merge(exec, &tower->tap_mergers[tap], config->layer.epsilon, x, tensor_at(out, 1 + tap), future);
            tap++;
        }
    }
    merge(exec, &tower->merger, config->layer.epsilon, x, tensor_at(out, 0), future);
    exec_release(exec, mark);
    return out;
}
