#include "text/embedding.h"

void embed_tokens(Exec *exec, const Table *table, const GArray *ids, Tensor out)
{
    guint64 mark = exec_mark(exec);
    Tensor rows = exec_tensor(exec, TYPE_F32, out.rank, out.shape);
    float *values = exec_write(exec, rows);
    if (values) {
        for (guint i = 0; i < ids->len && exec_ok(exec); i++)
            table_read_row(table, g_array_index(ids, gint32, i), values + i * out.shape[1], &exec->error);
        exec_write_done(exec, rows);
    }
    exec_copy(exec, out, rows);
    exec_release(exec, mark);
}
