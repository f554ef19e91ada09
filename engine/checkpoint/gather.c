/* The tensor is cut into boxes until each is wholly wanted and lies close together in the file. Each is then one read.
 * An element's bytes count as one more axis. */
#include "checkpoint/gather.h"

#include "checkpoint/dtype.h"
#include "checkpoint/file.h"
#include "runtime/headroom.h"

enum { MAX_AXES = STORED_MAX_RANK + 1, SMALL_READ = 4 << 10, LARGEST_READ = 256 << 10, MAX_WASTE = 4 };

typedef struct {
    guint64 shape[MAX_AXES];
    guint64 source, target; /* of its first byte: in the file, and in the ordered tensor */
} Box;

typedef struct {
    const TensorFile *file;
    int axes;
    guint64 source_strides[MAX_AXES], target_strides[MAX_AXES];
    guint64 first, end; /* the wanted bytes */
    guint8 *wanted, *scratch;
} Gather;

static guint64 span(const Gather *gather, const Box *box, const guint64 *strides)
{
    guint64 bytes = 1;
    for (int axis = 0; axis < gather->axes; axis++)
        bytes += (box->shape[axis] - 1) * strides[axis];
    return bytes;
}

static void copy_box(const Gather *gather, const Box *box, int axis, const guint8 *from, guint8 *to)
{
    guint64 from_stride = gather->source_strides[axis], to_stride = gather->target_strides[axis];
    for (guint64 i = 0; i < box->shape[axis]; i++)
        if (axis == gather->axes - 2)
            memcpy(to + i * to_stride, from + i * from_stride, box->shape[axis + 1]);
        else
            copy_box(gather, box, axis + 1, from + i * from_stride, to + i * to_stride);
}

static int widest_axis(const Gather *gather, const Box *box, const guint64 *strides)
{
    int widest = -1;
    for (int axis = 0; axis < gather->axes; axis++)
        if (box->shape[axis] > 1 && (widest < 0 || strides[axis] > strides[widest]))
            widest = axis;
    return widest;
}

static gboolean read_box(const Gather *gather, Box box, GError **error);

static gboolean read_in_two(const Gather *gather, Box box, int axis, guint64 cut, GError **error)
{
    Box rest = box;
    box.shape[axis] = CLAMP(cut, 1, box.shape[axis] - 1);
    rest.shape[axis] -= box.shape[axis];
    rest.source += box.shape[axis] * gather->source_strides[axis];
    rest.target += box.shape[axis] * gather->target_strides[axis];
    return read_box(gather, box, error) && read_box(gather, rest, error);
}

static gboolean read_box(const Gather *gather, Box box, GError **error)
{
    guint64 end = box.target + span(gather, &box, gather->target_strides);
    if (end <= gather->first || box.target >= gather->end)
        return TRUE;
    if (box.target < gather->first || end > gather->end) {
        int axis = widest_axis(gather, &box, gather->target_strides);
        guint64 edge = box.target < gather->first ? gather->first : gather->end;
        return read_in_two(gather, box, axis, (edge - box.target) / gather->target_strides[axis], error);
    }

    guint64 size = span(gather, &box, gather->source_strides), useful = 1;
    for (int axis = 0; axis < gather->axes; axis++)
        useful *= box.shape[axis];
    if (size > LARGEST_READ || (size > SMALL_READ && size / MAX_WASTE > useful)) {
        int axis = widest_axis(gather, &box, gather->source_strides);
        return read_in_two(gather, box, axis, box.shape[axis] / 2, error);
    }
    if (!file_read(gather->file->descriptor, gather->file->path, gather->scratch, size, box.source, error))
        return FALSE;
    copy_box(gather, &box, 0, gather->scratch, gather->wanted + (box.target - gather->first));
    return TRUE;
}

gboolean gather_read(const StoredTensor *tensor, guint64 offset, void *buffer, gsize size, GError **error)
{
    int rank = tensor->rank;
    g_autofree guint8 *scratch = g_try_malloc(LARGEST_READ);
    if (!scratch)
        return fail_without_memory(tensor->name, error);
    Gather gather = {tensor->file, rank + 1, .first = offset, offset + size, buffer, scratch};
    Box whole = {.source = tensor->offset};
    whole.shape[rank] = dtype_from_name(tensor->dtype)->size;
    gather.source_strides[rank] = gather.target_strides[rank] = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        whole.shape[axis] = tensor->shape[axis];
        gather.source_strides[axis] = tensor->strides[axis];
        gather.target_strides[axis] = gather.target_strides[axis + 1] * whole.shape[axis + 1];
    }
    return !size || read_box(&gather, whole, error);
}
