#include "cpu/kernels.h"
#include "formats.h"

float *decode_vector(const Routines *routines, float *out, const Vector *vector, int64_t first, int64_t count)
{
    if (!vector->length)
        return NULL;
    routines->decode(out, &(Weight){.data = vector->data, .encoding = vector->encoding}, 0, first, count);
    return out;
}

void pack_panel(const Routines *routines, float *panel, const Weight *weight, int64_t first_row, int rows,
                ColumnRange columns)
{
    enum { RUN = 512 };
    _Alignas(64) float decoded[TRANSPOSE_ROWS][RUN], storage[RUN];
    int width = routines->panel_width;
    for (int r = 0; r < round_up(rows, 16); r += TRANSPOSE_ROWS) {
        int present = (int)min64(TRANSPOSE_ROWS, rows - r);
        for (int k = 0; k < columns.count; k += RUN) {
            int count = (int)min64(RUN, columns.count - k);
            const float *scale = decode_vector(routines, storage, &weight->input_scale, columns.first + k, count);
            for (int i = 0; i < present; i++) {
                routines->decode(decoded[i], weight, first_row + r + i, columns.first + k, count);
                hadamard_rotate(decoded[i], count, weight->rotation);
                if (scale)
                    routines->multiply_add(decoded[i], decoded[i], 1, scale, NULL, count);
            }
            routines->transpose(panel + r + (columns.order ? 0 : k * width), width,
                                columns.order ? columns.order + k : NULL, decoded[0], RUN, present, count);
        }
    }
}
