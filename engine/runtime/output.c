#include "runtime/output.h"

#include "runtime/error.h"

static const struct {
    PixelFormat pixels;
    int planes;
    struct {
        int half_bytes_per_pixel, rows_per_row;
    } plane[3];
} layouts[] = {
    [NVFP4_FORMAT_I420] = {PIXELS_I420, 3, {{2, 1}, {1, 2}, {1, 2}}},
    [NVFP4_FORMAT_NV12] = {PIXELS_NV12, 2, {{2, 1}, {2, 2}}},
    [NVFP4_FORMAT_RGB] = {PIXELS_RGB, 1, {{6, 1}}},
    [NVFP4_FORMAT_RGBX] = {PIXELS_RGBX, 1, {{8, 1}}},
    [NVFP4_FORMAT_BGRX] = {PIXELS_BGRX, 1, {{8, 1}}},
};

static void call(Exec *exec, Nvfp4FrameFunc func, Nvfp4Frame *frame)
{
    if (exec_ok(exec) && !func(frame, exec->request->output_data))
        g_set_error_literal(&exec->error, G_IO_ERROR, G_IO_ERROR_CANCELLED, "The application wants no more frames.");
}

static void copy_plane(Exec *exec, Tensor plane, guint8 *out, gsize stride)
{
    gsize row_size = plane.shape[1];
    if (exec_ok(exec) && (!out || stride < row_size))
        fail(&exec->error, NVFP4_ERROR_BAD_SETTING,
             "A lent frame must have every plane, and here a stride of %zu or more.", row_size);
    const guint8 *in = exec_read(exec, plane);
    if (!in || !out)
        return;
    for (int64_t y = 0; y < plane.shape[0]; y++)
        memcpy(out + y * stride, in + y * row_size, row_size);
    exec_read_done(exec, plane);
}

void output_frame(Exec *exec, int index, Tensor picture)
{
    Nvfp4Frame frame = {index, (int)picture.shape[1], (int)picture.shape[0], .format = exec->request->format};
    int planes = layouts[frame.format].planes;
    guint64 mark = exec_mark(exec);
    Op op = {OP_PIXELS, .pixels = {picture, .format = layouts[frame.format].pixels}};
    for (int p = 0; p < planes; p++)
        op.pixels.planes[p] = exec_tensor(exec, TYPE_U8,
                                          SHAPE(frame.height / layouts[frame.format].plane[p].rows_per_row,
                                                frame.width * layouts[frame.format].plane[p].half_bytes_per_pixel / 2));
    exec_require_finite(exec, picture, "The video decoder");
    exec_run(exec, &op);
    if (!exec->dry) {
        call(exec, exec->request->lend, &frame);
        for (int p = 0; p < planes; p++)
            copy_plane(exec, op.pixels.planes[p], frame.planes[p], frame.strides[p]);
        call(exec, exec->request->take, &frame);
    }
    exec_release(exec, mark);
    exec_progress(exec, index + 1);
}
