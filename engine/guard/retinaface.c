#include "guard/retinaface.h"

#include "guard/batch_norm.h"
#include "guard/saved.h"
#include "runtime/layers.h"

enum { STAGES = 4, MOST_BLOCKS = 6, LEVELS = RETINAFACE_LEVELS, ANCHORS = RETINAFACE_CELL_ANCHORS };

static const int stage_blocks[STAGES] = {3, 4, 6, 3};

/* A convolution and its batch norm. */
typedef struct {
    Weight weight;
    BatchNorm norm;
    int taps;
} Layer;

typedef struct {
    Layer narrow, mix, widen;
} Bottleneck;

typedef struct {
    Layer shortcut; /* of the first block */
    Bottleneck blocks[MOST_BLOCKS];
} Stage;

typedef struct {
    Layer lateral, merge;          /* the feature pyramid; the last level has no merge */
    Layer near, middle[2], far[2]; /* context, from 3, 5 and 7 cells across */
    Weight logits, offsets;
} Level;

struct RetinaFace {
    Checkpoint *checkpoint;
    WeightGroup group;
    NormTable table;
    Layer stem;
    Stage stages[STAGES];
    Level levels[LEVELS];
};

/* Binding */

typedef struct {
    Binder binder;
    NormTable *table;
    char prefix[32]; /* of the names that follow */
} Names;

/* With 0 `outputs`, it takes as many as the file has. Returns their count. */
static int64_t bind_layer(Names *names, Layer *layer, const char *conv, const char *norm, int64_t outputs,
                          int64_t inputs, int taps)
{
    g_autofree char *conv_name = g_strconcat(names->prefix, conv, NULL);
    g_autofree char *norm_name = g_strconcat(names->prefix, norm, NULL);
    outputs = outputs ? outputs : layer_outputs(&names->binder, conv_name);
    bind_filter(&names->binder, &layer->weight, conv_name, ".weight", SHAPE(outputs, inputs, taps, taps));
    layer->norm = bind_batch_norm(&names->binder, names->table, norm_name, outputs);
    layer->taps = taps;
    return outputs;
}

/* A Sequential of the two. */
static int64_t bind_pair(Names *names, Layer *layer, const char *name, int64_t outputs, int64_t inputs, int taps)
{
    g_autofree char *conv = g_strconcat(name, ".0", NULL), *norm = g_strconcat(name, ".1", NULL);
    return bind_layer(names, layer, conv, norm, outputs, inputs, taps);
}

static int64_t bind_stage(Names *names, Stage *stage, int index, int64_t inputs)
{
    for (int b = 0; b < stage_blocks[index]; b++) {
        Bottleneck *block = &stage->blocks[b];
        g_snprintf(names->prefix, sizeof names->prefix, "body.layer%d.%d.", index + 1, b);
        int64_t outputs = b ? inputs : bind_pair(names, &stage->shortcut, "downsample", 0, inputs, 1);
        int64_t inner = bind_layer(names, &block->narrow, "conv1", "bn1", 0, inputs, 1);
        bind_layer(names, &block->mix, "conv2", "bn2", inner, inner, 3);
        inputs = bind_layer(names, &block->widen, "conv3", "bn3", outputs, inner, 1);
    }
    return inputs;
}

static void bind_level(Names *names, Level *level, int index, int64_t inputs, int64_t width)
{
    static const char *const laterals[LEVELS] = {"output1", "output2", "output3"};
    static const char *const merges[LEVELS] = {"merge1", "merge2"};
    g_strlcpy(names->prefix, "fpn.", sizeof names->prefix);
    bind_pair(names, &level->lateral, laterals[index], width, inputs, 1);
    if (merges[index])
        bind_pair(names, &level->merge, merges[index], width, width, 3);

    g_snprintf(names->prefix, sizeof names->prefix, "ssh%d.", index + 1);
    bind_pair(names, &level->near, "conv3X3", width / 2, width, 3);
    bind_pair(names, &level->middle[0], "conv5X5_1", width / 4, width, 3);
    bind_pair(names, &level->middle[1], "conv5X5_2", width / 4, width / 4, 3);
    bind_pair(names, &level->far[0], "conv7X7_2", width / 4, width / 4, 3);
    bind_pair(names, &level->far[1], "conv7x7_3", width / 4, width / 4, 3);

    g_autofree char *logits = g_strdup_printf("ClassHead.%d.conv1x1", index);
    g_autofree char *offsets = g_strdup_printf("BboxHead.%d.conv1x1", index);
    bind_conv(&names->binder, &level->logits, logits, SHAPE((int64_t)2 * ANCHORS, width, 1, 1));
    bind_conv(&names->binder, &level->offsets, offsets, SHAPE((int64_t)4 * ANCHORS, width, 1, 1));
}

static gboolean bind(RetinaFace *network, GError **error)
{
    Names names = {binder_start(network->checkpoint), &network->table, "body."};
    names.binder.group = &network->group;
    saved_find_scope(&names.binder, "body.conv1.weight");
    binder_skip(&names.binder, "LandmarkHead.");
    int64_t channels = bind_layer(&names, &network->stem, "conv1", "bn1", 0, 3, 7);
    int64_t width = round_up(layer_outputs(&names.binder, "fpn.output1.0"), 4);
    for (int s = 0; s < STAGES; s++) {
        channels = bind_stage(&names, &network->stages[s], s, channels);
        if (s > 0)
            bind_level(&names, &network->levels[s - 1], s - 1, channels, width);
    }
    return binder_finish(&names.binder, error);
}

RetinaFace *retinaface_open(FileCache *files, const char *path, GError **error)
{
    g_autoptr(RetinaFace) network = g_new0(RetinaFace, 1);
    return (network->checkpoint = checkpoint_open(files, path, error)) && bind(network, error)
               ? g_steal_pointer(&network)
               : NULL;
}

void retinaface_free(RetinaFace *network)
{
    norm_table_clear(&network->table);
    weight_group_clear(&network->group);
    g_clear_pointer(&network->checkpoint, checkpoint_free);
    g_free(network);
}

/* Running. A map is [1, height, width, channels]. */

static Tensor new_map(Exec *exec, Tensor like, int stride, int64_t channels)
{
    return exec_tensor(exec, TYPE_F32,
                       SHAPE(1, divide_up(like.shape[1], stride), divide_up(like.shape[2], stride), channels));
}

static Tensor rectify(Exec *exec, Tensor map)
{
    Tensor rows = as_rows(map);
    RUN(exec, activate, .in = rows, .out = rows, .activation = ACTIVATION_RELU);
    return map;
}

static Tensor convolve(Exec *exec, const Layer *layer, Tensor in, int stride, Tensor residual, Tensor out)
{
    Weight weight = layer->weight;
    weight.bias = (Vector){(const void *)batch_norm_shift(&layer->norm).address, ENCODING_F32, weight.rows};
    RUN(exec, conv, .in = in, .out = out, .residual = residual, .weight = &weight,
        .taps = {1, layer->taps, layer->taps}, .stride = {1, stride, stride},
        .padding = {layer->taps / 2, layer->taps / 2}, .gain = batch_norm_gain(&layer->norm));
    return out;
}

static Tensor rectified(Exec *exec, const Layer *layer, Tensor in, int stride)
{
    return rectify(exec, convolve(exec, layer, in, stride, (Tensor){0}, new_map(exec, in, stride, layer->weight.rows)));
}

/* BGR, less the means of the training set. */
static void upload_picture(Exec *exec, const Nvfp4Picture *picture, Tensor map)
{
    static const int means[3] = {104, 117, 123};
    float *out = exec_write(exec, map);
    if (!out)
        return;
    for (int y = 0; y < picture->height; y++) {
        const guint8 *pixel = picture->pixels + y * picture->stride;
        for (int x = 0; x < picture->width; x++, pixel += 3)
            for (int c = 0; c < 3; c++)
                *out++ = (float)(pixel[2 - c] - means[c]);
    }
    exec_write_done(exec, map);
}

static Tensor run_stem(Exec *exec, const RetinaFace *network, const Nvfp4Picture *picture)
{
    Tensor size = tensor_dense(0, TYPE_F32, SHAPE(1, picture->height, picture->width, 3));
    Tensor out = new_map(exec, size, 4, network->stem.weight.rows);
    guint64 mark = exec_mark(exec);
    Tensor in = new_map(exec, size, 1, 3);
    upload_picture(exec, picture, in);
    Tensor features = rectified(exec, &network->stem, in, 2);
    RUN(exec, max_pool, features, out, .window = 3, .stride = 2, .padding = 1);
    exec_release(exec, mark);
    return out;
}

static Tensor run_stage(Exec *exec, const Stage *stage, int index, Tensor in)
{
    int stride = index ? 2 : 1;
    Tensor out = new_map(exec, in, stride, stage->shortcut.weight.rows);
    convolve(exec, &stage->shortcut, in, stride, (Tensor){0}, out);
    for (const Bottleneck *block = stage->blocks; block < stage->blocks + stage_blocks[index]; block++) {
        guint64 mark = exec_mark(exec);
        Tensor inner = rectified(exec, &block->mix, rectified(exec, &block->narrow, in, 1), stride);
        in = rectify(exec, convolve(exec, &block->widen, inner, 1, out, out));
        stride = 1;
        exec_release(exec, mark);
    }
    return out;
}

static Tensor add_context(Exec *exec, const Level *level, Tensor in)
{
    int64_t quarter = in.shape[3] / 4;
    Tensor out = new_map(exec, in, 1, in.shape[3]), none = {0};
    Tensor middle = rectified(exec, &level->middle[0], in, 1), far = rectified(exec, &level->far[0], middle, 1);
    convolve(exec, &level->near, in, 1, none, tensor_slice(out, 3, 0, 2 * quarter));
    convolve(exec, &level->middle[1], middle, 1, none, tensor_slice(out, 3, 2 * quarter, quarter));
    convolve(exec, &level->far[1], far, 1, none, tensor_slice(out, 3, 3 * quarter, quarter));
    return rectify(exec, out);
}

static int64_t count_anchors(Tensor map)
{
    return map.shape[1] * map.shape[2] * ANCHORS;
}

static void run_head(Exec *exec, const Weight *head, Tensor in, Tensor all, int64_t first)
{
    Tensor own = tensor_slice(all, 0, first, count_anchors(in));
    RUN(exec, conv, .in = in, .out = tensor_reshape(own, SHAPE(1, in.shape[1], in.shape[2], head->rows)),
        .weight = head, .taps = {1, 1, 1}, .stride = {1, 1, 1});
}

Detections retinaface_detect(Exec *exec, RetinaFace *network, const Nvfp4Picture *picture)
{
    Tensor size = tensor_dense(0, TYPE_F32, SHAPE(1, picture->height, picture->width, 3)), pyramid[LEVELS];
    int64_t anchors = 0;
    for (int l = 0; l < LEVELS; l++) {
        pyramid[l] = new_map(exec, size, RETINAFACE_FIRST_STEP << l, network->levels[l].lateral.weight.rows);
        anchors += count_anchors(pyramid[l]);
    }
    Detections found = {exec_tensor(exec, TYPE_F32, SHAPE(anchors, 2)), exec_tensor(exec, TYPE_F32, SHAPE(anchors, 4))};
    norm_table_upload(exec, &network->table);
    exec_use_weights(exec, &network->group);

    guint64 mark = exec_mark(exec);
    Tensor x = run_stage(exec, &network->stages[0], 0, run_stem(exec, network, picture));
    for (int l = 0; l < LEVELS; l++) {
        x = run_stage(exec, &network->stages[l + 1], l + 1, x);
        rectify(exec, convolve(exec, &network->levels[l].lateral, x, 1, (Tensor){0}, pyramid[l]));
    }
    exec_release(exec, mark);

    for (int l = LEVELS - 1; l >= 0; l--) {
        const Level *level = &network->levels[l];
        if (l < LEVELS - 1) {
            RUN(exec, resize, pyramid[l + 1], pyramid[l], pyramid[l], RESIZE_NEAREST);
            pyramid[l] = rectified(exec, &level->merge, pyramid[l], 1);
        }
        Tensor features = add_context(exec, level, pyramid[l]);
        anchors -= count_anchors(features);
        run_head(exec, &level->logits, features, found.logits, anchors);
        run_head(exec, &level->offsets, features, found.offsets, anchors);
    }
    exec_release(exec, mark);
    exec_leave_weights(exec, &network->group, WEIGHTS_NEEDED_AGAIN);
    exec_require_finite(exec, found.logits, "The face detector");
    exec_require_finite(exec, found.offsets, "The face detector");
    return found;
}
