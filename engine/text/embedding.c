#include "text/embedding.h"

#include "formats.h"

void embed_tokens(Exec *exec, const Table *table, const GArray *ids, Tensor out)
{
    guint64 mark = exec_mark(exec);
    Tensor rows = exec_tensor(exec, TYPE_F32, out.rank, out.shape);
    float *values = exec_write(exec, rows);
    if (values) {
        int64_t width = out.shape[1];
        gsize row_size = table->tensor->size / table->tensor->shape[0];
        g_autofree void *row = g_malloc(row_size);
        for (guint i = 0; i < ids->len && exec_ok(exec); i++)
            if (stored_read(table->tensor, g_array_index(ids, gint32, i) * row_size, row, row_size, &exec->error))
                for (int64_t c = 0; c < width; c++)
                    *values++ = plain_value(row, table->encoding, c);
        exec_write_done(exec, rows);
    }
    exec_copy(exec, out, rows);
    exec_release(exec, mark);
}
