#include "layouts/binder.h"

#include "formats.h"
#include "layouts/modelopt.h"
#include "runtime/error.h"

void weight_group_clear(WeightGroup *group)
{
    g_clear_pointer(&group->bindings, g_array_unref);
}

Binder binder_start(const Checkpoint *checkpoint)
{
    return (Binder){checkpoint, .claimed = g_hash_table_new(NULL, NULL), .scope = g_strdup("")};
}

void binder_scope(Binder *binder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_free(binder->scope);
    binder->scope = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

void binder_skip(Binder *binder, const char *prefix)
{
    g_autofree char *start = g_strconcat(binder->scope, prefix, NULL);
    GHashTableIter iter;
    gpointer name, tensor;
    for (g_hash_table_iter_init(&iter, binder->checkpoint->tensors); g_hash_table_iter_next(&iter, &name, &tensor);)
        if (g_str_has_prefix(name, start))
            g_hash_table_add(binder->claimed, tensor);
}

gboolean binder_finish(Binder *binder, GError **error)
{
    const GPtrArray *files = binder->checkpoint->files;
    for (guint f = 0; f < files->len; f++) {
        GArray *tensors = ((TensorFile *)files->pdata[f])->tensors;
        for (guint i = 0; i < tensors->len; i++)
            if (!g_hash_table_contains(binder->claimed, &g_array_index(tensors, StoredTensor, i)))
                binder_refuse(binder, &g_array_index(tensors, StoredTensor, i),
                              "has no place in this model. Check that config.json belongs to these weights, and that "
                              "they are ModelOpt NVFP4, BF16, F16 or F32");
    }
    g_hash_table_unref(binder->claimed);
    g_free(binder->scope);
    if (binder->error)
        g_propagate_error(error, binder->error);
    return !binder->error;
}

void binder_refuse(Binder *binder, const StoredTensor *tensor, const char *format, ...)
{
    if (binder->error)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *problem = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    fail(&binder->error, NVFP4_ERROR_BAD_MODEL, "Tensor %.200s in %s %s.", tensor->name, tensor->file->path, problem);
}

StoredTensor *binder_find(Binder *binder, const char *name, const char *suffix)
{
    g_autofree char *full = g_strconcat(binder->scope, name, suffix, NULL);
    return g_hash_table_lookup(binder->checkpoint->tensors, full);
}

/* Returns FALSE for any but the plain floating-point types. */
static gboolean find_encoding(const StoredTensor *tensor, Encoding *encoding)
{
    static const char *const names[] = {[ENCODING_F32] = "F32", [ENCODING_BF16] = "BF16", [ENCODING_F16] = "F16"};
    for (*encoding = 0; *encoding < G_N_ELEMENTS(names); ++*encoding)
        if (g_str_equal(tensor->dtype, names[*encoding]))
            return TRUE;
    return FALSE;
}

static char *shape_text(int rank, const int64_t *shape, gboolean with_ones)
{
    GString *text = g_string_new(NULL);
    for (int axis = 0; axis < rank; axis++)
        if (with_ones || shape[axis] != 1)
            g_string_append_printf(text, "%s%" G_GINT64_FORMAT, text->len ? ", " : "", shape[axis]);
    return g_string_free(text, FALSE);
}

StoredTensor *binder_claim(Binder *binder, const char *name, const char *suffix, const char *dtype, int rank,
                           const int64_t *shape)
{
    if (binder->error)
        return NULL;
    StoredTensor *tensor = binder_find(binder, name, suffix);
    if (!tensor) {
        fail(&binder->error, NVFP4_ERROR_BAD_MODEL,
             "Tensor %s%s%s is missing from %s. Check that every shard is there, and that config.json belongs to "
             "these weights.",
             binder->scope, name, suffix, binder->checkpoint->folder);
        return NULL;
    }
    g_hash_table_add(binder->claimed, tensor);
    Encoding encoding;
    if (dtype ? !g_str_equal(tensor->dtype, dtype) : !find_encoding(tensor, &encoding))
        binder_refuse(binder, tensor, "is %s, but should be %s. Use ModelOpt NVFP4, BF16, F16 or F32 weights",
                      tensor->dtype, dtype ? dtype : "BF16, F16 or F32");
    g_autofree char *found = shape_text(tensor->rank, tensor->shape, rank > 1);
    g_autofree char *expected = shape_text(rank, shape, rank > 1);
    if (!g_str_equal(found, expected))
        binder_refuse(binder, tensor,
                      "has the shape [%s], but should have [%s]. Check that config.json belongs to these weights",
                      found, expected);
    return binder->error ? NULL : tensor;
}

void binder_attach(Binder *binder, StoredTensor *tensor, const void **pointer)
{
    WeightGroup *group = binder->group;
    if (!tensor || !group)
        return;
    if (!group->bindings)
        group->bindings = g_array_new(FALSE, FALSE, sizeof(Binding));
    g_array_append_vals(group->bindings, &(Binding){tensor, pointer}, 1);
    group->size += tensor->size;
}

static StoredTensor *claim_plain(Binder *binder, const char *name, const char *suffix, Encoding *encoding, int rank,
                                 const int64_t *shape)
{
    StoredTensor *tensor = binder_claim(binder, name, suffix, NULL, rank, shape);
    return tensor && find_encoding(tensor, encoding) ? tensor : NULL;
}

void binder_vector(Binder *binder, Vector *vector, const char *name, const char *suffix, int64_t length)
{
    vector->length = length;
    binder_attach(binder, claim_plain(binder, name, suffix, &vector->encoding, SHAPE(length)), &vector->data);
}

float binder_scalar(Binder *binder, const char *name, const char *suffix)
{
    Encoding encoding;
    guint32 bytes;
    const StoredTensor *tensor = claim_plain(binder, name, suffix, &encoding, SHAPE(1));
    if (!tensor || !stored_read(tensor, 0, &bytes, tensor->size, &binder->error))
        return 0;
    float value = plain_value(&bytes, encoding, 0);
    if (!isfinite(value) || value < 0)
        binder_refuse(binder, tensor, "is negative or not finite. Download the file again");
    return value;
}

void bind_vector(Binder *binder, Vector *vector, const char *name, int64_t length)
{
    binder_vector(binder, vector, name, "", length);
}

void bind_linear(Binder *binder, Weight *weight, const char *name, int64_t rows, int64_t columns, gboolean bias)
{
    *weight = (Weight){.rows = rows, .columns = columns};
    if (!modelopt_bind(binder, weight, name))
        binder_attach(binder, claim_plain(binder, name, ".weight", &weight->encoding, SHAPE(rows, columns)),
                      &weight->data);
    if (bias)
        binder_vector(binder, &weight->bias, name, ".bias", rows);
}

void bind_filter(Binder *binder, Weight *weight, const char *name, const char *suffix, int rank, const int64_t *shape)
{
    *weight = (Weight){.rows = shape[0], .columns = 1};
    for (int axis = 1; axis < rank; axis++)
        weight->columns *= shape[axis];
    binder_attach(binder, claim_plain(binder, name, suffix, &weight->encoding, rank, shape), &weight->data);
}

void bind_conv(Binder *binder, Weight *weight, const char *name, int rank, const int64_t *shape)
{
    bind_filter(binder, weight, name, ".weight", rank, shape);
    binder_vector(binder, &weight->bias, name, ".bias", weight->rows);
}

void bind_table(Binder *binder, Table *table, const char *name, int64_t rows, int64_t columns)
{
    table->tensor = claim_plain(binder, name, ".weight", &table->encoding, SHAPE(rows, columns));
}
