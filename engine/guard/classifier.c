#include "guard/classifier.h"

#include <math.h>

#include "guard/batch_norm.h"
#include "guard/saved.h"
#include "runtime/layers.h"
#include "text/siglip.h"

enum { HIDDEN_LAYERS = 2 };

struct Classifier {
    Siglip *siglip;
    Checkpoint *checkpoint;
    WeightGroup group;
    NormTable table;
    Weight hidden[HIDDEN_LAYERS], last;
    BatchNorm norms[HIDDEN_LAYERS];
};

static gboolean bind(Classifier *classifier, GError **error)
{
    static const char *const names[HIDDEN_LAYERS][2] = {{"network.layers.0", "network.layers.1"},
                                                        {"network.layers.3", "network.layers.4"}};
    Binder binder = binder_start(classifier->checkpoint);
    binder.group = &classifier->group;
    saved_find_scope(&binder, "network.layers.0.weight");
    int64_t width = siglip_width(classifier->siglip);
    for (int i = 0; i < HIDDEN_LAYERS; i++) {
        int64_t outputs = layer_outputs(&binder, names[i][0]);
        bind_linear(&binder, &classifier->hidden[i], names[i][0], outputs, width, TRUE);
        classifier->norms[i] = bind_batch_norm(&binder, &classifier->table, names[i][1], outputs);
        width = outputs;
    }
    bind_linear(&binder, &classifier->last, "network.layers.6", CLASSIFIER_CLASSES, width, TRUE);
    return binder_finish(&binder, error);
}

Classifier *classifier_open(FileCache *files, const char *path, const char *siglip_folder, GError **error)
{
    g_autoptr(Classifier) classifier = g_new0(Classifier, 1);
    gboolean opened = (classifier->checkpoint = checkpoint_open(files, path, error)) &&
                      (classifier->siglip = siglip_open(files, siglip_folder, error)) && bind(classifier, error);
    return opened ? g_steal_pointer(&classifier) : NULL;
}

void classifier_free(Classifier *classifier)
{
    norm_table_clear(&classifier->table);
    weight_group_clear(&classifier->group);
    g_clear_pointer(&classifier->siglip, siglip_free);
    g_clear_pointer(&classifier->checkpoint, checkpoint_free);
    g_free(classifier);
}

/* [1, width] in F32, with a Euclidean length of 1. */
static Tensor embed(Exec *exec, Classifier *classifier, const Nvfp4Picture *picture)
{
    int width = siglip_width(classifier->siglip);
    Tensor pooled = exec_activations(exec, SHAPE(1, width)), unit = exec_tensor(exec, TYPE_F32, SHAPE(1, width));
    siglip_encode(exec, classifier->siglip, picture, (Tensor){0}, pooled, WEIGHTS_NEEDED_AGAIN);
    exec_copy(exec, unit, pooled);
    RUN(exec, norm, unit, unit, .kind = NORM_RMS);
    RUN(exec, combine, unit, {{1 / sqrtf((float)width), unit}});
    return unit;
}

static Tensor project(Exec *exec, Tensor in, const Weight *weight)
{
    Tensor out = exec_tensor(exec, TYPE_F32, SHAPE(1, weight->rows));
    RUN(exec, linear, .in = in, .projections = {{.weight = weight, .out = out}});
    return out;
}

void classifier_score(Exec *exec, Classifier *classifier, const Nvfp4Picture *picture, float logits[CLASSIFIER_CLASSES])
{
    guint64 mark = exec_mark(exec);
    Tensor x = embed(exec, classifier, picture);
    norm_table_upload(exec, &classifier->table);
    exec_use_weights(exec, &classifier->group);
    for (int i = 0; i < HIDDEN_LAYERS; i++) {
        x = project(exec, x, &classifier->hidden[i]);
        RUN(exec, norm, x, x, .scale = {.table = batch_norm_gain(&classifier->norms[i])},
            .shift = {.table = batch_norm_shift(&classifier->norms[i])}, .activation = ACTIVATION_RELU);
    }
    x = project(exec, x, &classifier->last);
    exec_leave_weights(exec, &classifier->group, WEIGHTS_NEEDED_AGAIN);
    exec_require_finite(exec, x, "The video classifier");
    const float *values = exec_read(exec, x);
    if (values) {
        memcpy(logits, values, CLASSIFIER_CLASSES * sizeof *logits);
        exec_read_done(exec, x);
    }
    exec_release(exec, mark);
}

const char *classifier_objection(const float logits[CLASSIFIER_CLASSES])
{
    /* Class 0 is safe. NVIDIA gives class 2 no name, and lets it pass. */
    static const char *const objections[CLASSIFIER_CLASSES] = {
        [1] = "sexual content", [3] = "drugs", [4] = "child abuse", [5] = "hate and harassment", [6] = "self-harm",
    };
    int best = 0;
    for (int i = 1; i < CLASSIFIER_CLASSES; i++)
        if (logits[i] > logits[best])
            best = i;
    return objections[best];
}
